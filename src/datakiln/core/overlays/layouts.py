"""The orders in which numbers stand for boxes and points, and how those follow their image."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from datakiln.core.images.geometry import Fit
from datakiln.core.schema import Array

LayoutName: TypeAlias = Literal[
    "xyxy", "yxyx", "xywh", "cxcywh", "xy", "yx", "xyv", "yxv",
    "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_cxcywh", "rel_xy", "rel_yx", "rel_xyv", "rel_yxv",
]  # fmt: skip
"""In pixels, or with `rel_` from 0 to 1. `v` is a point's visibility, with 0 for none."""
LAYOUTS: tuple[str, ...] = get_args(LayoutName)

SWAPS = (5, 6, 7, 8)
_FLIPS = ((3, 4, 7, 8), (2, 3, 6, 7))
"""The EXIF orientations under which rows and columns swap, and then each runs backwards."""


def turn_points(points: Array, orientation: ArrayLike) -> Array:
    """Points as (y, x) from 0 to 1, from the stored pixels onto the upright photo."""
    orientation = np.asarray(orientation)[..., None]
    swapped = np.where(np.isin(orientation, SWAPS), points[..., ::-1], points)
    flipped = np.concatenate([np.isin(orientation, each) for each in _FLIPS], axis=-1)
    return np.where(flipped, 1 - swapped, swapped)


class Layout(NamedTuple):
    """It repeats along the last axis, so `xy` is also that of an outline's x, y, x, y."""

    order: str
    relative: bool

    @classmethod
    def named(cls, name: str) -> "Layout":
        return cls(name.lower().removeprefix("rel_"), name.lower().startswith("rel_"))

    @property
    def width(self) -> int:
        """How many numbers make one box or point."""
        return min(len(self.order), 4)

    @property
    def is_box(self) -> bool:
        return self.width == 4

    def points(self, values: Array) -> Array:
        """The two corners of each box, or each point, as (count, 2 or 1, 2) of (y, x)."""
        if values.size and values.shape[-1] % self.width:
            raise ValueError(
                f"has rows of {values.shape[-1]} numbers, and {self.order} takes {self.width}"
            )
        rows = np.array(values, np.float64).reshape(-1, self.width)
        if self.order == "cxcywh":
            rows[:, :2] -= rows[:, 2:] / 2
        if self.order.endswith("wh"):
            rows[:, 2:] += rows[:, :2]
        pairs = rows.reshape(-1, 2, 2) if self.is_box else rows[:, None, :2]
        return pairs if self.order[0] == "y" else pairs[..., ::-1]

    def _values(self, points: Array, before: Array, lost: ArrayLike = False) -> Array:
        """The inverse of `points`. A point that is `lost`, or was all zeros, is all zeros."""
        pairs = points if self.order[0] == "y" else points[..., ::-1]
        rows = np.array(before, np.float64).reshape(-1, self.width)
        absent = ~rows.any(axis=1)
        rows[:, : 2 * pairs.shape[1]] = pairs.reshape(len(rows), 2 * pairs.shape[1])
        if self.order.endswith("wh"):
            rows[:, 2:] -= rows[:, :2]
        if self.order == "cxcywh":
            rows[:, :2] += rows[:, 2:] / 2
        if self.order.endswith("v"):
            rows[absent | np.asarray(lost)] = 0
        elif self.is_box:  # as pads a list of boxes to a fixed length
            rows[absent] = 0
        return rows.reshape(before.shape).astype(before.dtype)

    def moved(self, values: Array, fit: Fit) -> Array:
        """Over the resized image. A crop clips boxes, and makes the points it cuts off unseen."""
        points = self.points(values)
        lost = np.zeros(len(points), bool)
        for at, axis in enumerate((fit.rows, fit.columns)):
            before, after = (axis.original, axis.frame) if self.relative else (1, 1)
            moved = points[..., at] * before / axis.step - axis.start
            if axis.scaled > axis.frame:
                lost |= ((moved < 0) | (moved > axis.frame)).any(axis=1)
                moved = moved.clip(0, axis.frame) if self.is_box else moved
            points[..., at] = moved / after
        return self._values(points, values, lost)

    def turned(self, values: Array, orientation: int, upright: tuple[int, int]) -> Array:
        """From the stored pixels onto the upright photo, which has this height and width."""
        after = np.array((1, 1) if self.relative else upright)
        before = after[::-1] if orientation in SWAPS else after
        points = turn_points(self.points(values) / before, orientation) * after
        return self._values(np.sort(points, axis=1), values)
