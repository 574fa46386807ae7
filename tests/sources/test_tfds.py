"""The source on folders that are already prepared."""

import os
import subprocess
import sys

import numpy as np
import pytest

from datakiln.core.errors import KilnError
from datakiln.core.schema import Field, label_field, text_field
from tests.examples.tfds import SCHEMA, batch, example, lay_out
from tests.tools.mirror import forbid_connections
from tests.tools.project import tree

pytestmark = pytest.mark.slow

REVIEWS = {"body": text_field(), "stars": label_field("123"), "idx": Field("tensor", "int32")}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    forbid_connections(monkeypatch)


def configure(project, **options):
    source = {"source": "tfds", "name": "pets", "data_dir": "prepared", "formats": ["npz"]}
    return project.configure(datasets={"set": source | options})


def column(project, name, split="train", **options):
    return [record[name] for record in project.open("set", split, **options)]


def reviews(project, bodies, stars, full_name="reviews/1.0.0", schema=REVIEWS):
    rows = {"body": bodies, "stars": np.array(stars), "idx": np.arange(len(stars))}
    return lay_out(project.root / "prepared", full_name, schema, {"train": rows})


def test_a_prepared_dataset_is_used_as_it_lies(project):
    example(project.root)
    before = tree(project.root / "prepared")
    configure(project, holdout={"val": 0.25, "seed": 0}, resize={"size": "4x4"})
    project.build("set_train", "set_val", "set_test")
    assert tree(project.root / "prepared") == before
    assert not (project.root / "downloads/tfds").exists()
    assert sorted(column(project, "label", "val")) == [0, 0, 0, 1, 1, 1]
    captions = column(project, "caption") + column(project, "caption", "val")
    assert sorted(captions) == sorted(batch(24)["caption"])
    assert project.open("set", "test")[0]["image"].shape == (4, 4, 3)
    assert project.build("set_train").jobs == []


def test_snakemake_builds_it_where_tensorflow_cannot_be_imported(project):
    example(project.root)
    for name in ("tensorflow", "tensorflow_datasets"):
        (project.root / f"blocked/{name}").mkdir(parents=True)
        (project.root / f"blocked/{name}/__init__.py").write_text("raise SystemExit('imported')")
    env = {"PYTHONPATH": os.pathsep.join([str(project.root / "blocked"), *sys.path])}
    assert subprocess.run(
        [sys.executable, "-c", "import tensorflow"], env=os.environ | env
    ).returncode
    run = configure(project, formats=["tfds"]).snakemake("set_test", env=env)
    assert run.ok, run.output
    assert column(project, "caption", "test") == batch(6, 1)["caption"]


def test_its_text_can_be_tokenized(project):
    reviews(project, ["good good", "bad"], [2, 0])
    (project.root / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ngood\nbad\n")
    tokenize = {"tokenizer": "vocab.txt", "max_length": 4}
    configure(project, name="reviews", text="body", tokenize=tokenize).build("set_train")
    assert np.stack(column(project, "input_ids")).tolist() == [[2, 5, 5, 3], [2, 6, 3, 0]]


def test_versions(project):
    for version in ("1.2.0", "1.10.0", "2.0.0"):
        reviews(project, [version], [0], f"reviews/short/{version}")
    for asked, found in (("", "2.0.0"), (":1.*.*", "1.10.0"), (":1.2.0", "1.2.0")):
        configure(project, name=f"reviews/short{asked}").build("set_train")
        assert column(project, "body") == [found]
    reviews(project, ["newer"], [0], "reviews/short/3.0.0")
    configure(project, name="reviews/short").build("set_train")
    assert column(project, "body") == ["newer"]


def test_naming_and_choosing_fields(project):
    reviews(project, ["bad", "good"], [0, 2])
    configure(project, name="reviews", text="body", label="stars").build("set_train")
    dataset = project.open("set", "train")
    assert dataset[1] == {"text": "good", "label": 2, "idx": 1}
    assert list(dataset.class_names) == ["1", "2", "3"]

    example(project.root)
    configure(project, fields=["objects"], text="caption").build("set_train")
    dataset = project.open("set", "train")
    assert list(dataset.schema) == ["text", "objects/bbox", "objects/words"]
    assert dataset.manifests[0].about["ignored"] == ["image", "label"]


def test_no_feature_is_lost_to_a_name_that_is_taken(project):
    schema = dict.fromkeys(["_id", "text", "title", "path"], text_field())
    lay_out(project.root / "prepared", "pets/1.0.0", schema, {"train": {n: [n] for n in schema}})
    configure(project, text="title").build("set_train")
    record = {"text": "title", "tfds_id": "_id", "tfds_text": "text", "path": "path"}
    assert project.open("set", "train")[0] == record
    configure(project, text_pair="title", fields=["text"]).build("set_train")
    assert project.open("set", "train")[0] == {"text": "text", "text_pair": "title"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"splits": ["trian"]}, "did you mean train"),
        ({"text": "captoin"}, "did you mean caption"),
        ({"text": "image"}, "image is not a single text"),
        ({"fields": ["object"]}, "no feature 'object'"),
        ({"name": "Pets!"}, "not a TFDS name"),
        ({"name": None}, "give the dataset's `name`"),
        ({"builder": "nowhere"}, "no builder at nowhere"),
        ({"data_dir": "gs://bucket"}, "give a local folder"),
        ({"holdout": {"val": 0.5, "group_by": "objects/bbox"}}, "one value a record"),
    ],
)
def test_mistakes(project, options, words):
    example(project.root)
    with pytest.raises(KilnError, match=words):
        configure(project, **options).build("set")


