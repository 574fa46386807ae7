"""Decodes serialised examples into columns. Bad data raises ValueError."""

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array, Batch, Column
from datakiln.formats.tfds import wire
from datakiln.formats.tfds.depth import with_declared_depth
from datakiln.formats.tfds.features import Feature, Shape

_ABSENT = (0, memoryview(b""))


def decode_examples(
    payloads: Sequence[bytes], features: Mapping[str, Feature], errors: str = "replace"
) -> Batch:
    """The given features of some examples. `errors` is for text that is not UTF-8."""
    examples = [wire.parse(payload) for payload in payloads]
    return {name: decode_column(examples, name, each, errors) for name, each in features.items()}


def decode_column(
    examples: Sequence[wire.Lists], name: str, feature: Feature, errors: str = "strict"
) -> Column:
    try:
        leaves, lengths = _leaves(examples, name, feature, errors)
        return _nest(leaves, lengths, feature)
    except UnicodeDecodeError:
        raise
    except (ValueError, IndexError, zlib.error) as error:
        raise ValueError(f"{name} is not what its feature declares ({error})") from None


def values_key(name: str, feature: Feature, part: str = "value") -> str:
    """The key under which an example holds a feature's values, or their shapes."""
    key = f"{name}/{part}" if feature.stores_shape else name
    return f"{key}/ragged_flat_values" if len(feature.levels) > 1 else key


def lengths_keys(name: str, feature: Feature, part: str = "value") -> list[str]:
    """The keys that hold the lengths of all sequences but the outermost."""
    key = f"{name}/{part}" if feature.stores_shape else name
    return [f"{key}/ragged_row_lengths_{level}" for level in range(len(feature.levels) - 1)]


def stored_keys(name: str, feature: Feature) -> list[str]:
    """The keys that together determine a feature's value."""
    shapes = [values_key(name, feature, "shape")] if feature.stores_shape else []
    return [values_key(name, feature), *lengths_keys(name, feature), *shapes]


def list_tag(feature: Feature) -> int:
    if feature.dtype == "string" or feature.packing != "none":
        return wire.BYTES
    return wire.FLOATS if "float" in feature.dtype else wire.INTEGERS


def read_lists(examples: Sequence[wire.Lists], key: str, tag: int) -> tuple[Any, Array]:
    """The values of all examples under one key, and how many each example has."""
    found = [example.get(key, _ABSENT) for example in examples]
    if any(other != tag and len(body) for other, body in found):
        raise ValueError("it holds another type")
    if tag == wire.BYTES:
        rows = [wire.strings(body) for _, body in found]
        return list(itertools.chain.from_iterable(rows)), _counts(rows)
    runs = [wire.numbers(body) for _, body in found]
    if tag == wire.INTEGERS:
        return wire.unpack_integers(runs)
    return np.frombuffer(bytearray().join(runs), "<f4"), _counts(runs) // 4


def _counts(rows: Sequence[Any]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def _leaves(
    examples: Sequence[wire.Lists], name: str, feature: Feature, errors: str
) -> tuple[Column, list[Array]]:
    """The leaves of all examples, and the lengths of the sequences that hold them, by level."""
    key = values_key(name, feature)
    values, counts = read_lists(examples, key, list_tag(feature))
    shape = feature.shape if feature.packing == "none" else ()
    if feature.surely_text and not feature.levels and not counts.all():
        # features.json does not record that a Text is optional. TFDS reads a gap as "".
        present = iter(values)
        values = [next(present) if count else b"" for count in counts]
        counts = np.maximum(counts, 1)
    lengths = _lengths(examples, name, feature, counts, shape)
    if feature.dtype == "string":
        if feature.field.dtype == "str":
            values = [value.decode("utf-8", errors) for value in values]
        elif feature.field.encoding == "image":
            values = [with_declared_depth(value, feature.field) for value in values]
        values = np.array(values, object)
    elif feature.packing == "none":
        values = values.astype(feature.field.dtype, copy=False)
    leaves = _shaped(values, counts, _leaves_per_example(lengths, len(examples)), shape)
    if feature.packing != "none":
        return _unpack(leaves, examples, name, feature), lengths
    if feature.dtype == "string":
        is_array = isinstance(leaves, np.ndarray)
        return np.asarray(leaves).tolist() if is_array else [x.tolist() for x in leaves], lengths
    return leaves, lengths


def _lengths(
    examples: Sequence[wire.Lists], name: str, feature: Feature, counts: Array, shape: Shape
) -> list[Array]:
    if feature.optional:
        return [np.array([values_key(name, feature) in each for each in examples], np.int64)]
    if len(feature.levels) > 1:
        inner = [read_lists(examples, key, wire.INTEGERS) for key in lengths_keys(name, feature)]
        return [inner[0][1], *(lengths for lengths, _ in inner)]
    if not feature.levels:
        return []
    if feature.levels[0] is not None:
        return [np.full(len(examples), feature.levels[0])]
    if feature.loses_lengths:
        return [np.minimum(counts, 1)]
    return [counts // max(1, math.prod(size or 0 for size in shape))]


def _leaves_per_example(lengths: list[Array], examples: int) -> Array:
    bounds = np.arange(examples + 1)
    for level in lengths:
        bounds = columns.offsets(level)[bounds]
    return np.diff(bounds)


def _shaped(values: Any, counts: Array, leaves: Array, shape: Shape) -> Column:
    sizes = [-1 if size is None else size for size in shape]
    if None not in shape:
        if not np.array_equal(counts, leaves * math.prod(sizes)):
            raise ValueError("it has too few values or too many")
        whole: Column = values.reshape(int(leaves.sum()), *sizes) if shape else values
        return whole
    rows = zip(columns.split(values, counts), leaves, strict=True)
    return [leaf for row, count in rows if count for leaf in row.reshape(count, *sizes)]


def _unpack(packed: Column, examples: Sequence[wire.Lists], name: str, feature: Feature) -> Column:
    sizes = [-1 if size is None else size for size in feature.shape]
    shapes: Any = [sizes] * len(packed)
    if feature.stores_shape:
        stored, _ = read_lists(examples, values_key(name, feature, "shape"), wire.INTEGERS)
        shapes = stored.reshape(-1, len(sizes))
    leaves = [
        _from_memory(data, feature).reshape(shape)
        for data, shape in zip(packed, shapes, strict=True)
    ]
    if None in feature.shape:
        return leaves
    return np.array(leaves, feature.field.dtype).reshape(len(leaves), *sizes)


def _from_memory(data: bytes, feature: Feature) -> Array:
    data = zlib.decompress(data) if feature.packing == "zlib" else data
    if feature.dtype == "bfloat16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, feature.dtype).astype(feature.field.dtype)


def _nest(leaves: Column, lengths: list[Array], feature: Feature) -> Column:
    """Group leaves into the field's arrays, and those into its lists."""
    while len(lengths) > feature.field.depth:
        level = lengths.pop()
        leaves = columns.group(leaves, level, feature.levels[len(lengths)])
    if lengths or (isinstance(leaves, np.ndarray) and not feature.field.fixed):
        return columns.unflatten(list(leaves), lengths)
    if isinstance(leaves, list) and feature.field.fixed and None in feature.shape:
        return columns.to_column(leaves, feature.field)  # an empty axis is stored as unknown
    return leaves
