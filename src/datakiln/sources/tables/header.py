"""Finds the header of a delimited file or a sheet, and holds the other rows to it."""

import dataclasses
import itertools
import re
import statistics
from collections.abc import Iterable, Sequence

from datakiln.core.errors import plural
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables.cells import (
    MISSING,
    Empty,
    Grid,
    Request,
    Unreadable,
    called_twice,
    fold,
    listed,
    locate,
    names_found,
)

NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")

_USUAL_NAMES = re.compile("text|sentence|review|content|labels?|class|category|sentiment|target")
_COLUMN_WORDS = re.compile(
    f"(?:{_USUAL_NAMES.pattern}|id|name|title|type|kind|group|tag|key|value|code|status|date|word"
    "|term|lemma|definition|description|comment|note|message|summary|question|answer|prompt"
    "|response|completion|input|output|source|src|tgt|premise|hypothesis|caption|image|file|filename|path"
    "|url|user|author|city|country|language|colou?r|item|product|split|col|column)s?",
    re.IGNORECASE,
)
"""What the names of columns of text often end in."""
_NAME_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")
_DIGITS = re.compile(r"\d+")
_SENTENCE = re.compile(r".*\w \w.*[.!?]|(\S+ ){5}.*", re.DOTALL)
_LONGEST_TITLE = 3
"""In rows."""
_ABOVE = "it lies above the header, which is in {}. Move the header up, or remove this row"
_UNNAMED = "Quote a text that holds the delimiter, or give each column a name"


@dataclasses.dataclass
class Header:
    line: int
    """0 if there is none."""
    names: list[str]
    """As the file has them, or as many empty ones as a row has cells."""
    positions: dict[str, int]
    """Of each column to read, by its key in `Block.columns`."""
    width: int
    """How many cells a row needs."""
    unnamed: list[int]
    """Positions below `width` whose cells would be lost, and so must be empty."""
    index: list[str]
    """The keys of the first columns, if these have no names."""
    faults: dict[int, str]
    """The rows above it that may be data."""
    notes: list[str]

    def name_of(self, key: str) -> str:
        return self.names[self.positions[key]].strip() or f"column {self.positions[key]}"

    def misfit(self, cells: Sequence[str]) -> str | None:
        """Why a row of at least `width` cells does not belong below this header."""
        if len(cells) > self.width and any(map(str.strip, cells[self.width :])):
            return f"too many cells: {_reach(cells)}, not {self.width}. {_UNNAMED}"
        for at in self.unnamed:
            if cells[at].strip():
                return f"it has a cell in column {at}, which has no name. Give it one"
        repeats = self.line and self.width > 1 and cells[: self.width] == self.names[: self.width]
        return "it repeats the header" if repeats else None


def find_header(grid: Grid, request: Request, unit: str) -> Header:
    if not grid:
        raise Empty("is empty.")
    if not request.columns:
        line, names, positions = _of_all(grid, request, unit)
        keys = [names[at].strip() or f"column_{at}" for at in positions]
        if any(map(UNDECODED.search, keys)):
            raise Unreadable("has a header that cannot be decoded. Check `encoding`.")
        if len(set(keys)) < len(keys):
            raise called_twice(next(key for key in keys if keys.count(key) > 1))
    else:
        line, names, positions = (_by_name if request.by_name else _by_number)(grid, request, unit)
        keys = list(request.columns)
    width = max(_reach(names), max(positions) + 1) if line else len(names)
    unnamed = [] if request.columns else sorted(set(range(width)) - set(positions))
    first_name = _first_filled(names) if line else 0
    found = dict(zip(keys, positions, strict=True))
    index = [key for key, at in found.items() if at < first_name]
    faults, notes = _above(grid, line, _filled(names), request, unit)
    return Header(line, names, found, width, unnamed, index, faults, notes)


def _by_name(grid: Grid, request: Request, unit: str) -> tuple[int, list[str], list[int]]:
    line, cells = max(grid, key=lambda row: names_found(row[1], request))
    if not names_found(cells, request):
        line, cells = max(grid[:10], key=lambda row: _filled(row[1]))
    return line, cells, locate(cells, request, f" ({unit} {line})")


def _by_number(grid: Grid, request: Request, unit: str) -> tuple[int, list[str], list[int]]:
    last = max(column for column in request.columns.values() if isinstance(column, int))
    widths = [len(cells) for _, cells in grid]
    usual = max(dict.fromkeys(widths), key=widths.count)
    full = [row for row in grid if len(row[1]) > last] or grid
    # A title is narrower than the table, or padded with empty cells.
    needed = min(len(set(request.columns.values())), max(_filled(cells) for _, cells in full))
    line, first = next(row for row in full if _filled(row[1]) + _first_filled(row[1]) >= needed)
    positions = locate(first, request, f" ({unit} {line})")
    header = request.header
    if header is None:
        header = _is_header(first, [cells for at, cells in full if at > line], request)
    if header is None:
        raise _in_doubt(f"{unit} {line}", first)
    return (line, first, positions) if header else (0, [""] * max(usual, last + 1), positions)


def _is_header(first: list[str], later: list[list[str]], request: Request) -> bool | None:
    at = request.columns.get("label", request.columns.get("text"))
    if not isinstance(at, int):
        return None
    if _USUAL_NAMES.fullmatch(fold(first[at])) and all(row[at] != first[at] for row in later):
        return True
    recurs = any(row[at] == first[at] and row != first for row in later)
    return False if recurs and "label" in request.columns else None


