"""Reads numbers from text, with a decimal point or a decimal comma."""

import collections
import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datakiln.core import arrow
from datakiln.core.schema import Array, Json
from datakiln.sources.tables.cells import MISSING
from datakiln.sources.tables.kinds.base import Cells
from datakiln.sources.tables.kinds.plain import distinct
from datakiln.sources.tables.leaves import buffers

LONGEST = 400
EXACT_IN_FLOATS, EXACT_IN_INTS = 15, 18
"""How many digits a float64 and an int64 always hold."""

_SPACES = " '\u2019\xa0\u202f\u2009"
"""What may stand between thousands, whichever the decimal mark is."""
OTHER = {".": ",", ",": "."}
SPELLINGS = {
    mark: re.compile(
        rf"[-+\u2212]?((?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+|\d*)"
        rf"([{mark}]\d*)?(e[-+]?\d{{1,4}})?|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in OTHER.items()
}
AS_PYTHON = {
    mark: str.maketrans(dict.fromkeys(other + _SPACES) | {mark: ".", "\u2212": "-"})
    for mark, other in OTHER.items()
}
_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
_ZERO, _POINT, _MINUS, _PLUS = b"0.-+"
_PROBED = 32


@functools.lru_cache(4096)
def sort_of(cell: str) -> str:
    """`.` or `,` for a number that needs that mark, and `.?` or `,?` if it may divide thousands."""
    if len(cell) > LONGEST:
        return "text"
    if cell.lower() in MISSING:
        return "missing"
    fits = [mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(cell)]
    if len(fits) < 2:
        return fits[0] if fits else "text"
    if "." in cell or "," in cell:
        return ".?" if "." in cell else ",?"
    return "real" if re.search("[ei]", cell, re.IGNORECASE) else "whole"


class Tally:
    """Reads the cells of a column, and counts their sorts in `facts`."""

    def __init__(self, facts: Json, mark: str | None) -> None:
        """Without a `mark`, it goes by the one that most cells so far have needed."""
        self._facts, self._given = facts, mark
        self._sorts: collections.Counter[str] = collections.Counter()
        facts |= {"sorts": self._sorts, "digits": 0, "padded": False, "local": False}

    @property
    def mark(self) -> str:
        return self._given or ("," if self._sorts[","] > self._sorts["."] else ".")

    def read(self, texts: Any, cells: Cells) -> tuple[Any, Array | None]:
        """Int64 or float64, with a null for each cell that is no number; and which are text."""
        self._facts["local"] |= cells.are_local
        numbers = self._plain(texts, cells)
        return self._any(texts, cells) if numbers is None else (numbers, None)

    def _count(self, sort: str, count: int, texts: Any, at: int, cells: Cells) -> None:
        if sort == ".?" and cells.delimiter is None and not cells.in_workbook:
            sort = "."
        self._sorts[sort] += int(count)
        if count and sort not in self._facts["examples"]:
            self._facts["examples"][sort] = [texts[at].as_py()[:40], int(cells.lines[at])]

    def _assume_mark(self) -> None:
        if self.mark not in self._facts["assumed"]:
            self._facts["assumed"].append(self.mark)

    def _plain(self, texts: Any, cells: Cells) -> Any:
        """The numbers, if each cell is empty or as a program writes one of a usual size."""
        bounds, codes = buffers(texts)
        if not len(codes):
            return None
        starts, lengths, data = bounds[:-1], np.diff(bounds), codes.tobytes()
        has_point = b"." in data
        if has_point and self.mark != ".":
            return None
        gaps = len(texts) - np.count_nonzero(lengths)
        filled = with_nulls(texts, lengths == 0) if gaps else texts
        try:
            # A cast that fails is slow, since it words an error for each cell.
            filled.slice(0, _PROBED).cast(kind := pa.float64() if has_point else pa.int64())
            numbers = filled.cast(kind)
        except pa.ArrowInvalid:
            return None
        if b"-" in data or b"+" in data:
            signs = codes.take(starts, mode="clip")
            signed = ((signs == _MINUS) | (signs == _PLUS)) & (lengths > 0)
            starts, lengths = starts + signed, lengths - signed
        zero_first = codes.take(starts, mode="clip") == _ZERO
        if (codes[starts[zero_first & (lengths > 1)] + 1] != _POINT).any():
            return None
        values = arrow.numbers(numbers)[lengths > 0] if gaps else arrow.numbers(numbers)
        if not -1e15 < values.min() <= values.max() < 1e15:
            return None
        self._sorts["missing"] += int(gaps)
        if not has_point:
            self._sorts["whole"] += len(values)
            return numbers
        self._assume_mark()
        doubts = np.zeros(0, np.int64)
        if not self._sorts["."]:
            three = codes.take(bounds[1:] - 4, mode="clip") == _POINT
            doubts = np.flatnonzero(three & (lengths >= 5) & (lengths <= 7) & ~zero_first)
        if len(doubts) and len(doubts) == data.count(b"."):
            self._count(".?", len(values), texts, doubts[0], cells)
        else:
            at = np.searchsorted(bounds, data.index(b"."), "right") - 1
            self._count(".", len(values), texts, int(at), cells)
        return numbers

    def _any(self, texts: Any, cells: Cells) -> tuple[Any, Array]:
        trimmed = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\u2212", "-")
        if np.diff(buffers(trimmed)[0]).max(initial=0) > LONGEST:
            trimmed = pc.utf8_slice_codeunits(trimmed, 0, LONGEST + 1)
        shapes, codes = distinct(_shapes(trimmed))
        sorts = list(map(sort_of, shapes))
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        for shape, sort, first, count in zip(shapes, sorts, firsts, counts, strict=True):
            self._count(sort, count, texts, first, cells)
            if sort not in ("text", "missing"):
                self._facts["padded"] |= shape.lstrip("-+").startswith("01")
            if sort == "whole":
                self._facts["digits"] = max(self._facts["digits"], sum(map(str.isdigit, shape)))
        if set(sorts) & {".", ",", ".?", ",?"}:
            self._assume_mark()
        unread = np.isin(sorts, ["text", OTHER[self.mark]])[codes]
        plain = with_nulls(trimmed, unread | np.isin(sorts, ["missing"])[codes])
        used = set().union(*(s for s, sort in zip(shapes, sorts, strict=True) if sort != "text"))
        for spare in used & {*_SPACES, OTHER[self.mark], "+"}:
            plain = pc.replace_substring(plain, spare, "")
        if self.mark == ",":
            plain = pc.replace_substring(plain, ",", ".")
        whole = (
            set(sorts) <= {"whole", "missing", "text"} and self._facts["digits"] <= EXACT_IN_INTS
        )
        return plain.cast(pa.int64() if whole else pa.float64()), unread


def with_nulls(values: Any, nulls: Array) -> Any:
    """Of an array that has none yet. Nothing is copied."""
    valid = np.concatenate([np.zeros(values.offset, bool), ~nulls])
    bits = pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = [bits, *values.buffers()[1:]]
    return pa.Array.from_buffers(values.type, len(values), data, offset=values.offset)


def _shapes(texts: Any) -> Any:
    """The cells with a 1 for each digit but a leading 0. A column has few different ones."""
    bounds, codes = buffers(texts)
    shapes = np.frombuffer(bytearray(codes.tobytes().translate(_ONES)), np.uint8)
    filled = bounds[1:] > bounds[:-1]
    starts, ends = bounds[:-1][filled], bounds[1:][filled]
    firsts = np.minimum(starts + np.isin(codes[starts], [_MINUS, _PLUS]), ends - 1)
    shapes[firsts[codes[firsts] == _ZERO]] = _ZERO
    data = [None, pa.py_buffer(bounds), pa.py_buffer(shapes)]
    return pa.Array.from_buffers(pa.string(), len(texts), data)
