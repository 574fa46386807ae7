"""A format's files change only with its version."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest

import datakiln
from datakiln.core import discovery
from datakiln.core.encodings import steps
from datakiln.core.encodings.image import encode_png
from datakiln.core.schema import Field
from datakiln.formats import get_format
from tests.formats.test_contract import FIELDS
from tests.tools import detection
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.golden import check_golden
from tests.tools.samples import notes, write_notes

GOLDEN = {
    "coco": (2, "85e2ff30dcea3b09"),
    "yolo": (2, "c818818de2357a4f"),
    "npz": (2, "276c344b7dac16ea"),
    "parquet": (2, "e27a7e5854307142"),
    "tfds": (1, "8b56c317bc958b89"),
    "webdataset": (1, "4892ed280a38e572"),
}

SCHEMA = FIELDS | {"history": Field("tensor", "int32", (3, 2), encoding="steps")}


def value(field, depth, row):
    if depth:
        return [value(field, depth - 1, row + number) for number in range(row % 3)]
    if field.dtype in ("str", "bytes"):
        return "é" * row if field.dtype == "str" else bytes(range(row))
    shape = [size or 1 + row % 2 for size in field.shape]
    array = ((np.arange(np.prod(shape)) + row) % 3).reshape(shape).astype(field.dtype)
    if field.encoding == "steps":
        return steps.encode([array])[0]
    return encode_png(array) if field.encoding else array


def batch(rows):
    made = {name: [value(f, f.depth, row) for row in rows] for name, f in SCHEMA.items()}
    return {name: np.array(each) if SCHEMA[name].dense else each for name, each in made.items()}


def comparable(data):
    """A Parquet file names the pyarrow that wrote it, so its content stands for its bytes."""
    if not data.startswith(b"PAR1"):
        return data
    file = pq.ParquetFile(io.BytesIO(data))
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    layout = [(group.num_rows, group.column(0).compression) for group in groups]
    schema = file.schema_arrow
    return [
        list(map(str, schema.types)),
        schema.metadata[b"huggingface"],
        layout,
        file.read().to_pydict(),
    ]


@pytest.mark.parametrize("name", GENERAL_FORMATS)
def test_files_change_only_with_the_version(name, project):
    form, shard = get_format(name), io.BytesIO()
    form.write(shard, SCHEMA, [batch(range(3)), batch(range(3, 5))], 7)

    write_notes(project.root / "notes.csv")
    project.configure(datasets={"d": notes(formats=[name], shard_size=25)}).build("d_train")
    (manifest,) = datakiln.open("results/d").manifests
    names = [form.folder(manifest.split_id), *(each.name for each in manifest.shards)]
    beside = [form.extras(manifest), form.index([manifest])]

    check_golden(GOLDEN, name, form.version, [comparable(shard.getvalue()), names, beside])


@pytest.mark.parametrize("name", sorted({*discovery.names("formats")} - {*GENERAL_FORMATS}))
def test_a_trainer_s_files_change_only_with_the_version(name, project):
    """Its shards are those of npz."""
    options = detection.write("coco", "set", {"train": detection.scenes("train")})
    project.configure(datasets={"d": options | {"formats": [name]}}).build("d_train")
    (manifest,), form = project.open("d").manifests, get_format(name)
    texts = {n: file for n, file in manifest.extras.items() if n.endswith((".txt", ".json"))}
    output = [sorted(manifest.files), texts, form.index([manifest]), get_format("npz").version]
    check_golden(GOLDEN, name, form.version, output)


@pytest.mark.parametrize(
    ("golden", "advice"),
    [({}, "no golden entry"), ({"x": (1, "")}, "raise the version to 2"), ({"x": (0, "")}, "Put")],
)
def test_a_failed_check_says_what_to_do(golden, advice):
    with pytest.raises(pytest.fail.Exception, match=advice):
        check_golden(golden, "x", 1, b"output")
