"""What is asked of a table, what it gives, and how columns and the header are found."""

import dataclasses
import datetime
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from datakiln.core.errors import KilnError, some
from datakiln.core.system.decoding import UNDECODED

Row: TypeAlias = tuple[int, list[str] | str]
"""The number of a line or row, from 1, with its cells or the reason why it has none."""
Grid: TypeAlias = Sequence[tuple[int, list[str]]]
"""The first rows of a table that are not empty, with their numbers."""

HEAD_ROWS = 200
"""How many rows are looked at to find the header."""

GROUP = "holdout.group_by"
"""The option that asks for a column which reaches no record."""

_NO_LABELS = " If there are no labels, set `label: none`, or list the split in `unlabelled`."
_USUAL_NAMES = re.compile("text|sentence|review|content|labels?|class|category|sentiment|target")


@dataclasses.dataclass(frozen=True)
class Request:
    """The columns to read. Of the other facts, None means that the file has to tell."""

    columns: Mapping[str, str | int]
    """Each column's name or number, by the option that asks for it."""
    header: bool | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    sheet: str | None = None

    @property
    def by_name(self) -> bool:
        return any(isinstance(column, str) for column in self.columns.values())


@dataclasses.dataclass
class Table:
    rows: Iterator[Row]
    """The requested cells of each row, in the request's order. Empty rows are left out."""
    unit: str = "line"
    notes: list[str] = dataclasses.field(default_factory=list)
    class_names: list[str] | None = None
    """What the file itself calls the numbers in its label column."""


class Unreadable(KilnError):
    """What is wrong with a file, worded to follow its name."""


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
    wanted = (column for column in request.columns.values() if isinstance(column, str))
    return sum(bool(_matches(names, column)) for column in wanted)


def locate(names: Sequence[str], request: Request, where: str = "") -> list[int]:
    """The position of each requested column among these names."""
    listed = f"Its columns{where} are {_list(names)}."
    positions: list[int] = []
    for option, column in request.columns.items():
        matches = _matches(names, column)
        if not matches and any(map(UNDECODED.search, names)):
            raise Unreadable("has a header that cannot be decoded. Check `encoding`.")
        if not matches:
            otherwise = _NO_LABELS if option == "label" else ""
            raise Unreadable(
                f"has no column {column!r}. {listed} Set `{option}` to one of these.{otherwise}"
            )
        if len(matches) > 1:
            raise Unreadable(
                f"has {len(matches)} columns called {column!r}. {listed} "
                f"Set `{option}` to the number of one."
            )
        if matches[0] in positions and option != GROUP:
            other = list(request.columns)[positions.index(matches[0])]
            raise Unreadable(f"has one column for `{other}` and `{option}`. {listed} Choose two.")
        positions += matches
    return positions


def _list(names: Sequence[str]) -> str:
    return some([f"{at} {name[:40]!r}" for at, name in enumerate(names)], 40)


def find_header(grid: Grid, request: Request, unit: str) -> tuple[int, list[str], list[int]]:
    """The header's line (0 for none), the row that sets the width, and the columns' positions."""
    if not grid:
        raise Unreadable("is empty.")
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
        raise Unreadable(
            f"may or may not have a header: {unit} {line} is {_list(first)}. "
            "Set `header: true` if these are the columns' names, and `header: false` if not."
        )
    return (line, first, positions) if header else (0, ["?"] * max(usual, last + 1), positions)


def notes_on_title(grid: Grid, header: int, unit: str) -> list[str]:
    """A few rows above the header are a title. More may be data, and the user should know."""
    above = sum(number < header for number, _ in grid)
    note = f"has its header in {unit} {header}, and the {above} rows above it were left out."
    return [note] if above > 3 else []


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_header(first: list[str], later: list[list[str]], request: Request) -> bool | None:
    at = request.columns.get("label", request.columns["text"])
    assert isinstance(at, int)
    if _USUAL_NAMES.fullmatch(fold(first[at])) and all(row[at] != first[at] for row in later):
        return True
    recurs = any(row[at] == first[at] and row != first for row in later)
    return False if recurs and "label" in request.columns else None


def pick(values: Iterable[object], request: Request) -> list[str] | str:
    """Typed values as cells, or the reason why one is no cell."""
    cells = []
    for value, column in zip(values, request.columns.values(), strict=True):
        if isinstance(value, list | dict):
            return f"the column {column!r} holds several values, not one"
        cells.append(value if type(value) is str else as_text(value))
    return cells


def as_text(value: object) -> str:
    """A typed value as a person would have typed it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)
