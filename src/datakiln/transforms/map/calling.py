"""Calls a map's function on one batch."""

import itertools
from collections.abc import Callable, Generator, Mapping
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Batch, Json, Record, Schema
from datakiln.core.user_code import USER_ERRORS, UserFunction, explain
from datakiln.core.user_code.showing import records
from datakiln.core.user_code.values import BadField, plain_record
from datakiln.core.work import name_of

Result = tuple[int, Record]
"""A row's number, and the plain values that the function gave for it."""


class Calls:
    def __init__(
        self, function: UserFunction, args: Json, size: int | None, batch: Batch, schema: Schema
    ) -> None:
        self._function, self._args, self._size = function, args, size
        self.name, self.batch, self.schema = function.name, batch, schema
        self.bad: dict[int, str] = {}
        """Why some rows have no result."""

    def results(self) -> Generator[Result, None, None]:
        """Close it, since the user's modules stay imported until it ends."""
        waiting = records(self.batch, self.schema, self.bad)
        with self._function.running() as function:
            if self._size is None:
                for row, record in waiting:
                    yield from self._one(function, row, record)
                return
            while group := dict(itertools.islice(waiting, self._size)):
                yield from self._several(function, group)

    def refusal(self, row: int, reason: object) -> KilnError:
        return KilnError(f"{self.name}, for {name_of(self.batch, row)}: {reason}.")

    def _one(self, function: Callable[..., Any], row: int, record: Record) -> list[Result]:
        try:
            return [(row, plain_record(_checked(function(record, **self._args))))]
        except (BadField, _WrongResult) as error:
            raise self.refusal(row, error) from None
        except USER_ERRORS as error:
            self.bad[row] = f"{self.name} raised {explain(error)}"
            return []

    def _several(self, function: Callable[..., Any], group: dict[int, Record]) -> list[Result]:
        first = next(iter(group))
        given: Batch = {}
        for name, field in self.schema.items():
            values = [record[name] for record in group.values()]
            given[name] = np.array(values, field.dtype) if field.fixed else values
        try:
            found = _rows(_checked(function(given, **self._args)), len(group))
            return [(row, plain_record(each)) for row, each in zip(group, found, strict=True)]
        except (BadField, _WrongResult) as error:
            raise self.refusal(first, error) from None
        except USER_ERRORS as error:
            if len(group) == 1:
                self.bad[first] = f"{self.name} raised {explain(error)}"
                return []
        # One at a time, to learn which samples are to blame. The first try may have changed them.
        results = []
        for row in group:
            alone = {name: column[row : row + 1] for name, column in self.batch.items()}
            for _, record in records(alone, self.schema, {}):
                results += self._several(function, {row: record})
        return results


class _WrongResult(Exception):
    """A mistake in the function, which no sample is to blame for."""


def _checked(result: Any) -> Mapping[Any, Any]:
    if not isinstance(result, dict | Mapping):
        kind = "None" if result is None else f"a value of type {type(result).__name__}"
        raise _WrongResult(f"it returned {kind}. Return a dict of the fields to add or replace")
    return result


def _rows(found: Mapping[Any, Any], count: int) -> list[Record]:
    rows: list[Record] = [{} for _ in range(count)]
    for name, column in found.items():
        if isinstance(column, Mapping):
            column = _rows(column, count)
        elif hasattr(column, "__array__"):
            column = np.asanyarray(column)
        if not isinstance(column, list | tuple) and not getattr(column, "ndim", 0):
            raise BadField(name, "is no column. With `batch`, give a value for each sample")
        if len(column) != count:
            raise BadField(name, f"has {len(column):,} values for {count:,} samples")
        for row, value in zip(rows, column, strict=True):
            row[name] = value
    return rows
