"""The shards of opened splits, read as they were when they were opened."""

import dataclasses
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.manifest import MANIFEST, Manifest, Shard
from datakiln.core.schema import Array, Batch
from datakiln.formats import get_format
from datakiln.formats.base import ShardReader
from datakiln.reading.integrity import read_or_none

MOST_OPEN = 64

_Identity = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class _Entry:
    folder: Path
    manifest: Manifest
    shard: Shard
    identity: _Identity | None


class ShardSet:
    def __init__(self, folders: Sequence[Path]) -> None:
        snapshots = [_snapshot(folder.absolute()) for folder in folders]
        self.manifests = [entries[0].manifest for entries in snapshots]
        self._entries = [entry for entries in snapshots for entry in entries]
        self.starts = np.cumsum([0, *(entry.shard.samples for entry in self._entries)])
        self._open: dict[int, tuple[BinaryIO, ShardReader]] = {}
        self._process, self._lock = os.getpid(), threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}, "_process": None, "_lock": None}

    def __del__(self) -> None:
        for file, _ in getattr(self, "_open", {}).values():
            file.close()

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        """Rows in any order, with repeats, in their stored form."""
        if self._process != os.getpid():  # a forked worker must not share the files' positions
            self._open, self._process, self._lock = {}, os.getpid(), threading.Lock()
        ascending = len(rows) == 1 or bool((np.diff(rows) > 0).all())
        wanted, back = (rows, None) if ascending else np.unique(rows, return_inverse=True)
        cuts = np.searchsorted(wanted, self.starts)
        with self._lock:
            parts = [
                self._read(number, wanted[cuts[number] : cuts[number + 1]], fields)
                for number in np.flatnonzero(np.diff(cuts)).tolist()
            ]
        batch = columns.concat(parts)
        return batch if back is None else columns.take(batch, back)

    def _read(self, number: int, rows: Array, fields: Sequence[str]) -> Batch:
        entry = self._entries[number]
        try:
            opened = self._open.pop(number) if number in self._open else self._open_shard(entry)
            self._open[number] = opened  # now the most recently used
            if len(self._open) > MOST_OPEN:
                self._open.pop(next(iter(self._open)))[0].close()
            return opened[1].read(rows - self.starts[number], fields)
        except (KilnError, ImportError, MemoryError):
            raise
        except Exception as error:  # each format's library has its own errors for bad bytes
            raise KilnError(
                f"{entry.folder / entry.shard.name} cannot be read ({error}). Run `datakiln "
                "verify`, and build the dataset again."
            ) from error

    def _open_shard(self, entry: _Entry) -> tuple[BinaryIO, ShardReader]:
        path = entry.folder / entry.shard.name
        try:
            file = path.open("rb")
        except FileNotFoundError:
            _refuse_if_rebuilt(entry)
            raise
        try:
            status = os.fstat(file.fileno())
            if _identity(status) != entry.identity:
                _refuse_if_rebuilt(entry)
                if _identity(status) != _identity(path.stat()):
                    raise _rebuilt(entry)
            if status.st_size != entry.shard.size:
                raise ValueError(f"it has {status.st_size:,} bytes, not {entry.shard.size:,}")
            form = get_format(entry.manifest.format)
            return file, form.open(file, entry.manifest.schema, entry.shard.samples)
        except BaseException:
            file.close()
            raise


def _refuse_if_rebuilt(entry: _Entry) -> None:
    """Pass only if the folder's present manifest has this very shard under the same name."""
    now = read_or_none(entry.folder)
    if not now or now.files.get(entry.shard.name, {}).get("sha256") != entry.shard.sha256:
        raise _rebuilt(entry)


def _rebuilt(entry: _Entry) -> KilnError:
    return KilnError(f"{entry.folder} was rebuilt or moved after it was opened. Open it again.")


def _identity(status: os.stat_result) -> _Identity:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _identify(path: Path) -> _Identity | None:
    try:
        return _identity(path.stat())
    except FileNotFoundError:
        return None


def _snapshot(folder: Path) -> list[_Entry]:
    """A manifest and the identity of its shards, from between two swaps."""
    while True:
        before = _identify(folder / MANIFEST)
        if before is None:
            raise KilnError(f"{folder} holds no built split.")
        manifest = Manifest.read(folder)
        entries = [
            _Entry(folder, manifest, shard, _identify(folder / shard.name))
            for shard in manifest.shards
        ]
        if _identify(folder / MANIFEST) == before:
            return entries
