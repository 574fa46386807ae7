"""JPEG through libjpeg-turbo's own interface.

Pillow drops libjpeg's warnings, so a file with a hole in its middle comes out as grey blocks and
no error. Here those warnings are heard. A file that is merely unusual is left to Pillow.
"""

import re
from typing import NamedTuple

import simplejpeg

from datakiln.core.images.errors import TRUNCATED, BadImage
from datakiln.core.schema import Array

START = b"\xff\xd8\xff"
END = b"\xff\xd9"

_LOST_DATA = re.compile("premature end|bad huffman code|bad arithmetic|instead of rst", re.I)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(d[0-79])")
_HARMLESS_BYTES = 8


class Header(NamedTuple):
    height: int
    width: int
    colours: str

    @property
    def rgb(self) -> bool:
        return self.colours in ("YCbCr", "RGB")

    @property
    def grey(self) -> bool:
        return self.colours == "Gray"

    @property
    def inks(self) -> bool:
        return self.colours in ("CMYK", "YCCK")


def header(data: bytes) -> Header | None:
    """What the start of a file says, if it is a JPEG with a usual header."""
    if not data.startswith(START):
        return None
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    return Header(height, width, colours)


def may_have_exif(data: bytes) -> bool:
    """Whether the header may hold EXIF or XMP. Most files of a scraped set have neither."""
    at = 2
    while data[at : at + 1] == b"\xff" and (marker := data[at + 1 : at + 2]) not in b"\xe1\xff":
        if marker == b"\xda":
            return False
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    return True


def without_exif(data: bytes) -> bytes:
    kept, at = [data[:2]], 2
    while data[at : at + 1] == b"\xff" and (marker := data[at + 1 : at + 2]) not in b"\xda\xff":
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if marker != b"\xe1":
            kept.append(data[at:end])
        at = end
    return b"".join([*kept, data[at:]])


def decode(
    data: bytes, trusted: bool = False, divisor: int = 1, colours: str = "RGB"
) -> Array | None:
    """The pixels as they are stored, or None if the file is too unusual.

    With a `divisor` of 2, 4 or 8, each side is that much shorter, rounded up.
    """
    sides = simplejpeg.decode_jpeg_header(data)[:2] if divisor > 1 else (0, 0)
    height, width = (-(-side // divisor) for side in sides)
    try:
        pixels: Array = simplejpeg.decode_jpeg(data, colours, min_height=height, min_width=width)
    except ValueError as error:
        _refuse_damage(str(error), data, trusted)
        return None
    return pixels


def verify(data: bytes, found: Header) -> bool:
    """Read all the data at an eighth of the size. False if the file is too unusual to tell."""
    return decode(data, divisor=8, colours="CMYK" if found.inks else "GRAY") is not None


def _refuse_damage(complaint: str, data: bytes, trusted: bool) -> None:
    if "end of JPEG file" in complaint:
        raise BadImage(TRUNCATED)
    reason = f"damaged: {complaint.rpartition(': ')[2]}"
    if _LOST_DATA.search(complaint):
        raise BadImage(reason)
    if not trusted and _lost_its_place(complaint, data):
        raise BadImage(f"{reason}. If it looks whole, `check: headers` in `images` admits it")


def _lost_its_place(complaint: str, data: bytes) -> bool:
    """Data is left over when damage ends the image early, but also when a camera pads it."""
    left = _LEFT_OVER.search(complaint)
    if left is None or int(left[1]) <= _HARMLESS_BYTES:
        return False
    return bytes(int(left[1]) - _HARMLESS_BYTES) + bytes.fromhex(f"ff{left[2]}") not in data
