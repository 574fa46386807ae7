"""Where an image lands in a frame of a fixed size."""

import dataclasses
import functools
import re
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pydantic

Mode: TypeAlias = Literal["letterbox", "stretch", "center_crop"]

LONGEST_SIDE = 16_384


def _height_and_width(size: Any) -> list[int]:
    sides = size if isinstance(size, list | tuple) else [size, size]
    if isinstance(size, str) and (match := re.fullmatch(r" *(\d+) *(?:[xX×] *(\d+) *)?", size)):
        sides = [int(match[2] or match[1]), int(match[1])]
    if len(sides) != 2 or any(type(side) is not int for side in sides):
        raise ValueError("write WIDTHxHEIGHT as in 640x480, [height, width], or one number")
    if not all(1 <= side <= LONGEST_SIDE for side in sides):
        raise ValueError(f"each side must be from 1 to {LONGEST_SIDE:,} pixels")
    return list(sides)


Size = Annotated[
    list[int],
    pydantic.BeforeValidator(_height_and_width, json_schema_input_type=str | int | list[int]),
]
"""A size in the config, in any of its spellings. It is kept as [height, width]."""


@dataclasses.dataclass(frozen=True)
class Axis:
    """What happens to an image's rows, or to its columns."""

    original: int
    scaled: int
    """The length after scaling, before any is cut off or padding is added."""
    frame: int

    @property
    def kept(self) -> int:
        return min(self.scaled, self.frame)

    @property
    def start(self) -> int:
        """The first scaled pixel that is kept."""
        return (self.scaled - self.kept) // 2

    @property
    def step(self) -> float:
        """Original pixels for each scaled one."""
        return self.original / self.scaled


@dataclasses.dataclass(frozen=True)
class Fit:
    rows: Axis
    columns: Axis
    scale: float | tuple[float, float]
    """Takes a length in the frame back to the original: (y, x) where the two may differ."""

    @property
    def original(self) -> tuple[int, int]:
        return self.rows.original, self.columns.original

    @property
    def offset(self) -> tuple[float, float]:
        """The frame's top left corner in the original, as (y, x)."""
        return self.rows.start * self.rows.step, self.columns.start * self.columns.step


@functools.lru_cache(maxsize=1024)
def fit(shape: tuple[int, int], frame: tuple[int, int], mode: Mode) -> Fit:
    """Place an image in a frame. Both are given as (height, width)."""
    # TensorFlow computes in float32, where a side can come out one short of the frame.
    sides, limits = np.array(shape, np.float32), np.array(frame, np.float32)
    scale: float | tuple[float, float]
    if mode == "stretch":
        scaled, scale = np.array(frame), (shape[0] / frame[0], shape[1] / frame[1])
    elif mode == "letterbox":
        factor = (limits / sides).min()
        scaled, scale = np.maximum(sides * factor, 1), float(1 / factor)
    else:
        factor = (limits / sides).max()
        scaled, scale = np.maximum(sides * factor, limits), float(1 / factor)
    rows, columns = (Axis(shape[k], int(scaled[k]), frame[k]) for k in (0, 1))
    return Fit(rows, columns, scale)


def fit_shorter_side(shape: tuple[int, int], side: int, upscale: bool) -> Fit:
    """Scale an image, with no frame. The longer side is truncated, as torchvision's is."""
    shorter = min(shape)
    side = side if upscale else min(side, shorter)
    rows, columns = (Axis(each, *[each * side // shorter] * 2) for each in shape)
    return Fit(rows, columns, shorter / side)