def test_bad_records_are_named(project):
    reviews(project, ["fine", b"\xff", "odd", "unlabelled"], [0, 1, 3, -1])
    options = {"name": "reviews", "label": "stars"}
    with pytest.raises(KilnError, match=r"(?s)record 1: its body is not UTF-8.*2: its label is 3"):
        configure(project, **options).build("set_train")
    configure(project, **options, on_error="skip").build("set_train")
    assert column(project, "body") == ["fine", "unlabelled"]
    assert project.open("set", "train").manifests[0].class_counts == [1, 0, 0]


def test_a_string_tensor_that_is_not_text_becomes_bytes(project):
    reviews(
        project, [b"fine", b"\xff\0"], [0, 1], schema=REVIEWS | {"body": Field("bytes", "bytes")}
    )
    assert (
        "body holds data that is not UTF-8"
        in configure(project, name="reviews").build("set_train").output
    )
    assert column(project, "body") == [b"fine", b"\xff\0"]


def test_copies_are_found_whatever_their_number(project):
    reviews(project, ["a", "b", "a"], [0, 1, 0])
    configure(project, name="reviews", text="body", label="stars", dedupe=True).build("set_train")
    assert column(project, "text") == ["a", "b"]


def test_a_group_stays_in_one_split(project):
    reviews(project, list("abcd") * 5, [0] * 20)
    configure(project, name="reviews", holdout={"val": 0.25, "seed": 0, "group_by": "body"})
    project.build("set_train", "set_val")
    assert len(set(column(project, "body", "val"))) == 1
    assert not set(column(project, "body", "val")) & set(column(project, "body"))


def test_records_that_share_an_image_stay_in_one_split(project):
    rows = batch(24) | {"image": batch(8)["image"] * 3}
    lay_out(project.root / "prepared", "pets/1.0.0", SCHEMA, {"train": rows})
    configure(project, holdout={"val": 0.25}).build("set_train", "set_val")
    held, seen = ({x.tobytes() for x in column(project, "image", s)} for s in ("val", "train"))
    assert (len(held), len(seen)) == (2, 6)


def test_a_change_to_any_field_rebuilds(project):
    for stars in (0, 1):
        folder = reviews(project, ["same"], [stars], f"reviews/1.0.{stars}")
        if stars:
            next(folder.glob("*tfrecord*")).replace(
                next(folder.with_name("1.0.0").glob("*tfrecord*"))
            )
        configure(project, name="reviews:1.0.0").build("set_train")
        assert column(project, "stars") == [stars]


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("pets-train*", lambda data: data[:-3], "is damaged: it ends within"),
        ("pets-train*", lambda data: data[:40] + b"?!" + data[42:], "fails its checksum"),
        ("pets-train*", lambda data: b"", "has 0 records, and should have 3"),
        ("pets-train*", None, "is missing"),
        ("dataset_info.json", lambda data: data[:-1], "dataset_info.json is damaged"),
        ("features.json", lambda data: b"[]", "features.json is damaged"),
        (
            "features.json",
            lambda data: data.replace(b"caption", b"label2").replace(b'"label"', b'"x"'),
            "x is not what",
        ),
    ],
)
def test_damage_is_named(project, file, damage, words):
    path = next(
        lay_out(project.root / "prepared", "pets/1.0.0", SCHEMA, {"train": batch(3)}).glob(file)
    )
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(KilnError, match=words):
        configure(project).build("set_train")


def test_a_feature_that_the_config_chooses_takes_the_role_of_its_option(project):
    schema = dict.fromkeys(["id", "file_name", "answer"], SCHEMA["caption"])
    lay_out(project.root / "tfds", "qa/1.0.0", schema, {"train": {n: ["a", "b"] for n in schema}})
    chosen = {"text": "file_name", "label": "answer", "formats": ["parquet"]}
    project.configure(
        datasets={"qa": {"source": "tfds", "name": "qa", "data_dir": "tfds"} | chosen}
    )
    project.build("qa_train")
    roles = {name: field.role for name, field in project.open("qa", "train").schema.items()}
    assert roles == {"text": "content", "label": "target", "id": "identifier"}
