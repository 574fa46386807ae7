"""Runs an algorithm on fresh inputs, and packs the runs into column batches."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from datakiln.clrs.algorithms import named
from datakiln.clrs.kinds import Kind
from datakiln.clrs.task import Task, is_packed
from datakiln.clrs.trace import Trace
from datakiln.core.columns import batched
from datakiln.core.encodings import steps
from datakiln.core.schema import Batch, Column, Field

# A batch ends at either limit. Runs are cut and number types chosen batch by batch, so changing
# these changes the stored bytes, though not the values.
BATCH_SAMPLES = 512
BATCH_BYTES = 16_000_000


class ClrsRun(NamedTuple):
    length: int
    steps: int
    values: dict[str, Any]
    """By field name, as the algorithm gave them: one-hot rows are still indices."""


def run(
    task: Task, rng: np.random.RandomState, length: int, hints: Collection[str] | None = None
) -> ClrsRun:
    """Draw one input, and run the algorithm on it. `hints` names those to keep, if not all."""
    problem, sampler = task.problem, task.sampler
    if task.decimals:
        arguments = sampler.draw_truncated(rng, length, task.decimals)
    else:
        arguments = sampler.draw(rng, length)
    if hints is None:
        hints = problem.hints if task.hints else ()
    trace = Trace(hints)
    outputs = (problem.solve or named(task.algorithm))(trace, *arguments)
    inputs = zip(problem.inputs, sampler.inputs(*arguments), strict=True)
    values = {f"input_{name}": value for name, value in inputs}
    values |= {f"output_{name}": outputs[name] for name in problem.outputs}
    values |= {f"hint_{name}": trace.history(name) for name in hints}
    return ClrsRun(length, trace.length, values)


def batches(task: Task, samples: int, seed: int) -> Iterator[list[ClrsRun]]:
    """A split's runs, a bounded number at a time."""
    rng, size = np.random.RandomState(seed), functools.cache(task.decoded_bytes)
    lengths = itertools.islice(itertools.cycle(task.lengths), samples)
    runs = (run(task, rng, length) for length in lengths)
    return batched(runs, lambda one: size(one.length, one.steps), BATCH_SAMPLES, BATCH_BYTES)


def pack(task: Task, runs: Sequence[ClrsRun]) -> Batch:
    """Runs as columns of the task's schema."""
    schema = task.schema(steps=1)
    nodes = [task.sampler.nodes(one.length) for one in runs]
    batch: Batch = {"lengths": np.array([one.steps for one in runs], np.float32)}
    for stage, name, kind in task.problem.features(task.hints):
        field = f"{stage}_{name}"
        values = [one.values[field] for one in runs]
        if is_packed(stage, kind):
            classes = [kind.one_hot(count) for count in nodes] if kind.one_hot(1) else None
            batch[field] = steps.encode([np.asarray(value) for value in values], classes)
        else:
            batch[field] = _plain(values, kind, nodes, schema[field])
    return {field: batch[field] for field in schema}


def _plain(values: list[Any], kind: Kind, nodes: list[int], field: Field) -> Column:
    if kind.one_hot(1):
        values = [np.arange(kind.one_hot(n)) == at for at, n in zip(values, nodes, strict=True)]
    if field.fixed:
        return np.array(values, field.dtype)
    return [np.array(value, field.dtype) for value in values]
