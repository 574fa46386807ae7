"""Every format that discovery finds holds every schema, with no loss."""

import io
import itertools
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from datakiln.core import columns
from datakiln.core.encodings import decode_batch, steps
from datakiln.core.encodings.image import encode_png
from datakiln.core.schema import Field, label_field, text_field
from datakiln.formats import KEY, as_written, get_format
from tests.tools.compare import assert_same
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.pictures import encoded

FIELDS = {
    "image": Field("image", "uint8", (3, 2, 3)),
    "grey": Field("image", "uint8", (2, 3, 1)),
    "photo": Field("image", "uint8", (None, None, 3), encoding="image"),
    "half": Field("image", "float16", (2, 2, 3)),
    "label": label_field("abc"),
    "text": text_field(),
    "Text": text_field(),
    "blob": Field("bytes", "bytes"),
    "scale": Field("tensor", "float32"),
    "mean radius": Field("tensor", "float64"),
    "flags": Field("tensor", "bool", (2,)),
    "input_ids": Field("tensor", "int32", (4,)),
    "cube": Field("tensor", "int64", (2, 1, 2)),
    "objects/bbox": Field("boxes", "float32", (None, 4)),
    "sound": Field("audio", "int64", (None,)),
    "matrix": Field("tensor", "float32", (None, None)),
    "answers/text": Field("text", "str", depth=1),
    "table": Field("text", "str", depth=2),
    "ragged": Field("tensor", "int32", (None,), depth=1),
    "video": Field("video", "uint8", (2, 2, 3), depth=1, encoding="image"),
}


MORE_FIELDS = {
    "history": Field("tensor", "int32", (3, 2), encoding="steps"),
    "pixels": Field("image", "uint8", (None, None, 3)),
    "fixed photo": Field("image", "uint8", (2, 3, 3), encoding="image"),
    "grey and alpha": Field("image", "uint8", (None, None, 2), encoding="image"),
    "album": Field("image", "uint8", (None, None, 3), depth=1, encoding="image"),
    "frames": Field("video", "uint8", (2, 2, 3), depth=1),
    "webp": Field("image", "uint8", (2, 3, 3), encoding="image", meta={"file_format": "webp"}),
    "wide": Field("image", "uint16", (None, None, 3), encoding="wide_png"),
}


def values(field):
    if field.encoding == "steps":
        return arrays.arrays(field.dtype, field.shape).map(lambda array: steps.encode([array])[0])
    if field.dtype in ("str", "bytes"):
        leaf = st.text(max_size=8) if field.dtype == "str" else st.binary(max_size=8)
    elif field.kind == "label":
        leaf = st.integers(-1, 2).map(np.int64)
    else:
        least = 1 if field.encoding or field.kind == "image" else 0
        shape = st.tuples(*(st.just(n) if n else st.integers(least, 3) for n in field.shape))
        dtype = "uint8" if field.encoding else field.dtype
        leaf = arrays.arrays(dtype, shape).map(lambda array: array[()])
    if field.encoding:
        leaf = leaf.map(
            lambda pixels: encoded(pixels, "WEBP") if field.meta else encode_png(pixels)
        )
    for _ in range(field.depth):
        leaf = st.lists(leaf, max_size=2)
    return leaf


@st.composite
def shards(draw):
    fields = FIELDS | MORE_FIELDS
    names = draw(st.lists(st.sampled_from(sorted(fields)), min_size=1, max_size=5, unique=True))
    schema = {name: fields[name] for name in names}

    def column(field, size):
        drawn = [draw(values(field)) for _ in range(size)]
        return np.array(drawn, field.dtype) if field.dense else drawn

    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    batches = [{name: column(field, size) for name, field in schema.items()} for size in sizes]
    return schema, batches, sorted(draw(st.sets(st.integers(0, sum(sizes) - 1), min_size=1)))


class Unseekable(io.RawIOBase):
    data = b""

    def writable(self):
        return True

    def tell(self):
        return len(self.data)

    def write(self, data):
        self.data += bytes(data)
        return len(bytes(data))


@pytest.mark.parametrize("name", GENERAL_FORMATS)
@settings(max_examples=60)
@given(shard=shards())
def test_any_rows_come_back_as_they_were_written(name, shard, tmp_path):
    schema, batches, rows = shard
    format, first, again = get_format(name), Unseekable(), Unseekable()
    format.write(first, schema, iter(batches), 7)
    format.write(again, schema, iter(batches), 7)
    assert first.data == again.data
    whole = columns.concat(batches)
    (tmp_path / "shard").write_bytes(first.data)
    with (tmp_path / "shard").open("rb") as file:
        found = format.open(file, schema, columns.count(whole)).read(np.array(rows), list(schema))
    assert_same(decode_batch(found, schema), decode_batch(columns.take(whole, rows), schema))


def written(format, schema, batches, first=7):
    file = Unseekable()
    format.write(file, schema, iter(batches), first)
    return file.data


def read_back(format, schema, data, count, folder):
    (folder / "shard").write_bytes(data)
    with (folder / "shard").open("rb") as file:
        return format.open(file, schema, count).read(np.arange(count), list(schema))


@pytest.mark.slow
@settings(max_examples=100)
@given(shard=shards())
def test_a_shard_rebuilt_from_any_format_has_the_same_bytes(shard, tmp_path):
    schema, batches, cuts = shard
    formats, whole = list(map(get_format, GENERAL_FORMATS)), columns.concat(batches)
    count = columns.count(whole)
    direct = [written(format, schema, batches) for format in formats]
    for source, data in zip(formats, direct, strict=True):
        found = read_back(source, schema, data, count, tmp_path)
        lost = {name: whole[name] for name, field in schema.items() if not source.gives_back(field)}
        again = as_written(found, schema) | lost
        bounds = itertools.pairwise(sorted({0, *cuts, count}))
        parts = [columns.part(again, start, stop) for start, stop in bounds]
        assert [written(target, schema, parts) for target in formats] == direct


@pytest.mark.parametrize("name", GENERAL_FORMATS)
def test_keys_stand_for_positions(name, tmp_path):
    format, schema = get_format(name), {"text": text_field(), "label": label_field("ab")}
    batch = {"text": ["x", "y"], "label": np.array([1, 0])}
    keyed = [batch | {KEY: ["0123456789abcdef", "f00d"]}]
    data = written(format, schema, keyed)
    assert data == written(format, schema, keyed, first=99)
    assert_same(read_back(format, schema, data, 2, tmp_path), batch)
    if name == "webdataset":
        with tarfile.open(tmp_path / "shard") as archive:
            assert archive.getnames()[1:] == ["0123456789abcdef.txt", "f00d.cls", "f00d.txt"]
    else:
        assert data == written(format, schema, [batch])
