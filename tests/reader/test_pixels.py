"""Whichever library decodes a stored image, a reader gets Pillow's pixels."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from datakiln.core.encodings.image import decode_image, encode_png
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


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize(("wanted", "last"), [("L", ()), ("L", (1,)), ("RGB", (3,))])
def test_a_small_png_has_pillow_s_pixels(mode, wanted, last):
    image = Image.open(io.BytesIO(jpeg())).convert(mode)
    image.save(file := io.BytesIO(), "PNG")
    pixels = decode_image(file.getvalue(), Field("image", "uint8", (None, None, *last)))
    assert np.array_equal(pixels, np.reshape(image.convert(wanted), (37, 53, *last)))
    assert pixels.flags.writeable


def test_a_small_png_needs_pillow_only_to_name_its_damage(monkeypatch):
    pixels = decode_image(jpeg(), RGB)
    data = encode_png(pixels)
    with pytest.raises(OSError, match="truncated"):
        decode_image(data[:-300], RGB)
    monkeypatch.delattr(Image, "open")
    assert np.array_equal(decode_image(data, RGB), pixels)


@pytest.mark.parametrize("chunk", [b"gAMA\0\0\x50\0", b"pHYs" + bytes(9), b"tIME" + bytes(7)])
def test_a_chunk_after_a_png_s_pixels_prints_nothing(chunk, capfd):
    pixels = decode_image(jpeg(), RGB)
    data = encode_png(pixels)
    framed = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    assert np.array_equal(decode_image(data[:-12] + framed + data[-12:], RGB), pixels)
    assert capfd.readouterr().err == ""
