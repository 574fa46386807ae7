"""Small grey versions of images, which change little when an image is resized or encoded again."""

import contextlib
import functools
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Array, Column, Field

if TYPE_CHECKING:
    from PIL import Image

Box = tuple[float, float, float, float]

SIDE = 16
TURNS = 8
"""The ways to turn and mirror a square."""
THUMBNAIL = np.dtype([("cells", "u1", (SIDE, SIDE)), ("print", "<i2", (TURNS, 8))])
"""`print` is zero but for a page: a large image that is mostly of one shade, as a form or a
screenshot is. It projects the page's fine detail on random patterns, once for each turn. So two
prints differ by as large a share as the details do, however small a part of the page that is."""
_PAGE = 192
"""Pixels on the shorter side of the smallest page."""
_DETAIL = 64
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
    """A `THUMBNAIL` for each row of a column of pixels or of image files."""
    if isinstance(images, np.ndarray):
        return _of_pixels(images, field)
    if all(isinstance(image, bytes) for image in images):
        return _of_files(images, threads)
    singles = ([image] if isinstance(image, bytes) else image[None] for image in images)
    return np.concatenate([thumbnails(single, field) for single in singles])


def _of_pixels(images: Array, field: Field) -> Array:
    from PIL import Image

    made = np.zeros(len(images), THUMBNAIL)
    if min(images.shape[1:3]) < _SMALLEST:
        return made
    greys = _grey(displayable(images, field))
    made["cells"] = shrink(greys, SIDE)
    for row, grey in enumerate(greys if min(greys.shape[1:]) >= _PAGE else ()):
        if _is_page(made["cells"][row]):
            made["print"][row] = _print(_detail(Image.fromarray(grey)))
    return made


def turned(images: Array, turn: int) -> Array:
    """Square images, in the last two axes, after one of the `TURNS`. 0 leaves them as they are."""
    images = images.swapaxes(-1, -2) if turn & 4 else images
    return images[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]


def _is_page(cells: Array) -> bool:
    shades = np.sort(cells, axis=None)
    third = len(shades) // 3
    return bool((shades[third:] - shades[:-third]).min() <= 12 < shades[-1] - shades[0] + 8)


def _detail(grey: "Image.Image", box: Box | None = None) -> Array:
    from PIL import Image

    return np.asarray(grey.convert("F").resize((_DETAIL,) * 2, Image.Resampling.BILINEAR, box))


@functools.cache
def _patterns() -> Array:
    """They sum to zero in each small area, so that even shades count for nothing."""
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (8, _DETAIL - 1, _DETAIL - 1))
    wide = np.pad(signs, ((0, 0), (1, 1), (1, 1)))
    patterns = np.diff(np.diff(wide, axis=1), axis=2)
    return np.array([turned(patterns, turn) for turn in range(TURNS)]).reshape(TURNS, 8, -1)


def _print(detail: Array) -> Array:
    projected = _patterns() @ np.round(detail.ravel() * 64.0)  # whole numbers add up in any order
    return np.asarray(np.round(1000 * projected / max(math.hypot(*projected.ravel()), 1)))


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
    by_shape, made = defaultdict(list), np.zeros(len(greys), THUMBNAIL)
    for row, grey in enumerate(greys):
        by_shape[grey.shape].append(row)
        if grey.dtype == np.float32:
            made["print"][row] = _print(grey)
    for shape, rows in by_shape.items():
        if min(shape) >= _SMALLEST:
            whole = np.array([greys[row] for row in rows]).round().astype(np.uint8)
            made["cells"][rows] = shrink(whole, SIDE)
    return made


def _decode(file: bytes) -> Array:
    """A file's pixels in grey, with a large image reduced already: a page to floats."""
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

    def scaled(side: int) -> tuple[Image.Image, Box] | None:
        divisor = next((each for each in (8, 4, 2) if min(height, width) >= each * side), 1)
        if (pixels := jpeg.decode(file, divisor=divisor, colours="GRAY")) is None:
            return None
        return Image.fromarray(pixels[..., 0]), (0, 0, width / divisor, height / divisor)

    if not (draft := scaled(_DRAFT)):
        return None
    cells = _reduced(*draft)
    is_page = min(height, width) >= _PAGE and _is_page(cells)
    return _detail(*sharp) if is_page and (sharp := scaled(6 * _DETAIL)) else cells


def _decode_any(file: bytes) -> Array:
    from PIL import Image

    with Image.open(io.BytesIO(file)) as image:
        if min(image.size) < _SMALLEST:
            return _UNJUDGED
        is_large = min(image.size) >= _PAGE
        _, box = image.draft("L", (_DRAFT, _DRAFT)) or (None, None)
        if image.mode.startswith(("I", "F")):
            grey = Image.fromarray(_to_bytes(np.asarray(image), Field("image", "uint16")))
        else:
            image.info.pop("transparency", None)
            grey = image.convert("L")
        if box is None and max(grey.size) <= _SMALL:
            return np.asarray(grey)  # `shrink` resizes many of these in one call
        cells = _reduced(grey, box)
        return _detail(grey, box) if is_large and _is_page(cells) else cells


def _reduced(grey: "Image.Image", box: Box | None) -> Array:
    from PIL import Image

    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box))
