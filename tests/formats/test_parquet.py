import io
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from datakiln.core import columns
from datakiln.core.encodings import decode_batch, steps
from datakiln.core.encodings.image import encode_png
from datakiln.core.errors import KilnError
from datakiln.core.schema import Field, label_field, text_field
from datakiln.formats.parquet import FORMAT, writer
from tests.tools.samples import notes, write_notes


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise io.UnsupportedOperation


def write(schema, batch, size=1000):
    rows = np.arange(columns.count(batch))
    batches = (columns.take(batch, rows[at : at + size]) for at in range(0, len(rows), size))
    file = Pipe()
    FORMAT.write(file, schema, batches, 0)
    return file.getvalue()


def read(data, schema, samples, rows=None):
    rows = np.arange(samples) if rows is None else np.array(rows, np.int64)
    found = FORMAT.open(io.BytesIO(data), schema, samples).read(rows, list(schema))
    return decode_batch(found, schema)


def plain(value):
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return (value.dtype.name, value.shape, value.tobytes())
    return value


@st.composite
def fields_with_columns(draw):
    dtype = draw(
        st.sampled_from(["str", "bytes", "bool", "uint8", "int16", "uint64", "float16", "float64"])
    )
    depth = draw(st.integers(0, 2))
    if dtype in ("str", "bytes"):
        field = Field("text" if dtype == "str" else "bytes", dtype, depth=depth)
        values = st.text() if dtype == "str" else st.binary()
    else:
        shape = draw(st.lists(st.sampled_from([None, None, 0, 1, 2, 3]), max_size=3))
        field = Field("tensor", dtype, tuple(shape), depth)
        sizes = [st.integers(0, 3) if size is None else st.just(size) for size in shape]
        values = arrays.arrays(dtype, st.tuples(*sizes))
    for _ in range(depth):
        values = st.lists(values, max_size=3)
    return field, columns.to_column(draw(st.lists(values, min_size=1, max_size=6)), field)


