import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import datakiln
from datakiln import KilnError
from datakiln.core.system import store
from tests.tools.project import Project
from tests.tools.samples import notes, texts, write_notes

DIGITS = load_digits()


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("digits"))
    options = {"source": "sklearn", "name": "digits", "formats": ["webdataset", "npz"]}
    project.configure(datasets={"digits": options | {"shard_size": 20}}).build("digits_train")
    return project.results / "digits"


def test_records_are_scikit_learns(digits):
    dataset = datakiln.open(digits, split="train")
    assert (len(dataset), dataset.class_names) == (1797, list("0123456789"))
    assert dataset.schema["image"].shape == (8, 8, 1)
    assert np.array_equal([record["image"][..., 0] for record in dataset], DIGITS.images)
    assert [dataset[k]["label"] for k in (7, -1)] == DIGITS.target[[7, -1]].tolist()
    assert dataset[0]["image"].flags.writeable
    assert pickle.loads(pickle.dumps(dataset))[5]["label"] == 5
    with pytest.raises(IndexError):
        dataset[1797]


@settings(max_examples=20)
@given(st.integers(1, 2000), st.booleans(), st.booleans(), st.sampled_from(["npz", "webdataset"]))
def test_each_pass_of_batches_has_each_sample_once(digits, size, shuffle, drop, format):
    dataset = datakiln.open(digits, format=format)
    batches = list(dataset.batches(size, shuffle=shuffle, seed=3, drop_remainder=drop, repeat=2))
    sizes = [size] * (1797 // size) + ([1797 % size] if 1797 % size and not drop else [])
    assert [len(batch["label"]) for batch in batches] == sizes * 2
    label_of = {
        image.tobytes(): k
        for image, k in zip(DIGITS.images.astype("u1"), DIGITS.target, strict=True)
    }
    seen = [(i.tobytes(), k) for b in batches for i, k in zip(b["image"], b["label"], strict=True)]
    first, second = seen[: sum(sizes)], seen[sum(sizes) :]
    assert len(set(first)) == sum(sizes)
    assert set(seen) <= label_of.items()
    assert (first != second) == (shuffle and bool(sizes))


def test_a_shuffle_follows_its_seed(digits):
    def labels(seed):
        return next(datakiln.open(digits).batches(50, shuffle=True, seed=seed))["label"].tolist()

    assert labels(1) == labels(1) != labels(2)


@pytest.mark.parametrize("size", [0, -1, 2.0, "8", True, None])
def test_a_batch_size_must_be_a_positive_integer(digits, size):
    with pytest.raises(ValueError, match="positive integer"):
        datakiln.open(digits).batches(size)


def test_a_wrong_name_gets_a_suggestion(digits):
    for arguments, expected in [
        ({"path": digits.with_name("digts")}, "did you mean digits"),
        ({"path": digits, "split": "trian"}, "did you mean train"),
        ({"path": digits, "format": "parquet"}, "npz, webdataset"),
        ({"path": digits, "config": "bfs"}, "leave out config="),
    ]:
        with pytest.raises(KilnError, match=expected):
            datakiln.open(**arguments)


def test_reading_imports_no_framework(digits):
    code = (
        f"import sys, datakiln; list(datakiln.open({str(digits)!r})); "
        "print(*{'snakemake', 'tensorflow', 'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.fixture
def build(project):
    def build(word, *targets, **options):
        write_notes(project.root / "notes.csv", word=word)
        config = {"notes": notes(shard_size=10, **options)}
        return project.configure(datasets=config).build(*targets or ["notes_train"])

    return build


def test_several_splits_read_as_one_after_a_copy(project, build):
    build("note", "notes", holdout={"val": 0.2})
    copy = shutil.copytree(project.results / "notes", project.root / "elsewhere/renamed")
    train, val = texts(project.open("notes")), texts(datakiln.open(copy / "npz/val"))
    assert texts(datakiln.open(copy, split=["val", "train"])) == val + train


def test_an_open_reader_never_mixes_two_builds(project, build):
    build("old")
    dataset = project.open("notes")
    assert dataset[0]["text"] == "old number 0"
    build("new")
    assert dataset[1]["text"] == "old number 1"
    with pytest.raises(KilnError, match="was rebuilt"):
        dataset[39]


def test_a_stale_format_is_not_chosen_over_a_fresh_one(project, build):
    build("old", formats=["npz", "webdataset"])
    build("new", "results/notes/webdataset/train", formats=["npz", "webdataset"])
    assert project.open("notes")[0]["text"] == "new number 0"


def test_a_swap_in_two_steps_can_be_cut_between_them(project, build, monkeypatch):
    build("old")
    monkeypatch.setattr(store, "_exchange", lambda *_: False)
    rename = type(project.root).rename
    with monkeypatch.context() as patch:
        patch.setattr(
            type(project.root),
            "rename",
            lambda a, b: sys.exit() if a.name == "new" else rename(a, b),
        )
        with pytest.raises(SystemExit):
            build("new")
    assert not (project.results / "notes/npz/train").exists()
    assert texts(project.open("notes"))[-1] == "old number 39"
    build("new")
    assert texts(project.open("notes"))[-1] == "new number 39"


def test_damage_and_a_newer_format_version_are_clear_errors(project, build):
    build("note")
    folder = project.results / "notes/npz/train"
    (folder / "train-1.npz").write_bytes(b"short")
    with pytest.raises(KilnError, match=r"train-1\.npz cannot be read"):
        list(project.open("notes"))
    path = folder / "__meta__/manifest.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"split": "test"}))
    with pytest.raises(KilnError, match="checksum"):
        project.open("notes")
    path.write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(KilnError, match="Upgrade datakiln"):
        project.open("notes")
