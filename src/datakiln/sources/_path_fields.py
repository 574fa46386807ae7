"""Adds the fields of `from_path` to what a source scans."""

import collections
import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.parts import Part
from datakiln.core.schema import LABEL, UNLABELLED, Array, Batch, Schema, label_field, text_field
from datakiln.sources._folders.classes import in_order
from datakiln.sources._from_path import FromPath
from datakiln.sources._spellings import Lookup, classes_of, merges
from datakiln.sources.base import Scan, Source

_CURE = "List the classes in `class_names`, or rename the files."


def scan_source(source: Source, scan: Scan) -> None:
    """Call `source.scan`, and add any fields that the files' paths give."""
    if not (isinstance(source, FromPath) and source.from_path):
        source.scan(scan)
        return
    extended = _ScanWithPathFields(source, scan)
    source.scan(cast(Scan, extended))
    extended.finish()


class _ScanWithPathFields:
    """Stands between a source and its scan. What it does not define goes straight to the scan."""

    def __init__(self, source: FromPath, scan: Scan) -> None:
        self._source, self._scan = source, scan
        self._pattern = re.compile(unicodedata.normalize("NFC", source.from_path or ""))
        self._schemas: dict[str, Schema] = {}
        self._listed = Lookup(source.path_classes or ())
        self._numbers: dict[str, int] = {}
        """For each spelling of a label, until the classes are known."""
        self._counts = {split: collections.Counter[str]() for split in scan.splits}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scan, name)

    def declare(self, split: str, schema: Schema) -> None:
        if taken := [name for name in self._source.path_fields if name in schema]:
            raise KilnError(
                f"`from_path` makes {abridge(taken)}, which the records have already. Rename the "
                "group, or leave that field out of the source's options."
            )
        self._schemas[split] = schema

    def add(self, split: str, rows: Batch) -> None:
        names = rows.get("_where", rows.get("path", []))
        paths = rows["path"] if "path" in rows else list(map(self._table_path, names))
        found = [self._values(str(path)) for path in paths]
        faults = {row: each for row, each in enumerate(found) if isinstance(each, str)}
        for row, reason in faults.items():
            self._scan.reject(split, str(names[row]), reason)
        if good := [each for each in found if isinstance(each, dict)]:
            added: Batch = {name: [each[name] for each in good] for name in good[0]}
            if LABEL in added:
                added[LABEL] = np.array([self._label(split, x, 1) for x in added[LABEL]], np.int64)
            self._scan.add(split, columns.without(rows, faults) | added)

    def add_part(
        self,
        split: str,
        part: Part,
        where: str,
        columns: Mapping[str, Array] | None = None,
        keep: Array | None = None,
    ) -> None:
        values: Any = self._values(self._table_path(where))
        if isinstance(values, str):
            self._scan.reject(split, _table_name(where), values)
            return
        if LABEL in values:
            count = part.rows if keep is None else int(keep.sum())
            values[LABEL] = self._label(split, values[LABEL], count)
        added = {name: np.full(part.rows, value) for name, value in values.items()}
        self._scan.add_part(split, part, where, {**(columns or {}), **added}, keep)

    @functools.cached_property
    def _tables(self) -> Mapping[str, str]:
        return self._source.table_paths(self._scan.folders)

    def _table_path(self, where: str) -> str:
        return self._tables[_table_name(where)]

    def _values(self, path: str) -> dict[str, str] | str:
        """The text of each group, or why the file is a bad input."""
        if not (match := self._pattern.search(unicodedata.normalize("NFC", path))):
            return f"`from_path` does not match {path}: widen the pattern, or rename the file"
        values, listed = match.groupdict(""), self._source.path_classes
        if (label := values.get(LABEL)) and listed and self._listed.find(label) is None:
            return f"its label {label!r} is not in `class_names`: {suggest(label, listed)}"
        return values

    def _label(self, split: str, spelling: str, count: int) -> int:
        if not spelling.strip():
            return UNLABELLED
        self._counts[split][spelling] += count
        return self._numbers.setdefault(spelling, len(self._numbers))

    def finish(self) -> None:
        """Settle the classes, which are the same in every split, and declare the schemas."""
        added = {name: text_field("identifier") for name in self._source.path_fields}
        if LABEL in added:
            names, numbers = self._classes()
            added[LABEL] = label_field(names)
            for split in self._schemas:
                self._scan.relabel(split, np.array(numbers, np.int64))
        for split, schema in self._schemas.items():
            self._scan.declare(split, schema | added)

    def _classes(self) -> tuple[list[str], list[int]]:
        """Their names, and the class of each spelling."""
        if listed := self._source.path_classes:
            return list(listed), [self._listed.find(each) or 0 for each in self._numbers]
        classes = classes_of(self._counts.values(), _CURE)
        for note in merges(classes, "labels"):
            self._scan.warn(note)
        names = in_order(set(classes.values()))
        numbers = {name: number for number, name in enumerate(names)}
        return names, [numbers[classes[each]] for each in self._numbers]


def _table_name(where: str) -> str:
    """From a row's name, as in `reviews.csv line 7`."""
    return where.rsplit(" ", 2)[0]
