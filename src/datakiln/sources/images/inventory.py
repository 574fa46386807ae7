"""The scan of image folders. Every file becomes a sample, is rejected, or is counted as ignored."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.images.errors import BadImage, NotAnImage
from datakiln.core.images.form import Colour, Form, reads_heic
from datakiln.core.schema import UNLABELLED, Batch, Field, label_field, text_field
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.inputs import changed, hash_file
from datakiln.core.system.parallel import process_map
from datakiln.core.system.walk import class_of
from datakiln.formats.base import EXTENSION
from datakiln.sources._class_folders import Tree, check_splits_within
from datakiln.sources.base import Scan
from datakiln.sources.images import classes, files
from datakiln.sources.images.entries import PathEntry
from datakiln.sources.images.survey import AS_PIXELS, Survey, survey

_ROWS = 20_000
_LOOSE = "not in a class folder: move it into one, or set `labels: none`"


@dataclasses.dataclass
class _Folder:
    """The files of one entry, by what they turned out to be."""

    entry: PathEntry
    found: files.Candidates
    digests: Mapping[str, str]
    others: list[str]
    bad: dict[str, str]
    images: dict[str, Survey] = dataclasses.field(default_factory=dict)
    above: str = ""
    """`cat/`, if the entry itself is that class."""

    @functools.cached_property
    def tree(self) -> Tree:
        """A class keeps its number even if all its files are bad."""
        samples = [self.above + name for name in (*self.images, *self.bad)]
        return Tree(self.entry.path, samples, self.others)


class Inventory:
    def __init__(
        self,
        scan: Scan,
        listings: Mapping[PathEntry, files.Candidates | None],
        max_pixels: int,
        form: Form,
    ) -> None:
        """`listings` has what was hashed in each entry, or None for an archive."""
        self._scan, self._max_pixels, self._form = scan, max_pixels, form
        self._folders = [self._look_through(entry, found) for entry, found in listings.items()]
        self._several_splits = len({entry.split for entry in listings}) > 1

    def _look_through(self, entry: PathEntry, found: files.Candidates | None) -> _Folder:
        scan = self._scan
        if found is None:
            found = files.find(unpack(entry.path, scan.folders), scan.folders)
            hashes = list(process_map(hash_file, list(found.files.values()), scan.threads))
        else:
            start = entry.key("")
            hashes = [scan.digests[start + name] for name in found.files]
        digests = {name: digest for name, digest in zip(found.files, hashes, strict=True) if digest}
        folder = _Folder(entry, found, digests, list(found.others), dict(found.problems))
        for name, digest in zip(found.files, hashes, strict=True):
            if not digest:
                folder.bad[name] = "cannot be read: check its permissions"
        alone = os.path.isfile(entry.path) and not archive_of(entry.path)
        paths = {digest: found.files[name] for name, digest in digests.items()}
        outcomes = survey_photos(scan, paths, self._max_pixels, self._form)
        for name, digest in digests.items():
            outcome = outcomes[digest]
            if not isinstance(outcome, dict):
                folder.images[name] = Survey._make(outcome)
            elif outcome["image"] or alone or files.named_as_image(name):
                folder.bad[name] = outcome["reason"]
            else:
                folder.others.append(name)
        return folder

    def hand_over(
        self, labels: str | None, class_names: list[str] | None, repeat: int, background: Colour
    ) -> None:
        """Give the scan its schema, rows, rejections and notes."""
        for folder in self._folders:
            _refuse_if_empty(folder)
        names, numbers = self._classes(labels, class_names)
        field = self._form.field(background)
        # With no colour JPEG among them, the files have always been named `.png` in a shard.
        if not self._images_where(lambda image: image.plain and image.colour_jpeg):
            field = dataclasses.replace(field, meta={**field.meta, EXTENSION: "png"})
        schema = {
            "image": field,
            **({"label": label_field(names)} if names else {}),
            "path": text_field("identifier"),
        }
        if self._form.all_pages:
            schema["page"] = Field("tensor", "int64", role="identifier")
        for folder in self._folders:
            split = folder.entry.split
            if names:
                self._check_labels(folder)
            self._scan.declare(split, schema)
            for name, reason in sorted(folder.bad.items()):
                self._scan.reject(split, self._shown(folder, name), reason)
            paths = list(folder.images) * repeat
            for start in range(0, len(paths), _ROWS):
                self._scan.add(split, self._rows(folder, paths[start : start + _ROWS], numbers))
        self._leave_notes()
        self._check_range()

    def _classes(
        self, labels: str | None, given: list[str] | None
    ) -> tuple[list[str], dict[str, int]]:
        """Their names, and the number of each top folder."""
        if labels != "none":
            self._take_entries_as_classes(asked=bool(labels or given))
        trees: dict[str, list[Tree]] = {}
        for folder in self._folders:
            trees.setdefault(folder.entry.split, []).append(folder.tree)
        if labels == "none":
            check_splits_within(trees, labelled=())
            return [], {}
        names, numbers, warnings = classes.settle(trees, labels == "folders", given)
        empty = [
            self._shown(folder, name)
            for folder in self._folders
            for name in folder.found.top_folders
            if class_of(f"{name}/") not in numbers
        ]
        if names and empty and not given:
            warnings.append(
                f"the folders {abridge(empty, 5)} hold no images, so they are no classes. To "
                f"keep a "
                "number for a class, list all in `class_names`."
            )
        for warning in warnings:
            self._scan.warn(warning)
        return names, numbers

    def _take_entries_as_classes(self, asked: bool) -> None:
        """For a list such as `[cat.zip, dog.zip]`, with no class folders in any of them."""
        entries = [folder for folder in self._folders if folder.entry.as_class]
        if any("/" in name for each in self._folders for name in (*each.images, *each.bad)):
            return
        if asked:
            for folder in entries:
                folder.above = f"{folder.entry.as_class}/"
        elif names := sorted({folder.entry.as_class for folder in entries}):
            self._scan.warn(
                "no entry of `path` has class folders, so the samples have no labels. To make "
                f"{abridge(names, 5)} the classes, set `labels: folders`; for none, `labels: none`."
            )

    def _check_labels(self, folder: _Folder) -> None:
        if not folder.tree.folders:
            name = folder.entry.key("").rstrip("/")
            self._scan.warn(f"{name} has no class folders, so its samples are unlabelled.")
            return
        for name in [name for name in folder.images if "/" not in folder.above + name]:
            del folder.images[name]
            folder.bad[name] = _LOOSE

    def _rows(self, folder: _Folder, names: list[str], numbers: Mapping[str, int]) -> Batch:
        pages = [(name, *page) for name in names for page in folder.images[name].pages or [(0, "")]]
        names = [name for name, _, _ in pages]
        entry, images = folder.entry, [folder.images[name] for name in names]
        as_files = self._scan.images_as == "files"
        rows: Batch = {
            "path": [entry.prefix + name for name in names],
            "_split": [entry.split] * len(names),
            "_prefix": [entry.prefix] * len(names),
            "_digest": [folder.digests[name] for name in names],
            "_bytes": np.array([i.weight if as_files else AS_PIXELS for i in images], np.int64),
            "_file_bytes": np.array([image.size for image in images], np.int64),
        }
        if self._form.all_pages:
            rows["page"] = np.array([number for _, number, _ in pages], np.int64)
            rows["_file/path"] = rows["_digest"]  # which keeps a file's pages in one split
            rows["_digest"] = [digest or folder.digests[name] for name, _, digest in pages]
        if numbers:
            labels = [
                numbers.get(class_of(folder.above + name) or "", UNLABELLED) for name in names
            ]
            rows["label"] = np.array(labels, np.int64)
        if self._several_splits:
            rows["_where"] = [self._shown(folder, name) for name in names]
        return rows

    def _shown(self, folder: _Folder, name: str) -> str:
        return folder.entry.key(name) if self._several_splits else folder.entry.prefix + name

    def _images_where(self, test: Callable[[Survey], object]) -> dict[str, Survey]:
        return {
            self._shown(folder, name): image
            for folder in self._folders
            for name, image in folder.images.items()
            if test(image)
        }

    def _leave_notes(self) -> None:
        others, clutter = [], []
        for folder in self._folders:
            others += [self._shown(folder, name) for name in sorted(folder.others)]
            clutter += [self._shown(folder, name) for name in folder.found.clutter]
        self._scan.describe(ignored={"clutter": len(clutter), "not_images": len(others)})
        self._note("ignored as hidden or clutter", clutter)
        self._note("ignored as not images", others)

    def _check_range(self) -> None:
        deep = self._images_where(lambda image: image.span)
        spans = {name: image.span for name, image in deep.items() if image.span}
        if self._form.range:
            low, high = self._form.range
            cut = [name for name, (least, most) in spans.items() if least < low or most > high]
            self._note("with values outside `range`, which become black or white", cut)

    def _note(self, what: str, names: Sequence[str]) -> None:
        if names:
            self._scan.warn(f"{plural(len(names), 'file')} {what}: {abridge(names, 5)}")


def survey_photos(
    scan: Scan, paths: Mapping[str, str], max_pixels: int, form: Form
) -> dict[str, Any]:
    """By digest, as `paths` are. Each is remembered with whether HEIC could be read then."""

    def compute(keys: list[str]) -> list[Any]:
        wanted = [(paths[key[1:]], key[1:]) for key in keys]
        return list(process_map(functools.partial(_judge, max_pixels, form), wanted, scan.threads))

    mark = "+" if reads_heic() else "-"
    return dict(zip(paths, scan.remember([mark + each for each in paths], compute), strict=True))


def _judge(max_pixels: int, form: Form, file: tuple[str, str]) -> Any:
    """A file's survey or its fault, as JSON."""
    path, digest = file
    try:
        return tuple(survey(path, max_pixels, form))
    except OSError as error:
        raise changed(path, error) from None
    except BadImage as error:
        if hash_file(path) != digest:
            raise changed(path) from None
        return {"reason": str(error), "image": not isinstance(error, NotAnImage)}


def _refuse_if_empty(folder: _Folder) -> None:
    if not folder.images and not folder.bad:
        ignored = [*folder.others, *folder.found.clutter]
        only = f", only {abridge(ignored, 5)}" if ignored else ""
        raise KilnError(f"{folder.entry.path} holds no images{only}. Check `path`.")