def _of_all(grid: Grid, request: Request, unit: str) -> tuple[int, list[str], list[int]]:
    """With no names to look for, the header is the first row that spans the table."""
    last_rows = [cells for _, cells in grid[len(grid) // 2 :]]
    if request.header is False:
        width = statistics.median_high(map(len, last_rows))
        return 0, [""] * width, list(range(width))
    filled = statistics.median_low(map(_filled, last_rows))
    reach = statistics.median_low(map(_reach, last_rows))
    lines = {line for line, _ in grid}

    def spans(line: int, cells: list[str]) -> bool:
        nearly = _filled(cells) > max(1, filled / 2) and len(cells) >= reach and line + 1 in lines
        return nearly or _reach(cells) >= reach or _filled(cells) >= filled

    at = next(at for at, row in enumerate(grid) if spans(*row))
    line, names = grid[at]
    later = [cells for _, cells in grid[at + 1 :] if cells != names]
    if _may_be_data(names, later):
        if at and grid[at - 1][0] == line - 1 and len(grid[at - 1][1]) == reach - 1 > 1:
            # R writes no cell for the column of the rows' names.
            line, names, later = line - 1, ["", *grid[at - 1][1]], [names, *later]
        if request.header is None:
            raise _in_doubt(f"{unit} {line}", names)
    used = [
        column
        for column, name in enumerate(names)
        if name.strip() or _is_used(column, later, last=column >= _reach(names))
    ]
    return line, names, used


def _is_used(column: int, rows: list[list[str]], last: bool) -> bool:
    """Whether a column with no name is one. A few cells after the last name are spilled text."""
    filled = sum(column < len(row) and bool(row[column].strip()) for row in rows)
    return filled == len(rows) > 0 if last else filled > 0


def _may_be_data(first: list[str], later: list[list[str]]) -> bool:
    """Whether a row's cells are like those below them, or nothing shows them to be names."""
    if any(NUMBER.fullmatch(cell.strip()) for cell in first):
        return True
    columns = [
        (cell.strip(), [each.strip() for each in below if each.strip().lower() not in MISSING])
        for cell, below in zip(first, itertools.zip_longest(*later, fillvalue=""), strict=False)
        if cell.strip().lower() not in MISSING
    ]
    recurring = sum(cell in below for cell, below in columns)
    if recurring > _filled(first) / 2:
        return True
    if not later or any(below and all(map(NUMBER.fullmatch, below)) for _, below in columns):
        return False  # a word above numbers
    if any(
        _SENTENCE.fullmatch(cell[:200])
        or (_DIGITS.search(cell) and _form(cell) in map(_form, below))
        for cell, below in columns
    ):
        return True
    if any(_is_usual_name(cell) and cell not in below for cell, below in columns):
        return False
    return bool(recurring) or not any(_stands_out(*column) for column in columns)


def _is_usual_name(cell: str) -> bool:
    words = _NAME_WORD.findall(cell[:80])
    is_phrase = " " in cell and not cell.istitle()
    return bool(words) and not is_phrase and bool(_COLUMN_WORDS.fullmatch(words[-1]))


def _stands_out(cell: str, below: list[str]) -> bool:
    """Whether it is written otherwise than all the cells below, or these are a few classes."""
    if not below:
        return False
    styles = zip(*map(_style, below), strict=True)
    if any(own not in others for own, others in zip(_style(cell), styles, strict=True)):
        return True
    if " " not in cell and all(each.count(" ") > 1 or each[-1] in ".!?" for each in below):
        return True
    return len(set(below)) <= len(below) / 10


def _style(cell: str) -> tuple[bool, ...]:
    start = cell[:200]
    return start[0].isupper(), len(start) > 1, "_" in start, bool(_DIGITS.search(start))


def _form(cell: str) -> str:
    """What is the same in two dates, or in the names of two numbered files."""
    return _DIGITS.sub("1", cell[:80].strip())


def _in_doubt(place: str, cells: list[str]) -> Unreadable:
    return Unreadable(
        f"may or may not have a header: {place} is {listed(cells)}. "
        "Set `header: true` if these are the columns' names, and `header: false` if not."
    )


def _above(
    grid: Grid, header: int, named: int, request: Request, unit: str
) -> tuple[dict[int, str], list[str]]:
    """A title is narrower than the table, or short and set off by an empty row. Data is neither."""
    above = [(line, cells) for line, cells in grid if line < header]
    set_off = 0 < len(above) <= _LONGEST_TITLE and above[-1][0] < header - 1
    full = [] if set_off else [line for line, cells in above if _filled(cells) >= named]
    if full:
        return {line: _ABOVE.format(f"{unit} {header}") for line, _ in above if line >= full[0]}, []
    note = f"has its header in {unit} {header}, below a title of {plural(len(above), unit)}."
    return {}, [note] if len(above) > (_LONGEST_TITLE if request.columns else 0) else []


def _filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _first_filled(cells: Sequence[str]) -> int:
    return next((at for at, cell in enumerate(cells) if cell.strip()), 0)


def _reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((at + 1 for at in reversed(range(len(cells))) if cells[at].strip()), 0)
