"""Divides the lines of a delimited file into cells."""

import collections
import csv
import dataclasses
import re
from collections.abc import Iterable, Iterator

from datakiln.sources.tables.cells import HUGE_CELL, LONGEST_CELL, Grid

ONE_COLUMN = "\udbff"
"""A delimiter that no decoded text holds."""
_INNER_CR = "\udbfe"
"""Stands for a CR within a text, which the csv module would take for the end of a line."""

RawRow = tuple[int, list[str] | str, list[str]]
"""The number of a record's first line, its cells or its fault, and its lines as they are."""


@dataclasses.dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    space_before: bool = False
    """Whether a space follows each delimiter."""
    space_after: bool = False
    """Whether a space ends each line."""
    last: int | None = None
    """The column that takes all the rest of a line, where spaces divide the others."""


def records(lines: Iterable[str], dialect: Dialect) -> Iterator[RawRow]:
    found = _parse(lines, dialect) if dialect.last is None else _split(lines, dialect.last)
    for number, cells, raw in found:
        if isinstance(cells, list) and (len(raw) > 1 or _INNER_CR in raw[0]):
            cells = [cell.replace(_INNER_CR, "\r") for cell in cells]
        yield number, cells, raw


def grid_of(head: list[str], dialect: Dialect) -> Grid:
    found = records(head, dialect)
    return [(at, row) for at, row, _ in found if isinstance(row, list) and "".join(row).strip()]


def join_at_inner_crs(lines: Iterable[str], delimiter: str, width: int) -> Iterator[str]:
    """The lines of a file whose rows end in LF. A lone CR ends one only between whole rows."""
    pieces: list[str] = []
    for line in lines:
        if line[-1] == "\r":
            pieces.append(line)
        elif pieces:
            yield from _joined([*pieces, line], delimiter, width)
            pieces = []
        else:
            yield line
    if pieces:
        yield from _joined(pieces, delimiter, width)


def _joined(pieces: list[str], delimiter: str, width: int) -> list[str]:
    if width > 1 and sum(piece.count(delimiter) >= width - 1 for piece in pieces) > 1:
        return pieces
    line = "".join(pieces)
    inner = line.strip("\r\n")
    return [line.replace(inner, inner.replace("\r", _INNER_CR), 1)]


def _split(lines: Iterable[str], last: int) -> Iterator[RawRow]:
    for number, line in enumerate(lines, 1):
        yield number, line.rstrip("\r\n").split(maxsplit=last), [line]


def _parse(source: Iterable[str], dialect: Dialect) -> Iterator[RawRow]:
    """A stray quote costs its own line only: the lines that it swallowed are read again."""
    lines = iter(source)
    again: collections.deque[str] = collections.deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield re.sub(r" (?=[\r\n]*$)", "", line) if dialect.space_after else line
            if taken and again:
                # From within a quote, these lines have failed before, and would fail alike.
                raise csv.Error

    number = 1
    while True:
        try:
            for cells in csv.reader(
                feed(),
                delimiter=dialect.delimiter,
                quotechar=dialect.quote,
                quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
                skipinitialspace=dialect.space_before,
                strict=True,
            ):
                yield number, cells, taken
                number += len(taken)
                taken = []
            return
        except csv.Error:
            yield number, _fault(taken[0], dialect), taken[:1]
            again.extendleft(reversed(taken[1:]))
            number, taken = number + 1, []


def _fault(line: str, dialect: Dialect) -> str:
    if len(line) > LONGEST_CELL:
        return HUGE_CELL
    return (
        "a cell opens with a quote and does not end with one. Within quotes, write a quote as "
        f"{dialect.quote}{dialect.quote}, or set `quotes: false` if no cell is quoted"
    )
