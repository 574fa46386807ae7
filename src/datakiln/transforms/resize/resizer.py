"""Resizes the values of one image field."""

import dataclasses
from typing import Any

import numpy as np

from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.images.geometry import Fit, Mode, fit
from datakiln.core.schema import Array, Column, Field
from datakiln.transforms.resize import sampling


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
            return self._place(self._pixels(images[row])[None], out[row : row + 1])

        return resized, *attempt_each(place, range(len(images)), threads)

    def _pixels(self, image: Any) -> Array:
        pixels: Array = image() if callable(image) else image
        if isinstance(pixels, bytes):
            pixels = self._decode(pixels)
        if not pixels.size:
            raise BadImage("the image has no pixels")
        channels = self.after.shape[2:]
        if pixels.shape[2:] not in ((), (1,), channels):
            raise BadImage(
                f"the image has {pixels.shape[2]} channels, and the others {channels[0]}"
            )
        return pixels

    def _decode(self, data: bytes) -> Array:
        """As a reader of the source would, since that is what its boxes and masks describe."""
        from datakiln.core.images import photo

        shape = (None, None, *self.after.shape[2:])
        return photo.decode_as_stored(data, dataclasses.replace(self.before, shape=shape, depth=0))

    def _place(self, images: Array, out: Array) -> Fit:
        images = images if images.ndim == 4 else images[..., None]
        if images.shape[3] == 1:
            images = np.broadcast_to(images, (*images.shape[:3], out.shape[3]))
        where = fit(images.shape[1:3], out.shape[1:3], self.mode)
        normalize = None if "normalize" in self.before.meta else self.after.meta.get("normalize")
        direct = out.dtype == images.dtype and not normalize
        frame = out if direct else np.zeros(out.shape, images.dtype)
        smooth = sampling.antialiased if self.antialias else sampling.bilinear
        sample = sampling.nearest if self.after.role == "mask" else smooth
        sample(images, where, frame[:, : where.rows.kept, : where.columns.kept])
        if normalize:
            out[...] = _normalized(frame, white_of(self.before) or 255, normalize)
        elif not direct:
            out[...] = frame
        return where


def white_of(field: Field) -> int | None:
    """The value of white in an ordinary picture; None for masks, depths and 16-bit scans."""
    if field.role == "mask":
        return None
    if field.dtype == "uint8" or field.meta.get("range") == [0, 255]:
        return int(field.meta.get("white", 255))
    return None


def _normalized(images: Array, white: int, normalize: dict[str, list[float]]) -> Array:
    width = images.shape[2]
    lines = images.reshape(*images.shape[:2], -1).astype(np.float32)
    lines /= np.float32(white)
    lines -= np.tile(np.array(normalize["mean"], np.float32), width)
    lines /= np.tile(np.array(normalize["std"], np.float32), width)
    return lines.reshape(images.shape)
