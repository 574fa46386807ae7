import dataclasses
import io
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from datakiln.core import columns
from datakiln.core.encodings import decode_batch
from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest, Shard, SplitId
from datakiln.core.options import NAME_PATTERN
from datakiln.core.schema import Field, label_field
from datakiln.formats.tfds import FORMAT, declare, tfds_name, tfrecord
from tests.tools.real_tfds import flat, real_tfds, rows_of

DIGITS = {"source": "sklearn", "name": "digits", "formats": ["tfds"]}
NUMBERS = "bool uint8 int8 uint16 int32 uint32 int64 uint64 float16 float32 float64"


@st.composite
def fields(draw):
    kind = draw(
        st.sampled_from(["tensor"] * 4 + ["text", "bytes", "label", "image", "video", "audio"])
    )
    depth, size = draw(st.integers(0, 2)), st.none() | st.integers(1, 3)
    if kind in ("text", "bytes"):
        return Field(kind, "str" if kind == "text" else kind, depth=depth)
    if kind in ("image", "video"):
        shape = (draw(size), draw(size), draw(st.integers(1, 5)))
        return Field(kind, draw(st.sampled_from(["uint8", "float32"])), shape, depth)
    shape = tuple(draw(st.lists(size | st.just(0), max_size=3)))
    if kind == "label":
        return Field(kind, "int64", shape, depth, class_names=("a", "b"))
    return Field(kind, draw(st.sampled_from(NUMBERS.split())), shape, depth)


def values(field):
    if field.depth:
        return st.lists(values(dataclasses.replace(field, depth=field.depth - 1)), max_size=3)
    if field.dtype in ("str", "bytes"):
        return st.text(max_size=4) if field.dtype == "str" else st.binary(max_size=4)
    least = int(field.kind in ("image", "video"))
    shape = st.tuples(*(st.integers(least, 3) if n is None else st.just(n) for n in field.shape))
    elements = arrays.from_dtype(np.dtype(field.dtype), allow_nan=False)
    return arrays.arrays(field.dtype, shape, elements=elements)


@st.composite
def datasets(draw):
    names = st.sampled_from(["a", "b", "a/b", "c/d", "c/é", "e f"])
    schema = draw(st.dictionaries(names, fields(), min_size=1, max_size=3))
    count = draw(st.integers(1, 4))
    return schema, {
        name: columns.to_column([draw(values(field)) for _ in range(count)], field)
        for name, field in schema.items()
    }


def written(schema, batch):
    file = io.BytesIO()
    FORMAT.write(file, schema, [batch], 0)
    return file.getvalue()


def read_back(data, schema, rows):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(data)
        return FORMAT.open(file, schema, 0).read(np.array(rows), list(schema))


def shapes(column, field):
    return columns.map_leaves(lambda leaf: (np.shape(leaf), leaf.dtype), column, field.depth)


@pytest.mark.slow
@given(datasets())
@settings(max_examples=200)
def test_any_schema_comes_back_whole(dataset):
    schema, batch = dataset
    found = read_back(written(schema, batch), schema, range(columns.count(batch)))
    found = decode_batch(found, schema)
    assert rows_of(found) == rows_of(batch)
    for name, field in schema.items():
        assert isinstance(found[name], np.ndarray) == field.fixed
        if field.dtype not in ("str", "bytes"):
            assert shapes(found[name], field) == shapes(batch[name], field)


def tensorflow_can_hold(field):
    """TFDS stacks the members of a sequence, unless it is ragged in its first axis alone."""
    picture = declare.stored_as_image(field)
    return not field.depth or (
        (field.fixed if picture else all(field.shape[1:])) and 0 not in field.shape
    )


def pictures(channels):
    field = Field("image", "uint8", (2, 2, channels))
    return {"image": field}, {"image": np.arange(4 * channels, dtype=np.uint8).reshape(1, 2, 2, -1)}


@pytest.mark.slow
@given(datasets())
@example(pictures(2))
@example(pictures(4))
@settings(max_examples=60)
def test_tfds_decodes_any_schema(dataset):
    schema = {name: field for name, field in dataset[0].items() if tensorflow_can_hold(field)}
    schema["n"], count = Field("tensor", "int64"), columns.count(dataset[1])
    batch = {name: dataset[1].get(name, np.arange(count)) for name in schema}
    features = real_tfds().features.FeatureConnector.from_json(declare.features_spec(schema))
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(written(schema, batch))
        payloads = [tfrecord.read(file.fileno(), at) for at in tfrecord.offsets(file.fileno())]
    assert [flat(features.deserialize_example(each)) for each in payloads] == rows_of(batch)


