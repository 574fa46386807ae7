"""Sets that lie in archives. Planning looks at the archive, and only jobs at what it holds."""

import abc
import json
import os
from collections.abc import Mapping
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders, Prerequisite
from datakiln.core.system.archives import archive_of
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.parallel import process_map
from datakiln.core.system.store import write_file
from datakiln.sources.base import Layout, Scan, Source

_USUAL_BYTES = 160_000


def member_of(path: str) -> str:
    """For an input's name: where in an archive a path leads. Another place there is other data."""
    archive = archive_of(path)
    return f" {os.path.relpath(path, archive)}" if archive else ""


def packed_extent(archive: str) -> tuple[int, int]:
    size = os.path.getsize(archive)
    return size // _USUAL_BYTES + 1, size


def digests_of(paths: Mapping[str, str], scan: Scan) -> dict[str, str]:
    return dict(zip(paths, process_map(hash_file, list(paths.values()), scan.threads), strict=True))


class SplitsInFiles(Source):
    """A source whose files name its splits. If those are packed, a job looks and notes them."""

    @abc.abstractmethod
    def given_splits(self) -> list[str]:
        """Those that the config names, if it does."""

    @abc.abstractmethod
    def found_splits(self, folders: Folders) -> list[str]:
        """Those that the files name. This may unpack an archive."""

    def _note(self, folders: Folders) -> Path | None:
        """Where the splits of the archive in its present state are noted, if they have to be."""
        path = next(iter(self.paths()), "")
        if self.given_splits() or not (archive := archive_of(path)):
            return None
        status = os.stat(archive)
        state = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        key = digest([type(self).__name__, self.version, os.path.realpath(path), state])
        return folders.downloads / ".splits" / f"{key[:16]}.json"

    def needs(self, folders: Folders) -> list[Prerequisite]:
        note = self._note(folders)
        return (
            [Prerequisite(f"splits-{note.stem}", download=False)]
            if note and not note.exists()
            else []
        )

    def meet(self, need: Prerequisite, folders: Folders) -> None:
        if note := self._note(folders):
            write_file(note, json.dumps(self.found_splits(folders)).encode())

    def layout(self, folders: Folders) -> Layout | None:
        if note := self._note(folders):
            return {None: tuple(json.loads(note.read_bytes()))} if note.exists() else None
        return {None: tuple(dict.fromkeys(self.given_splits() or self.found_splits(folders)))}
