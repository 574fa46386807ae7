"""What a released datakiln built still opens, whole. The fixtures are never built again."""

import shutil

import numpy as np
import pytest

import datakiln
from datakiln import clrs
from datakiln.pipeline.verifying import verify
from tests.tools.project import ROOT

FIRST = ROOT / "tests/fixtures/format-1"


@pytest.mark.parametrize("format", ["npz", "webdataset", "parquet", "tfds"])
def test_format_version_1(format):
    notes = datakiln.open(FIRST / "notes", format=format)
    assert [(record["text"], notes.class_names[record["label"]]) for record in notes] == [
        ("the first", "a"),
        ("naïve, second", "b"),
        ("the third", "a"),
    ]
    for name in ("photos", "resized"):
        record = datakiln.open(FIRST / name, format=format)[1]
        assert (record["path"], record["label"]) == ("dog/1.png", 1)
        assert record["image"].tolist() == (np.arange(18).reshape(2, 3, 3) + 100).tolist()
    stored = next(clrs.create_dataset(FIRST / "clrs" / format, "bfs", "train", 2)[0])
    fresh = next(clrs.sample_batches("bfs", 2, length=4, seed=1))
    for one, other in zip(stored.features.hints, fresh.features.hints, strict=True):
        np.testing.assert_array_equal(one.data, other.data)


def test_the_fixtures_are_intact(tmp_path):
    assert "16 split folders" in verify(shutil.copytree(FIRST, tmp_path / "copy"))
