"""CSV, TSV and their kin."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from datakiln.sources.tables.cells import (
    OpenTable,
    Request,
    Row,
    find_header,
    first_lines,
    names_at,
    notes_on_title,
)
from datakiln.sources.tables.records import ONE_COLUMN, grid_of, join_at_inner_crs, records
from datakiln.sources.tables.sniff import FAST_TEXT, sniff, uses_quotes


def read(file: TextIO, suffix: str, request: Request) -> OpenTable:
    head = first_lines(file)
    if hint := re.match(r'"?sep=(.)"?\s*$', head[0] if head else ""):
        head[0] = "\n"
        request = dataclasses.replace(request, delimiter=request.delimiter or hint[1])
    notes: list[str] = []
    dialect = sniff(head, suffix, request, notes)
    grid = grid_of(head, dialect)
    line, names, positions = find_header(grid, request, "line")
    notes += notes_on_title(grid, line, request, "line")
    if len(names) == 1 and not request.delimiter:
        dialect = dataclasses.replace(dialect, delimiter=ONE_COLUMN)
    skip = max(line, 1) if hint else line
    width = max(at for at, name in enumerate(names) if name.strip() or at in positions) + 1

    def lines() -> Iterator[str]:
        file.seek(0)
        if _rows_end_in_cr(head, line):
            return file
        above = itertools.islice(file, skip)
        cells = width if dialect.last is None else 1
        return itertools.chain(above, join_at_inner_crs(file, dialect.delimiter, cells))

    usual_csv = dialect.delimiter in ",;" or (suffix == ".csv" and len(names) == 1)
    if request.quotes is None and dialect.quote == '"' and not usual_csv:
        below = itertools.islice(lines(), max(skip - 1, 0), None)
        if not uses_quotes(below, dialect, len(names)):
            dialect = dataclasses.replace(dialect, quote=None)
    rows: Iterator[Row] = ((at, cells) for at, cells, _ in records(lines(), dialect) if at > skip)
    if dialect.last is not None:
        rows = _with_one_label(rows)
    rows = _select(rows, names, width, positions, notes)
    return OpenTable(rows, names_at(names, positions), "line", notes, delimiter=dialect.delimiter)


def _rows_end_in_cr(head: list[str], header: int) -> bool:
    ends = head[header - 1 : header] if header else head
    return sum(line.endswith("\r") for line in ends) >= len(ends) / 2


def _with_one_label(rows: Iterable[Row]) -> Iterator[Row]:
    for line, cells in rows:
        several = cells and cells[-1].startswith(FAST_TEXT) and len(cells) > 1
        yield line, "it has several labels, not one" if several else cells


def _select(
    rows: Iterable[Row], names: list[str], width: int, positions: list[int], notes: list[str]
) -> Iterator[Row]:
    """The requested cells of each row that lines up with the header, which names `width` cells."""
    header = names if len(names) > 1 else None
    unnamed = first_unnamed = 0
    is_all = positions == list(range(width))
    for line, cells in rows:
        if isinstance(cells, str):
            yield line, cells
            continue
        if is_all and len(cells) == width and cells[0].strip() and cells != header:
            yield line, cells  # as in nearly every row
            continue
        if not any(map(str.strip, cells)):
            continue
        beyond = len(cells) > width and any(map(str.strip, cells[width:]))
        if len(cells) < width:
            yield line, f"too few cells: {len(cells)} of {width}"
        elif beyond and (len(cells) != len(names) or cells[width].startswith(" ")):
            cure = "Quote a text that holds the delimiter"
            yield line, f"too many cells: {len(cells)}, not {width}. {cure}"
        elif cells == header:
            yield line, "it repeats the header"
        else:
            if beyond:
                unnamed, first_unnamed = unnamed + 1, first_unnamed or line
            yield line, [cells[at] for at in positions]
    if unnamed:
        notes.append(
            f"has cells beyond its last named column, first in line {first_unnamed} and in "
            f"{unnamed:,} in all. They were left out. If they are the rest of a text, quote that "
            "text. If not, name their column."
        )
