"""PNG files that hold more than Pillow shows: 16-bit colour, or TFDS's float32 as four bytes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from datakiln.core.encodings.image import decode_image
from datakiln.core.schema import Array, Column, Field


def decode(values: Sequence[bytes], field: Field) -> Column:
    images = [_decode(value, field) for value in values]
    return images if None in field.shape else np.stack(images)


def _decode(data: bytes, field: Field) -> Array:
    if field.dtype == "float32":
        return decode_image(data, Field("image", "uint8", (None, None, 4))).view("<f4")
    with Image.open(io.BytesIO(data)) as image:
        layout = image.tile[0].args
    if layout == "LA;16B":
        return _unpacked_as(data, "RGBA").view(">u2").astype(np.uint16)
    if layout in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps the high byte. Told that the order is reversed, it keeps the low one.
        high, low = _unpacked_as(data, layout), _unpacked_as(data, f"{layout[:-1]}L")
        return np.asarray((high.astype(np.uint16) << 8 | low)[..., : field.shape[-1]])
    if layout == "I;16B":
        return decode_image(data, field).repeat(field.shape[-1] or 1, axis=-1)
    return decode_image(data, Field("image", "uint8", field.shape)).astype(np.uint16) * 257


def _unpacked_as(data: bytes, layout: Any) -> Array:
    with Image.open(io.BytesIO(data)) as image:
        image.tile = [tile._replace(args=layout) for tile in image.tile]
        return np.array(image)
