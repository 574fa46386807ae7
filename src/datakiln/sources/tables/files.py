"""Opens a table of any kind."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO

from datakiln.core.errors import KilnError
from datakiln.core.system.decoding import decode
from datakiln.sources.tables import delimited, jsonlines
from datakiln.sources.tables.cells import Request, Table, Unreadable

_JSON = (".jsonl", ".ndjson", ".json")


@contextlib.contextmanager
def open_table(path: str, request: Request) -> Iterator[Table]:
    """The requested columns of a file. Whatever is wrong with it as a whole is a KilnError."""
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    try:
        with _open_unpacked(path) as file:
            yield _read(file, suffix, request)
    except Unreadable as error:
        raise KilnError(f"{path} {error}") from None
    except UnicodeError as error:
        raise KilnError(f"{path} cannot be decoded ({error}). Check `encoding`.") from None
    except (EOFError, zlib.error) as error:
        raise KilnError(f"{path} is damaged ({error}). Copy or export it again.") from None
    except OSError as error:
        # An error with a number and no name comes from the caller's writing, as to a full disk.
        if error.errno and error.filename != path:
            raise
        raise KilnError(f"{path} cannot be read: {error.strerror or error}.") from None


def _open_unpacked(path: str) -> IO[bytes]:
    with open(path, "rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else open(path, "rb")  # type: ignore[return-value]


def _read(file: IO[bytes], suffix: str, request: Request) -> Table:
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
    text, guess = decode(file, request.encoding)
    if suffix in _JSON or magic.startswith(b'{"'):
        table = jsonlines.read(text, request)
    else:
        table = delimited.read(text, suffix, request)
    if guess:
        table.notes.append(f"was {guess}. If that is wrong, set `encoding`.")
    return table
