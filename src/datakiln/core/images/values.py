"""The forms in which a step may get an image: pixels, a file's bytes, or a function."""

import dataclasses
from typing import Any

import numpy as np

from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Array, Field


def pixels_of(image: Any, field: Field) -> Array:
    """A file is decoded as a reader would, since that is what its boxes and masks describe."""
    pixels: Array = image() if callable(image) else image
    if isinstance(pixels, bytes):
        from datakiln.core.images import photo

        shape = (None, None, *field.shape[2:])
        pixels = photo.decode_as_stored(pixels, dataclasses.replace(field, shape=shape, depth=0))
    if not pixels.size:
        raise BadImage("the image has no pixels")
    return pixels


def row_of(leaf: int, lengths: list[list[int]]) -> int:
    """The row that holds this one of the images that `columns.flatten` gave."""
    for level in reversed(lengths):
        leaf = int(np.searchsorted(np.cumsum(level), leaf, side="right"))
    return leaf
