"""Masks: image files whose values are ids, and so are never blended or scaled."""

import collections
import functools
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datakiln.core.encodings.image import encode_png
from datakiln.core.errors import some
from datakiln.core.images import photo
from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Field, Json
from datakiln.core.system.inputs import read_as_hashed
from datakiln.core.work import Work
from datakiln.sources.base import Scan
from datakiln.sources.tables.fields import ColumnOptions
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root
from datakiln.sources.tables.kinds.photos import upright_size

_CHANNELS = {"1": 1, "L": 1, "P": 1, "I": 1, "RGB": 3, "RGBA": 4}
_PNG_BITS = 24
"""Where a PNG file gives its bits for each channel."""


class Masks(NamedFiles):
    def __init__(
        self, name: str, roots: Mapping[str, Root], options: ColumnOptions, scan: Scan
    ) -> None:
        survey = functools.partial(_survey, options.max_pixels)
        super().__init__(name, roots, options.suffix, scan, survey)
        self._channels = 1
        self._lossy: list[str] = []

    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        counts = collections.Counter(each["channels"] for each in surveys.values())
        if counts[3] + counts[4] > counts[1]:
            self._channels = max(counts)
        deep = self._channels == 1 and any(each["deep"] for each in surveys.values())
        self._lossy = [name for name, each in surveys.items() if each["lossy"]]
        shape, dtype = (None, None, self._channels), "uint16" if deep else "uint8"
        return Field("image", dtype, shape, encoding="image", meta={"mask": True}, role="mask")

    def misfit(self, survey: Any) -> str | None:
        if (survey["channels"] == 1) == (self._channels == 1):
            return None
        own, usual = ("colours", "ids") if self._channels == 1 else ("ids", "colours")
        return f"it holds {own}, and the other masks hold {usual}. Save them all alike"

    def notes(self) -> Iterable[str]:
        if self._lossy:
            yield (
                f"Files of {self.name} are JPEGs, which blur the ids at every edge: "
                f"{some(self._lossy, 5)}. Masks belong in PNG."
            )


def _survey(max_pixels: int, path: str) -> Json:
    with open(path, "rb") as file:
        start = file.read(32)
        file.seek(0)
        with photo.opened(file) as image:
            if image.width * image.height > max_pixels:
                raise BadImage(f"more than {max_pixels:,} pixels: raise `max_pixels`")
            channels = _channels(image, start)
            return {
                "size": upright_size(image),
                "bytes": image.width * image.height // 8,
                "channels": channels,
                "deep": image.mode.startswith("I"),
                "lossy": image.format == "JPEG",
            }


def _channels(image: Image.Image, start: bytes) -> int:
    channels = _CHANNELS.get(image.mode.partition(";")[0])
    deep = image.format == "PNG" and start[_PNG_BITS] == 16
    if channels is None or (deep and channels > 1):
        raise BadImage("a mask has one channel of whole numbers, or colours of 8 bits")
    return channels


def load(
    files: Sequence[tuple[str, str]], field: Field, work: Work
) -> tuple[list[Any], dict[int, str]]:
    """The PNG of each file, given by path and digest, and by position why any is bad."""
    return attempt_each(lambda file: _as_png(read_as_hashed(*file), field), files, work.threads)


def _as_png(data: bytes, field: Field) -> bytes:
    """A palette's indices are the ids. Readers would show its colours, so it is left behind."""
    with photo.opened(io.BytesIO(data)) as image:
        if image.format == "PNG":
            image.verify()
    with photo.opened(io.BytesIO(data)) as image:
        bits = data[_PNG_BITS] if image.format == "PNG" and image.mode == "L" else 8
        image.load()
        upright = ImageOps.exif_transpose(image) if photo.orientation(image) != 1 else image
        values = np.asarray(upright.convert("RGBA") if field.shape[2] == 4 else upright)
    if bits < 8:  # Pillow stretches these to 8 bits
        values = values // (255 // (2**bits - 1))
    ids = values.astype(field.dtype)
    if (ids != values).any():
        raise BadImage("it has ids outside 0 to 65,535")
    return encode_png(ids.reshape(*ids.shape[:2], -1))
