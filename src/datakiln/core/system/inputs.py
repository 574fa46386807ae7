"""Digests of input files. A file is read again only when its status has changed."""

import contextlib
import functools
import hashlib
import json
import os
import secrets
import stat
import time
from collections.abc import Mapping
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.schema import Json
from datakiln.core.system.parallel import process_map
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import read_json, write_file
from datakiln.core.system.walk import printable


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


def read_as_hashed(path: str, digest: str) -> bytes:
    """The bytes that the fingerprint stands for. Other bytes would be kept for ever."""
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.read()
    except OSError as error:
        raise changed(path, error) from None
    if hashlib.sha256(data).hexdigest() != digest:
        raise changed(path)
    return data


def changed(path: str, error: OSError | None = None) -> KilnError:
    detail = f" ({error.strerror})" if error else ""
    return KilnError(f"{printable(path)} changed during the build{detail}. Run it again.")


class InputFiles:
    """The files that one step reads, by name."""

    def __init__(
        self, paths: Mapping[str, str], cache: Path, threads: int = 1, is_share: bool = False
    ) -> None:
        """The digests of a share of the files wait beside the cache, until all are asked for."""
        self.paths, self._cache, self._threads, self._is_share = paths, cache, threads, is_share
        self.sizes: dict[str, int] = {}
        self._statuses: dict[str, str] = {}
        """For each ordinary file, its status and its name. The cache has its digest under this."""
        self._unsettled: set[str] = set()
        self.size, now = 0, time.time_ns()
        for name, path in paths.items():
            try:
                found = os.stat(path)
            except OSError:
                continue
            if stat.S_ISREG(found.st_mode):
                size, written_at, changed_at = found.st_size, found.st_mtime_ns, found.st_ctime_ns
                self._statuses[name] = f"{size} {written_at} {changed_at} {found.st_ino} {name}"
                self.sizes[name] = size
                self.size += size
                # A file written within a tick of the clock could change again with the same status.
                tick = 2_000_000_000 if changed_at % 1_000_000_000 == 0 else 20_000_000
                if abs(now - changed_at) <= tick:
                    self._unsettled.add(name)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def statuses(self) -> dict[str, str]:
        """By each file's absolute path."""
        return {
            os.path.abspath(self.paths[name]): status.removesuffix(f" {name}")
            for name, status in self._statuses.items()
        }

    def check_unchanged(self) -> None:
        """Call it once they are read. Else one content would be kept under another's digest."""
        now = InputFiles(self.paths, self._cache)._statuses
        for name, status in self._statuses.items():
            if now.get(name) != status or name in self._unsettled:
                self.check(name)

    @functools.cached_property
    def _shares(self) -> list[Path]:
        return [] if self._is_share else list(self._cache.with_suffix(".shares").glob("[!.]*"))

    @functools.cached_property
    def _known(self) -> dict[str, str]:
        """The digests in the cache, and "" for each file whose status is not what it was then."""
        cache = read_json(self._cache)
        for share in self._shares:
            cache |= read_json(share)
        return {name: cache.get(status, "") for name, status in self._statuses.items()}

    @functools.cached_property
    def changed(self) -> list[str]:
        """The files that have to be read to know their content."""
        return [name for name, digest in self._known.items() if not digest]

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        digests = dict.fromkeys(self.paths, "") | self._known
        progress = Progress("reading inputs", len(self.changed), "files")
        fresh = process_map(hash_file, [self.paths[name] for name in self.changed], self._threads)
        for name, digest in zip(self.changed, fresh, strict=True):
            digests[name] = digest
            progress.advance()
        if self.changed or self._shares:
            settled = (name for name in self._statuses if name not in self._unsettled)
            cache = {self._statuses[name]: digests[name] for name in settled}
            with contextlib.suppress(OSError):  # without the cache, the next run is only slower
                own = self._cache.with_suffix(".shares") / secrets.token_hex(8)
                write_file(own if self._is_share else self._cache, json.dumps(cache).encode())
                for share in self._shares:
                    share.unlink()
        return digests

    @functools.cached_property
    def summary(self) -> Json:
        """What a recipe records of these files."""
        digests = self.digests
        listing = "\0".join([f"{name}\0{digests[name]}" for name in sorted(digests)])
        combined = hashlib.sha256(listing.encode(errors="surrogatepass")).hexdigest()
        return {"files": len(self), "bytes": self.size, "sha256": combined}

    def check(self, name: str) -> None:
        """Raises KilnError unless a file still has the content that its digest stands for."""
        path = self.paths[name]
        now = InputFiles({name: path}, self._cache)
        is_same = now._statuses.get(name) == self._statuses.get(name)
        if not is_same or (name in self._unsettled and hash_file(path) != self.digests[name]):
            raise changed(path)

    def match(self, summary: Json) -> bool:
        """Whether the content is as recorded. Nothing is read if the sizes already differ."""
        same_size = (summary.get("files"), summary.get("bytes")) == (len(self), self.size)
        return same_size and summary == self.summary
