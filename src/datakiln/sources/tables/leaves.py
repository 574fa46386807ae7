"""Takes nested Arrow columns apart into their leaves, each of which becomes a field."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core.arrow import from_numpy, numbers
from datakiln.core.columns import offsets
from datakiln.core.schema import Array, Field

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


class Level(NamedTuple):
    """One level of lists. A missing list counts as an empty one."""

    lengths: Array
    size: int | None
    """The length of each, if their type fixes it."""


class Leaf(NamedTuple):
    path: tuple[str, ...]
    """The key in each struct on the way to it."""
    values: Any
    """Those of all rows, end to end."""
    levels: tuple[Level, ...]
    """The lists around the values, from the outermost."""

    def spread(self, of_rows: Array) -> Array:
        """What is given for each row, for each of its values."""
        for level in self.levels:
            of_rows = np.repeat(of_rows, level.lengths)
        return of_rows

    def nest(self, values: Any) -> Any:
        """A column of other values in this leaf's lists."""
        for level in reversed(self.levels):
            if level.size:
                values = pa.FixedSizeListArray.from_arrays(values, level.size)
            else:
                values = pa.ListArray.from_arrays(offsets(level.lengths).astype(np.int32), values)
        return values


def leaves(
    array: Any, path: tuple[str, ...] = (), levels: tuple[Level, ...] = ()
) -> Iterator[Leaf]:
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType) and len(array) and not array.null_count:
        tensors = array.to_numpy_ndarray()
        array = from_numpy(tensors.ravel())
        for size in reversed(tensors.shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, size)
        yield from leaves(array, path, levels)
    elif isinstance(kind, pa.BaseExtensionType) and kind.extension_name != "arrow.uuid":
        yield from leaves(array.storage, path, levels)
    elif pa.types.is_dictionary(kind):
        yield from leaves(array.dictionary_decode(), path, levels)
    elif pa.types.is_map(kind):
        pairs = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        yield from leaves(array.cast(pairs), path, levels)
    elif pa.types.is_struct(kind):
        if not kind.num_fields:
            yield Leaf(path, pa.nulls(len(array)), levels)
        for child, values in zip(kind, array.flatten(), strict=True):
            yield from leaves(values, (*path, child.name), levels)
    elif isinstance(kind, _LISTS):
        lengths = np.asarray(pc.list_value_length(array).fill_null(0), np.int64)
        size = None if array.null_count else getattr(kind, "list_size", None)
        yield from leaves(array.flatten(), path, (*levels, Level(lengths, size or None)))
    else:
        yield Leaf(path, array, levels)


def nested(field: Field, sizes: Sequence[int | None]) -> Field:
    """A field within lists. Values of one shape gain an axis for each, and any others a level."""
    for size in reversed(sizes):
        if field.dense:
            field = dataclasses.replace(field, shape=(size, *field.shape))
        else:
            field = dataclasses.replace(field, depth=field.depth + 1)
    return field


def is_blank(texts: Any) -> Array:
    """Which of these strings, of which none is null, are empty or all white space."""
    bounds, codes = buffers(texts)
    blank: Array = bounds[1:] == bounds[:-1]
    if len(codes):
        first = codes.take(bounds[:-1], mode="clip")
        if ((first <= ord(" ")) | (first >= 0x80)).any():
            blank |= numbers(pc.utf8_is_space(texts))
    return blank


def buffers(texts: Any) -> tuple[Array, Array]:
    """Where each string starts and the last one ends, and the bytes of them all."""
    if not len(texts):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    _, starts, data = texts.buffers()
    bounds = np.frombuffer(starts, np.int32, len(texts) + 1, 4 * texts.offset)
    codes = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return bounds - bounds[0] if bounds[0] else bounds, codes
