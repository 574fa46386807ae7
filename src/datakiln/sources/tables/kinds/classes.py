"""One class for each sample, or several."""

import ast
import contextlib
import dataclasses
import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import UNLABELLED, Array, Batch, Field, label_field
from datakiln.sources.tables.cells import as_text
from datakiln.sources.tables.kinds.base import Reader, Rows
from datakiln.sources.tables.kinds.plain import distinct
from datakiln.sources.tables.labels import Labels

_LONGEST_LIST = 100_000
"""In characters."""
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class Label:
    """Numbers a part's labels by their distinct spellings."""

    def __init__(self, name: str, labels: Labels) -> None:
        self.name, self.labels = name, labels
        self.notes: list[str] = []
        self._classes: Array = np.zeros(0, np.int64)

    def learn(self, texts: Any, faults: dict[int, str], first: int) -> Array:
        """Provisional numbers. `faults` are by position, in which these texts start at `first`."""
        spellings, codes = distinct(texts)
        found = list(map(self.labels.number, spellings))
        for at in np.flatnonzero(np.array([isinstance(each, str) for each in found], bool)[codes]):
            faults.setdefault(first + int(at), str(found[codes[at]]))
        numbers = [UNLABELLED if isinstance(each, str) else each for each in found]
        return np.array(numbers, np.int32)[codes]

    def count(self, split: str, numbers: Array) -> None:
        counts = np.bincount(numbers - UNLABELLED)
        self.labels.count(split, {n + UNLABELLED: c for n, c in enumerate(counts.tolist()) if c})

    def settle(self) -> Field:
        names, classes, self.notes = self.labels.settle()
        self._classes = np.append(classes, UNLABELLED)  # so that -1 indexes to itself
        return label_field(names)

    def convert(self, numbers: Array) -> Array:
        return self._classes[numbers]


class LabelList(Reader):
    def __init__(self, name: str, labels: Labels, separator: str | None, named: bool) -> None:
        """With `named`, the config lists the classes, so that no cell can be misread."""
        super().__init__(name)
        self.labels, self._separator = labels, separator
        self._single, self._named = Label(name, labels), named
        self._words: dict[str, None] = {}
        self._divided = separator is not None
        self._flags: str | None = None
        """A cell that looks like a 0 or 1 for each class."""

    def learn(self, cells: list[str | list[str]], rows: Rows) -> list[list[int]]:
        given = [cell if isinstance(cell, str) else tuple(cell) for cell in cells]
        known = {cell: self._numbers(cell) for cell in dict.fromkeys(given)}
        lists = []
        for row, cell in enumerate(given):
            if isinstance(numbers := known[cell], str):
                rows.faults.setdefault(row, numbers)
            lists.append([] if isinstance(numbers, str) or row in rows.faults else numbers)
        self.labels.count(rows.split, [number for numbers in lists for number in numbers])
        return lists

    def _numbers(self, cell: str | tuple[str, ...]) -> list[int] | str:
        """A cell's provisional numbers, or the reason why it has none."""
        if len(cell) > _LONGEST_LIST:
            return f"the {self.name} has over {_LONGEST_LIST:,} characters"
        labels, numbers = self._split(cell), []
        if len(labels) > 2 and set(labels) <= {"0", "1", "0.0", "1.0", "0.", "1."}:
            self._flags = self._flags or str(labels[:12])
        for label in labels:
            if isinstance(number := self.labels.number(label), str):
                return number
            numbers.append(number)
        return numbers

    def _split(self, cell: str | tuple[str, ...]) -> list[str]:
        if not isinstance(cell, str):
            labels, self._divided = list(cell), True
        elif (items := _as_list(cell := cell.strip())) is not None:
            labels, self._divided = items, True
        elif self._separator:
            labels = cell.split(self._separator)
        else:
            labels = re.split("[,;|]", cell)
            self._divided |= len(labels) > 1
            if " " in cell and len(self._words) < 3:
                self._words[repr(cell[:40])] = None
        return [label.strip() for label in labels if label.strip()]

    def settle(self) -> Field:
        if self._flags and not self._named:
            raise KilnError(
                f"the {self.name} {self._flags} looks like a 0 or 1 for each class. List the "
                "classes that apply instead, or give it the kind uint8. If 0 and 1 are the "
                "classes, list them in `class_names`."
            )
        if self._words and not self._divided and not self._named:
            raise KilnError(
                f"no {self.name} has more than one class, unless spaces divide them, as they may "
                f'in {next(iter(self._words))}. Set `separator: " "` if they do, and '
                '`separator: ","` if not.'
            )
        return dataclasses.replace(self._single.settle(), shape=(None,))

    def convert(self, learned: list[list[int]], rows: Rows) -> Batch:
        found = (set(self._single.convert(np.array(each, np.int64)).tolist()) for each in learned)
        return {self.name: [np.array(sorted(each - {UNLABELLED}), np.int64) for each in found]}

    def notes(self) -> Iterable[str]:
        return self._single.notes


def _as_list(cell: str) -> list[str] | None:
    """The items of a list as JSON, Python or NumPy print it; None for any other cell."""
    if cell[:1] + cell[-1:] not in ("[]", "()"):
        return None
    inner = cell[1:-1]
    if re.fullmatch(r"[-\d.,\s]*", inner):
        return inner.replace(",", " ").split()
    with contextlib.suppress(ValueError, RecursionError):
        return [as_text(item) for item in json.loads(cell)]
    if re.fullmatch(r"[,\s]*", _QUOTED.sub("", inner)):
        with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(item) for item in _QUOTED.findall(inner)]
    return inner.split(",") if cell[0] == "[" else None
