"""The scan of folders. Every file becomes a sample, is rejected, or is counted as ignored."""

import abc
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.schema import LABEL, UNLABELLED, Batch, Schema, label_field, text_field
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.parallel import process_map
from datakiln.core.system.walk import class_of
from datakiln.sources._class_folders import Tree, check_splits_within
from datakiln.sources._folders import classes
from datakiln.sources._folders.entries import PathEntry
from datakiln.sources._folders.source import Candidates, FolderSource
from datakiln.sources.base import Scan

_ROWS = 20_000
_LOOSE = "not in a class folder: move it into one, or set `labels: none`"


@dataclasses.dataclass
class Folder:
    """The files of one entry, by what they turned out to be."""

    entry: PathEntry
    found: Candidates
    digests: dict[str, str]
    """Of the files that can be read."""
    others: list[str]
    bad: dict[str, str]
    samples: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What a look into each good file has shown."""
    above: str = ""
    """`cat/`, if the entry itself is that class."""

    @classmethod
    def of(cls, entry: PathEntry, source: FolderSource, scan: Scan) -> "Folder":
        """Its files with their digests, before any is looked into."""
        if (found := source.listing(entry.path, scan.folders)) is None:
            found = source.find(unpack(entry.path, scan.folders), scan.folders)
            hashes = list(process_map(hash_file, list(found.files.values()), scan.threads))
        else:
            start = entry.key("")
            hashes = [scan.digests[start + name] for name in found.files]
        digests = {name: digest for name, digest in zip(found.files, hashes, strict=True) if digest}
        unread = [name for name in found.files if name not in digests]
        bad = found.problems | dict.fromkeys(unread, "cannot be read: check its permissions")
        return cls(entry, found, digests, list(found.others), bad)

    @property
    def paths(self) -> dict[str, str]:
        """By digest."""
        return {digest: self.found.files[name] for name, digest in self.digests.items()}

    @property
    def is_one_file(self) -> bool:
        return os.path.isfile(self.entry.path) and not archive_of(self.entry.path)

    @functools.cached_property
    def tree(self) -> Tree:
        """A class keeps its number even if all its files are bad."""
        samples = [self.above + name for name in (*self.samples, *self.bad)]
        return Tree(self.entry.path, samples, self.others)

    def reject(self, name: str, reason: str) -> None:
        del self.samples[name]
        self.bad[name] = reason


class Inventory(abc.ABC):
    """A subclass looks into the files of its kind, and says which fields they give."""

    noun: ClassVar[str]
    """What messages call the samples, in the plural."""

    def __init__(self, source: FolderSource, scan: Scan) -> None:
        self.scan, self._source = scan, source
        self.folders = [Folder.of(entry, source, scan) for entry in source.entries]
        self._several_splits = len(source.split_paths) > 1

    @abc.abstractmethod
    def look_through(self, folder: Folder) -> None:
        """Put each of its files with a digest among its `samples`, `bad` or `others`."""

    @abc.abstractmethod
    def schema(self, listed: Schema) -> Schema:
        """All fields, given `path` and any `label`. Every folder has been looked through."""

    @abc.abstractmethod
    def columns(self, folder: Folder, names: list[str]) -> Batch:
        """What the rows of these samples have beyond their names, digests and labels."""

    def schema_of(self, split: str, schema: Schema) -> Schema:
        """Those of the fields that this split has."""
        return schema

    def hand_over(self, repeat: int = 1) -> None:
        """Give the scan its schema, rows, rejections and notes."""
        for folder in self.folders:
            self.look_through(folder)
            self._refuse_if_empty(folder)
        names, numbers = self._classes()
        label = {LABEL: label_field(names)} if names else {}
        schema = self.schema(label | {"path": text_field("identifier")})
        for folder in self.folders:
            split = folder.entry.split
            if names:
                self._check_labels(folder)
            self.scan.declare(split, self.schema_of(split, schema))
            for name, reason in sorted(folder.bad.items()):
                self.scan.reject(split, self.shown(folder, name), reason)
            paths = list(folder.samples) * repeat
            for start in range(0, len(paths), _ROWS):
                self.scan.add(split, self.rows(folder, paths[start : start + _ROWS], numbers))
        self._leave_notes()

    def _refuse_if_empty(self, folder: Folder) -> None:
        if not folder.samples and not folder.bad:
            ignored = [*folder.others, *folder.found.clutter]
            only = f", only {abridge(ignored, 5)}" if ignored else ""
            raise KilnError(f"{folder.entry.path} holds no {self.noun}{only}. Check `path`.")

    def _classes(self) -> tuple[list[str], dict[str, int]]:
        """Their names, and the number of each top folder."""
        labels = "none" if self._source.has_label_in_path else self._source.labels
        given = self._source.class_names
        if labels != "none":
            self._take_entries_as_classes(asked=bool(labels or given))
        trees: dict[str, list[Tree]] = {}
        for folder in self.folders:
            trees.setdefault(folder.entry.split, []).append(folder.tree)
        if labels == "none":
            check_splits_within(trees, labelled=())
            return [], {}
        names, numbers, warnings = classes.settle(trees, labels == "folders", given, self.noun)
        empty = [
            self.shown(folder, name)
            for folder in self.folders
            for name in folder.found.top_folders
            if class_of(f"{name}/") not in numbers
        ]
        if names and empty and not given:
            warnings.append(
                f"the folders {abridge(empty, 5)} hold no {self.noun}, so they are no classes. To "
                "keep a number for a class, list all in `class_names`."
            )
        for warning in warnings:
            self.scan.warn(warning)
        return names, numbers

    def _take_entries_as_classes(self, asked: bool) -> None:
        """For a list such as `[cat.zip, dog.zip]`, with no class folders in any of them."""
        entries = [folder for folder in self.folders if folder.entry.as_class]
        if any("/" in name for each in self.folders for name in (*each.samples, *each.bad)):
            return
        if asked:
            for folder in entries:
                folder.above = f"{folder.entry.as_class}/"
        elif names := sorted({folder.entry.as_class for folder in entries}):
            self.scan.warn(
                "no entry of `path` has class folders, so the samples have no labels. To make "
                f"{abridge(names, 5)} the classes, set `labels: folders`; for none, `labels: none`."
            )

    def _check_labels(self, folder: Folder) -> None:
        if not folder.tree.folders:
            name = folder.entry.key("").rstrip("/")
            self.scan.warn(f"{name} has no class folders, so its samples are unlabelled.")
            return
        for name in [name for name in folder.samples if "/" not in folder.above + name]:
            folder.reject(name, _LOOSE)

    def rows(self, folder: Folder, names: list[str], numbers: Mapping[str, int]) -> Batch:
        entry = folder.entry
        rows: Batch = {
            "path": [entry.prefix + name for name in names],
            "_split": [entry.split] * len(names),
            "_prefix": [entry.prefix] * len(names),
            "_digest": [folder.digests[name] for name in names],
            **self.columns(folder, names),
        }
        if numbers:
            labels = [
                numbers.get(class_of(folder.above + name) or "", UNLABELLED) for name in names
            ]
            rows[LABEL] = np.array(labels, np.int64)
        if self._several_splits:
            rows["_where"] = [self.shown(folder, name) for name in names]
        return rows

    def shown(self, folder: Folder, name: str) -> str:
        """What messages and `exclude` call a file."""
        return folder.entry.key(name) if self._several_splits else folder.entry.prefix + name

    def surveys(self) -> dict[str, Any]:
        """What each sample has shown, by its name in messages."""
        return {
            self.shown(folder, name): survey
            for folder in self.folders
            for name, survey in folder.samples.items()
        }

    def _leave_notes(self) -> None:
        others, clutter = [], []
        for folder in self.folders:
            others += [self.shown(folder, name) for name in sorted(folder.others)]
            clutter += [self.shown(folder, name) for name in folder.found.clutter]
        self.scan.describe(ignored={"clutter": len(clutter), f"not_{self.noun}": len(others)})
        self.note("ignored as hidden or clutter", clutter)
        self.note(f"ignored as not {self.noun}", others)

    def note(self, what: str, names: Sequence[str]) -> None:
        if names:
            self.scan.warn(f"{plural(len(names), 'file')} {what}: {abridge(names, 5)}")
