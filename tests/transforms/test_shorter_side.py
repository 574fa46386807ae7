"""`resize` to a shorter side, against Pillow's antialiased result."""

import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from datakiln.core.images import jpeg
from datakiln.core.schema import Field
from datakiln.transforms.resize import Resize
from tests.tools.pictures import encoded, noise, picture, save
from tests.transforms.test_resize import ANY, FILES, MASK, resize


def psnr(first, second):
    assert first.shape == second.shape
    return 10 * np.log10(255**2 / max(np.mean((first.astype(float) - second) ** 2), 1e-9))


def pillow(image, side):
    size = [each * side // min(image.size) for each in image.size]
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


@pytest.mark.parametrize("side", [12, 32, 70, 140, 256, 400, 600])
def test_a_real_photo_looks_as_pillow_makes_it(side):
    photo = load_sample_image("china.jpg")[:425, :633]
    result, _ = resize({"image": ANY}, {"image": [photo]}, shorter_side=side)
    assert psnr(result["image"][0], pillow(Image.fromarray(photo), side)) > 42


@pytest.mark.parametrize(
    ("side", "divisor", "orientation"),
    [(32, 8, 3), (70, 4, 6), (100, 2, 5), (256, 1, 8), (70, 4, 1)],
)
def test_a_jpeg_is_decoded_once_and_small(project, monkeypatch, side, divisor, orientation):
    notes = Image.Exif()
    notes[0x0112] = orientation
    photo = load_sample_image("china.jpg")[:425, :633]
    file = save("in/a.jpg", encoded(photo, "JPEG", quality=90, exif=notes))
    decoded, real = [], jpeg.simplejpeg.decode_jpeg
    monkeypatch.setattr(
        jpeg.simplejpeg, "decode_jpeg", lambda *a, **k: decoded.append(real(*a, **k)) or decoded[-1]
    )
    dataset = {"source": "images", "path": "in", "resize": {"shorter_side": side}}
    project.configure(datasets={"d": dataset | {"formats": ["npz"]}}).build("d_train")
    assert [each.shape[0] for each in decoded] == [-(-425 // divisor)]
    (record,) = project.open("d", "train")
    assert psnr(record["image"], pillow(ImageOps.exif_transpose(Image.open(file)), side)) > 39
    assert record["scale"] == np.float32(425 / side)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 40), st.booleans(), st.booleans())
def test_any_shape_gets_its_shorter_side(height, width, side, upscale, as_file):
    image = np.full((height, width, 3), 200, np.uint8)
    batch = {"image": [encoded(image, "JPEG") if as_file else image]}
    result, _ = resize({"image": FILES}, batch, shorter_side=side, upscale=upscale)
    shorter = side if upscale else min(side, height, width)
    sides = [each * shorter // min(height, width) for each in (height, width)]
    np.testing.assert_array_equal(result["image"][0], np.full((*sides, 3), 200))


def test_masks_and_boxes_follow():
    image, mask = np.zeros((80, 120, 3), np.uint8), np.zeros((80, 120, 1), np.uint8)
    image[20:60, 32:72], mask[20:60, 32:72] = 255, 7
    schema = {"image": ANY, "mask": MASK, "boxes": Field("boxes", "float32", (None, 4))}
    schema["pixels"] = Field("boxes", "float32", (None, 4), meta={"format": "XYWH"})
    relative = np.array([[20 / 80, 32 / 120, 60 / 80, 72 / 120]], "f4")
    batch = {"image": [image], "mask": [mask], "boxes": [relative]}
    batch["pixels"] = [np.array([[32, 20, 40, 40]], "f4")]
    result, _ = resize(schema, batch, shorter_side=20)
    np.testing.assert_array_equal(result["mask"][0], mask[::4, ::4])
    np.testing.assert_array_equal(result["image"][0][..., :1] > 127, mask[::4, ::4] > 0)
    np.testing.assert_allclose(result["boxes"][0], relative, 1e-6)
    assert result["pixels"][0].tolist() == [[8, 5, 10, 10]]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float16", "float32"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (5,)])
def test_one_shape_gives_one_shape_in_its_own_type(dtype, channels):
    images = np.full((2, 40, 60, *channels), 99, dtype)
    schema = {"image": Field("image", dtype, images.shape[1:])}
    for side in (4, 30):
        result, _ = resize(schema, {"image": images}, shorter_side=side)
        np.testing.assert_allclose(result["image"], images[:, :side, : side * 3 // 2], 1e-3)


def test_values_are_normalized():
    options = {"shorter_side": 24, "normalize": {"mean": [0.5], "std": [0.5]}}
    result, _ = resize({"image": ANY}, {"image": [picture()]}, **options)
    np.testing.assert_allclose(result["image"][0], picture() / 127.5 - 1, atol=1e-6)


def test_damage_and_endless_strips_are_rejected():
    whole = encoded(noise((400, 400, 3)), "JPEG")
    images = [whole[:5000] + whole[9000:], encoded(noise((1, 60_000, 3)), "JPEG"), whole]
    result, rejected = resize({"image": FILES}, {"image": images}, shorter_side=40)
    assert len(result["image"]) == 1
    assert [entry["reason"][:13] for entry in rejected] == ["damaged: prem", "it would grow"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"size": 8, "shorter_side": 8},
        {"size": 8, "upscale": False},
        {"shorter_side": 8, "mode": "stretch"},
        {"shorter_side": 8, "antialias": False},
    ],
)
def test_options_that_do_not_go_together(options):
    with pytest.raises(pydantic.ValidationError, match="shorter_side"):
        Resize(**options)
