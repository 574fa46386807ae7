"""Images as upright JPEG, PNG or WebP files."""

import contextlib
import io
from collections.abc import Sequence

import numpy as np
import simplejpeg
from PIL import Image

from datakiln.core.schema import Array, Column, Field

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_KINDS = {1: b"\x08\x00", 3: b"\x08\x02"}
"""By channels, the bits and the colour type in the header of a grey or an RGB file."""
_SMALL_PNG = 1 << 15
PNG_END = b"\0\0\0\0IEND\xaeB`\x82"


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
    if field.dtype == "uint8" and (pixels := _small_png(data, channels)) is not None:
        return pixels if len(field.shape) == 3 else pixels[..., 0]
    with Image.open(io.BytesIO(data)) as image:
        if field.dtype != "uint8":
            pixels = np.array(image).astype(field.dtype)
        elif channels is None:
            pixels = np.array(image.convert("RGB") if image.mode in ("P", "1") else image)
        else:
            mode = _MODES[channels]
            pixels = np.array(image if image.mode == mode else image.convert(mode))
    return pixels[..., None] if pixels.ndim < len(field.shape) else pixels


def _small_png(data: bytes, channels: int | None) -> Array | None:
    """Pillow takes longer to open one than OpenCV to decode it. None if it is at all unusual."""
    if len(data) > _SMALL_PNG or data[24:26] != _PNG_KINDS.get(channels or 0):
        return None
    # Only a header, one chunk of pixels and the end: libpng prints its doubts about other chunks.
    plain = data.startswith(b"\x89PNG") and data[37:41] == b"IDAT"
    if not plain or data[45 + int.from_bytes(data[33:37]) :] != PNG_END:
        return None
    import cv2

    with contextlib.suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is not None:
            return pixels[..., None] if channels == 1 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return None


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
