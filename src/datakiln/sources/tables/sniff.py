"""Tells how a delimited file was written."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from datakiln.sources.tables.cells import Grid, Request, Unreadable, names_found
from datakiln.sources.tables.header import NUMBER
from datakiln.sources.tables.records import ONE_COLUMN, Dialect, grid_of, records

FAST_TEXT = "__label__"
"""What each of fastText's labels starts with."""

_DELIMITERS = (",", "\t", ";", "|")


def sniff(head: list[str], suffix: str, request: Request, notes: list[str]) -> Dialect:
    """The dialect, from the first lines. What the user should check is added to `notes`."""
    if _ends_in_free_text(head, request):
        last = int(request.columns["text"])
        return Dialect(" ", quote=None, last=last)
    usual = {".csv": ",", ".tsv": "\t", ".tab": "\t"}.get(suffix)
    candidates = sorted(_DELIMITERS, key=lambda delimiter: delimiter != usual)
    spaced = all(line.rstrip("\r\n").endswith(" ") for line in head if line.strip())
    quote = None if request.quotes is False else "'" if request.quotes == "'" else '"'
    dialects = [
        Dialect(delimiter, quote, True, spaced and (request.by_name or not request.columns))
        for delimiter in ([request.delimiter] if request.delimiter else candidates)
    ]
    grids = {dialect: grid_of(head, dialect) for dialect in dialects}
    if request.by_name:
        dialect = max(grids, key=lambda each: _header_score(grids[each], request))
    elif request.delimiter:
        dialect = dialects[0]
    else:
        dialect = _most_regular(grids, usual, request)
    if dialect.delimiter == ONE_COLUMN:
        return Dialect(ONE_COLUMN, quote)
    tight = dataclasses.replace(dialect, space_before=False)
    aligned = dialect.delimiter == " " and request.delimiter
    if not aligned and not _is_padded(grid_of(head, tight), grid_of(head, dialect), request, notes):
        dialect = tight
    single = dataclasses.replace(dialect, quote="'")
    if request.quotes is None and _is_regular(head, single) and not _is_regular(head, dialect):
        notes.append("was read with single quotes around cells. If that is wrong, set `quotes`.")
        return single
    return dialect


def _ends_in_free_text(head: list[str], request: Request) -> bool:
    """Whether each line is a label, a space and the text, as in fastText's and TREC's files."""
    numbers = [column for column in request.columns.values() if isinstance(column, int)]
    if request.by_name or len(numbers) < 2 or request.columns.get("text") != max(numbers):
        return False
    firsts = [line.partition(" ")[0] for line in head if line.strip()]
    if request.delimiter in (None, " ") and all(
        first.startswith(FAST_TEXT) and not any(mark in first for mark in _DELIMITERS)
        for first in firsts
    ):
        return True
    if request.delimiter != " " or request.quotes:
        return False
    lines = [line for line in head if line.strip()]
    quoted = sum(' "' in line and line.rstrip().endswith('"') for line in lines) > len(lines) / 2
    return not quoted and not _is_regular(head, Dialect(" "))


def _is_regular(head: list[str], dialect: Dialect) -> bool:
    """Whether all rows have one width. Apostrophes must not get there by swallowing lines."""
    rows = [(cells, raw) for _, cells, raw in records(head, dialect) if cells]
    widths = {0 if isinstance(cells, str) else len(cells) for cells, _ in rows}
    whole = dialect.quote != "'" or all(len(raw) == 1 for _, raw in rows)
    return whole and len(widths) == 1 and widths != {0}


def _is_padded(tight: Grid, loose: Grid, request: Request, notes: list[str]) -> bool:
    """Whether spaces follow the delimiters, from the rows as read with and without them."""
    starts = {line for line, _ in loose}
    rows = [cells for line, cells in tight if len(cells) > 1 and line in starts]
    if not rows:
        return False
    header = max(rows, key=lambda cells: names_found([c.strip(' "') for c in cells], request))
    seconds = [row[1] for row in rows[rows.index(header) + 1 :] if row[1]]
    padded = sum(cell.startswith(" ") for cell in seconds)
    if any(header[1:]) and all(cell[:1] in ("", " ") for cell in header[1:]):
        return padded == len(seconds) or padded > len(seconds) / 2
    if padded == len(seconds) > 1 and not request.delimiter:
        notes.append(
            "has a space after the delimiter in its rows, which was left out. To keep it, set "
            "`delimiter`."
        )
        return True
    return False


def _header_score(grid: Grid, request: Request) -> tuple[int, int]:
    """The names that one row holds; failing that, the width, for a message that lists columns."""
    found = max((names_found(cells, request) for _, cells in grid), default=0)
    return found, 0 if found or not grid else len(grid[0][1])


def _most_regular(grids: dict[Dialect, Grid], usual: str | None, request: Request) -> Dialect:
    """With no names to look for, the delimiter that gives the most rows one width."""
    shares, rows = {}, max(1, *map(len, grids.values()))
    for dialect, grid in grids.items():
        widths = collections.Counter(len(cells) for _, cells in grid if len(cells) > 1)
        shares[dialect] = max(widths.values(), default=0) / rows
    best = [dialect for dialect, share in shares.items() if share == max(shares.values())]
    one_will_do = set(request.columns.values()) <= {0} and usual != best[0].delimiter
    if not request.columns and shares[best[0]] < 0.6 and _has_spaced_numbers(grids[best[0]]):
        raise Unreadable(
            'may be divided by spaces. Set `delimiter: " "` if it is, and `delimiter: tab` if each '
            "line is one cell."
        )
    if one_will_do and shares[best[0]] < (0.9 if request.columns else 0.6):
        return dataclasses.replace(best[0], delimiter=ONE_COLUMN)
    # A tab is no part of a text or a number, as a comma may be.
    if len(best) > 1 and shares[best[0]] and not usual == best[0].delimiter == "\t":
        rivals = " or ".join(repr(dialect.delimiter) for dialect in best)
        raise Unreadable(f"may be divided by {rivals}. Set `delimiter`.")
    return best[0]


def _has_spaced_numbers(grid: Grid) -> bool:
    """Whether nearly all lines have the same number of words, and numbers among them."""
    rows = [" ".join(cells)[:100_000].lstrip("# ").split() for _, cells in grid]
    width = len(rows[-1]) if rows else 0
    alike = [row for row in rows if len(row) == width]
    numbers = sum(any(map(NUMBER.fullmatch, row)) for row in alike)
    if width < 2 or len(rows[0]) < 2 or len(alike) < 0.8 * len(rows):
        return False
    return numbers >= len(alike) / 2


def uses_quotes(lines: Iterable[str], dialect: Dialect, width: int) -> bool:
    """Whether quotes wrap cells, as spreadsheets write TSV, or are text, as scripts write it."""
    seen: collections.Counter[str] = collections.Counter()
    for _, cells, raw in records(lines, dialect):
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
