"""The polygons that fill a mask. Each is rows of x and y, along the edges of its pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from datakiln.core.schema import Array

_CLOSE = 0.01
"""In pixels: a smaller gap is only rounding."""


def polygons_of(mask: Array) -> list[Array]:
    """One for each connected part, with its holes joined to it."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    # OpenCV traces the pixels' centres. At twice the size, those round to the pixels' corners.
    doubled = mask[top : top + height, left : left + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, tree = cv2.findContours(
        doubled.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    parts: dict[int, list[Array]] = {}
    for at, (contour, parent) in enumerate(zip(contours, tree[0, :, 3].tolist(), strict=True)):
        ring = _corners(contour[:, 0]) + np.array([left, top])
        parts.setdefault(at if parent < 0 else parent, []).append(ring)
    return [joined(rings) for rings in parts.values()]


def _corners(contour: Array) -> Array:
    ring = (contour + 1) // 2
    return np.asarray(ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)])


def joined(rings: Sequence[Array]) -> Array:
    """One polygon, which goes from the longest ring to each other and back along the same line."""
    main, *others = sorted(rings, key=len, reverse=True)
    if not others:
        return main
    from scipy.spatial import KDTree

    tree, detours = KDTree(main), []
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(distances.argmin())
        detours.append((int(nearest[start]), np.vstack([ring[start:], ring[: start + 1]])))
    return _with_detours(main, detours)


def spanning(polygon: Array, box: Array) -> Array:
    """The polygon with exactly this extent, for a format whose readers take the box from it.

    It is cut to the box, and where it falls short, a line of no width goes out to the edge.
    """
    polygon, detours = polygon.clip(box[:2], box[2:]), []
    for side, edge in enumerate(box):
        axis = side % 2
        at = int(np.abs(polygon[:, axis] - edge).argmin())
        if abs(polygon[at, axis] - edge) > _CLOSE:
            tip = polygon[at : at + 1].copy()
            tip[0, axis] = edge
            detours.append((at, tip))
    return _with_detours(polygon, detours)


def _with_detours(polygon: Array, detours: list[tuple[int, Array]]) -> Array:
    """Each detour leaves from the corner at its position, and comes back to it."""
    pieces, start = [], 0
    for at, detour in sorted(detours, key=lambda each: each[0]):
        pieces += [polygon[start : at + 1], detour]
        start = at
    return np.vstack([*pieces, polygon[start:]])
