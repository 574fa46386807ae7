"""`holdout.by`: the latest samples are held out."""

import datetime
import math

import numpy as np

from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.hashes import ABSENT
from datakiln.core.schema import Array
from datakiln.pipeline import split_methods
from datakiln.pipeline.decisions import Decisions
from datakiln.pipeline.pool import COPIES_APART, Pool
from datakiln.pipeline.rows import runs
from datakiln.pipeline.source_split import SourceSplit


def sides_by_date(pool: Pool, column: str, decisions: Decisions, known: Array) -> Array:
    """What an earlier release dealt holds until there are new samples."""
    sides = split_methods.sides_by_time(_times(column, pool.source_split), pool.options.sizes)
    # Once one of two copies has gone, the lock cannot tell which.
    has_copies = np.isin(pool.keys[known == pool.left_out], pool.keys[known == pool.train]).all()
    if (known != ABSENT).all() and (known != sides).any() and has_copies:
        return known
    decisions.forget()
    if len(astride := pool.astride(pool.links.all, sides)):
        raise KilnError(
            f"holdout.by: {pool.shown(astride)} are copies or share a media file, and their "
            f"dates would put them in different splits. Use `dedupe`, or {COPIES_APART}."
        )
    return sides


def _times(column: str, train: SourceSplit) -> Array:
    table, rows = train.table, train.rows
    if column not in table.columns:
        fields = [name for name in table.columns if not name.startswith("_")]
        raise KilnError(
            f"holdout.by: there is no field {column!r}. If it is a further column of a table, add "
            f"`keep: [{column}]`. If not, {suggest(column, fields)}"
        )
    each = (table.column(column, rows[run]) for run in runs(table.sizes(rows)))
    times, is_date = np.concatenate([_as_times(values) for values in each]).T
    if len(bad := np.flatnonzero(np.isnan(times))):
        (value,) = table.column(column, rows[bad[:1]])
        raise KilnError(
            f"holdout.by: {column} is no number and no date such as 2024-05-31 in "
            f"{abridge(table.names(rows[bad]), 5)}. The first has {str(value)!r}."
        )
    if is_date.any() and not is_date.all():  # the year 2024 would come before 1999-05-31
        odd = rows[[is_date.argmin(), is_date.argmax()]]
        number, date = (
            f"{str(value)!r} in {name}"
            for value, name in zip(table.column(column, odd), table.names(odd), strict=True)
        )
        raise KilnError(
            f"holdout.by: {column} mixes numbers, such as {number}, with dates, such as {date}. "
            "Write all of them in one way."
        )
    return np.asarray(times)


def _as_times(values: Array | list[object]) -> Array:
    """For each value its time, and whether it is written as a date."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
        return np.column_stack([values.astype(np.float64), np.zeros(len(values))])
    return np.array([_time(value) for value in values])


def _time(value: object) -> tuple[float, bool]:
    """Other ways to write a date do not sort, or are ambiguous."""
    try:
        return float(str(value)), False
    except ValueError:
        pass
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError:
        return math.nan, False
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp(), True
