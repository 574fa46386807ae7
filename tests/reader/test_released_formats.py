"""What a released datakiln built still opens, whole. The fixtures are never built again."""

import shutil

import numpy as np
import pytest

import datakiln
from datakiln import clrs
from datakiln.core.manifest import FORMAT_VERSION
from datakiln.pipeline.diff import diff
from datakiln.pipeline.verify import verify
from tests.tools.project import ROOT

FIXTURES = [ROOT / f"tests/fixtures/format-{k + 1}" for k in range(FORMAT_VERSION)]


@pytest.mark.parametrize("built", FIXTURES, ids=lambda path: path.name)
@pytest.mark.parametrize("format", ["npz", "webdataset", "parquet", "tfds"])
def test_each_format_version_opens(built, format):
    notes = datakiln.open(built / "notes", format=format)
    assert [(record["text"], notes.class_names[record["label"]]) for record in notes] == [
        ("the first", "a"),
        ("naïve, second", "b"),
        ("the third", "a"),
    ]
    for name in ("photos", "resized"):
        record = datakiln.open(built / name, format=format)[1]
        assert (record["path"], record["label"]) == ("dog/1.png", 1)
        assert record["image"].tolist() == (np.arange(18).reshape(2, 3, 3) + 100).tolist()
    stored = next(clrs.create_dataset(built / "clrs" / format, "bfs", "train", 2)[0])
    fresh = next(clrs.sample_batches("bfs", 2, length=4, seed=1))
    for one, other in zip(stored.features.hints, fresh.features.hints, strict=True):
        np.testing.assert_array_equal(one.data, other.data)


@pytest.mark.parametrize("built", FIXTURES, ids=lambda path: path.name)
def test_the_fixtures_are_intact(built, tmp_path):
    assert "16 split folders" in verify(shutil.copytree(built, tmp_path / "copy"))


def test_the_lists_of_samples_of_version_2_can_be_compared():
    notes, photos = (str(FIXTURES[1] / name) for name in ("notes", "photos"))
    assert "  added to train: dog/1.png" in diff(notes, photos, with_names=True)