@pytest.mark.slow
@settings(max_examples=300, deadline=None)
@given(fields_with_columns(), st.sampled_from([16, 1 << 20]), st.data())
def test_any_rows_of_any_field_come_back_whatever_the_batch_size(drawn, group_bytes, data):
    field, column = drawn
    schema, batch = {"a.b/c": field}, {"a.b/c": column}
    rows = sorted(data.draw(st.sets(st.integers(0, len(column) - 1))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_GROUP_BYTES", group_bytes)
        written = write(schema, batch)
        assert write(schema, batch, size=2) == written
    found = read(written, schema, len(column), rows)
    assert plain(found["a.b/c"]) == plain(columns.take(batch, rows)["a.b/c"])


def test_arrow_sees_nested_lists_of_the_same_values():
    ragged = [[np.arange(6).reshape(3, 2), np.zeros((0, 2), int)], []]
    schema = {"x": Field("tensor", "int64", (None, 2), depth=1), "on": Field("tensor", "bool")}
    table = pq.read_table(io.BytesIO(write(schema, {"x": ragged, "on": np.array([False, True])})))
    assert table.to_pydict() == {"x": [[[[0, 1], [2, 3], [4, 5]], []], []], "on": [False, True]}


def test_images_and_encoded_fields_come_back():
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (3, 4, 5, 3), np.uint8)
    files = [encode_png(image) for image in pixels]
    traces = [random.random((count, 2), np.float32) for count in (1, 3, 2)]
    cases = {
        "raw": (Field("image", "uint8", (4, 5, 3)), pixels),
        "grey": (Field("image", "uint8", (None, None, 1)), list(pixels[..., :1])),
        "float": (Field("image", "float16", (4, 5, 3)), pixels.astype("float16")),
        "file": (Field("image", "uint8", (None, None, 3), encoding="image"), files),
        "clip": (Field("video", "uint8", (4, 5, 3), 1, "image"), [files, [], files[:1]]),
        "padded": (Field("tensor", "float32", (3, 2), encoding="steps"), steps.encode(traces)),
        "trace": (Field("tensor", "float32", (None, 2), encoding="steps"), steps.encode(traces)),
    }
    schema = {name: field for name, (field, _) in cases.items()}
    batch = {name: column for name, (_, column) in cases.items()}
    data = write(schema, batch, size=2)
    found, expected = read(data, schema, 3), decode_batch(batch, schema)
    for name in schema:
        assert plain(found[name]) == plain(expected[name]), name
    stored = pq.read_table(io.BytesIO(data))["file"].to_pylist()
    assert [image["bytes"] for image in stored] == files


def test_one_row_is_read_without_the_rest_of_the_shard():
    class Counting(io.BytesIO):
        total = 0

        def read(self, size=-1):
            self.total += len(data := super().read(size))
            return data

    schema = {"x": Field("tensor", "float64", (1000,))}
    values = np.random.default_rng(0).random((1000, 1000))
    file = Counting(write(schema, {"x": values}))
    reader = FORMAT.open(file, schema, 1000)
    reader.read(np.array([700]), ["x"])["x"][:] = 0
    assert np.array_equal(reader.read(np.array([700]), ["x"])["x"], values[700:701])
    assert file.total < values.nbytes / 6


def test_a_flipped_bit_is_noticed():
    schema = {"x": Field("tensor", "float64", (100,))}
    data = bytearray(write(schema, {"x": np.random.default_rng(0).random((10, 100))}))
    data[4000] ^= 1
    with pytest.raises(OSError, match="checksum"):
        read(data, schema, 10)


def test_a_type_that_parquet_lacks_is_named():
    with pytest.raises(KilnError, match="spectrum, which is complex64"):
        write({"spectrum": Field("tensor", "complex64")}, {"spectrum": np.ones(1, "complex64")})


def test_after_warming_up_a_job_imports_no_library_to_write():
    code = """
import io, sys
from datakiln.core.schema import text_field
from datakiln.formats.parquet import FORMAT
FORMAT.warm_up()
before = {name.partition(".")[0] for name in sys.modules}
FORMAT.write(io.BytesIO(), {"text": text_field()}, [{"text": ["a"]}], 0)
assert {name.partition(".")[0] for name in sys.modules} == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reading_does_not_import_pandas(tmp_path):
    script = """if True:
        import sys, numpy as np
        from datakiln.formats.parquet import FORMAT
        from datakiln.core.schema import Field
        schema = {"t": Field("text", "str"), "i": Field("image", "uint8", (1, 1, 1)),
                  "x": Field("tensor", "int32", (2, None))}
        batch = {"t": ["a"], "i": np.ones((1, 1, 1, 1), "u1"), "x": [np.ones((2, 3))]}
        if sys.argv[1] == "write":
            with open("shard", "wb") as file:
                FORMAT.write(file, schema, [batch], 0)
            sys.exit()
        FORMAT.open(open("shard", "rb"), schema, 1).read(np.arange(1), list(schema))
        sys.exit("pandas" in sys.modules)
    """
    for action in "write", "read":
        assert subprocess.run([sys.executable, "-c", script, action], cwd=tmp_path).returncode == 0


@pytest.mark.slow
def test_hugging_face_keeps_class_names_and_images(tmp_path):
    import datasets

    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    schema = {
        "image": Field("image", "uint8", (4, 5, 3)),
        "frames": Field("video", "uint8", (4, 5, 3), 1, "image"),
        "text": text_field(),
        "label": label_field(["cat", "dög"]),
        "objects/label": Field("label", "int64", (None,), class_names=("a", "b")),
        "repeats": label_field(["crane", "crane"]),
    }
    batch = {
        "image": pixels,
        "frames": [[encode_png(pixels[1])], []],
        "text": ["NA", "007"],
        "label": np.array([1, -1]),
        "objects/label": [np.array([1, 0]), np.array([], int)],
        "repeats": np.array([0, 1]),
    }
    (tmp_path / "train-0.parquet").write_bytes(write(schema, batch))
    found = datasets.Dataset.from_parquet(str(tmp_path / "train-0.parquet"), cache_dir=tmp_path)
    assert found.features["label"].names == ["cat", "dög"]
    assert found.features["objects/label"].feature.names == ["a", "b"]
    assert np.array_equal(found[1]["image"], pixels[1])
    assert np.array_equal(found[0]["frames"][0], pixels[1])
    assert (found[1]["text"], found[1]["label"], found[1]["repeats"]) == ("007", -1, 1)


def test_a_scattered_read_decompresses_each_row_group_once_and_only_its_columns(
    project, monkeypatch
):
    monkeypatch.setattr(writer, "_GROUP_BYTES", 1000)
    write_notes(project.root / "notes.csv", 600)
    project.configure(datasets={"d": notes(formats=["parquet"], shard_size=200)}).build("d_train")
    dataset, read, calls = project.open("d"), pq.ParquetFile.read_row_group, []

    def counted(file, group, names, **options):
        calls.append((file, group, *names))
        return read(file, group, names, **options)

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", counted)
    rows, texts = np.random.default_rng(0).integers(0, 600, 900), dataset.read(range(600))["text"]
    calls.clear()
    assert project.open("d").read(rows, ["text"]) == {"text": [texts[row] for row in rows]}
    assert len(calls) == len(set(calls)) >= 12
    assert {call[2:] for call in calls} == {("text",)}
