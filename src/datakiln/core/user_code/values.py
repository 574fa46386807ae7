"""Takes in what a user's function gives, as a few plain types that it can no longer change.

A plain value is None, text, bytes, a path, a number, an array, a `PilImage`, or a list of those.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from datakiln.core.conform import Mismatch
from datakiln.core.schema import Record

NUMBERS = (int, float, np.number, np.bool_)
_AS_THEY_ARE = frozenset({str, bytes, int, float, bool, type(None), np.int64, np.float64})
_MOST_LEVELS = 32


class PilImage(NamedTuple):
    """A copy of a PIL image."""

    image: Image.Image


class Rounded(Mismatch):
    """A whole number among floats that would lose its last digits."""


class BadField(Exception):
    """A value that breaks the schema. The message follows the name of the sample."""

    def __init__(self, name: str, reason: object, row: int = 0) -> None:
        super().__init__(f"the field {name} {reason}")
        self.row = row


def plain_record(record: Mapping[Any, Any], prefix: str = "") -> Record:
    """Nested dicts become names that are joined by `/`. Raises BadField."""
    found = {}
    for key, value in record.items():
        if not isinstance(key, str):
            raise BadField(repr(key), "has a name that is not text")
        if type(value) in _AS_THEY_ARE:
            found[prefix + key] = value
        elif isinstance(value, Mapping):
            if prefix.count("/") > _MOST_LEVELS:
                raise BadField(prefix[:60], f"is nested more than {_MOST_LEVELS} deep")
            inner = plain_record(value, f"{prefix}{key}/")
            for name in inner:
                if name in found or name.removeprefix(prefix) in record:
                    raise BadField(name, "is given twice, once within a dict. Keep one")
            found |= inner
        else:
            try:
                found[prefix + key] = plain(value)
            except Mismatch as error:
                raise BadField(prefix + key, error) from None
    return found


def plain(value: Any, level: int = 0) -> Any:
    if type(value) in _AS_THEY_ARE or isinstance(value, np.number | np.bool_):
        return value
    if isinstance(value, list | tuple):
        return _plain_list(value, level)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, os.PathLike):
        return Path(value)
    if isinstance(value, Image.Image):
        return PilImage(value.copy())
    if isinstance(value, np.ma.MaskedArray):
        raise Mismatch("is a masked array, whose mask would be lost: call its `filled`")
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array.copy() if array.ndim else array[()]
        if array.dtype.kind in "OSUT" and level <= _MOST_LEVELS:
            return plain(array.tolist(), level + 1)
        raise Mismatch(f"is an array of {array.dtype}: turn it into real numbers or text")
    if isinstance(value, Mapping):
        raise Mismatch("is a list of dicts: give a dict of lists")
    raise Mismatch(
        f"is of type {type(value).__name__}: give an array, a PIL image, a number, text, bytes or "
        "a list of those"
    )


def plain_column(column: Any, count: int) -> list[Any]:
    """The plain values of a column of this length, or none if they need a look one by one."""
    if type(column) is np.ndarray and column.dtype.kind in "biuf" and column.shape[:1] == (count,):
        return list(column.copy())
    if type(column) is list and len(column) == count and set(map(type, column)) <= _AS_THEY_ARE:
        return list(column)
    return []


def check_exact(value: Any, dtype: Any) -> None:
    """Raises Rounded for whole numbers that a float of this dtype would round."""
    array = np.asarray(value)
    if array.dtype.kind in "iu" and np.dtype(dtype).kind == "f":
        large = array[np.abs(array.astype(float)) >= 2.0 ** np.finfo(dtype).nmant]
        with np.errstate(over="ignore"):
            for number, rounded in zip(large.tolist(), large.astype(dtype).tolist(), strict=True):
                if number != rounded:
                    raise Rounded(
                        f"has numbers of {np.dtype(dtype)}, which would round {number}. Give whole "
                        "numbers a field of their own, or convert them with `float`"
                    )


def _plain_list(values: list[Any] | tuple[Any, ...], level: int) -> Any:
    """An array if the list holds numbers, or arrays of one shape."""
    if level > _MOST_LEVELS:
        raise Mismatch(f"is nested more than {_MOST_LEVELS} deep")
    types = set(map(type, values))
    if values and all(issubclass(each, NUMBERS) for each in types):
        array = np.array(values)
        if array.dtype.kind not in "biuf":
            raise Mismatch("has a number that no real dtype of NumPy holds")
        if array.dtype.kind == "f" and any(issubclass(each, int | np.integer) for each in types):
            for at in np.flatnonzero(np.abs(array) >= 2.0 ** np.finfo(array.dtype).nmant):
                check_exact(values[at], array.dtype)
        return array
    items = [plain(value, level + 1) for value in values]
    shapes = {item.shape if isinstance(item, (np.ndarray, np.generic)) else None for item in items}
    if len(shapes) != 1 or None in shapes:
        return items
    array = np.stack(items)
    for item in items:
        check_exact(item, array.dtype)
    return array


def unwrapped(value: Any) -> Any:
    """A plain value with its pictures as PIL's own."""
    if isinstance(value, list):
        return [unwrapped(item) for item in value]
    return value.image if isinstance(value, PilImage) else value


def leaves_of(value: Any) -> tuple[list[Any], int]:
    """What lies beneath a plain value's lists, and how many levels those have."""
    if not isinstance(value, list):
        return ([] if value is None else [value]), 0
    inner = [leaves_of(item) for item in value]
    depth = 1 + max((depth for _, depth in inner), default=0)
    return [leaf for leaves, _ in inner for leaf in leaves], depth
