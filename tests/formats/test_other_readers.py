"""Each format's own tools give every record of awkward data as `datakiln.open` does."""

import csv
import io
import itertools
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from datakiln.core.encodings import decode_batch
from datakiln.core.manifest import SplitId
from datakiln.core.schema import Field
from datakiln.formats import get_format
from datakiln.formats.tfds import declare
from tests.examples.tfds import lay_out
from tests.formats.test_versions import SCHEMA, batch
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.pictures import encoded, picture, save
from tests.tools.project import Project
from tests.tools.real_tfds import flat, plain, real_tfds, rows_of
from tests.tools.samples import notes, write_notes

SPLITS = {
    "train": "train",
    "dev": "dev",
    "val": "validation",
    "calib": "calib",
    "test-hard": "test_hard_",
    "test_hard": "test_hard",
    "test": "test",
}
"""With their names in Hugging Face."""
TEXTS = ["NA", "null", "007", "two\nlines", 'a "quote", too', "日本語 🙂", "nul\x01", "x" * 5000]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Twelve shards of photos, where the odd ones come late, and seven splits of texts."""
    project = Project(tmp_path_factory.mktemp("awkward"))
    kinds = [("RGB", "JPEG")] * 6 + [("L", "JPEG"), ("RGB", "PNG"), ("RGBA", "PNG")]
    kinds += [("CMYK", "JPEG"), ("P", "GIF"), ("RGB", "WEBP")]
    for number, (mode, kind) in enumerate(kinds):
        file = project.root / f"photos/{'aé'[number // 6]}/v1.{number:02} x.{kind.lower()}"
        save(file, encoded(Image.fromarray(picture(number, 9 + number)).convert(mode), kind))
    for split in SPLITS:
        with (project.root / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            own = [f"{split} {k}" for k in range(16 if split == "train" else 1)]
            rows = zip(own + TEXTS * (split == "train"), itertools.cycle(["yes", "no"]))
            csv.writer(file).writerows([("text", "label"), *rows])
    shared = {"formats": list(GENERAL_FORMATS), "audit": False}
    datasets = {
        "photos": {"source": "images", "path": "photos", "shard_size": 1, "shuffle": False},
        "texts": {"source": "text", "path": {s: f"{s}.csv" for s in SPLITS}, "shard_size": 2},
    }
    project.configure(datasets={name: each | shared for name, each in datasets.items()})
    project.build("photos_train", *(f"texts_{split}" for split in SPLITS))
    return project


@pytest.fixture(scope="module")
def hugging_face(tmp_path_factory):
    import datasets

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datasets.config.HF_HUB_OFFLINE", True)
        cache = str(tmp_path_factory.mktemp("cache"))
        yield lambda path, **options: datasets.load_dataset(str(path), cache_dir=cache, **options)


def records(built, name, split, format):
    dataset = built.open(name, split, format=format)
    return rows_of(dataset.read(range(len(dataset))))


def shard_files(built, name, format):
    (manifest,) = built.open(name, format=format).manifests
    return [str(built.results / name / format / "train" / shard.name) for shard in manifest.shards]


def rgb(image):
    if isinstance(image, bytes):
        image = Image.open(io.BytesIO(image))
    return np.array(image.convert("RGB"))


def as_record(row):
    """A row of another reader, under datakiln's names."""
    names = {"jpg": "image", "cls": "label", "txt": "text", "path.txt": "path"}
    record = {names.get(key, key): value for key, value in row.items() if key[:2] != "__"}
    if "image" in record:
        record["image"] = rgb(record["image"])
    return {name: plain(value) for name, value in record.items()}


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "webdataset"])
def test_hugging_face_has_every_split_and_row_in_order(built, hugging_face, format):
    for name, splits in (("photos", {"train": "train"}), ("texts", SPLITS)):
        found = hugging_face(built.results / name / format)
        assert set(found) == set(splits.values())
        for ours, theirs in splits.items():
            assert list(map(as_record, found[theirs])) == records(built, name, ours, format)


@pytest.mark.slow
def test_hugging_face_does_not_answer_a_rebuild_from_its_cache(project, hugging_face):
    project.configure(datasets={"notes": notes(formats=["parquet"])})
    for word in ("old", "new"):
        write_notes(project.root / "notes.csv", word=word)
        project.build("notes_train")
        assert hugging_face(project.results / "notes/parquet")["train"][0]["text"].startswith(word)


