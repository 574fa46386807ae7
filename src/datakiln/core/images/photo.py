"""Reads an image file, however it was saved, as upright 8-bit RGB."""

import contextlib
import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from datakiln.core.encodings import decode_column
from datakiln.core.encodings.image import encode_png
from datakiln.core.images import jpeg
from datakiln.core.images.colours import Colour, to_rgb
from datakiln.core.images.errors import TRUNCATED, BadImage, NotAnImage
from datakiln.core.schema import Array, Field

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000", "QOI")
"""Not all that Pillow knows: it would hand an EPS file to Ghostscript."""
_PNG_BITS = 24
"""Where a PNG file gives its bits for each channel."""

_TURNS = {
    # EXIF orientation: whether rows and columns swap, then the direction of each.
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def decode(data: bytes, background: Colour) -> Array:
    """The upright pixels, perhaps as a view that is read-only or not contiguous."""
    found = jpeg.header(data)
    if found and found.inks:
        jpeg.verify(data, found)
    elif found and (pixels := jpeg.decode(data)) is not None:
        return _turn(pixels, jpeg_orientation(data))
    with _loaded(data) as image:
        return _upright_rgb(image, background)


def decode_as_stored(data: bytes, field: Field) -> Array:
    """The pixels of another source's image, which is neither turned nor blended."""
    found = jpeg.header(data)
    usual = found and not found.inks and field.dtype == "uint8" and field.shape[2:] == (3,)
    if usual and (pixels := jpeg.decode(data)) is not None:
        return pixels
    with _as_bad_image():
        return np.asarray(decode_column([data], field)[0])


def pack(data: bytes, background: Colour) -> bytes:
    """A file that every reader shows as upright RGB: the same bytes if they are one, else a PNG."""
    if found := jpeg.header(data):
        if not found.rgb or jpeg_orientation(data) != 1:
            return encode_png(decode(data, background))
        if jpeg.verify(data, found):
            return data
    with _loaded(data) as image:
        if is_plain(image, data) and orientation(image) == 1:
            return data
        return encode_png(_upright_rgb(image, background))


def is_plain(image: Image.Image, start: bytes) -> bool:
    """Whether a file is a JPEG or a still PNG of opaque 8-bit RGB."""
    if image.mode != "RGB" or image.has_transparency_data:
        return False
    if image.format == "PNG":
        return start[_PNG_BITS] == 8 and not getattr(image, "is_animated", False)
    return image.format in ("JPEG", "MPO")


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied. Damaged EXIF leaves an image as it is."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:
        return 1
    return int(value) if value in _TURNS else 1


def jpeg_orientation(data: bytes) -> int:
    """The orientation of a JPEG, from as much of the file as holds its header."""
    if not jpeg.may_have_exif(data):
        return 1
    with opened(io.BytesIO(data)) as image:
        return orientation(image)


@contextlib.contextmanager
def opened(file: BinaryIO) -> Iterator[Image.Image]:
    """An image whose header is read. Whatever a decoder raises within becomes a BadImage."""
    with _as_bad_image():
        yield Image.open(file, formats=_FORMATS)


@contextlib.contextmanager
def _as_bad_image() -> Iterator[None]:
    try:
        yield
    except (BadImage, MemoryError):
        raise
    except UnidentifiedImageError:
        raise NotAnImage("not in a format that datakiln reads: convert it to JPEG or PNG") from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise BadImage(f"more than {limit:,} pixels, past any `max_pixels`: shrink it") from None
    except Exception as error:  # Pillow's decoders raise a dozen kinds
        truncated = "truncated" in str(error).lower()
        raise BadImage(TRUNCATED if truncated else f"damaged: {error}") from None


@contextlib.contextmanager
def _loaded(data: bytes) -> Iterator[Image.Image]:
    if data.startswith(b"\x89PNG"):
        with opened(io.BytesIO(data)) as image:
            image.verify()  # decoding does not look at the checksums
    with opened(io.BytesIO(data)) as image:
        image.load()  # this turns a TIFF, and takes the orientation out of its EXIF
        yield image


def _upright_rgb(image: Image.Image, background: Colour) -> Array:
    return _turn(np.asarray(to_rgb(image, background)), orientation(image))


def _turn(pixels: Array, orientation: int) -> Array:
    swap, down, across = _TURNS.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
