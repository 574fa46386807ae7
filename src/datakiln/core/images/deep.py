"""The values of files with more than 8 bits for each channel."""

import re

import numpy as np
from PIL import Image

from datakiln.core.encodings import wide_png
from datakiln.core.images.colours import has_fixed_range
from datakiln.core.images.errors import BadImage
from datakiln.core.images.form import Form
from datakiln.core.schema import Array, Field

_PNG_BITS, _PNG_COLOURS = 24, 25
"""Where a PNG file gives its bits for each channel, and which channels it has."""
_PNG_CHANNELS = {2: 3, 4: 2, 6: 4}
_TIFF_BITS, TIFF_MOST, _TIFF_PLANES = 258, 281, 284
_WHITES = (1023, 4095, 16383)
_PGM_HEADER = re.compile(rb"P[25](?:(?:\s|#[^\r\n]*+)++(\d{1,9})){3}")
"""Its last number is the value of white."""
_UNUSUAL_TIFF = "a kind of 16-bit TIFF that datakiln cannot read: convert it to PNG"


def is_deep(image: Image.Image, start: bytes) -> bool:
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "TIFF" and image.mode in ("RGB", "RGBA"):
        return 16 in image.tag_v2.get(_TIFF_BITS, ())  # type: ignore[attr-defined]
    return image.format == "PNG" and start[_PNG_BITS] == 16


def stated_white(image: Image.Image, data: bytes = b"") -> int | None:
    """Of a grey file that says that it uses fewer than 16 bits."""
    if image.format == "PPM" and (header := _PGM_HEADER.match(data)):
        return int(header[1]) if int(header[1]) < 65535 else None
    if image.format != "TIFF" or not image.mode.startswith("I;16"):
        return None
    tags = image.tag_v2  # type: ignore[attr-defined]
    # Any other MaxSampleValue is just the brightest pixel.
    most = 4095 if tags.get(_TIFF_BITS) == (12,) else tags.get(TIFF_MOST, (0,))[0]
    return most if most in _WHITES else None


def read(image: Image.Image, data: bytes, form: Form) -> tuple[Array, Array | None]:
    """One or three channels of a loaded image, and any alpha, from 0 to 1."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)[..., None]
        values = values.astype(np.uint16) if has_fixed_range(image) else values
        white = stated_white(image, data)
        if white and image.format == "PPM":  # Pillow has stretched its values to 16 bits
            values = np.rint(values * (white / 65535)).astype(np.uint16)
        if white and form.dtype == "uint8" and not form.range and values.max() <= white:
            values = values / np.float32(white)
    elif image.format == "PNG":  # of colour, Pillow gives only the upper 8 bits
        shape = (None, None, _PNG_CHANNELS[data[_PNG_COLOURS]])
        values = wide_png.decode([data], Field("image", "uint16", shape))[0]
    elif image.tag_v2.get(_TIFF_PLANES) == 2:  # type: ignore[attr-defined]
        # OpenCV garbles these. Pillow gives their upper 8 bits, if they are compressed.
        if form.range or form.dtype != "uint8" or image.info["compression"] == "raw":
            raise BadImage(_UNUSUAL_TIFF)
        values = np.asarray(image).astype(np.uint16) * np.uint16(257)
    else:
        values = _colour_tiff(data)[..., : len(image.mode)]
    if values.shape[2] in (2, 4):
        return values[..., :-1], values[..., -1:] / np.float32(65535)
    if "transparency" in image.info:
        return values, (values != image.info["transparency"]).any(2, keepdims=True).astype("f4")
    return values, None


def _colour_tiff(data: bytes) -> Array:
    """Upright, as Pillow gives a TIFF."""
    import cv2

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.dtype != np.uint16 or values.ndim != 3:
        raise BadImage(_UNUSUAL_TIFF)
    return np.asarray(values[..., [2, 1, 0, 3][: values.shape[2]]])