@pytest.mark.slow
def test_hugging_face_names_lone_splits_as_it_would_have_guessed(project, hugging_face):
    paths = {split: f"{split}.csv" for split in ("training", "dev", "eval")}
    for split, path in paths.items():
        (project.root / path).write_text(f"text,label\nfor {split},yes\nalso for {split},no\n")
    texts = {"source": "text", "path": paths, "formats": ["parquet"], "audit": False}
    project.configure(datasets={"texts": texts}).build(*(f"texts_{split}" for split in paths))
    folder = project.results / "texts/parquet"
    guessed = shutil.copytree(
        folder, project.root / "guessed", ignore=lambda *_: [".huggingface.yaml"]
    )
    listed, unlisted = (
        {name: split.to_list() for name, split in hugging_face(each).items()}
        for each in (folder, guessed)
    )
    assert listed == unlisted and set(listed) == {"train", "validation", "test"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["photos", "texts"])
def test_webdataset_and_wids(built, name):
    import webdataset
    import wids

    expected, files = (
        records(built, name, "train", "webdataset"),
        shard_files(built, name, "webdataset"),
    )
    stream = webdataset.WebDataset(files, shardshuffle=False).decode("pil")
    assert list(map(as_record, stream)) == expected
    index = built.results / name / "webdataset/train/__meta__/wids.json"
    indexed = wids.ShardListDataset(str(index), localname=str, keep=True, lru_size=20)
    rows = [{key.lstrip("."): v for key, v in indexed[k].items()} for k in range(len(indexed))]
    assert list(map(as_record, rows)) == expected


@pytest.mark.parametrize("name", ["photos", "texts"])
def test_arrow_reads_a_folder_of_shards_in_their_own_order(built, name):
    import pyarrow.dataset

    def read(source):
        rows = pyarrow.dataset.dataset(source).to_table().to_pylist()
        return [as_record(r | {"image": r["image"]["bytes"]} if "image" in r else r) for r in rows]

    expected, files = records(built, name, "train", "parquet"), shard_files(built, name, "parquet")
    assert len(files) > 10
    assert read(built.results / name / "parquet/train") == read(files) == expected


@pytest.mark.parametrize("name", ["photos", "texts"])
def test_numpy(built, name):
    rows = []
    for file in shard_files(built, name, "npz"):
        with np.load(file) as shard:
            columns = {"label": shard["label"]}
            for field in {key.partition(".")[0] for key in shard} - {"label"}:
                bounds = itertools.pairwise(shard[f"{field}.offsets"])
                columns[field] = [shard[f"{field}.data"][a:b].tobytes() for a, b in bounds]
        rows += map(as_record, rows_of(columns))
    assert rows == records(built, name, "train", "npz")


def from_tfds(built, name, split):
    tfds = real_tfds()
    in_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    folder = built.results / name / "tfds"
    data = tfds.load(name, split=split, data_dir=folder, download=False, read_config=in_order)
    return list(map(flat, data))


@pytest.mark.slow
def test_tfds(built):
    for split in ("train", "test-hard", "val"):
        assert from_tfds(built, "texts", split) == records(built, "texts", split, "tfds")
    found, expected = from_tfds(built, "photos", "train"), records(built, "photos", "train", "tfds")
    for theirs, ours in zip(found, expected, strict=True):
        # TensorFlow decodes a JPEG by a quicker, rougher method.
        assert np.abs(np.subtract(theirs.pop("image"), ours.pop("image"))).max() <= 4
        assert theirs == ours


@pytest.mark.slow
@pytest.mark.parametrize(
    "split",
    [
        "train[:10%]",
        "train[6.25%:-31%]",
        "train[3:-5]+dev",
        "train[-3:]",
        "train[2shard:-8shard]",
        "train[11shard] + train[:1]",
    ],
)
def test_slices_are_those_of_tfds(built, split):
    expected = from_tfds(built, "texts", split)
    for format in GENERAL_FORMATS:
        assert records(built, "texts", split, format) == expected


def write_shard(format, schema, rows, folder):
    form = get_format(format)
    with (path := folder / f"train-0{form.suffix}").open("wb") as file:
        form.write(file, schema, [rows], 0)
    return path


@pytest.mark.slow
def test_jpeg_png_and_webp_come_under_one_member(hugging_face, tmp_path):
    schema = {"image": Field("image", "uint8", (None, None, 3), encoding="image")}
    rows = {"image": [encoded(picture(), kind) for kind in ["JPEG"] * 6 + ["PNG", "WEBP"]]}
    write_shard("webdataset", schema, rows, tmp_path)
    found = [as_record(row) for row in hugging_face(tmp_path)["train"]]
    assert found == rows_of(decode_batch(rows, schema))


