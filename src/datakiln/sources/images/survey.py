"""Finds bad image files from their two ends. Only odd-looking and deep ones are decoded."""

import io
import os
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from PIL import Image

from datakiln.core.encodings.image import PNG_END
from datakiln.core.errors import plural
from datakiln.core.images import colours, deep, jpeg, pages, photo, png
from datakiln.core.images.errors import BadImage, NotAnImage
from datakiln.core.images.form import RGB, Form

_START_BYTES = 1 << 17
_ENDINGS = {"JPEG": jpeg.END, "MPO": jpeg.END, "PNG": PNG_END, "GIF": b"\0;"}
_SIGNATURES = (jpeg.START, b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_STRIPS = (273, 279)
"""The TIFF tags that give the offset and the length of each strip."""
_HEAVIEST = 3 << 20
"""A batch has to hold several photos, however large, or the job's other threads have no work."""

AS_PIXELS = 1 << 18
"""Steps decode photos one at a time, and this is about what they keep of each."""


class Survey(NamedTuple):
    size: int
    pixels: int
    plain: bool
    """Whether the file looks fit to be packed as it is."""
    span: tuple[float, float] | None = None
    """The least and the largest value, in a file of more than 8 bits."""
    colour_jpeg: bool = False
    pages: Sequence[tuple[int, str]] = ()
    """The number and digest of each, if there are several. The rest is then about one of them."""

    @property
    def weight(self) -> int:
        """The size of the packed file. A photo's PNG takes about half of its pixels' bytes."""
        return min(self.size if self.plain else self.pixels * 3 // 2, _HEAVIEST)


def survey(path: str, max_pixels: int, form: Form = RGB) -> Survey:
    """Raises BadImage. Damage in the middle of a file shows only when it is decoded."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(min(size, _START_BYTES))
        if not start:
            raise BadImage("the file is empty")
        end = start if len(start) == size else os.pread(file.fileno(), 16, size - 16)
        if (found := jpeg.header(start)) and end.endswith(jpeg.END):
            pixels = _count_pixels(found.width, found.height, max_pixels)
            plain = photo.fits(found, form) and photo.jpeg_orientation(start) == 1
            return Survey(size, pixels, plain, colour_jpeg=found.rgb)
        try:
            return _survey_any(file, size, start, end, max_pixels, form)
        except NotAnImage as error:
            raise _better_reason(start) or error from None
        except BadImage:
            if not start.startswith(png.START):
                raise
            file.seek(0)
            if len(data := png.without_huge_metadata(file.read())) == size:
                raise
            return _survey_any(io.BytesIO(data), len(data), start, end, max_pixels, form)


def _survey_any(
    file: BinaryIO, size: int, start: bytes, end: bytes, max_pixels: int, form: Form
) -> Survey:
    with photo.opened(file) as image:
        pixels = _count_pixels(image.width, image.height, max_pixels)
        if form.all_pages and len(numbers := pages.numbers(image)) > 1:
            return _survey_pages(image, numbers, size, max_pixels, form)
        pages.refuse_several(image, form)
        # Pillow decodes a whole PNG in search of an orientation, which next to none has.
        turned = image.format != "PNG" and photo.orientation(image) != 1
        found = Survey(size, pixels, photo.is_plain(image, start, form) and not turned)
        found = found._replace(colour_jpeg=image.format in ("JPEG", "MPO") and image.mode == "RGB")
        is_deep = deep.is_deep(image, start)
        if _looks_whole(image, size, end) and not is_deep:
            return found
    file.seek(0)
    if not is_deep:
        photo.decode(file.read(), (0, 0, 0), form)
        return found
    values = photo.deep_values(file.read(), form)
    span = colours.span_of(values, form)
    return found if form.range is None and values.dtype.kind == "f" else found._replace(span=span)


def _survey_pages(
    image: Image.Image, numbers: list[int], size: int, max_pixels: int, form: Form
) -> Survey:
    found, digests = [], []
    for number in numbers:
        try:
            image.seek(number)
            _count_pixels(image.width, image.height, max_pixels)
            data, digest = pages.as_file(image, number)
            found.append(_survey_any(io.BytesIO(data), len(data), data, data, max_pixels, form))
        except BadImage as error:
            raise BadImage(f"page {number}: {error}") from None
        digests.append((number, digest))
    ends = [end for each in found for end in each.span or ()]
    span, pixels = (min(ends), max(ends)) if ends else None, max(each.pixels for each in found)
    return Survey(size // len(numbers), pixels, False, span, pages=digests)


def _looks_whole(image: Image.Image, size: int, end: bytes) -> bool:
    if image.format in _ENDINGS:
        return end.endswith(_ENDINGS[image.format])
    if image.format == "TIFF":
        offsets, lengths = (image.tag_v2.get(tag) for tag in _STRIPS)  # type: ignore[attr-defined]
        return (
            bool(offsets and lengths) and max(map(sum, zip(offsets, lengths, strict=False))) <= size
        )
    # A WebP does not even open unless it is whole. A HEIC is too slow to decode twice.
    return image.format in ("WEBP", "HEIF")


def _count_pixels(width: int, height: int, max_pixels: int) -> int:
    if width * height > max_pixels:
        raise BadImage(
            f"{width}x{height} is more than {max_pixels:,} pixels: shrink it, or raise `max_pixels`"
        )
    return width * height


def _better_reason(start: bytes) -> BadImage | None:
    """What is wrong with a file that no decoder knows, if its first bytes tell."""
    if start.startswith(_SIGNATURES):
        return BadImage("its header is truncated, damaged or of a kind that datakiln cannot read")
    if start.startswith(b"version https://git-lfs"):
        return NotAnImage("a Git LFS pointer, not the image: run `git lfs pull`")
    if start[:200].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return NotAnImage("a web page, not an image: download it again")
    if len(start) < 16:
        return NotAnImage(f"no image: the file has only {plural(len(start), 'byte')}")
    return None
