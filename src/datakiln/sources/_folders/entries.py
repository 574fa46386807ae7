"""The folders, archives and files that a split's `path` names."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

from datakiln.core.system.archives import archive_of, without_ending
from datakiln.core.system.walk import class_of, printable


class PathEntry(NamedTuple):
    split: str
    path: str
    prefix: str
    """What the records' `path` starts with, so that those of a list of entries all differ."""

    def key(self, name: str) -> str:
        """A file's name among the source's inputs."""
        return f"{self.split}/{self.prefix}{name}"

    @property
    def as_class(self) -> str:
        """What an entry of a list is called as a class. It is empty for one that stands alone."""
        return without_ending(class_of(self.prefix) or "")


def entries_of(split: str, paths: str | list[str]) -> list[PathEntry]:
    """In the order of their names, as the folders within one are."""
    paths = [paths] if isinstance(paths, str) else paths
    if len(paths) == 1:
        return [PathEntry(split, paths[0], "")]
    shared = os.path.commonpath(map(os.path.abspath, paths))
    found = []
    for path in sorted(paths, key=os.path.abspath):
        is_sample = os.path.isfile(path) and not archive_of(path)
        below = os.path.relpath(os.path.dirname(path) or "." if is_sample else path, shared)
        found.append(PathEntry(split, path, "" if below == "." else f"{printable(below)}/"))
    return found


def refuse_overlap(paths: list[str]) -> None:
    ordered = sorted((Path(os.path.abspath(path)).parts, path) for path in paths)
    for (outer, first), (inner, second) in itertools.pairwise(ordered):
        if inner[: len(outer)] == outer:
            raise ValueError(f"{first} holds {second} already: list each folder once")
