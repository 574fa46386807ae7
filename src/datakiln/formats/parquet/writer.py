"""Writes a shard in small row groups, so that one row can be read without much else."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.core import arrow, columns
from datakiln.core.encodings import decode_column
from datakiln.core.encodings.image import encode_png
from datakiln.core.schema import Array, Batch, Column, Field, Json, Schema
from datakiln.formats.parquet import layout, messages

_GROUP_BYTES = 1 << 20


def write_shard(file: BinaryIO, schema: Schema, batches: Iterable[Batch]) -> None:
    arrow_schema = layout.arrow_schema(schema)
    empty_shapes: Json = {}
    with pq.ParquetWriter(
        file,
        arrow_schema,
        compression="zstd",
        use_dictionary=False,
        write_statistics=[name for name, f in schema.items() if f.fixed and not f.shape],
        write_page_checksum=True,
    ) as writer:
        for number, group in enumerate(_row_groups(batches, schema)):
            found: dict[str, dict[str, pa.Array]] = {}
            for name, field in schema.items():
                array, shapes = _to_arrow(group[name], field)
                key = messages.key_of(name, field) or ""
                found.setdefault(messages.column_of(name, field), {})[key] = array
                if shapes:
                    empty_shapes.setdefault(name, {})[number] = shapes
            arrays = [own[""] if "" in own else messages.joined(n, own) for n, own in found.items()]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=arrow_schema))
        if empty_shapes:
            writer.add_key_value_metadata({layout.EMPTY_SHAPES: json.dumps(empty_shapes)})


def _row_groups(batches: Iterable[Batch], schema: Schema) -> Iterator[Batch]:
    """Regroup the rows by their sizes alone, so that no batch size changes the file."""
    waiting: list[Batch] = []
    filled = 0
    for encoded in batches:
        batch = {name: _measurable(encoded[name], field) for name, field in schema.items()}
        sizes = np.sum([_sizes(batch[name], field) for name, field in schema.items()], axis=0)
        ends = filled + np.cumsum(sizes + 1)
        full = np.flatnonzero(np.diff(ends // _GROUP_BYTES, prepend=0)) + 1
        start = 0
        for stop in full.tolist():
            yield _joined([*waiting, columns.part(batch, start, stop)])
            waiting, start = [], stop
        if start < len(ends):
            waiting.append(columns.part(batch, start, len(ends)))
        filled = int(ends[-1]) % _GROUP_BYTES
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[Batch]) -> Batch:
    """Texts may be in Arrow already; see `Format.takes_arrow`."""
    texts = {name for each in batches for name in each if isinstance(each[name], pa.Array)}
    others = columns.concat([{n: each[n] for n in each if n not in texts} for each in batches])
    return others | {n: pa.concat_arrays([_texts(each[n]) for each in batches]) for n in texts}


def _texts(column: Column) -> pa.Array:
    if not isinstance(column, pa.Array):
        return arrow.from_texts(column)
    return column if column.type == pa.string() else column.cast(pa.string())


def _measurable(column: Column, field: Field) -> Column:
    """Arrays whose size the schema gives stay encoded until their row group is written."""
    return column if field.fixed or layout.stored_as_image(field) else decode_column(column, field)


def _sizes(column: Column, field: Field) -> Array:
    """About how many bytes each row takes."""
    if field.fixed and field.encoding != "image":
        return np.full(len(column), field.nbytes)
    if isinstance(column, pa.Array):
        return arrow.characters(column)
    leaves, lengths = columns.flatten(column, field.depth)
    if field.dtype in ("str", "bytes") or field.encoding == "image":
        sizes = np.fromiter(map(len, leaves), np.int64, len(leaves))
    else:
        sizes = np.fromiter(map(np.size, leaves), np.int64) * np.dtype(field.dtype).itemsize
    for level in reversed(lengths):
        sizes = np.diff(columns.offsets(sizes)[columns.offsets(level)])
    return sizes


def _to_arrow(column: Column, field: Field) -> tuple[pa.Array, dict[int, list[int]]]:
    """A column, and the shapes of those of its values that the lists cannot tell."""
    leaves, lengths = columns.flatten(column, field.depth) if field.depth else (column, [])
    empty_shapes: dict[int, list[int]] = {}
    if layout.stored_as_image(field):
        files = [leaf if isinstance(leaf, bytes) else encode_png(leaf) for leaf in leaves]
        parts = [arrow.from_bytes(files), pa.nulls(len(files), pa.string())]
        array = pa.StructArray.from_arrays(parts, fields=list(layout.IMAGE))
    elif field.dtype in ("str", "bytes"):
        array = _texts(leaves) if field.dtype == "str" else arrow.from_bytes(leaves)
    else:
        values, shapes = _ravel(decode_column(leaves, field) if field.fixed else leaves, field)
        array = _nest(arrow.from_numpy(values), shapes, field)
        hidden = np.flatnonzero((shapes[:, :-1] == 0).any(axis=1))
        if None in field.shape[1:]:
            empty_shapes = dict(zip(hidden.tolist(), shapes[hidden].tolist(), strict=True))
    for level in reversed(lengths):
        array = _lists(level, array)
    return array, empty_shapes


def _lists(lengths: Sequence[int] | Array, items: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(arrow.from_numpy(arrow.short_offsets(lengths)), items)


def _ravel(leaves: Column, field: Field) -> tuple[Array, Array]:
    """All the numbers of some arrays, and a row for each array's shape."""
    count, rank = len(leaves), len(field.shape)
    if None not in field.shape:
        shapes = np.broadcast_to(np.array(field.shape, np.int64), (count, rank))
        return np.asarray(leaves, field.dtype).ravel(), shapes
    shapes = np.array([np.shape(leaf) for leaf in leaves], np.int64).reshape(count, rank)
    flat = [np.asarray(leaf, field.dtype).ravel() for leaf in leaves]
    return np.concatenate([np.empty(0, field.dtype), *flat]), shapes


def _nest(array: pa.Array, shapes: Array, field: Field) -> pa.Array:
    for axis, size in reversed(list(enumerate(field.shape))):
        if size:
            array = pa.FixedSizeListArray.from_arrays(array, size)
        else:
            lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
            array = _lists(lengths, array)
    return array
