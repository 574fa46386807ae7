"""Takes the place where a photo was taken out of its file. The pixels' bytes stay as they are."""

import contextlib
import re
import zlib
from collections.abc import Iterator
from typing import Literal

from PIL import ExifTags, Image

from datakiln.core.images import jpeg, png

_IN_TEXT = b"atitude"
"""Of XMP and other notes, as in exif:GPSLatitude."""
_SIGNS = (
    # EXIF's pointer to its GPS data, in both byte orders and as both types.
    *(b"\x88\x25\x00\x04", b"\x25\x88\x04\x00", b"\x88\x25\x00\x0d", b"\x25\x88\x0d\x00"),
    _IN_TEXT,
)
_VIDEO_SIGNS = (b"\xa9xyz", b"ISO6709", b"loci")
"""A motion photo has a video after its image, with a position of its own."""

_EXIF = b"Exif\0\0"
_APP1, _SCAN, _END = 0xE1, 0xDA, 0xD9
_NOTES = frozenset({*range(0xE1, 0xEE), 0xEF, 0xFE})
"""The JPEG segments for metadata. The first and the fifteenth say how colours are coded."""
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_PNG_NOTES = (b"eXIf", *png.TEXTS)


def without_gps(data: bytes) -> bytes:
    """A JPEG, PNG or WebP file with no position. One that has none is returned as it is."""
    if data.startswith(jpeg.START):
        return _jpeg(data) if _jpeg_has_position(data) else data
    if data.startswith(png.START):
        return _png(data)
    return _webp(data) if data.startswith(b"RIFF") and data[8:12] == b"WEBP" else data


def _has_sign(data: bytes, signs: tuple[bytes, ...] = _SIGNS) -> bool:
    return any(sign in data for sign in signs)


def _exif(block: bytes) -> bytes:
    """EXIF less its position and the maker's note, which may repeat that. Empty if it fails."""
    with contextlib.suppress(Exception):  # Pillow raises a dozen kinds for damaged EXIF
        tags = Image.Exif()
        tags.load(block)
        tags.pop(ExifTags.IFD.GPSInfo, None)
        if ExifTags.IFD.Exif in tags:
            tags.get_ifd(ExifTags.IFD.Exif).pop(ExifTags.IFD.MakerNote, None)
        if not _has_sign(rest := tags.tobytes()):
            return rest
    return b""


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment of a JPEG's first image."""
    at = 2
    while found := _MARKER.search(data, at):
        start = found.start()
        if data[start + 1] == _END:
            yield _END, start, start + 2
            return
        at = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        yield data[start + 1], start, at


def _is_note(data: bytes, marker: int, start: int) -> bool:
    return marker in _NOTES and not data.startswith(b"ICC_PROFILE\0", start + 4)


def _jpeg_has_position(data: bytes) -> bool:
    """Of a usual file, this looks at the header alone."""
    has_more = not data.endswith(jpeg.END)
    for marker, start, end in _segments(data):
        if marker == _SCAN and not has_more:
            break
        if marker == _END:
            return _has_sign(data[end:], _SIGNS + _VIDEO_SIGNS)
        if _is_note(data, marker, start):
            if _note_has_position(data[start + 4 : end]):
                return True
            has_more |= data.startswith(b"MPF\0", start + 4)
    return False


def _note_has_position(note: bytes) -> bool:
    """EXIF and XMP can be long, so each is searched only where and for what it may hold."""
    if note.startswith(b"http://ns.adobe.com/"):
        return _IN_TEXT in note
    if note.startswith((_EXIF + b"II", _EXIF + b"MM")):
        order: Literal["little", "big"] = "little" if note.startswith(b"II", 6) else "big"
        first = 6 + int.from_bytes(note[10:14], order)
        tags = note[first : first + 2 + 12 * int.from_bytes(note[first : first + 2], order)]
        if ExifTags.Base.XMLPacket.to_bytes(2, order) not in tags:
            return _has_sign(tags)
    return _has_sign(note)


def _jpeg(data: bytes) -> bytes:
    """Other notes go too, and all that follows the image: they may span segments, or repeat it."""
    kept, at, stop = [], 0, len(data)
    for marker, start, end in _segments(data):
        if marker == _END:
            stop = end
        elif _is_note(data, marker, start):
            kept.append(data[at:start])
            at = end
            is_exif = marker == _APP1 and data.startswith(_EXIF, start + 4)
            if is_exif and 0 < len(rest := _exif(data[start + 4 : end])) <= 0xFFFF - 2:
                kept += [data[start : start + 2], (len(rest) + 2).to_bytes(2), rest]
    return b"".join([*kept, data[at:stop]])


def _png(data: bytes) -> bytes:
    notes = [chunk for chunk in png.chunks(data) if chunk[0] in _PNG_NOTES]
    if not any(_has_sign(_png_note(kind, data[at + 8 : end - 4])) for kind, at, end in notes):
        return data
    kept, at = [], 0
    for kind, start, end in notes:
        kept.append(data[at:start])
        at = end
        if kind == b"eXIf" and (rest := _exif(data[start + 8 : end - 4]).removeprefix(_EXIF)):
            kept += [len(rest).to_bytes(4), kind, rest, zlib.crc32(kind + rest).to_bytes(4)]
    return b"".join([*kept, data[at:]])


def _png_note(kind: bytes, content: bytes) -> bytes:
    if kind == b"eXIf":
        return content
    text = png.inflated(kind, content) or content
    if content.startswith(b"Raw profile type"):  # as ImageMagick writes: a name, a length, and hex
        with contextlib.suppress(ValueError):
            return bytes.fromhex(text.split(b"\n", 3)[-1].decode())
    return content + text


def _webp(data: bytes) -> bytes:
    chunks, at = [], 12
    while at + 8 <= len(data):
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        chunks.append(data[at : (at := at + 8 + size + size % 2)])
    notes = (b"EXIF", b"XMP ")
    if not any(chunk.startswith(notes) and _has_sign(chunk) for chunk in chunks):
        return data
    body = bytearray().join(chunk for chunk in chunks if not chunk.startswith(notes))
    if body.startswith(b"VP8X") and len(body) > 8:
        body[8] &= ~0b1100  # the flags that announce those two
    return b"RIFF" + (len(body) + 4).to_bytes(4, "little") + b"WEBP" + bytes(body)
