"""One class for each sample, or several."""

import ast
import contextlib
import dataclasses
import json
import re
import warnings
from collections.abc import Iterable

import numpy as np

from datakiln.core.schema import UNLABELLED, Array, Batch, Column, Field, label_field
from datakiln.sources.tables.cells import as_text
from datakiln.sources.tables.kinds.base import Part, Reader
from datakiln.sources.tables.labels import Labels

_LONGEST_LIST = 100_000
"""In characters."""
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


class Label(Reader):
    def __init__(self, name: str, labels: Labels) -> None:
        super().__init__(name)
        self.labels = labels
        self._notes: list[str] = []
        self._classes: Array = np.zeros(0, np.int64)

    def learn(self, cells: list[str], part: Part) -> list[int] | list[list[int]]:
        numbers = self.labels.numbers(cells, part.faults)
        self.labels.count(part.split, [n for k, n in enumerate(numbers) if k not in part.faults])
        return numbers

    def settle(self) -> Field:
        names, classes, self._notes = self.labels.settle()
        self._classes = np.append(classes, UNLABELLED)  # so that -1 indexes to itself
        return label_field(names)

    def convert(self, learned: list[int] | list[list[int]], part: Part) -> Batch:
        return {self.name: self._classes[learned]}

    def absent(self, rows: int) -> Column:
        return np.full(rows, UNLABELLED, np.int64)

    def notes(self) -> Iterable[str]:
        return self._notes


class LabelList(Label):
    """Its scanned values are the bytes of the class numbers, which `unpack` turns into arrays."""

    def __init__(self, name: str, labels: Labels, separator: str | None) -> None:
        super().__init__(name, labels)
        self._separator = separator
        self._words: dict[str, None] = {}
        self._divided = separator is not None
        self._flags: str | None = None
        """A cell that looks like a 0 or 1 for each class."""

    def learn(self, cells: list[str], part: Part) -> list[list[int]]:
        known = {cell: self._numbers(cell) for cell in dict.fromkeys(cells)}
        lists = []
        for row, cell in enumerate(cells):
            if isinstance(numbers := known[cell], str):
                part.faults.setdefault(row, numbers)
            lists.append([] if isinstance(numbers, str) or row in part.faults else numbers)
        self.labels.count(part.split, [number for numbers in lists for number in numbers])
        return lists

    def _numbers(self, cell: str) -> list[int] | str:
        """A cell's provisional numbers, or the reason why it has none."""
        if len(cell) > _LONGEST_LIST:
            return f"the {self.name} has over {_LONGEST_LIST:,} characters"
        labels, numbers = self._split(cell.strip()), []
        if len(labels) > 2 and set(labels) <= {"0", "1", "0.0", "1.0", "0.", "1."}:
            self._flags = self._flags or cell[:40]
        for label in labels:
            if isinstance(number := self.labels.number(label), str):
                return number
            numbers.append(number)
        return numbers

    def _split(self, cell: str) -> list[str]:
        if (labels := _as_list(cell)) is not None:
            self._divided = True
        elif self._separator:
            labels = cell.split(self._separator)
        else:
            labels = re.split("[,;|]", cell)
            self._divided |= len(labels) > 1
            if " " in cell and len(self._words) < 3:
                self._words[repr(cell[:40])] = None
        return [label.strip() for label in labels if label.strip()]

    def settle(self) -> Field:
        return dataclasses.replace(super().settle(), shape=(None,))

    def convert(self, learned: list[int] | list[list[int]], part: Part) -> Batch:
        classes = self._classes.tolist()
        found = ({classes[n] for n in numbers} - {UNLABELLED} for numbers in learned)  # type: ignore[union-attr]
        return {self.name: [np.array(sorted(each), "<i8").tobytes() for each in found]}

    def absent(self, rows: int) -> Column:
        return [b""] * rows

    def notes(self) -> Iterable[str]:
        yield from self._notes
        if self._flags:
            yield (
                f"The {self.name} {self._flags!r} looks like a 0 or 1 for each class, and was read "
                "as a list of the classes 0 and 1. List the classes that apply instead."
            )
        if self._words and not self._divided:
            yield (
                f"No {self.name} has more than one class. If spaces divide them, as they may in "
                f'{next(iter(self._words))}, set `separator: " "`.'
            )


def unpack(column: Column) -> list[Array]:
    return [np.frombuffer(value, "<i8") for value in column]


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
