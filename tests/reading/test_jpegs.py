"""Whichever library decodes a stored JPEG, a reader gets Pillow's pixels."""

import io

import numpy as np
import pytest
from PIL import Image

from datakiln.core.encodings.image import decode_image
from datakiln.core.schema import Field

RGB = Field("image", "uint8", (None, None, 3), encoding="image")


def jpeg(mode="RGB", **options):
    pixels = np.random.default_rng(0).integers(256, size=(37, 53, 3), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        *({"subsampling": number} for number in range(3)),
        {"progressive": True},
        {"keep_rgb": True},
        {"mode": "L"},
        {"mode": "CMYK"},
    ],
)
def test_the_pixels_are_pillow_s(options):
    data = jpeg(**options)
    pixels = decode_image(data, RGB)
    assert np.array_equal(pixels, Image.open(io.BytesIO(data)).convert("RGB"))
    assert pixels.flags.writeable


def test_a_cut_file_is_an_error():
    with pytest.raises(OSError, match="truncated"):
        decode_image(jpeg()[:-300], RGB)
