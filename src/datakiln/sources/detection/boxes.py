"""Brings boxes onto the upright image, as (ymin, xmin, ymax, xmax) from 0 to 1."""

from typing import NamedTuple

import numpy as np

from datakiln.core.schema import Array

_ROUNDING = 1e-4
"""A box that passes the edge by a smaller share of the image was merely rounded."""

SWAPS = (5, 6, 7, 8)
_FLIPS_DOWN = (3, 4, 7, 8)
_FLIPS_ACROSS = (2, 3, 6, 7)
"""The EXIF orientations under which rows and columns swap, and then each runs backwards."""


class Placed(NamedTuple):
    boxes: Array
    malformed: Array
    outside: Array
    clipped: Array
    empty: Array


def place(corners: Array, sizes: Array, orientations: Array) -> Placed:
    """For each box: its left, top, right and bottom, its image's width and height in the same
    unit, and the EXIF orientation that is still to be applied to it."""
    with np.errstate(all="ignore"):
        boxes = (corners / np.tile(sizes, 2))[:, [1, 0, 3, 2]]
    low, high = boxes[:, :2], boxes[:, 2:]
    malformed = ~np.isfinite(boxes).all(axis=1) | (low > high).any(axis=1)
    beyond = ((low < -_ROUNDING) | (high > 1 + _ROUNDING)).any(axis=1)
    outside = beyond & ((low >= 1) | (high <= 0)).any(axis=1) & ~malformed
    empty = (low == high).any(axis=1)
    boxes = np.nan_to_num(boxes).clip(0, 1)
    swapped = np.isin(orientations, SWAPS)
    boxes[swapped] = boxes[swapped][:, [1, 0, 3, 2]]
    for axis, flips in enumerate((_FLIPS_DOWN, _FLIPS_ACROSS)):
        flipped = np.isin(orientations, flips)
        boxes[flipped, axis::2] = 1 - boxes[flipped, axis::2][:, ::-1]
    return Placed(boxes.astype(np.float32), malformed, outside, beyond, empty)
