"""All 30 algorithms as text at length 10, with and without traces. datakiln makes 2,000 samples of
each, and dm-clrs 200, by `format_clrs_example` over its sampler. Both run in one process, algorithm
by algorithm in turn, and neither is charged for its imports. The last row is a whole `snakemake`
run that also writes Parquet, at the 10,000 samples of CLRS-Text's training split and for every
fifth algorithm.
"""

import itertools
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Result, project, snakemake
from datakiln.clrs import SPECS
from datakiln.clrs.task import Task, make_sampler
from datakiln.clrs.text import Prompts

TITLE = "CLRS-Text"
LENGTH = 10


def ours(algorithm: str, hints: bool) -> Iterator[tuple[str, str]]:
    task = Task(algorithm, make_sampler(algorithm, {}), [LENGTH], hints, decimals=3)
    return Prompts(task).sample(LENGTH, seed=0)


def theirs(algorithm: str, hints: bool) -> Iterator[tuple[str, str]]:
    import clrs
    from clrs._src.clrs_text.clrs_utils import format_clrs_example

    options = {"length": LENGTH, "seed": 0, "truncate_decimals": 3, "track_max_steps": False}
    sampler, _ = clrs.build_sampler(algorithm, -1, **options)
    return (format_clrs_example(algorithm, sampler.next(1), hints) for _ in itertools.count())


def milliseconds_each(pairs: Iterator[tuple[str, str]], count: int) -> float:
    started = time.process_time()
    for _ in itertools.islice(pairs, count):
        pass
    return (time.process_time() - started) / count * 1000


def compared(what: str, own: float, peer: float, more: str = "") -> Result:
    measured = f"{own:.2f} ms against {peer:.2f} ms: {peer / own:.1f} times as fast{more}"
    return Result(f"CPU time for a sample, {what}", measured, "at least 5 times", peer >= 5 * own)


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    warnings.filterwarnings("ignore", "Arrays of 2-dimensional vectors")  # in dm-clrs
    algorithms, count = (["bfs", "dfs"], 10) if quick else (list(SPECS), 200)
    for hints in False, True:
        own, peer = {}, {}
        for name in algorithms:
            own[name] = milliseconds_each(ours(name, hints), 10 * count)
            peer[name] = milliseconds_each(theirs(name, hints), count)
        worst = min(algorithms, key=lambda name: peer[name] / own[name])
        means = (sum(times.values()) / len(times) for times in (own, peer))
        more = f"; least {peer[worst] / own[worst]:.1f} ({worst})"
        yield compared("with traces" if hints else "without traces", *means, more)

    some, samples = algorithms[::5], 50 * count
    splits = {"train": {"samples": samples, "length": LENGTH, "seed": 0}}
    config = {"source": "clrs_text", "algorithms": some, "splits": splits, "hints": True}
    project(scratch, {"datasets": {"text": config | {"formats": ["parquet"]}}})
    whole = snakemake(scratch, "text_train").cpu / samples / len(some) * 1000
    yield compared("with traces, in a whole build", whole, sum(map(peer.get, some)) / len(some))
