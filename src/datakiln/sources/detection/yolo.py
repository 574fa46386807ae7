"""YOLO's layout: a data.yaml, folders of images, and a text file of boxes for each image."""

import functools
import math
import os
from collections.abc import Mapping

import pydantic

from datakiln.core.errors import KilnError, suggest
from datakiln.core.options import Folders, LocalPath, Name
from datakiln.core.system.walk import printable
from datakiln.sources.base import Layout, Scan
from datakiln.sources.detection.annotations import Annotations, Entry, note, read_hashed
from datakiln.sources.detection.base import Detection, extent_of
from datakiln.sources.detection.yolo_files import DataFile, SplitFiles

_MOST_BYTES = 100 * 10**6


class Yolo(Detection):
    """Images with their boxes and class names, as Ultralytics' data.yaml describes them."""

    usual_frame = "upright"

    path: LocalPath = pydantic.Field(description="The data.yaml.")
    splits: list[Name] | None = pydantic.Field(
        None, min_length=1, description="By default, each of train, val and test that it names."
    )

    @functools.cached_property
    def _data(self) -> DataFile:
        return DataFile(self.path)

    @functools.cached_property
    def _listings(self) -> dict[str, SplitFiles]:
        """What `inputs` last found. A scan has to work from the very files that were hashed."""
        return {}

    def layout(self, folders: Folders) -> Layout:
        try:
            return {None: tuple(dict.fromkeys(self.splits or self._data.splits))}
        except KilnError:  # `inputs` says it, and other datasets can still be built
            return {None: ("train",)}

    def root(self, split: str, folders: Folders) -> str:
        return self._data.root

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        paths, known = {"data": self.path}, self._data.splits
        for split in self.layout(folders)[None]:
            if split not in known:
                raise KilnError(f"{self.path} has no split {split}: {suggest(split, known)}")
            found = self._listings[split] = self._data.files(split, folders)
            paths |= {f"/{name}": os.path.join(self._data.root, name) for name in found.all()}
        return {printable(name): path for name, path in paths.items()}

    def extent(self, split: str, folders: Folders) -> tuple[int, int]:
        found = self._listings.get(split) or self._data.files(split, folders)
        return extent_of([os.path.join(self._data.root, name) for name in found.images])

    def read(self, scan: Scan) -> tuple[Mapping[str, Annotations], list[str]]:
        if not any(any(found.images.values()) for found in self._listings.values()):
            raise KilnError(
                f"no image of {self.path} has a file of labels. That of images/train/a.jpg is "
                "labels/train/a.txt."
            )
        return {split: self._split(scan, split) for split in scan.splits}, self._data.names

    def _split(self, scan: Scan, split: str) -> Annotations:
        listed, found = self._listings[split], Annotations(in_pixels=False)
        found.orphans = dict(listed.problems)
        outlined = []
        for at, (image, labels) in enumerate(listed.images.items()):
            name, file = printable(image), os.path.join(self._data.root, image)
            found.images.append(Entry(name, file, scan.digests[f"/{name}"]))
            if not os.path.exists(file):
                found.bad[at] = "its list names it, but there is no such file"
            elif labels:
                path, digest = os.path.join(self._data.root, labels), printable(f"/{labels}")
                try:
                    if self._add(found, at, read_hashed(path, scan.digests[digest], _MOST_BYTES)):
                        outlined.append(name)
                except ValueError as error:
                    found.bad[at] = f"{printable(labels)}: {error}"
        plain = [printable(image) for image, labels in listed.images.items() if not labels]
        note(scan, "image", "with no file of labels, and so with no objects", plain)
        note(scan, "image", "with outlines, of which only the boxes around are kept", outlined)
        note(scan, "file", "ignored as not images", listed.others)
        return found

    def _add(self, found: Annotations, at: int, data: bytes) -> bool:
        """Add one file's objects, and tell whether any was an outline. Raises ValueError."""
        outlined, classes = False, len(self._data.names)
        for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
            if not line.strip():
                continue
            try:
                label, *values = map(float, line.split())
            except ValueError:
                raise ValueError(f"line {number} is not numbers with spaces between") from None
            if not (label.is_integer() and 0 <= label < classes):
                known = f"`names` has 0 to {classes - 1}"
                raise ValueError(f"line {number} has the class {label:g}, and {known}")
            if len(values) == 4 or (self._data.has_keypoints and len(values) > 4):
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
