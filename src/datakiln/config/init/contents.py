"""The files at the path that `init` was given, and what it makes of them."""

import collections
import functools
import os
import posixpath
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.walk import Listing, printable, walk
from datakiln.sources._folders.source import ending_of
from datakiln.sources._split_names import split_of
from datakiln.sources.audio.files import named_as_audio
from datakiln.sources.images.files import named_as_image

_ORDER = ("train", "val", "test")


class Guess(NamedTuple):
    what: str
    options: Json
    is_one_split: bool
    hints: Sequence[str] = ()
    """Lines of config that may suit the data, which are written as comments."""


class Contents:
    def __init__(self, given: str, folders: Folders) -> None:
        if not os.path.exists(given) and not archive_of(given):
            raise KilnError(f"There is no file or folder {given}.")
        self.given, self.folders = given, folders
        on_disk = unpack(given, folders)
        self.is_file = os.path.isfile(on_disk)
        alone = Listing({printable(os.path.basename(given)): on_disk})
        self.listing = alone if self.is_file else walk(on_disk, folders)
        self.files = self.listing.files

    @functools.cached_property
    def images(self) -> list[str]:
        return list(filter(named_as_image, self.files))

    @functools.cached_property
    def clips(self) -> list[str]:
        return list(filter(named_as_audio, self.files))

    def ending_in(self, *endings: str) -> list[str]:
        """The names of such files, the outermost first."""
        names = [name for name in self.files if name.lower().endswith(endings)]
        return sorted(names, key=lambda name: name.count("/"))

    def path(self, name: str = "") -> str:
        """A file or a folder in it, as a config names it."""
        return os.path.normpath(self.given if self.is_file else os.path.join(self.given, name))

    @property
    def summary(self) -> str:
        if self.is_file:
            return f"{self.given} is one file of {os.path.getsize(*self.files.values()):,} bytes."
        if not self.files:
            return f"{self.given} holds no files."
        endings = collections.Counter(ending_of(posixpath.basename(name)) for name in self.files)
        kinds = [
            plural(count, f".{ending} file" if ending else "other file")
            for ending, count in endings.most_common()
        ]
        tops = self.listing.top_folders
        inside = f", and the folders {abridge(tops, 8)}" if tops else ""
        return f"{self.given} holds {abridge(kinds, 8)}{inside}."


def split_in(name: str) -> str | None:
    """The split after which a file is named, or else the nearest of its folders."""
    *folders, base = name.split("/")
    return next(filter(None, map(split_of, [base.partition(".")[0], *folders[::-1]])), None)


def by_split(names: Collection[str]) -> dict[str, list[str]]:
    """All are train unless their names tell of several splits."""
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(split_in(name) or "", []).append(name)
    if len(found.keys() - {""}) < 2 and not ("" in found and found.keys() & _ORDER[1:]):
        return {"train": list(names)}
    if "train" not in found and "" in found:
        found["train"] = found[""]
    return {split: found[split] for split in _ORDER if split in found}


def one_or_each(values: Mapping[str, Any]) -> Any:
    """An option that has a value for each split, in its shortest form."""
    return values["train"] if list(values) == ["train"] else dict(values)


def common_folder(names: Collection[str]) -> str:
    return posixpath.commonpath([posixpath.dirname(name) for name in names])
