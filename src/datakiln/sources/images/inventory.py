"""The scan of image folders. Every file becomes a sample, is rejected, or is counted as ignored."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, some
from datakiln.core.images.errors import BadImage, NotAnImage
from datakiln.core.images.stored import changed
from datakiln.core.schema import UNLABELLED, Batch, Field, label_field, text_field
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.parallel import process_map
from datakiln.core.system.walk import class_of
from datakiln.sources._class_folders import Tree, check_class_folders
from datakiln.sources.base import Scan
from datakiln.sources.images import classes, files
from datakiln.sources.images.survey import Survey, survey

_ROWS = 20_000
_HEAVIEST = 3 << 20
"""A batch has to hold several photos, however large, or the job's other threads have no work."""
_LOOSE = "not in a class folder: move it into one, or set `labels: none`"


@dataclasses.dataclass
class _Folder:
    """One split's files, by what they turned out to be."""

    split: str
    root: str
    clutter: list[str]
    others: list[str]
    bad: dict[str, str]
    images: dict[str, Survey] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def classes(self) -> set[str]:
        """A class keeps its number even if all its files are bad."""
        return {name for name in map(class_of, [*self.images, *self.bad]) if name is not None}


class Inventory:
    def __init__(
        self, scan: Scan, listings: Mapping[str, files.Candidates], max_pixels: int
    ) -> None:
        self._scan, self._max_pixels = scan, max_pixels
        self._folders = [self._look_through(split, found) for split, found in listings.items()]

    def _look_through(self, split: str, found: files.Candidates) -> _Folder:
        folder = _Folder(split, found.root, found.clutter, list(found.others), dict(found.problems))
        digests = {}
        for name in found.files:
            if digest := self._scan.digests[f"{split}/{name}"]:
                digests[name] = digest
            else:
                folder.bad[name] = "cannot be read: check its permissions"
        verdicts = self._verdicts({digest: found.files[name] for name, digest in digests.items()})
        alone = os.path.isfile(found.root)
        for name, digest in digests.items():
            verdict = verdicts[digest]
            if not isinstance(verdict, dict):
                folder.images[name] = Survey(*verdict)
            elif verdict["image"] or alone or files.named_as_image(name):
                folder.bad[name] = verdict["reason"]
            else:
                folder.others.append(name)
        return folder

    def _verdicts(self, paths: Mapping[str, str]) -> dict[str, Any]:
        def compute(digests: list[str]) -> list[Any]:
            judge = functools.partial(_judge, self._max_pixels)
            return list(process_map(judge, [(paths[d], d) for d in digests], self._scan.threads))

        return dict(zip(paths, self._scan.remember(list(paths), compute), strict=True))

    def hand_over(self, labels: str | None, repeat: int, background: list[int]) -> None:
        """Give the scan its schema, rows, rejections and notes."""
        for folder in self._folders:
            _refuse_if_empty(folder)
        names = [] if labels == "none" else self._class_names(required=labels == "folders")
        image = Field(
            "image", "uint8", (None, None, 3), encoding="image", meta={"background": background}
        )
        schema = {
            "image": image,
            **({"label": label_field(names)} if names else {}),
            "path": text_field("identifier"),
        }
        numbers = {name: number for number, name in enumerate(names)}
        for folder in self._folders:
            if names:
                self._check_labels(folder)
            self._scan.declare(folder.split, schema)
            for name, reason in sorted(folder.bad.items()):
                self._scan.reject(folder.split, self._shown(folder, name), reason)
            paths = list(folder.images) * repeat
            for start in range(0, len(paths), _ROWS):
                self._scan.add(
                    folder.split, self._rows(folder, paths[start : start + _ROWS], numbers)
                )
        self._leave_notes()

    def _class_names(self, required: bool) -> list[str]:
        if not required:
            trees = {f.split: [Tree(f.root, [*f.images, *f.bad], f.others)] for f in self._folders}
            for warning in check_class_folders(trees):
                self._scan.warn(warning)
        names = classes.in_order(set().union(*(folder.classes for folder in self._folders)))
        if required and not names:
            raise KilnError(
                f"{some([folder.root for folder in self._folders])} has no class folders. Put "
                "each class's images in a folder of its name, or set `labels: none`."
            )
        for warning in classes.lookalikes(names):
            self._scan.warn(warning)
        return names

    def _check_labels(self, folder: _Folder) -> None:
        if not folder.classes:
            self._scan.warn(f"{folder.split} has no class folders, so its samples are unlabelled.")
            return
        for name in [name for name in folder.images if "/" not in name]:
            del folder.images[name]
            folder.bad[name] = _LOOSE

    def _rows(self, folder: _Folder, names: list[str], numbers: Mapping[str, int]) -> Batch:
        rows: Batch = {
            "path": names,
            "_split": [folder.split] * len(names),
            "_digest": [self._scan.digests[f"{folder.split}/{name}"] for name in names],
        }
        if self._scan.images_as == "files":  # as pixels, they are read one at a time
            rows["_bytes"] = np.array([_weight(folder.images[name]) for name in names], np.int64)
        if numbers:
            labels = [numbers.get(class_of(name) or "", UNLABELLED) for name in names]
            rows["label"] = np.array(labels, np.int64)
        if len(self._folders) > 1:
            rows["_where"] = [self._shown(folder, name) for name in names]
        return rows

    def _shown(self, folder: _Folder, name: str) -> str:
        return f"{folder.split}/{name}" if len(self._folders) > 1 else name

    def _leave_notes(self) -> None:
        others, clutter, animated = [], [], []
        for folder in self._folders:
            others += [self._shown(folder, name) for name in sorted(folder.others)]
            clutter += [self._shown(folder, name) for name in folder.clutter]
            animated += [
                self._shown(folder, name)
                for name, image in folder.images.items()
                if image.frames > 1
            ]
        self._scan.describe(ignored={"clutter": len(clutter), "not_images": len(others)})
        self._note("ignored as hidden or clutter", clutter)
        self._note("ignored as not images", others)
        self._note("of several frames or pages, of which only the first is kept", animated)

    def _note(self, what: str, names: Sequence[str]) -> None:
        if names:
            count = "1 file" if len(names) == 1 else f"{len(names):,} files"
            self._scan.warn(f"{count} {what}: {some(names, 5)}")


def _judge(max_pixels: int, file: tuple[str, str]) -> Any:
    """A file's survey or its fault, as JSON that is remembered under the file's digest."""
    path, digest = file
    try:
        return tuple(survey(path, max_pixels))
    except OSError as error:
        raise changed(path, error) from None
    except BadImage as error:
        if hash_file(path) != digest:
            raise changed(path) from None
        return {"reason": str(error), "image": not isinstance(error, NotAnImage)}


def _weight(image: Survey) -> int:
    """The size of the packed file. A photo's PNG takes about half of its pixels' bytes."""
    return min(image.size if image.plain else image.pixels * 3 // 2, _HEAVIEST)


def _refuse_if_empty(folder: _Folder) -> None:
    if not folder.images and not folder.bad:
        ignored = [*folder.others, *folder.clutter]
        only = f", only {some(ignored, 5)}" if ignored else ""
        raise KilnError(f"{folder.root} holds no images{only}. Check `path`.")
