"""What is asked of a table, what it gives, and how columns and the header are found."""

import dataclasses
import datetime
import functools
import itertools
import json
import math
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from datakiln.core.columns import batched
from datakiln.core.errors import KilnError, some
from datakiln.core.system.decoding import UNDECODED

Row: TypeAlias = tuple[int, list[str] | str]
"""The number of a line or row, from 1, with its cells or the reason why it has none."""
Grid: TypeAlias = Sequence[tuple[int, list[str]]]
"""The first rows of a table that are not empty, with their numbers."""

HEAD_ROWS = 200
"""How many rows are looked at to find the header."""

LONGEST_CELL = 64 << 20
"""In characters."""
LONGEST_ROW = 128 << 20
"""In bytes: of a line, of a row of Parquet, or of a file that is one text."""
HUGE_CELL = "a cell has over 64 million characters"

GROUP = "holdout.group_by"
"""The option that asks for a column which reaches no record."""

_DISTINCT = ("text", "text_pair", "label")
"""The options of which no two can mean the same column."""
_NO_LABELS = " If there are no labels, set `label: none`, or list the split in `unlabelled`."
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_USUAL_NAMES = re.compile("text|sentence|review|content|labels?|class|category|sentiment|target")


@dataclasses.dataclass(frozen=True)
class Request:
    """The columns to read. Of the other facts, None means that the file has to tell."""

    columns: Mapping[str, str | int]
    """Each column's name or number, by the option that asks for it. Empty for every column."""
    header: bool | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | Literal["'"] | None = None
    sheet: str | None = None
    optional: frozenset[str] = frozenset()
    """The options whose key a JSON object may lack, which gives an empty cell."""
    lists: frozenset[str] = frozenset()
    """The options whose values may be lists, which come as JSON."""

    @functools.cached_property
    def folded_names(self) -> list[str]:
        return [fold(column) for column in self.columns.values() if isinstance(column, str)]

    @property
    def by_name(self) -> bool:
        return any(isinstance(column, str) for column in self.columns.values())


@dataclasses.dataclass
class OpenTable:
    rows: Iterator[Row]
    """The requested cells of each row, in the request's order. Empty rows are left out."""
    names: list[str]
    """What the file calls those columns."""
    unit: str = "line"
    notes: list[str] = dataclasses.field(default_factory=list)
    """Complete only once the rows are read."""
    class_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """What the file itself calls the numbers in a column, by the option that asks for it."""
    delimiter: str | None = None
    """None in a file whose values have types."""


class Unreadable(KilnError):
    """What is wrong with a file, worded to follow its name."""


class Empty(Unreadable):
    """A file that holds nothing, not even a header."""


