"""Pascal VOC's layout: an XML file for each image, and lists of each split's images."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from typing import Self

import pydantic

from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.system.archives import archive_of, unpack
from datakiln.sources.base import Layout, Scan
from datakiln.sources.detection.annotations import Annotations, note
from datakiln.sources.detection.base import ClassNames, Detection, extent_of
from datakiln.sources.detection.packed import digests_of, member_of, packed_extent, unplanned
from datakiln.sources.detection.voc_files import LISTS, VocFolder


class Voc(Detection):
    """Images with their boxes, class names and flags from Pascal VOC's XML files."""

    path: LocalPath | dict[Name, LocalPath] = pydantic.Field(
        description="The folder or archive that holds `Annotations` and `JPEGImages`, or images "
        "with their XML files beside them; or a mapping of splits to those."
    )
    splits: dict[Name, Name] | list[Name] | None = pydantic.Field(
        None,
        description="The lists in `ImageSets/Main`, as in `[train, val]` or `{train: trainval}`. "
        "By default, each of train, val and test that is there.",
    )
    class_names: ClassNames | None = pydantic.Field(
        None, description="The classes in order. By default all that occur, sorted."
    )

    _folders: dict[str, VocFolder] = pydantic.PrivateAttr({})
    """By path, what `inputs` last found. A scan has to work from the files it hashed."""

    @pydantic.model_validator(mode="after")
    def _has_splits(self) -> Self:
        if self.path == {} or self.splits in ({}, []):
            raise ValueError("name at least one split")
        if isinstance(self.path, dict) and self.splits and set(self.splits) != set(self.path):
            raise ValueError("give `path` and `splits` the same splits, or remove `splits`")
        return self

    def _lists(self, place: Callable[[str], str] = str) -> dict[str, str | None]:
        """Each split's list. Without one, a split is all that its folder holds.

        `place` tells where a path's files are. Planning sees none of those in an archive.
        """
        if isinstance(self.splits, dict):
            return dict(self.splits)
        if self.splits:
            return {split: split for split in self.splits}
        if isinstance(self.path, dict):
            return {s: s if _has(place(root), s) else None for s, root in self.path.items()}
        root = place(self.path)
        found: dict[str, str | None] = {s: s for s in ("train", "val", "test") if _has(root, s)}
        if _has(root, "trainval") and not found.keys() & {"train", "val"}:
            found = {"train": "trainval", **found}
        return found or {"train": None}

    def _path_of(self, split: str) -> str:
        return self.path[split] if isinstance(self.path, dict) else self.path

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self._lists())}

    def root(self, split: str, folders: Folders) -> str:
        return unpack(self._path_of(split), folders)

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths: dict[str, str] = {}
        self._folders.clear()
        for split, list_name in self._lists().items():
            path = self._path_of(split)
            if archive := archive_of(path):
                paths[f"{split} archive{member_of(path)}"] = archive
                continue
            if path not in self._folders:
                self._folders[path] = VocFolder(path, split, folders)
                paths |= self._folders[path].inputs()
            if list_name:
                paths[f"{split} list"] = self._folders[path].list_file(list_name)
        return paths

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        path = self._path_of(split)
        if archive := archive_of(path):
            count, size = packed_extent(archive)
        else:
            found = self._folders.get(path) or VocFolder(path, split, folders)
            count, size = extent_of([found.paths[names[0]] for names in found.images.values()])
        sharing = sum(self._path_of(other) == path for other in self._lists())
        return math.ceil(count / sharing), size // sharing

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        from datakiln.sources.detection.voc_xml import VocReader

        lists = self._lists(functools.partial(unpack, folders=scan.folders))
        if lists.keys() != self._lists().keys():
            pairs = ", ".join(f"{split}: {name}" for split, name in lists.items())
            raise unplanned(self.path, f"{{{pairs}}}")
        folders, digests = dict(self._folders), dict(scan.digests)
        for split in lists:
            if (path := self._path_of(split)) not in folders:
                folders[path] = VocFolder(path, split, scan.folders)
                digests |= digests_of(folders[path].inputs(), scan)
        reader = VocReader(scan, digests, [str(name) for name in self.class_names or ()])
        splits, used = {}, set()
        for split, list_name in lists.items():
            folder = folders[self._path_of(split)]
            ids = folder.listed(list_name) if list_name else folder.xml_files
            splits[split] = reader.read(folder, ids)
            used |= {(folder.root, each) for each in ids}
        unused = [
            name
            for folder in folders.values()
            for key, names in (dict.fromkeys(folder.xml_files, ()) | folder.images).items()
            if (folder.root, key) not in used
            for name in names or [folder.xml_files[key]]
        ]
        scan.describe(ignored={"in_no_split": len(unused)})
        note(scan, "file", "ignored as in no split's list, or without an XML file", unused)
        return splits, reader.settle_classes(list(splits.values()))


def _has(root: str, name: str) -> bool:
    return os.path.isfile(os.path.join(root, LISTS, f"{name}.txt"))


SOURCE = Voc
