"""Resizes the values of one image field so that each keeps its own aspect."""

import dataclasses
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.images import photo, scaler
from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.images.geometry import Fit, fit_shorter_side
from datakiln.core.images.stored import StoredPhoto
from datakiln.core.schema import Array, Column, Field
from datakiln.transforms.resize import interpolation
from datakiln.transforms.resize.resizer import checked_pixels, normalized

_MOST_PIXELS = 80_000_000


@dataclasses.dataclass(frozen=True)
class ShorterSide:
    before: Field
    after: Field
    side: int
    upscale: bool

    def resize(
        self, images: Column, threads: int
    ) -> tuple[Column, list[Fit | None], dict[int, str]]:
        """As `Resizer.resize`."""
        results, bad = attempt_each(self._resize, list(images), threads)
        blank = np.zeros([size or 1 for size in self.after.shape], self.after.dtype)
        pixels = [result[0] if result else blank for result in results]
        fits = [result[1] if result else None for result in results]
        return columns.to_column(pixels, self.after), fits, bad

    def _resize(self, image: Any) -> tuple[Array, Fit]:
        pixels, shape = self._from_file(image) or self._from_pixels(image)
        channels = self.after.shape[2] if len(self.after.shape) == 3 else 1
        if channels and pixels.shape[2] != channels:
            pixels = pixels.repeat(channels, axis=2)
        pixels = normalized(pixels[None], self.before, self.after)[0]
        pixels = np.ascontiguousarray(pixels, self.after.dtype)
        return pixels if len(self.after.shape) == 3 else pixels[..., 0], self._fit(shape)

    def _from_file(self, image: Any) -> tuple[Array, photo.Shape] | None:
        """The quick way for photos, which may not have to be decoded at their full size."""
        is_rgb = self.before.dtype == "uint8" and self.after.shape[2:] == (3,)
        if not is_rgb or self.after.role == "mask":
            return None
        if isinstance(image, bytes):
            return photo.decode_scaled(image, self._wanted, upright=False)
        if isinstance(image, StoredPhoto):
            data, form = image.read(), image.form
            scaled = photo.decode_scaled(data, self._wanted, upright=True, trusted=form.trusted)
            return scaled or self._from_pixels(photo.decode(data, image.background, form))
        return None

    def _from_pixels(self, image: Any) -> tuple[Array, photo.Shape]:
        pixels = np.atleast_3d(checked_pixels(image, self.before, self.after))
        shape = pixels.shape[0], pixels.shape[1]
        wanted = self._wanted(shape)
        if self.after.role != "mask":
            return scaler.smooth(pixels, wanted), shape
        mask = np.empty((1, *wanted, pixels.shape[2]), pixels.dtype)
        interpolation.nearest(pixels[None], self._fit(shape), mask)
        return mask[0], shape

    def _fit(self, shape: photo.Shape) -> Fit:
        return fit_shorter_side(shape, self.side, self.upscale)

    def _wanted(self, shape: photo.Shape) -> photo.Shape:
        where = self._fit(shape)
        height, width = where.rows.scaled, where.columns.scaled
        if height * width > max(_MOST_PIXELS, shape[0] * shape[1]):
            raise BadImage(
                f"it would grow to {width}x{height}, over {_MOST_PIXELS:,} pixels: set "
                "`upscale: false`"
            )
        return height, width
