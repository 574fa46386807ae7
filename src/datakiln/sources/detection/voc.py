"""Pascal VOC's layout: an XML file for each image, and lists of each split's images."""

import functools
import os
from collections.abc import Mapping
from typing import Self

import pydantic

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.sources.base import Layout, Scan
from datakiln.sources.detection.annotations import Annotations, note
from datakiln.sources.detection.base import ClassNames, Detection, extent_of
from datakiln.sources.detection.voc_files import LISTS, VocFolder


class Voc(Detection):
    """Images with their boxes, class names and flags from Pascal VOC's XML files."""

    path: LocalPath | dict[Name, LocalPath] = pydantic.Field(
        description="The folder that holds `Annotations` and `JPEGImages`, or images with their "
        "XML files beside them; or a mapping of splits to such folders."
    )
    splits: dict[Name, Name] | list[Name] | None = pydantic.Field(
        None,
        description="The lists in `ImageSets/Main`, as in `[train, val]` or `{train: trainval}`. "
        "By default, each of train, val and test that is there.",
    )
    class_names: ClassNames | None = pydantic.Field(
        None, description="The classes in order. By default all that occur, sorted."
    )

    @pydantic.model_validator(mode="after")
    def _has_splits(self) -> Self:
        if self.path == {} or self.splits in ({}, []):
            raise ValueError("name at least one split")
        if isinstance(self.path, dict) and self.splits and set(self.splits) != set(self.path):
            raise ValueError("give `path` and `splits` the same splits, or remove `splits`")
        return self

    @property
    def _lists(self) -> dict[str, str | None]:
        """Each split's list. Without one, a split is all that its folder holds."""
        if isinstance(self.splits, dict):
            return dict(self.splits)
        if self.splits:
            return {split: split for split in self.splits}
        if isinstance(self.path, dict):
            return {
                split: split if _has(root, split) else None for split, root in self.path.items()
            }
        found: dict[str, str | None] = {
            s: s for s in ("train", "val", "test") if _has(self.path, s)
        }
        if _has(self.path, "trainval") and not found.keys() & {"train", "val"}:
            found = {"train": "trainval", **found}
        return found or {"train": None}

    @functools.cached_property
    def _folders(self) -> dict[str, VocFolder]:
        """What `inputs` last found. A scan has to work from the very files that were hashed."""
        return {}

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self._lists)}

    def root(self, split: str, folders: Folders) -> str:
        return self.path[split] if isinstance(self.path, dict) else self.path

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths: dict[str, str] = {}
        by_root: dict[str, VocFolder] = {}
        for split, list_name in self._lists.items():
            root = self.root(split, folders)
            if root not in by_root:
                by_root[root] = VocFolder(root, split, folders)
                paths |= by_root[root].inputs()
            self._folders[split] = by_root[root]
            if list_name:
                paths[f"{split} list"] = _list_file(root, list_name)
                if not _has(root, list_name):
                    raise KilnError(f"there is no {paths[f'{split} list']}. Check `splits`.")
        return paths

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        found = self._folders.get(split) or VocFolder(self.root(split, folders), split, folders)
        paths = [found.paths[names[0]] for names in found.images.values()]
        sharing = sum(other is found for other in self._folders.values())
        return extent_of(paths[:: max(sharing, 1)])

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        from datakiln.sources.detection.voc_xml import VocReader

        reader = VocReader(scan, [str(name) for name in self.class_names or ()])
        splits, used = {}, set()
        for split, list_name in self._lists.items():
            folder = self._folders[split]
            ids = folder.listed(_list_file(folder.root, list_name)) if list_name else folder.notes
            splits[split] = reader.read(folder, ids)
            used |= {(folder.root, each) for each in ids}
        unused = [
            name
            for folder in dict.fromkeys(self._folders.values())
            for key, names in (dict.fromkeys(folder.notes, ()) | folder.images).items()
            if (folder.root, key) not in used
            for name in names or [folder.notes[key]]
        ]
        scan.describe(ignored={"in_no_split": len(unused)})
        note(scan, "file", "ignored as in no split's list, or without an XML file", unused)
        return splits, reader.settle_classes(list(splits.values()))


def _list_file(root: str, name: str) -> str:
    return os.path.join(root, LISTS, f"{name}.txt")


def _has(root: str, name: str) -> bool:
    return os.path.isfile(_list_file(root, name))


SOURCE = Voc
