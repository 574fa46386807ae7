"""CSV, TSV and their kin."""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from datakiln.sources.tables import cells as table
from datakiln.sources.tables.cells import Grid, Request, Row, Table, Unreadable

_DELIMITERS = (",", "\t", ";", "|")
_ONE_COLUMN = "\udbff"
"""A delimiter that no decoded text holds."""
_LONGEST_CELL = 64 << 20
_BAD_QUOTE = (
    'a cell opens with a quote and does not end with one. Within quotes, write a quote as "", '
    "or set `quotes: false` if no cell is quoted"
)


@dataclasses.dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quotes: bool = True
    space_before: bool = False
    """Whether a space follows each delimiter."""
    space_after: bool = False
    """Whether a space ends each line."""


def read(file: TextIO, suffix: str, request: Request) -> Table:
    csv.field_size_limit(_LONGEST_CELL)
    head = list(itertools.islice(file, table.HEAD_ROWS))
    if hint := re.match(r'"?sep=(.)"?\s*$', head[0] if head else ""):
        head[0] = "\n"
        request = dataclasses.replace(request, delimiter=request.delimiter or hint[1])
    dialect = _sniff(head, suffix, request)
    grid = _grid(head, dialect)
    line, names, positions = table.find_header(grid, request, "line")
    if len(names) == 1 and not request.delimiter:
        dialect = dataclasses.replace(dialect, delimiter=_ONE_COLUMN)
    skip = max(line, 1) if hint else line
    usual_csv = dialect.delimiter in ",;" or (suffix == ".csv" and len(names) == 1)
    if request.quotes is None and not usual_csv:
        file.seek(0)
        lines = itertools.islice(file, max(skip - 1, 0), None)
        dialect = dataclasses.replace(dialect, quotes=_uses_quotes(lines, dialect, len(names)))
    file.seek(0)
    rows = ((at, cells) for at, cells, _ in _records(file, dialect) if at > skip)
    return Table(_select(rows, names, positions), "line", table.notes_on_title(grid, line, "line"))


def _records(
    file: Iterable[str], dialect: _Dialect
) -> Iterator[tuple[int, list[str] | str, list[str]]]:
    """Each record's first line number, its cells or its fault, and its lines as they are.

    A stray quote costs its own line only: the lines that it swallowed are read again.
    """
    lines = iter(file)
    again: collections.deque[str] = collections.deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield re.sub(r" (?=[\r\n]*$)", "", line) if dialect.space_after else line

    number = 1
    while True:
        try:
            for cells in csv.reader(
                feed(),
                delimiter=dialect.delimiter,
                quoting=csv.QUOTE_MINIMAL if dialect.quotes else csv.QUOTE_NONE,
                skipinitialspace=dialect.space_before,
                strict=True,
            ):
                yield number, cells, taken
                number += len(taken)
                taken = []
            return
        except csv.Error:
            too_long = len(taken[0]) > _LONGEST_CELL
            yield number, "a cell has over 64 million characters" if too_long else _BAD_QUOTE, taken
            again.extendleft(reversed(taken[1:]))
            number, taken = number + 1, []


def _grid(head: list[str], dialect: _Dialect) -> Grid:
    records = _records(head, dialect)
    return [(at, row) for at, row, _ in records if isinstance(row, list) and "".join(row).strip()]


def _sniff(head: list[str], suffix: str, request: Request) -> _Dialect:
    """The delimiter and the spacing, from the first lines."""
    usual = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(suffix)
    candidates = sorted(_DELIMITERS, key=lambda delimiter: delimiter != usual)
    spaced = all(line.rstrip("\r\n").endswith(" ") for line in head if line.strip())
    dialects = [
        _Dialect(delimiter, request.quotes is not False, True, spaced and request.by_name)
        for delimiter in ([request.delimiter] if request.delimiter else candidates)
    ]
    grids = {dialect: _grid(head, dialect) for dialect in dialects}
    if request.by_name:
        dialect = max(grids, key=lambda each: _header_score(grids[each], request))
    elif request.delimiter:
        dialect = dialects[0]
    else:
        dialect = _most_regular(grids, usual, request)
    tight = dataclasses.replace(dialect, space_before=False)
    return dialect if _is_padded(_grid(head, tight), request) else tight


