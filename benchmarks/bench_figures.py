"""The census makes a small prepared dataset from the real feature spec of each catalogue builder
that constructs offline (its default config; a dozen invented examples, repeated to 2,000 or 3 MB),
and gives the same folders to `tfds_catalog` and to `tfds.show_examples`. The costs are CPU time on
datasets that both can draw. "The job" is the process that Snakemake starts to draw; "the whole
run" adds Snakemake. The no-op is wall time, on the census padded with copies.
"""

import collections
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT, Result, Usage, measure, project, snakemake
from datakiln.formats.tfds.data_dir import find_prepared
from datakiln.reports.figures.draw import kind_of
from datakiln.reports.tfds_catalog.draw import subject_of

TITLE = "Figures of the TFDS catalogue"


def peer(*arguments: object) -> tuple[Usage, dict[str, Any]]:
    usage = measure([sys.executable, ROOT / "benchmarks/peer_figures.py", *arguments])
    last = next(line for line in reversed(usage.output.splitlines()) if line.startswith('{"'))
    return usage, json.loads(last)


def catalog(folder: Path, data: Path, names: object = "all") -> Path:
    return project(folder, {"tfds_catalog": {"data_dir": str(data), "datasets": names}})


def count_figures(folder: Path) -> int:
    return len(list(folder.glob("results/figures/tfds/*.png")))


def job_cost(folder: Path) -> Usage:
    """Run the first drawing job of a finished run again, without Snakemake."""
    job = next(folder.glob(".snakemake/datakiln/jobs/*/draw_catalog/*.json"))
    script = ROOT / "scripts/draw_catalog.py"
    return measure([sys.executable, script, "--job", job, "--output", "again.png"], folder)


def census(
    folder: Path, data: Path, builders: dict[str, str], shown: list[str]
) -> Iterator[Result]:
    constructed = sum(not outcome.startswith("does not") for outcome in builders.values())
    yield Result("builders that construct offline", f"{constructed} of {len(builders)}")
    snakemake(catalog(folder, data), "all_figures")
    drawn = count_figures(folder)
    yield Result("of those, drawn", f"{drawn} of {constructed}", "all", drawn == constructed)
    kinds = collections.Counter(
        kind_of(subject_of(each.name, each.folder)).__name__.rpartition(".")[2]
        for each in find_prepared(data)
    )
    share = (kinds.total() - kinds["card"]) / constructed
    yield Result("more than the fallback card", f"{share:.1%}", "at least 95%", share >= 0.95)
    yield Result("by kind", ", ".join(f"{kind} {count}" for kind, count in kinds.most_common()))
    yield Result("drawn by `show_examples`", f"{len(shown)} ({len(shown) / constructed:.1%})")


def ratio(ours: float, theirs: float) -> str:
    return f"{ours / theirs:.2f} ({ours:.1f} s against {theirs:.1f} s)"


def costs(scratch: Path, data: Path, names: list[str]) -> Iterator[Result]:
    name = "cifar10" if "cifar10" in names else names[0]
    whole = snakemake(catalog(scratch / "one", data, [name]), "all_figures")
    job, (theirs, _) = job_cost(scratch / "one"), peer("show", data, scratch, name)
    met = job.cpu <= theirs.cpu / 5
    yield Result("one figure, the job", ratio(job.cpu, theirs.cpu), "at most 0.2", met)
    yield Result("one figure, the whole first run", ratio(whole.cpu, theirs.cpu))
    yield Result("one figure, peak memory", f"{job.peak_mb:.0f} MB against {theirs.peak_mb:.0f} MB")

    many = names[:50]
    whole = snakemake(catalog(scratch / "many", data, many), "all_figures")
    theirs, seconds = peer("show", data, scratch, *many)
    what = f"{len(many)} figures, the whole run against one"
    yield Result(f"{what} process", ratio(whole.cpu, theirs.cpu))
    # Its first figure pays for the imports, so that one counts as the mean of the others.
    warm = sum(list(seconds.values())[1:]) * len(many) / (len(many) - 1)
    yield Result(f"{what} warm process", ratio(whole.cpu, warm), "near 1", whole.cpu <= 1.2 * warm)


def no_op(folder: Path, data: Path, total: int) -> Result:
    found = find_prepared(data)
    for index in range(total - len(found)):
        shutil.copytree(found[index % len(found)].folder, data / f"copy{index}" / "1.0.0")
    snakemake(folder, "all_figures")
    runs = [snakemake(folder, "all_figures") for _ in range(3)]
    assert all("Nothing to be done" in run.output for run in runs)
    wall, cpu = min((run.wall, run.cpu) for run in runs)
    what = f"no-op with {count_figures(folder)} datasets"
    return Result(what, f"{wall:.1f} s ({cpu:.1f} s of CPU)", "under 5 s", wall < 5)


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    data = scratch / "data"
    _, builders = peer("prepare", data, 15 if quick else 1)
    _, outcomes = peer("show", data, scratch)
    shown = [name for name, outcome in outcomes.items() if isinstance(outcome, float)]
    yield from census(scratch / "all", data, builders, shown)
    yield from costs(scratch, data, shown)
    yield no_op(scratch / "all", data, 40 if quick else 500)
