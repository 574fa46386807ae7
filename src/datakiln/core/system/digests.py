"""Digests of files that many jobs find one by one, kept by each file's status."""

import contextlib
import functools
import json
import os
import stat
import time
from pathlib import Path
from typing import Any, cast

from datakiln.core.system.inputs import hash_file

_MOST_LINES = 20


def status_of(found: os.stat_result) -> str:
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"


def status_now(path: str) -> str | None:
    try:
        return status_of(os.stat(path))
    except (OSError, ValueError):
        return None


def is_settled(found: os.stat_result, now: int) -> bool:
    """A file written within a tick of the clock could change again with the same status."""
    changed_at = found.st_ctime_ns
    return abs(now - changed_at) > (20_000_000 if changed_at % 1_000_000_000 else 2_000_000_000)


class DigestCache:
    """Each job appends lines, so none waits for another. A line that is lost only costs time."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "digests"
        self._new: dict[str, str] = {}

    def digest(self, path: str, as_of: str | None = None) -> str | None:
        """None unless it is a file, and still has the status `as_of`."""
        try:
            seen = os.stat(path)
        except (OSError, ValueError):
            return None
        status = status_of(seen)
        if not stat.S_ISREG(seen.st_mode) or (as_of and as_of != status):
            return None
        if (entry := self._known.get(path, ""))[65:] == status:
            return entry[:64]
        settled, digest = is_settled(seen, time.time_ns()), hash_file(path)
        if status_now(path) != status:
            return None
        if digest and settled:
            self._known[path] = self._new[path] = f"{digest} {status}"
        return digest

    def save(self) -> None:
        if self._new:
            append_line(self._file, json.dumps(self._new))
            self._new = {}

    @functools.cached_property
    def _known(self) -> dict[str, str]:
        lines = read_lines(self._file)
        if len(lines) == 1:
            return cast(dict[str, str], lines[0])
        known = {path: entry for line in lines for path, entry in line.items()}
        if len(lines) > _MOST_LINES or sum(map(len, lines)) > 1.5 * len(known):
            with contextlib.suppress(OSError):
                self._file.write_text(f"{json.dumps(known)}\n")
        return known


def append_line(file: Path, line: str) -> None:
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab", buffering=0) as opened:
            opened.write(f"\n{line}\n".encode())


def read_lines(file: Path) -> list[Any]:
    """The JSON values that `append_line` wrote, less any that a kill has cut short."""
    found = []
    with contextlib.suppress(OSError), file.open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError):
                found.append(json.loads(line))
    return found
