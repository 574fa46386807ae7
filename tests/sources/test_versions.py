"""A source whose records change must raise its version, or users would keep stale data."""

import hashlib
import importlib

import numpy as np
import pytest

from datakiln.core import discovery
from datakiln.core.fingerprint import digest
from datakiln.core.schema import schema_to_json
from datakiln.reader.search import survey

pytestmark = pytest.mark.slow

GOLDEN = {
    "audio": (1, "ca05e5adff1c5de2"),
    "chat": (2, "c36289cbfefac849"),
    "clrs": (1, "c5acc9bdf3d99caa"),
    "clrs_text": (1, "e829e2d3b9ffa3b2"),
    "coco": (2, "97499990a213b832"),
    "datasets": (2, "e607721393c5d102"),
    "huggingface": (3, "84dc321604bd2fb6"),
    "images": (2, "11a0d9899d190278"),
    "python": (2, "ece5fbfaffcdb54a"),
    "random_images": (1, "903aff19ac471cb9"),
    "sklearn": (1, "5061d47df09de244"),
    "table": (2, "e5b948876068d000"),
    "text": (2, "010933f4bf7cf960"),
    "tfds": (3, "4e90d4b9936c813c"),
    "torchvision": (1, "57a9e87e77f76595"),
    "voc": (2, "625cc645a0a2471e"),
    "yolo": (2, "18e9677c133520ec"),
}
"""Each source's version, and the digest of what its example in tests/examples gives."""


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    array = np.asarray(value)
    if array.dtype.kind in "OU":
        return plain(array.tolist())
    return [array.dtype.name, array.shape, plain(array.tobytes())]


def digest_of_records(project, source):
    """Whatever their order, which is the pipeline's work and not the source's."""
    example = importlib.import_module(f"tests.examples.{source}")
    options, others = example.example(project.root), getattr(example, "OTHERS", {})
    project.configure(datasets=others | {"data": options | {"formats": ["parquet"]}}).build()
    found = {}
    for manifest in survey(project.results / "data")[0].values():
        split_id = manifest.split_id
        dataset = project.open("data", split_id.split, config=split_id.config)
        records = sorted(digest(plain(record)) for record in dataset)
        assert records
        found[f"{split_id.config}/{split_id.split}"] = [schema_to_json(dataset.schema), records]
    return digest(found)[:16]


@pytest.mark.parametrize("source", discovery.names("sources"))
def test_records_change_only_with_the_version(project, source):
    version = discovery.member("sources", source, "SOURCE").version
    found = digest_of_records(project, source)
    entry = f'"{source}": ({version}, "{found}")'
    assert source in GOLDEN, f"Add this to GOLDEN: {entry}"
    golden_version, golden = GOLDEN[source]
    assert version == golden_version, f"The version has changed. Put this in GOLDEN: {entry}"
    assert found == golden, (
        f"The source {source} gives other records than before. If that is meant, raise its "
        f"`version`. If only its example has changed, put this in GOLDEN: {entry}"
    )
