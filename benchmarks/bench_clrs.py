"""All 90 configs are built by a whole `snakemake` run on two cores, and by dm-clrs's builder in one
process. The loaders read batches of 32, and chunks of 16 steps, from the training split of every
algorithm and the test split of five; dm-clrs's read the files that datakiln wrote.

dm-clrs's builder takes a quarter of an hour. If `CLRS_PEER_RESULT` names a file that holds the
output of `benchmarks/peer_clrs.py`, that stands in for it, and the table says so.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, Usage, measure, project, snakemake
from datakiln.clrs import SPECS

TITLE = "CLRS-30"
HERE = Path(__file__).parent
SPLITS = "clrs_train", "clrs_val", "clrs_test"
READ_AT_64 = "bfs", "dfs", "floyd_warshall", "minimum", "quickselect"


def last_json(output: str):
    return json.loads(next(line for line in reversed(output.splitlines()) if line.startswith("{")))


def build(folder: Path, format: str, targets=SPLITS, **options) -> Usage:
    project(folder, {"datasets": {"clrs": {"source": "clrs", "formats": [format], **options}}})
    return snakemake(folder, *targets)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def against_the_builder(
    scratch: Path, algorithms: list[str], ours: Usage, saved: str | None
) -> Iterator[Result]:
    if saved:
        peer = last_json(Path(saved).read_text())
    else:
        command = [sys.executable, HERE / "peer_clrs.py", scratch, *algorithms]
        peer = last_json(measure(command).output)
    yield Result(
        f"{3 * len(algorithms)} configs in `tfds`, CPU time",
        f"{ours.cpu:.0f} s against {peer['cpu']:.0f} s{' in a separate run' if saved else ''}: "
        f"{ours.cpu / peer['cpu']:.3f}×",
        "at most 0.1×",
        ours.cpu <= 0.1 * peer["cpu"],
    )
    yield Result(
        "largest process",
        f"{ours.peak_mb:.0f} MB against {peer['peak_bytes'] / 2**20:,.0f} MB",
        "at most 500 MB",
        ours.peak_mb <= 500,
    )


def compact(scratch: Path, algorithms: list[str]) -> Iterator[Result]:
    usage = build(scratch / "npz", "npz", algorithms=algorithms)
    size = megabytes(scratch / "npz/results/clrs/npz")
    yield Result(
        f"{3 * len(algorithms)} configs in `npz`",
        f"{size:.0f} MB on disk, in {usage.cpu:.0f} s of CPU",
        "at most 120 MB",
        size <= 120,
    )


def loaders(scratch: Path, algorithms: list[str]) -> Iterator[Result]:
    cases = [f"{name}_train" for name in algorithms]
    cases += [f"{name}_test" for name in READ_AT_64 if name in algorithms]

    def read(library: str, format: str):
        folder = scratch / format / "results/clrs" / format
        command = [sys.executable, HERE / "read_clrs.py", library, folder, *cases]
        return last_json(measure(command).output)

    peer = read("clrs", "tfds")
    for format in ("npz", "tfds"):
        for kind, ours in read("datakiln.clrs", format).items():
            wall, cpu = (
                sum(ours[case][clock] for case in cases)
                / sum(peer[kind][case][clock] for case in cases)
                for clock in (0, 1)
            )
            ratios = {case: ours[case][0] / peer[kind][case][0] for case in cases}
            worst = max(ratios, key=ratios.get)
            yield Result(
                f"reading {kind} from `{format}`, against dm-clrs",
                f"{wall:.2f}× the time, {cpu:.2f}× the CPU; worst {ratios[worst]:.2f}× ({worst})",
                "at most 1× in all",
                wall <= 1,
            )


def growth(scratch: Path, algorithms: list[str], samples: int) -> Iterator[Result]:
    """The algorithms with the largest records, at the test split's length."""
    usages = []
    for count in samples, 10 * samples:
        folder, splits = scratch / f"growth-{count}", {"test": {"samples": count}}
        usages.append(build(folder, "tfds", ["clrs_test"], algorithms=algorithms, splits=splits))
        shutil.rmtree(folder)
    small, large = usages
    yield Result(
        f"ten times the samples ({10 * samples:,} at length 64) of {', '.join(algorithms)}",
        f"{large.cpu / small.cpu:.1f}× the CPU time, {large.peak_mb:.0f} MB",
        "about 10×, at most 500 MB",
        large.cpu <= 12 * small.cpu and large.peak_mb <= 500,
    )


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    algorithms = ["bfs", "dfs"] if quick else list(SPECS)
    ours = build(scratch / "tfds", "tfds", algorithms=algorithms)
    saved = None if quick else os.environ.get("CLRS_PEER_RESULT")
    yield from against_the_builder(scratch, algorithms, ours, saved)
    yield from compact(scratch, algorithms)
    yield from loaders(scratch, algorithms)
    shutil.rmtree(scratch / "tfds")
    yield from growth(scratch, ["bridges", "mst_kruskal"], 2 if quick else 32)
    yield from growth(scratch, ["quickselect"], 8 if quick else 2048)
