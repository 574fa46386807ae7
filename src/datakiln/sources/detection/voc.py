"""Pascal VOC's layout: an XML file for each image, and lists of each split's images."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import pydantic

from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.system.archives import archive_of, unpack
from datakiln.sources.base import Scan
from datakiln.sources.detection.annotations import Annotations, note
from datakiln.sources.detection.base import ClassNames, Detection, Normalized, extent_of
from datakiln.sources.detection.packed import SplitsInFiles, digests_of, member_of, packed_extent
from datakiln.sources.detection.voc_files import VocFolder
from datakiln.sources.detection.voc_lists import Choice, ids_in, lists_in, split_of, usual_splits


class Voc(SplitsInFiles, Detection):
    """Images with their boxes, class names and flags from Pascal VOC's XML files."""

    path: LocalPath | dict[Name, LocalPath] = pydantic.Field(
        description="The folder or archive that holds the images and the XML files, or a mapping "
        "of splits to those."
    )
    splits: dict[Name, Name] | list[Name] | None = pydantic.Field(
        None,
        description="The lists in `ImageSets`, as in `[train, val]` or `{train: trainval}`. "
        "By default, each of train, val and test that is there.",
    )
    class_names: ClassNames | None = pydantic.Field(
        None, description="The classes in order. By default all that occur, sorted."
    )
    normalized: Normalized = False

    _folders: dict[str, VocFolder] = pydantic.PrivateAttr({})
    """By path, what `inputs` last found. A scan has to work from the files it hashed."""

    @pydantic.model_validator(mode="after")
    def _has_splits(self) -> Self:
        if self.path == {} or self.splits in ({}, []):
            raise ValueError("name at least one split")
        if isinstance(self.path, dict) and self.splits and set(self.splits) != set(self.path):
            raise ValueError("give `path` and `splits` the same splits, or remove `splits`")
        return self

    def given_splits(self) -> list[str]:
        return list(self.splits or (self.path if isinstance(self.path, dict) else ()))

    def found_splits(self, folders: Folders) -> list[str]:
        return list(usual_splits(self.root("", folders)))

    def _splits(self, folders: Folders) -> Sequence[str]:
        layout = self.layout(folders)
        return layout[None] if layout else self.found_splits(folders)

    def _choice(self, split: str, root: str) -> Choice:
        if isinstance(self.splits, dict):
            return Choice(self.splits[split])
        usual = usual_splits(root).get(split, Choice())
        if self.splits:
            return Choice(split) if split in lists_in(root) or usual == Choice() else usual
        if isinstance(self.path, dict) and split in lists_in(root):
            return Choice(split)
        return usual

    def _path_of(self, split: str) -> str:
        return self.path[split] if isinstance(self.path, dict) else self.path

    def root(self, split: str, folders: Folders) -> str:
        return unpack(self._path_of(split), folders)

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths: dict[str, str] = {}
        self._folders.clear()
        for split in self._splits(folders):
            path = self._path_of(split)
            if archive := archive_of(path):
                paths[f"{split} archive{member_of(path)}"] = archive
                continue
            if path not in self._folders:
                self._folders[path] = VocFolder(path, split, folders)
                paths |= self._folders[path].inputs()
            if list_name := self._choice(split, path).list_name:
                paths[f"{split} list"] = self._folders[path].list_file(list_name)
            paths |= {f"{split} list {name}": file for name, file in lists_in(path).items()}
        return paths

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        path = self._path_of(split)
        if archive := archive_of(path):
            count, size = packed_extent(archive)
        else:
            found = self._folders.get(path) or VocFolder(path, split, folders)
            count, size = extent_of([found.paths[names[0]] for names in found.images.values()])
        sharing = sum(self._path_of(other) == path for other in self._splits(folders))
        return math.ceil(count / sharing), size // sharing

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        from datakiln.sources.detection.voc_xml import VocReader

        folders, digests = dict(self._folders), dict(scan.digests)
        for split in (names := self._splits(scan.folders)):
            if (path := self._path_of(split)) not in folders:
                folders[path] = VocFolder(path, split, scan.folders)
                digests |= digests_of(folders[path].inputs(), scan)
        classes = [str(name) for name in self.class_names or ()]
        reader = VocReader(scan, digests, classes, not self.normalized, self.masks is not False)
        splits, used = {}, set()
        for split in names:
            folder = folders[self._path_of(split)]
            ids = _ids(folder, self._choice(split, folder.root))
            splits[split] = reader.read(folder, ids)
            used |= {(folder.root, each) for each in ids}
        if not self.given_splits():
            self._account_for_rest(folder, {key for _, key in used})
        unused = [
            name
            for folder in folders.values()
            for key, names in (dict.fromkeys(folder.xml_files, ()) | folder.images).items()
            if (folder.root, key) not in used
            for name in names or [folder.xml_files[key]]
        ]
        if unread := sorted({name for each in folders.values() for name in each.masks}):
            scan.warn(
                f"{abridge(unread)} is not read. For its masks, use `source: images` with `masks`."
            )
        scan.describe(ignored={"in_no_split": len(unused)})
        note(scan, "file", "ignored as in no split's list, or without an XML file", unused)
        return splits, reader.settle_classes(list(splits.values()))

    def _account_for_rest(self, folder: VocFolder, used: set[str]) -> None:
        """Stop where a list or a folder may be a split that would be lost, or mixed into train."""
        choices = usual_splits(folder.root)
        read = {choice.list_name for choice in choices.values()}
        everything, others = folder.xml_files.keys(), []
        for name, file in lists_in(folder.root).items():
            # The lists of each class have a second column, and so name no file.
            ids = set() if name in read else set(map(folder.key_of, ids_in(file))) & everything
            if ids - used or (ids and choices == {"train": Choice()} and ids != everything):
                others.append(name)
        if others:
            pairs = [f"{split}: {each.list_name}" for split, each in choices.items() if each[0]]
            pairs += [f"{name}: {name}" for name in others[:5]]
            raise KilnError(
                f"{self.path} has the lists {abridge(others)}, which no split reads. Name those "
                f"that "
                f"you want, as in `splits: {{{', '.join(pairs)}}}`."
            )
        if any(each.folder for each in choices.values()) and (rest := sorted(everything - used)):
            raise KilnError(
                f"{self.path} has folders for {abridge(list(choices))}, and "
                f"{folder.xml_files[rest[0]]} lies in none. Give `path` a folder for each split, "
                "as in `{train: a, val: b}`."
            )


def _ids(folder: VocFolder, choice: Choice) -> list[str]:
    if choice.list_name:
        return list(dict.fromkeys(map(folder.key_of, ids_in(folder.list_file(choice.list_name)))))
    return [
        key
        for key, xml in folder.xml_files.items()
        if choice.folder in (None, split_of(xml) or split_of(folder.images.get(key, [""])[0]))
    ]


SOURCE = Voc
