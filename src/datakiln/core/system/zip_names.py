"""The names in a zip. Windows writes them in the local code page, and does not say which."""

import contextlib
import re
import struct
import zlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zipfile import ZipInfo

_IN_UTF8, _UNICODE_PATH = 0x800, 0x7075
_UNIX = (3, 19)
_SHARED_LETTERS = frozenset("üéäçöÇÄÉÖÜáíóú")
"""Those with the same byte in the Latin code pages 437, 850, 852 and 857."""


class UnknownEncoding(Exception):
    """The message is the name's bytes."""


def name_of(info: "ZipInfo") -> str:
    if info.flag_bits & _IN_UTF8 or info.orig_filename.isascii():
        return info.filename
    western = info.orig_filename
    raw = western.encode("cp437")
    with contextlib.suppress(UnicodeDecodeError):
        # macOS and Linux write UTF-8 without saying so. A short Chinese name of Windows may pass
        # for UTF-8 too, as letters of two bytes.
        if stated := _unicode_path(info.extra, raw):
            return stated.decode()
        name = raw.decode()
        if info.create_system in _UNIX or max(name) >= "\u0800" or _is_latin(name):
            return name
    if _is_latin(western) and all(each.isascii() or each in _SHARED_LETTERS for each in western):
        return western
    raise UnknownEncoding(repr(raw[:60])[1:])


def _unicode_path(extra: bytes, raw: bytes) -> bytes | None:
    """The name in UTF-8, which WinRAR, 7-Zip and Info-ZIP may add beside the other."""
    at = 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, at)
        content, at = extra[at + 4 : at + 4 + size], at + 4 + size
        if kind == _UNICODE_PATH and content[:5] == struct.pack("<BI", 1, zlib.crc32(raw)):
            return content[5:]
    return None


def _is_latin(name: str) -> bool:
    """Whether its other characters are single accented letters in words of mostly ASCII."""
    words = re.findall(r"[A-Za-z\x80-\U0010ffff]+", name)
    return not re.search(r"[^\0-\x7f]{2}|[^\0-\x7fÀ-ž]", name) and all(
        2 * sum(map(str.isascii, word)) > len(word) for word in words
    )
