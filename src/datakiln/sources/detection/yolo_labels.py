"""Reads YOLO's files of labels, in which each line is a box, a pose or an outline."""

import math

from datakiln.sources.detection import outlines
from datakiln.sources.detection.annotations import Annotations

_LARGEST = 1.5
"""A greater number is no share of the image, however carelessly it was drawn."""
_ENOUGH_LINES = 8


class LabelReader:
    def __init__(self, classes: int, keypoints: tuple[int, int] | None, masks: bool) -> None:
        self._classes, self._keypoints, self._masks = classes, keypoints, masks
        self._lengths: set[int] = set()
        self._outlines = self._like_poses = 0

    @property
    def may_be_poses(self) -> bool:
        """Whether all that were read as outlines could as well be a box with keypoints."""
        # Eight numbers are a rotated box, and a few of those may look like poses by chance.
        least = _ENOUGH_LINES if self._lengths == {8} else 1
        return len(self._lengths) == 1 and self._like_poses == self._outlines >= least

    def add(self, found: Annotations, at: int, text: str) -> None:
        """Add one file's objects. Raises ValueError."""
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip():
                try:
                    self._add_line(found, at, line)
                except ValueError as error:
                    raise ValueError(f"line {number} {error}") from None

    def _add_line(self, found: Annotations, at: int, line: str) -> None:
        try:
            label, *values = map(float, line.split())
        except ValueError:
            raise ValueError("is not numbers with spaces between") from None
        if not (label.is_integer() and 0 <= label < self._classes):
            raise ValueError(f"has the class {label:g}, and `names` has 0 to {self._classes - 1}")
        if not all(map(math.isfinite, values)):
            raise ValueError("has a value that is no number")
        if len(values) == 4 or (self._keypoints and len(values) > 4):
            _check_shares(values[:4])
            found.add((at, label, *_box(values)), points=self._points(values[4:]))
        elif len(values) >= 7 and _has_visibilities(values) and (2 in values or len(values) % 2):
            count = (len(values) - 4) // 3
            raise ValueError(f"looks like a pose: add `kpt_shape: [{count}, 3]` to the data.yaml")
        elif len(values) >= 6 and len(values) % 2 == 0:
            _check_shares(values)
            self._lengths.add(len(values))
            self._outlines += 1
            self._like_poses += _is_like_pose(values)
            across, down = values[::2], values[1::2]
            shape = outlines.of_polygons([values]) if self._masks else b""
            found.add((at, label, min(across), min(down), max(across), max(down)), shape)
        else:
            raise ValueError(
                "is not `class x y width height`, or an outline. Give a rotated box as its corners"
            )

    def _points(self, values: list[float]) -> list[float]:
        """As x, y and visibility. Without a visibility, a point at 0, 0 or below is unlabelled."""
        if not self._keypoints:
            return []
        count, width = self._keypoints
        if values and len(values) != count * width:
            raise ValueError(
                f"has {len(values)} numbers after its box, and `kpt_shape` asks for {count * width}"
            )
        points: list[float] = []
        for start in range(0, len(values), width):
            x, y, *seen = values[start : start + width]
            points += [x, y, *(seen or [2 if min(x, y) >= 0 and max(x, y) > 0 else 0])]
            if points[-1]:
                _check_shares([x, y])
        return points or [0.0] * 3 * count


def _box(values: list[float]) -> outlines.Corners:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _check_shares(values: list[float]) -> None:
    if max(values) > _LARGEST:
        raise ValueError(
            f"has {max(values):g}, far outside the image: give shares from 0 to 1, not pixels"
        )


def _has_visibilities(values: list[float]) -> bool:
    return len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}


def _is_like_pose(values: list[float]) -> bool:
    """A box within the image, with the points that follow within the box."""
    left, top, right, bottom = _box(values)
    step = 3 if _has_visibilities(values) else 2
    points = zip(values[4::step], values[5::step], strict=True)
    inside = all((left < x < right and top < y < bottom) or x == y == 0 for x, y in points)
    return (inside or step == 3) and min(left, top) > -0.01 and max(right, bottom) < 1.01
