"""Antialiased scaling with OpenCV's vector code, several times as fast as Pillow's."""

import functools
import math

import cv2
import numpy as np

from datakiln.core.schema import Array

_MARGINS = {8: 1.4, 4: 1.4, 2: 2.0}
"""For each divisor, how much larger than the result a JPEG must still be. Less costs over 1 dB."""
_NATIVE = ("uint8", "uint16", "float32", "float64")
_BLURRED_STEP = 4
"""A wide blur is slow, so blocks of pixels are averaged first, down to about this step."""


def jpeg_divisor(shape: tuple[int, int], wanted: tuple[int, int]) -> int:
    """By how much libjpeg may shrink an image while it decodes it."""
    room = min(shape[0] / wanted[0], shape[1] / wanted[1])
    return next((divisor for divisor, margin in _MARGINS.items() if divisor * margin <= room), 1)


def smooth(
    pixels: Array, wanted: tuple[int, int], extent: tuple[float, float] | None = None
) -> Array:
    """Pixels of (height, width, channels), scaled much as Pillow's bilinear filter would.

    `extent` is the image's true height and width, where its last row or column is only a part.
    """
    _use_one_thread()
    if pixels.dtype.name not in _NATIVE:
        scaled = smooth(pixels.astype(np.float64), wanted, extent)
        return (scaled if pixels.dtype.kind == "f" else np.rint(scaled)).astype(pixels.dtype)
    height, width = extent or pixels.shape[:2]
    down, across = height / wanted[0], width / wanted[1]
    if down == across == 1:
        return pixels
    if (whole := int(min(down, across) / _BLURRED_STEP)) > 1:
        edges = (0, -pixels.shape[0] % whole, 0, -pixels.shape[1] % whole)
        pixels = cv2.copyMakeBorder(pixels, *edges, cv2.BORDER_REPLICATE)
        pixels = cv2.resize(pixels, None, None, 1 / whole, 1 / whole, cv2.INTER_AREA)
        down, across = down / whole, across / whole
    (rows, sigma_y), (columns, sigma_x) = _blur(down), _blur(across)
    pixels = cv2.GaussianBlur(
        pixels, (columns, rows), sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_REPLICATE
    )
    # OpenCV interpolates four channels twice as fast as three, to the same values.
    if is_rgb := pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
    pixels = cv2.resize(pixels, None, None, 1 / across, 1 / down, cv2.INTER_LINEAR_EXACT)
    if is_rgb:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    return np.atleast_3d(pixels[: wanted[0], : wanted[1]])


@functools.cache
def _use_one_thread() -> None:
    """A job's own threads take one image each."""
    cv2.setNumThreads(1)


def _blur(step: float) -> tuple[int, float]:
    """The taps and sigma that widen linear interpolation to a triangle as wide as the step."""
    variance = (step**2 - 1) / 6
    if variance <= 0:
        return 1, 1.0
    if variance <= 0.5:  # three taps have this variance only with another sigma
        return 3, math.sqrt(-0.5 / math.log(variance / 2 / (1 - variance)))
    return 2 * round(2.2 * math.sqrt(variance)) + 1, math.sqrt(variance)
