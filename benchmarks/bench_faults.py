"""A real `snakemake` rebuilds a changed text file into three formats, with each split divided among
two jobs, and gets `kill -9` at a seeded random moment between the end of planning and the end of
the run. Seven kills in ten take the jobs too; the others leave them running. After each, every
format must open as the old dataset or the new one, and the same command must give the bytes of an
undisturbed build, with nothing left over. Two projects run side by side. There are 200 trials,
unless `DATAKILN_KILLS` says otherwise.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import Result
from tests.tools.faults import Rebuild
from tests.tools.project import Project

TITLE = "Kills"


def trials(folder: Path, count: int, seed: int) -> list[tuple[bool, tuple[int, ...]]]:
    rebuild = Rebuild(Project(folder), 3000, ["notes_train"], resources={"jobs": 2})
    return list(rebuild.kill_at_random(count, seed))


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    each = 2 if quick else int(os.environ.get("DATAKILN_KILLS", 200)) // 2
    with ProcessPoolExecutor(2) as pool:  # a trial that goes wrong raises, and ends the benchmark
        halves = pool.map(trials, [scratch / "a", scratch / "b"], [each, each], [1, 2])
        done = [trial for half in halves for trial in half]
    landed = [set(opened) for in_time, opened in done if in_time]
    old, new = landed.count({0}), landed.count({1})
    yield Result(
        "trials that left whole datasets, and the right bytes after a rerun",
        f"{len(done)} of {2 * each}; {len(landed)} kills came in time, and left all formats old "
        f"in {old}, all new in {new}, and some of each in {len(landed) - old - new}",
        "all",
        len(done) == 2 * each,
    )
