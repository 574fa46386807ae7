"""Reads an image file, however it was saved, as upright pixels: 8-bit RGB, or another form."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import BinaryIO, TypeAlias

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from datakiln.core.encodings import decode_column
from datakiln.core.encodings.image import encode_png
from datakiln.core.images import colours, deep, gps, jpeg, pages, png
from datakiln.core.images.errors import TRUNCATED, BadImage, NotAnImage
from datakiln.core.images.form import RGB, Colour, Form, reads_heic
from datakiln.core.schema import Array, Field

Shape: TypeAlias = tuple[int, int]

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "JPEG2000", "QOI")
"""Not all that Pillow knows: it would hand an EPS file to Ghostscript."""
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PNG_BITS = 24
"""Where a PNG file gives its bits for each channel."""
_PLAIN_MODES = {
    ("uint8", 1): "L",
    ("uint8", 3): "RGB",
    ("uint8", 4): "RGBA",
    ("uint16", 1): "I;16",
}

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


def decode(data: bytes, background: Colour, form: Form = RGB) -> Array:
    """The upright pixels, perhaps as a view that is read-only or not contiguous."""
    found = jpeg.header(data)
    if found and found.inks:
        if not form.trusted:
            jpeg.verify(data, found)
    elif found and (pixels := jpeg.decode(data, form.trusted)) is not None:
        if (form.dtype, form.channels) != ("uint8", 3):
            pixels = colours.convert(Image.fromarray(pixels), background, form)
        return turn(pixels, jpeg_orientation(data))
    data = png.without_huge_metadata(data)
    with _loaded(data, form) as image:
        return _upright(image, data, background, form)


def decode_scaled(
    data: bytes, wanted: Callable[[Shape], Shape], upright: bool, trusted: bool = False
) -> tuple[Array, Shape] | None:
    """A usual JPEG as RGB of the shape that is wanted for its own, and its own; else None.

    It is decoded at the smallest scale that the result needs, which finds damage all the same.
    """
    from datakiln.core.images import scaler

    found = jpeg.header(data)
    if not found or found.inks:
        return None
    exif = jpeg_orientation(data) if upright else 1

    def turned(shape: Shape) -> Shape:
        return shape[::-1] if exif in _TURNS and _TURNS[exif][0] else shape

    stored = found.height, found.width
    target = turned(wanted(turned(stored)))
    divisor = scaler.jpeg_divisor(stored, target)
    if (pixels := jpeg.decode(data, trusted, divisor)) is None:
        return None
    extent = found.height / divisor, found.width / divisor
    return turn(scaler.smooth(pixels, target, extent), exif), turned(stored)


def decode_as_stored(data: bytes, field: Field) -> Array:
    """The pixels of another source's image, which is neither turned nor blended."""
    found = jpeg.header(data)
    usual = found and not found.inks and field.dtype == "uint8" and field.shape[2:] == (3,)
    if usual and (pixels := jpeg.decode(data)) is not None:
        return pixels
    with _as_bad_image():
        return np.asarray(decode_column([data], field)[0])


def pack(
    data: bytes,
    background: Colour,
    form: Form = RGB,
    verify: Callable[[bytes, jpeg.Header], bool] = jpeg.verify,
) -> bytes:
    """A file that every reader shows upright: the same image data if it will do, else a PNG.

    It does not tell where the photo was taken.
    """
    if found := jpeg.header(data):
        exif = _jpeg_orientation(data)
        if not fits(found, form) or exif not in (1, None):
            return encode_png(decode(data, background, form))
        if form.trusted or verify(data, found):
            return gps.without_gps(data if exif else jpeg.without_exif(data))
    data = png.without_huge_metadata(data)
    if form.trusted and data.startswith(png.START) and not png.may_have_exif(data):
        with opened(io.BytesIO(data)) as image:
            if is_plain(image, data, form):
                return gps.without_gps(data)
    with _loaded(data, form) as image:
        if is_plain(image, data, form) and _orientation(image) == 1:
            return gps.without_gps(data)
        return encode_png(_upright(image, data, background, form))


