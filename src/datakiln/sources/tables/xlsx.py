"""Excel workbooks."""

import contextlib
import dataclasses
import decimal
import itertools
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from datakiln.core.columns import batched
from datakiln.core.errors import abridge, suggest
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables.cells import (
    HEAD_ROWS,
    LONGEST_CELL,
    MISSING,
    Block,
    Grid,
    OpenTable,
    Request,
    Unreadable,
    as_text,
    names_found,
)
from datakiln.sources.tables.header import Header, find_header
from datakiln.sources.tables.unpack import has_long_run

_LARGEST_WORKBOOK = 2 << 30
_HUGE_CELL = "has a cell of over 64 MB. Shorten or remove it."
_BLOCK_ROWS, _BLOCK_CELLS = 20_000, 500_000
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF]|D[89A-F][0-9A-F]{2})_", re.IGNORECASE)
"""Of a character that XML cannot hold, or of the `_` that would start an escape."""
_FORMULA = re.compile(rb"<(\w+:)?f[ />]")
_NOT_COMPUTED = re.compile(rb'fullCalcOnLoad="(1|true)"')
"""Set by a program that computes nothing. XlsxWriter then saves 0 as each formula's result."""


class _Error(str):
    """A formula's error, such as #N/A."""


class _Uncomputed(str):
    """A formula without a result."""


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl's own undoes half of an escape, after which none can be told from a text."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as content:
                for _, node in iterparse(content):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()


@dataclasses.dataclass
class _Book:
    values: dict[str, Any]
    formulas: dict[str, Any]
    """The same sheets with their formulas, if there are any."""
    zeros_are_results: bool

    def rows(self, title: str) -> Iterator[tuple[int, list[Any]]]:
        formulas = _rows(self.formulas[title]) if self.formulas else itertools.repeat(())
        with _as_damage():
            for number, (row, written) in enumerate(
                zip(_rows(self.values[title]), formulas, strict=False), 1
            ):
                values = [_value(cell) for cell in row]
                for at, cell in enumerate(written):
                    if cell.data_type == "f" and self._is_uncomputed(row[at]):
                        values[at] = _Uncomputed(cell.coordinate)
                if any(as_text(value).strip() for value in values):
                    yield number, values

    def _is_uncomputed(self, cell: Any) -> bool:
        if cell.value is None:
            return bool(cell.data_type != "str")  # which marks a result that is an empty text
        return cell.value == 0 and not self.zeros_are_results


def read(file: IO[bytes], request: Request) -> OpenTable:
    _refuse_huge(file)
    book = _open(file)
    titles = list(book.values)
    if request.sheet is not None:
        if request.sheet not in titles:
            raise Unreadable(f"has no sheet {request.sheet!r}: {suggest(request.sheet, titles)}")
        titles = [request.sheet]
    heads = {title: itertools.islice(book.rows(title), HEAD_ROWS) for title in titles}
    grids = {title: [(n, list(map(as_text, row))) for n, row in heads[title]] for title in titles}
    title = _choose(grids, request)
    header = find_header(grids[title], request, "row")
    rows = ((number, values) for number, values in book.rows(title) if number > header.line)
    blocks = _blocks(rows, header, request)
    return OpenTable(blocks, "row", header.notes, index=header.index, is_workbook=True)


def _open(file: IO[bytes]) -> _Book:
    def sheets(data_only: bool) -> dict[str, Any]:
        reader = _Reader(file, read_only=True, data_only=data_only)
        reader.read()
        return {sheet.title: sheet for sheet in reader.wb.worksheets}

    def holds(folder: str, pattern: re.Pattern[bytes]) -> bool:
        for name in archive.namelist():
            if folder in name and name.endswith(".xml"):
                with archive.open(name) as content:
                    last = b""
                    while piece := content.read(1 << 20):
                        if pattern.search(last + piece):
                            return True
                        last = piece[-32:]
        return False

    with _as_damage(), warnings.catch_warnings(action="ignore"), zipfile.ZipFile(file) as archive:
        formulas = sheets(False) if holds("worksheets/", _FORMULA) else {}
        return _Book(sheets(True), formulas, not holds("workbook", _NOT_COMPUTED))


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
        raise Unreadable(f"has the columns in several sheets. Set `sheet` to one: {abridge(best)}.")
    return best[0]


def _rows(sheet: Any) -> Iterator[Any]:
    # Some programs record a wrong size for the sheet, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    yield from sheet.iter_rows()


