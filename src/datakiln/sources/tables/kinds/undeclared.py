"""Columns that the config gives no kind. They keep the type that their file stores."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core import arrow
from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import UNLABELLED, Field, Json, label_field, text_field
from datakiln.sources.tables.kinds.base import Cells, Converter, Seen, Settled, example
from datakiln.sources.tables.kinds.numbers import Number, needed_marks, sorts_in
from datakiln.sources.tables.kinds.plain import Text, is_binary
from datakiln.sources.tables.kinds.spellings import EXACT_IN_FLOATS, EXACT_IN_INTS, LONGEST, sort_of

TEXT = "text"
"""The choice for a column that some file has as text."""

_FILE_NAME = re.compile(
    r"[^:\n]{1,200}\.(?:(?P<image>jpe?g|png|webp|tiff?|bmp)|(?P<audio>wav|flac|ogg|mp3))", re.I
)
_PROBED = 20


class Undeclared(Number):
    """Cells of CSV are numbers where all are, and nothing is lost by that. `007` is text."""

    def __init__(self, name: str, given: str | None, text: Text, choice: str | None = None) -> None:
        super().__init__(name, "float64", given, choice)
        self._text = text
        self.facts |= {"types": [], "gaps": False, "large": False, "first": ""}

    @property
    def takes_floats(self) -> bool:
        return super().takes_floats and "str" not in self.facts["types"]

    def convert(self, values: Any, cells: Cells) -> Any:
        is_cell = cells.delimiter is not None
        if self.choice == TEXT or (is_cell and "str" in self.facts["types"]):
            return self._as_text(values, cells)
        if is_cell and values.type == pa.float64():
            self.facts["sorts"]["."] += len(values)
            return values
        if is_cell:
            return self._of_cells(values, cells)
        self.facts["gaps"] |= bool(values.null_count)
        if values.type == pa.null():
            return values
        if pa.types.is_decimal(values.type) and values.type.precision <= EXACT_IN_FLOATS:
            values = values.cast(pa.string()).cast(pa.float64())  # which rounds rightly
        if is_binary(values.type):
            self._note("bytes")
            return values.cast(pa.binary())
        if not arrow.is_number(values.type):
            return self._as_text(values, cells)
        self._note(arrow.numbers(values).dtype.name)
        if pa.types.is_integer(values.type) and values.type.bit_width == 64:
            ends = pc.min_max(values).as_py().values()
            self.facts["large"] |= any(abs(end or 0) > 2**53 for end in ends)
        return values

    def _of_cells(self, texts: Any, cells: Cells) -> Any:
        first = [] if self.facts["types"] else [sort_of(cell.strip()) for cell in _starts(texts)]
        if first.count("text") > len(first) / 2:
            return self._as_text(texts, cells)
        numbers, unread = self._tally.read(texts, cells)
        facts = self.facts
        if facts["sorts"]["text"] or facts["padded"] or facts["digits"] > EXACT_IN_INTS:
            return self._as_text(texts, cells)
        if unread is not None and _overflows(numbers, texts):
            return self._as_text(texts, cells)
        facts["gaps"] |= bool(numbers.null_count)
        facts["large"] |= facts["digits"] > EXACT_IN_FLOATS
        if numbers.null_count == len(numbers):
            if arrow.row_sizes(texts).any():
                self._note("missing")
            return pa.nulls(len(numbers))
        self._note(arrow.numbers(numbers).dtype.name)
        return numbers

    def _as_text(self, values: Any, cells: Cells) -> Any:
        texts = self._text.convert(values, cells)
        self._note("str")
        if len(texts) and not self.facts["first"]:
            self.facts["first"] = _starts(texts.slice(0, 1))[0].strip()
        return texts

    def _note(self, kind: str) -> None:
        if kind not in self.facts["types"]:
            self.facts["types"].append(kind)

    def dtype(self, seen: Sequence[Seen]) -> str:
        """The type that holds the values of all files."""
        types = {kind for each in seen for kind in each.facts["types"]} - {"missing"}
        if not types or "str" in types or self._odd_mark(seen):
            return "str"
        if len(types) > 1 and types & {"bool", "bytes"}:
            return "str"
        if types == {"bytes"}:
            return "bytes"
        dtype = np.result_type(*types)
        if dtype.kind != "f" and any(each.facts["gaps"] for each in seen):
            dtype = np.dtype("float64")
        rounds = dtype.kind == "f" and any(each.facts["large"] for each in seen)
        return "str" if rounds else dtype.name

    def _odd_mark(self, seen: Sequence[Seen]) -> str | None:
        """The decimal mark of the cells that the others' mark cannot read."""
        marks = needed_marks(seen)
        usual = self._given or next(iter(marks), None)
        return next((mark for mark in marks if mark != usual), None)

    def marks(self, seen: Sequence[Seen]) -> list[str]:
        return [] if self.dtype(seen) == "str" else needed_marks(seen)

    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        dtype = self.dtype(seen)
        if dtype == "str":
            return Settled(text_field(), TEXT, self._notes(seen))
        if dtype == "bytes":
            return Settled(Field("bytes", "bytes"))
        return super().settle(seen, marks)._replace(field=Field("tensor", dtype))

    def fits(self, facts: Json, choice: str | None) -> bool:
        return set(facts["types"]) <= {"str"} if choice == TEXT else super().fits(facts, choice)

    def _notes(self, seen: Sequence[Seen]) -> list[str]:
        notes = []
        if match := _FILE_NAME.fullmatch(seen[0].facts["first"]):
            notes.append(
                f"{self.name} is text, though cells such as {match[0]!r} look like names of files. "
                f"To read those, set `columns`, as in `{match.lastgroup}: {{from: {self.name}, "
                f"kind: {match.lastgroup}, root: <their folder>}}`."
            )
        sorts = sorts_in(seen)
        odd = "text" if sorts["text"] else self._odd_mark(seen)
        if odd and (odd != "text" or sorts[odd] < (sorts.total() - sorts["missing"]) / 2):
            notes.append(
                f"{self.name} is text because of cells such as {example(seen, odd)}, though most "
                "are numbers. To choose its kind, set `columns`."
            )
        return notes


