"""A part: rows in one file, as Arrow's IPC streams that are read where they lie.

Each stream, a *segment*, has one record batch and a schema of its own. After them come a JSON
description and its length.
"""

import contextlib
import functools
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import xxhash

from datakiln.core import arrow, columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import Batch, Json

SUFFIX = ".part"


class PartWriter:
    """The file appears when it is whole. Leaving the `with` block any earlier discards it."""

    def __init__(self, folder: Path, segment_bytes: int = 32 << 20) -> None:
        """Rows in a shuffled order are taken segment by segment, so large ones are quicker."""
        folder.mkdir(parents=True, exist_ok=True)
        self._partial = folder / f"{secrets.token_hex(8)}.partial"
        self._file, self._segment_bytes = self._partial.open("wb"), segment_bytes
        self.content: Sequence[str] | None = None
        """The fields that will probably have the role `content`. Their keys are made ahead."""
        self.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
        self._partial.unlink(missing_ok=True)

    def clear(self) -> None:
        """Start over."""
        self._file.seek(0)
        self._file.truncate()
        self._waiting: list[pa.RecordBatch] = []
        self._segments: list[tuple[int, int, int]] = []
        self._checksum, self._waiting_bytes, self.rows = xxhash.xxh3_64(), 0, 0

    def add(self, rows: pa.RecordBatch | pa.Table | Batch) -> None:
        if isinstance(rows, dict):
            batches = [arrow.to_arrow(rows)] if columns.count(rows) else []
        else:
            batches = rows.to_batches() if isinstance(rows, pa.Table) else [rows]
        for batch in filter(len, batches):
            size = batch.nbytes
            is_alike = self._waiting and self._waiting[0].schema.equals(batch.schema, True)
            if not is_alike or self._waiting_bytes + size > self._segment_bytes:
                self._write_segment()
            self._waiting.append(batch)
            self._waiting_bytes += size
            self.rows += len(batch)

    def _write_segment(self) -> None:
        if not self._waiting:
            return
        batch, start = arrow.concat(self._waiting), self._file.tell()
        self._waiting, self._waiting_bytes = [], 0
        with pa.ipc.new_stream(_Checksummed(self._file, self._checksum), batch.schema) as stream:
            stream.write_batch(batch)
        self._segments.append((start, self._file.tell(), len(batch)))

    def finish(self, name: str, facts: Any = None) -> "Part":
        self._write_segment()
        description = json.dumps({"segments": self._segments, "facts": facts}).encode()
        self._checksum.update(description)
        self._file.write(description + len(description).to_bytes(8) + self._checksum.digest())
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        return Part(self._partial.replace(self._partial.with_name(name + SUFFIX)))


class _Checksummed:
    closed = False

    def __init__(self, file: Any, checksum: Any) -> None:
        self._file, self._checksum = file, checksum

    def write(self, data: Any) -> int:
        self._checksum.update(data)
        return int(self._file.write(data))


class Part:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def is_intact(self) -> bool:
        """Reads all of it."""
        checksum = xxhash.xxh3_64()
        with contextlib.suppress(OSError), self.path.open("rb", buffering=0) as file:
            left = os.fstat(file.fileno()).st_size - 16
            while left > 0 and (block := file.read(min(left, 1 << 18))):
                checksum.update(block)
                left -= len(block)
            return bool(file.read()[8:] == checksum.digest())
        return False

    @functools.cached_property
    def _description(self) -> Json:
        try:
            with self.path.open("rb") as file:
                end = file.seek(-16, os.SEEK_END)
                size = int.from_bytes(file.read(8))
                file.seek(end - size)
                return dict(json.loads(file.read(size)))
        except (OSError, ValueError):
            raise KilnError(f"{self.path} has gone or is damaged. Run the command again.") from None

    @property
    def facts(self) -> Any:
        """What its maker said of it."""
        return self._description["facts"]

    @property
    def segment_rows(self) -> list[int]:
        return [rows for _, _, rows in self._description["segments"]]

    @property
    def rows(self) -> int:
        return sum(self.segment_rows)

    def segment(self, number: int) -> pa.RecordBatch:
        """Its memory is the file's, and it holds no file descriptor."""
        start, stop, _ = self._description["segments"][number]
        with pa.memory_map(str(self.path)) as file:
            file.seek(start)
            return pa.ipc.open_stream(file.read_buffer(stop - start)).read_next_batch()

    def segments(self) -> Iterator[pa.RecordBatch]:
        return map(self.segment, range(len(self.segment_rows)))

    def column(self, name: str) -> pa.ChunkedArray:
        """Of a column that has one type in all segments."""
        return pa.chunked_array([segment.column(name) for segment in self.segments()])
