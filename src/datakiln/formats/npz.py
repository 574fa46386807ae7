"""Uncompressed .npz shards, with one array for each field whose values share a shape.

Any other field `x` is `x.data`, all its values end to end, and `x.offsets`, where each begins.
Arrays add `x.shapes`, and each level of lists adds `x.lists0`, `x.lists1` and so on.
"""

import contextlib
import dataclasses
import functools
import math
import os
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array, Batch, Column, Field, Schema
from datakiln.formats.base import Format

_IN_MEMORY = 8 << 20
_SMALL_READ = 1 << 15
"""Below this, a call costs more than copying its bytes once more."""


class Npz(Format):
    version = 2
    suffix = ".npz"
    keeps_encodings = True
    plain_arrays = True
    pads_numbers = True
    read_rank = 0

    def write(
        self,
        file: BinaryIO,
        schema: Schema,
        batches: Iterable[Batch],
        first: int,
        scratch: Path | None = None,
    ) -> None:
        folder = None if scratch is None else str(scratch)
        with contextlib.ExitStack() as stack:
            members: dict[str, _Spilled] = {}
            for batch in batches:
                for name, field in schema.items():
                    for part, array, is_sizes in _arrays(batch[name], field):
                        if name + part not in members:
                            spill = stack.enter_context(
                                tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=folder)
                            )
                            members[name + part] = _Spilled(spill, array.dtype, array.shape[1:])
                        members[name + part].append(array, is_sizes)
            with zipfile.ZipFile(file, "w") as archive:
                for name, member in members.items():
                    member.copy_to(archive, f"{name}.npy")

    def open(self, file: BinaryIO, schema: Schema, samples: int) -> "_NpzReader":
        return _NpzReader(file, schema)


def _is_bytes(field: Field) -> bool:
    return field.encoding is not None or field.dtype in ("str", "bytes")


def _arrays(column: Column, field: Field) -> Iterator[tuple[str, Array, bool]]:
    """Each part of a column: its suffix, its array, and whether it is sizes to be summed."""
    if field.dense:
        yield "", np.asarray(column, field.dtype), False
        return
    leaves, lengths = columns.flatten(column, field.depth)
    for level, sizes in enumerate(lengths):
        yield f".lists{level}", np.array(sizes, np.int64), True
    if _is_bytes(field):
        values = [leaf.encode() if isinstance(leaf, str) else leaf for leaf in leaves]
        yield ".data", np.frombuffer(b"".join(values), np.uint8), False
        yield ".offsets", np.fromiter(map(len, values), np.int64, len(values)), True
        return
    arrays = [np.asarray(leaf, field.dtype) for leaf in leaves]
    shapes = np.array([array.shape for array in arrays], np.int64)
    yield ".data", np.concatenate([np.empty(0, field.dtype), *map(np.ravel, arrays)]), False
    yield ".offsets", np.array([array.size for array in arrays], np.int64), True
    yield ".shapes", shapes.reshape(len(arrays), len(field.shape)), False


