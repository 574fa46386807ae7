"""YOLO's layout: a data.yaml, folders of images, and a text file of boxes for each image."""

import contextlib
import math
import os
from collections.abc import Mapping

import pydantic

from datakiln.core.errors import KilnError, suggest
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.system.archives import archive_of
from datakiln.core.system.walk import printable
from datakiln.sources.base import Layout, Scan
from datakiln.sources.detection.annotations import AnnotatedImage, Annotations, note, read_hashed
from datakiln.sources.detection.base import Detection, extent_of
from datakiln.sources.detection.packed import digests_of, member_of, packed_extent, unplanned
from datakiln.sources.detection.yolo_files import DataFile, SplitFiles


class Yolo(Detection):
    """Images with their boxes and class names, as Ultralytics' data.yaml describes them."""

    usual_frame = "upright"

    path: LocalPath = pydantic.Field(description="The data.yaml, which may lie in an archive.")
    splits: list[Name] | None = pydantic.Field(
        None, min_length=1, description="By default, each of train, val and test that it names."
    )

    _parsed: DataFile | None = None
    _listings: dict[str, SplitFiles] = pydantic.PrivateAttr({})
    """What `_find` last found. A scan has to work from the very files that were hashed."""

    def _data(self, folders: Folders) -> DataFile:
        if self._parsed is None:
            self._parsed = DataFile(self.path, folders)
        return self._parsed

    def layout(self, folders: Folders) -> Layout:
        splits = self.splits
        if not splits and not archive_of(self.path):
            # `inputs` says what is wrong, and other datasets can still be built.
            with contextlib.suppress(KilnError):
                splits = list(self._data(folders).splits)
        return {None: tuple(dict.fromkeys(splits or ["train"]))}

    def root(self, split: str, folders: Folders) -> str:
        return self._data(folders).root

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        if archive := archive_of(self.path):
            return {f"archive{member_of(self.path)}": archive}
        return {"data": self.path} | self._find(folders)

    def _find(self, folders: Folders) -> dict[str, str]:
        """The paths of the files that the data.yaml leads to."""
        paths: dict[str, str] = {}
        data = self._data(folders)
        for split in self.layout(folders)[None]:
            if split not in data.splits:
                raise KilnError(f"{self.path} has no split {split}: {suggest(split, data.splits)}")
            found = self._listings[split] = data.files(split, folders)
            paths |= {printable(f"/{name}"): os.path.join(data.root, name) for name in found.all()}
        return paths

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        if archive := archive_of(self.path):
            return packed_extent(archive)
        data = self._data(folders)
        found = self._listings.get(split) or data.files(split, folders)
        return extent_of([os.path.join(data.root, name) for name in found.images])

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        data, digests = self._data(scan.folders), scan.digests
        if archive_of(self.path):
            if not self.splits and list(data.splits) != ["train"]:
                raise unplanned(self.path, f"[{', '.join(data.splits)}]")
            digests = digests_of(self._find(scan.folders), scan)
        if not any(any(found.images.values()) for found in self._listings.values()):
            raise KilnError(
                f"no image of {self.path} has a file of labels. That of images/train/a.jpg is "
                "labels/train/a.txt."
            )
        return {split: self._split(scan, split, digests) for split in scan.splits}, data.names

    def _split(self, scan: Scan, split: str, digests: Mapping[str, str]) -> Annotations:
        data = self._data(scan.folders)
        listed, found = self._listings[split], Annotations(in_pixels=False)
        found.orphans = dict(listed.problems)
        outlined = []
        for at, (image, labels) in enumerate(listed.images.items()):
            name, file = printable(image), os.path.join(data.root, image)
            found.images.append(AnnotatedImage(name, file, digests[f"/{name}"]))
            if not os.path.exists(file):
                found.bad[at] = "its list names it, but there is no such file"
            elif labels:
                path, digest = os.path.join(data.root, labels), digests[printable(f"/{labels}")]
                try:
                    if self._add(found, at, read_hashed(path, digest), data):
                        outlined.append(name)
                except ValueError as error:
                    found.bad[at] = f"{printable(labels)}: {error}"
        plain = [printable(image) for image, labels in listed.images.items() if not labels]
        note(scan, "image", "with no file of labels, and so with no objects", plain)
        note(scan, "image", "with outlines, of which only the boxes around are kept", outlined)
        note(scan, "file", "ignored as not images", listed.others)
        return found

    def _add(self, found: Annotations, at: int, text: bytes, data: DataFile) -> bool:
        """Add one file's objects, and tell whether any was an outline. Raises ValueError."""
        outlined, classes = False, len(data.names)
        for number, line in enumerate(text.decode("utf-8-sig", "replace").splitlines(), 1):
            if not line.strip():
                continue
            try:
                label, *values = map(float, line.split())
            except ValueError:
                raise ValueError(f"line {number} is not numbers with spaces between") from None
            if not (label.is_integer() and 0 <= label < classes):
                known = f"`names` has 0 to {classes - 1}"
                raise ValueError(f"line {number} has the class {label:g}, and {known}")
            if len(values) == 4 or (data.has_keypoints and len(values) > 4):
                x, y, width, height = values[:4]
                corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            elif len(values) >= 6 and len(values) % 2 == 0 and all(map(math.isfinite, values)):
                across, down, outlined = values[::2], values[1::2], True
                corners = (min(across), min(down), max(across), max(down))
            else:
                raise ValueError(f"line {number} is not `class x y width height`, or an outline")
            found.objects.extend((at, label, *corners))
        return outlined


SOURCE = Yolo
