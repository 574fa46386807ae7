"""The files of an opened split, as they were when it was opened."""

import contextlib
import io
import os
from pathlib import Path
from typing import Any, TypeAlias

from datakiln.core.errors import KilnError
from datakiln.core.manifest import MANIFEST, Manifest, Shard
from datakiln.reader.buckets import BucketPath
from datakiln.reader.cache import Cache
from datakiln.reader.integrity import read_or_none

_Identity = tuple[int, int, int]


class LocalSplit:
    def __init__(self, folder: Path) -> None:
        """Notes a manifest and the identity of its shards, from between two swaps."""
        self.folder = folder.absolute()
        while True:
            before = _identify(self.folder / MANIFEST)
            if before is None:
                raise KilnError(f"{self.folder} holds no built split.")
            self.manifest = Manifest.read(self.folder)
            names = [shard.name for shard in self.manifest.shards]
            self._identities = {name: _identify(self.folder / name) for name in names}
            if _identify(self.folder / MANIFEST) == before:
                return

    def open(self, shard: Shard) -> int:
        path = f"{self.folder}/{shard.name}"
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            self._refuse_if_rebuilt(shard)
            raise
        try:
            status = os.fstat(descriptor)
            if _identity(status) != self._identities[shard.name]:
                self._refuse_if_rebuilt(shard)
                if _identity(status) != _identity(os.stat(path)):
                    raise self._rebuilt()
                self._identities[shard.name] = _identity(status)
            if status.st_size != shard.size:
                raise ValueError(f"it has {status.st_size:,} bytes, not {shard.size:,}")
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _refuse_if_rebuilt(self, shard: Shard) -> None:
        """Pass only if the folder's present manifest has this very shard under the same name."""
        now = read_or_none(self.folder)
        if not now or now.files.get(shard.name, {}).get("sha256") != shard.sha256:
            raise self._rebuilt()

    def _rebuilt(self) -> KilnError:
        return KilnError(f"{self.folder} was rebuilt or moved after it was opened. Open it again.")


class BucketSplit:
    def __init__(self, folder: BucketPath, manifest: Manifest, cache: Cache) -> None:
        self.folder, self.manifest, self.cache = folder, manifest, cache

    def open(self, shard: Shard) -> int:
        return self.cache.open(self.folder, shard)

    def prefetch(self, shard: Shard) -> None:
        """A failure is left for the read that needs the shard to meet."""
        with contextlib.suppress(KilnError):
            os.close(self.open(shard))


OpenedSplit: TypeAlias = LocalSplit | BucketSplit
"""Its `open` gives a descriptor of that very shard, never of one that took its place."""


class ShardFile(io.RawIOBase):
    """Reads through whichever descriptor it is lent, so that a reader outlives any one of them.

    It has a position of its own, so forked processes can share the descriptor.
    """

    def __init__(self, name: str, size: int) -> None:
        self.name, self.descriptor = name, -1
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.descriptor

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        done = count = os.preadv(self.descriptor, [buffer], self._position)
        while count and done < len(buffer):  # one call gives 2 GB at most
            count = os.preadv(self.descriptor, [memoryview(buffer)[done:]], self._position + done)
            done += count
        self._position += done
        return done


def _identity(status: os.stat_result) -> _Identity:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _identify(path: Path) -> _Identity | None:
    try:
        return _identity(path.stat())
    except FileNotFoundError:
        return None
