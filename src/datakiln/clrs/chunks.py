"""Lays samples end to end in time, and cuts them into chunks of one length."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from datakiln.clrs.feedback import DataPoint, FeaturesChunked, Feedback
from datakiln.core.schema import Array
from datakiln.reader.arguments import check_count

Sample = tuple[Feedback, int]
"""A batch, and a place in it."""


def chunkify(dataset: Iterable[Feedback], chunk_length: int) -> Iterator[Feedback]:
    """Turn batches of whole samples into chunks with a fixed number of steps.

    Each place in the batch is a lane, in which one sample follows another with no padding. Inputs
    and outputs repeat along time, and `is_first` and `is_last` mark where samples begin and end.

    Args:
        dataset: Batches of one batch size and one problem size.
        chunk_length: Steps in a chunk.

    Returns:
        Chunks whose arrays are `[chunk_length, batch, ...]`, as long as every lane can be filled.

    Examples:
        >>> chunks = clrs.chunkify(clrs.sample_batches("bfs", 4, length=5, seed=0), 10)
        >>> next(chunks).features.is_first.shape
        (10, 4)
    """
    check_count("chunk_length", chunk_length)
    return _chunkify(iter(dataset), chunk_length)


def _chunkify(batches: Iterator[Feedback], chunk_length: int) -> Iterator[Feedback]:
    first = next(batches, None)
    if first is None:
        return
    queues = [collections.deque([first]) for _ in first.features.lengths]

    def lane(place: int) -> Iterator[Sample]:
        while True:
            if not queues[place]:
                batch = next(batches, None)
                if batch is None:
                    return
                _check_alike(first, batch)
                for queue in queues:
                    queue.append(batch)
            yield queues[place].popleft(), place

    yield from cut([lane(place) for place in range(len(queues))], chunk_length)


def _check_alike(first: Feedback, batch: Feedback) -> None:
    shapes = [[point.data.shape for point in one.features.inputs] for one in (first, batch)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            "chunkify needs batches of one batch size and one problem size, but their inputs have "
            f"the shapes {shapes[0]} and then {shapes[1]}: chunk each size on its own"
        )


def cut(lanes: Sequence[Iterator[Sample]], chunk_length: int) -> Iterator[Feedback]:
    """Chunks from a stream of samples for each lane."""
    current = [next(lane) for lane in lanes]
    done = [0] * len(lanes)  # how many steps of each lane's current sample are in chunks
    while True:
        chunk = _empty_chunk(current[0][0], chunk_length, len(lanes))
        for number, lane in enumerate(lanes):
            filled = 0
            while filled < chunk_length:
                if done[number] == _length(current[number]):
                    following = next(lane, None)
                    if following is None:
                        return
                    current[number], done[number] = following, 0
                count = min(chunk_length - filled, _length(current[number]) - done[number])
                _copy(current[number], done[number], count, chunk, filled, number)
                filled += count
                done[number] += count
        yield chunk


def _length(sample: Sample) -> int:
    batch, place = sample
    return int(batch.features.lengths[place])


def _timeless(batch: Feedback) -> Iterator[DataPoint]:
    return itertools.chain(batch.features.inputs, batch.outputs)


def _empty_chunk(like: Feedback, steps: int, lanes: int) -> Feedback:
    def room(data: Array, skip: int) -> Array:
        return np.empty((steps, lanes, *data.shape[skip:]), data.dtype)

    def empty(points: Iterable[DataPoint], skip: int) -> tuple[DataPoint, ...]:
        return tuple(dataclasses.replace(point, data=room(point.data, skip)) for point in points)

    is_first, is_last = np.zeros((2, steps, lanes), int)
    inputs, hints = empty(like.features.inputs, 1), empty(like.features.hints, 2)
    return Feedback(FeaturesChunked(inputs, hints, is_first, is_last), empty(like.outputs, 1))


def _copy(sample: Sample, start: int, count: int, chunk: Feedback, at: int, lane: int) -> None:
    """Put `count` steps of a sample, from `start`, into a lane of the chunk at time `at`."""
    batch, place = sample
    into = slice(at, at + count), lane
    for source, target in zip(_timeless(batch), _timeless(chunk), strict=True):
        target.data[into] = source.data[place]
    for source, target in zip(batch.features.hints, chunk.features.hints, strict=True):
        target.data[into] = source.data[start : start + count, place]
    chunk.features.is_first[at, lane] = start == 0
    chunk.features.is_last[at + count - 1, lane] = start + count == _length(sample)
