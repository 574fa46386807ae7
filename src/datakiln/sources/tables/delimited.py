"""CSV, TSV and their kin. Their cells come as text, since the file gives no types."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from datakiln.core.columns import batched
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables import arrow_csv
from datakiln.sources.tables.cells import HEAD_ROWS, Block, OpenTable, Request, undecoded
from datakiln.sources.tables.chunks import CHUNK_BYTES, Utf8File, as_str
from datakiln.sources.tables.header import Header, find_header
from datakiln.sources.tables.records import (
    ONE_COLUMN,
    Dialect,
    RawRow,
    grid_of,
    join_at_inner_crs,
    records,
)
from datakiln.sources.tables.sniff import FAST_TEXT, sniff, uses_quotes

_BLOCK_ROWS = 20_000
_TRIES_AS_FLOATS = 2
_COLUMNS_A_CHUNK = 256
"""A wider table has larger chunks, since each column of a chunk costs some calls."""


def read(file: Utf8File, suffix: str, request: Request) -> OpenTable:
    first = _first_lines(file)
    head = list(map(as_str, first))
    if hint := re.match(r'"?sep=(.)"?\s*$', head[0] if head else ""):
        head[0] = "\n"
        request = dataclasses.replace(request, delimiter=request.delimiter or hint[1])
    notes: list[str] = []
    dialect = sniff(head, suffix, request, notes)
    header = find_header(grid_of(head, dialect), request, "line")
    if len(header.names) == 1 and request.delimiter in (None, " "):
        dialect = Dialect(ONE_COLUMN, dialect.quote)
    above = max(header.line - 1, bool(hint))
    ends = head[header.line - 1 : header.line] if header.line else head
    body = _Body(file, dialect, header, sum(line[-1] == "\r" for line in ends) >= len(ends) / 2)
    usual_csv = dialect.delimiter in ",;" or (suffix == ".csv" and len(header.names) == 1)
    in_doubt = request.quotes is None and dialect.quote == '"' and not usual_csv
    if in_doubt and not body.uses_quotes(sum(map(len, first[:above]))):
        body.dialect = dataclasses.replace(dialect, quote=None)
    if header.line:  # whose names may hold line breaks
        above += len(next(records(head[above:], body.dialect))[2])
    floats: set[str] = set()
    blocks = body.blocks(sum(map(len, first[:above])), above + 1, floats)
    notes += header.notes
    return OpenTable(blocks, "line", notes, dialect.delimiter, index=header.index, floats=floats)


def _first_lines(file: Utf8File) -> list[bytes]:
    """The lines in which the header is looked for. Fewer of them, if they are huge."""
    lines: list[bytes] = []
    for chunk in itertools.islice(file.chunks(), HEAD_ROWS):
        lines += chunk.splitlines(keepends=True)[: HEAD_ROWS - len(lines)]
        if len(lines) == HEAD_ROWS or len(chunk) > 1 << 20 or sum(map(len, lines)) > 1 << 20:
            break
    return lines[:1] + list(itertools.takewhile(lambda line: len(line) < 4 << 20, lines[1:]))


@dataclasses.dataclass
class _Body:
    """The rows below the header."""

    file: Utf8File
    dialect: Dialect
    header: Header
    cr_ends_rows: bool

    def uses_quotes(self, skip: int) -> bool:
        """Decided by a few chunks, from the first in which a cell opens with a quote."""
        marks = ("\n", "\r", " " if self.dialect.space_before else self.dialect.delimiter)
        opening = [f'{mark}"'.encode() for mark in marks if mark != ONE_COLUMN]

        def is_plain(chunk: bytes) -> bool:
            return b'"' not in chunk or not (chunk[:1] == b'"' or any(e in chunk for e in opening))

        telling = itertools.dropwhile(is_plain, self._chunks(skip))
        lines = itertools.chain.from_iterable(map(self._lines, itertools.islice(telling, 3)))
        return uses_quotes(lines, self.dialect, len(self.header.names))

    def blocks(self, skip: int, line: int, floats: set[str]) -> Iterator[Block]:
        """Arrow reads each chunk that it can. The csv module reads the others, to name bad rows."""
        if self.header.faults:
            yield self._block([])._replace(faults=dict(self.header.faults))
        chunks, tries = self._chunks(skip), _TRIES_AS_FLOATS
        for chunk in chunks:
            found = None
            if floats and tries:
                found = arrow_csv.read_chunk(chunk, line, self.dialect, self.header, floats)
                tries = _TRIES_AS_FLOATS if found else tries - 1
            if found := found or arrow_csv.read_chunk(chunk, line, self.dialect, self.header):
                del chunk
                yield found[0]
                line += found[1]
                continue
            rows = self._rows(itertools.chain([chunk], chunks), line)
            for some in batched(rows, lambda row: len(row[2][0]), _BLOCK_ROWS, CHUNK_BYTES):
                yield self._block(some)
                line = some[-1][0] + len(some[-1][2])

    def _chunks(self, skip: int) -> Iterator[bytes]:
        cut = functools.partial(
            arrow_csv.row_end, dialect=self.dialect, cr_ends_rows=self.cr_ends_rows
        )
        return self.file.chunks(skip, cut, min(8, 1 + self.header.width // _COLUMNS_A_CHUNK))

    def _lines(self, chunk: bytes) -> list[str]:
        lines = list(map(as_str, chunk.splitlines(keepends=True)))
        if self.cr_ends_rows or b"\r" not in chunk:
            return lines
        width = self.header.width if self.dialect.last is None else 1
        return list(join_at_inner_crs(lines, self.dialect.delimiter, width))

    def _rows(self, chunks: Iterable[bytes], first: int) -> Iterator[RawRow]:
        """The records up to the first that ends where a chunk does."""
        taken = 0

        def lines() -> Iterator[str]:
            nonlocal taken
            for some in map(self._lines, chunks):
                taken += len(some)
                yield from some

        for number, cells, raw in records(lines(), self.dialect):
            yield first + number - 1, cells, raw
            if number - 1 + len(raw) == taken:
                return

    def _block(self, rows: list[RawRow]) -> Block:
        good: dict[int, list[str]] = {}
        faults = {}
        for line, cells, _ in rows:
            if isinstance(cells, str):
                faults[line] = cells
            elif any(map(str.strip, cells)):
                if fault := self._fault(cells):
                    faults[line] = fault
                else:
                    good[line] = cells
        columns = {}
        for key, at in self.header.positions.items():
            column = [cells[at] for cells in good.values()]
            try:
                columns[key] = pa.array(column, pa.string())
            except UnicodeError:
                for row, line in enumerate(good):
                    if UNDECODED.search(column[row]):
                        faults.setdefault(line, undecoded(self.header.name_of(key)))
                        column[row] = ""
                columns[key] = pa.array(column, pa.string())
        return Block(np.fromiter(good, np.int64, len(good)), columns, faults)

    def _fault(self, cells: list[str]) -> str | None:
        if self.dialect.last is not None and len(cells) > 1 and cells[-1].startswith(FAST_TEXT):
            return "it has several labels, not one"
        if len(cells) < self.header.width:
            return f"too few cells: {len(cells)} of {self.header.width}"
        return self.header.misfit(cells)
