"""Checks the rows of a text source, and hands them to the scan in batches."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from datakiln.core.errors import some
from datakiln.core.schema import UNLABELLED, Batch, Schema, label_field, text_field
from datakiln.core.system.decoding import IF_MISREAD
from datakiln.core.system.walk import Listing, class_of
from datakiln.sources.base import Scan, add_good_rows
from datakiln.sources.tables import folder
from datakiln.sources.tables.cells import GROUP, Request
from datakiln.sources.tables.labels import Labels
from datakiln.sources.tables.paths import TableFile
from datakiln.sources.tables.rows import NamedRow, Texts, batches, read_tables

_REQUIRED = {"text": "text", "text_pair": "text_pair", GROUP: "_group"}
"""The scanned column of each option whose cells must not be empty."""


class TextCollector:
    def __init__(
        self,
        scan: Scan,
        fields: list[str],
        kept: Mapping[str, str],
        labels: Labels | None,
        compose: bool,
    ) -> None:
        """`kept` gives the field of each option in `keep`."""
        self._scan, self._fields, self._kept, self._labels = scan, fields, kept, labels
        self._texts = Texts(compose)
        self._name_column = "_where"
        self._ignored: collections.Counter[str] = collections.Counter()

    def read_tables(self, split: str, files: Sequence[TableFile], request: Request) -> None:
        for file, table, rows in read_tables(self._scan, files, request):
            if self._labels and "label" in table.class_names:
                self._labels.adopt(table.class_names["label"], file.shown)
            self._add(split, rows, list(request.columns))

    def read_folder(
        self, split: str, listing: Listing, prefix: str, labelled: bool, encoding: str | None
    ) -> None:
        self._name_column = "path"
        texts = folder.texts_in(listing, labelled)
        others = sorted(listing.files.keys() - set(texts))
        guessed: list[str] = []
        rows = (
            (prefix + n, cells) for n, cells in folder.read(listing, labelled, encoding, guessed)
        )
        self._add(split, rows, ["text", "label"] if labelled else ["text"])
        self._ignored.update(clutter=len(listing.clutter), not_text=len(others))
        if others := [name for name in others if not folder.is_about(name)]:
            self._scan.warn(f"Files in {split} that are not .txt were left out: {some(others)}.")
        used = set(map(class_of, texts))
        empty = [top for top in listing.top_folders if class_of(f"{top}/") not in used]
        if labelled and empty:
            self._scan.warn(
                f"These folders in {split} hold no texts, and so give no class: {some(empty)}. "
                "To fix the classes and their numbers, set `class_names`."
            )
        if guessed:
            self._scan.warn(
                f"The encoding of these files in {split} was guessed: {some(guessed, 5)}. "
                + IF_MISREAD
            )

    def finish(self) -> None:
        """Settle the classes, which are the same in every split, and declare the schema."""
        schema: Schema = dict.fromkeys(self._fields, text_field())
        if self._labels:
            names, classes, notes = self._labels.settle()
            schema["label"] = label_field(names)
            for split in self._scan.splits:
                self._scan.relabel(split, classes)
            for note in notes:
                self._scan.warn(note)
        schema |= dict.fromkeys(self._kept.values(), text_field("identifier"))
        if self._name_column == "path":
            schema["path"] = text_field("identifier")
            self._scan.describe(ignored=dict(self._ignored))
        for split in self._scan.splits:
            self._scan.declare(split, schema)
        for note in self._texts.notes():
            self._scan.warn(note)

    def _add(self, split: str, rows: Iterable[NamedRow], options: list[str]) -> None:
        """Add or reject each row."""
        for where, cells in batches(rows, lambda *bad: self._scan.reject(split, *bad)):
            found = dict(zip(options, map(list, zip(*cells, strict=True)), strict=True))
            faults: dict[int, str] = {}
            batch = self._convert(found, where, faults)
            batch = add_good_rows(self._scan, split, batch, where, faults)
            if self._labels:
                self._labels.count(split, np.asarray(batch["label"]).tolist())

    def _convert(
        self, found: dict[str, list[str]], where: list[str], faults: dict[int, str]
    ) -> Batch:
        batch: Batch = {}
        for option, name in (_REQUIRED | dict(self._kept)).items():
            if option not in found:
                continue
            shown = name.lstrip("_")
            if option in _REQUIRED:
                for row, text in enumerate(found[option]):
                    if not text or text.isspace():
                        faults.setdefault(row, f"the {shown} is empty")
            batch[name] = self._texts.tidy(found[option], shown, where, faults)
        if "_group" in batch:
            batch["_group"] = [group.strip() for group in batch["_group"]]
        if self._labels and "label" in found:
            batch["label"] = np.array(self._labels.numbers(found["label"], faults), np.int64)
        elif self._labels:
            batch["label"] = np.full(len(where), UNLABELLED, np.int64)
        return batch | {self._name_column: where}
