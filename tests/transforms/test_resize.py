"""`resize` on the records of any source. test_resize_tensorflow.py checks the pixels."""

from pathlib import Path

import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakiln.core.errors import KilnError
from datakiln.core.guessed_roles import guess_roles
from datakiln.core.options import Folders
from datakiln.core.schema import Field, text_field
from datakiln.core.work import Work
from datakiln.transforms.resize import Resize
from tests.examples.tfds import lay_out
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.pictures import encoded, noise

ANY = Field("image", "uint8", (None, None, 3))
FILES = Field("image", "uint8", (None, None, 3), encoding="image")
MASK = Field("image", "uint8", (None, None, 1), meta={"mask": True}, role="mask")
MODES = ["letterbox", "stretch", "center_crop"]


def resize(schema, batch, threads=1, **options):
    """The batch, checked against the schema that was promised for it, and the rejected rows."""
    schema = guess_roles(schema)
    transform, work = Resize(**options), Work(Folders(Path(), Path(), ""), None, threads)
    result = transform.apply(batch, schema, work)
    for name, field in transform.output_schema(schema).items():
        if field.dense:
            assert (result[name].dtype, result[name].shape[1:]) == (field.dtype, field.shape)
    return result, work.rejected


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        ("640x480", [480, 640]),
        ("640 X 480", [480, 640]),
        ([480, 640], [480, 640]),
        (512, [512, 512]),
        ("512", [512, 512]),
    ],
)
def test_spellings_of_a_size(size, shape):
    assert Resize(size=size).size == shape


@pytest.mark.parametrize("size", ["big", "1x2x3", "0x5", 0, -1, 2.5, True, [1], [1, "2"], 10**6])
def test_bad_sizes(size):
    with pytest.raises(pydantic.ValidationError, match=r"WIDTHxHEIGHT|from 1 to"):
        Resize(size=size)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1, 5000), (5000, 1), (1, 1)])
def test_a_very_thin_image_keeps_a_pixel(shape, mode, antialias):
    batch = {"image": [np.full((*shape, 3), 200, np.uint8)]}
    result, _ = resize({"image": ANY}, batch, size=16, mode=mode, antialias=antialias)
    assert (result["image"] == 200).all(axis=-1).sum() >= 15


@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
@pytest.mark.parametrize("threads", [1, 3])
def test_arrays_lists_and_files_agree(channels, threads):
    stack = noise((7, 20, 30, *channels))
    files = [encoded(image.squeeze()) for image in stack]
    results = [
        resize(
            {"image": Field("image", "uint8", shape, encoding=encoding)},
            {"image": column},
            threads,
            size=16,
        )[0]
        for shape, encoding, column in [
            (stack.shape[1:], None, stack),
            ((None, None, *channels), None, list(stack)),
            (stack.shape[1:], "image", files),
        ]
    ]
    assert results[0]["image"][:, :10].any() and not results[0]["image"][:, 10:].any()
    for other in results[1:]:
        np.testing.assert_equal(other, results[0])


