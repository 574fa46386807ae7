"""What every kind of column does."""

import abc
from collections.abc import Iterable
from typing import Any, NamedTuple

from datakiln.core.schema import Batch, Column, Field


class Part(NamedTuple):
    """One batch of a split's rows."""

    split: str
    where: list[str]
    """Each row's name."""
    faults: dict[int, str]
    """Why rows are bad, by position. A row keeps the first reason that it gets."""
    delimiter: str | None
    """That of the rows' file, or None if its values have types."""


class Reader(abc.ABC):
    """Reads one column in two rounds, since a cell's meaning can hang on all the others."""

    def __init__(self, name: str) -> None:
        self.name = name

    def learn(self, cells: list[str], part: Part) -> Any:
        """Look at some cells. What this returns is given to `convert`."""
        return cells

    @abc.abstractmethod
    def settle(self) -> Field:
        """The field, once all cells are learned. Raises KilnError where they leave doubt."""

    @abc.abstractmethod
    def convert(self, learned: Any, part: Part) -> Batch:
        """The scanned columns for these cells. A bad row gets any value, and a fault."""

    def further_fields(self) -> dict[str, Field]:
        """What else `convert` gives that reaches the records."""
        return {}

    def absent(self, rows: int) -> Column:
        """The values in a split that is unlabelled."""
        return [""] * rows

    def notes(self) -> Iterable[str]:
        return ()

    def fault(self, part: Part, row: int, cell: str, problem: str) -> None:
        shown = f"{cell[:60]!r} {problem}" if cell.strip() else "is empty"
        part.faults.setdefault(row, f"the {self.name} {shown}")
