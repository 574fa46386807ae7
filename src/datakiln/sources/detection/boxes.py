"""Brings boxes and keypoints onto the upright image, with y first and from 0 to 1."""

from typing import NamedTuple

import numpy as np

from datakiln.core.overlays.layouts import turn_points
from datakiln.core.schema import Array

_ROUNDING = 1e-4
"""A box that passes the edge by a smaller share of the image was merely rounded."""
_SLACK = 0.02
"""By this share of the image, a careless hand or a tool that counts from 1 passes its edge."""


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
    pairs = turn_points(np.nan_to_num(boxes).clip(0, 1).reshape(-1, 2, 2), orientations[:, None])
    boxes = np.sort(pairs, axis=1).reshape(-1, 4)
    return Placed(boxes.astype(np.float32), malformed, outside, beyond, empty)


def overshoot(corners: Array, sizes: Array) -> Array:
    """Whether each box clearly passes the right or the lower edge of an image of its size."""
    return np.asarray((corners[:, 2:] > sizes * (1 + _SLACK) + 1).any(axis=1))


def in_first_pixel(corners: Array) -> Array:
    """Whether each box has numbers that make sense only as shares of its image."""
    start, size = corners[:, :2], corners[:, 2:] - corners[:, :2]
    with np.errstate(invalid="ignore"):
        small = ((start <= 1) & (size > 0) & (size <= 1 + _ROUNDING)).all(axis=1)
        return np.asarray(small & (corners % 1 != 0).any(axis=1))


def place_points(points: Array, sizes: Array, orientations: Array) -> tuple[Array, Array]:
    """Each object's points of (x, y, visibility) as (y, x, visibility), as `place` takes boxes.

    One that is not labelled, or lies outside the image, is all zeros. Also gives the objects that
    have one of the second kind.
    """
    shares = (points[..., :2] / sizes[:, None])[..., ::-1]
    labelled, inside = points[..., 2] > 0, (np.abs(shares - 0.5) <= 0.5 + _SLACK).all(axis=2)
    placed = np.dstack([turn_points(shares.clip(0, 1), orientations[:, None]), points[..., 2]])
    placed[~(labelled & inside)] = 0
    return placed, np.asarray((labelled & ~inside).any(axis=1))
