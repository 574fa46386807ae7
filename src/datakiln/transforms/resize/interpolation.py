"""Scales stacks of images, shaped (count, height, width, channels).

Each function fills `out`, which has the size of the part that is kept. Storing a float in an
integer array truncates it, as TensorFlow's cast does.
"""

import functools
from typing import TypeAlias

import numpy as np

from datakiln.core.images.geometry import Axis, Fit
from datakiln.core.schema import Array

_Rows: TypeAlias = Array | slice

_HALF = np.float32(0.5)
_STRIP_VALUES = 32_000
"""Output values made at a time, so that the intermediate arrays stay in the processor's cache."""


def bilinear(images: Array, fit: Fit, out: Array) -> None:
    """TensorFlow's half-pixel bilinear. Its float32 operations, in its order, give its bits."""
    above, below, down = _taps(fit.rows)
    left, right, across = _taps(fit.columns)
    across = across.repeat(images.shape[-1])
    lines = max(_STRIP_VALUES // len(across), 1)
    together = max(lines // len(down), 1)
    for first in range(0, len(images), together):
        group = slice(first, first + together)
        for top in range(0, len(down), lines):
            strip = slice(top, top + lines)
            rows, upper, lower = _rows_to_read(above[strip], below[strip])
            start, end = _gather(images[group], rows, left, right)
            wide = _blend(start, end, across)
            blended = _blend(wide[:, upper], wide[:, lower], down[strip, None])
            out[group, strip] = blended.reshape(out[group, strip].shape)


def nearest(images: Array, fit: Fit, out: Array) -> None:
    """TensorFlow's nearest neighbour, which invents no value: for masks."""
    rows, columns = (
        np.minimum(_centres(axis).astype(np.intp), axis.original - 1)
        for axis in (fit.rows, fit.columns)
    )
    out[...] = images[:, rows][:, :, columns]


def antialiased(images: Array, fit: Fit, out: Array) -> None:
    """Bilinear with a filter as wide as the step, so that every original pixel counts."""
    from PIL import Image

    (top, bottom), (left, right) = _window(fit.rows), _window(fit.columns)

    def scale(pixels: Array) -> Array:
        size, box = (fit.columns.kept, fit.rows.kept), (left, top, right, bottom)
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, box))

    for image, target in zip(images, out, strict=True):
        if image.dtype == np.uint8 and image.shape[-1] == 3:
            target[...] = scale(image)
            continue
        for channel in range(image.shape[-1]):
            plane = image[..., channel]
            target[..., channel] = scale(plane if plane.dtype == np.uint8 else plane.astype("f4"))


def _window(axis: Axis) -> tuple[float, float]:
    return axis.start * axis.step, min((axis.start + axis.kept) * axis.step, axis.original)


def _centres(axis: Axis) -> Array:
    """The centre of each kept pixel, in the original."""
    kept = np.arange(axis.start, axis.start + axis.kept).astype(np.float32)
    return (kept + _HALF) * (np.float32(axis.original) / np.float32(axis.scaled))


@functools.lru_cache(maxsize=256)
def _taps(axis: Axis) -> tuple[Array, Array, Array]:
    """The two original pixels around each kept one, and the weight of the second."""
    position = _centres(axis) - _HALF
    floor = np.floor(position)
    first, second = np.clip([floor, np.ceil(position)], 0, axis.original - 1).astype(np.intp)
    return first, second, position - floor


def _rows_to_read(above: Array, below: Array) -> tuple[_Rows, _Rows, _Rows]:
    """The original rows that a strip needs, and where among them its upper and lower taps are."""
    first, last, count = above[0], below[-1], len(above)
    if last - first < 2 * count:
        return slice(first, last + 1), above - first, below - first
    return np.concatenate([above, below]), slice(count), slice(count, None)


def _gather(images: Array, rows: _Rows, *columns: Array) -> list[Array]:
    """These rows at each set of columns, as float32 lines whose channels lie side by side."""
    if images.strides[-1] == images.itemsize and not images.flags.c_contiguous:
        # The rows of a turned photo are slow to copy, so pick just the pixels that count.
        pixels = images.view(f"V{images.shape[-1] * images.itemsize}")[..., 0]
        index = np.arange(images.shape[1])[rows, None]
        picked = [
            np.ascontiguousarray(pixels[:, index, each]).view(images.dtype) for each in columns
        ]
    else:
        lines = images[:, rows]
        picked = [lines.take(each, axis=2, mode="clip") for each in columns]
    return [each.reshape(*each.shape[:2], -1).astype(np.float32) for each in picked]


def _blend(start: Array, end: Array, weight: Array) -> Array:
    end -= start
    end *= weight
    end += start
    return end