def _value(cell: Any) -> Any:
    """None, a number, a bool or a text."""
    value = cell.value
    if isinstance(value, str):
        if len(value) > LONGEST_CELL:
            raise Unreadable(_HUGE_CELL)
        return _Error(value) if cell.data_type == "e" else _unescaped(value)
    if value is None or isinstance(value, bool):
        return value
    if not isinstance(value, int | float) or (abs(value) >= 1 << 63 and isinstance(value, int)):
        return as_text(value)
    # A cell that shows 007 holds the number 7.
    padded = re.fullmatch("00+", cell.number_format or "") and as_text(value).isdigit()
    return as_text(value).zfill(len(cell.number_format)) if padded else value


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    if UNDECODED.search(text):  # the halves of a character, each escaped
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _blocks(
    rows: Iterable[tuple[int, list[Any]]], header: Header, request: Request
) -> Iterator[Block]:
    faults = dict(header.faults)
    numeric: set[str] = set()
    noted = {*request.columns, *request.texts}
    for some_rows in batched(rows, lambda row: len(row[1]), _BLOCK_ROWS, _BLOCK_CELLS):
        good = {}
        for number, values in some_rows:
            values += [None] * (header.width - len(values))
            # Beyond an empty column, a sheet may have remarks that are no part of the table.
            apart = request.columns and values[header.width : header.width + 1] == [None]
            cells = list(map(as_text, values[: header.width if apart else None]))
            if fault := header.misfit(cells):
                faults[number] = fault
            else:
                good[number] = values
        columns = {}
        for key, at in header.positions.items():
            column = {number: values[at] for number, values in good.items()}
            if key not in request.texts and _are_numbers(column.values(), key in numeric):
                numeric.add(key)
            else:
                numeric.discard(key)
                if key not in noted and (note := _note_on_texts(key, column)):
                    noted.add(key)
                    header.notes.append(note)
                if key in request.columns and key not in request.texts:
                    column = {number: _without_mark(value) for number, value in column.items()}
            columns[key] = _column(column, key in numeric, faults)
        yield Block(np.fromiter(good, np.int64, len(good)), columns, faults)
        faults = {}
    if faults:
        yield Block(np.zeros(0, np.int64), {}, faults)


def _are_numbers(values: Iterable[Any], were_numbers: bool) -> bool:
    """Whether there are numbers, and beside them only errors and words such as NA."""
    present = [
        value
        for value in values
        if value is not None
        and not isinstance(value, _Error)
        and not (isinstance(value, str) and value.strip().lower() in MISSING)
    ]
    return all(type(value) in (int, float) for value in present) if present else were_numbers


def _without_mark(value: Any) -> Any:
    """A fraction as `25e-1`, which stays 2.5 whatever decimal mark the texts beside it have."""
    if not isinstance(value, float) or not math.isfinite(value) or value.is_integer():
        return value
    sign, digits, exponent = decimal.Decimal(repr(value)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _note_on_texts(name: str, cells: Mapping[int, Any]) -> str | None:
    """Names a cell that makes text of a column of numbers."""
    texts = {row: v for row, v in cells.items() if type(v) is str and v.lower() not in MISSING}
    if not 0 < len(texts) < sum(type(value) in (int, float) for value in cells.values()):
        return None
    row = min(texts)
    return (
        f"has text among the numbers of {name}, such as {texts[row][:40]!r} in row {row}, and so "
        "all are text. To choose its kind, set `columns`."
    )


def _column(cells: Mapping[int, Any], numeric: bool, faults: dict[int, str]) -> Any:
    """Cells of different types come as text. Errors are added to `faults`."""
    for number, value in cells.items():
        if isinstance(value, _Uncomputed):
            raise Unreadable(
                f"has a formula in {value} whose result was never computed. Open it in a "
                "spreadsheet program and save it, or leave the column out of `columns`."
            )
        if isinstance(value, _Error) and not (numeric and value == "#N/A"):
            faults.setdefault(number, f"a cell holds the error {value}")
    values = list(cells.values())
    if numeric:
        values = [None if isinstance(value, str) else value for value in values]
        if float not in map(type, values):
            return pa.array(values, pa.int64())
        return pa.array(
            [value if value is None else float(value) for value in values], pa.float64()
        )
    if set(map(type, values)) <= {bool, type(None)}:
        return pa.array(values)
    return pa.array(list(map(as_text, values)), pa.string())


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, KeyError, IndexError, ValueError, TypeError, SyntaxError) as error:
        raise Unreadable(
            f"is a damaged workbook, or another kind of zip file ({error}). Save it as xlsx or CSV."
        ) from None
