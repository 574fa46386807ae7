"""The options of a source that makes a sample of each file, and the files that they name."""

import abc
import collections
import contextlib
import dataclasses
import functools
import os
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic

from datakiln.core.errors import abridge
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.schema import Batch
from datakiln.core.system.archives import archive_of, unpack, without_ending
from datakiln.core.system.walk import Listing, folder_of, locate
from datakiln.sources._folders.entries import PathEntry, entries_of, refuse_overlap
from datakiln.sources._from_path import FromPath
from datakiln.sources.base import Layout

_USUAL_BYTES = 100_000


def _as_folder_name(name: Any) -> Any:
    return unicodedata.normalize("NFC", str(name)) if type(name) in (int, str) else name


_ClassName = Annotated[
    str, pydantic.BeforeValidator(_as_folder_name, json_schema_input_type=str | int)
]
_Paths = LocalPath | list[LocalPath]


@dataclasses.dataclass
class Candidates(Listing):
    """A listing whose `files` are named as samples, or have an ending that tells nothing."""

    others: list[str] = dataclasses.field(default_factory=list)


class Extent(NamedTuple):
    """Roughly how large a split is."""

    files: int
    size: int
    packed: int
    """How many of its bytes lie in archives."""


class FolderSource(FromPath):
    not_in_recipe = frozenset({"path"})
    shard_samples = 1000

    path: _Paths | dict[Name, _Paths] = pydantic.Field(
        description="A folder, or a zip or tar archive, read at every depth; a list of those; a "
        "mapping of splits to those; or one file."
    )
    labels: Literal["folders", "none"] | None = pydantic.Field(
        None,
        description="`folders` makes each top folder a class. By default that is so if any sample "
        "lies in a folder, and the folders do not look like something else.",
    )
    class_names: list[_ClassName] | None = pydantic.Field(
        None,
        min_length=1,
        description="The classes in the order of their numbers, which then never change.",
    )

    @pydantic.field_validator("path")
    @classmethod
    def _names_each_once(cls, path: Any) -> Any:
        if path == {}:
            raise ValueError("name at least one split, as in {train: photos/train}")
        for paths in path.values() if isinstance(path, dict) else [path]:
            if not paths:
                raise ValueError("list at least one folder")
            if isinstance(paths, list):
                refuse_overlap(paths)
        return path

    @pydantic.model_validator(mode="after")
    def _classes_make_sense(self) -> Self:
        if self.has_label_in_path and self.labels == "folders":
            raise ValueError("`from_path` gives the label: remove `labels`, or rename the group")
        if self.class_names and self.labels == "none" and not self.has_label_in_path:
            raise ValueError("with `labels: none` there are no classes: remove `class_names`")
        counts = collections.Counter(self.class_names or ())
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"`class_names` has {abridge(twice)} twice: list each class once")
        return self

    @abc.abstractmethod
    def find(self, path: str, folders: Folders) -> Candidates:
        """The candidates in a folder, or the one file that `path` is."""

    @property
    def path_classes(self) -> Sequence[str] | None:
        return self.class_names

    @property
    def split_paths(self) -> Mapping[str, str | list[str]]:
        return self.path if isinstance(self.path, dict) else {"train": self.path}

    @functools.cached_property
    def entries(self) -> list[PathEntry]:
        return [each for item in self.split_paths.items() for each in entries_of(*item)]

    @functools.cached_property
    def _listings(self) -> dict[str, Candidates]:
        """By path, what `inputs` last found. A scan has to work from the files it hashed."""
        return {}

    def listing(self, path: str, folders: Folders) -> Candidates | None:
        """None for an archive, which only the scan opens."""
        if archive_of(path):
            return None
        return self._listings.get(path) or self.find(path, folders)

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self.split_paths)}

    def inputs(self, folders: Folders, config: str | None) -> dict[str, str]:
        self._listings.clear()
        paths: dict[str, str] = {}
        for entry in self.entries:
            paths |= self.inputs_at(entry.path, entry.key(""), folders)
        return paths

    def inputs_at(self, path: str, start: str, folders: Folders) -> dict[str, str]:
        """The files of one folder or archive, under names that begin with `start`."""
        if (found := self.listing(path, folders)) is None:
            archive = archive_of(path) or path
            return {start + os.path.relpath(path, archive): archive}
        self._listings[path] = found
        paths = {start + name: file for name, file in found.files.items()}
        return paths | {start + name: "" for name in found.problems}

    def extent(self, folders: Folders, split: str) -> Extent:
        count = size = packed = 0
        for entry in self.entries:
            if entry.split != split:
                continue
            if found := self.listing(entry.path, folders):
                count += len(found.files)
                size += len(found.files) * mean_size(list(found.files.values()))
            else:
                packed += os.path.getsize(archive_of(entry.path) or entry.path)
        return Extent(count + -(-packed // _USUAL_BYTES), size + packed, packed)

    def locate(self, rows: Batch, folders: Folders) -> list[str]:
        """Where the file of each scanned row lies."""
        keys = list(zip(rows["_split"], rows["_prefix"], strict=True))
        needed = set(keys)
        roots = {
            (split, prefix): folder_of(unpack(path, folders))
            for split, path, prefix in self.entries
            if (split, prefix) in needed
        }
        return [
            locate(roots[key], path.removeprefix(key[1]))
            for key, path in zip(keys, rows["path"], strict=True)
        ]


def loose_files(files: Mapping[str, str], digests: Mapping[str, str]) -> dict[str, str]:
    """Of some of a source's inputs, the paths of those that are no archives, by digest."""
    return {digests[name]: path for name, path in files.items() if without_ending(path) == path}


def ending_of(name: str) -> str:
    _, dot, ending = name.rpartition(".")
    return ending.lower() if dot else ""


def mean_size(paths: Sequence[str]) -> int:
    """A guess from a few of the files."""
    sizes = []
    for path in paths[:: len(paths) // 64 + 1]:
        with contextlib.suppress(OSError):
            sizes.append(os.path.getsize(path))
    return sum(sizes) // max(len(sizes), 1)
