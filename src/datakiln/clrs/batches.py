"""Endless batches and chunks from a built split."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterator

import numpy as np

from datakiln.clrs.chunks import Sample, cut
from datakiln.clrs.feedback import Feedback, to_feedback
from datakiln.clrs.specs import SPECS, Spec
from datakiln.clrs.task import spec_of
from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import Array
from datakiln.reader.arguments import check_count

Folder = str | os.PathLike[str]

_READ_AHEAD_BYTES = 64_000_000
_READ_AHEAD_SAMPLES = 64


class Batches(Iterator[Feedback]):
    """An endless iterator that also answers the call that dm-clrs's tf.data datasets need."""

    def __init__(self, start: Callable[[], Iterator[Feedback]]) -> None:
        self._start, self._batches = start, start()

    def __next__(self) -> Feedback:
        return next(self._batches)

    def as_numpy_iterator(self) -> Iterator[Feedback]:
        """The batches again, from the first."""
        return self._start()


def create_dataset(
    folder: Folder,
    algorithm: str,
    split: str,
    batch_size: int,
    *,
    shuffle: bool = False,
    seed: int = 0,
) -> tuple[Batches, int, Spec]:
    """Read a built split as batches, over and over.

    Where the split mixes sizes, each batch has one size and the sizes take turns.

    Args:
        folder: A built dataset, such as `results/clrs`, or one format's folder in it.
        algorithm: The algorithm's name.
        split: The split's name.
        batch_size: Samples in a batch.
        shuffle: Whether each pass over the samples has a new order.
        seed: Decides the shuffles.

    Returns:
        Endless batches, the split's number of samples, and the spec.

    Raises:
        ValueError: If the algorithm is unknown.

    Examples:
        >>> batches, samples, spec = clrs.create_dataset("results/clrs", "bfs", "train", 4)
        >>> samples, next(batches).features.lengths.shape
        (20, (4,))
    """
    check_count("batch_size", batch_size)
    stored = _Stored(folder, algorithm, split, seed if shuffle else None)

    def start() -> Iterator[Feedback]:
        for first in itertools.count(step=batch_size):
            for rows in stored.sizes:
                yield stored.read(rows, first + np.arange(batch_size))

    return Batches(start), len(stored.dataset), stored.spec


def create_chunked_dataset(
    folder: Folder,
    algorithm: str,
    split: str,
    batch_size: int,
    chunk_length: int,
    *,
    shuffle: bool = False,
    seed: int = 0,
) -> tuple[Iterator[Feedback], Spec]:
    """Read a built split as the chunks that `chunkify` makes of `create_dataset`'s batches.

    Where the split mixes sizes, each size is chunked on its own and their chunks take turns.

    Args:
        folder: A built dataset, such as `results/clrs`, or one format's folder in it.
        algorithm: The algorithm's name.
        split: The split's name.
        batch_size: Lanes in a chunk.
        chunk_length: Steps in a chunk.
        shuffle: Whether each pass over the samples has a new order.
        seed: Decides the shuffles.

    Returns:
        Endless chunks, and the spec.

    Examples:
        >>> chunks, spec = clrs.create_chunked_dataset("results/clrs", "bfs", "train", 4, 10)
        >>> next(chunks).features.is_last.shape
        (10, 4)
    """
    check_count("batch_size", batch_size)
    check_count("chunk_length", chunk_length)
    stored = _Stored(folder, algorithm, split, seed if shuffle else None)
    # Lanes read for themselves. Fed from shared batches, a lane of long samples would fall ever
    # further behind the others, and all the batches between would have to stay in memory.
    streams = [
        cut([stored.lane(rows, lane, batch_size) for lane in range(batch_size)], chunk_length)
        for rows in stored.sizes
    ]
    return map(next, itertools.cycle(streams)), stored.spec


class _Passes:
    """Some rows over and over: in their order, or with a seed, in a new one at each pass."""

    def __init__(self, rows: range | list[int], seed: int | None) -> None:
        self._rows, self._seed = rows, seed
        self._order = functools.lru_cache(maxsize=4)(self._shuffle)

    def _shuffle(self, number: int) -> Array:
        assert self._seed is not None
        rng = np.random.RandomState([self._seed, self._rows[0], number])
        return rng.permutation(len(self._rows))

    def at(self, turns: Array) -> list[int]:
        passes, places = (part.tolist() for part in np.divmod(turns, len(self._rows)))
        if self._seed is not None:
            places = [self._order(one)[place] for one, place in zip(passes, places, strict=True)]
        return [self._rows[place] for place in places]


class _Stored:
    def __init__(self, folder: Folder, algorithm: str, split: str, seed: int | None) -> None:
        from datakiln.reader import dataset  # which a job that generates samples does not need

        try:
            self.dataset = dataset.open(folder, split=split, config=algorithm)
            self.spec = spec_of(algorithm, self.dataset.schema)
            if not self.spec:
                raise KilnError(f"{folder} was not built by `source: clrs`. Use datakiln.open.")
        except KilnError as error:
            if algorithm in SPECS:
                raise
            raise ValueError(
                f"there is no algorithm {algorithm!r} in the benchmark "
                f"({suggest(algorithm, SPECS)}), and none of your own could be opened: {error}"
            ) from None
        self.sizes = [_Passes(rows, seed) for rows in self._group_by_size()]

    def _group_by_size(self) -> list[range | list[int]]:
        rows = range(len(self.dataset))
        if self.dataset.schema["input_pos"].fixed:
            return [rows]
        groups = collections.defaultdict(list)
        for start in rows[::1024]:
            block = rows[start : start + 1024]
            positions = self.dataset.read(block, fields=["input_pos"])["input_pos"]
            for row, position in zip(block, positions, strict=True):
                groups[len(position)].append(row)
        return list(groups.values())

    def read(self, rows: _Passes, turns: Array) -> Feedback:
        return to_feedback(self.spec, self.dataset.read(rows.at(turns)))

    def lane(self, rows: _Passes, lane: int, lanes: int) -> Iterator[Sample]:
        """The samples that have one place in successive batches."""
        turn, count = lane, 1
        while True:
            block = self.read(rows, turn + lanes * np.arange(count))
            yield from ((block, place) for place in range(count))
            turn += lanes * count
            points = *block.features.inputs, *block.features.hints, *block.outputs
            size = sum(point.data.nbytes for point in points) // count
            size *= lanes * len(self.sizes)
            count = max(1, min(2 * count, _READ_AHEAD_BYTES // size, _READ_AHEAD_SAMPLES))
