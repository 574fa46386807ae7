"""COCO's layout: a folder of images, and one JSON file with their objects."""

import os
from collections.abc import Mapping
from typing import Self

import pydantic

from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.inputs import hash_file
from datakiln.sources._folders.source import Candidates
from datakiln.sources.base import Layout, Scan
from datakiln.sources.detection.annotations import Annotations, note
from datakiln.sources.detection.base import ClassNames, Detection, Normalized, Unlabelled, extent_of
from datakiln.sources.detection.packed import digests_of, member_of, packed_extent
from datakiln.sources.images import files


class Coco(Detection):
    """Images with their boxes, masks, keypoints and classes from a COCO file."""

    not_in_recipe = frozenset({"path", "annotations"})

    path: LocalPath | dict[Name, LocalPath] = pydantic.Field(
        description="The folder or archive of the images, or a mapping of splits to those."
    )
    annotations: LocalPath | dict[Name, LocalPath] = pydantic.Field(
        description="The JSON file, or a mapping of splits to files."
    )
    class_names: ClassNames | None = pydantic.Field(
        None, description="The classes in order. By default the categories, in order of their ids."
    )
    normalized: Normalized = False
    unlabelled: Unlabelled = pydantic.Field([])

    _listings: dict[str, Candidates] = pydantic.PrivateAttr({})
    """What `inputs` last found. A scan has to work from the very files that were hashed."""

    @pydantic.model_validator(mode="after")
    def _splits_agree(self) -> Self:
        if not self._files:
            raise ValueError("name at least one split, as in annotations: {train: train.json}")
        if isinstance(self.path, dict) and set(self.path) != set(self._files):
            raise ValueError(
                f"`path` has {abridge(list(self.path))} and `annotations` has "
                f"{abridge(list(self._files))}: give both the same splits"
            )
        return self

    @property
    def _files(self) -> dict[str, str]:
        given = self.annotations
        return given if isinstance(given, dict) else {"train": given}

    @property
    def _roots(self) -> dict[str, str]:
        path = self.path
        return {split: path[split] if isinstance(path, dict) else path for split in self._files}

    def _owner(self, split: str) -> str:
        """The first split with the same folder, under whose name its files are listed once."""
        return next(other for other, root in self._roots.items() if root == self._roots[split])

    def layout(self, folders: Folders) -> Layout:
        return {None: tuple(self._files)}

    def root(self, split: str, folders: Folders) -> str:
        return unpack(self._roots[split], folders)

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths = {}
        for split, file in self._files.items():
            paths[f"{split} annotations{member_of(file)}"] = archive_of(file) or file
            if os.path.isdir(file):
                raise KilnError(
                    f"{file} is a folder. `annotations` takes a JSON file, or one for each split, "
                    "as in {train: a.json, val: b.json}."
                )
            if not os.path.isfile(archive_of(file) or file):
                raise KilnError(
                    f"there is no file {file}. Check `annotations`: a relative path starts at "
                    f"{os.getcwd()}."
                )
            root = self._roots[split]
            if archive := archive_of(root):
                paths[f"{split} images{member_of(root)}"] = archive
            elif os.path.isfile(root):
                raise KilnError(f"{root} is a file. `path` takes the folder of the images.")
            elif self._owner(split) == split:
                found = self._listings[split] = files.find(root, folders)
                paths |= {f"{split}/{name}": path for name, path in found.files.items()}
            else:  # whose folder it shares is part of the input
                paths[f"{split} has the images of {self._owner(split)}"] = archive_of(file) or file
        return paths

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        root = self._roots[split]
        if archive := archive_of(root):
            return packed_extent(archive)
        found = self._listings.get(self._owner(split)) or files.find(root, folders)
        return extent_of(list(found.files.values()))

    def _images(self, split: str, scan: Scan) -> dict[str, tuple[str, str]]:
        """The path and the digest of each file in a split's folder."""
        if archive_of(self._roots[split]):
            paths = files.find(self.root(split, scan.folders), scan.folders).files
            digests = digests_of(paths, scan)
        else:
            paths = self._listings[split].files
            digests = {name: scan.digests[f"{split}/{name}"] for name in paths}
        return {name: (path, digests[name]) for name, path in paths.items()}

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        from datakiln.sources.detection.coco_file import CocoReader

        names = [str(name) for name in self.class_names or ()]
        reader = CocoReader(scan, names, not self.normalized, self.masks is not False)
        owners = {split: self._owner(split) for split in self._files}
        images = {owner: self._images(owner, scan) for owner in dict.fromkeys(owners.values())}
        splits = {}
        for split, given in self._files.items():
            file = unpack(given, scan.folders)
            digest = hash_file(file) if archive_of(given) else scan.digests[f"{split} annotations"]
            splits[split] = reader.read(file, digest, images[owners[split]])
            if splits[split].is_unlabelled and split not in self.unlabelled:
                raise KilnError(
                    f"{given} has no `annotations`. If {split} has no objects that are known, set "
                    f"`unlabelled: [{split}]`."
                )
        used = {(owners[s], image.name) for s, found in splits.items() for image in found.images}
        unused = [
            f"{owner}/{name}" if len(images) > 1 else name
            for owner, found in images.items()
            for name in found
            if (owner, name) not in used and files.named_as_image(name)
        ]
        scan.describe(ignored={"not_annotated": len(unused)})
        note(scan, "image", "ignored as not in the annotations", unused)
        return splits, reader.settle_classes(list(splits.values()))


SOURCE = Coco
