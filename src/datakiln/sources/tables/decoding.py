"""Turns a file's bytes into text.

Detectors that choose among all encodings take short Windows-1252 files for other code pages, which
garbles them silently. So only what can be told for sure is read unasked.
"""

import codecs
import dataclasses
import functools
import gzip
import io
import re
from collections.abc import Iterable
from typing import IO, TextIO

from datakiln.sources.tables.table import Unreadable

UNDECODED = re.compile("[\ud800-\udfff]")
"""What stands in decoded text for bytes that were no character."""

_CHUNK = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]"  # Windows-1252 has no such characters
    rb"|[\xc0-\xff][\x80-\xff]{3}(?<![\x85\x91-\x97\xa0\xbb])"  # a word of another script
    rb"|[a-z][\x83\x87-\x8a\x8c\x8e\x9f\xa1\xa5\xb3\xb9\xbf][a-z]"  # another code page's accent
)


@dataclasses.dataclass(frozen=True)
class Decoding:
    encoding: str
    only_crlf: bool
    """Whether every line break is CRLF, which is then the file's habit and no part of a text."""
    guessed: bool = False

    def wrap(self, file: IO[bytes]) -> TextIO:
        newline = None if self.only_crlf else ""
        return io.TextIOWrapper(file, self.encoding, "surrogateescape", newline)

    @property
    def notes(self) -> list[str]:
        note = "is not UTF-8 and was read as Windows-1252. If that is wrong, set `encoding`."
        return [note] if self.guessed else []


def open_bytes(path: str) -> IO[bytes]:
    """A file's content, unpacked if it is gzipped."""
    with open(path, "rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else open(path, "rb")  # type: ignore[return-value]


def survey(file: IO[bytes], encoding: str | None) -> Decoding:
    """Read a file through to learn how it is decoded, and rewind it."""
    head = file.read(4096)
    marked = next((name for mark, name in _MARKS if head.startswith(mark)), None)
    known = marked or encoding or _unmarked_utf16(head)
    decoder = codecs.getincrementaldecoder(known or "utf-8")("surrogateescape")
    breaks = crlf = good = bad = 0
    last = ""
    for chunk in _chunks(file):
        text = decoder.decode(chunk)
        breaks += text.count("\n") + text.count("\r")
        crlf += (last + text).count("\r\n")
        last = text[-1:]
        if not known and not text.isascii():
            undecoded = len(text) - len(text.encode(errors="ignore").decode())
            bad += undecoded
            good += len(text) - len(text.encode("ascii", "ignore")) - undecoded
    bad += bool(decoder.getstate()[0])
    # In a file that is mostly UTF-8, only the rows with stray bytes are lost.
    guessed = not known and bad > good
    if guessed and (good * 20 > bad or any(map(_NOT_WESTERN.search, _chunks(file)))):
        raise Unreadable(
            "is neither UTF-8 nor plainly Windows-1252. Save it as UTF-8, or set `encoding`, "
            "as in cp1252, cp1250, cp1251, shift_jis or gb18030."
        )
    file.seek(0)
    return Decoding(known or ("cp1252" if guessed else "utf-8"), breaks == 2 * crlf, guessed)


def _chunks(file: IO[bytes]) -> Iterable[bytes]:
    file.seek(0)
    return iter(functools.partial(file.read, _CHUNK), b"")


def _unmarked_utf16(head: bytes) -> str | None:
    """Its spaces, digits and Latin letters put a zero in every other byte."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    many = max(len(head) // 16, 4 * min(even, odd), min(8, len(head) // 3))
    if max(even, odd) > many:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
