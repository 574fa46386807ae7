"""Small grey versions of images, which change little when an image is resized or encoded again."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from datakiln.schema import Array, Column, Field

SIDE = 16
_SMALLEST = 10
"""Pixels on a side. Different icons that are smaller than this look like copies."""
_BLANK = bytes(SIDE * SIDE)
"""The thumbnail of an image that cannot be judged. It matches nothing."""
_DRAFT = (4 * SIDE, 4 * SIDE)
_THREADS_PAY_FROM = 20_000
"""Bytes in a file. Below it, most of the time goes to Python, which holds the GIL."""


def thumbnails(images: Column, field: Field, threads: int = 1) -> Array:
    """An (N, SIDE, SIDE) uint8 array for a column of pixels or of image files."""
    if isinstance(images, np.ndarray):
        if min(images.shape[1:3]) < _SMALLEST:
            return np.zeros((len(images), SIDE, SIDE), np.uint8)
        return shrink(_grey(displayable(images, field)), SIDE)
    if isinstance(images[0], bytes):
        return _of_files(images, threads)
    return np.concatenate([thumbnails(image[None], field) for image in images])


def shrink(images: Array, side: int) -> Array:
    """Resize (N, H, W) uint8 images. Stacked into one tall image, they take one call per axis."""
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
        values = ((values * np.float32(scale["std"]) + np.float32(scale["mean"])) * 255).clip(
            0, 255
        )
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        return _to_bytes(np.where(np.isfinite(values), image, 0), field)
    if low < 0 or not 1 < high <= 255:
        values = (values - low) * (255 / (high - low or 1))
    return values.astype(np.uint8)


def _grey(images: Array) -> Array:
    if images.ndim == 3:
        return images
    tall = Image.fromarray(images.reshape(-1, *images.shape[2:]))
    return np.asarray(tall.convert("L")).reshape(images.shape[:3])


def _of_files(files: Sequence[bytes], threads: int) -> Array:
    distinct = list(dict.fromkeys(files))
    if threads > 1 and sum(map(len, distinct)) > _THREADS_PAY_FROM * len(distinct):
        with ThreadPoolExecutor(threads) as pool:
            made = dict(zip(distinct, pool.map(_of_file, distinct), strict=True))
    else:
        made = {file: _of_file(file) for file in distinct}
    return np.frombuffer(b"".join(made[file] for file in files), np.uint8).reshape(-1, SIDE, SIDE)


def _of_file(file: bytes) -> bytes:
    try:
        with Image.open(io.BytesIO(file)) as image:
            if min(image.size) < _SMALLEST:
                return _BLANK
            # A JPEG decodes at an eighth of its size, and without colour, for much less.
            _, box = image.draft("L", _DRAFT) or (None, None)
            if image.mode.startswith(("I", "F")):
                return thumbnails(np.asarray(image)[None], Field("image", "uint16")).tobytes()
            image.info.pop("transparency", None)
            grey = image if image.mode == "L" else image.convert("L")
            return grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box).tobytes()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return _BLANK  # whether such a file may be in a dataset is for its source to say
