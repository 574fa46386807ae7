"""Excel workbooks."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import openpyxl
from openpyxl.utils.escape import unescape

from datakiln.core.errors import some, suggest
from datakiln.sources.tables.cells import (
    HEAD_ROWS,
    LONGEST_CELL,
    Grid,
    OpenTable,
    Request,
    Row,
    Unreadable,
    as_text,
    find_header,
    names_at,
    names_found,
    notes_on_title,
)
from datakiln.sources.tables.unpack import has_long_run

_LARGEST_WORKBOOK = 2 << 30
_HUGE_CELL = "has a cell of over 64 MB. Shorten or remove it."


class _Error(str):
    """A formula's error, such as #N/A."""


def read(file: IO[bytes], request: Request) -> OpenTable:
    _refuse_huge(file)
    with _as_damage(), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if request.sheet is not None:
        if request.sheet not in sheets:
            raise Unreadable(f"has no sheet {request.sheet!r}: {suggest(request.sheet, sheets)}")
        sheets = {request.sheet: sheets[request.sheet]}
    grids = {
        title: list(itertools.islice(_cells(sheet), HEAD_ROWS)) for title, sheet in sheets.items()
    }
    title = _choose(grids, request)
    line, names, positions = find_header(grids[title], request, "row")
    rows = ((number, cells) for number, cells in _cells(sheets[title]) if number > line)
    notes = notes_on_title(grids[title], line, request, "row")
    return OpenTable(_select(rows, names, positions), names_at(names, positions), "row", notes)


def _refuse_huge(file: IO[bytes]) -> None:
    """openpyxl would take all of a workbook's texts into memory before it gives the first."""
    with _as_damage(), zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > _LARGEST_WORKBOOK:
            raise Unreadable("unpacks to over 2 GB. Save it as CSV.")
        for part in parts:
            if part.file_size > LONGEST_CELL:
                with archive.open(part) as content:
                    if has_long_run(content, b"<", LONGEST_CELL):
                        raise Unreadable(_HUGE_CELL)


def _choose(grids: Mapping[str, Grid], request: Request) -> str:
    """The one sheet that has the columns, or else the nearest, whose columns an error lists."""
    scores = {
        title: max((names_found(cells, request) for _, cells in grid), default=-1)
        for title, grid in grids.items()
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    names = sum(isinstance(column, str) for column in request.columns.values())
    if not best:
        raise Unreadable("has no sheet of cells.")
    if len(best) > 1 and scores[best[0]] == names:
        raise Unreadable(f"has the columns in several sheets. Set `sheet` to one: {some(best)}.")
    return best[0]


def _cells(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    # Some programs record a wrong size for the sheet, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    with _as_damage():
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_text(cell) for cell in row]
            if any(map(str.strip, cells)):
                yield number, cells


def _text(cell: Any) -> str:
    if isinstance(cell.value, str):
        if len(cell.value) > LONGEST_CELL:
            raise Unreadable(_HUGE_CELL)
        return _Error(cell.value) if cell.data_type == "e" else str(unescape(cell.value))
    text = as_text(cell.value)
    # A cell that shows 007 holds the number 7.
    padded = text.isdigit() and re.fullmatch("0+", cell.number_format or "")
    return text.zfill(len(padded[0])) if padded else text


def _select(
    rows: Iterable[tuple[int, list[str]]], names: list[str], positions: list[int]
) -> Iterator[Row]:
    for number, row in rows:
        cells = [row[at] if at < len(row) else "" for at in positions]
        if errors := [cell for cell in cells if isinstance(cell, _Error)]:
            yield number, f"a cell holds the error {errors[0]}"
        elif row == names and len(row) > 1:
            yield number, "it repeats the header"
        else:
            yield number, cells


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, KeyError, IndexError, ValueError, TypeError, SyntaxError) as error:
        raise Unreadable(
            f"is a damaged workbook, or another kind of zip file ({error}). Save it as xlsx or CSV."
        ) from None
