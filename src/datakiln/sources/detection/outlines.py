"""An object's shape as polygons or as runs of pixels, and the mask that it fills.

A shape is the bytes of float64 numbers, since a large set has tens of millions of them. Polygons
are their count, each one's length, and all their x, y. Runs are 0, the height, the width, and the
lengths of COCO's run-length encoding, which goes down the columns and starts outside the object.
"""

import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from datakiln.core import columns
from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Array

Corners: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom."""

_LONGEST = 10_000_000
"""An outline's length in pixels. Filling one takes a hundred bytes for each."""


def of_polygons(polygons: Sequence[Sequence[float]]) -> bytes:
    """Empty if none has three points. Raises ValueError or TypeError."""
    lengths: list[int] = []
    numbers: list[float] = []
    for each in polygons:
        if len(each) >= 6:
            if len(each) % 2:
                raise ValueError("an x has no y")
            lengths.append(len(each))
            numbers += each
    head = [len(lengths), *lengths]
    try:
        return struct.pack(f"{len(head) + len(numbers)}d", *head, *numbers) if lengths else b""
    except struct.error:  # some programs write numbers as text
        return of_polygons([list(map(float, each)) for each in polygons])


def of_coco(segmentation: Any) -> bytes:
    """Raises ValueError, TypeError, KeyError or OverflowError."""
    if not segmentation:
        return b""
    if isinstance(segmentation, list):
        if not isinstance(segmentation[0], list):
            return of_polygons([segmentation])
        if len(segmentation[0]) == 2 and all(
            len(each) == 2 for each in segmentation
        ):  # a list of points
            return of_polygons([list(itertools.chain.from_iterable(segmentation))])
        return of_polygons(segmentation)
    counts, (height, width) = segmentation["counts"], segmentation["size"]
    runs = _runs_of_text(counts) if isinstance(counts, str) else counts
    numbers = np.concatenate([[0, height, width], runs], dtype=np.float64)
    if (numbers < 0).any() or (numbers % 1).any() or numbers[3:].sum() != height * width:
        raise ValueError("its runs do not fill its size")
    return numbers.tobytes()


def _runs_of_text(text: str) -> Array:
    """Each character has five bits of a signed number, and a sixth that says whether more follow.

    From the fourth on, a number is the difference to the run before the last.
    """
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - ord("0")
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("it is no run-length encoding")
    ends = np.flatnonzero(~codes & 32) + 1
    lengths = np.diff(ends, prepend=0)
    places = np.arange(len(codes)) - np.repeat(ends - lengths, lengths)
    runs: Array = np.add.reduceat((codes & 31) << (5 * places), ends - lengths)
    runs -= (codes[ends - 1] >> 4 & 1) << (5 * lengths)
    for start in (1, 2):
        runs[start::2] = np.cumsum(runs[start::2])
    return runs


def of_rotated(box: Corners, degrees: float) -> bytes:
    """The box, turned clockwise about its centre."""
    left, top, right, bottom = box
    centre = complex(left + right, top + bottom) / 2
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    turned = [centre + (complex(*each) - centre) * turn for each in corners]
    return of_polygons([[round(part, 6) for each in turned for part in (each.real, each.imag)]])


def box_around(shape: bytes) -> Corners:
    numbers = np.frombuffer(shape)
    if numbers[0]:
        points = numbers[1 + int(numbers[0]) :].reshape(-1, 2)
        return (*points.min(axis=0), *points.max(axis=0))
    height, ends = numbers[1], np.cumsum(numbers[3:])
    filled = numbers[4::2] > 0
    if not filled.any():
        return 0, 0, 0, 0
    first, last = (ends[1::2] - numbers[4::2])[filled], ends[1::2][filled] - 1
    wraps = (first // height != last // height).any()
    top, bottom = (0, height) if wraps else ((first % height).min(), (last % height).max() + 1)
    return first[0] // height, top, last[-1] // height + 1, bottom


def pack(shapes: Sequence[bytes], size: Sequence[int], in_pixels: bool, orientation: int) -> bytes:
    """One image's shapes, with the width and height on which they lie, and the turn still due."""
    head = [*size, in_pixels, orientation, len(shapes), *(len(shape) // 8 for shape in shapes)]
    return b"".join([struct.pack(f"{len(head)}d", *head), *shapes])


def masks_of(packed: bytes) -> list[bytes]:
    """A PNG of 0 and 1 for each object, over the upright image. Raises BadImage."""
    import cv2

    from datakiln.core.images.photo import turn

    numbers = np.frombuffer(packed)
    width, height, in_pixels, orientation, count = map(int, numbers[:5])
    files = []
    for shape in columns.split(numbers[5 + count :], numbers[5 : 5 + count].astype(np.int64)):
        if not len(shape):
            mask = np.zeros((height, width), np.uint8)
        elif shape[0]:
            mask = _of_polygons(shape, width, height, bool(in_pixels))
        else:
            mask = _of_runs(shape, width, height)
        # Its default compression looks only for runs, and is thrice as quick as Pillow's.
        files.append(cv2.imencode(".png", turn(mask, orientation))[1].tobytes())
    return files


def _of_runs(shape: Array, width: int, height: int) -> Array:
    if (shape[1], shape[2]) != (height, width):
        raise BadImage(
            f"a mask is {shape[2]:g}x{shape[1]:g}, and its boxes lie on {width}x{height} pixels: "
            "correct its `size`"
        )
    inside = (np.arange(len(shape) - 3) % 2).astype(np.uint8)
    return np.repeat(inside, shape[3:].astype(np.int64)).reshape(width, height).T


def _of_polygons(shape: Array, width: int, height: int, in_pixels: bool) -> Array:
    from pycocotools import mask

    count, size = int(shape[0]), np.array([width, height])
    points = shape[1 + count :].reshape(-1, 2) * (1 if in_pixels else size)
    if not (np.abs(points / size - 0.5) <= 2).all():
        raise BadImage("an outline runs far outside the image: correct it")
    if in_pixels and 0 < points.max() <= 1 < min(size) and (points % 1).any():
        raise BadImage("an outline runs from 0 to 1, and its box is in pixels: give both alike")
    if np.abs(np.diff(points, axis=0)).sum() + count * 4 * max(size) > _LONGEST:
        raise BadImage(f"an outline is longer than {_LONGEST:,} pixels: simplify it")
    polygons = columns.split(points.ravel().tolist(), shape[1 : 1 + count].astype(np.int64))
    merged = mask.merge(mask.frPyObjects(polygons, height, width))
    runs = _runs_of_text(merged["counts"].decode())
    return _of_runs(np.concatenate([[0, height, width], runs]), width, height)
