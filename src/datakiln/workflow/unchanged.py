"""Tells which splits have come out the same, so that the user's jobs after them need not run.

Whether a change of the input reaches a split, only its job can tell. Snakemake would run all that
depends on a job that runs.
"""

import contextlib
import os
from pathlib import Path


class UnchangedSplits:
    def __init__(self) -> None:
        self._before: dict[str, tuple[bytes, os.stat_result | None]] = {}

    def watch(self, file: str, keeps_date: bool) -> None:
        """Call it before any job runs. A file made from a rule's output needs its new date."""
        with contextlib.suppress(OSError):
            self._before[file] = Path(file).read_bytes(), os.stat(file) if keeps_date else None

    def is_unchanged(self, file: str) -> bool:
        """Ask once, when the file's job has ended. An unchanged file gets its old date back."""
        if file not in self._before:
            return False
        content, status = self._before.pop(file)
        with contextlib.suppress(OSError):
            if Path(file).read_bytes() != content:
                return False
            if status:
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
            return True
        return False
