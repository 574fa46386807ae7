"""A split's scanned rows, on disk, in columns that can be read in any order."""

import io
import itertools
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.conform import conform
from datakiln.core.schema import Array, Batch, Column, Field, Json

_IN_MEMORY = 16 << 20
"""A smaller file is read once and kept."""


class SpoolWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self._columns: dict[str, Json] = {}
        self.rows = 0

    def add(self, batch: Batch) -> None:
        rows = columns.count(batch)
        if not rows:
            return
        self._columns = self._columns or {
            name: {"file": str(number), **_layout(column)}
            for number, (name, column) in enumerate(batch.items())
        }
        for name, layout in self._columns.items():
            column = batch[name]
            if len(column) != rows or len(batch) != len(self._columns):
                raise ValueError(f"the column {name} does not line up with the others")
            if layout["type"] == "array":
                array = _as_stored(name, column, layout)
                self._write(layout["file"], array.reshape(rows, *layout["shape"]).tobytes())
                continue
            values = _ENCODERS[layout["type"]](column)
            self._write(layout["file"], b"".join(values))
            sizes = np.fromiter(map(len, values), "<i8", rows)
            self._write(f"{layout['file']}.sizes", sizes.tobytes())
        self.rows += rows

    def _write(self, name: str, data: bytes) -> None:
        """No file stays open, since a wide table has more columns than a process may have files."""
        with (self.folder / name).open("ab") as file:
            file.write(data)

    def replace(self, name: str, change: Any) -> None:
        """Pass a whole array column through a function."""
        if layout := self._columns.get(name):
            file = self.folder / layout["file"]
            change(np.fromfile(file, layout["dtype"])).astype(layout["dtype"]).tofile(file)

    def close(self) -> Json:
        """Finish the files, and give what `Spool` needs to read them."""
        for path in self.folder.iterdir():
            with path.open("ab") as file:
                os.fsync(file.fileno())
        return {"rows": self.rows, "columns": self._columns}


class Spool:
    def __init__(self, folder: Path, description: Json) -> None:
        self.rows: int = description["rows"]
        self._folder, self._columns = folder, description["columns"]
        self._bounds: dict[str, Array] = {}
        self._widths: dict[str, int | None] = {}
        self._kept: dict[str, bytes] = {}

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def width(self, name: str) -> int | None:
        """The size of the column's values, if all have the same."""
        if name not in self._widths:
            sizes = np.diff(self._bounds_of(name))
            self._widths[name] = int(sizes[0]) if sizes.min() == sizes.max() else None
        return self._widths[name]

    def holds_text(self, name: str) -> bool:
        return bool(self._columns[name]["type"] == "str")

    def batch(self, rows: Array) -> Batch:
        return {name: self.column(name, rows) for name in self._columns}

    def column(self, name: str, rows: Array) -> Column:
        layout = self._columns[name]
        if layout["type"] != "array":
            decoded: list[Any] = _DECODERS[layout["type"]](self.raw(name, rows))
            return decoded
        values: Array = self.joined(name, rows).view(layout["dtype"])
        return values.reshape(len(rows), *layout["shape"])

    def joined(self, name: str, rows: Array) -> Array:
        """The bytes of these rows, end to end."""
        width, whole = self.width(name), self._whole(name)
        if width is None or whole is None:
            return np.frombuffer(bytearray().join(self.raw(name, rows)), np.uint8)
        return np.frombuffer(whole, np.uint8).reshape(self.rows, width).take(rows, axis=0).ravel()

    def raw(self, name: str, rows: Array) -> list[bytes]:
        """The bytes of each row, which are equal exactly where the values are."""
        bounds = self._bounds_of(name)
        spans = zip(bounds[rows].tolist(), bounds[rows + 1].tolist(), strict=True)
        whole = self._whole(name)
        if whole is not None:
            return [whole[start:stop] for start, stop in spans]
        with (self._folder / self._columns[name]["file"]).open("rb") as file:
            descriptor = file.fileno()
            return [os.pread(descriptor, stop - start, start) for start, stop in spans]

    def sizes(self, name: str, rows: Array) -> Array:
        bounds = self._bounds_of(name)
        return np.asarray(bounds[rows + 1] - bounds[rows])

    def _whole(self, name: str) -> bytes | None:
        if name not in self._kept:
            size = self._bounds_of(name)[-1]
            if size > _IN_MEMORY or sum(map(len, self._kept.values())) > 4 * _IN_MEMORY:
                return None
            self._kept[name] = (self._folder / self._columns[name]["file"]).read_bytes()
        return self._kept[name]

    def _bounds_of(self, name: str) -> Array:
        if name not in self._bounds:
            layout = self._columns[name]
            if layout["type"] == "array":
                size = np.dtype(layout["dtype"]).itemsize * int(np.prod(layout["shape"]))
                self._bounds[name] = np.arange(self.rows + 1) * size
            else:
                sizes = np.fromfile(self._folder / f"{layout['file']}.sizes", "<i8")
                self._bounds[name] = columns.offsets(sizes)
        return self._bounds[name]


def _layout(column: Column) -> Json:
    if isinstance(column, np.ndarray) and column.dtype.kind not in "OSU":
        return {"type": "array", "dtype": column.dtype.str, "shape": list(column.shape[1:])}
    if isinstance(column[0], str | bytes):
        return {"type": "str" if isinstance(column[0], str) else "bytes"}
    return {"type": "nested"}


def _as_stored(name: str, column: Column, layout: Json) -> Array:
    """A column in the dtype and shape that the first batch had."""
    first = Field("tensor", np.dtype(layout["dtype"]).name, tuple(layout["shape"]))
    conformed = conform({name: column}, {name: first}, "the source's first batch")
    return np.ascontiguousarray(conformed[name], layout["dtype"])


def _pack(value: Any) -> bytes:
    if isinstance(value, list | tuple):
        parts = [_pack(item) for item in value]
        sizes = struct.pack(f"<{len(parts) + 1}q", len(parts), *map(len, parts))
        return b"".join([b"l", sizes, *parts])
    if isinstance(value, str):
        return b"s" + value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return b"b" + value
    file = io.BytesIO()
    np.save(file, np.asarray(value, order="C"), allow_pickle=False)
    return b"a" + file.getvalue()


def _unpack(data: bytes) -> Any:
    tag, body = data[:1], data[1:]
    if tag == b"l":
        (count,) = struct.unpack_from("<q", body)
        sizes = struct.unpack_from(f"<{count}q", body, 8)
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=8 * (count + 1)))
        return [_unpack(body[start:stop]) for start, stop in bounds]
    if tag == b"a":
        return np.load(io.BytesIO(body))[()]
    return body.decode(errors="surrogatepass") if tag == b"s" else body


_ENCODERS: dict[str, Any] = {
    "str": lambda values: [value.encode("utf-8", "surrogatepass") for value in values],
    "bytes": list,
    "nested": lambda values: [_pack(value) for value in values],
}
_DECODERS: dict[str, Any] = {
    "str": lambda values: [value.decode("utf-8", "surrogatepass") for value in values],
    "bytes": list,
    "nested": lambda values: [_unpack(value) for value in values],
}
