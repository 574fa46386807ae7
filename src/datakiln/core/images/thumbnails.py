"""Small grey versions of images, which change little when an image is resized or encoded again."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Array, Column, Field

if TYPE_CHECKING:
    from PIL import Image

SIDE = 16
_SMALLEST = 10
"""Pixels on a side. Different icons that are smaller than this look like copies."""
_UNJUDGED = np.zeros((1, 1), np.uint8)
"""Stands for an image that cannot be judged. Its thumbnail is blank, and matches nothing."""
_SMALL = 96
_DRAFT = 4 * SIDE
"""A JPEG is decoded at the smallest scale that leaves so many pixels on a side."""
_THREADS_PAY_FROM = 20_000
"""Bytes in a file. Below it, most of the time goes to Python, which holds the GIL."""


def thumbnails(images: Column, field: Field, threads: int = 1) -> Array:
    """An (N, SIDE, SIDE) uint8 array for a column of pixels or of image files."""
    if isinstance(images, np.ndarray):
        if min(images.shape[1:3]) < _SMALLEST:
            return np.zeros((len(images), SIDE, SIDE), np.uint8)
        return shrink(_grey(displayable(images, field)), SIDE)
    if all(isinstance(image, bytes) for image in images):
        return _of_files(images, threads)
    singles = ([image] if isinstance(image, bytes) else image[None] for image in images)
    return np.concatenate([thumbnails(single, field) for single in singles])


def shrink(images: Array, side: int) -> Array:
    """Resize (N, H, W) uint8 images. Stacked into one tall image, they take one call per axis."""
    from PIL import Image

    for _ in range(2):
        count, height, width = images.shape
        tall = Image.fromarray(images.reshape(count * height, width))
        narrow = tall.resize((side, tall.height), Image.Resampling.BILINEAR)
        images = np.asarray(narrow).reshape(count, height, side).transpose(0, 2, 1)
    return images


def displayable(images: Array, field: Field) -> Array:
    """Images of any dtype and channels as uint8: (N, H, W, 3) for colour, else (N, H, W)."""
    if images.dtype != np.uint8 or "white" in field.meta:
        images = np.stack([_to_bytes(image, field) for image in images])
    if images.ndim == 3:
        return images
    return images[..., 0] if images.shape[3] < 3 else images[..., :3]


def _to_bytes(image: Array, field: Field) -> Array:
    """Values from 0 to 255 stay as they are; any other range is stretched to fit."""
    values: Array = image.astype(np.float32)
    values *= 255 / field.meta.get("white", 255)
    if scale := field.meta.get("normalize"):
        values = values * np.float32(scale["std"]) + np.float32(scale["mean"])
        values = (values * 255).clip(0, 255)
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        return _to_bytes(np.where(np.isfinite(values), image, 0), field)
    if low < 0 or not 1 < high <= 255:
        values = (values - low) * (255 / (high - low or 1))
    return values.astype(np.uint8)


def _grey(images: Array) -> Array:
    from PIL import Image

    if images.ndim == 3:
        return images
    tall = Image.fromarray(images.reshape(-1, *images.shape[2:]))
    return np.asarray(tall.convert("L")).reshape(images.shape[:3])


def _of_files(files: Sequence[bytes], threads: int) -> Array:
    distinct = list(dict.fromkeys(files))
    if threads > 1 and sum(map(len, distinct)) > _THREADS_PAY_FROM * len(distinct):
        with ThreadPoolExecutor(threads) as pool:
            greys = list(pool.map(_decode, distinct))
    else:
        greys = list(map(_decode, distinct))
    row_of = {file: row for row, file in enumerate(distinct)}
    return of_greys(greys)[[row_of[file] for file in files]]


def of_greys(greys: Sequence[Array]) -> Array:
    """The thumbnails of files that are decoded."""
    by_shape = defaultdict(list)
    for row, grey in enumerate(greys):
        by_shape[grey.shape].append(row)
    made = np.zeros((len(greys), SIDE, SIDE), np.uint8)
    for shape, rows in by_shape.items():
        if min(shape) >= _SMALLEST:
            made[rows] = shrink(np.array([greys[row] for row in rows]), SIDE)
    return made


def _decode(file: bytes) -> Array:
    """A file's pixels in grey, with a large image reduced already."""
    from PIL import Image

    with contextlib.suppress(BadImage):
        if (grey := decode_jpeg(file)) is not None:
            return grey
    try:
        return _decode_any(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return _UNJUDGED  # whether such a file may be in a dataset is for its source to say


def decode_jpeg(file: bytes) -> Array | None:
    """As `_decode`, for a usual JPEG; else None. It reads all the data, and raises BadImage."""
    from PIL import Image

    from datakiln.core.images import jpeg

    if not (found := jpeg.header(file)):
        return None
    height, width = found.height, found.width
    if max(height, width) <= _SMALL:
        pixels = jpeg.decode(file, colours="GRAY")
        return None if pixels is None else pixels[..., 0]
    too_large = height * width > 2 * (Image.MAX_IMAGE_PIXELS or np.inf)
    if found.inks or too_large or min(height, width) < _SMALLEST:
        return None
    divisor = next((each for each in (8, 4, 2) if min(height, width) >= each * _DRAFT), 1)
    if (pixels := jpeg.decode(file, divisor=divisor, colours="GRAY")) is None:
        return None
    return _reduced(Image.fromarray(pixels[..., 0]), (0, 0, width / divisor, height / divisor))


def _decode_any(file: bytes) -> Array:
    from PIL import Image

    with Image.open(io.BytesIO(file)) as image:
        if min(image.size) < _SMALLEST:
            return _UNJUDGED
        _, box = image.draft("L", (_DRAFT, _DRAFT)) or (None, None)
        if image.mode.startswith(("I", "F")):
            grey = Image.fromarray(_to_bytes(np.asarray(image), Field("image", "uint16")))
        else:
            image.info.pop("transparency", None)
            grey = image.convert("L")
        if box is None and max(grey.size) <= _SMALL:
            return np.asarray(grey)  # `shrink` resizes many of these in one call
        return _reduced(grey, box)


def _reduced(grey: "Image.Image", box: tuple[float, float, float, float] | None) -> Array:
    from PIL import Image

    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))
