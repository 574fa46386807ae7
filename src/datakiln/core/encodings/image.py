"""Images as upright JPEG, PNG or WebP files."""

import contextlib
import io
from collections.abc import Sequence

import numpy as np
import simplejpeg
from PIL import Image

from datakiln.core.schema import Array, Column, Field

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def decode(values: Sequence[bytes], field: Field) -> Column:
    images = [decode_image(value, field) for value in values]
    return images if None in field.shape else np.stack(images)


def decode_image(data: bytes, field: Field) -> Array:
    """The pixels of one file, in the field's dtype and with its channels."""
    channels = field.shape[-1] if len(field.shape) == 3 else 1
    if (field.dtype, channels) == ("uint8", 3) and data.startswith(b"\xff\xd8"):
        # The same pixels, far sooner. Pillow takes what is unusual, and names any damage.
        with contextlib.suppress(ValueError, KeyError):
            if simplejpeg.decode_jpeg_header(data)[2] == "YCbCr":
                return np.asarray(simplejpeg.decode_jpeg(data, "RGB"))
    with Image.open(io.BytesIO(data)) as image:
        if field.dtype != "uint8":
            pixels = np.array(image).astype(field.dtype)
        elif channels is None:
            pixels = np.array(image.convert("RGB") if image.mode in ("P", "1") else image)
        else:
            mode = _MODES[channels]
            pixels = np.array(image if image.mode == mode else image.convert(mode))
    return pixels[..., None] if pixels.ndim < len(field.shape) else pixels


def fits_png(field: Field) -> bool:
    """Whether `encode_png` keeps every value of an image field."""
    return field.dtype == "uint8" and len(field.shape) == 3 and field.shape[-1] in _MODES


def encode_png(pixels: Array) -> bytes:
    if pixels.dtype == np.uint16 and pixels.shape[-1] in (3, 4):  # which Pillow cannot write
        import cv2

        return cv2.imencode(".png", pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]])[1].tobytes()
    file = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()
