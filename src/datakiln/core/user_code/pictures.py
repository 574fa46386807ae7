"""A user's images, which may be arrays, PIL images, or files as bytes or paths."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datakiln.core.conform import Mismatch, conform_column
from datakiln.core.encodings.image import encode_png, fits_png
from datakiln.core.images import photo
from datakiln.core.images.errors import BadImage
from datakiln.core.overlays import masks
from datakiln.core.schema import Array, Field
from datakiln.core.user_code.values import PilImage

FILES = (bytes, str, Path)
_WHITE = (255, 255, 255)


def pixels_of(value: Any, is_mask: bool, field: Field | None = None) -> Array:
    """As (height, width, channels). Raises Mismatch, or BadImage for a file."""
    if isinstance(value, FILES):
        data = _read(value)
        return masks.read(data, field) if is_mask else photo.decode(data, _WHITE)
    if isinstance(value, PilImage):
        return masks.values_of(value.image, field) if is_mask else _of_picture(value.image)
    if not isinstance(value, np.ndarray) or value.ndim not in (2, 3) or not value.size:
        raise Mismatch("a value is not an image of the shape (height, width, channels)")
    pixels: Array = value.astype(np.uint8) if value.dtype == bool else value
    return pixels[..., None] if pixels.ndim == 2 else pixels


def _of_picture(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(image))
        return pixels.astype(pixels.dtype.name)  # a TIFF may be big-endian
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")))


def stored(value: Any, field: Field) -> Any:
    """An image as its field holds it. An ordinary photo's file stays as it is."""
    is_mask = field.role == "mask"
    holds_photos = field.encoding == "image" and field.shape == (None, None, 3)
    if isinstance(value, FILES) and holds_photos and field.dtype == "uint8" and not is_mask:
        return photo.pack(_read(value), _WHITE)
    pixels = pixels_of(value, is_mask, field)
    if len(field.shape) == 2 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    elif field.dtype == pixels.dtype == "uint8" and not is_mask:
        pixels = _with_channels(pixels, field.shape[-1])
    (pixels,) = conform_column([pixels], field)
    if not field.encoding:
        return pixels
    if field.encoding != "image" or not fits_png(field):
        raise Mismatch("its values are encoded, and the first records did not replace it")
    return encode_png(pixels)


def _with_channels(pixels: Array, wanted: int | None) -> Array:
    """Channels are added or removed only where that loses nothing."""
    if pixels.shape[2] == 1 and wanted in (3, 4):
        pixels = np.repeat(pixels, 3, axis=2)
    if pixels.shape[2] == 3 and wanted == 4:
        return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    if pixels.shape[2] == 4 and wanted == 3 and (pixels[..., 3] == 255).all():
        return pixels[..., :3]
    return pixels


def _read(file: bytes | str | Path) -> bytes:
    if isinstance(file, bytes):
        return file
    try:
        return Path(file).read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadImage(f"{Path(file).name[:100]} cannot be read: {reason}") from None
