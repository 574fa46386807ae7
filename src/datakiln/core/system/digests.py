"""Digests of files that many jobs find one by one, kept by each file's status."""

import contextlib
import json
import os
import stat
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from datakiln.core.system.inputs import hash_file

_MOST_LINES = 200


def status_of(found: os.stat_result) -> str:
    return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}"


def is_settled(found: os.stat_result, now: int) -> bool:
    """A file written within a tick of the clock could change again with the same status."""
    changed_at = found.st_ctime_ns
    return abs(now - changed_at) > (20_000_000 if changed_at % 1_000_000_000 else 2_000_000_000)


class DigestCache:
    """Each job appends a line, so none waits for another. A line that is lost only costs time."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "digests"

    def digests(
        self, paths: Iterable[str], as_of: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """Of those that are files, and that still have the status which `as_of` gives them."""
        known: dict[str, str] | None = None
        found, new, now = {}, {}, time.time_ns()
        for path in paths:
            try:
                seen = os.stat(path)
            except (OSError, ValueError):
                continue
            status = status_of(seen)
            if not stat.S_ISREG(seen.st_mode) or (as_of and as_of[path] != status):
                continue
            if known is None:
                known = self._read()
            entry = known.get(path, "")
            if entry[65:] == status:
                found[path] = entry[:64]
                continue
            digest = hash_file(path)
            with contextlib.suppress(OSError):
                if status_of(os.stat(path)) == status:
                    found[path] = digest
                    if digest and is_settled(seen, now):
                        new[path] = f"{digest} {status}"
        if new:
            append_line(self._file, json.dumps(new))
        return found

    def _read(self) -> dict[str, str]:
        lines, known = read_lines(self._file), {}
        for line in lines:
            known.update(line)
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
