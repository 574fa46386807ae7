"""The metadata of a PNG file, where Pillow would refuse the file or decode all of it."""

import zlib
from collections.abc import Iterator

START = b"\x89PNG\r\n\x1a\n"

_LARGEST = 1 << 20
"""Pillow, and so most readers, refuse a file with a chunk that inflates to more."""
_COMPRESSED = (b"iCCP", b"zTXt", b"iTXt")
TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_EXIF_KEYWORDS = (b"exif", b"Raw profile type", b"XML:com.adobe.xmp")


def without_huge_metadata(data: bytes) -> bytes:
    """The file less any huge colour profile or text. Other kinds of file pass through."""
    kept, start = [], 0
    for kind, at, end in chunks(data):
        if kind in _COMPRESSED and len(inflated(kind, data[at + 8 : end - 4])) == _LARGEST:
            kept.append(data[start:at])
            start = end
    return b"".join([*kept, data[start:]]) if kept else data


def may_have_exif(data: bytes) -> bool:
    """Pillow would decode the whole image to find out."""
    return any(
        kind == b"eXIf" or (kind in TEXTS and data.startswith(_EXIF_KEYWORDS, at + 8))
        for kind, at, _ in chunks(data)
    )


def chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's kind, start and end."""
    at = len(START) if data.startswith(START) else len(data)
    while at + 12 <= len(data):
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4])
        if kind == b"IEND" or not kind.isalpha():
            return
        yield kind, at, end
        at = end


def inflated(kind: bytes, content: bytes) -> bytes:
    """As much of a chunk's profile or text as readers take. Empty unless it is compressed."""
    rest = content.partition(b"\0")[2]
    stream = rest[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else rest[1:]
    try:
        return zlib.decompressobj().decompress(stream, _LARGEST)
    except zlib.error:
        return b""
