"""Images and sounds. `datasets` lets each have its own form, and a field has one for all."""

import collections
import dataclasses
import functools
import io
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datakiln.core import columns
from datakiln.core.audio.errors import BadAudio
from datakiln.core.encodings.image import encode_png
from datakiln.core.errors import KilnError, abridge, require
from datakiln.core.images import gps, pages, photo
from datakiln.core.images.errors import BadImage
from datakiln.core.overlays import masks
from datakiln.core.schema import Array, Batch, Field, Schema
from datakiln.core.work import Work

UNREADABLE = (BadImage, BadAudio)
_WHITE = (255, 255, 255)
_WITHIN_RGB = ("RGB", "L", "1", "P")
_AS_THEY_ARE = ("RGB", "L", "LA", "RGBA", "I;16")
_DEEP = ("I;16", "I;16B", "I", "F")
_FORMS = (
    # Pillow's modes, and the dtype and channels that hold all of them unchanged.
    ({"L", "1"}, "uint8", 1),
    ({"LA"}, "uint8", 2),
    ({"RGBA"}, "uint8", 4),
    ({"L", "1", "I;16", "I;16B"}, "uint16", 1),
    ({"L", "1", "I;16", "I;16B", "I"}, "int32", 1),
    ({"F"}, "float32", 1),
)


def reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


class ImageSurvey:
    """Learns from their headers which form the images of a field share."""

    def __init__(self, mode: str | None) -> None:
        """`mode` is the one to which the feature converts each image."""
        if mode is not None and mode not in Image.MODES:
            raise KilnError(
                f"An image's feature has the mode {mode!r}, which Pillow lacks. Correct it."
            )
        self._mode = mode
        self._modes: set[str] = set()
        self._sizes: set[tuple[int, int]] = set()
        self._losing = 0

    def add(self, data: bytes) -> int:
        """Note a file, and give the memory that loading it may take."""
        with photo.opened(io.BytesIO(data)) as image:
            pages.refuse_several(image)
            width, height = image.size
            if len(self._sizes) < 2:
                # Pillow gives a TIFF's size upright, and decodes a PNG to find its EXIF.
                may_turn = width != height and image.format != "TIFF"
                turned = may_turn and photo.orientation(image) > 4
                self._sizes.add((width, height) if turned else (height, width))
            self._modes.add(image.mode)
            self._losing += image.has_transparency_data or image.mode not in _WITHIN_RGB
            return len(data) if image.format == "JPEG" else 4 * width * height

    @property
    def has_palettes(self) -> bool:
        return not self._mode and "P" in self._modes and self._modes <= {"P", "L", "1"}

    def settle(self, field: Field) -> tuple[Field, str | None]:
        """The field that holds them all, and a warning if some must change for it."""
        # A mask's palette only colours its ids.
        modes = {"L" if mode == "P" and field.role == "mask" else mode for mode in self._modes}
        dtype, channels = next((f[1:] for f in _FORMS if modes <= f[0]), ("uint8", 3))
        if channels == 3 and not self._mode and not self._modes.isdisjoint(_DEEP):
            raise KilnError(
                f"The images of one field have the modes {abridge(sorted(self._modes))}, and no "
                f"one "
                "form keeps the values of all. Save them alike, or give the feature a `mode`."
            )
        if self._mode:
            pixel = _pixels(Image.new(self._mode, (1, 1)), field)
            dtype, channels = pixel.dtype.name, pixel.shape[-1]
            if self._modes != {self._mode} or self._mode not in _AS_THEY_ARE:
                field = dataclasses.replace(field, meta={**field.meta, "mode": self._mode})
        size = next(iter(self._sizes)) if len(self._sizes) == 1 else (None, None)
        encoding = "image" if dtype.startswith("uint") else None
        field = dataclasses.replace(field, dtype=dtype, shape=(*size, channels), encoding=encoding)
        note = f"is 8-bit RGB, which changes {self._losing:,} of its images (alpha, CMYK)"
        return field, note if channels == 3 and self._losing and not self._mode else None


class SoundSurvey:
    """Learns from their headers which rate and channels the sounds of a field share."""

    def __init__(self, feature: Any) -> None:
        require("soundfile", "huggingface", "Reading audio")
        self._rate: int | None = feature.sampling_rate
        self._mono = getattr(feature, "num_channels", None) == 1
        self._rates: collections.Counter[int] = collections.Counter()
        self._channels: set[int] = set()

    def add(self, data: bytes) -> int:
        from datakiln.core.audio import clip

        facts = clip.survey(data)
        self._rates[facts.rate] += 1
        self._channels.add(facts.channels)
        return facts.nbytes(self._rate or facts.rate)

    def settle(self, field: Field) -> tuple[Field, str | None]:
        rate = self._rate or max(self._rates, default=0)
        shape: tuple[int | None, ...] = (None,)
        if self._channels - {1} and not self._mono:
            shape += (max(self._channels) if len(self._channels) == 1 else None,)
        field = dataclasses.replace(field, shape=shape, meta={**field.meta, "sample_rate": rate})
        others = 0 if self._rate else self._rates.total() - self._rates[rate]
        return field, f"has {others:,} sounds that were resampled to {rate} Hz" if others else None


def load(rows: Batch, schema: Schema, work: Work) -> Batch:
    """Bring each file to its field's form."""
    faults: dict[int, str] = {}
    rows = dict(rows)
    for name, field in schema.items():
        if field.kind not in ("image", "audio"):
            continue
        read = functools.partial(_image if field.kind == "image" else _sound, field=field)
        values = list(rows[name])
        for row, value in enumerate(values):
            try:
                [values[row]] = columns.map_leaves(read, [value], field.depth)
            except UNREADABLE as error:
                faults[row] = f"its {name}: {reason(error)}"
        rows[name] = values
    return work.reject(rows, faults)


def _image(data: bytes, field: Field) -> bytes | Array:
    mode = field.meta.get("mode")
    if mode:
        with photo.opened(io.BytesIO(data)) as file:
            mode = None if file.mode == mode and mode in _AS_THEY_ARE else mode
    if field.role == "mask" and (not mode or "colours" in field.meta):
        return masks.stored(data, field)
    if field.shape[-1] == 3 and not mode:
        return photo.pack(data, _WHITE)
    with photo.opened(io.BytesIO(data)) as file:
        file.load()
        usual = ("L", "LA", "RGBA") if field.dtype == "uint8" else ("I;16",)
        is_plain = file.format in ("PNG", "JPEG") and file.mode in usual and not mode
        if field.encoding and is_plain and photo.orientation(file) == 1:
            return gps.without_gps(data)
        image: Image.Image = ImageOps.exif_transpose(file)
        pixels = _pixels(image.convert(mode) if mode else image, field).astype(field.dtype)
    return encode_png(pixels) if field.encoding else pixels


def _pixels(image: Image.Image, field: Field) -> Array:
    """Black and white are 0 and 1 in a mask, and 0 and 255 in a picture."""
    pixels: Array = np.atleast_3d(np.asarray(image))
    return np.uint8(1 if field.role == "mask" else 255) * pixels if image.mode == "1" else pixels


def _sound(data: bytes, field: Field) -> Array:
    from datakiln.core.audio import clip

    return clip.decode(data, field)