@pytest.mark.parametrize(
    ("options", "member"),
    [
        ({"meta": {"file_format": "png"}}, "png"),
        ({"meta": {"file_format": "webp"}}, "webp"),
        ({"meta": {"file_format": "jpeg"}, "shape": (24, 36, 3)}, "jpg"),
        ({"role": "mask"}, "png"),
        ({"shape": (None, None, 4)}, "png"),
    ],
)
def test_the_schema_names_an_image_s_member(tmp_path, options, member):
    field = Field("image", "uint8", **{"shape": (None, None, 3)} | options, encoding="image")
    path = write_shard("webdataset", {"image": field}, {"image": [encoded(picture())]}, tmp_path)
    with tarfile.open(path) as archive:
        assert archive.getnames() == [f"000000.{member}"]


def image_members(project, options):
    options = options | {"formats": ["webdataset"], "audit": False}
    project.configure(datasets={"data": options}).build("data_train")
    with tarfile.open(project.results / "data/webdataset/train/train-0.tar") as archive:
        return {name.partition(".")[2] for name in archive.getnames()} - {"path.txt"}


@pytest.mark.parametrize(
    ("kinds", "member"),
    [
        (["RGB PNG", "RGBA PNG"], "png"),
        (["RGB BMP", "RGB WEBP", "CMYK JPEG", "L JPEG"], "png"),
        (["RGB JPEG"], "jpg"),
        (["RGB PNG", "L JPEG", "RGB JPEG"], "jpg"),
    ],
)
def test_a_folder_s_images_keep_the_member_of_the_first_release(project, kinds, member):
    for number, (mode, kind) in enumerate(map(str.split, kinds)):
        data = encoded(Image.fromarray(picture(number)).convert(mode), kind)
        save(project.root / f"photos/{number}.{kind.lower()}", data)
    assert image_members(project, {"source": "images", "path": "photos"}) == {member}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "kind", "member"), [((None, None, 3), "PNG", "png"), ((24, 36, 3), "JPEG", "jpg")]
)
def test_the_files_of_a_tfds_dataset_name_its_member(project, shape, kind, member):
    schema = {"image": Field("image", "uint8", shape, encoding="image")}
    rows = {"image": [encoded(picture(), kind)]}
    lay_out(project.root / "prepared", "pets/1.0.0", schema, {"train": rows})
    options = {"source": "tfds", "name": "pets", "data_dir": "prepared"}
    assert image_members(project, options) == {member}


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "webdataset"])
def test_hugging_face_reads_every_kind_of_field(hugging_face, tmp_path, format):
    def values(value):
        if isinstance(value, Image.Image):
            return np.atleast_3d(value).tolist()
        return [values(each) for each in value] if isinstance(value, list) else plain(value)

    def field_of(key):
        usual = {"ppm": "image", "cls": "label", "txt": "text", "Text_6.txt": "Text"}
        stem = key.rpartition(".")[0].replace(".", "/").replace("mean_", "mean ")
        return key if format == "parquet" else usual.get(key, stem)

    write_shard(format, SCHEMA, rows := batch(range(7)), tmp_path)
    expected = rows_of(decode_batch(rows, SCHEMA))
    for theirs, ours in zip(hugging_face(tmp_path)["train"], expected, strict=True):
        found = {field_of(key): values(value) for key, value in theirs.items() if key[:2] != "__"}
        if format == "webdataset":  # where a list of arrays comes as the parts of an npz file
            assert found.pop("ragged")["value.data"] == [*itertools.chain(*ours.pop("ragged"))]
            assert len(found.pop("video")["value.offsets"]) == len(ours.pop("video")) + 1
        assert found == ours


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_tfds_gives_the_pixels_of_webp(tmp_path, mode):
    import tensorflow as tf

    shape, meta = (None, None, len(mode)), {"file_format": "webp"}
    schema = {"image": Field("image", "uint8", shape, encoding="image", meta=meta)}
    rows = {"image": [encoded(Image.fromarray(picture()).convert(mode), "WEBP")]}
    features = real_tfds().features.FeatureConnector.from_json(declare.features_spec(schema))
    payloads = tf.data.TFRecordDataset(str(write_shard("tfds", schema, rows, tmp_path)))
    found = [flat(features.deserialize_example(payload)) for payload in payloads]
    assert found == rows_of(decode_batch(rows, schema))


@pytest.mark.parametrize("total", [1, 10, 11, 101])
@pytest.mark.parametrize("format", ["npz", "parquet", "webdataset"])
def test_shards_sort_in_their_own_order_except_for_brace_patterns(format, total):
    form, place = get_format(format), SplitId("d", None, "train")
    names = [form.shard_name(place, number, total) for number in range(total)]
    assert all(form.owns(place, name) for name in (*names, f"train-3{form.suffix}"))
    if format == "webdataset" or total <= 10:
        assert names == [f"train-{number}{form.suffix}" for number in range(total)]
    else:
        assert names == sorted(names)
