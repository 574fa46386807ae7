"""Reads rows of a shard, one row group at a time."""

import json
import math
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.core import columns
from datakiln.core.schema import Array, Batch, Column, Field, Json, Schema
from datakiln.formats.parquet import layout, messages

_KEPT_BYTES = 128 << 20
_FOOTER_GROWTH = 8
"""How much more memory a parsed footer takes than a stored one."""


class ParquetReader:
    def __init__(self, file: BinaryIO, schema: Schema, samples: int) -> None:
        self._schema = schema
        self._file = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        footer = self._file.metadata
        if footer.num_rows != samples:
            raise ValueError(f"it has {footer.num_rows:,} rows, not {samples:,}")
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self.nbytes: int = footer.serialized_size * _FOOTER_GROWTH
        self._empty_shapes = json.loads(footer.metadata.get(layout.EMPTY_SHAPES.encode(), "{}"))
        self._kept: dict[int, dict[str, _Chunk]] = {}
        self._visited: set[int] = set()
        self._passing: int | None = None

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        cuts = np.searchsorted(rows, self._starts)
        parts = []
        for group in np.flatnonzero(np.diff(cuts)).tolist() or [0]:
            within = rows[cuts[group] : cuts[group + 1]] - self._starts[group]
            chunks = self._chunks(group, fields)
            parts.append({name: chunks[name].take(within) for name in fields})
        if len(rows) and rows[-1] == self._starts[-1] - 1:
            self._forget_passing()
        return columns.concat(parts)

    def _chunks(self, group: int, fields: Sequence[str]) -> "dict[str, _Chunk]":
        """A row group is kept while the reader passes through it, and for good if it comes back."""
        if group not in self._kept:
            self._forget_passing()
            if group not in self._visited or self.nbytes > _KEPT_BYTES:
                self._passing = group
            self._visited.add(group)
        chunks = self._kept.setdefault(group, {})
        if absent := [name for name in fields if name not in chunks]:
            stored = {name: messages.column_of(name, self._schema[name]) for name in absent}
            table = self._file.read_row_group(
                group, sorted(set(stored.values())), use_threads=False
            )
            for name in absent:
                shapes = self._empty_shapes.get(name, {}).get(str(group), {})
                array = pa.concat_arrays(table[stored[name]].chunks)
                if key := messages.key_of(name, self._schema[name]):
                    array = messages.member(array, key)
                chunks[name] = _Chunk(array, self._schema[name], shapes)
                self.nbytes += chunks[name].nbytes
        return chunks

    def _forget_passing(self) -> None:
        if self._passing is not None:
            self.nbytes -= sum(chunk.nbytes for chunk in self._kept.pop(self._passing).values())
            self._passing = None


class _Chunk:
    """One column of one row group."""

    def __init__(self, array: pa.Array, field: Field, empty_shapes: Json) -> None:
        self._field, self._empty_shapes = field, empty_shapes
        self.nbytes: int = array.get_total_buffer_size()
        self._levels: list[Array | int] = []
        """For each level of lists, its offsets or its fixed length."""
        for size in layout.axes(field):
            self._levels.append(size or _to_numpy(array.offsets).astype(np.int64))
            array = array.values
        if layout.is_numeric(field):
            self._numbers = _to_numpy(array)
        else:
            self._values = array.field("bytes") if layout.stored_as_image(field) else array

    def take(self, rows: Array) -> Column:
        """The values of some rows, sharing no memory with the chunk."""
        field, lengths = self._field, []
        for level in self._levels[: field.depth]:
            starts, stops = _descend(level, rows), _descend(level, rows + 1)
            rows = columns.within(starts, stops)
            lengths.append((stops - starts).tolist())
        if layout.is_numeric(field):
            leaves = self._arrays(rows)
        else:
            leaves = [self._values[row].as_py() for row in rows.tolist()]
        return columns.unflatten(list(leaves), lengths) if lengths else leaves

    def _arrays(self, rows: Array) -> Column:
        shape = self._field.shape
        if None not in shape:
            sizes = [size or 0 for size in shape]
            if not math.prod(sizes):
                return np.empty((len(rows), *sizes), self._field.dtype)
            return self._numbers.reshape(-1, *sizes)[rows]
        starts, stops, found = rows, rows + 1, []
        for level, size in zip(self._levels[self._field.depth :], shape, strict=True):
            lists = np.maximum(stops - starts, 1)
            starts, stops = _descend(level, starts), _descend(level, stops)
            found.append(np.full(len(rows), size) if size else (stops - starts) // lists)
        places = np.column_stack([rows, starts, stops, *found]).tolist()
        return [
            self._numbers[start:stop].reshape(self._empty_shapes.get(str(row), sizes)).copy()
            for row, start, stop, *sizes in places
        ]


def _descend(level: Array | int, lists: Array) -> Array:
    """Where the given lists start among the items of the next level."""
    return lists * level if isinstance(level, int) else level[lists]


def _to_numpy(array: pa.Array) -> Array:
    """Through DLPack where it can, since `to_numpy` would import pandas into a reader's process."""
    return np.asarray(array) if array.type == pa.bool_() else np.from_dlpack(array)