@pytest.mark.slow
def test_tfds_loads_every_split_in_order(project):
    options = DIGITS | {"holdout": {"val": 0.2, "seed": 0}, "shard_size": 400}
    project.configure(datasets={"digits": options}).build("digits_train", "digits_val")
    tfds, data_dir = real_tfds(), "results/digits/tfds"
    builder = tfds.builder_from_directory(f"{data_dir}/digits/1.0.0")
    assert {name: s.num_examples for name, s in builder.info.splits.items()} == {
        "train": 1437,
        "val": 360,
    }
    assert builder.info.features["label"].names == list("0123456789")
    assert builder.info.supervised_keys == ("image", "label")

    def ours(split):
        dataset = project.open("digits", split)
        return rows_of(dataset.read(range(len(dataset))))

    assert list(map(flat, tfds.load("digits", split="val", data_dir=data_dir))) == ours("val")
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    train = tfds.load("digits", split="train[390:410]", data_dir=data_dir, read_config=in_order)
    assert list(map(flat, train)) == ours("train")[390:410]
    mixed = tfds.load("digits", split="train", data_dir=data_dir, shuffle_files=True)
    assert sum(len(batch["label"]) for batch in mixed.batch(500)) == 1437


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("cifar10", "cifar10:1.0.0"),
        ("My-Digits", "my_digits"),
        ("MyDigits", "MyDigits"),
        ("2024", "dataset_2024"),
    ],
)
def test_names_that_tfds_would_take_amiss(project, name, asked):
    options = DIGITS | {"holdout": {"held-out": 0.01, "seed": 0}}
    project.configure(datasets={name: options}).build(f"{name}_held-out")
    loaded = real_tfds().load(
        asked, split="held-out", data_dir=f"results/{name}/tfds", download=False
    )
    assert len(list(loaded)) == 18


@pytest.mark.slow
@given(st.from_regex(NAME_PATTERN, fullmatch=True))
def test_tfds_leaves_each_name_as_it_is(name):
    ours = tfds_name(SplitId(name, None, "train"))
    assert real_tfds().core.naming.parse_builder_name_kwargs(ours)[0].name == ours


def publish(root, place, schema, batches):
    folder, shards = root / FORMAT.folder(place), []
    folder.mkdir(parents=True)
    for number, batch in enumerate(batches):
        name, data = FORMAT.shard_name(place, number, len(batches)), written(schema, batch)
        assert FORMAT.owns(place, name)
        (folder / name).write_bytes(data)
        shards.append(Shard(name, columns.count(batch), len(data), "", ""))
    manifest = Manifest(place, "tfds", schema, shards, {}, "")
    for base, files in ((folder, FORMAT.extras(manifest)), (root, FORMAT.index([manifest]))):
        for name, content in files.items():
            (base / name).write_bytes(content)
    return folder


@pytest.mark.slow
def test_an_independent_split_is_a_config_that_keeps_its_order(tmp_path):
    split_id = SplitId("mine", "bfs", "train", "clrs_dataset", independent=True)
    schema = {"x": Field("tensor", "float32", (2,), meta={"tfds_dtype": "float64"})}
    x = np.arange(160, dtype=np.float32).reshape(80, 2)
    folder = publish(tmp_path, split_id, schema, [{"x": x[:40]}, {"x": x[40:]}])
    assert (folder / "clrs_dataset-train.tfrecord-00001-of-00002").is_file()
    assert folder == tmp_path / "clrs_dataset/bfs_train/1.0.0"
    loaded = real_tfds().builder_from_directory(folder).as_dataset(split="train", batch_size=-1)
    np.testing.assert_array_equal(loaded["x"].numpy(), x.astype(np.float64), strict=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "shown"),
    [(["a\nb", " é"], ["a b", "é"]), (["", "a"], ["0", "1"]), (["a", "a "], ["0", "1"])],
)
def test_awkward_class_and_split_names(tmp_path, names, shown):
    schema, batch = {"label": label_field(names)}, {"label": np.array([1, -1])}
    folder = publish(tmp_path, SplitId("set", "one", "all"), schema, [batch])
    builder = real_tfds().builder_from_directory(folder.parent)
    assert builder.info.features["label"].names == shown
    assert list(map(flat, builder.as_dataset(split="all_samples"))) == rows_of(batch)


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-1], lambda d: d[:-9] + b"!" + d[-8:], lambda d: d[: len(d) // 2]]
)
def test_damage_is_noticed(damage):
    schema = {"x": Field("tensor", "float32", (9,))}
    data = written(schema, {"x": np.ones((2, 9), np.float32)})
    assert read_back(damage(data), schema, [0])["x"].flags.writeable
    with pytest.raises(KilnError, match="is damaged"):
        read_back(damage(data), schema, [1])


def test_no_tensorflow_is_imported():
    code = (
        "import io, sys; from datakiln.formats.tfds import FORMAT;"
        "from datakiln.core.schema import *;"
        "FORMAT.write(io.BytesIO(), {'text': text_field()}, [{'text': ['a']}], 0);"
        "print([name for name in sys.modules if 'tensorflow' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
