"""The lock file, which keeps each sample's split and each class's number as a dataset grows.

It is text, so that git can hold it. Each config has a section: a line `config` with its name, a
line of JSON with its classes and with the options under which it was decided, and then lists of
hashes, one on each line, each list under a line that names it.
"""

import dataclasses
import hashlib
import json
import re
from pathlib import Path

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Json
from datakiln.core.system.store import write_file

LOCK_FILE = "datakiln.lock"
LEFT_OUT = "(left out)"
"""Stands for a split in `Lock.samples`."""
_HEAD = b"# datakiln lock file 1: each sample's split, and each class's number. Builds write it.\n"
_SIGNATURE = b"# datakiln lock file 1:"
_LIST = re.compile(rb"\n(samples|groups) of ([^\n]+)")


@dataclasses.dataclass
class Lock:
    """What was decided for one config."""

    classes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """By field, or by `step: field` for those that a step names."""
    class_options: Json = dataclasses.field(default_factory=dict)
    holdout: Json = dataclasses.field(default_factory=dict)
    fields: Json = dataclasses.field(default_factory=dict)
    """The columns that the keys were made from, each with what it held."""
    samples: dict[str, Array] = dataclasses.field(default_factory=dict)
    """Each split's keys, in its order. Those of samples that have gone stay, as they may return."""
    groups: dict[str, Array] = dataclasses.field(default_factory=dict)
    """The hashes of each split's groups, media files and paths."""

    def to_bytes(self) -> bytes:
        facts = (
            {"classes": self.classes, "class_options": self.class_options} if self.classes else {}
        )
        facts |= {"holdout": self.holdout, "fields": self.fields} if self.holdout else {}
        lines = [json.dumps(facts, sort_keys=True).encode()] if facts else []
        for kind, lists in (("samples", self.samples), ("groups", self.groups)):
            for split in sorted(name for name in lists if len(lists[name])):
                hashes = np.ascontiguousarray(lists[split], "<u8").data.hex("\n", 8)
                lines += [f"{kind} of {split}".encode(), hashes.encode()]
        return b"\n".join([*lines, b""])

    @classmethod
    def parse(cls, data: bytes, with_lists: bool) -> "Lock":
        if not data:
            return cls()
        lock = cls(**json.loads(data[: data.index(b"\n")]))
        heads = list(_LIST.finditer(data)) if with_lists else []
        for head, stop in zip(
            heads, [*(each.start() for each in heads[1:]), len(data)], strict=False
        ):
            hashes = np.frombuffer(bytes.fromhex(data[head.end() : stop].decode()), "<u8")
            getattr(lock, head[1].decode())[head[2].decode()] = hashes
        return lock


def digest_of(section: bytes) -> str:
    return hashlib.sha256(section).hexdigest() if section else ""


class LockFile:
    """One config's section."""

    def __init__(self, path: Path, config: str) -> None:
        self.path, self._title = path, b"config " + json.dumps(config).encode()
        self._known: tuple[object, str] = None, ""

    def digest(self) -> str:
        """Empty if there is no such section."""
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return ""
        status = found.st_size, found.st_mtime_ns, found.st_ino
        if self._known[0] != status:
            self._known = status, digest_of(self._sections().get(self._title, b""))
        return self._known[1]

    def read(self, with_lists: bool = True) -> Lock:
        try:
            return Lock.parse(self._sections().get(self._title, b""), with_lists)
        except (ValueError, TypeError):
            raise self._damaged() from None

    def write(self, section: bytes) -> None:
        """Hold a lock on it, since the jobs of other configs write it too."""
        sections = self._sections()
        if sections.get(self._title, b"") != section:
            sections[self._title] = section
            parts = [
                part for t in sorted(sections) if sections[t] for part in (t, b"\n", sections[t])
            ]
            write_file(self.path.resolve(), b"".join([_HEAD, *parts]))

    def _sections(self) -> dict[bytes, bytes]:
        try:
            data = self.path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        except FileNotFoundError:
            return {}
        if data and not data.startswith(_SIGNATURE):
            raise KilnError(
                f"{self.path} is no lock file of this datakiln. Move it, or change `lock`."
            )
        if b"\r" in data:  # git does that on Windows
            data = data.replace(b"\r\n", b"\n")
        if b"\n<<<<<<< " in data:
            raise self._damaged()
        starts = [found.start() + 1 for found in re.finditer(rb"\nconfig ", data)]
        sections = {}
        for start, stop in zip(starts, [*starts[1:], len(data)], strict=False):
            middle = data.find(b"\n", start, stop)
            section = data[middle + 1 : stop]
            sections[data[start:middle]] = section if section.endswith(b"\n") else section + b"\n"
        return sections

    def _damaged(self) -> KilnError:
        return KilnError(
            f"{self.path} is damaged, or has a merge conflict. Restore one version of it, or "
            "delete it: the built splits then say where their samples belong."
        )
