"""A prepared folder, laid out as TFDS lays it out. The real builders run in test_tfds_source.py."""

import json

import numpy as np

from datakiln.core.encodings.image import encode_png
from datakiln.core.schema import Field, label_field, text_field
from datakiln.formats.tfds import declare, tfrecord
from datakiln.formats.tfds.serialise import encode_examples

SCHEMA = {
    "image": Field("image", "uint8", (8, 6, 3), encoding="image"),
    "label": label_field(["cat", "dog"]),
    "caption": text_field(),
    "objects/bbox": Field("boxes", "float32", (None, 4)),
    "objects/words": Field("text", "str", depth=2),
}


def batch(count, seed=0):
    random = np.random.default_rng(seed)
    return {
        "image": [encode_png(x) for x in random.integers(256, size=(count, 8, 6, 3), dtype="u1")],
        "label": np.arange(count) % 2,
        "caption": [f"photo {seed}.{row} é" for row in range(count)],
        "objects/bbox": [random.random((row % 3, 4), np.float32) for row in range(count)],
        "objects/words": [[["a"] * size for size in range(row % 3)] for row in range(count)],
    }


def lay_out(data_dir, full_name, schema, splits):
    """Write one shard for each split's batch, and return the folder."""
    folder, name = data_dir / full_name, full_name.split("/")[0]
    folder.mkdir(parents=True)
    info = {"name": name, "version": folder.name, "fileFormat": "tfrecord", "splits": []}
    for split, rows in splits.items():
        records = list(map(tfrecord.frame, encode_examples(rows, declare.stored_features(schema))))
        (folder / f"{name}-{split}.tfrecord-00000-of-00001").write_bytes(b"".join(records))
        info["splits"].append({"name": split, "shardLengths": [str(len(records))]})
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text(json.dumps(declare.features_spec(schema)))
    for file, content in declare.label_files(schema).items():
        (folder / file).write_bytes(content)
    return folder


def example(folder):
    lay_out(folder / "prepared", "pets/1.0.0", SCHEMA, {"train": batch(24), "test": batch(6, 1)})
    return {"source": "tfds", "name": "pets", "data_dir": str(folder / "prepared")}
