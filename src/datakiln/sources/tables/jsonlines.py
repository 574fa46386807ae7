"""JSON Lines, and a JSON array of objects."""

import collections
import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, TextIO, TypeGuard

from datakiln.sources.tables.cells import (
    HEAD_ROWS,
    LONGEST_CELL,
    Empty,
    OpenTable,
    Request,
    Row,
    Unreadable,
    first_lines,
    fold,
    locate,
    pick,
)

# Numbers stay as they are spelled. pandas writes NaN for an empty cell.
_decode = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
).decode


LARGEST_ARRAY = 512 << 20
"""In characters. An array is read whole."""


def is_array(start: str) -> bool:
    return start.lstrip().startswith("[")


def read(file: TextIO, request: Request) -> OpenTable:
    whole = is_array(file.read(4096))
    file.seek(0)
    values: Iterable[tuple[int, Any]]
    if whole:
        values = _items(file)
        head = list(itertools.islice(values, HEAD_ROWS))
        values = itertools.chain(head, values)
    else:
        lines = first_lines(file)
        head, values = list(_lines(lines)), _lines(itertools.chain(lines, file))
    objects = [value for _, value in head if isinstance(value, dict)]
    if not any(objects):
        problem = Unreadable if head else Empty
        raise problem('holds no JSON objects. Give one a line, as in {"text": "Fine."}.')
    names = _column_names(objects, request)
    wanted = [names[at] for at in locate(names, request)]
    return OpenTable(_select(values, wanted, request), wanted, "item" if whole else "line")


def _column_names(objects: list[dict[str, Any]], request: Request) -> list[str]:
    """The keys of some objects. Spellings of a key are one column, unless an object has several."""
    spellings = collections.defaultdict(list)
    for key in dict.fromkeys(itertools.chain.from_iterable(objects)):
        spellings[fold(key)].append(key)
    names = []
    for keys in spellings.values():
        if any(len(each.keys() & keys) > 1 for each in objects):
            names += keys
        else:
            names += [key for key in keys if key in request.columns.values()] or keys[:1]
    return names


def _lines(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            try:
                yield number, _decode(line)
            except (ValueError, RecursionError) as error:
                yield number, error


def _items(file: TextIO) -> Iterator[tuple[int, Any]]:
    text = file.read(LARGEST_ARRAY + 1)
    if len(text) > LARGEST_ARRAY:
        raise Unreadable("is a JSON array of over 512 MB. Give one object a line.")
    try:
        return enumerate(_decode(text), 1)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"is not valid JSON ({error}). Give one object a line.") from None


def _are_texts(cells: list[Any]) -> TypeGuard[list[str]]:
    try:
        return len("".join(cells)) <= LONGEST_CELL
    except TypeError:
        return False


def _select(values: Iterable[tuple[int, Any]], keys: list[str], request: Request) -> Iterator[Row]:
    folded = functools.lru_cache(1024)(fold)
    options = zip(request.columns, keys, strict=False)
    required = [key for option, key in options if option not in request.optional]
    known = set(map(folded, keys))
    for number, value in values:
        if type(value) is dict and (request.columns or len(value) == len(keys)):
            cells = [value.get(key) for key in keys]
            if _are_texts(cells):  # as in nearly every row
                yield number, cells
                continue
        if isinstance(value, json.JSONDecodeError):
            yield number, f"not valid JSON: {value.msg.removesuffix(' at')} at column {value.colno}"
        elif not isinstance(value, dict):
            yield number, "not a JSON object"
        elif not request.columns and (new := [key for key in value if folded(key) not in known]):
            yield number, f"the first objects have no key {new[0][:60]!r}. Set `columns`"
        else:
            absent = [key for key in keys if key not in value]
            if absent:
                spelled = {folded(key): item for key, item in value.items() if key not in keys}
                value |= {key: spelled[folded(key)] for key in absent if folded(key) in spelled}
                absent = [key for key in required if key not in value]
            if absent:
                yield number, f"no key {absent[0]!r}; it has {list(value)[:40]}"
            else:
                yield number, pick(map(value.get, keys), keys, request)
