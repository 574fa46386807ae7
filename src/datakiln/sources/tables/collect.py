"""Hands the texts of folders to the scan in batches."""

import collections
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import abridge
from datakiln.core.schema import UNLABELLED, Batch, label_field, text_field
from datakiln.core.system.charsets import IF_MISREAD, UNDECODED
from datakiln.core.system.walk import Listing, class_of
from datakiln.sources.base import Scan, add_good_rows
from datakiln.sources.tables import folder
from datakiln.sources.tables.cells import undecoded
from datakiln.sources.tables.labels import Labels

_BATCH_ROWS, _BATCH_CHARACTERS = 10_000, 4 << 20


class TextCollector:
    def __init__(self, scan: Scan, labels: Labels | None, compose: bool) -> None:
        self._scan, self._labels, self._compose = scan, labels, compose
        self._ignored: collections.Counter[str] = collections.Counter()

    def read_folder(
        self, split: str, listing: Listing, prefix: str, labelled: bool, encoding: str | None
    ) -> None:
        texts = folder.texts_in(listing, labelled)
        others = sorted(listing.files.keys() - set(texts))
        guessed: list[str] = []
        rows = self._readable(split, prefix, folder.read(listing, labelled, encoding, guessed))
        for batch in columns.batched(
            rows, lambda row: len(row[1][0]), _BATCH_ROWS, _BATCH_CHARACTERS
        ):
            self._add(split, batch, labelled)
        self._ignored.update(clutter=len(listing.clutter), not_text=len(others))
        if others := [name for name in others if not folder.is_about(name)]:
            self._scan.warn(f"Files in {split} that are not .txt were left out: {abridge(others)}.")
        used = set(map(class_of, texts))
        empty = [top for top in listing.top_folders if class_of(f"{top}/") not in used]
        if labelled and empty:
            self._scan.warn(
                f"These folders in {split} hold no texts, and so give no class: {abridge(empty)}. "
                "To fix the classes and their numbers, set `class_names`."
            )
        if guessed:
            self._scan.warn(
                f"The encoding of these files in {split} was guessed: {abridge(guessed, 5)}. "
                + IF_MISREAD
            )

    def finish(self) -> None:
        """Settle the classes, which are the same in every split, and declare the schema."""
        schema = {"text": text_field()}
        if self._labels:
            self._labels.are_folders = True
            names, classes, notes = self._labels.settle()
            schema["label"] = label_field(names)
            for split in self._scan.splits:
                self._scan.relabel(split, classes)
            for note in notes:
                self._scan.warn(note)
        schema["path"] = text_field("identifier")
        self._scan.describe(ignored=dict(self._ignored))
        for split in self._scan.splits:
            self._scan.declare(split, schema)

    def _name(self, split: str, path: str) -> str:
        return f"{split}/{path}" if len(self._scan.splits) > 1 else path

    def _readable(
        self, split: str, prefix: str, files: Iterable[tuple[str, list[str] | str]]
    ) -> Iterator[tuple[str, list[str]]]:
        for name, cells in files:
            if isinstance(cells, str):
                self._scan.reject(split, self._name(split, prefix + name), cells)
            else:
                yield prefix + name, cells

    def _add(self, split: str, files: list[tuple[str, list[str]]], labelled: bool) -> None:
        texts, faults = [cells[0] for _, cells in files], {}
        for row, text in enumerate(texts):
            if not text or text.isspace():
                faults[row] = "the text is empty"
            elif not text.isascii() and UNDECODED.search(text):
                faults[row] = undecoded("text")
            elif self._compose:
                texts[row] = unicodedata.normalize("NFC", text)
        names = [self._name(split, path) for path, _ in files]
        batch: Batch = {"text": texts, "path": [path for path, _ in files]}
        if len(self._scan.splits) > 1:
            batch["_where"] = names
        if self._labels:
            given = [cells[1] for _, cells in files] if labelled else None
            numbers = self._labels.numbers(given, faults) if given else [UNLABELLED] * len(files)
            batch["label"] = np.array(numbers, np.int64)
        batch = add_good_rows(self._scan, split, batch, names, faults)
        if self._labels:
            self._labels.count(split, np.asarray(batch["label"]).tolist())
