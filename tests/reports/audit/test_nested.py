"""The audit, the report and Croissant on fields that are lists, ragged or not pictures."""

import json

import mlcroissant
import numpy as np
import pytest

from datakiln.core.encodings.image import encode_png
from datakiln.core.schema import Field
from tests.examples.tfds import SCHEMA, batch, lay_out

pytestmark = pytest.mark.slow


def test_a_tfds_dataset_with_every_kind_of_field(project):
    frame = encode_png(np.full((4, 4, 3), 7, np.uint8))
    schema = SCHEMA | {
        "clip": Field("video", "uint8", (4, 4, 3), depth=1, encoding="image"),
        "sound": Field("audio", "int64", (None,)),
        "has owner?": Field("tensor", "bool"),
    }
    rows = batch(4) | {
        "clip": [[frame] * (1 + row) for row in range(4)],
        "sound": [np.arange(1 + row) for row in range(4)],
        "has owner?": np.arange(4) > 1,
    }
    lay_out(project.root / "data", "pets/1.0.0", schema, {"train": rows, "test": rows})
    pets = {"source": "tfds", "name": "pets", "data_dir": "data", "formats": ["parquet"]}
    datasets = {"usual": pets, "chosen": pets | {"audit": {"fields": list(schema)}}}
    project.configure(datasets=datasets, tfds_catalog={"data_dir": "data", "datasets": "all"})
    project.build("all", "report")

    for name, fields in (("usual", ["clip", "image", "sound"]), ("chosen", sorted(schema))):
        audit = json.loads((project.results / name / "audit.json").read_text())
        assert audit["compared"][0]["fields"] == fields
        assert [f["pairs"] for f in audit["findings"]] == [[[row, row] for row in range(4)]]

    page = (project.results / "report.html").read_text()
    assert page.count('<div class="pair case"') == 8
    assert '<img loading="lazy" alt="pets-1.0.0"' in page

    *_, last = mlcroissant.Dataset(project.results / "usual/croissant.json").records("test")
    assert [np.array(image).shape for image in last["test/clip"]] == [(4, 4, 3)] * 4
    assert (last["test/sound"], last["test/has%20owner%3F"]) == ([0, 1, 2, 3], True)
