"""Turns a file's bytes into text."""

import codecs
import functools
import io
import re
from typing import IO, TextIO

from datakiln.core.errors import KilnError, abridge

UNDECODED = re.compile("[\ud800-\udfff]")
"""What stands in decoded text for bytes that were no character."""

IF_MISREAD = "If that is wrong, set `encoding`."
"""Follows a guess."""

_HEAD_BYTES, _SAMPLE_BYTES, _PIECE_BYTES = 64 << 20, 2 << 20, 1 << 16
_LINE_BYTES = 1 << 20
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
"""What chardet calls the files that start with a byte-order mark."""
_UTF8_LETTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
_WORD = re.compile("[A-Za-z\x80-\U0010ffff]{1,30}")


class Garbled(KilnError, UnicodeError):
    """Text that is wrong in the encoding that was guessed."""


def decode(file: IO[bytes], encoding: str | None = None) -> tuple[TextIO, str | None]:
    """The text with its line ends as they are, and what `find_encoding` says of a guess."""
    encoding, guess = find_encoding(file, encoding)
    return io.TextIOWrapper(file, encoding, "surrogateescape", newline=""), guess


def find_encoding(file: IO[bytes], given: str | None = None) -> tuple[str, str | None]:
    """The codec, and words for a note if it was guessed to be something other than UTF-8.

    A byte-order mark overrides `given`. The file is left at its start.
    """
    import chardet

    head = file.read(4) if given else _sample(file)
    file.seek(0)
    found = chardet.detect(
        head,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=_SAMPLE_BYTES,
        prefer_superset=not head.isascii(),  # it would take ASCII for Windows-1252
    )["encoding"]
    codec = codecs.lookup(found or "utf-8").name
    if codec in _MARKED:
        return codec, None
    if given or codec in ("ascii", "utf-8"):
        return given or "utf-8", None
    guess = f"read as {found}"
    if not codec.startswith("utf") and (words := _check_guess(file, codec, guess)):
        guess += f", with words such as {abridge(words)}"
    file.seek(0)
    return codec, guess


def _sample(file: IO[bytes]) -> bytes:
    """The start of a file, less its long runs of ASCII, which tell nothing."""
    sample, told = bytearray(), True
    for _ in range(_HEAD_BYTES // _PIECE_BYTES):
        piece = file.read(_PIECE_BYTES)
        tells = not piece.isascii() or b"\x1b" in piece
        if tells or told:  # a character may reach from one piece into the next
            sample += piece
        if not piece or len(sample) >= _SAMPLE_BYTES:
            break
        told = tells
    return bytes(sample)


def _check_guess(file: IO[bytes], codec: str, guess: str) -> list[str]:
    """Some words that the guess gives. Raises Garbled if it makes `cafÃ©` of any."""
    import ftfy

    words: dict[str, None] = {}
    number, garbled, stray, in_utf8, others = 1, "", 0, 0, 0
    for line in iter(functools.partial(file.readline, _LINE_BYTES), b""):
        if not line.isascii():
            text = line.decode(codec, "replace")
            if len(words) < 5:
                words |= dict.fromkeys(word for word in _WORD.findall(text) if not word.isascii())
            if not garbled and _UTF8_LETTER.search(line) and ftfy.fix_encoding(text) != text:
                garbled = f"line {number} is garbled"
            if UNDECODED.search(line.decode(errors="surrogateescape")):
                stray, others = stray or number, others + 1
            else:
                in_utf8 += 1
        number += line.endswith(b"\n")
    # ftfy knows what UTF-8 looks like in Western code pages, but not in Arabic or Asian ones.
    if garbled or in_utf8 > others:
        broken = f" with a broken byte in line {stray}" if stray else ""
        raise Garbled(
            f"{guess}, {garbled or 'it is garbled'}, as in {abridge(list(words)[:3])}. It may be "
            f"UTF-8{broken}"
        )
    return list(words)[:5]
