"""Columns whose kind is a type of number."""

import collections
import decimal
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from datakiln.core import arrow
from datakiln.core.errors import KilnError
from datakiln.core.schema import Field
from datakiln.sources.tables.cells import MISSING
from datakiln.sources.tables.kinds.base import Cells, Converter, Seen, Settled, example
from datakiln.sources.tables.kinds.plain import spelled
from datakiln.sources.tables.kinds.spellings import (
    AS_PYTHON,
    LONGEST,
    OTHER,
    SPELLINGS,
    Tally,
    sort_of,
)


class Number(Converter):
    def __init__(self, name: str, dtype: str, given: str | None, choice: str | None = None) -> None:
        """`given` is the decimal mark that the config sets."""
        super().__init__(name, choice)
        self._dtype, self._given = dtype, given
        self._tally = Tally(self.facts, given or (choice if choice in OTHER else None))

    @property
    def takes_floats(self) -> bool:
        sorts = self.facts["sorts"]
        is_plain = sorts["."] and not sorts[","] and not sorts["text"] and self._tally.mark == "."
        return bool(is_plain) and self._dtype in ("float32", "float64")

    def convert(self, values: Any, cells: Cells) -> Any:
        numbers, odd = values, None
        if not arrow.is_number(values.type):
            values = spelled(values, self.name, cells)
            numbers, odd = self._tally.read(values, cells)
        elif cells.delimiter is not None:
            self.facts["sorts"]["."] += len(values)
        found, nulls = arrow.numbers(numbers), arrow.nulls(numbers)
        with np.errstate(all="ignore"):
            result = found.astype(self._dtype)
            if result.dtype.kind == "f":
                result[nulls] = np.nan
                doubted = np.isinf(result)
            else:
                doubted = nulls | (result != found)
                if found.dtype.kind == "f":
                    doubted |= ~(np.abs(found) < 2.0**53)
        rows = np.flatnonzero(doubted if odd is None else doubted | odd)
        if len(rows):
            some = cells._replace(lines=cells.lines[rows])
            texts = spelled(values.take(arrow.from_numpy(rows)), self.name, some).to_pylist()
            mark = "." if numbers is values else self._tally.mark
            for at, cell in zip(rows.tolist(), texts, strict=True):
                if isinstance(value := self._value(cell.strip(), mark), str):
                    self.fault(cells, at, cell, value)
                else:
                    result[at] = value
        return arrow.from_numpy(result)

    def _value(self, cell: str, mark: str) -> float | str:
        """A cell's number, or what is wrong with it."""
        floats = self._dtype.startswith("float")
        if len(cell) <= LONGEST and cell.lower() in MISSING:
            return np.nan if floats else "is no number, which only a float can stand for"
        if len(cell) > LONGEST or not SPELLINGS[mark].fullmatch(cell):
            other = sort_of(cell[: LONGEST + 1]) == OTHER[mark]
            return f"is no number with the decimal mark {mark!r}" if other else "is no number"
        plain = cell.translate(AS_PYTHON[mark])
        low, high = _limits(self._dtype)
        if floats:
            fits = low <= float(plain) <= high or "inf" in plain.lower()
            return float(plain) if fits else f"does not fit in {self._dtype}"
        exact = decimal.Decimal(plain)
        if not low <= exact <= high:
            return f"does not fit in {self._dtype}"
        return int(exact) if exact == int(exact) else "is no whole number"

    def marks(self, seen: Sequence[Seen]) -> list[str]:
        return needed_marks(seen)

    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        mark = self._given or self._choose_mark(seen, marks)
        local = any(each.facts["local"] for each in seen)
        has_commas = any(sorts_in(seen)[sort] for sort in (",", ",?"))
        note = f"Commas in {self.name} were read as decimal marks. `decimal` settles that."
        noted = mark == "," and has_commas and not self._given and not local
        return Settled(Field("tensor", self._dtype), mark, [note] if noted else [])

    def _choose_mark(self, seen: Sequence[Seen], elsewhere: set[str]) -> str:
        own, sorts = needed_marks(seen), sorts_in(seen)
        open_to_doubt = [sort for sort in (",?", ".?") if sorts[sort]]
        if not open_to_doubt or len(own) == 1:
            return own[0] if own else "."
        if own and open_to_doubt == [f"{own[0]}?"]:
            return own[0]
        if len(elsewhere) == 1:
            return min(elsewhere)
        local = any(each.facts["local"] for each in seen)
        if not elsewhere and open_to_doubt == [".?"] and not local:
            return "."
        raise KilnError(
            f"the {self.name} {example(seen, open_to_doubt[0])} may have three decimals, or be "
            'in the thousands. Set `decimal: "."` or `decimal: ","`.'
        )


def sorts_in(seen: Sequence[Seen]) -> collections.Counter[str]:
    sorts: collections.Counter[str] = collections.Counter()
    for each in seen:
        sorts.update(each.facts["sorts"])
    return sorts


def needed_marks(seen: Sequence[Seen]) -> list[str]:
    sorts = sorts_in(seen)
    return sorted((mark for mark in OTHER if sorts[mark]), key=lambda mark: -sorts[mark])


@functools.cache
def _limits(dtype: str) -> tuple[float, float]:
    if dtype.startswith("float"):
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max
