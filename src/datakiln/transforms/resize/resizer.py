"""Resizes the values of one image field."""

import dataclasses
from typing import Any

import numpy as np

from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.images.geometry import Fit, Mode, fit
from datakiln.core.images.values import pixels_of
from datakiln.core.schema import Array, Column, Field, Json
from datakiln.transforms.resize import interpolation


@dataclasses.dataclass(frozen=True)
class Resizer:
    before: Field
    after: Field
    mode: Mode
    antialias: bool

    def resize(
        self, images: Column, threads: int
    ) -> tuple[Array, list[Fit | None], dict[int, str]]:
        """The resized images, where each landed, and by position why any is bad.

        `images` is one array, or a list of arrays, of files' bytes, or of functions that decode.
        """
        shape: Any = self.after.shape
        resized = np.zeros((len(images), *shape), self.after.dtype)
        out = resized if len(shape) == 3 else resized[..., None]
        if isinstance(images, np.ndarray) and images.ndim > len(shape):
            step = -(-len(images) // threads)
            parts = [slice(start, start + step) for start in range(0, len(images), step)]
            fits, _ = attempt_each(
                lambda part: self._place(images[part], out[part]), parts, threads
            )
            return resized, fits[:1] * len(images), {}

        def place(row: int) -> Fit:
            return self._place(
                checked_pixels(images[row], self.before, self.after)[None], out[row : row + 1]
            )

        return resized, *attempt_each(place, range(len(images)), threads)

    def _place(self, images: Array, out: Array) -> Fit:
        images = images if images.ndim == 4 else images[..., None]
        if images.shape[3] == 1:
            images = np.broadcast_to(images, (*images.shape[:3], out.shape[3]))
        where = fit(images.shape[1:3], out.shape[1:3], self.mode)
        direct = out.dtype == images.dtype and not _normalization(self.before, self.after)
        frame = out if direct else np.zeros(out.shape, images.dtype)
        smooth = interpolation.antialiased if self.antialias else interpolation.bilinear
        sample = interpolation.nearest if self.after.role == "mask" else smooth
        sample(images, where, frame[:, : where.rows.kept, : where.columns.kept])
        if not direct:
            out[...] = normalized(frame, self.before, self.after)
        return where


def checked_pixels(image: Any, before: Field, after: Field) -> Array:
    """An image's pixels, with one channel or with those of the result."""
    pixels = pixels_of(image, dataclasses.replace(before, shape=after.shape))
    channels = after.shape[2:]
    if pixels.shape[2:] not in ((), (1,), channels):
        raise BadImage(f"the image has {pixels.shape[2]} channels, and the others {channels[0]}")
    return pixels


def white_of(field: Field) -> int | None:
    """The value of white in an ordinary picture; None for masks, depths and 16-bit scans."""
    if field.role == "mask":
        return None
    if field.dtype == "uint8" or field.meta.get("range") == [0, 255]:
        return int(field.meta.get("white", 255))
    return None


def _normalization(before: Field, after: Field) -> Json | None:
    return None if "normalize" in before.meta else after.meta.get("normalize")


def normalized(images: Array, before: Field, after: Field) -> Array:
    """A stack of images, normalized if this step is to do that."""
    if not (normalize := _normalization(before, after)):
        return images
    width = images.shape[2]
    lines = images.reshape(*images.shape[:2], -1).astype(np.float32)
    lines /= np.float32(white_of(before) or 255)
    lines -= np.tile(np.array(normalize["mean"], np.float32), width)
    lines /= np.tile(np.array(normalize["std"], np.float32), width)
    return lines.reshape(images.shape)
