"""The shards of opened splits, read as one run of rows."""

import collections
import dataclasses
import hashlib
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, cast

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Shard
from datakiln.core.schema import Array, Batch, schema_to_json
from datakiln.formats import get_format
from datakiln.formats.base import ShardReader
from datakiln.reader.files import BucketSplit, OpenedSplit, ShardFile
from datakiln.reader.selections import Selection

_MOST_OPEN = 64
_MOST_FROM_A_BUCKET = 8
"""Fewer, since the first batch of a shuffle waits for all of them."""
_READERS_BYTES = 256 << 20
"""The memory that the readers may hold on to, in each process."""
_READER_BYTES = 4096
_WHOLE_BYTES = 128 << 20
"""Plain arrays of up to this size are shuffled in memory, which spares a call for each row."""


@dataclasses.dataclass(frozen=True)
class _Entry:
    split: OpenedSplit
    shard: Shard
    rows: range | Array
    """Those of the shard that are in the dataset."""

    @property
    def content(self) -> tuple[object, ...]:
        if isinstance(self.rows, range):
            return self.shard.sha256, self.rows.start, self.rows.stop
        return self.shard.sha256, hashlib.sha256(self.rows.astype("<i8").data).hexdigest()

    def __str__(self) -> str:
        return str(self.split.folder / self.shard.name)


class ShardSet:
    def __init__(self, selections: Sequence[Selection]) -> None:
        self.selections, first = selections, selections[0].split
        self.manifests = [each.split.manifest for each in selections]
        self._entries = [entry for each in selections for entry in _entries(each.split, each.rows)]
        self.starts = np.cumsum([0, *(len(entry.rows) for entry in self._entries)])
        self._cache = first.cache if isinstance(first, BucketSplit) else None
        self.at_once = _MOST_OPEN
        """How many shards are open at a time, and so how many a shuffle mixes."""
        if self._cache:  # it has to hold these, and as many that come next
            fitting = self._cache.size // (2 * max(entry.shard.size for entry in self._entries))
            self.at_once = max(1, min(_MOST_FROM_A_BUCKET, fitting))
        self._opened = _Opened(self.at_once)
        self._fits_memory = (
            self._cache is None
            and sum(entry.shard.size for entry in self._entries) <= _WHOLE_BYTES
            and all(field.dense for field in first.manifest.schema.values())
            and all(get_format(manifest.format).plain_arrays for manifest in self.manifests)
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _opened=_Opened(state["at_once"]))

    def fingerprint(self) -> str:
        content = [each.content for each in self._entries]
        return digest([schema_to_json(self.manifests[0].schema), content])

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        """Rows in any order, with repeats, in their stored form."""
        if self._opened.process != os.getpid():
            if self._opened.lock.locked():  # forked while another thread was reading
                self._opened = _Opened(self.at_once)
            self._opened.process = os.getpid()
        ascending = len(rows) == 1 or bool((np.diff(rows) > 0).all())
        if self._fits_memory and not ascending:
            whole = self._opened.whole
            if absent := [name for name in fields if name not in whole]:
                whole |= self.read(np.arange(self.starts[-1]), absent)
            return columns.take({name: whole[name] for name in fields}, rows)
        wanted, back = (rows, None) if ascending else np.unique(rows, return_inverse=True)
        numbers = self._shards_of(wanted)
        cuts = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(wanted)]
        within, listed = wanted - self.starts[numbers], numbers.tolist()
        with self._opened.lock:
            parts = [
                self._read(listed[start], within[start:stop], fields)
                for start, stop in itertools.pairwise(cuts)
            ]
        batch = columns.concat(parts)
        return batch if back is None else columns.take(batch, back)

    def stretches(self, rows: Array, size: int) -> Iterator[Array]:
        """The rows, `size` at a time. Meanwhile a bucket's shards arrive ahead of their turn."""
        starts = range(0, len(rows), size)
        if self._cache is None:
            yield from (rows[start : start + size] for start in starts)
            return
        numbers, firsts = np.unique(self._shards_of(rows), return_index=True)
        coming = [self._entries[number] for number in numbers[np.argsort(firsts)]]
        # All that the first batch needs start at once, or a DataLoader's workers would each have
        # to make a client of their own for the rest.
        firsts, asked, pool = np.sort(firsts), 0, ThreadPoolExecutor(_MOST_FROM_A_BUCKET)
        try:
            for start in starts:
                due = int(np.searchsorted(firsts, start, "right")) + self.at_once
                for entry in coming[asked:due]:
                    assert isinstance(entry.split, BucketSplit)
                    pool.submit(entry.split.prefetch, entry.shard)
                asked = due
                yield rows[start : start + size]
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        pool.shutdown(wait=False)

    def _shards_of(self, rows: Array) -> Array:
        return self.starts.searchsorted(rows, "right") - 1

    def _read(self, number: int, rows: Array, fields: Sequence[str]) -> Batch:
        entry = self._entries[number]
        rows = rows + entry.rows.start if isinstance(entry.rows, range) else entry.rows[rows]
        try:
            return self._opened.read(number, entry, rows, fields)
        except (KilnError, ImportError, MemoryError):
            raise
        except Exception as error:  # each format's library has its own errors for bad bytes
            raise KilnError(
                f"{entry} cannot be read ({error}). Run `datakiln verify`, and build the dataset "
                "again."
            ) from error


def _entries(split: OpenedSplit, rows: range | Array) -> Iterator[_Entry]:
    first = 0
    for shard in split.manifest.shards:
        within: range | Array
        if isinstance(rows, range):
            within = range(max(rows.start - first, 0), min(rows.stop - first, shard.samples))
        else:
            within = rows[slice(*rows.searchsorted([first, first + shard.samples]))] - first
        if len(within):
            yield _Entry(split, shard, within)
        first += shard.samples


class _Opened:
    """The files and the readers that were used last. Far more readers are kept than files."""

    def __init__(self, most_files: int) -> None:
        self.process, self.lock = os.getpid(), threading.Lock()
        self._most_files, self._held = most_files, 0
        self.whole: Batch = {}
        """The columns that are held in memory, with all their rows."""
        self._descriptors: collections.OrderedDict[int, int] = collections.OrderedDict()
        self._readers: collections.OrderedDict[int, tuple[ShardFile, ShardReader, int]]
        self._readers = collections.OrderedDict()

    def __del__(self, close: Any = os.close) -> None:
        for descriptor in self._descriptors.values():
            close(descriptor)

    def read(self, number: int, entry: _Entry, rows: Array, fields: Sequence[str]) -> Batch:
        descriptor = self._descriptor(number, entry)
        if number in self._readers:
            file, reader, size = self._readers.pop(number)
            file.descriptor = descriptor
            self._held -= size
        else:
            file, manifest = ShardFile(str(entry), entry.shard.size), entry.split.manifest
            file.descriptor = descriptor
            form = get_format(manifest.format)
            reader = form.open(cast(BinaryIO, file), manifest.schema, entry.shard.samples)
        batch = reader.read(rows, fields)
        while self._readers and self._held + reader.nbytes > _READERS_BYTES:
            self._held -= self._readers.popitem(last=False)[1][2]
        self._readers[number] = file, reader, _READER_BYTES + reader.nbytes
        self._held += self._readers[number][2]
        return batch

    def _descriptor(self, number: int, entry: _Entry) -> int:
        if number in self._descriptors:
            self._descriptors.move_to_end(number)
        else:
            if len(self._descriptors) == self._most_files:
                os.close(self._descriptors.popitem(last=False)[1])
            self._descriptors[number] = entry.split.open(entry.shard)
        return self._descriptors[number]
