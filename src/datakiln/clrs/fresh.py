"""Batches that are generated as they are asked for."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from datakiln.clrs.feedback import Feedback, to_feedback
from datakiln.clrs.own import own_task
from datakiln.clrs.samplers import as_list
from datakiln.clrs.task import Task, make_sampler, spec_of
from datakiln.core.encodings import decode_batch
from datakiln.core.errors import human_size
from datakiln.core.system.machine import memory
from datakiln.reader.arguments import check_count


def sample_batches(
    algorithm: str | Callable[..., Any],
    batch_size: int,
    length: int | Sequence[int] = 16,
    *,
    seed: int | None = None,
    hints: bool = True,
    **options: Any,
) -> Iterator[Feedback]:
    """Generate new samples without end, and with no files.

    Hints are padded to the longest trace seen so far at that length, so that shapes soon stop
    changing under a compiled function.

    Args:
        algorithm: A name from the benchmark, or a function that `clrs.algorithm` has marked.
        batch_size: Samples in a batch.
        length: The number of nodes. With several, the batches take them in turn.
        seed: Decides the samples. Without one, they differ in each call.
        hints: Whether to record the state at every step.
        **options: The sampler's options, such as `p`.

    Returns:
        An endless iterator of batches.

    Examples:
        >>> batch = next(clrs.sample_batches("bfs", 4, length=5, seed=0, p=0.3))
        >>> batch.outputs
        (DataPoint(pi, node, pointer, (4, 5)),)
    """
    check_count("batch_size", batch_size)
    lengths = as_list(length)
    for size in lengths or [length]:
        check_count("length", size)
    if callable(algorithm):
        task = own_task(algorithm.__name__, algorithm, options, lengths, hints)
    else:
        task = Task(algorithm, make_sampler(algorithm, options), lengths, hints)
    needed = task.memory_bytes(batch_size)
    if needed > memory():
        raise ValueError(
            f"batches of {batch_size} runs of {task.algorithm} at length {max(lengths)} need about "
            f"{human_size(needed)} of memory, and this machine has {human_size(memory())}: "
            "use a smaller length or batch_size, or hints=False"
        )
    return _sample(task, batch_size, np.random.RandomState(seed))


def _sample(task: Task, batch_size: int, rng: np.random.RandomState) -> Iterator[Feedback]:
    from datakiln.clrs import generate

    longest = dict.fromkeys(task.lengths, 0)
    for length in itertools.cycle(task.lengths):
        one_size = dataclasses.replace(task, lengths=[length])
        runs = [generate.run(one_size, rng, length) for _ in range(batch_size)]
        longest[length] = max(longest[length], *(run.steps for run in runs))
        schema = one_size.schema(longest[length])
        batch = decode_batch(generate.pack(one_size, runs), schema)
        yield to_feedback(spec_of(None if task.own else task.algorithm, schema), batch)
