"""Works out the features of a folder from before TFDS 4, which recorded only hints of them."""

import json
from collections.abc import Sequence
from pathlib import Path

from datakiln.core.schema import Json
from datakiln.formats.tfds import declare, wire
from datakiln.formats.tfds.example import read_lists

_DTYPES = {wire.BYTES: "string", wire.FLOATS: "float32", wire.INTEGERS: "int64"}


def infer_spec(folder: Path, payloads: Sequence[bytes]) -> Json:
    """A features.json that fits the first examples, and the label and image files beside them."""
    examples = [wire.parse(payload) for payload in payloads]
    tags = {key: tag for example in examples for key, (tag, _) in example.items() if tag}
    features = {}
    for key, tag in tags.items():
        _, counts = read_lists(examples, key, tag)
        leaf = _leaf(folder, key, tag)
        listed = {"sequence": {"feature": leaf, "length": -1}}
        features[tuple(key.split("/"))] = leaf if (counts == 1).all() else listed
    return declare.nest(features)  # the names of label files follow the nesting


def _leaf(folder: Path, key: str, tag: int) -> Json:
    stem = key.replace("/", "-")
    if tag == wire.INTEGERS and (folder / f"{stem}.labels.txt").is_file():
        return {"classLabel": {}}
    if tag == wire.BYTES and (hint := folder / f"{stem}.image.json").is_file():
        return {"image": {"shape": json.loads(hint.read_bytes()).get("shape")}}
    return {"tensor": {"dtype": _DTYPES[tag]}}
