"""The classes of a label field, which are known only when all records have been seen."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from datakiln.core.conform import Mismatch, cast
from datakiln.core.errors import abridge
from datakiln.core.fingerprint import digest
from datakiln.core.schema import LABEL, UNLABELLED, Array, Batch, Column, Field, Schema
from datakiln.core.system.charsets import UNDECODED
from datakiln.core.user_code.field_types import in_order
from datakiln.core.user_code.values import NUMBERS, BadField

NAMES = "_names/"
"""Before a field's name: the scanned column that holds its classes by name, until `load`."""

MOST_CLASSES = 1_000_000


class Classes:
    """Texts become classes in sorted order. Whole numbers keep their values."""

    def __init__(self, name: str, field: Field) -> None:
        self._name, self._field = name, field
        self._seen: dict[str, int] = {}
        self._are_numbers: bool | None = None
        self.are_scanned_as_numbers = name == LABEL and not field.shape
        """Holdouts need the numbers of this one field, which `Scan.relabel` settles."""

    def names_of(self, values: Sequence[Any]) -> list[Any]:
        """Each row's class, or list of classes, with "" for none. Raises BadField."""
        found: list[Any] = []
        for row, value in enumerate(values):
            try:
                if not self._field.shape:
                    found.append(self._admit(value))
                elif isinstance(value, list | np.ndarray):
                    found.append([self._admit(item) for item in value])
                else:
                    raise Mismatch("a value is not a list")
            except Mismatch as error:
                cure = f"Fix it, or give another kind, as in `fields: {{{self._name}: float32}}`"
                raise BadField(self._name, f"holds classes, but {error}. {cure}", row) from None
        return found

    def _admit(self, value: Any) -> str:
        if value is None:
            return ""
        is_number = isinstance(value, NUMBERS)
        if is_number:
            number = int(cast(np.asarray(value), "int64"))
            if number == UNLABELLED:
                return ""
            if not 0 <= number < MOST_CLASSES:
                raise Mismatch(f"{number} is not from 0 to {MOST_CLASSES - 1:,}")
            value = str(number)
        elif not isinstance(value, str):
            raise Mismatch("a value is neither one text nor one whole number")
        if self._are_numbers not in (None, is_number):
            raise Mismatch(
                f"{value[:60]!r} mixes texts and numbers ({abridge(list(self._seen), 3)})"
            )
        self._are_numbers = is_number
        if value not in self._seen:
            if not value.strip() or UNDECODED.search(value):
                raise Mismatch(f"{value[:60]!r} is no name (None stands for no class)")
            self._seen[value] = len(self._seen)
        return str(value)

    def provisional(self, names: list[str]) -> Array:
        return np.array([self._seen.get(name, UNLABELLED) for name in names], np.int64)

    def field(self) -> Field:
        names = in_order(self._seen)
        if self._are_numbers:
            names = tuple(str(number) for number in range(int(names[-1]) + 1))
        field = dataclasses.replace(self._field, class_names=names or None)
        if self.are_scanned_as_numbers:
            return field
        # A rebuild keeps a sample whose row and field agree, whatever the class names are.
        return dataclasses.replace(field, meta={"classes": digest(names)[:16]})

    def final_numbers(self) -> Array:
        """For each provisional number."""
        numbers = _numbers(self.field())
        return np.array([numbers[name] for name in self._seen], np.int64)


def _numbers(field: Field) -> dict[str, int]:
    return {name: at for at, name in enumerate(field.class_names or ())} | {"": UNLABELLED}


def with_numbers(rows: Batch, schema: Schema) -> Batch:
    result = dict(rows)
    for name, field in schema.items():
        if NAMES + name in rows:
            numbers, names = _numbers(field), result.pop(NAMES + name)
            column: Column
            if field.shape:
                column = [np.array([numbers[each] for each in row], np.int64) for row in names]
            else:
                column = np.array([numbers[each] for each in names], np.int64)
            result[name] = column
    return result