def test_images_of_unknown_channels_become_rgb():
    field = Field("image", "uint8", (None, None, None))
    grey = noise((4, 4, 1))
    result, _ = resize({"image": field}, {"image": [grey, encoded(grey[..., 0])]}, size=4)
    np.testing.assert_array_equal(result["image"], [grey.repeat(3, 2)] * 2)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_casting_and_normalizing_follow_the_truncated_letterbox(dtype):
    batch = {"image": [noise((20, 30, 3))]}
    plain = resize({"image": ANY}, batch, size=16)[0]["image"]
    np.testing.assert_array_equal(
        resize({"image": ANY}, batch, size=16, dtype=dtype)[0]["image"], plain
    )
    for normalize, mean, std in [
        (True, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ({"mean": [0.5], "std": [2]}, 0.5, 2),
    ]:
        result, _ = resize({"image": ANY}, batch, size=16, dtype=dtype, normalize=normalize)
        np.testing.assert_allclose(result["image"], (plain / 255 - mean) / std, atol=2e-3)


def in_format(corners, form, height, width):
    top, left, bottom, right = corners
    return {
        "YXYX": [top, left, bottom, right],
        "XYXY": [left, top, right, bottom],
        "XYWH": [left, top, right - left, bottom - top],
        "REL_YXYX": [top / height, left / width, bottom / height, right / width],
        "REL_XYXY": [left / width, top / height, right / width, bottom / height],
    }[form]


@given(
    height=st.integers(40, 120),
    width=st.integers(40, 120),
    mode=st.sampled_from(MODES),
    form=st.sampled_from(["YXYX", "XYXY", "XYWH", "REL_YXYX", "REL_XYXY"]),
)
def test_boxes_masks_and_scale_follow_the_image(height, width, mode, form):
    top, left, bottom, right = corners = height // 5, width // 3, height * 2 // 3, width * 3 // 5
    mask = np.zeros((height, width, 1), np.uint8)
    mask[top:bottom, left:right] = 7
    schema = {
        "image": ANY,
        "mask": MASK,
        "boxes": Field("boxes", "float32", (None, 4), meta={"format": form}),
    }
    boxes = np.array([in_format(corners, form, height, width)], np.float32)
    batch = {"image": [mask.repeat(3, 2) * 30], "mask": [mask], "boxes": [boxes]}
    result, _ = resize(schema, batch, size=[90, 110], mode=mode)

    assert set(np.unique(result["mask"])) <= {0, 7}
    for seen in (result["mask"][0, ..., 0] == 7, result["image"][0, ..., 0] > 105):
        rows, columns = np.nonzero(seen)
        drawn = [rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]
        tolerance = 1.1 / 90 if form.startswith("REL") else 1.1
        np.testing.assert_allclose(
            result["boxes"][0][0], in_format(drawn, form, 90, 110), atol=tolerance
        )
    if mode == "center_crop" and (min(drawn) == 0 or drawn[2] == 90 or drawn[3] == 110):
        return
    back = np.reshape(drawn, (2, 2)) * result["scale"][0] + result.get("offset", [0])[0]
    np.testing.assert_allclose(back.ravel(), corners, atol=2)


def test_several_images_each_get_a_scale_and_only_pictures_are_normalized():
    depth = np.full((8, 8, 1), 40_000, np.uint16)
    schema = {
        "image": FILES,
        "depth": Field("image", "uint16", (None, None, 1), encoding="image"),
        "segmentation": Field("image", "uint8", (None, None, 1)),
    }
    ids = noise((16, 16, 1)) % 2 * 9
    batch = {
        "image": [encoded(noise((32, 32, 3)))],
        "depth": [encoded(depth[..., 0])],
        "segmentation": [ids],
    }
    result, _ = resize(schema, batch, size=4, normalize=True)
    assert [result[name][0] for name in ("scale", "depth_scale", "segmentation_scale")] == [8, 2, 4]
    assert result["image"].dtype == np.float32
    assert np.unique(result["depth"]).tolist() == [40_000]
    assert np.unique(result["segmentation"]).tolist() == [0, 9]


def test_sequences_keep_their_lengths_and_a_bad_frame_rejects_its_row():
    good = encoded(noise((8, 8, 3)))
    schema = {"frames": Field("image", "uint8", (None, None, 3), 1, "image"), "path": text_field()}
    batch = {"frames": [[good, good], [], [good[:60], good], [good]], "path": list("abcd")}
    result, rejected = resize(schema, batch, size=4)
    assert [len(row) for row in result["frames"]] == [2, 0, 1]
    assert result["scale"] == [[2, 2], [], [2]]
    assert [entry["input"] for entry in rejected] == ["c"]


def test_boxes_over_images_of_two_sizes_reject_the_row():
    schema = {
        "left": ANY,
        "right": ANY,
        "box": Field("boxes", "float32", (4,)),
        "path": text_field(),
    }
    wide, tall = noise((4, 8, 3)), noise((8, 4, 3))
    batch = {
        "left": [wide, wide],
        "right": [wide, tall],
        "box": np.ones((2, 4), "f4"),
        "path": ["a", "b"],
    }
    result, rejected = resize(schema, batch, size=8)
    assert result["box"].tolist() == [[0.5, 1, 0.5, 1]]
    assert rejected[0]["input"] == "b" and "differ in size" in rejected[0]["reason"]


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        ({"text": text_field()}, {}, "finds no image among text"),
        ({"image": ANY, "scale": Field("tensor", "int64")}, {}, "has already"),
        (
            {"image": ANY, "f": Field("tensor", "float32", (4, 4, 2), meta={"flow": True})},
            {},
            "f is a tensor",
        ),
        (
            {"image": Field("image", "uint8", (4, 4, 3), 1), "b": Field("boxes", "float32", (4,))},
            {},
            "which image",
        ),
        ({"image": Field("image", "uint8", (4, 4, 1))}, {"normalize": True}, "image has 1"),
        ({"image": Field("image", "uint16", (4, 4, 1))}, {"dtype": "uint8"}, "8-bit pictures"),
    ],
)
def test_what_cannot_be_kept_consistent_is_refused(schema, options, message):
    with pytest.raises(KilnError, match=message):
        Resize(size=8, **options).output_schema(guess_roles(schema))