def first_lines(lines: Iterable[str]) -> list[str]:
    """The lines in which the header is looked for. Fewer of them, if they are huge."""
    return next(batched(lines, len, HEAD_ROWS, LONGEST_CELL // 4), [])


def fold(name: str) -> str:
    """A column's name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def _matches(names: Sequence[str], column: str | int) -> list[int]:
    if isinstance(column, int):
        return [column] if column < len(names) else []
    exact = [at for at, name in enumerate(names) if name == column]
    folded = fold(column)
    return exact or [
        at for at, name in enumerate(names) if len(name) < 999 and fold(name) == folded
    ]


def names_found(names: Sequence[str], request: Request) -> int:
    """How many of the columns that are requested by name a row holds."""
    held = {fold(name) for name in names if len(name) < 999}
    return sum(name in held for name in request.folded_names)


def locate(names: Sequence[str], request: Request, where: str = "") -> list[int]:
    """The position of each requested column among these names."""
    if not request.columns:
        return list(range(len(names)))
    listed = f"Its columns{where} are {_list(names)}."
    positions: list[int] = []
    for option, column in request.columns.items():
        matches = _matches(names, column)
        if not matches and any(map(UNDECODED.search, names)):
            raise Unreadable("has a header that cannot be decoded. Check `encoding`.")
        if not matches:
            otherwise = _NO_LABELS if option == "label" else ""
            if len(names) == 1 and isinstance(column, int) and " " in names[0]:
                otherwise = ' If a space divides the label from the text, set `delimiter: " "`.'
            raise Unreadable(
                f"has no column {column!r}. {listed} Set `{option}` to one of these.{otherwise}"
            )
        if len(matches) > 1:
            raise Unreadable(
                f"has {len(matches)} columns called {column!r}. {listed} "
                f"Set `{option}` to the number of one."
            )
        if matches[0] in positions and option in _DISTINCT:
            other = list(request.columns)[positions.index(matches[0])]
            raise Unreadable(f"has one column for `{other}` and `{option}`. {listed} Choose two.")
        positions += matches
    return positions


def _list(names: Sequence[str]) -> str:
    return some([f"{at} {name[:40]!r}" for at, name in enumerate(names)], 40)


def find_header(grid: Grid, request: Request, unit: str) -> tuple[int, list[str], list[int]]:
    """The header's line (0 for none), the row that sets the width, and the columns' positions."""
    if not grid:
        raise Empty("is empty.")
    if not request.columns:
        return _header_of_all(grid, request, unit)
    if request.by_name:
        line, cells = max(grid, key=lambda row: names_found(row[1], request))
        if not names_found(cells, request):
            line, cells = max(grid[:10], key=lambda row: _filled(row[1]))
        return line, cells, locate(cells, request, f" ({unit} {line})")
    last = max(column for column in request.columns.values() if isinstance(column, int))
    widths = [len(cells) for _, cells in grid]
    usual = max(dict.fromkeys(widths), key=widths.count)
    full = [row for row in grid if len(row[1]) > last] or grid
    # A title is narrower than the table, or padded with empty cells.
    needed = min(len(set(request.columns.values())), max(_filled(cells) for _, cells in full))
    line, first = next(row for row in full if _filled(row[1]) >= needed)
    positions = locate(first, request, f" ({unit} {line})")
    header = request.header
    if header is None:
        header = _is_header(first, [cells for at, cells in full if at > line], request)
    if header is None:
        raise _header_in_doubt(f"{unit} {line}", first)
    return (line, first, positions) if header else (0, ["?"] * max(usual, last + 1), positions)


def _header_of_all(grid: Grid, request: Request, unit: str) -> tuple[int, list[str], list[int]]:
    """With no names to look for, the header is the first row that is as full as most."""
    usual = statistics.median_low(_filled(cells) for _, cells in grid[-100:])
    # pandas gives its index no name.
    indexed = bool(grid[-1][1][0].strip())
    line, names = next(
        (line, cells)
        for line, cells in grid
        if _filled(cells) + (indexed and not cells[0].strip()) >= usual
    )
    later = [cells for at, cells in grid if at > line and cells != names]
    if request.header is None and _looks_like_data(names, later):
        raise _header_in_doubt(f"{unit} {line}", names)
    if request.header is False:
        return 0, [f"column_{at}" for at in range(len(names))], list(range(len(names)))
    rows = [cells for at, cells in grid if at >= line]
    last = max(at for at, name in enumerate(names) if name.strip())
    used = [at for at in range(last) if any(at < len(row) and row[at].strip() for row in rows)]
    return line, names, [*used, last]


def _looks_like_data(first: list[str], later: list[list[str]]) -> bool:
    """Whether a row holds a number, or most of its cells occur again in their columns."""
    if any(_NUMBER.fullmatch(cell.strip()) for cell in first):
        return True
    columns = itertools.zip_longest(*later)
    recurring = [cell for cell, column in zip(first, columns, strict=False) if cell in column]
    return _filled(recurring) > _filled(first) / 2


def _header_in_doubt(place: str, cells: list[str]) -> Unreadable:
    return Unreadable(
        f"may or may not have a header: {place} is {_list(cells)}. "
        "Set `header: true` if these are the columns' names, and `header: false` if not."
    )


def names_at(names: Sequence[str], positions: Iterable[int]) -> list[str]:
    return [names[at].strip() or f"column_{at}" for at in positions]


def notes_on_title(grid: Grid, header: int, request: Request, unit: str) -> list[str]:
    """A few rows above a header of known names are a title. Others may be data."""
    above = sum(number < header for number, _ in grid)
    note = f"has its header in {unit} {header}, and the {above} rows above it were left out."
    return [note] if above > (3 if request.columns else 0) else []


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_header(first: list[str], later: list[list[str]], request: Request) -> bool | None:
    at = request.columns.get("label", request.columns.get("text"))
    if not isinstance(at, int):
        return None
    if _USUAL_NAMES.fullmatch(fold(first[at])) and all(row[at] != first[at] for row in later):
        return True
    recurs = any(row[at] == first[at] and row != first for row in later)
    return False if recurs and "label" in request.columns else None


def pick(values: Iterable[object], names: Sequence[str], request: Request) -> list[str] | str:
    """The typed values of the columns of these names as cells, or the reason why one is no cell."""
    cells: list[str] = []
    for value, name in zip(values, names, strict=True):
        if type(value) is str:
            cells.append(value)
        elif not isinstance(value, list | dict):
            cells.append(as_text(value))
        elif request.lists and list(request.columns)[len(cells)] in request.lists:
            cells.append(json.dumps(value, default=as_text))
        else:
            return f"the column {name!r} holds several values, not one"
        if len(cells[-1]) > LONGEST_CELL:
            return HUGE_CELL
    return cells


def as_text(value: object) -> str:
    """A typed value as a person would have typed it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, datetime.datetime) and value.timetz() == datetime.time():
        return value.date().isoformat()
    return str(value)
