"""Operations on column batches."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from datakiln.core.schema import Array, Batch, Column, Field

T = TypeVar("T")


def count(batch: Batch) -> int:
    """The number of samples in a batch."""
    return len(next(iter(batch.values())))


def take(batch: Batch, rows: Sequence[int] | Array) -> Batch:
    """The given rows of a batch, in the given order."""
    index = np.asarray(rows, dtype=np.int64)
    listed = index.tolist()
    return {
        name: column[index] if isinstance(column, np.ndarray) else [column[row] for row in listed]
        for name, column in batch.items()
    }


def without(batch: Batch, rows: Collection[int]) -> Batch:
    return take(batch, [row for row in range(count(batch)) if row not in rows]) if rows else batch


def part(batch: Batch, start: int, stop: int) -> Batch:
    return {name: column[start:stop] for name, column in batch.items()}


def concat(batches: Sequence[Batch]) -> Batch:
    """Join batches that have the same fields."""
    if len(batches) == 1:
        return batches[0]
    return {name: _join([batch[name] for batch in batches]) for name in batches[0]}


def _join(columns: list[Column]) -> Column:
    if all(isinstance(column, np.ndarray) for column in columns):
        return np.concatenate(columns)
    return list(itertools.chain.from_iterable(columns))


def to_column(values: list[Any], field: Field) -> Column:
    """Decoded values as a column: one array if they share a shape by the schema."""
    return np.asarray(values, dtype=field.dtype) if field.fixed else values


def flatten(column: Column, depth: int) -> tuple[list[Any], list[list[int]]]:
    """The leaves of `depth` levels of lists, and the lists' lengths, outermost level first."""
    leaves, lengths = list(column), []
    for _ in range(depth):
        lengths.append([len(value) for value in leaves])
        leaves = list(itertools.chain.from_iterable(leaves))
    return leaves, lengths


def offsets(lengths: Sequence[int] | Array) -> Array:
    """Where each of several runs starts when they lie end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def within(starts: Array, stops: Array) -> Array:
    """All numbers of several ranges."""
    sizes = stops - starts
    return np.asarray(np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum()))


def split(values: Any, lengths: Sequence[int] | Array) -> list[Any]:
    """A list, array or string in runs of these lengths."""
    bounds = itertools.pairwise(offsets(lengths).tolist())
    return [values[start:stop] for start, stop in bounds]


def unflatten(leaves: Sequence[Any], lengths: Sequence[Sequence[int] | Array]) -> list[Any]:
    """The inverse of `flatten`."""
    values = list(leaves)
    for level in reversed(lengths):
        values = split(values, level)
    return values


def group(values: Any, lengths: Array, size: int | None) -> Any:
    """An array's rows in runs of these lengths. Runs of a fixed `size` become an axis."""
    if size is None:
        return split(values, lengths)
    return values.reshape(len(lengths), size, *values.shape[1:])


def map_leaves(function: Callable[[Any], Any], column: Column, depth: int) -> list[Any]:
    """Apply a function to each value beneath `depth` levels of lists."""
    leaves, lengths = flatten(column, depth)
    return unflatten([function(leaf) for leaf in leaves], lengths)


def batched(
    items: Iterable[T], size_of: Callable[[T], int], most_items: int, most_size: float
) -> Iterator[list[T]]:
    """Lists of the items, each of which ends as soon as it reaches either limit."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == most_items or size >= most_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
