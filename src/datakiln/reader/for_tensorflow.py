"""A dataset for tf.data."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from datakiln.core import columns
from datakiln.core.schema import Batch, Field, Schema
from datakiln.reader.records import Records


def to_tf(dataset: Records, fields: Iterable[str], shuffle: bool, seed: int) -> tf.data.Dataset:
    """One element for each record. Every pass has a shuffle of its own."""
    schema, epochs = {name: dataset.schema[name] for name in fields}, itertools.count()
    stacks = all(not field.depth and None not in field.shape for field in schema.values())

    def generate() -> Iterator[dict[str, Any]]:
        rows = dataset.order(shuffle, seed, next(epochs))
        if stacks:  # a call into Python for each batch costs far less than one for each record
            yield from dataset.batches_of(rows, dataset.rows_at_once(), list(schema))
            return
        for record in dataset.records_of(rows):
            yield {name: _tensor(record[name], field) for name, field in schema.items()}

    signature = {name: _spec(field, (None,) if stacks else ()) for name, field in schema.items()}
    data = tf.data.Dataset.from_generator(generate, output_signature=signature)
    data = data.unbatch() if stacks else data
    return data.apply(tf.data.experimental.assert_cardinality(len(dataset)))


def batches_to_tf(
    batches: Callable[[], Iterator[Batch]], schema: Schema, size: int | None, count: int | None
) -> tf.data.Dataset:
    """One element for each of `count` batches, or without end. Values that vary are ragged."""
    lists = {
        name: dataclasses.replace(field, depth=field.depth + 1)
        for name, field in schema.items()
        if field.depth or None in field.shape
    }

    def generate() -> Iterator[dict[str, Any]]:
        for batch in batches():
            yield batch | {name: _tensor(batch[name], field) for name, field in lists.items()}

    signature = {name: _spec(lists.get(name, field), (size,)) for name, field in schema.items()}
    data = tf.data.Dataset.from_generator(generate, output_signature=signature)
    length = count or tf.data.INFINITE_CARDINALITY
    return data.apply(tf.data.experimental.assert_cardinality(length))


def _dtype(field: Field) -> Any:
    return tf.string if field.dtype in ("str", "bytes") else tf.as_dtype(field.dtype)


def _ragged_axes(field: Field) -> int:
    """How many of the leaves' own axes reach as far as the last one that varies."""
    return max((axis + 1 for axis, size in enumerate(field.shape) if size is None), default=0)


def _spec(field: Field, batch: tuple[int | None, ...]) -> Any:
    ragged = _ragged_axes(field)
    if not field.depth or field.depth + ragged == 1:
        return tf.TensorSpec((*batch, *[None] * field.depth, *field.shape), _dtype(field))
    shape = (*[None] * (field.depth + ragged), *field.shape[ragged:])
    return tf.RaggedTensorSpec(shape, _dtype(field), ragged_rank=field.depth + ragged - 1)


def _tensor(value: Any, field: Field) -> Any:
    if not field.depth:
        return value
    leaves, lengths = columns.flatten(value, field.depth - 1)
    ragged = _ragged_axes(field)
    for axis in range(ragged):
        rows = [int(np.prod(leaf.shape[:axis])) for leaf in leaves]
        lengths.append(np.repeat([leaf.shape[axis] for leaf in leaves], rows).tolist())
    if field.dtype in ("str", "bytes"):
        flat = tf.constant(leaves, tf.string)
    else:
        inner: Any = field.shape[ragged:]
        parts = [np.reshape(leaf, (-1, *inner)) for leaf in leaves]
        flat = tf.constant(np.concatenate([np.empty((0, *inner), field.dtype), *parts]))
    levels = [tf.constant(level, tf.int64) for level in lengths]
    return tf.RaggedTensor.from_nested_row_lengths(flat, levels) if levels else flat
