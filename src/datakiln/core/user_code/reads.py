"""What a user's code has read, and whether all of it is still as it was."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from datakiln.core.schema import Json
from datakiln.core.system.digests import DigestCache, append_line, read_lines
from datakiln.core.system.store import WRITTEN
from datakiln.core.system.walk import printable
from datakiln.core.user_code import packages

ABSENT, PRESENT, CHANGED = "absent", "present", "changed"
"""In place of a digest: the code found no file, only asked if there is one, or saw it change."""
NEVER_LISTED = frozenset({".snakemake", "__pycache__", ".DS_Store", ".git", ".ipynb_checkpoints"})


@dataclasses.dataclass(frozen=True)
class Reads:
    """Paths start at the working directory, unless the code named them from the root."""

    code: str = ""
    """The digest of the function's own files and arguments."""
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    folders: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    """The names in each folder that it listed."""
    packages: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    """Each one's version, and its folder if that is not one of Python's usual ones."""
    lacking: list[str] = dataclasses.field(default_factory=list)
    """Modules that it would import, and that are not installed."""
    written: list[str] = dataclasses.field(default_factory=list)
    """What the code or the build puts into a listed folder, or where a file was absent."""
    rewritten: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The files that it read and also wrote, each with its last edit by another hand."""

    def to_json(self) -> Json:
        return {key: value for key, value in vars(self).items() if value}

    @classmethod
    def merged(cls, records: Iterable["Reads"]) -> "Reads":
        """Of several jobs. A file on which they disagree has changed between them."""
        records = list(records)
        written = {path for each in records for path in each.written}
        files: dict[str, str] = {}
        folders: dict[str, list[str]] = {}
        found: dict[str, list[str]] = {}
        for each in records:
            for path, seen in each.files.items():
                files[path] = _agreed(files.get(path, seen), seen)
            for path, names in each.folders.items():
                names = [name for name in names if _joined(path, name) not in written]
                if folders.setdefault(path, names) != names:
                    files[path] = CHANGED
            for name, version in each.packages.items():
                found[name] = version if found.get(name, version) == version else [CHANGED, ""]
        for path in written.intersection(files):
            if files[path] in (ABSENT, CHANGED):
                del files[path]
        return cls(
            max((each.code for each in records), default=""),
            dict(sorted(files.items())),
            dict(sorted(folders.items())),
            dict(sorted(found.items())),
            sorted({name for each in records for name in each.lacking}),
            sorted(written),
            {path: edit for each in records for path, edit in each.rewritten.items()},
        )

    def why_stale(self, cache: Path, beside: Iterable["Writes"] = ()) -> str | None:
        """The first thing that differs now.

        `cache` is the folder that the recorder had, and `beside` are the writes of the dataset's
        other functions.
        """
        return next(self._differences(cache, [Writes(cache, self.code), *beside]), None)

    def _differences(self, cache: Path, writes: list["Writes"]) -> Iterator[str]:
        for name, (version, folder) in self.packages.items():
            if version == CHANGED:
                yield f"the package {name} changed during the build"
            elif (now := packages.version_of(name, folder)) != version:
                yield f"the package {name} was {version}, and is {now or 'gone'}"
        for name in self.lacking:
            if (spec := packages.find_module(name)) and spec.origin:  # a mere folder is none
                yield f"{name} is now installed"

        def is_made(path: str) -> bool:
            return any(path in each.made for each in writes)

        for path, names in self.folders.items():
            try:
                now_there = set(os.listdir(path)) - NEVER_LISTED
            except OSError:
                now_there = set()
                if not is_made(path):
                    yield f"{printable(path)} is gone"
            for name in sorted(now_there.symmetric_difference(names)):
                file = _joined(path, name)
                if not (file in self._written or is_made(file) or is_dataset(file)):
                    yield f"{printable(file)} is {'new' if name in now_there else 'gone'}"
        digests = DigestCache(cache)
        others = [
            (path, seen)
            for path, seen in self.files.items()
            if len(seen) not in (0, 64) or digests.digest(path) != seen
        ]
        digests.save()
        for path, seen in others:
            is_there = os.path.exists(path)
            if seen == (PRESENT if is_there else ABSENT) or any(
                path in w.rewritten for w in writes
            ):
                continue
            if seen not in (ABSENT, CHANGED):
                yield f"{printable(path)} {'changed' if is_there else 'is gone'}"
            elif not is_made(path):
                how = "is new" if seen == ABSENT else "changed during the build"
                yield f"{printable(path)} {how}"

    @functools.cached_property
    def _written(self) -> set[str]:
        return set(self.written)


class Writes:
    """What all jobs of one version of the code have written, also after they took their record."""

    def __init__(self, cache: Path, code: str) -> None:
        self._file = cache / f"writes-{code[:20]}"

    @functools.cached_property
    def _entries(self) -> list[Any]:
        return read_lines(self._file)

    @functools.cached_property
    def made(self) -> set[str]:
        return {path for each in self._entries for path in each["made"]} | self.rewritten

    @functools.cached_property
    def rewritten(self) -> set[str]:
        """The files that were there already, or that were written more than once."""
        return {path for each in self._entries for path in each["rewritten"]}

    def add(self, made: set[str], rewritten: set[str]) -> None:
        made, rewritten = made - self.made, rewritten - self.rewritten
        if made or rewritten:
            entry = {"made": sorted(made), "rewritten": sorted(rewritten)}
            append_line(self._file, json.dumps(entry))
            self.made.update(made, rewritten)
            self.rewritten.update(rewritten)


def is_dataset(folder: str) -> bool:
    return os.path.isdir(os.path.join(folder, WRITTEN))


def names_in(folder: str) -> list[str] | None:
    with contextlib.suppress(OSError, ValueError):
        return sorted(set(os.listdir(folder)) - NEVER_LISTED)
    return None


def _joined(folder: str, name: str) -> str:
    return name if folder == "." else os.path.join(folder, name)


def _agreed(one: str, other: str) -> str:
    if PRESENT in (one, other) and ABSENT not in (one, other):
        return other if one == PRESENT else one
    return one if one == other else CHANGED
