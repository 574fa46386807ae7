"""Files that a user's function both reads and rewrites, such as its cache."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.system.digests import DigestCache, status_now
from datakiln.core.system.walk import printable


class Rewrites:
    """Tells an edit of such a file from the work of any of the project's functions.

    For each file it keeps the digest that the last job left, and that of the last edit.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._digests = folder.absolute(), DigestCache(folder.absolute())

    def last_edits(self, paths: Iterable[str]) -> dict[str, str]:
        """Of those that have an entry."""
        known = set(self._folder.glob("[!.]*"))
        return {path: self._read(path)[0] for path in paths if known and self._file(path) in known}

    def note_write(self, path: str, is_read: bool, is_final: bool) -> None:
        """For a job to call. A file that no function reads needs no entry."""
        if not (is_read or os.path.exists(self._file(path))):
            return
        edit, status = self._read(path)[0], status_now(path)
        left = self._digests.digest(path) if is_final and not _is_open(path) else None
        self._write(path, edit, left or "")
        if left and status_now(path) != status:  # by another job, whose entry this has replaced
            self._write(path, edit, "")

    def why_stale(
        self, edits: Mapping[str, str], as_read: Mapping[str, str], remember: bool
    ) -> str | None:
        """`edits` has each file's last edit as of a build, and `as_read` the digests that it saw.

        Planning is to `remember` an edit for all who read the file, since the first job will cover
        it up. A job must not: what it sees may be another job's write.
        """
        edited = []
        for path, as_built in edits.items():
            if not os.path.exists(self._file(path)):
                continue
            edit, left = self._read(path)
            now = self._digests.digest(path) if left else None
            if now and now != left and os.path.getsize(path):  # to clear a cache is no edit
                edit = digest([edit, now])
                if remember:
                    self._write(path, edit, now)
            if edit != as_built and now != as_read.get(path, ""):
                edited.append(path)
        self._digests.save()
        return f"{printable(edited[0])} changed" if edited else None

    def _file(self, path: str) -> Path:
        return self._folder / digest(printable(path))[:20]

    def _read(self, path: str) -> tuple[str, str]:
        with contextlib.suppress(OSError, ValueError):
            edit, left = self._file(path).read_text().split(":")
            return edit, left
        return "", ""

    def _write(self, path: str, edit: str, left: str) -> None:
        """Many jobs may do so at once."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (partial := self._folder / f".{os.urandom(8).hex()}").write_text(f"{edit}:{left}")
            partial.replace(self._file(path))


def _is_open(path: str) -> bool:
    """Then Python may yet write to it, as the process ends."""
    for descriptor in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), os.stat(path)):
                return True
    return False
