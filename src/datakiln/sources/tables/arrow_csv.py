"""Reads a chunk of a delimited file with Arrow, if every row of it is in order.

Arrow takes stray quotes in silence and numbers no lines, so both are seen to here.
"""

import codecs
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from datakiln.core import arrow
from datakiln.core.schema import Array
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.tables.cells import Block
from datakiln.sources.tables.chunks import line_end
from datakiln.sources.tables.header import NUMBER, Header
from datakiln.sources.tables.leaves import is_blank
from datakiln.sources.tables.records import ONE_COLUMN, Dialect

_LF, _CR = 10, 13
_NO_DELIMITER = "\x1f"
"""Arrow needs one. A chunk that holds it has too many cells, and so is left to the csv module."""


def row_end(data: bytes, dialect: Dialect, cr_ends_rows: bool) -> int:
    """Where the last whole row ends: after a line, and outside of quotes."""

    def last_line(before: int) -> int:
        return line_end(data, before) if cr_ends_rows else data.rfind(b"\n", 0, before) + 1

    end = whole = last_line(len(data))
    quote = (dialect.quote or "").encode()
    if not quote or quote not in data:
        return end
    inside = data.count(quote, 0, end) % 2
    while inside and end:
        start = last_line(data.rfind(quote, 0, end))
        inside, end = inside ^ data.count(quote, start, end) % 2, start
    # Either the first row goes on, or a stray quote makes it seem to.
    return end or (whole if _quotes(data[:whole], dialect) is None else 0)


def read_chunk(
    data: bytes, first: int, dialect: Dialect, header: Header, floats: Collection[str] = ()
) -> tuple[Block, int] | None:
    """The rows and the number of lines, where `first` is the number of the first line.

    The columns in `floats` come as numbers, and so must have a plain one in every cell.
    """
    delimiter = _NO_DELIMITER if dialect.delimiter == ONE_COLUMN else dialect.delimiter
    plain = not (dialect.space_before or dialect.space_after) and dialect.last is None
    if not plain or not delimiter.isascii() or data.startswith(codecs.BOM_UTF8):
        return None
    if (quotes := _quotes(data, dialect)) is None or len(quotes) % 2 or _has_lone_cr(data, quotes):
        return None
    names = [str(at) for at in range(len(header.names))]
    numeric = {header.positions[key] for key in floats}
    numeric -= {at for key, at in header.positions.items() if key not in floats}
    if numeric and _has_padded_number(data):
        return None
    types = {name: pa.float64() if int(name) in numeric else pa.string() for name in names}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=dialect.quote if len(quotes) else False,
                newlines_in_values=bool(len(quotes)),
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=not data.isascii(), column_types=types, null_values=[]
            ),
        )
    except pa.ArrowInvalid:
        return None
    starts, count = _starts(data, quotes) if len(quotes) else (np.arange(len(table)), len(table))
    columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]
    if len(starts) != len(table) or not _fit(columns, header, numeric):
        return None
    for values in (arrow.numbers(columns[at]) for at in numeric):
        if not -1e15 < values.min() <= values.max() < 1e15:  # beyond, a float may have rounded
            return None
    wanted = {key: columns[at] for key, at in header.positions.items()}
    if not numeric and (filled := _filled(columns)) is not None:
        starts, wanted = (
            starts[filled],
            {key: each.filter(arrow.from_numpy(filled)) for key, each in wanted.items()},
        )
    return Block(starts + first, wanted, {}), count


def _quotes(data: bytes, dialect: Dialect) -> Array | None:
    """Where the quotes are, or None unless each opens a cell, ends one or is doubled."""
    if not dialect.quote or dialect.quote.encode() not in data:
        return np.zeros(0, np.int64)
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord(dialect.quote))
    beside = np.zeros(256, bool)
    beside[[_LF, _CR, ord(dialect.quote)]] = True
    if dialect.delimiter.isascii():
        beside[ord(dialect.delimiter)] = True
    # At either end of the data, a quote is taken for its own neighbour.
    before, after = (
        codes.take(quotes[::2] - 1, mode="clip"),
        codes.take(quotes[1::2] + 1, mode="clip"),
    )
    return quotes if beside[before].all() and beside[after].all() else None


def _has_padded_number(data: bytes) -> bool:
    """Whether a cell or a word may be a code such as `007`."""
    codes = np.frombuffer(b"\n" + data, np.uint8)
    is_digit = codes - np.uint8(ord("0")) < 10
    within = is_digit[:-2] | (codes[:-2] == ord("."))
    zeros = np.flatnonzero((codes[1:-1] == ord("0")) & is_digit[2:] & ~within)
    in_exponent = np.isin(codes[zeros], list(b"+-")) & np.isin(codes[zeros - 1], list(b"eE"))
    return not in_exponent.all()


def _has_lone_cr(data: bytes, quotes: Array) -> bool:
    if b"\r" not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(codes == _CR)
    lone = returns[codes.take(returns + 1, mode="clip") != _LF]
    return bool((np.searchsorted(quotes, lone) % 2 == 0).any())


def _starts(data: bytes, quotes: Array) -> tuple[Array, int]:
    """The line from 0 in which each row starts, and the number of lines."""
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == _LF)
    ends = np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0)
    starts = np.concatenate([[0], ends + 1])
    return (starts[:-1], len(breaks)) if data.endswith(b"\n") else (starts, len(breaks) + 1)


def _fit(columns: list[Any], header: Header, numeric: Collection[int]) -> bool:
    """Whether no row has cells without a name, or repeats the header."""
    unnamed = [*header.unnamed, *range(header.width, len(columns))]
    if not all(is_blank(columns[at]).all() for at in unnamed):
        return False
    if not header.line or header.width == 1:
        return True
    if numeric:  # a name among them would have failed, unless it is a number too
        return not all(NUMBER.fullmatch(header.names[at].strip()) for at in numeric)
    named = zip(columns[: header.width], header.names, strict=False)
    return not all(_holds(column, name) for column, name in named)


def _holds(column: Any, text: str) -> bool:
    """`pc.equal` would import pandas, to make a scalar of the text."""
    as_long = arrow.row_sizes(column) == len(text.encode(errors="replace"))
    if not as_long.any() or UNDECODED.search(text):
        return False
    return bool((as_long & arrow.numbers(pc.starts_with(column, text))).any())


def _filled(columns: list[Any]) -> Array | None:
    """Which rows have a cell that is not blank, or None if all do."""
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        blank &= is_blank(column)
        if not blank.any():
            return None
    return ~blank