def test_it_applies_to_a_source_of_grey_arrays(project):
    dataset = {"source": "sklearn", "name": "digits", "formats": ["webdataset"]}
    project.configure(datasets={"big": dataset | {"resize": {"size": 16}}, "small": dataset})
    project.build("big_train", "small_train")
    big, small = project.open("big")[5], project.open("small")[5]
    assert (big["image"].shape, big["scale"], big["label"]) == ((16, 16, 1), 0.5, small["label"])
    assert abs(big["image"].mean() - small["image"].mean()) < 0.5


PHOTOS = [encoded(noise((16, 32, 3)), "JPEG"), encoded(noise((64, 16, 3)))]


def through_tfds(project, format, schema, rows):
    lay_out(project.root / "prepared", "pets/1.0.0", schema, {"train": rows})
    dataset = {"source": "tfds", "name": "pets", "data_dir": "prepared", "shuffle": False}
    project.configure(datasets={"pets": dataset | {"resize": {"size": 8}, "formats": [format]}})
    project.build("pets_train")
    return project.open("pets")


@pytest.mark.slow
@pytest.mark.parametrize("format", GENERAL_FORMATS)
def test_a_tfds_set_with_masks_and_boxes_reaches_every_format(project, format):
    schema = {
        "image": FILES,
        "masked_image": FILES,
        "segmentation_mask": Field("image", "uint8", (None, None, 1), encoding="image"),
        "objects/bbox": Field("boxes", "float32", (None, 4)),
    }
    rows = {
        "image": PHOTOS,
        "masked_image": PHOTOS,
        "segmentation_mask": [encoded(noise(shape) % 2 * 9) for shape in [(16, 32), (64, 16)]],
        "objects/bbox": [np.float32([[0, 0.5, 1, 1]]), np.zeros((0, 4), np.float32)],
    }
    wide, tall = through_tfds(project, format, schema, rows)
    assert (wide["scale"], tall["scale"]) == (4, 8)
    assert (wide["objects/bbox"].tolist(), len(tall["objects/bbox"])) == ([[0, 0.5, 0.5, 1]], 0)
    assert np.unique(tall["segmentation_mask"]).tolist() == [0, 9]
    np.testing.assert_array_equal(wide["masked_image"], wide["image"])


@pytest.mark.slow
@pytest.mark.parametrize("format", GENERAL_FORMATS)
def test_a_tfds_set_of_image_sequences_reaches_every_format(project, format):
    schema = {"frames": Field("image", "uint8", (None, None, 3), 1, "image")}
    full, empty = through_tfds(project, format, schema, {"frames": [PHOTOS, []]})
    expected, _ = resize({"image": FILES}, {"image": PHOTOS}, size=8)
    np.testing.assert_array_equal(full["frames"], expected["image"])
    assert (list(full["scale"]), len(empty["frames"]), len(empty["scale"])) == ([4, 8], 0, 0)