def _is_padded(grid: Grid, request: Request) -> bool:
    """Whether a space follows each delimiter of the header, and the first of every later row."""
    rows = [cells for _, cells in grid if len(cells) > 1]
    if not rows:
        return False
    header = max(rows, key=lambda cells: table.names_found([c.strip(' "') for c in cells], request))
    cells = [*header[1:], *(row[1] for row in rows[rows.index(header) :])]
    return any(header[1:]) and all(cell[:1] in ("", " ") for cell in cells)


def _header_score(grid: Grid, request: Request) -> tuple[int, int]:
    """The names that one row holds; failing that, the width, for a message that lists columns."""
    found = max((table.names_found(cells, request) for _, cells in grid), default=0)
    return found, 0 if found or not grid else len(grid[0][1])


def _most_regular(grids: dict[_Dialect, Grid], usual: str | None, request: Request) -> _Dialect:
    """With no names to look for, the delimiter that gives the most rows one width."""
    shares = {}
    for dialect, grid in grids.items():
        widths = collections.Counter(len(cells) for _, cells in grid if len(cells) > 1)
        shares[dialect] = max(widths.values(), default=0) / max(len(grid), 1)
    best = [dialect for dialect, share in shares.items() if share == max(shares.values())]
    if (
        shares[best[0]] < 0.9
        and set(request.columns.values()) == {0}
        and usual != best[0].delimiter
    ):
        return dataclasses.replace(best[0], delimiter=_ONE_COLUMN)
    if len(best) > 1 and shares[best[0]] and best[0].delimiter != usual:
        rivals = " or ".join(repr(dialect.delimiter) for dialect in best)
        raise Unreadable(f"may be divided by {rivals}. Set `delimiter`.")
    return best[0]


def _uses_quotes(lines: Iterable[str], dialect: _Dialect, width: int) -> bool:
    """Whether quotes wrap cells, as spreadsheets write TSV, or are text, as scripts write it."""
    seen: collections.Counter[str] = collections.Counter()
    for _, cells, raw in _records(lines, dialect):
        if raw[0].strip():
            seen.update({"row", *_signs(cells, raw, dialect.delimiter, width)})
    quoted, literal = seen["quoted"], seen["literal"]
    if not seen["opens"] or literal > 3 * quoted:
        return False
    if quoted > 3 * literal:
        return True
    if not quoted:
        # All are like "this". Some writers wrap every text, and Excel those with commas.
        if seen["opens"] == seen["row"] > 1:
            return True
        if seen["needless"] or seen["bare comma"]:
            return False
        if seen["opens"] > 2:
            return True
    raise Unreadable(
        "has cells that open with a quote, which may or may not be part of the text. "
        "Set `quotes: false` if it is, and `quotes: true` if the quotes only wrap the cells."
    )


def _signs(cells: list[str] | str, raw: list[str], delimiter: str, width: int) -> Iterator[str]:
    """What one record, parsed as if quotes wrapped cells, says about that."""
    if '"' not in raw[0]:
        if "," in raw[0]:
            yield "bare comma"
        return
    split = [line.rstrip("\r\n").split(delimiter) for line in raw]
    if isinstance(cells, str) or len(raw) > 1 or len(cells) != len(split[0]):
        yield "opens"
        whole = all(len(pieces) == width for pieces in split if pieces != [""])
        yield "literal" if whole or isinstance(cells, str) else "quoted"
        return
    for piece, cell in zip(split[0], cells, strict=True):
        if piece != cell:
            yield "opens"
            if '"' in cell:
                yield "quoted"
            elif "," not in cell:
                yield "needless"
        elif '"' in cell:
            yield "literal"
        elif "," in cell:
            yield "bare comma"


def _select(rows: Iterable[Row], names: list[str], positions: list[int]) -> Iterator[Row]:
    """The requested cells of each row that lines up with the header."""
    named = max(at for at, name in enumerate(names) if name.strip() or at in positions) + 1
    header = names if len(names) > 1 else None
    for line, cells in rows:
        if isinstance(cells, str):
            yield line, cells
        elif not any(map(str.strip, cells)):
            continue
        elif len(cells) < named:
            yield line, f"too few cells: {len(cells)} of {named}"
        elif len(cells) != len(names) and any(map(str.strip, cells[named:])):
            yield (
                line,
                f"too many cells: {len(cells)}, not {named}. Quote a text that holds the delimiter",
            )
        elif cells == header:
            yield line, "it repeats the header"
        else:
            yield line, [cells[at] for at in positions]
