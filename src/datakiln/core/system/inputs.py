"""Digests of input files. A file is read again only when its status has changed."""

import contextlib
import functools
import hashlib
import json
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
    def _known(self) -> dict[str, str]:
        """The digests in the cache whose files still have the status that they had then."""
        try:
            cache = json.loads(self._cache.read_bytes())
            statuses = zip(*cache["statuses"], strict=True)
            entries = zip(cache["names"], statuses, cache["digests"], strict=True)
            return {
                name: digest for name, then, digest in entries if self._status.get(name) == then
            }
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    @functools.cached_property
    def changed(self) -> list[str]:
        """The files that have to be read to know their content."""
        return [name for name in self._status if name not in self._known]

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        digests = dict.fromkeys(self._status, "") | self._known
        readable = [name for name in self.changed if self._status[name] != _UNREADABLE]
        progress = Progress("reading inputs", len(readable), "files")
        fresh = process_map(hash_file, [self._paths[name] for name in readable], self._threads)
        for name, digest in zip(readable, fresh, strict=True):
            digests[name] = digest
            progress.advance()
        if readable:
            self._save(digests)
        return digests

    def _save(self, digests: dict[str, str]) -> None:
        """By column, which JSON reads much faster than a list for each file."""
        names = [name for name in digests if digests[name] and self._settled(self._status[name])]
        cache = {
            "names": names,
            "statuses": list(zip(*(self._status[name] for name in names), strict=True)),
            "digests": [digests[name] for name in names],
        }
        with contextlib.suppress(OSError):  # without the cache, the next run is only slower
            write_file(self._cache, json.dumps(cache).encode())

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
