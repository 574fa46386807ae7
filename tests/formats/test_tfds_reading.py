"""Folders that the real TFDS prepared, read by both."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakiln.core.encodings import decode_batch
from datakiln.core.errors import KilnError
from datakiln.core.schema import Field
from datakiln.formats.tfds import wire
from datakiln.formats.tfds.data_dir import current, find_prepared
from datakiln.formats.tfds.dataset import PreparedDataset
from datakiln.formats.tfds.example import decode_examples
from datakiln.formats.tfds.features import parse_features
from tests.examples import tfds as pets
from tests.tools.real_tfds import flat, real_tfds, rows_of

COUNT = 7


def connectors():
    """Every connector of TFDS, each with a function that makes its value for row n."""
    tfds, random = real_tfds(), np.random.default_rng(0)
    f = tfds.features

    def numbers(dtype, *shape):
        return random.integers(0, 256, shape).astype(dtype)

    def wide(*shape):
        return random.integers(1 << 16, size=shape, dtype=np.uint16)

    def zipped(shape, dtype, encoding="zlib"):
        return f.Tensor(shape=shape, dtype=dtype, encoding=encoding)

    box = f.BBox(0.125, 0.25, 0.5, 0.75)
    step = {
        "action": f.Tensor(shape=(2,), dtype=np.float32),
        "is_last": np.bool_,
        "observation": {"image": f.Image(shape=(3, 3, 3)), "words": f.Sequence(f.Text())},
    }
    return {
        "label": (f.ClassLabel(names=["a b", "é"]), lambda n: n % 3 - 1),
        "unnamed": (f.ClassLabel(num_classes=300), lambda n: 40 * n),
        "text": (f.Text(), lambda n: "naïve\0" * n),
        "string": (np.str_, str),
        "strings": (f.Tensor(shape=(None, 2), dtype=np.str_), lambda n: [["a", ""]] * (n + 1)),
        "scalar": (f.Scalar(np.int32), lambda n: -(n**9)),
        "flag": (np.bool_, lambda n: n % 2 == 0),
        "huge": (np.uint64, lambda n: 2**64 - 1 - n),
        "half": (f.Tensor(shape=(2, 3), dtype=np.float16), lambda n: numbers("f2", 2, 3)),
        "double": (np.float64, lambda n: n / 3),
        "rows": (f.Tensor(shape=(None, 2), dtype=np.int16), lambda n: numbers("i2", n, 2)),
        "zlib": (zipped((2, 2), np.float64), lambda n: random.random((2, 2))),
        "bytes": (zipped((None, 3), np.uint8, "bytes"), lambda n: numbers("u1", n + 1, 3)),
        "dynamic": (zipped((None, None, 2), np.int32), lambda n: numbers("i4", n + 1, 3, 2)),
        "image": (f.Image(), lambda n: numbers("u1", n + 1, 4, 3)),
        "grey16": (f.Image(shape=(2, 3, 1), dtype=np.uint16), lambda n: wide(2, 3, 1)),
        "rgb16": (f.Image(shape=(5, 3, 3), dtype=np.uint16), lambda n: wide(5, 3, 3)),
        "rgba16": (f.Image(shape=(5, 3, 4), dtype=np.uint16), lambda n: wide(5, 3, 4)),
        "depth": (f.Image(shape=(2, 3, 1), dtype=np.float32), lambda n: numbers("f4", 2, 3, 1) / 7),
        "mask": (f.LabeledImage(labels=["sky", "road"]), lambda n: numbers("u1", 2, 2, 1) % 2),
        "video": (f.Video(shape=(None, 2, 2, 3)), lambda n: list(numbers("u1", n + 1, 2, 2, 3))),
        "audio": (f.Audio(sample_rate=8000), lambda n: numbers("i8", 9 * n) - 128),
        "stereo": (f.Audio(shape=(None, 2), dtype=np.float32), lambda n: numbers("f4", n, 2)),
        "pair": (f.Translation(["en", "de"]), lambda n: {"en": f"{n} cats", "de": "Katzen"}),
        "many": (f.TranslationVariableLanguages(), lambda n: {"en": "a", "fr": ["b"] * n}),
        "objects": (
            f.Sequence({"bbox": f.BBoxFeature(), "kind": f.ClassLabel(names=["x", "y", "z"])}),
            lambda n: [{"bbox": box, "kind": k} for k in range(n % 3)],
        ),
        "fixed": (f.Sequence(np.float32, length=2), lambda n: [n, 0.5]),
        "images": (f.Sequence(f.Image(shape=(2, 2, 1))), lambda n: list(numbers("u1", n, 2, 2, 1))),
        "zipped_steps": (f.Sequence(zipped((2,), np.int64)), lambda n: numbers("i8", n, 2)),
        "ragged": (f.Sequence(f.Sequence(np.int64)), lambda n: [[k] * k for k in range(n)]),
        "deep": (
            f.Sequence(f.Sequence(f.Sequence(f.Text()))),
            lambda n: [[["w"] * j for j in range(k)] for k in range(n)],
        ),
        "steps": (
            f.Dataset(step),
            lambda n: [
                {
                    "action": numbers("f4", 2),
                    "is_last": k == n,
                    "observation": {"image": numbers("u1", 3, 3, 3), "words": ["go"] * k},
                }
                for k in range(n + 1)
            ],
        ),
    }


def prepare(data_dir, table, file_format="tfrecord"):
    tfds = real_tfds()
    examples = [{name: make(n) for name, (_, make) in table.items()} for n in range(COUNT)]

    class Zoo(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.2.0")

        def _info(self):
            features = tfds.features.FeaturesDict({name: each for name, (each, _) in table.items()})
            return tfds.core.DatasetInfo(
                builder=self, features=features, disable_shuffling=True, citation="@misc{zoo}"
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate(examples)

    builder = Zoo(data_dir=data_dir, file_format=file_format)
    config = tfds.download.DownloadConfig(num_shards=2, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    return builder


def read(folder, count=COUNT):
    dataset = PreparedDataset(folder)
    return rows_of(decode_batch(dataset.head("train", count), dataset.schema))


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("zoo")
    builder = prepare(data_dir, connectors())
    return data_dir / "zoo/1.2.0", [flat(each) for each in builder.as_dataset(split="train")]


@pytest.mark.slow
def test_every_connector_reads_as_in_tfds(zoo):
    folder, expected = zoo
    assert len(expected) == COUNT
    assert read(folder) == expected


@pytest.mark.slow
def test_every_connector_passes_through_a_build(zoo, project):
    folder, expected = zoo
    data = {"source": "tfds", "name": "zoo", "data_dir": str(folder.parents[1]), "shuffle": False}
    project.configure(datasets={"d": data | {"formats": ["npz"]}}).build("d_train")
    dataset = project.open("d")
    assert rows_of(dataset.read(range(COUNT))) == expected
    roles = [dataset.schema[name].role for name in ("image", "label", "mask")]
    assert roles == ["content", "target", "mask"]


@pytest.mark.slow
def test_schema(zoo):
    dataset = PreparedDataset(zoo[0])
    schema = dataset.schema
    assert dataset.splits == {"train": COUNT}
    assert dataset.about["citation"] == "@misc{zoo}"
    assert schema["label"] == Field("label", "int64", class_names=("a b", "é"))
    assert len(schema["unnamed"].class_names) == 300
    assert schema["objects/kind"] == Field("label", "int64", (None,), class_names=("x", "y", "z"))
    assert schema["objects/bbox"] == Field(
        "boxes", "float32", (None, 4), meta={"format": "REL_YXYX"}
    )
    assert (schema["mask"].class_names, schema["mask"].meta) == (("sky", "road"), {"mask": True})
    assert schema["video"] == Field("video", "uint8", (2, 2, 3), 1, "image")
    assert schema["audio"] == Field("audio", "int64", (None,), meta={"sample_rate": 8000})
    assert schema["ragged"] == Field("tensor", "int64", (None,), 1)
    assert schema["steps/action"] == Field(
        "tensor", "float32", (None, 2), meta={"episode": "steps"}
    )
    assert schema["pair/de"].meta == {"language": "de"}
    for name, column in dataset.head("train", 3).items():
        assert isinstance(column, np.ndarray) == schema[name].dense, name
        assert not schema[name].dense or column.dtype == schema[name].dtype


@pytest.mark.slow
@pytest.mark.parametrize("format", ["npz", "parquet", "webdataset", "tfds"])
def test_every_connector_survives_into_every_format(project, zoo, format):
    folder, expected = zoo
    source = {"source": "tfds", "name": "zoo", "data_dir": str(folder.parents[1])}
    project.configure(datasets={"zoo": source | {"formats": [format], "shard_size": 4}})
    project.build("zoo_train")
    assert rows_of(project.open("zoo", "train").read(range(COUNT))) == expected


@pytest.mark.slow
def test_tfds_reads_every_connector_back_from_the_tfds_format(project, zoo):
    folder, expected = zoo
    source = {"source": "tfds", "name": "zoo", "data_dir": str(folder.parents[1])}
    project.configure(datasets={"copy": source | {"formats": ["tfds"]}}).build("copy_train")
    loaded = real_tfds().load("copy", split="train", data_dir="results/copy/tfds")
    assert [flat(each) for each in loaded] == expected


@pytest.mark.slow
@pytest.mark.parametrize("container", ["array_record", "parquet"])
def test_other_containers(project, zoo, container):
    prepare(project.root / "data", connectors(), container)
    assert read(project.root / "data/zoo/1.2.0") == zoo[1]
    source = {"source": "tfds", "name": "zoo", "data_dir": "data", "shuffle": True}
    project.configure(datasets={"zoo": source | {"formats": ["npz"]}}).build("zoo_train")
    rows = rows_of(project.open("zoo", "train").read(range(COUNT)))
    assert rows != zoo[1]
    assert sorted(rows, key=lambda row: row["string"]) == zoo[1]

    shard = next((project.root / "data/zoo/1.2.0").glob("*-00000-of-*"))
    shard.write_bytes(shard.read_bytes()[:200])
    with pytest.raises(KilnError, match=f"{shard.name} is damaged"):
        read(shard.parent)


@pytest.mark.slow
def test_what_tf_data_cannot_read_or_fills_in(tmp_path):
    f = real_tfds().features
    table = {
        "count": (f.Scalar(np.int64, optional=True), lambda n: n if n % 2 else None),
        "grid": (f.Sequence(f.Sequence(np.int64, length=2)), lambda n: [[7, 8]] * n),
        "joined": (f.Sequence(f.Tensor(shape=(None,), dtype=np.int64)), lambda n: [[1], [2]]),
        "note": (f.Text(optional=True), lambda n: "x" if n % 2 else None),
        "sound": (f.Audio(lazy_decode=True, file_format="wav"), lambda n: io.BytesIO(b"RIFF\xff")),
    }
    prepare(tmp_path, table)
    assert read(tmp_path / "zoo/1.2.0", 2) == [
        {"count": [], "grid": [], "joined": [[1, 2]], "note": b"", "sound": b"RIFF\xff"},
        {"count": [1], "grid": [[7, 8]], "joined": [[1, 2]], "note": b"x", "sound": b"RIFF\xff"},
    ]


@pytest.mark.slow
def test_sixteen_bits_in_two_channels(tmp_path):
    pixels = np.array([[[1, 258], [65535, 513]]], np.uint16)
    feature = real_tfds().features.Image(shape=(1, 2, 2), dtype=np.uint16)
    prepare(tmp_path, {"flow": (feature, lambda n: pixels)})
    assert read(tmp_path / "zoo/1.2.0", 1) == [{"flow": pixels.tolist()}]


@pytest.mark.slow
def test_a_file_of_other_bits_than_its_feature_has_the_values_of_tfds(tmp_path):
    import tensorflow as tf

    wide = np.random.default_rng(0).integers(1 << 16, size=(3, 5, 4), dtype=np.uint16)
    cases = [(wide, np.uint8, have, want) for have, want in ((1, 1), (1, 3), (2, None), (3, 3))]
    cases += [(wide.astype(np.uint8), np.uint16, *each) for each in ((1, 1), (2, 1), (3, 3))]
    cases += [(wide, np.uint16, 2, 1), (wide, np.uint16, 3, 1)]
    table = {}
    for number, (pixels, dtype, have, want) in enumerate(cases):
        data = tf.io.encode_png(pixels[..., :have]).numpy()
        feature = real_tfds().features.Image(shape=(3, 5, want), dtype=dtype)
        table[f"image_{number}"] = (feature, lambda n, data=data: io.BytesIO(data))
    expected = flat(next(iter(prepare(tmp_path, table).as_dataset(split="train"))))
    assert read(tmp_path / "zoo/1.2.0", 1) == [expected]


@pytest.mark.slow
def test_features_as_typed_json_or_within_dataset_info(zoo, tmp_path):
    folder = shutil.copytree(zoo[0], tmp_path / "1.2.0")
    schema, spec = PreparedDataset(folder).schema, (folder / "features.json").read_text()
    typed = real_tfds().builder_from_directory(folder).info.features.to_json()
    (folder / "features.json").write_text(json.dumps(typed))
    assert PreparedDataset(folder).schema == schema

    (folder / "features.json").unlink()
    info = json.loads((folder / "dataset_info.json").read_text()) | {"features": json.loads(spec)}
    (folder / "dataset_info.json").write_text(json.dumps(info), "utf-8-sig")
    assert PreparedDataset(folder).schema == schema


@pytest.mark.slow
def test_features_of_tfds_4_0():
    def node(path, **content):
        return {"type": f"tensorflow_datasets.core.features.{path}", "content": content}

    label = node("class_label_feature.ClassLabel", num_classes=2)
    spec = node(
        "features_dict.FeaturesDict",
        image=node("image_feature.Image", shape=[None, 4, 3], dtype="uint8", encoding_format="png"),
        labels=node("sequence_feature.Sequence", feature=label, length=None),
        pair=node("translation_feature.Translation", languages=["en", "de"]),
        x=node("feature.Tensor", shape=[2], dtype="float32"),
    )
    theirs = real_tfds().features.FeatureConnector.from_json(json.loads(json.dumps(spec)))
    assert parse_features(spec) == parse_features(theirs.to_json())
    assert list(parse_features(spec)) == ["image", "labels", "pair/de", "pair/en", "x"]


def test_a_folder_from_before_features_json(tmp_path):
    schema = {name: pets.SCHEMA[name] for name in ("image", "label", "caption")}
    folder = pets.lay_out(tmp_path, "pets/0.1.0", schema, {"train": pets.batch(COUNT)})
    expected = read(folder)
    (folder / "features.json").unlink()
    (folder / "image.image.json").write_text('{"encoding_format": "png", "shape": [8, 6, 3]}')
    split = {"name": "train", "numShards": "1", "statistics": {"numExamples": str(COUNT)}}
    (folder / "dataset_info.json").write_text(json.dumps({"name": "pets", "splits": [split]}))
    assert PreparedDataset(folder).schema == schema
    assert PreparedDataset(folder).splits == {"train": COUNT}
    assert read(folder) == expected


def test_a_connector_that_only_its_own_code_can_read():
    with pytest.raises(ValueError, match="is a Mesh"):
        parse_features({"pythonClassName": "mine.Mesh", "jsonFeature": {"json": "{}"}})


@pytest.mark.slow
def test_the_first_records_need_only_the_first_shard_and_no_tensorflow(zoo, tmp_path):
    folder = shutil.copytree(zoo[0], tmp_path / "1.2.0")
    next(folder.glob("*-00001-of-*")).unlink()
    code = (
        "import sys, pathlib; from datakiln.formats.tfds.dataset import PreparedDataset as P;"
        "print(len(P(pathlib.Path(sys.argv[1])).head('train', 3)['label']),"
        "[name for name in sys.modules if 'tensorflow' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, folder], text=True) == "3 []\n"
    with pytest.raises(KilnError, match="00001-of-00002 is missing"):
        read(folder)


def test_listing(tmp_path):
    done = ["a/1.9.0", "a/1.10.0", "b/x/1.0.0", "b/3.0.0/1.0.0"]
    for name in [*done, "a/2.0.0.incompleteX", "downloads/1.0.0", ".hidden/1.0.0"]:
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "dataset_info.json").touch()
    (tmp_path / "a/3.0.0").mkdir()
    assert {each.full_name for each in find_prepared(tmp_path)} == set(done)
    assert [each.full_name for each in current(find_prepared(tmp_path, "a"))] == ["a/1.10.0"]
    assert find_prepared(tmp_path / "absent") == []


@pytest.mark.slow
@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)), min_size=1))
def test_varints_match_protobuf(rows):
    from tensorflow_datasets.proto import tf_feature_pb2

    packed = [bytes(wire.pack_integers(np.array(row, np.int64))[0]) for row in rows]
    theirs = [tf_feature_pb2.Int64List(value=row).SerializeToString() for row in rows]
    assert packed == [bytes(wire.numbers(memoryview(each))) for each in theirs]
    values, counts = wire.unpack_integers(packed)
    assert values.tolist() == [value for row in rows for value in row]
    assert counts.tolist() == list(map(len, rows))


def test_numbers_that_are_not_packed():
    assert bytes(wire.numbers(memoryview(b"\x08\x01\x08\xac\x02"))) == b"\x01\xac\x02"


@given(st.data())
def test_a_garbled_example_raises_nothing_but_value_error(data):
    features = pets.declare.stored_features(pets.SCHEMA)
    payload = bytearray(list(pets.encode_examples(pets.batch(3), features))[2])
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    try:
        batch = decode_examples([bytes(payload)], features)
    except ValueError:
        return
    assert {len(column) for column in batch.values()} == {1}
