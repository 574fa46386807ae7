"""What one job for each file costs. The first rows are whole runs from nothing on the shipped
config, against release 574489a, which bundled its work into a few jobs. Each of the many datasets
has two splits, a figure, an audit and Croissant metadata. Their times are the best of three, and
include Snakemake's start with the SLURM plugin installed.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ROOT, Result, measure, project, snakemake
from tests.tools.project import Project
from tests.tools.samples import notes, write_notes

TITLE = "Rules"
RELEASE = "574489a"


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    release = scratch / "release"
    release.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", release / "src"], check=True)
    for target in ["digits"] if quick else ["all_figures", "clrs_train"]:
        before, now = (_from_nothing(scratch, root, target) for root in (release, ROOT))
        measured = f"{now / before:.2f} ({now:.1f} s against {before:.1f} s)"
        yield Result(
            f"`{target}`, CPU against {RELEASE}", measured, "at most 1.4", now <= 1.4 * before
        )
    yield from _many(scratch / "many", 20 if quick else 1000)


def _from_nothing(scratch: Path, root: Path, target: str) -> float:
    folder = scratch / "work"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(scratch / "release/config.yaml", folder)
    command = [sys.executable, "-m", "snakemake", target, "-s", root / "Snakefile", "--cores", 2]
    return measure(command, folder, PYTHONPATH=str(root / "src")).cpu


def _many(folder: Path, count: int) -> Iterator[Result]:
    options = notes(audit=True, holdout={"val": 0.2})
    project(folder, {"datasets": {f"d{k}": options for k in range(count)}})
    write_notes(folder / "notes.csv")
    Project(folder).build()
    os.sync()
    for what, targets, limit in (("a no-op", [], 10), ("one named target", ["d7_train"], 4)):
        runs = [snakemake(folder, *targets) for _ in range(3)]
        if not all("Nothing to be done" in each.output for each in runs):
            raise RuntimeError(f"{what} ran jobs")
        best = min(runs, key=lambda each: each.wall)
        measured = f"{best.wall:.1f} s ({best.cpu:.1f} s CPU)"
        yield Result(
            f"{what} with {count:,} datasets", measured, f"under {limit} s", best.wall < limit
        )
