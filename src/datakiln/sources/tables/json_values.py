"""Parses JSON with Python's json, for what Arrow cannot read."""

import itertools
import json
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from datakiln.sources.tables.cells import HEAD_ROWS, Unreadable
from datakiln.sources.tables.chunks import Utf8File, as_str
from datakiln.sources.tables.json_types import Spelled

LARGEST_ARRAY = 512 << 20
"""In bytes. An array is read whole."""
LONG = 1 << 20
"""In bytes. Arrow reads no longer line."""

_LINE = re.compile(rb"\S[^\r\n]*")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_PIECE = re.compile(rb"(?:[^\\]{1,4096}+|(?:\\u[0-9a-fA-F]{4})++|\\.){1,256}+")
"""Part of a string, which ends within no escape and between no two that are one character."""
_ESCAPES = re.compile(rb"(?:\\u[0-9a-fA-F]{4}|\\.)++")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]")
_OPTIONS: dict[str, Any] = {
    "parse_float": Spelled.of,
    "parse_constant": Spelled.of,
    "strict": False,
}
_decode = json.JSONDecoder(**_OPTIONS).decode


class Value(NamedTuple):
    number: int
    """Of its line, or of the item in an array."""
    value: Any
    """Or the error that it gave. A huge string is its UTF-8."""
    suspect: bool
    """Whether it may hold a lone surrogate."""


def of_lines(lines: Iterable[bytes], first: int) -> Iterator[Value]:
    for number, line in enumerate(lines, first):
        try:
            if len(line) > LONG:
                yield Value(number, *_of_long_line(line))
            elif (text := as_str(line).lstrip("\ufeff")) and not text.isspace():
                yield Value(number, _decode(text), _is_suspect(text))
        except (ValueError, RecursionError) as error:
            yield Value(number, error, False)


def first_of(chunks: Iterable[bytes]) -> list[Value]:
    """Of the first lines, for their keys and types alone. Huge strings are left empty."""
    lines: list[bytes] = []
    for chunk in chunks:
        view = memoryview(chunk)
        for found in itertools.islice(_LINE.finditer(chunk), HEAD_ROWS - len(lines)):
            lines.append(
                _STRING.sub(_unless_huge, view[found.start() : found.end()])
                if found.end() - found.start() > LONG
                else found[0]
            )
        if len(lines) == HEAD_ROWS or (lines and len(chunk) > LONG):
            break
    return list(of_lines(lines, 1))


def _unless_huge(found: re.Match[bytes]) -> bytes:
    return found[0] if found.end() - found.start() < LONG else b'""'


def of_array(file: Utf8File) -> list[Value]:
    data, read = bytearray(), file.reader()
    while piece := read(16 << 20):
        data += piece
        if len(data) > LARGEST_ARRAY:
            raise Unreadable("is a JSON array of over 512 MB. Give one object a line.")
    text = data.decode(errors="surrogateescape")
    del data
    suspect = _is_suspect(text)
    try:
        return [Value(number, value, suspect) for number, value in enumerate(_decode(text), 1)]
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"is not valid JSON ({error}). Give one object a line.") from None


def _is_suspect(text: str) -> bool:
    return ("\\u" in text or not text.isascii()) and bool(_SURROGATE.search(text))


def _of_long_line(line: bytes) -> tuple[Any, bool]:
    """One emoji makes Python hold a whole text in four bytes a letter, so huge ones stay bytes."""
    marker, texts = secrets.token_hex(8), []

    def set_aside(found: re.Match[bytes]) -> bytes:
        if found.end() - found.start() < LONG:
            return found[0]
        text = bytearray()
        for piece in _PIECE.finditer(line, found.start() + 1, found.end() - 1):
            text += _ESCAPES.sub(_unescape, piece[0])
        if not _is_utf8(text):
            return b'"\\udc00"'
        texts.append(text)
        return f'{{"{marker}": {len(texts) - 1}}}'.encode()

    def put_back(found: dict[str, Any]) -> Any:
        return texts[found[marker]] if marker in found else found

    rest = as_str(_STRING.sub(set_aside, line))
    value = json.loads(rest, object_hook=put_back, **_OPTIONS)
    texts.clear()  # the decoder is part of a cycle, which would hold them
    return value, _is_suspect(rest)


def _unescape(found: re.Match[bytes]) -> bytes:
    return str(_decode(f'"{as_str(found[0])}"')).encode(errors="surrogatepass")


def _is_utf8(data: bytearray) -> bool:
    bounds = pa.py_buffer(bytes(4) + len(data).to_bytes(4, "little"))
    try:
        pa.Array.from_buffers(pa.string(), 1, [None, bounds, pa.py_buffer(data)]).validate(
            full=True
        )
    except pa.ArrowInvalid:
        return False
    return True