def fits(found: jpeg.Header, form: Form) -> bool:
    """Whether a JPEG reads as this form. Readers turn a grey one into RGB."""
    shown = (1, 3) if found.grey else (3,) if found.rgb else ()
    return form.dtype == "uint8" and form.channels in shown


def is_plain(image: Image.Image, start: bytes, form: Form = RGB) -> bool:
    """Whether a file is a JPEG or a still PNG that has the form already."""
    if image.format in ("JPEG", "MPO"):
        space = {"L": "Gray"}.get(image.mode, image.mode)
        return fits(jpeg.Header(image.height, image.width, space), form)
    if image.format != "PNG" or getattr(image, "is_animated", False):
        return False
    if "transparency" in image.info or (form.range and form.dtype == "uint16"):
        return False
    bits = 8 * np.dtype(form.dtype).itemsize
    return image.mode == _PLAIN_MODES.get((form.dtype, form.channels)) and start[_PNG_BITS] == bits


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied. Damaged EXIF leaves an image as it is."""
    return _orientation(image) or 1


def _orientation(image: Image.Image) -> int | None:
    """None if the EXIF is damaged, on which other readers would fail."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:
        return None
    return int(value) if value in _TURNS else 1


def jpeg_orientation(data: bytes) -> int:
    """The orientation of a JPEG, from as much of the file as holds its header."""
    return _jpeg_orientation(data) or 1


def _jpeg_orientation(data: bytes) -> int | None:
    if not jpeg.may_have_exif(data):
        return 1
    with opened(io.BytesIO(data)) as image:
        return _orientation(image)


@contextlib.contextmanager
def opened(file: BinaryIO) -> Iterator[Image.Image]:
    """An image whose header is read. Whatever a decoder raises within becomes a BadImage."""
    with _as_bad_image():
        yield _open(file)


def _open(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(4)
        if file.read(4) != b"ftyp" or file.read(4) not in _HEIF_BRANDS:
            raise
    if not reads_heic():
        raise BadImage("a HEIC image, which needs the extra `heic`. Run: pip install pillow-heif")
    import pillow_heif

    file.seek(0)
    return pillow_heif.HeifImageFile(file)


@contextlib.contextmanager
def _as_bad_image() -> Iterator[None]:
    try:
        yield
    except (BadImage, MemoryError):
        raise
    except UnidentifiedImageError:
        raise NotAnImage(
            "in no format of image that datakiln reads: convert it, or remove it"
        ) from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise BadImage(f"more than {limit:,} pixels, past any `max_pixels`: shrink it") from None
    except Exception as error:  # Pillow's decoders raise a dozen kinds
        truncated = "truncated" in str(error).lower()
        raise BadImage(TRUNCATED if truncated else f"damaged: {error}") from None


@contextlib.contextmanager
def _loaded(data: bytes, form: Form) -> Iterator[Image.Image]:
    if data.startswith(png.START):
        with opened(io.BytesIO(data)) as image:
            image.verify()  # decoding does not look at the checksums
    with opened(io.BytesIO(data)) as image:
        pages.refuse_several(image, form)
        image.load()  # this turns a TIFF, and takes the orientation out of its EXIF
        yield image


def deep_values(data: bytes, form: Form) -> Array:
    """The values of a file with more than 8 bits, as they are stored and less any alpha."""
    data = png.without_huge_metadata(data)
    with _loaded(data, form) as image:
        return deep.read(image, data, form)[0]


def _upright(image: Image.Image, data: bytes, background: Colour, form: Form) -> Array:
    if deep.is_deep(image, data):
        pixels = colours.convert_deep(*deep.read(image, data, form), background, form)
    else:
        pixels = colours.convert(image, background, form)
    return turn(pixels, orientation(image))


def turn(pixels: Array, orientation: int) -> Array:
    swap, down, across = _TURNS.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
