"""What `ds.statistics` and `ds.class_weights` give: what the build measured, where it has."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from datakiln.core import moments
from datakiln.core.schema import LABEL, Array, Column, Json, Schema
from datakiln.reader.selections import Summary

Reader = Callable[[Array, str], Iterator[Column]]
"""Gives one field of some rows, in batches."""

MOST_DECODED = 10_000
"""Of a split whose images are files, so many are measured. All could take hours."""


def statistics(
    summaries: Sequence[Summary | None], schema: Schema, count: int, read: Reader
) -> Json:
    """`summaries` has one for each split or slice of a dataset of `count` samples."""
    known = [each for each in summaries if each]
    is_known = len(known) == len(summaries)
    found = _of_steps([each.statistics for each in known]) if is_known else {}
    for name, field in moments.measurable_fields(schema).items():
        if is_known and all(name in each.moments for each in known):
            total, measured = moments.add_up([each.moments[name] for each in known]), count
        else:
            measured = min(count, MOST_DECODED) if field.encoding else count
            rows = np.sort(np.random.RandomState(0).permutation(count)[:measured])
            accumulator = moments.Accumulator(field)
            for column in read(rows, name):
                accumulator.add(column)
            total = accumulator.total()
        found[name] = moments.mean_and_std(total) | {"samples": measured}
    return found


def _of_steps(parts: list[Json]) -> Json:
    """Of several splits, only the counts add up."""
    if len(parts) == 1:
        return dict(parts[0])
    counts = [name for name in parts[0] if all(type(part.get(name)) is int for part in parts)]
    return {name: sum(part[name] for part in parts) for name in counts}


def class_weights(
    summaries: Sequence[Summary | None], classes: int, count: int, read: Reader
) -> Array:
    if all(summaries):
        counts = np.sum([each.class_counts for each in summaries if each], axis=0)
    else:
        labels = np.concatenate(list(read(np.arange(count), LABEL)))
        counts = np.bincount(labels[labels >= 0], minlength=classes)
    shares = np.count_nonzero(counts) * counts
    return np.asarray(np.divide(counts.sum(), shares, out=np.zeros(classes), where=shares > 0))
