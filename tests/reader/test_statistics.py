import shutil

import numpy as np
import pytest
from sklearn.utils.class_weight import compute_class_weight

from datakiln.core.moments import Accumulator, mean_and_std, measurable_fields
from datakiln.core.schema import Field
from datakiln.reader import statistics
from datakiln.reader.shards import ShardSet
from tests.tools.pictures import picture, save
from tests.tools.project import tree

PHOTOS = {"source": "images", "path": "photos", "audit": False}


def add_photos(numbers):
    for n in numbers:
        save(f"photos/{'aaabbc'[n % 6]}/{n}.jpg", picture(n, 20 + n % 5))


def check(data):
    """Against NumPy and scikit-learn, on the records that a reader gets."""
    pixels = np.concatenate([record["image"].reshape(-1, 3) for record in data]).astype(float)
    found = data.statistics["image"]
    np.testing.assert_allclose(found["mean"], pixels.mean(0), rtol=1e-7)
    np.testing.assert_allclose(found["std"], pixels.std(0), rtol=1e-7)
    assert found["samples"] == len(data)
    labels = np.array([record["label"] for record in data])
    wanted, present = np.zeros(3), np.unique(labels)
    wanted[present] = compute_class_weight("balanced", classes=present, y=labels)
    np.testing.assert_allclose(data.class_weights, wanted)


@pytest.mark.parametrize(
    "options",
    [
        {"resize": {"size": 16}},
        {"resize": {"size": 16, "normalize": True, "dtype": "float16"}},
        {"resize": {"shorter_side": 12}},
        {"resize": {"size": 16}, "encode": {"format": "jpeg"}},
        {},
    ],
    ids=["uint8", "float16", "ragged", "encoded", "packed"],
)
def test_they_are_those_of_the_samples_that_were_opened(project, options):
    add_photos(range(24))
    splits = {"holdout": {"test": 0.25}, "folds": 3, "shard_size": 5}
    project.configure(datasets={"d": PHOTOS | splits | options}).build("d_train", "d_test")
    for split in ("train", "test", "train+test", "train[:2]"):
        check(project.open("d", split))
    for split in ("train", "val", "val+test", "train[3:]"):
        check(project.open("d", split, fold=2))


def test_those_of_pixels_come_from_the_build(project, monkeypatch):
    add_photos(range(18))
    options = {"resize": {"size": 8}, "folds": 3}
    project.configure(datasets={"d": PHOTOS | options}).build("d_train")
    monkeypatch.delattr(ShardSet, "read")
    whole, fold = project.open("d"), project.open("d", fold=0)
    assert whole.statistics["image"]["std"] == whole.manifests[0].statistics["image"]["std"]
    assert fold.statistics["image"]["mean"] != whole.statistics["image"]["mean"]
    assert fold.class_weights.tolist() == [2 / 3, 1, 2]


def test_files_that_are_packed_unchecked_are_not_decoded_by_the_build(project, monkeypatch):
    add_photos(range(6))
    with monkeypatch.context() as patch:
        for decoder in ("simplejpeg.decode_jpeg", "PIL.ImageFile.ImageFile.load"):
            patch.setattr(decoder, lambda *_, **__: pytest.fail("a photo was decoded"))
        project.configure(datasets={"d": PHOTOS | {"check": "headers"}}).build("d_train")
    check(project.open("d"))
    monkeypatch.setattr(statistics, "MOST_DECODED", 4)
    assert project.open("d").statistics["image"]["samples"] == 4


@pytest.mark.parametrize("resize", [{"size": 16}, {"size": 16, "normalize": True}])
@pytest.mark.parametrize("layout", [{"stable": True, "shards": 4}, {"shard_size": 5}])
def test_a_rebuild_gives_the_bytes_of_a_build_from_nothing(project, resize, layout):
    options = PHOTOS | layout | {"resize": resize, "lock": "d.lock"}
    for count, folds in ((18, 2), (19, 2), (19, 3)):
        add_photos(range(count))
        project.configure(datasets={"d": options | {"folds": folds}}).build("d_train")
        check(project.open("d", fold=1))
    rebuilt = tree("results/d/npz")
    shutil.rmtree("results")
    project.build("d_train")
    assert tree("results/d/npz") == rebuilt


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32", "float64", "bool"])
@pytest.mark.parametrize("channels", [(), (1,), (4,), (7,)])
def test_any_pixels_in_any_batches(dtype, channels):
    images = np.random.default_rng(0).uniform(0, 255, (9, 6, 5, *channels)).astype(dtype)
    if images.dtype.kind == "f":
        images[2, 3, 4] = np.nan
    totals = []
    for cuts in ([], [1, 5]):
        accumulator = Accumulator(Field("image", dtype, images.shape[1:]))
        for batch in np.split(images, cuts):
            accumulator.add(batch)
        totals.append(accumulator.total())
    assert totals[0] == totals[1]
    values = images.reshape(9 * 6 * 5, -1).astype(float)
    np.testing.assert_allclose(mean_and_std(totals[0])["mean"], np.nanmean(values, 0))
    np.testing.assert_allclose(mean_and_std(totals[0])["std"], np.nanstd(values, 0))


def test_without_images_or_classes_there_is_nothing(build):
    data = build("text\none\ntwo\n", label="none")
    assert (data.statistics, data.class_weights) == ({}, None)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("shape", [(3, 6, 5), (1, 6, 5), (3, None, None)])
def test_channels_may_come_first(dtype, shape):
    field = Field("image", dtype, shape)
    assert measurable_fields({"image": field})
    images = np.random.default_rng(0).uniform(0, 255, (9, shape[0], 6, 5)).astype(dtype)
    accumulator = Accumulator(field)
    accumulator.add(images if field.dense else list(images))
    found, values = mean_and_std(accumulator.total()), images.astype(float)
    np.testing.assert_allclose(found["mean"], values.mean((0, 2, 3)))
    np.testing.assert_allclose(found["std"], values.std((0, 2, 3)))
