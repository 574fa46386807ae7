"""Holds a batch to its schema, so that no format casts a value into another."""

import itertools
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Column, Field, Schema


class Mismatch(ValueError):
    """A value that its field cannot hold."""


def conform(batch: Batch, schema: Schema, maker: str) -> Batch:
    """The batch with each field in its declared dtype. Raises KilnError if a value would change."""
    rows, result = columns.count(batch), dict(batch)
    if not rows:
        return result
    for name, field in schema.items():
        try:
            if name not in batch:
                raise Mismatch("it is absent")
            if len(batch[name]) != rows:
                raise Mismatch(f"it has {len(batch[name]):,} values for {rows:,} samples")
            result[name] = conform_column(batch[name], field)
        except Mismatch as error:
            declared = f"{field.dtype} {field.shape}" if field.shape else field.dtype
            raise KilnError(
                f"{maker} declares the field {name} as {declared}, but {error}. Fix the values, or "
                "what is declared."
            ) from None
    return result


def conform_column(column: Column, field: Field) -> Column:
    """Raises Mismatch."""
    if field.fixed and isinstance(column, np.ndarray):
        _check_shape(column.shape[1:], field)
        return cast(column, field.dtype)
    if field.dtype == "str" and not field.depth and set(map(type, column)) == {str}:
        return list(column)
    if field.kind == "tensor" and field.shape == (None,) and not (field.depth or field.encoding):
        dtype = field.dtype not in ("str", "bytes") and np.dtype(field.dtype)
        if all(type(v) is np.ndarray and v.ndim == 1 and v.dtype is dtype for v in column):
            return list(column)
    are_lists = field.dtype == "str" and field.depth == 1 and set(map(type, column)) == {list}
    if are_lists and set(map(type, itertools.chain.from_iterable(column))) == {str}:
        return list(column)
    for depth in range(field.depth):
        lists, _ = columns.flatten(column, depth)
        if not all(isinstance(each, list | tuple | np.ndarray) for each in lists):
            raise Mismatch("a value is not a list")
    leaves, lengths = columns.flatten(column, field.depth)
    values = [_conform_value(leaf, field) for leaf in leaves]
    if field.dense and isinstance(values[0], np.ndarray):
        return np.stack(values)
    return columns.unflatten(values, lengths)


def _conform_value(value: Any, field: Field) -> Any:
    if field.dtype in ("str", "bytes"):
        if not field.shape and not isinstance(value, str if field.dtype == "str" else bytes):
            raise Mismatch(f"a value is of type {type(value).__name__}")
        return value
    if field.kind in ("image", "video") and isinstance(value, bytes):
        from datakiln.core.images.gps import without_gps

        return without_gps(value)
    if (field.encoding or field.kind == "image") and (isinstance(value, bytes) or callable(value)):
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        raise Mismatch("a value has rows of different lengths") from None
    _check_shape(array.shape, field)
    return cast(array, field.dtype)


def _check_shape(shape: tuple[int, ...], field: Field) -> None:
    sizes = zip(shape, field.shape, strict=False)
    if len(shape) != len(field.shape) or any(want not in (None, got) for got, want in sizes):
        raise Mismatch(f"a value has the shape {shape}")


def cast(values: Array, dtype: str) -> Array:
    """The same numbers in another dtype. A float may be rounded; any other change is a Mismatch."""
    if values.dtype == dtype:
        return values
    if values.dtype.kind not in "biuf":
        raise Mismatch(f"a value is of type {values.dtype.name}")
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(dtype)
    changed = np.isinf(result) & ~np.isinf(values) if result.dtype.kind == "f" else result != values
    if changed.any():
        raise Mismatch(f"the value {values[changed].flat[0]} does not fit")
    return result
