"""Digests of input files. A file is read again only when its status has changed."""

import contextlib
import functools
import hashlib
import marshal
import os
import stat
import time
from collections.abc import Mapping
from pathlib import Path

from datakiln.core.schema import Json
from datakiln.core.system.parallel import process_map
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import write_file

_Status = tuple[int, int, int, int]
_UNREADABLE: _Status = (0, 0, 0, 0)


def hash_file(path: str | Path) -> str:
    """A file's SHA-256, or "" if it cannot be read."""
    found = hashlib.sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(1 << 18):
                found.update(block)
    except OSError:
        return ""
    return found.hexdigest()


class InputFiles:
    """The files that one step reads, by name."""

    def __init__(self, paths: Mapping[str, str], cache: Path, threads: int = 1) -> None:
        self._paths, self._cache, self._threads = paths, cache, threads
        self._seen_at = time.time_ns()
        self._status = {name: _status(path) for name, path in paths.items()}
        self.size = sum(status[0] for status in self._status.values())

    def __len__(self) -> int:
        return len(self._paths)

    @functools.cached_property
    def _known(self) -> dict[str, tuple[_Status, str]]:
        try:
            known: dict[str, tuple[_Status, str]] = marshal.loads(self._cache.read_bytes())
        except (OSError, ValueError, EOFError, TypeError):
            return {}
        return known

    @functools.cached_property
    def changed(self) -> list[str]:
        """The files that have to be read to know their content."""
        known, absent = self._known, (None, "")
        return [name for name, now in self._status.items() if known.get(name, absent)[0] != now]

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        known, status = self._known, self._status
        fresh = dict.fromkeys(self.changed, "")
        readable = [name for name in fresh if status[name] != _UNREADABLE]
        progress = Progress("reading inputs", len(readable), "files")
        hashes = process_map(hash_file, [self._paths[name] for name in readable], self._threads)
        for name, found in zip(readable, hashes, strict=True):
            fresh[name] = found
            progress.advance()
        digests = {name: fresh[name] if name in fresh else known[name][1] for name in status}
        if readable:
            entries = {
                name: (status[name], found)
                for name, found in digests.items()
                if found and self._settled(status[name])
            }
            with contextlib.suppress(OSError):  # without the cache, the next run is only slower
                write_file(self._cache, marshal.dumps(entries))
        return digests

    def _settled(self, status: _Status) -> bool:
        """A file written within a tick of the clock could change again with the same status."""
        changed_at = status[2]
        tick = 2_000_000_000 if changed_at % 1_000_000_000 == 0 else 20_000_000
        return abs(self._seen_at - changed_at) > tick

    @functools.cached_property
    def summary(self) -> Json:
        """What a recipe records of these files."""
        listing = "\0".join([f"{name}\0{found}" for name, found in sorted(self.digests.items())])
        combined = hashlib.sha256(listing.encode(errors="surrogatepass")).hexdigest()
        return {"files": len(self), "bytes": self.size, "sha256": combined}

    def match(self, summary: Json) -> bool:
        """Whether the content is as recorded. Nothing is read if the sizes already differ."""
        same_size = (summary.get("files"), summary.get("bytes")) == (len(self), self.size)
        return same_size and summary == self.summary


def _status(path: str) -> _Status:
    try:
        found = os.stat(path)
    except OSError:
        return _UNREADABLE
    if not stat.S_ISREG(found.st_mode):
        return _UNREADABLE
    return (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
