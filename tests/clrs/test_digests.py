"""All of CLRS-30, built and read back, against digests of what dm-clrs 2.0.3 generates."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import datakiln

pytestmark = pytest.mark.slow

DIGESTS = json.loads(Path(__file__).with_name("clrs30-digests.json").read_text())


def describe(dataset):
    hashes = {name: hashlib.sha256() for name in dataset.schema}
    record_bytes = sum(field.nbytes for field in dataset.schema.values())
    for batch in dataset.batches(max(1, 8_000_000 // record_bytes)):
        for name, column in batch.items():
            hashes[name].update(np.add(column, 0.0, dtype="<f4", order="C"))
    return {
        name: {
            "shape": [len(dataset), *field.shape],
            "dtype": field.meta.get("tfds_dtype", field.dtype),
            "sha256": hashes[name].hexdigest(),
        }
        for name, field in dataset.schema.items()
    }


@pytest.mark.parametrize("algorithm", sorted({entry["algorithm"] for entry in DIGESTS.values()}))
def test_every_feature_matches_in_both_formats(project, algorithm):
    config = {"source": "clrs", "algorithms": [algorithm], "formats": ["npz", "tfds"]}
    project.configure(datasets={"clrs": config})
    project.build("clrs_train", "clrs_val", "clrs_test")
    try:
        for split in ("train", "val", "test"):
            for format in ("npz", "tfds"):
                dataset = datakiln.open(
                    project.results / "clrs", split=split, config=algorithm, format=format
                )
                assert describe(dataset) == DIGESTS[f"{algorithm}_{split}"]["features"]
    finally:
        shutil.rmtree(project.results)  # all 30 would leave 5 GB
