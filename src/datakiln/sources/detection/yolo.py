"""YOLO's layout: a data.yaml, folders of images, and a text file of objects for each image."""

import json
import os
from collections.abc import Mapping

import pydantic

from datakiln.core.errors import KilnError, abridge, plural, suggest
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.system.archives import archive_of
from datakiln.core.system.walk import printable
from datakiln.sources.base import Scan
from datakiln.sources.detection import yolo_files
from datakiln.sources.detection.annotations import AnnotatedImage, Annotations, note, read_hashed
from datakiln.sources.detection.base import Detection, Unlabelled, extent_of
from datakiln.sources.detection.packed import SplitsInFiles, digests_of, member_of, packed_extent
from datakiln.sources.detection.yolo_data import DataFile
from datakiln.sources.detection.yolo_files import SplitFiles, loose_stem
from datakiln.sources.detection.yolo_labels import LabelReader

_FEW_STRAYS, _STRAY_SHARE = 2, 0.1
"""More files of labels without an image than both of these mean that images have gone missing."""


class Yolo(SplitsInFiles, Detection):
    """Images with their boxes, outlines or poses, as Ultralytics or Darknet describe them."""

    usual_frame = "upright"

    path: LocalPath = pydantic.Field(
        description="The data.yaml or obj.data, or the folder or archive that holds it."
    )
    splits: list[Name] | None = pydantic.Field(
        None, min_length=1, description="By default, each of train, val and test that it names."
    )
    unlabelled: Unlabelled = pydantic.Field([])

    _parsed: DataFile | None = None
    _listings: dict[str, SplitFiles] = pydantic.PrivateAttr({})
    """What `_find` last found. A scan has to work from the very files that were hashed."""

    def _data(self, folders: Folders) -> DataFile:
        if self._parsed is None:
            self._parsed = DataFile(self.path, folders)
        return self._parsed

    def given_splits(self) -> list[str]:
        return self.splits or []

    def found_splits(self, folders: Folders) -> list[str]:
        try:
            return list(self._data(folders).splits) or ["train"]
        except KilnError:  # `inputs` says what is wrong, and other datasets can still be built
            if archive_of(self.path):
                raise
            return ["train"]

    def root(self, split: str, folders: Folders) -> str:
        return self._data(folders).root

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        if archive := archive_of(self.path):
            return {f"archive{member_of(self.path)}": archive}
        data = self._data(folders)
        names = {"names": data.names_file} if data.names_file else {}
        return {"data": data.file} | names | self._find(folders)

    def _find(self, folders: Folders) -> dict[str, str]:
        """The paths of the files that the data.yaml leads to."""
        paths: dict[str, str] = {}
        data = self._data(folders)
        known = data.splits | data.others
        if data.others and not self.splits:
            raise KilnError(
                f"{self.path} also leads to files under {abridge(list(data.others))}. Name the "
                f"splits "
                f"that you want, as in `splits: [{', '.join(known)}]`."
            )
        for split in self.splits or data.splits:
            if split not in known:
                raise KilnError(f"{self.path} has no split {split}: {suggest(split, known)}")
            found = self._listings[split] = yolo_files.find_split(data, split, folders)
            paths |= {printable(f"/{name}"): os.path.join(data.root, name) for name in found.all()}
        return paths

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        if archive := archive_of(self.path):
            return packed_extent(archive)
        data = self._data(folders)
        found = self._listings.get(split) or yolo_files.find_split(data, split, folders)
        return extent_of([os.path.join(data.root, name) for name in found.images])

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        data, digests = self._data(scan.folders), scan.digests
        if archive_of(self.path):
            digests = digests_of(self._find(scan.folders), scan)
        reader = LabelReader(len(data.names), data.keypoints, self.masks is not False)
        misplaced = self._account_for_labels(scan)
        splits = {s: self._split(scan, s, digests, reader, misplaced) for s in scan.splits}
        if reader.may_be_poses and not self.masks:
            raise KilnError(
                f"the lines of {self.path} may be outlines, or boxes with keypoints. For "
                "keypoints, add `kpt_shape` to it, as in `kpt_shape: [17, 2]`. For outlines, set "
                "`masks: true`."
            )
        if data.absent and not self.splits:
            scan.warn(
                f"{self.path} names {abridge(data.absent)}, of which the export has no folder."
            )
        return splits, data.names

    def _account_for_labels(self, scan: Scan) -> dict[str, str]:
        """Gives the files of labels that have no image, by their loose stems."""
        listings = self._listings.values()
        used = {labels for found in listings for labels in found.images.values()}
        unread, alone = yolo_files.unread_labels(self._data(scan.folders).root, used, scan.folders)
        alone = sorted({*alone, *(name for found in listings for name in found.strays)} - used)
        for split, found in self._listings.items():
            if found.images and not any(found.images.values()) and split not in self.unlabelled:
                image = printable(next(iter(found.images)))
                near = f", and no image has {printable(alone[0])}" if alone else ""
                raise KilnError(
                    f"no image of {split} has a file of labels, such as {image}{near}. That of "
                    "images/val/a.jpg is labels/val/a.txt. If the split has none, set "
                    f"`unlabelled: [{split}]`."
                )
        if not self.splits:
            note(scan, "file", "of labels ignored as in no split", list(map(printable, unread)))
        note(scan, "file", "of labels ignored as without an image", list(map(printable, alone)))
        return {loose_stem(name): printable(name) for name in alone}

    def _split(
        self,
        scan: Scan,
        split: str,
        digests: Mapping[str, str],
        reader: LabelReader,
        misplaced: Mapping[str, str],
    ) -> Annotations:
        root, listed = self._data(scan.folders).root, self._listings[split]
        found = Annotations(in_pixels=False, orphans=dict(listed.problems))
        if len(listed.strays) > max(_FEW_STRAYS, _STRAY_SHARE * len(listed.images)):
            count = plural(len(listed.strays), "file")
            reason = f"it is one of {count} of labels with no image: add those, or delete these"
            found.orphans |= dict.fromkeys(map(printable, listed.strays), reason)
        plain = []
        for at, (image, labels) in enumerate(listed.images.items()):
            name, file = printable(image), os.path.join(root, image)
            found.images.append(AnnotatedImage(name, file, digests[f"/{name}"]))
            if not os.path.exists(file):
                found.bad[at] = "its list names it, but there is no such file"
            elif labels:
                path, digest = os.path.join(root, labels), digests[printable(f"/{labels}")]
                try:
                    data = read_hashed(path, digest)
                    reader.add(found, at, data.decode(json.detect_encoding(data), "replace"))
                except ValueError as error:
                    found.bad[at] = f"{printable(labels)}: {error}"
            elif split in self.unlabelled:
                continue
            elif other := misplaced.get(loose_stem(image)):
                found.bad[at] = f"it has no labels, and {other} has no image: move or rename that"
            else:
                plain.append(name)
        note(scan, "image", "with no file of labels, and so with no objects", plain)
        note(scan, "file", "ignored as not images", listed.others)
        found.is_unlabelled = split in self.unlabelled
        return found


SOURCE = Yolo
