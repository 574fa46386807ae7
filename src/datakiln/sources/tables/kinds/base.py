"""The two ways in which a column gets its kind.

A `Converter` works on Arrow arrays as a file is parsed, in any job. A `Reader` works on Python
values in the one job that sees all files, as classes and the names of files need.
"""

import abc
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex

from datakiln.core.schema import Array, Batch, Field, Json


class Cells(NamedTuple):
    """Where some values come from."""

    lines: Array
    """The number of each value's row."""
    faults: dict[int, str]
    """Why rows are bad, by those numbers. A row keeps the first reason that it gets."""
    delimiter: str | None
    """That of their file, or None if its values have types."""
    in_workbook: bool = False

    @property
    def are_local(self) -> bool:
        """Whether numbers may be spelled as in any country, so that `1.200` is in doubt."""
        return self.in_workbook or self.delimiter == ";"

    def fault(self, at: SupportsIndex, reason: str) -> None:
        self.faults.setdefault(int(self.lines[at]), reason)


class Seen(NamedTuple):
    """What a converter found in one file."""

    where: str
    """What comes before a row's number in its name."""
    facts: Json


def example(seen: Sequence[Seen], sort: str) -> str:
    """The first cell of a sort, with its place. Empty if there is none."""
    for where, facts in seen:
        if sort in facts["examples"]:
            cell, line = facts["examples"][sort]
            return f"{cell!r} in {where}{line}"
    return ""


class Settled(NamedTuple):
    field: Field
    """Of one value, without any lists around it."""
    choice: str | None = None
    """How all files must read the column, where a cell's meaning hangs on the others."""
    notes: Sequence[str] = ()


class Converter(abc.ABC):
    """Reads one column of one file as well as that file tells, or as `choice` says."""

    def __init__(self, name: str, choice: str | None = None) -> None:
        self.name, self.choice = name, choice
        self.facts: Json = {"assumed": [], "examples": {}}

    @abc.abstractmethod
    def convert(self, values: Any, cells: Cells) -> Any:
        """An Arrow array for an Arrow array. A bad row gets any value, and a fault."""

    @abc.abstractmethod
    def settle(self, seen: Sequence[Seen], marks: set[str]) -> Settled:
        """Raises KilnError where the files leave doubt. `marks` has `marks` of every column."""

    @property
    def takes_floats(self) -> bool:
        """Whether further cells that are plain numbers can tell nothing new by their spelling."""
        return False

    def marks(self, seen: Sequence[Seen]) -> list[str]:
        """The decimal marks that some cell needs, the commonest first."""
        return []

    def fits(self, facts: Json, choice: str | None) -> bool:
        """Whether a file was read as this choice would have it."""
        return all(assumed == choice for assumed in facts["assumed"])

    def assume(self, choice: str) -> None:
        if choice not in self.facts["assumed"]:
            self.facts["assumed"].append(choice)

    def fault(self, cells: Cells, at: SupportsIndex, cell: str, problem: str) -> None:
        cells.fault(at, _reason(self.name, cell, problem))


class Rows(NamedTuple):
    """One batch of a split's rows."""

    split: str
    where: list[str]
    """Each row's name."""
    faults: dict[int, str]
    """Why rows are bad, by position. A row keeps the first reason that it gets."""


class Reader(abc.ABC):
    """Reads one column in two rounds, since a cell's value hangs on all the others."""

    def __init__(self, name: str) -> None:
        self.name = name

    def learn(self, cells: list[Any], rows: Rows) -> Any:
        """Look at some cells. What this returns is given to `convert`."""
        return cells

    @abc.abstractmethod
    def settle(self) -> Field:
        """The field, once all cells are learned. Raises KilnError where they leave doubt."""

    @abc.abstractmethod
    def convert(self, learned: Any, rows: Rows) -> Batch:
        """The scanned columns for these cells. A bad row gets any value, and a fault."""

    def notes(self) -> Iterable[str]:
        return ()

    def fault(self, rows: Rows, row: int, cell: str, problem: str) -> None:
        rows.faults.setdefault(row, _reason(self.name, cell, problem))


def _reason(name: str, cell: str, problem: str) -> str:
    return f"the {name} {cell[:60]!r} {problem}" if cell.strip() else f"the {name} is empty"
