"""Numbers, with a decimal point or a decimal comma."""

import collections
import dataclasses
import decimal
import functools
import re
from collections.abc import Iterable

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Column, Field
from datakiln.sources.tables.kinds.base import Part, Reader

_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?"})
_SPACES = " '\u2019\xa0\u202f\u2009"
"""What may stand between thousands, whichever the decimal mark is."""
_FILE_NAME = re.compile(
    r"[^:\n]{1,200}\.(?:(?P<image>jpe?g|png|webp|tiff?|bmp)|(?P<audio>wav|flac|ogg|mp3))", re.I
)
_OTHER = {".": ",", ",": "."}
_SPELLINGS = {
    mark: re.compile(
        rf"[-+\u2212]?((?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+|\d*)"
        rf"([{mark}]\d*)?(e[-+]?\d{{1,4}})?|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in _OTHER.items()
}
_AS_PYTHON = {
    mark: str.maketrans(dict.fromkeys(other + _SPACES) | {mark: ".", "\u2212": "-"})
    for mark, other in _OTHER.items()
}
_NOT_PLAIN = re.compile(r"[^-+.eE0-9]")
_ONES = str.maketrans("0123456789", "1" * 10)
_LONGEST = 400
_EXACT_IN_FLOATS, _EXACT_IN_INTS = 15, 18
"""How many digits a float64 and an int64 always hold."""


@dataclasses.dataclass
class Marks:
    """What a table's columns of numbers say of its decimal mark."""

    given: str | None
    columns: list["Number"] = dataclasses.field(default_factory=list)

    def shown(self) -> set[str]:
        return {mark for column in self.columns for mark in column.marks()}


@functools.lru_cache(4096)
def _sort_of(cell: str) -> str:
    """`.` or `,` for a number that needs that mark, and `.?` or `,?` if it may divide thousands."""
    if len(cell) > _LONGEST:
        return "text"
    if cell.lower() in _MISSING:
        return "missing"
    fits = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
    if len(fits) < 2:
        return fits[0] if fits else "text"
    if "." in cell or "," in cell:
        return ".?" if "." in cell else ",?"
    return "real" if re.search("[ei]", cell, re.IGNORECASE) else "whole"


def _shapes(cells: list[str]) -> list[str]:
    """The cells with a 1 for each digit but a leading 0. A column has few different ones."""
    joined = "\n" + "\n".join(cells)
    if joined.count("\n") != len(cells):
        return _shapes([cell.replace("\n", "\r") for cell in cells])
    for sign in ("", "-", "+", "\u2212"):
        joined = joined.replace(f"\n{sign}0", f"\n{sign}\x01")
    return joined.translate(_ONES).replace("\x01", "0").split("\n")[1:]


class Number(Reader):
    def __init__(self, name: str, dtype: str, marks: Marks) -> None:
        super().__init__(name)
        self._dtype, self._marks, self._mark = dtype, marks, "."
        self._sorts: collections.Counter[str] = collections.Counter()
        self._examples: dict[str, str] = {}
        self._digits = 0
        self._padded = self._semicolons = False
        marks.columns.append(self)

    def learn(self, cells: list[str], part: Part) -> list[str]:
        shapes = _shapes(list(map(str.strip, cells)))
        self._semicolons |= part.delimiter == ";"
        for shape, count in collections.Counter(shapes).items():
            sort = _sort_of(shape[: _LONGEST + 1])
            if sort == ".?" and part.delimiter is None:
                sort = "."
            self._sorts[sort] += count
            if sort not in self._examples:
                row = shapes.index(shape)
                self._examples[sort] = f"{cells[row][:40]!r} in {part.where[row]}"
            if sort == "whole":
                self._digits = max(self._digits, sum(map(str.isdigit, shape)))
                self._padded |= shape.startswith("01")
        return cells

    def marks(self) -> list[str]:
        """The decimal marks that some cell needs, the commonest first."""
        found = [mark for mark in _OTHER if self._sorts[mark]]
        return sorted(found, key=lambda mark: -self._sorts[mark])

    def settle(self) -> Field:
        self._mark = self._marks.given or self._choose_mark()
        return Field("tensor", self._dtype)

    def _choose_mark(self) -> str:
        own, open_to_doubt = self.marks(), [sort for sort in (",?", ".?") if self._sorts[sort]]
        if not open_to_doubt or len(own) == 1:
            return own[0] if own else "."
        if own and open_to_doubt == [f"{own[0]}?"]:
            return own[0]
        elsewhere = self._marks.shown()
        if len(elsewhere) == 1:
            return elsewhere.pop()
        if not elsewhere and open_to_doubt == [".?"] and not self._semicolons:
            return "."
        raise KilnError(
            f"the {self.name} {self._examples[open_to_doubt[0]]} may have three decimals, or be "
            'in the thousands. Set `decimal: "."` or `decimal: ","`.'
        )

    def convert(self, learned: list[str], part: Part) -> Batch:
        values = self._all_at_once(learned)
        if values is None:
            values = np.zeros(len(learned), self._dtype)
            for row, cell in enumerate(learned):
                if isinstance(value := self._value(cell.strip()), str):
                    self.fault(part, row, cell, value)
                else:
                    values[row] = value
        return {self.name: values}

    def _all_at_once(self, cells: list[str]) -> Array | None:
        """The values, if each cell is empty or as Python writes a number, and fits."""
        if self._mark != "." or _NOT_PLAIN.search("".join(cells)):
            return None
        try:
            if not self._dtype.startswith("float"):
                return np.array(list(map(int, cells)), self._dtype)
            filled = [cell or "nan" for cell in cells] if "" in cells else cells
            with np.errstate(over="ignore"):
                values = np.fromiter(map(float, filled), float, len(cells)).astype(self._dtype)
        except (ValueError, OverflowError):
            return None
        return None if np.isinf(values).any() else values

    def _value(self, cell: str) -> float | str:
        """A cell's number, or what is wrong with it."""
        floats = self._dtype.startswith("float")
        if len(cell) <= _LONGEST and cell.lower() in _MISSING:
            return np.nan if floats else "is no number, which only a float can stand for"
        if len(cell) > _LONGEST or not _SPELLINGS[self._mark].fullmatch(cell):
            other = _sort_of(cell[: _LONGEST + 1]) == _OTHER[self._mark]
            return f"is no number with the decimal mark {self._mark!r}" if other else "is no number"
        plain = cell.translate(_AS_PYTHON[self._mark])
        low, high = _limits(self._dtype)
        if floats:
            fits = low <= float(plain) <= high or "inf" in plain.lower()
            return float(plain) if fits else f"does not fit in {self._dtype}"
        exact = decimal.Decimal(plain)
        if not low <= exact <= high:
            return f"does not fit in {self._dtype}"
        return int(exact) if exact == int(exact) else "is no whole number"

    def absent(self, rows: int) -> Column:
        return np.full(rows, np.nan, self._dtype)

    def notes(self) -> Iterable[str]:
        if self._mark == "," and not self._marks.given and not self._semicolons:
            yield f"Commas in {self.name} were read as decimal marks. `decimal` settles that."


@functools.cache
def _limits(dtype: str) -> tuple[float, float]:
    if dtype.startswith("float"):
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


class NumberOrText(Number):
    """Numbers where all cells are, and nothing is lost by that. `007` and long ids are text."""

    def __init__(self, name: str, marks: Marks, text: Reader) -> None:
        super().__init__(name, "float64", marks)
        self._text = text
        self._first = ""

    def learn(self, cells: list[str], part: Part) -> list[str]:
        self._first = self._first or cells[0].strip()
        surely_text = self._sorts["text"] > max(100, self._sorts.total() / 2)
        return cells if surely_text else super().learn(cells, part)

    @property
    def _whole(self) -> bool:
        return self._sorts["whole"] == self._sorts.total()

    @functools.cached_property
    def _is_text(self) -> bool:
        exact = _EXACT_IN_INTS if self._whole else _EXACT_IN_FLOATS
        lossy = self._padded or self._digits > exact
        return lossy or self._odd() is not None or self._sorts["missing"] == self._sorts.total()

    def _odd(self) -> str | None:
        """The sort of the cells that keep this column from being numbers."""
        if self._sorts["text"]:
            return "text"
        marks = super().marks()
        usual = self._marks.given or next(iter(marks), None)
        return next((mark for mark in marks if mark != usual), None)

    def marks(self) -> list[str]:
        return [] if self._is_text else super().marks()

    def settle(self) -> Field:
        self._dtype = "int64" if self._whole else "float64"
        return self._text.settle() if self._is_text else super().settle()

    def convert(self, learned: list[str], part: Part) -> Batch:
        return (self._text.convert if self._is_text else super().convert)(learned, part)

    def notes(self) -> Iterable[str]:
        yield from super().notes()
        if match := _FILE_NAME.fullmatch(self._first):
            yield (
                f"{self.name} is text, though cells such as {match[0]!r} look like names of files. "
                f"To read those, set `columns`, as in `{match.lastgroup}: {{from: {self.name}, "
                f"kind: {match.lastgroup}, root: <their folder>}}`."
            )
        odd, filled = self._odd(), self._sorts.total() - self._sorts["missing"]
        if odd and (odd != "text" or self._sorts[odd] < filled / 2):
            yield (
                f"{self.name} is text because of cells such as {self._examples[odd]}, though most "
                "are numbers. To choose its kind, set `columns`."
            )
