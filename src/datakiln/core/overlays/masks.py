"""Mask files. Their values are ids, so they are never blended or scaled."""

import collections
import io
import zlib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from PIL import Image

from datakiln.core.encodings.image import encode_png
from datakiln.core.images import pages, photo
from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.overlays.layouts import SWAPS
from datakiln.core.schema import Array, Field, Json
from datakiln.core.system.inputs import read_as_hashed

_MODES = {2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_BITS = 24
"""Where a PNG file gives its bits for each channel."""


def survey(max_pixels: int, path: str) -> Json:
    """As `describe`, for a file that has to hold ids or colours."""
    with open(path, "rb") as file:
        data = file.read()
    with photo.opened(io.BytesIO(data)) as image:
        if image.width * image.height > max_pixels:
            raise BadImage(f"more than {max_pixels:,} pixels: raise `max_pixels`")
        mode = image.mode.partition(";")[0]
        channels = {"1": 1, "L": 1, "P": 1, "I": 1, "RGB": 3, "RGBA": 4}.get(mode)
        if channels is None or (_bits(image, data) == 16 and channels > 1):
            raise BadImage("a mask has one channel of whole numbers, or colours of 8 bits")
        facts = {"channels": channels, "deep": mode == "I"}
        return describe(image, data) | facts | {"bytes": image.width * image.height // 8}


def field_for(surveys: Collection[Json]) -> Field:
    """The field for these files: of ids, unless most of them hold colours."""
    counts = collections.Counter(each["channels"] for each in surveys)
    channels = max(counts) if counts[3] + counts[4] > counts[1] else 1
    deep = channels == 1 and any(each["deep"] for each in surveys)
    shape, dtype = (None, None, channels), "uint16" if deep else "uint8"
    return Field("image", dtype, shape, encoding="image", meta={"mask": True}, role="mask")


def misfit(surveyed: Json, field: Field) -> str | None:
    """Why a file does not fit the field."""
    holds_ids = field.shape[2] == 1
    if (surveyed["channels"] == 1) == holds_ids:
        return None
    own, usual = ("colours", "ids") if holds_ids else ("ids", "colours")
    return f"it holds {own}, and the other masks hold {usual}. Save them all alike"


def load(
    files: Sequence[tuple[str, str]], field: Field, threads: int
) -> tuple[list[Any], dict[int, str]]:
    """The PNG of each file, given by path and digest, and by position why any is bad."""
    return attempt_each(lambda file: stored(read_as_hashed(*file), field), files, threads)


def describe(image: Image.Image, data: bytes = b"") -> Json:
    """The upright `size`, the EXIF `orientation`, and the `colours` in which its ids show.

    Without the file's `data`, it is a picture that is taken as it is.
    """
    colours: list[tuple[int, str]] = []
    palette = bytes(image.getpalette() or ()) if image.mode == "P" else b""
    lossy = image.format in ("JPEG", "MPO") or (image.format == "WEBP" and b"VP8L" not in data)
    if image.mode in ("1", "L", "P") and not lossy:
        step = 255 if image.mode == "1" else _step(image, data)
        for value in np.flatnonzero(image.histogram()).tolist():
            shown = palette[3 * value : 3 * value + 3] if palette else bytes([value] * 3)
            colours.append((value // step, "#" + shown.ljust(3, b"\0").hex()))
    elif image.format == "TIFF":
        image.load()  # which turns it
    orientation = photo.orientation(image) if data else 1
    return {
        "size": list(image.size[::-1] if orientation in SWAPS else image.size),
        "orientation": orientation,
        "lossy": lossy,
        "colours": colours,
        "palette": zlib.crc32(palette) if palette else None,
    }


def _bits(image: Image.Image, data: bytes) -> int:
    return data[_PNG_BITS] if image.format == "PNG" and data else 8


def _step(image: Image.Image, data: bytes) -> int:
    """Pillow stretches greys of fewer bits to 8."""
    return 255 // ((1 << _bits(image, data)) - 1) if image.mode == "L" else 1


def stored(data: bytes, field: Field) -> bytes | Array:
    """A file as its field holds it. Readers would show a palette's colours, so none is kept."""
    values = read(data, field)
    ids = values.astype(field.dtype)
    if ids.dtype.kind != "f" and (ids != values).any():
        limits = np.iinfo(ids.dtype)
        raise BadImage(f"it has ids outside {limits.min:,} to {limits.max:,}")
    return encode_png(ids) if field.encoding else ids


def read(data: bytes, field: Field | None = None) -> Array:
    """A file's values as (height, width, channels), turned as its own EXIF says."""
    with photo.opened(io.BytesIO(data)) as image:
        if image.format == "PNG":
            image.verify()
    with photo.opened(io.BytesIO(data)) as image:
        pages.refuse_several(image)
        image.load()
        return photo.turn(values_of(image, field, data), photo.orientation(image))


def values_of(image: Image.Image, field: Field | None, data: bytes = b"") -> Array:
    """A palette's indices are the ids, unless the field lists their colours or holds colours."""
    if field and "colours" in field.meta:
        is_lossy = describe(image, data)["lossy"]
        return _by_colour(np.asarray(image.convert("RGB")), field.meta["colours"], is_lossy)
    channels = field.shape[2] if field and len(field.shape) == 3 else None
    if not channels and image.mode.partition(";")[0] not in ("1", "L", "P", "I", "F"):
        channels = 4 if image.has_transparency_data else 3
    if channels in _MODES:
        return np.asarray(image.convert(_MODES[channels]))
    values = np.atleast_3d(np.asarray(image))
    # This also gives a big-endian TIFF the machine's order.
    values = values.astype("uint8" if values.dtype == bool else values.dtype.name)
    return values // _step(image, data) if image.mode == "L" else values


def _by_colour(pixels: Array, colours: Sequence[str], is_lossy: bool) -> Array:
    """Each pixel's place among the colours. In a JPEG, that of the nearest."""
    known = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    ids = np.zeros(pixels.shape[:2], np.uint8)
    least = np.full(pixels.shape[:2], 3 * 256, np.int16)
    for number, colour in enumerate(known.astype(np.int16)):
        distance = np.abs(pixels - colour).sum(axis=2, dtype=np.int16)
        ids[distance < least] = number
        least = np.minimum(least, distance)
    if least.any() and not is_lossy:
        odd = bytes(pixels[least > 0][0]).hex()
        raise BadImage(f"it has the colour #{odd}, which is not in `mask_colours`")
    return ids[..., None]


class Palettes:
    """Finds whether the files of one field agree on the colour of each id."""

    def __init__(self) -> None:
        self.conflict: str | None = None
        self._ids: dict[str, tuple[int, int | None, str]] = {}
        """By colour: the id, the palette and the row in which it was first seen."""
        self._colours: dict[int, tuple[str, str]] = {}

    def add(self, where: str, described: Json) -> None:
        palette = described.get("palette")
        for number, colour in described.get("colours", ()):
            first, its_palette, place = self._ids.setdefault(colour, (number, palette, where))
            # One palette may well show two ids alike.
            if first != number and (palette is None or palette != its_palette):
                problem = f"{colour} is the id {first} in {place}, and {number} in {where}"
                self.conflict = self.conflict or problem
            if palette is not None:
                shown, place = self._colours.setdefault(number, (colour, where))
                if shown != colour:
                    problem = f"the id {number} is {shown} in {place}, and {colour} in {where}"
                    self.conflict = self.conflict or problem

    @property
    def colours(self) -> list[str]:
        return sorted(self._ids)
