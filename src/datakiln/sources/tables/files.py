"""Opens a table of any kind."""

import contextlib
import csv
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO

from datakiln.core.errors import KilnError
from datakiln.core.system.charsets import IF_MISREAD, Garbled, find_encoding
from datakiln.sources.tables import delimited, jsonlines
from datakiln.sources.tables.cells import (
    LONGEST_CELL,
    Empty,
    OpenTable,
    Request,
    Unreadable,
)
from datakiln.sources.tables.chunks import Utf8File, as_str
from datakiln.sources.tables.unpack import open_unpacked, plain_name

_JSON = (".jsonl", ".ndjson", ".json")
_CONTROL = re.compile("[\0-\x08\x10-\x1a]")

_ReadJson = Callable[[Utf8File, str, Request], OpenTable]


class EmptyFile(KilnError):
    """A table with no header and no rows."""


def suffix_of(path: str) -> str:
    return PurePath(plain_name(path)).suffix


@contextlib.contextmanager
def open_table(
    path: str, request: Request, name: str | None = None, read_json: _ReadJson = jsonlines.read
) -> Iterator[OpenTable]:
    """The requested columns of a file, which errors call `name`."""
    before = csv.field_size_limit(LONGEST_CELL)  # it is one for the whole process
    try:
        with explained(name or path), open_unpacked(path) as file:
            yield _read(file, suffix_of(path), request, read_json)
    finally:
        csv.field_size_limit(before)


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Whatever is wrong with a file as a whole becomes a KilnError."""
    try:
        yield
    except Empty as error:
        raise EmptyFile(f"{path} {error}") from None
    except Unreadable as error:
        raise KilnError(f"{path} {error}") from None
    except Garbled as error:
        raise KilnError(f"{path} cannot be decoded: {error}. Mend it, or set `encoding`.") from None
    except UnicodeError as error:
        raise KilnError(f"{path} cannot be decoded ({error}). Check `encoding`.") from None
    except (EOFError, zlib.error) as error:
        raise KilnError(f"{path} is damaged ({error}). Copy or export it again.") from None
    except OSError as error:
        raise KilnError(f"{path} cannot be read: {error.strerror or error}.") from None


def _read(file: IO[bytes], suffix: str, request: Request, read_json: _ReadJson) -> OpenTable:
    magic = file.read(4)
    file.seek(0)
    if magic == b"PAR1" or (magic and suffix == ".parquet"):
        from datakiln.sources.tables import parquet

        return parquet.read(file, request)
    if magic == b"PK\x03\x04":
        from datakiln.sources.tables import xlsx

        return xlsx.read(file, request)
    if magic == b"\xd0\xcf\x11\xe0":
        raise Unreadable("is an old or encrypted workbook. Save it as plain xlsx or CSV.")
    codec, guess = find_encoding(file, request.encoding)
    text = Utf8File(file, codec)
    start = as_str(text.reader()(4096))
    _refuse_binary(start, request)
    if suffix in _JSON or start.startswith('{"'):
        table = read_json(text, suffix, request)
    else:
        table = delimited.read(text, suffix, request)
    if guess:
        table.notes.append(f"was {guess}. {IF_MISREAD}")
    return table


def _refuse_binary(start: str, request: Request) -> None:
    found = [each for each in _CONTROL.findall(start) if each != request.delimiter]
    if len(set(found)) > 4 or len(found) > max(len(start) / 3, 32):
        raise Unreadable(
            "is binary data, not a table. Give CSV, TSV, JSON Lines, Parquet or xlsx, plain or as "
            ".gz or .zst. If it is text, it cannot be decoded: check `encoding`, and that it is "
            "whole."
        )
