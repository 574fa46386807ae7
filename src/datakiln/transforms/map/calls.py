"""Calls a map's function on one batch."""

from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import Batch, Json, Record, Schema
from datakiln.core.user_code import USER_ERRORS, UserFunction, explain
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.records import copied, decoded, is_packed, records
from datakiln.core.user_code.values import BadField, plain, plain_column, plain_record
from datakiln.core.user_code.yielded import image_fields, paths_in, with_images_read
from datakiln.core.work import name_of

Result = tuple[list[int], dict[str, list[Any]]]
"""Some rows' numbers, and for each field the plain values that the function gave for them."""
Given = dict[str, dict[int, Any]]
"""For each field, the values that the function gave, by row."""


class Calls:
    def __init__(
        self,
        function: UserFunction,
        args: Json,
        size: int | None,
        batch: Batch,
        schema: Schema,
        given: Mapping[str, FieldOptions],
    ) -> None:
        self._images = image_fields(given, schema)
        self._function, self._args, self._size = function, args, size
        self.name, self.batch, self.schema = function.name, batch, schema
        self.bad: dict[int, str] = {}
        """Why some rows have no result."""
        self.watch: Callable[[int, Record], None] | None = None
        """Sees each row's record before the function can change it."""

    def results(self) -> Generator[Result, None, None]:
        """Close it, since the user's modules stay imported until it ends."""
        count = columns.count(self.batch)
        with self._function.running() as function:
            if self._size is None:
                for row, record in self._records(range(count)):
                    yield from self._one(function, row, record)
                return
            for start in range(0, count, self._size):
                yield from self._several(function, range(count)[start : start + self._size])

    def old(self, name: str, row: int) -> Any:
        """A row's value before the step, as a plain value."""
        value, field = self.batch[name][row], self.schema[name]
        return plain(decoded(value, field) if is_packed(field) else value)

    def is_old(self, name: str, row: int, value: Any) -> bool:
        return is_same(value, self.old(name, row))

    def refusal(self, row: int, reason: object) -> KilnError:
        return KilnError(f"{self.name}, for {name_of(self.batch, row)}: {reason}.")

    def _records(self, rows: range) -> Iterator[tuple[int, Record]]:
        part = columns.part(self.batch, rows.start, rows.stop)
        for row, record in records(part, self.schema, self.bad, rows.start):
            if self.watch:
                self.watch(row, record)
            yield row, record

    def _columns(self, rows: range) -> tuple[list[int], Batch]:
        """The rows that can be decoded, and their columns."""
        if not self.watch and not any(map(is_packed, self.schema.values())):
            part = columns.part(self.batch, rows.start, rows.stop)
            return list(rows), {name: copied(part[name]) for name in self.schema}
        found = dict(self._records(rows))
        return list(found), {
            name: columns.to_column([record[name] for record in found.values()], field)
            for name, field in self.schema.items()
        }

    def _one(self, function: Callable[..., Any], row: int, record: Record) -> list[Result]:
        try:
            return [self._result(row, _checked(function(record, **self._args)))]
        except (BadField, _WrongResult) as error:
            raise self.refusal(row, error) from None
        except USER_ERRORS as error:
            self.bad[row] = f"{self.name} raised {explain(error)}"
            return []

    def plain_values(self, values: Mapping[Any, Any]) -> Record:
        """What the function gave for one sample, with any files that it names read and recorded."""
        record = with_images_read(plain_record(values), self._images)
        for file in paths_in(list(record.values())):
            self._function.recorder.note("read", str(file))
        return record

    def _result(self, row: int, values: Mapping[Any, Any]) -> Result:
        return [row], {name: [value] for name, value in self.plain_values(values).items()}

    def _several(self, function: Callable[..., Any], group: range) -> list[Result]:
        rows, given = self._columns(group)
        if not rows:
            return []
        row = rows[0]
        try:
            found = _checked(function(given, **self._args))
            whole = {name: plain_column(column, len(rows)) for name, column in found.items()}
            if all(type(name) is str and column for name, column in whole.items()):
                return [(rows, whole)]
            results = []
            for row, values in zip(rows, _rows(found, len(rows)), strict=True):
                results.append(self._result(row, values))
            return results
        except (BadField, _WrongResult) as error:
            raise self.refusal(row, error) from None
        except USER_ERRORS as error:
            if len(rows) == 1:
                self.bad[row] = f"{self.name} raised {explain(error)}"
                return []
        # One at a time, to learn which samples are to blame.
        return [each for row in rows for each in self._several(function, range(row, row + 1))]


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


def is_same(one: Any, other: Any) -> bool:
    if isinstance(one, list) or isinstance(other, list):
        alike = type(one) is type(other) and len(one) == len(other)
        return alike and all(map(is_same, one, other))
    if isinstance(other, np.ndarray | np.generic):
        alike = getattr(one, "dtype", None) == other.dtype and one.shape == other.shape
        return bool(alike and one.tobytes() == other.tobytes())
    return type(one) is type(other) and bool(one == other)
