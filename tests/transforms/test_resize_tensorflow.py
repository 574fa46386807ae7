"""TensorFlow as the oracle of `resize`, and as the consumer of a feed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from datakiln.core.options import Folders
from datakiln.core.schema import Field
from datakiln.core.work import Work
from datakiln.transforms.resize import Resize
from tests.tools.pictures import noise, picture, save
from tests.tools.project import ROOT

pytestmark = pytest.mark.slow

SIDES = st.tuples(st.integers(1, 300), st.integers(1, 300))


def ours(image, size, mask=False, **options):
    field = Field(
        "image", "uint8", (None, None, image.shape[2]), role="mask" if mask else "content"
    )
    work = Work(Folders(Path(), Path(), ""), None)
    result = Resize(size=list(size), **options).apply({"image": [image]}, {"image": field}, work)
    return result["image"][0], result["scale"][0]


def letterbox(image, size, **options):
    sides = tf.cast(tf.shape(image)[:2], tf.float32)
    scale = tf.reduce_min(tf.cast(size, tf.float32) / sides)
    scaled = tf.image.resize(image, tf.maximum(tf.cast(sides * scale, tf.int32), 1), **options)
    padded = tf.image.pad_to_bounding_box(scaled, 0, 0, *size)
    return tf.cast(padded, tf.uint8).numpy(), (1 / scale).numpy()


@settings(max_examples=300)
@given(shape=SIDES, size=SIDES, channels=st.sampled_from([1, 3, 4]))
@example(shape=(3000, 4000), size=(512, 512), channels=3)
@example(shape=(41, 47), size=(512, 512), channels=3)
def test_the_letterbox_is_tensorflows_pixel_for_pixel(shape, size, channels):
    image = noise((*shape, channels))
    np.testing.assert_equal(ours(image, size), letterbox(image, size))


@given(shape=SIDES, size=SIDES, down=st.sampled_from([1, -1]), across=st.sampled_from([1, -1]))
def test_so_is_that_of_a_turned_photo(shape, size, down, across):
    turned = noise((*shape, 3)).swapaxes(0, 1)[::down, ::across]
    np.testing.assert_equal(ours(turned, size), letterbox(turned.copy(), size))


@given(shape=SIDES, size=SIDES)
def test_stretch_and_masks_are_tensorflows(shape, size):
    image = noise((*shape, 3))
    expected = tf.cast(tf.image.resize(image, size), tf.uint8)
    np.testing.assert_array_equal(ours(image, size, mode="stretch")[0], expected)
    np.testing.assert_equal(ours(image, size, mask=True), letterbox(image, size, method="nearest"))


@given(shape=st.tuples(st.integers(20, 200), st.integers(20, 200)), size=SIDES)
def test_center_crop_is_the_middle_of_tensorflows_resize(shape, size):
    image, sides = noise((*shape, 3)), np.float32(shape)
    scaled = np.maximum(sides * (np.float32(size) / sides).max(), size).astype(int)
    for antialias, levels in ((False, 0), (True, 2)):
        resized = tf.image.resize(image, scaled, antialias=antialias)
        expected = tf.cast(tf.image.resize_with_crop_or_pad(resized, *size), tf.uint8).numpy()
        found, _ = ours(image, size, mode="center_crop", antialias=antialias)
        assert np.abs(found.astype(int) - expected).max() <= levels


@given(shape=SIDES, size=SIDES, channels=st.sampled_from([1, 3]))
def test_antialiasing_differs_from_tensorflows_by_rounding_alone(shape, size, channels):
    image = noise((*shape, channels))
    found, expected = (
        ours(image, size, antialias=True)[0],
        letterbox(image, size, antialias=True)[0],
    )
    assert np.abs(found.astype(int) - expected).max() <= 2


def test_real_photos_come_out_as_from_tensorflow_which_is_not_imported(project):
    folder = ROOT / "examples/photos/classes"
    dataset = {
        "source": "images",
        "path": str(folder),
        "resize": {"size": "512x384"},
        "formats": ["npz"],
    }
    project.configure(datasets={"photos": dataset})
    build = (
        "import os, sys; from tests.tools.project import Project; "
        "Project(sys.argv[1]).build('photos_train'); assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", build, project.root], cwd=ROOT, check=True)
    records = list(project.open("photos"))
    assert len(records) == 2
    for record in records:
        image = tf.io.decode_jpeg(
            (folder / record["path"]).read_bytes(), dct_method="INTEGER_ACCURATE"
        )
        np.testing.assert_equal((record["image"], record["scale"]), letterbox(image, (384, 512)))


@pytest.mark.parametrize("drop", [False, True])
def test_a_feed_is_the_same_under_tf_data(project, drop):
    for number in range(5):
        save(f"in/{number}.png", picture(number, 16, 8 * (number + 1)))
    plain = {"source": "images", "path": "in", "formats": ["npz"]}
    resized = plain | {"resize": {"size": 16, "dtype": "float16"}}
    project.configure(datasets={"plain": plain, "photos": resized}).build(
        "plain_train", "photos_train"
    )

    feed = project.open("photos").feed(2, batch_repeats=2, drop_remainder=drop)
    data = feed.as_tf()
    assert len(data) == len(feed) == (4 if drop else 6)
    assert data.element_spec["image"] == tf.TensorSpec((2 if drop else None, 16, 16, 3), tf.float16)
    for found, expected in zip(data.as_numpy_iterator(), feed, strict=True):
        np.testing.assert_equal(found | {"path": [p.decode() for p in found["path"]]}, expected)

    feed = project.open("plain").feed(2, batch_repeats=None)
    (batch,) = feed.as_tf().take(1)
    assert batch["image"].to_list() == [image.tolist() for image in feed.originals[:2]]
