"""JSON Lines, and a JSON array of objects."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from datakiln.sources.tables import cells as table
from datakiln.sources.tables.cells import Request, Row, Table, Unreadable

# Numbers stay as they are spelled. pandas writes NaN for an empty cell.
_decode = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
).decode


def read(file: TextIO, request: Request) -> Table:
    is_array = file.read(4096).lstrip().startswith("[")
    file.seek(0)
    values = _items(file) if is_array else _lines(file)
    head = list(itertools.islice(values, table.HEAD_ROWS))
    objects = [value for _, value in head if isinstance(value, dict)]
    if not objects:
        raise Unreadable('holds no JSON objects. Give one a line, as in {"text": "Fine."}.')
    names = _column_names(objects, request)
    wanted = [names[at] for at in table.locate(names, request)]
    rows = _select(itertools.chain(head, values), wanted, request)
    return Table(rows, "item" if is_array else "line")


def _column_names(objects: list[dict[str, Any]], request: Request) -> list[str]:
    """The keys of some objects. Of those that differ only in case or spacing, one is listed."""
    names: dict[str, str] = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(objects)):
        if table.fold(key) not in names or key in request.columns.values():
            names[table.fold(key)] = key
    return list(names.values())


def _lines(file: TextIO) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file, 1):
        if not line.isspace():
            try:
                yield number, _decode(line)
            except (ValueError, RecursionError) as error:
                yield number, error


def _items(file: TextIO) -> Iterator[tuple[int, Any]]:
    try:
        return enumerate(_decode(file.read()), 1)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"is not valid JSON ({error}). Give one object a line.") from None


def _select(values: Iterable[tuple[int, Any]], keys: list[str], request: Request) -> Iterator[Row]:
    fold = functools.lru_cache(1024)(table.fold)
    for number, value in values:
        if isinstance(value, json.JSONDecodeError):
            yield number, f"not valid JSON: {value.msg.removesuffix(' at')} at column {value.colno}"
        elif not isinstance(value, dict):
            yield number, "not a JSON object"
        else:
            absent = [key for key in keys if key not in value]
            if absent:
                spelled = {fold(key): key for key in value}
                value |= {key: value[spelled[fold(key)]] for key in absent if fold(key) in spelled}
                absent = [key for key in absent if key not in value]
            if absent:
                yield number, f"no key {absent[0]!r}; it has {list(value)}"
            else:
                yield number, table.pick([value[key] for key in keys], request)
