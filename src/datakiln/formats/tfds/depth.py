"""TFDS stores an image file as it was given, and brings it to the feature's bits as it decodes."""

import io

import numpy as np

from datakiln.core.schema import Field

_PNG = b"\x89PNG"
_BITS, _COLOURS = 24, 25
"""Where a PNG file gives its bits for each channel, and which channels it has."""
_GREY, _GREY_WITH_ALPHA = 0, 4
_LUMA = np.array([9797, 19234, 3737]) / 32768


def with_declared_depth(data: bytes, field: Field) -> bytes:
    """The file, or one in which every reader finds the values that TFDS decodes from it."""
    is_png = data.startswith(_PNG) and len(data) > _COLOURS
    is_wide = is_png and data[_BITS] == 16
    if field.dtype == "uint8" and not is_wide:
        return data
    if field.dtype != "uint8" and is_wide and data[_COLOURS] == _GREY:
        return data
    from PIL import Image

    from datakiln.core.encodings import wide_png

    try:
        with Image.open(io.BytesIO(data)) as image:
            if field.dtype == "uint8":
                pixels = np.asarray(image)  # of wide colours, Pillow keeps the high byte
                if data[_COLOURS] == _GREY:
                    pixels = (pixels >> 8).astype(np.uint8)
                elif data[_COLOURS] == _GREY_WITH_ALPHA:
                    pixels = pixels[..., [0, -1]]
            elif is_wide:
                [wide] = wide_png.decode([data], Field("image", "uint16", (None, None, 3)))
                grey = wide[..., 0] if data[_COLOURS] == _GREY_WITH_ALPHA else wide @ _LUMA
                pixels = np.rint(grey).astype(np.uint16)
            else:
                pixels = np.asarray(image.convert("L"), np.uint16) * (257 if is_png else 256)
    except (OSError, SyntaxError, ValueError):
        return data  # whatever decodes it says that it is damaged
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()
