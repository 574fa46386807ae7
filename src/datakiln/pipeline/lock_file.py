"""The lock file, which keeps each sample's split and each class's number as a dataset grows.

It is text, so that git can hold it. Each config has a section: a line `config` with its name, a
line of JSON with its classes and with the options under which it was decided, and then lists of
hashes, one on each line, each list under a line that names it.
"""

import dataclasses
import hashlib
import json
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Json
from datakiln.core.system.store import write_blocks

LEFT_OUT = "(left out)"
"""Stands for a split in `Lock.samples`."""
_HEAD = b"# datakiln lock file 1: each sample's split, and each class's number. Builds write it.\n"
_SIGNATURE = rb"(?:\xef\xbb\xbf)?# datakiln lock file 1:[^\r\n]*(\r?)"
_LINES_AT_ONCE = 1 << 16
_LIST = re.compile(rb"\n((?:fold_)?(?:samples|groups)) of ([^\n]+)")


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
    folds: Json = dataclasses.field(default_factory=dict)
    """The `options` under which the folds were dealt, and the `fields` of their keys."""
    fold_samples: dict[str, Array] = dataclasses.field(default_factory=dict)
    """As `samples`, by the number of the fold."""
    fold_groups: dict[str, Array] = dataclasses.field(default_factory=dict)
    shards: dict[str, int] = dataclasses.field(default_factory=dict)
    """How many each `stable` split has."""

    def blocks(self) -> Iterator[bytes]:
        facts = (
            {"classes": self.classes, "class_options": self.class_options} if self.classes else {}
        )
        facts |= {"holdout": self.holdout, "fields": self.fields} if self.holdout else {}
        facts |= {name: value for name in ("folds", "shards") if (value := getattr(self, name))}
        if facts:
            yield json.dumps(facts, sort_keys=True).encode() + b"\n"
        for kind in ("samples", "groups", "fold_samples", "fold_groups"):
            lists = getattr(self, kind)
            for split in sorted(name for name in lists if len(lists[name])):
                yield f"{kind} of {split}\n".encode()
                hashes = np.ascontiguousarray(lists[split], "<u8")
                for start in range(0, len(hashes), _LINES_AT_ONCE):
                    yield hashes[start : start + _LINES_AT_ONCE].data.hex("\n", 8).encode() + b"\n"

    @classmethod
    def parse(cls, data: memoryview, with_lists: bool) -> "Lock":
        first = re.match(rb"[^\n]+", data)
        lock = cls(**json.loads(first[0])) if first else cls()
        heads = list(_LIST.finditer(data)) if with_lists else []
        stops = [*(head.start() for head in heads[1:]), len(data)]
        for head, stop in zip(heads, stops, strict=False):
            lines, step, hashes = data[head.end() : stop], 17 * _LINES_AT_ONCE, bytearray()
            for start in range(0, len(lines), step):
                hashes += bytes.fromhex(str(lines[start : start + step], "ascii"))
            getattr(lock, head[1].decode())[head[2].decode()] = np.frombuffer(hashes, "<u8")
        return lock


class LockFile:
    """One config's section."""

    def __init__(self, path: Path, config: str, has_holdout: bool) -> None:
        self._has_holdout = has_holdout
        self.path, self._title = path, b"config " + json.dumps(config).encode()
        self._known: tuple[object, str] = None, ""

    def digest(self) -> str:
        """Of what in the section shapes a build. Empty if nothing does."""
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return ""
        status = found.st_size, found.st_mtime_ns, found.st_ino
        if self._known[0] != status:
            self._known = status, self._digest(self._section())
        return self._known[1]

    def _digest(self, section: memoryview) -> str:
        """A holdout that the config no longer has stays in the section, as it may return."""
        shaping: bytes | memoryview = section
        if not self._has_holdout:
            lock = self._parsed(section, with_lists=False)
            shaping = b"".join(Lock(lock.classes, lock.class_options, shards=lock.shards).blocks())
        return hashlib.sha256(shaping).hexdigest() if shaping else ""

    def classes_digest(self, saved: Path | None = None) -> str:
        """Of what shapes a split that no holdout deals; in the file, or as `prepare` saved it."""
        lock = self._parsed(_mapped(saved) if saved else self._section(), with_lists=False)
        shaping = b"".join(Lock(lock.classes, lock.class_options).blocks())
        return hashlib.sha256(shaping).hexdigest() if shaping else ""

    def read(self, with_lists: bool = True) -> Lock:
        return self._parsed(self._section(), with_lists)

    def _parsed(self, section: memoryview, with_lists: bool) -> Lock:
        try:
            return Lock.parse(section, with_lists)
        except (ValueError, TypeError):
            raise self._damaged() from None

    def prepare(self, lock: Lock, saved: Path) -> str:
        """Write the section to a file of its own, and give the digest that it will have."""
        write_blocks(saved, lock.blocks())
        return self._digest(_mapped(saved))

    def write(self, saved: Path) -> None:
        """Put in what `prepare` wrote. Hold a lock, since other configs' jobs write it too."""
        sections = self._sections() | {self._title: _mapped(saved)}
        titles = sorted(title for title in sections if sections[title])
        blocks = [block for title in titles for block in (title + b"\n", sections[title])]
        write_blocks(self.path.resolve(), [_HEAD, *blocks])

    def _section(self) -> memoryview:
        return self._sections().get(self._title, memoryview(b""))

    def _sections(self) -> dict[bytes, memoryview]:
        try:
            data = _mapped(self.path)
        except FileNotFoundError:
            return {}
        if not (first := re.match(_SIGNATURE, data)):
            if not data:
                return {}
            raise KilnError(
                f"{self.path} is no lock file of this datakiln. Move it, or change `lock`."
            )
        if first[1] or data[-1] != ord("\n"):  # as git leaves it on Windows, or an editor
            data = memoryview(bytes(data).replace(b"\r\n", b"\n").rstrip() + b"\n")
        if re.search(rb"\n<<<<<<< ", data):
            raise self._damaged()
        heads = list(re.finditer(rb"\n(config [^\n]*)", data))
        stops = [*(head.start() + 1 for head in heads[1:]), len(data)]
        return {
            head[1]: data[head.end() + 1 : stop] for head, stop in zip(heads, stops, strict=False)
        }

    def _damaged(self) -> KilnError:
        return KilnError(
            f"{self.path} is damaged, or has a merge conflict. Restore one version of it, or "
            "delete it: the built splits then say where their samples belong."
        )


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        is_large = os.fstat(file.fileno()).st_size > 1 << 20
        return memoryview(
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if is_large else file.read()
        )
