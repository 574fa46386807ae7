"""The file in a dataset's folder that says what the user's functions have read for one scan.

It is no part of a manifest, since it grows with every job, and may name paths of this machine.
"""

import dataclasses
import json
import os
from pathlib import Path

from datakiln.core.schema import Json
from datakiln.core.system.digests import read_lines, status_now
from datakiln.core.system.store import remove_empty, write_file
from datakiln.core.user_code.reads import Reads

READS = ".reads"


@dataclasses.dataclass
class Entry:
    """Of the source, or of one step."""

    key: str
    """The digest of the options and the `inputs` under which the function ran."""
    code: str
    """The digest of its files."""
    reads: Reads = dataclasses.field(default_factory=Reads)
    built: dict[str, str] = dataclasses.field(default_factory=dict)
    """The fingerprint of each split that was made from these reads, by its folder."""


class ReadsFile:
    """The first line has all entries, and each further one a job's news. Writers hold a lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._status: str | None = None
        self._entries: dict[str, Entry] = {}

    def entries(self) -> dict[str, Entry]:
        if (status := status_now(str(self._path))) != self._status:
            self._status = status
            try:
                self._entries = self._read()
            except (ValueError, KeyError, TypeError, AttributeError):  # it is then made again
                self._entries = {}
        return self._entries

    def _read(self) -> dict[str, Entry]:
        first, *added = read_lines(self._path)
        entries = {
            step: Entry(**each | {"reads": Reads(**each["reads"])}) for step, each in first.items()
        }
        for step, entry in entries.items():
            if more := [Reads(**reads) for key, reads in added if key == [step, entry.key]]:
                entry.reads = Reads.merged([entry.reads, *more])
        return entries

    def add(self, step: str, key: str, reads: Reads) -> None:
        with self._path.open("ab") as file:
            file.write(f"\n{json.dumps([[step, key], reads.to_json()])}\n".encode())
            file.flush()
            os.fsync(file.fileno())

    def write(self, entries: dict[str, Entry]) -> None:
        self._status = "unknown"
        if not entries:
            self._path.unlink(missing_ok=True)
            remove_empty(self._path.parent, self._path.parents[1])
            return
        content: Json = {
            step: vars(each) | {"reads": each.reads.to_json()} for step, each in entries.items()
        }
        write_file(self._path, f"{json.dumps(content, sort_keys=True)}\n".encode())