@dataclasses.dataclass
class _Spilled:
    """One array of the archive, gathered aside because a zip file takes one member at a time."""

    spill: IO[bytes]
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    rows: int = 0
    total: int = 0

    def append(self, array: Array, is_sizes: bool) -> None:
        if is_sizes:
            offsets = self.total + columns.offsets(array)
            self.total = int(offsets[-1])
            array = offsets[1:] if self.rows else offsets
        self.spill.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self.rows += len(array)

    def copy_to(self, archive: zipfile.ZipFile, name: str) -> None:
        info = zipfile.ZipInfo(name)
        info.create_system, info.external_attr = 3, 0o644 << 16
        info.file_size = self.spill.tell() + 1024  # only tells zipfile whether it needs zip64
        shape = (self.rows, *self.row_shape)
        with archive.open(info, "w") as target:
            header = {"descr": self.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(target, header)
            self.spill.seek(0)
            shutil.copyfileobj(self.spill, target, 1 << 20)


class _NpzReader:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._file, self._schema = file, schema
        with zipfile.ZipFile(file) as archive:
            self._headers = {i.filename[:-4]: i.header_offset for i in archive.infolist()}
        self._layouts: dict[str, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}
        self._indexes: dict[str, Array] = {}
        self.nbytes = 0

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        return {name: self._column(name, rows) for name in fields}

    def _column(self, name: str, rows: Array) -> Column:
        field = self._schema[name]
        if field.dense:
            # A column of single numbers is no larger than an index, and is kept like one.
            return self._rows(name, rows) if field.shape else self._index(name)[rows]
        starts, stops = _runs(rows)
        lengths = []
        for level in range(field.depth):
            offsets = self._index(f"{name}.lists{level}")
            within = columns.within(starts, stops)
            lengths.append(offsets[within + 1] - offsets[within])
            starts, stops = offsets[starts], offsets[stops]
        offsets, within = self._index(f"{name}.offsets"), columns.within(starts, stops)
        data = self._spans(f"{name}.data", offsets[starts], offsets[stops])
        joined = data.tobytes() if _is_bytes(field) else data
        leaves = columns.split(joined, offsets[within + 1] - offsets[within])
        if field.dtype == "str":
            leaves = [leaf.decode() for leaf in leaves]
        elif not _is_bytes(field):
            shapes = self._index(f"{name}.shapes")[within].tolist()
            leaves = [leaf.reshape(shape)[()] for leaf, shape in zip(leaves, shapes, strict=True)]
        return columns.unflatten(leaves, lengths)

    def _index(self, member: str) -> Array:
        if member not in self._indexes:
            rows = self._layout(member)[1][0]
            self._indexes[member] = self._spans(member, np.array([0]), np.array([rows]))
            self.nbytes += self._indexes[member].nbytes
        return self._indexes[member]

    def _rows(self, member: str, rows: Array) -> Array:
        """Small rows that lie far apart, as in a shuffle, are not worth a search for runs."""
        begin, shape, dtype = self._layout(member)
        size, listed = math.prod(shape[1:]) * dtype.itemsize, rows.tolist()
        if size >= _SMALL_READ or listed[-1] - listed[0] < 2 * (len(listed) - 1):
            return self._spans(member, *_runs(rows))
        descriptor = self._file.fileno()
        data = bytearray().join([os.pread(descriptor, size, begin + row * size) for row in listed])
        return np.frombuffer(data, dtype).reshape(len(listed), *shape[1:])

    def _spans(self, member: str, starts: Array, stops: Array) -> Array:
        """Several ranges of a member's rows, joined."""
        begin, shape, dtype = self._layout(member)
        row = math.prod(shape[1:]) * dtype.itemsize
        counts = stops - starts
        sizes, offsets = (counts * row).tolist(), (begin + starts * row).tolist()
        if len(sizes) > 1 and max(sizes) < _SMALL_READ:
            read = functools.partial(os.pread, self._file.fileno())
            data = np.frombuffer(bytearray().join(map(read, sizes, offsets)), np.uint8)
            done = len(data)
        else:
            data, done = np.empty(sum(sizes), np.uint8), 0
            for size, offset in zip(sizes, offsets, strict=True):
                self._file.seek(offset)
                done += self._file.readinto(data.data[done : done + size])  # type: ignore[attr-defined]
        if done != sum(sizes):
            raise ValueError(f"{member} ends early")
        return data.view(dtype).reshape(int(counts.sum()), *shape[1:])

    def _layout(self, member: str) -> tuple[int, tuple[int, ...], np.dtype[Any]]:
        if member not in self._layouts:
            self._file.seek(self._headers[member] + 26)
            self._file.seek(sum(struct.unpack("<HH", self._file.read(4))), 1)
            np.lib.format.read_magic(self._file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(self._file)
            self._layouts[member] = self._file.tell(), shape, dtype
        return self._layouts[member]


def _runs(rows: Array) -> tuple[Array, Array]:
    """Where each run of neighbouring rows starts and stops."""
    breaks = np.flatnonzero(rows[1:] - rows[:-1] != 1)
    starts = np.concatenate([rows[:1], rows[breaks + 1]])
    return starts, np.concatenate([rows[breaks], rows[-1:]]) + 1


FORMAT = Npz()
