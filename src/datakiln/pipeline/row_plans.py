"""Which tokens of which samples make up each packed row. Only the samples' lengths are needed."""

import bisect
from typing import NamedTuple

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array


class RowPlan(NamedTuple):
    """The sequences of all rows, end to end. Each is the tokens `start` to `stop` of a sample."""

    sample: Array
    start: Array
    stop: Array
    bounds: Array
    """Where each row's sequences start, and where those of the last end."""


def cut(lengths: Array, length: int) -> RowPlan:
    """Join the samples in their order, and cut them into rows. Only the last may be short."""
    starts = columns.offsets(lengths)
    rows = np.arange(0, starts[-1], length)
    edges = np.union1d(starts, rows)
    sample = starts.searchsorted(edges[:-1], "right") - 1
    bounds = np.append(edges.searchsorted(rows), len(sample))
    return RowPlan(sample, edges[:-1] - starts[sample], edges[1:] - starts[sample], bounds)


def best_fit(lengths: Array, length: int, seed: int) -> RowPlan:
    """Put each sample, the longest first, whole into the fullest row that has room for it.

    That would leave the rows sorted by the length of their samples, so they are shuffled.
    """
    order, rows, count = np.argsort(-lengths, kind="stable"), [], 0
    spaces: list[int] = []
    rows_with: dict[int, list[int]] = {}
    for size in lengths[order].tolist():
        if (at := bisect.bisect_left(spaces, size)) == len(spaces):
            row, space, count = count, length, count + 1
        else:
            space = spaces[at]
            row = rows_with[space].pop()
            if not rows_with[space]:
                del rows_with[space], spaces[at]
        rows.append(row)
        if space - size not in rows_with:
            bisect.insort(spaces, space - size)
        rows_with.setdefault(space - size, []).append(row)
    places = np.random.RandomState(seed).permutation(count)[rows]
    sample = order[np.argsort(places, kind="stable")]
    bounds = columns.offsets(np.bincount(places))
    return RowPlan(sample, np.zeros_like(sample), lengths[sample], bounds)
