"""Turns a user's plain values into the column of a field, or says which value does not fit."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.conform import Mismatch, cast, conform_column
from datakiln.core.errors import abridge
from datakiln.core.images.errors import BadImage
from datakiln.core.schema import UNLABELLED, Array, Column, Field
from datakiln.core.system.charsets import UNDECODED
from datakiln.core.user_code import pictures
from datakiln.core.user_code.values import NUMBERS, BadField, PilImage, Rounded, check_exact


class Stored(bytes):
    """A value that is already encoded as its field wants it."""


def store(
    name: str, values: Sequence[Any], field: Field, declared: bool
) -> tuple[Column, dict[int, str]]:
    """The column, and why some rows' image files are bad. Raises BadField.

    Whole numbers are rounded only to a dtype that the user has `declared`.
    """
    if field.dtype == "str" and not field.depth and _are_clean_texts(values):
        return list(values), {}
    if field.kind == "tensor" and field.dense and _of_one_type(values):
        with contextlib.suppress(ValueError):  # the loop below finds the row
            array = np.array(values)
            check_exact(array, field.dtype)
            # NumPy makes floats of Python's whole numbers if no dtype holds them all.
            if array.dtype.kind != "f" or not isinstance(values[0], int):
                return conform_column(array, field), {}
    numbers = {name: number for number, name in enumerate(field.class_names or ())}
    convert = functools.partial(_leaf, dataclasses.replace(field, depth=0), numbers, declared)
    column, bad = [], {}
    for row, value in enumerate(values):
        try:
            column.append(_nested(convert, value, field.depth))
        except BadImage as error:
            bad[row] = f"{name}: {error}"
            column.append(np.zeros(field.shape, field.dtype) if field.dense else None)
        except Rounded as error:
            raise BadField(name, error, row) from None
        except Mismatch as error:
            raise BadField(name, _complaint(name, field, error), row) from None
    return np.array(column, field.dtype) if field.dense else column, bad


def _are_clean_texts(values: Sequence[Any]) -> bool:
    if set(map(type, values)) != {str}:
        return False
    return not any(map(UNDECODED.search, itertools.filterfalse(str.isascii, values)))


def _of_one_type(values: Sequence[Any]) -> bool:
    """Whether they are numbers that NumPy can join without converting any."""
    types: set[Any] = set(map(type, values))
    if types == {np.ndarray}:
        types = {value.dtype for value in values}
    return len(types) == 1 and isinstance(values[0], (*NUMBERS, np.ndarray))


def _complaint(name: str, field: Field, error: Mismatch) -> str:
    shape = ", ".join("null" if size is None else str(size) for size in field.shape)
    held = field.dtype if field.kind == "tensor" else field.kind
    held = "lists of " * field.depth + held + (f" of the shape [{shape}]" if shape else "")
    if field.kind == "image":
        held += f" in {field.dtype}"
    example = "{kind: float32, shape: [null]}" if field.shape else "float32"
    if field.kind in ("image", "label"):
        example = "{shape: [null, null, 3]}" if field.kind == "image" else "{class_names: [a, b]}"
    cure = f", or declare the field, as in `fields: {{{name}: {example}}}`"
    declaring_helps = field.kind in ("tensor", "image", "label")
    return f"holds {held}, but {error}. Fix the value{cure if declaring_helps else ''}"


def _nested(convert: Any, value: Any, depth: int) -> Any:
    if not depth:
        return convert(value)
    if not isinstance(value, list | np.ndarray):
        raise Mismatch(f"a value is {_described(value)}")
    return [_nested(convert, item, depth - 1) for item in value]


def _leaf(field: Field, numbers: dict[str, int], declared: bool, value: Any) -> Any:
    if isinstance(value, Stored):
        return bytes(value)
    if field.dtype == "str":
        text = str(value) if isinstance(value, Path) else value
        if not isinstance(text, str):
            raise Mismatch(f"a value is {_described(value)}")
        if not text.isascii() and UNDECODED.search(text):
            raise Mismatch("a value has bytes that are no characters")
        return text
    if field.dtype == "bytes":
        if not isinstance(value, bytes):
            raise Mismatch(f"a value is {_described(value)}")
        return value
    if field.kind == "image":
        return pictures.stored(value, field)
    if field.encoding:
        raise Mismatch("its values are encoded, and the first records did not replace it")
    if field.kind == "label":
        value = _class_numbers(value, numbers)
    if field.shape and (value == [] if isinstance(value, list) else np.shape(value) == (0,)):
        value = np.zeros([0, *(size or 0 for size in field.shape[1:])], field.dtype)
    if not isinstance(value, (*NUMBERS, np.ndarray)):
        raise Mismatch(f"a value is {_described(value)}")
    if not declared:
        check_exact(value, field.dtype)
    (array,) = conform_column([value], field)
    if field.kind == "boxes" and field.meta.get("format", "REL_YXYX").startswith("REL"):
        _check_boxes(array)
    return array


def _class_numbers(value: Any, numbers: dict[str, int]) -> Any:
    if value is None:
        return UNLABELLED
    if isinstance(value, list):
        return np.array([_class_numbers(item, numbers) for item in value], np.int64)
    if isinstance(value, str):
        if value not in numbers:
            known = abridge(list(numbers)) or "numbers"
            raise Mismatch(f"{value[:60]!r} is not among its classes ({known})")
        return numbers[value]
    if not isinstance(value, (*NUMBERS, np.ndarray)):
        raise Mismatch(f"a value is {_described(value)}")
    found = cast(np.asarray(value), "int64")
    outside = (found < UNLABELLED) | (found >= (len(numbers) or np.inf))
    if outside.any():
        raise Mismatch(f"no class has the number {found[outside].flat[0]}")
    return found


def _check_boxes(boxes: Array) -> None:
    low, high = boxes[..., :2], boxes[..., 2:]
    if not ((low >= 0) & (low <= high) & (high <= 1)).all():
        raise Mismatch("a box is not (ymin, xmin, ymax, xmax) from 0 to 1")


def _described(value: Any) -> str:
    if isinstance(value, PilImage):
        return "an image"
    if isinstance(value, list):
        return "a list of unlike items"
    if isinstance(value, np.ndarray):
        return f"an array of the shape {value.shape}"
    return repr(value.item() if isinstance(value, np.generic) else value)[:60]
