"""Checks the rows of a text source, and hands them to the scan in batches."""

import collections
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, some
from datakiln.core.schema import UNLABELLED, Batch, label_field, text_field
from datakiln.core.system.decoding import UNDECODED
from datakiln.core.system.walk import walk
from datakiln.sources.base import Scan
from datakiln.sources.tables import folder
from datakiln.sources.tables.cells import GROUP, Request
from datakiln.sources.tables.files import open_table
from datakiln.sources.tables.labels import Labels

_BATCH_ROWS = 10_000
_BATCH_CHARACTERS = 4 << 20

_Rows = Iterable[tuple[str, list[Any] | str]]
"""Each row's name, with its cells or the reason why it has none."""


class Collector:
    def __init__(self, scan: Scan, fields: list[str], labels: Labels | None, compose: bool) -> None:
        self._scan, self._fields, self._labels, self._compose = scan, fields, labels, compose
        self._name_column = "_where"
        self._composed: list[str] = []
        self._unbroken: list[str] = []
        self._ignored: collections.Counter[str] = collections.Counter()

    def read_table(self, split: str, path: str, shown: str, request: Request) -> None:
        with open_table(path, request) as table:
            for note in table.notes:
                self._scan.warn(f"{shown} {note}")
            if table.class_names and self._labels:
                self._labels.adopt(table.class_names, shown)
            prefix = f"{shown} {table.unit} "
            rows = ((f"{prefix}{number}", cells) for number, cells in table.rows)
            names = ["_group" if option == GROUP else option for option in request.columns]
            if not self._add(split, rows, names):
                raise KilnError(f"{path} has no rows below its header.")

    def read_folder(self, split: str, path: str, labelled: bool, encoding: str | None) -> None:
        self._name_column = "path"
        listing = walk(path, self._scan.folders)
        others = [name for name in listing.files if not folder.is_text(name)]
        if len(others) == len(listing.files):
            found = f", only {some(others, 3)}. For a table, give its own path" if others else ""
            raise KilnError(f"{path} holds no .txt files{found}.")
        guessed: list[str] = []
        rows = folder.read(listing, labelled, encoding, guessed)
        self._add(split, rows, ["text", "label"] if labelled else ["text"])
        self._ignored.update(clutter=len(listing.clutter), not_text=len(others))
        if others:
            self._scan.warn(f"Files in {split} that are not .txt were left out: {some(others)}.")
        if guessed:
            self._scan.warn(
                f"The encoding of these files in {split} was guessed: {some(guessed, 5)}. "
                "If that is wrong, set `encoding`."
            )

    def finish(self) -> None:
        """Settle the classes, which are the same in every split, and declare the schema."""
        schema = dict.fromkeys(self._fields, text_field())
        if self._labels:
            names, classes, notes = self._labels.settle()
            schema["label"] = label_field(names)
            for split in self._scan.splits:
                self._scan.relabel(split, classes)
            for note in notes:
                self._scan.warn(note)
        if self._name_column == "path":
            schema["path"] = text_field("identifier")
            self._scan.describe(ignored=dict(self._ignored))
        for split in self._scan.splits:
            self._scan.declare(split, schema)
        if self._unbroken:
            self._scan.warn(
                f"Only no-break spaces divide the words in {some(self._unbroken, 3)}. They are "
                "kept, and some tokenizers do not take them for spaces."
            )
        if self._composed:
            self._scan.warn(
                f"Separate accents were joined to their letters in {some(self._composed, 3)}. "
                "`compose: false` keeps them apart."
            )

    def _add(self, split: str, rows: _Rows, names: list[str]) -> int:
        """Add or reject each row, and count them."""
        label = names.index("label") if "label" in names else None
        texts = [(at, name) for at, name in enumerate(names) if name != "label"]
        batch: list[list[Any]] = []
        seen = characters = 0
        for where, cells in rows:
            seen += 1
            if isinstance(cells, str):
                self._scan.reject(split, where, cells)
                continue
            if fault := self._tidy(where, cells, texts, label):
                self._scan.reject(split, where, fault)
                continue
            characters += len(cells[0]) + len(cells[len(self._fields) - 1])
            cells.append(where)
            batch.append(cells)
            if len(batch) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
                self._flush(split, batch, names)
                batch, characters = [], 0
        if batch:
            self._flush(split, batch, names)
        return seen

    def _tidy(
        self, where: str, cells: list[Any], texts: list[tuple[int, str]], label: int | None
    ) -> str:
        """Put a row's cells in their final form, or say what is wrong with it."""
        for at, name in texts:
            text = cells[at]
            if not text or text.isspace():
                return f"the {name.lstrip('_')} is empty"
            if text.isascii():
                continue
            if UNDECODED.search(text):
                return f"the {name.lstrip('_')} has bytes that are no characters. Check `encoding`"
            if " " not in text and text.count("\xa0") > 1:
                self._unbroken.append(where)
            if self._compose and not unicodedata.is_normalized("NFC", text):
                cells[at] = unicodedata.normalize("NFC", text)
                self._composed.append(where)
        if self._labels and label is not None:
            number = cells[label] = self._labels.number(cells[label])
            if isinstance(number, str):
                return number
        return ""

    def _flush(self, split: str, rows: list[list[Any]], names: list[str]) -> None:
        columns = map(list, zip(*rows, strict=True))
        batch: Batch = dict(zip([*names, self._name_column], columns, strict=True))
        if self._labels:
            numbers = list(batch.get("label", [UNLABELLED] * len(rows)))
            self._labels.count(split, numbers)
            batch["label"] = np.array(numbers, np.int64)
        if "_group" in batch:
            batch["_group"] = [group.strip() for group in batch["_group"]]
        self._scan.add(split, batch)
