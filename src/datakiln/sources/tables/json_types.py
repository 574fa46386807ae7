"""The type that some JSON values share, and those values as Arrow holds them.

A type is None where there were only nulls, a list of one type, a dict of types, or one of `bool`,
`int`, `long`, `float`, `nan`, `text` and `mixed`. A `long` is an int that a float would round.
Values that are `mixed` become text: a string as it is, and any other as its JSON.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from datakiln.core.columns import offsets
from datakiln.sources.tables.cells import Unreadable

DEEPEST = 32
EXACT = 2**53
"""A float holds every whole number up to this."""
_MOST_KEYS = 1000
"""How many more keys the objects of a column may have between them than one of them has."""
_TEXTS = ("text", "mixed")
_NUMBERS = {frozenset(["int", "float"]): "float", frozenset(["int", "long"]): "long"}
_ARROW = {
    None: pa.null(),
    "bool": pa.bool_(),
    **dict.fromkeys(["int", "long"], pa.int64()),
    **dict.fromkeys(["float", "nan"], pa.float64()),
    **dict.fromkeys(_TEXTS, pa.string()),
}


class Spelled(float):
    """A number that knows how the file wrote it, in case it is wanted as text."""

    __slots__ = ("spelling",)
    spelling: str

    @classmethod
    def of(cls, spelling: str) -> "Spelled":
        number = cls(spelling)
        number.spelling = spelling
        return number


def type_of(value: Any, depth: int = 0) -> Any:
    """Raises RecursionError for a value that is nested too deeply."""
    kind = type(value)
    if kind is str or kind is bytearray:
        return "text"
    if kind is int:
        return "int" if abs(value) <= EXACT else "long" if abs(value) < 1 << 63 else "text"
    if kind is Spelled:
        return "nan" if math.isnan(value) else "float"
    if kind is bool or value is None:
        return None if value is None else "bool"
    if depth == DEEPEST:
        raise RecursionError
    if kind is dict:
        return {key: type_of(item, depth + 1) for key, item in value.items()}
    inner = None
    for item in value:
        inner = merged(inner, type_of(item, depth + 1))
    return [inner]


def merged(one: Any, other: Any) -> Any:
    """The type that holds the values of both."""
    if one == other or other is None:
        return one
    if one is None or "nan" in (one, other):  # pandas writes NaN for any missing value
        rest = other if one in (None, "nan") else one
        return "float" if rest == "int" and one is not None else rest
    if isinstance(one, dict) and isinstance(other, dict):
        both = one | {key: merged(one.get(key), each) for key, each in other.items()}
        if len(both) > len(one) and len(both) > len(other) + _MOST_KEYS:
            raise Unreadable(
                f"has objects with over {_MOST_KEYS:,} different keys, such as "
                f"{list(both)[-1][:60]!r}, each of which would be a field. Choose some in "
                "`columns`."
            )
        return both
    if isinstance(one, list) and isinstance(other, list):
        return [merged(one[0], other[0])]
    if not isinstance(one, str) or not isinstance(other, str):
        return "mixed"
    return _NUMBERS.get(frozenset([one, other]), "mixed")


def spelled_out(kind: Any) -> Any:
    """The type with text for each fraction, whose spelling a float would lose."""
    if isinstance(kind, dict):
        return {key: spelled_out(each) for key, each in kind.items()}
    if isinstance(kind, list):
        return [spelled_out(kind[0])]
    return "text" if kind in ("float", "nan") else kind


def reads_alike(used: Any, final: Any, in_list: bool = False) -> bool:
    """Whether values that were read by one type are what a wider type would have given."""
    if used is None:  # within a list, each item needs a value in each field
        return final is None or not in_list
    if isinstance(final, dict) and isinstance(used, dict):
        has_all = not in_list or final.keys() <= used.keys()
        return has_all and all(reads_alike(used[k], final[k], in_list) for k in used if k in final)
    if isinstance(final, list) and isinstance(used, list):
        return reads_alike(used[0], final[0], True)
    return used in _TEXTS if final in _TEXTS else isinstance(final, str)


def mixed_fields(kind: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(kind, dict):
        for key, each in kind.items():
            yield from mixed_fields(each, (*path, key))
    elif isinstance(kind, list):
        yield from mixed_fields(kind[0], path)
    elif kind == "mixed":
        yield path


def arrow_type(kind: Any) -> Any:
    if isinstance(kind, dict):
        return pa.struct([(key, arrow_type(each)) for key, each in kind.items()])
    return pa.list_(arrow_type(kind[0])) if isinstance(kind, list) else _ARROW[kind]


def to_arrow(values: list[Any], kind: Any) -> Any:
    fitted = [_fitted(value, kind) for value in values]
    if kind in _TEXTS and bytearray in map(type, fitted):  # of which pa.array makes several copies
        texts = [each if type(each) is bytearray else (each or "").encode() for each in fitted]
        bounds = offsets(list(map(len, texts))).astype("int32")
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(pa.string(), len(texts), buffers)
    return pa.array(fitted, arrow_type(kind))


def _fitted(value: Any, kind: Any) -> Any:
    if value is None or type(value) in (str, bytearray):
        return value
    if kind in ("float", "nan"):
        return float(value)
    if type(value) is Spelled:
        return None if math.isnan(value) else value.spelling
    if isinstance(kind, dict):
        return {key: _fitted(item, kind[key]) for key, item in value.items()}
    if isinstance(kind, list):
        return [_fitted(item, kind[0]) for item in value]
    return (
        json.dumps(value, ensure_ascii=False, default=bytearray.decode) if kind in _TEXTS else value
    )
