"""Encodes columns as serialised examples."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array, Batch, Column
from datakiln.formats.tfds import wire
from datakiln.formats.tfds.example import lengths_keys, list_tag, values_key
from datakiln.formats.tfds.features import Feature

_Pieces = Sequence[wire.Buffer]
"""One piece of each example."""


def encode_examples(batch: Batch, features: Mapping[str, Feature]) -> Iterator[bytes]:
    """Each row as a `tf.train.Example`. Images must be files by now, and all else decoded."""
    pieces = [
        each for name, feature in features.items() for each in _encode(name, batch[name], feature)
    ]
    for row in zip(*pieces, strict=True):
        yield b"".join([wire.opening(sum(map(len, row))), *row])


def _encode(name: str, column: Column, feature: Feature) -> Iterator[_Pieces]:
    leaves, lengths = _flatten(column, feature)
    # Level by level, where each example's part starts: among the lengths, then among the leaves.
    bounds = np.arange(len(column) + 1)
    parts = ("value", "shape") if feature.stores_shape else ("value",)
    for level, sizes in enumerate(lengths):
        if level:  # the outermost lengths are not stored
            for part in parts:
                key = lengths_keys(name, feature, part)[level - 1]
                yield from _entries(key, wire.INTEGERS, sizes, bounds)
        bounds = columns.offsets(sizes)[bounds]
    if feature.stores_shape:
        shapes = np.array([np.shape(leaf) for leaf in leaves], np.int64).ravel()
        key = values_key(name, feature, "shape")
        yield from _entries(key, wire.INTEGERS, shapes, bounds * len(feature.shape))
    values, starts = _values(leaves, feature)
    yield from _entries(values_key(name, feature), list_tag(feature), values, starts[bounds])


def _flatten(column: Column, feature: Feature) -> tuple[Column, list[Array]]:
    if not feature.levels:
        return column, []
    leaves, lengths = columns.flatten(column, len(feature.levels) - 1)
    lengths.append([len(each) for each in leaves])
    levels = [np.array(level, np.int64) for level in lengths]
    arrays = [each for each in leaves if len(each)]
    if arrays and all(isinstance(each, np.ndarray) for each in arrays):
        return np.concatenate(arrays), levels
    return list(itertools.chain.from_iterable(arrays)), levels


def _values(leaves: Column, feature: Feature) -> tuple[Any, Array]:
    """The stored values of all leaves, and where each leaf's start."""
    singly = np.arange(len(leaves) + 1)
    if feature.dtype == "string":
        return [leaf.encode() if isinstance(leaf, str) else leaf for leaf in leaves], singly
    if feature.packing != "none":
        return [np.asarray(leaf, feature.dtype).tobytes() for leaf in leaves], singly
    if None in feature.shape:
        flat = [np.ravel(leaf) for leaf in leaves]
        joined = np.concatenate(flat, dtype=feature.field.dtype, casting="unsafe")
        return joined, columns.offsets([len(each) for each in flat])
    values = np.asarray(leaves, feature.field.dtype).reshape(-1)
    return values, singly * (len(values) // max(1, len(leaves)))


def _entries(key: str, tag: int, values: Any, bounds: Array) -> Iterator[_Pieces]:
    """The opening and the body of one key's entry, where `bounds` divides values by example."""
    bodies: _Pieces
    if tag == wire.BYTES:
        strings = [wire.opening(len(value)) + value for value in values]
        bodies = [b"".join(strings[a:b]) for a, b in itertools.pairwise(bounds.tolist())]
    else:
        if tag == wire.FLOATS:
            data, bounds = np.ascontiguousarray(values, "<f4").view(np.uint8), bounds * 4
        else:
            data, starts = wire.pack_integers(values)
            bounds = bounds if starts is None else starts[bounds]
        view = data.data
        bodies = [view[a:b] for a, b in itertools.pairwise(bounds.tolist())]
    yield [wire.feature_opening(key, tag, len(body)) for body in bodies]
    yield bodies