def _starts(texts: Any) -> list[str]:
    return list(pc.utf8_slice_codeunits(texts.slice(0, _PROBED), 0, LONGEST + 1).to_pylist())


def _overflows(numbers: Any, texts: Any) -> bool:
    """Whether a cell such as `12e4567` became infinite."""
    rows = np.flatnonzero(np.isinf(arrow.numbers(numbers)) & ~arrow.nulls(numbers))
    return any("inf" not in cell.lower() for cell in texts.take(arrow.from_numpy(rows)).to_pylist())


class StoredClasses(Converter):
    """Class numbers whose names the file stores, as Hugging Face's Parquet does."""

    def __init__(self, name: str, class_names: list[str]) -> None:
        super().__init__(name)
        self.facts["class_names"] = class_names

    def convert(self, values: Any, cells: Cells) -> Any:
        numbers = arrow.numbers(values.cast(pa.int64()).fill_null(UNLABELLED))
        known = (numbers >= UNLABELLED) & (numbers < len(self.facts["class_names"]))
        for at in np.flatnonzero(~known).tolist():
            self.fault(cells, at, str(numbers[at]), "is the number of no class that the file names")
        return arrow.from_numpy(numbers)

    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        names = self.facts["class_names"]
        for where, facts in seen:
            if facts.get("class_names") != names:
                raise KilnError(
                    f"{where.rsplit(' ', 2)[0]} does not call the classes of {self.name} "
                    f"{abridge(names)}, as another file does. Give it the kind `label` in "
                    f"`columns`."
                )
        return Settled(label_field(names))
