import json
import operator
import os
import pickle
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import datakiln
from datakiln import KilnError
from datakiln.core.system import store
from datakiln.formats import get_format
from datakiln.reader import shards
from tests.tools.compare import assert_same
from tests.tools.formats import GENERAL_FORMATS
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
    heavy = {"snakemake", "tensorflow", "torch", "sklearn", "multiprocessing", "fsspec"}
    code = (
        f"import sys, datakiln; list(datakiln.open({str(digits)!r})); "
        f"print(*{heavy} & set(sys.modules))"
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
    move = shutil.move
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", lambda a, b: sys.exit() if a.name == "new" else move(a, b))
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


def test_a_boolean_mask_picks_its_rows(digits):
    dataset, sevens = datakiln.open(digits), DIGITS.target == 7
    for mask in (sevens, sevens.tolist()):
        assert np.array_equal(dataset.read(mask)["image"][..., 0], DIGITS.images[sevens])
    assert dataset.read(np.zeros(1797, bool))["image"].shape == (0, 8, 8, 1)
    with pytest.raises(IndexError, match="2 entries for 1,797 samples"):
        dataset.read([True, False])


@pytest.mark.parametrize("rows", [[0.9, 1.5], [[0, 1]], 3, ["1"], {1, 2}])
def test_rows_that_are_no_positions_are_refused(digits, rows):
    with pytest.raises(TypeError, match="whole numbers or a boolean mask"):
        datakiln.open(digits).read(rows)


@pytest.mark.parametrize("backup", ["npz/train.old", "npz/a", "npz.bak/train", "old/npz/train"])
def test_a_backup_is_never_taken_for_the_built_split(project, build, backup):
    build("old")
    folder = project.results / "notes"
    shutil.copytree(folder / "npz/train", folder / backup)
    build("new")
    (folder / backup / "__meta__/manifest.json").touch()
    assert texts(datakiln.open(folder))[0] == "new number 0"
    assert texts(datakiln.open(folder / "npz"))[0] == "new number 0"
    assert texts(datakiln.open(folder / backup))[0] == "old number 0"
    assert texts(datakiln.open(project.results))[0] == "new number 0"
    with pytest.raises(KilnError, match="different builds of a split"):
        datakiln.open(project.root)
    (folder / "npz/train/__meta__/manifest.json").write_text("{")
    with pytest.raises(KilnError, match="is damaged"):
        datakiln.open(folder)


def test_a_backup_of_train_does_not_make_val_look_stale(project, build):
    build("old", "notes", holdout={"val": 0.2})
    folder = project.results / "notes/npz"
    shutil.copytree(folder / "train", folder / "train.old")
    build("new", "notes", holdout={"val": 0.2})
    assert texts(datakiln.open(folder / "val"))[0].startswith("new")


def test_the_fingerprint_names_the_data(project, build):
    def fingerprint(word, split="train", **options):
        build(word, **options)
        return project.open("notes", split).fingerprint

    first = fingerprint("old")
    moved = shutil.copytree(project.results / "notes", project.root / "moved")
    assert first == datakiln.open(moved).fingerprint == fingerprint("old", "train[:100%]")
    others = [
        fingerprint("old", "train[:39]"),
        fingerprint("old", "train[1:]"),
        fingerprint("old", "train[20:]+train[:20]"),
        fingerprint("old", label_map={"a": "ant", "b": "bee"}),
        fingerprint("new"),
    ]
    assert len({first, *others}) == 6
    assert fingerprint("old") == first


@pytest.mark.parametrize(
    ("split", "problem"),
    [
        ("train[5:5]", "is empty"),
        ("train[-0.01%:]", "is empty"),
        ("train[90shard]", "is empty"),
        ("train[:1800]", "does not fit: digits/train has 1,797 samples"),
        ("trian[:5]", "did you mean train"),
        *[
            (text, "not a split or a slice")
            for text in ("train[5]", "train[:101%]", "train[1:5%]", "train[::2]", "train[", "")
        ],
    ],
)
def test_a_wrong_slice_is_refused(digits, split, problem):
    with pytest.raises(KilnError, match=problem):
        datakiln.open(digits, split)


@pytest.mark.parametrize("format", GENERAL_FORMATS)
def test_a_shard_s_index_outlives_its_file(project, format, monkeypatch):
    write_notes(project.root / "notes.csv", 24)
    project.configure(datasets={"d": notes(formats=[format], shard_size=3)}).build("d_train")
    monkeypatch.setattr(shards, "_MOST_OPEN", 2)
    dataset, rows = project.open("d"), np.random.default_rng(0).integers(0, 24, 100)
    with mock.patch.object(get_format(format), "open", wraps=get_format(format).open) as opening:
        files = len(os.listdir("/dev/fd"))
        assert [dataset[row]["text"] for row in rows] == [f"note number {row}" for row in rows]
        assert len(os.listdir("/dev/fd")) <= files + 2
        assert opening.call_count == 8
        monkeypatch.setattr(shards, "_READERS_BYTES", 0)
        assert texts(dataset) == [f"note number {row}" for row in range(24)]
        assert opening.call_count > 8


def test_batches_by_position_are_the_records(digits):
    dataset, rows = datakiln.open(digits), [1500, 3, 3, -1, 21]
    assert_same(dataset.__getitems__(rows), [dataset[row] for row in rows])
    labels = pickle.loads(pickle.dumps(dataset.with_transform(operator.itemgetter("label"))))
    assert labels.__getitems__(rows) == [labels[row] for row in rows] == list(DIGITS.target[rows])
    assert (len(labels), list(labels)) == (1797, list(DIGITS.target))


@pytest.mark.parametrize(
    ("format", "room"), [("npz", 1 << 20), ("npz", 0), ("webdataset", 1 << 20)]
)
def test_only_small_plain_arrays_are_shuffled_in_memory(digits, monkeypatch, format, room):
    monkeypatch.setattr(shards, "_WHOLE_BYTES", room)
    dataset = datakiln.open(digits, "train[7:]", format=format)
    rows = np.random.default_rng(0).integers(0, len(dataset), 300)
    assert np.array_equal(dataset.read(rows, ["label"])["label"], DIGITS.target[7:][rows])
    dataset.read(rows)["image"][:] = 0
    with mock.patch("os.pread", wraps=os.pread) as reading:
        assert np.array_equal(dataset.read(rows)["image"][..., 0], DIGITS.images[7:][rows])
    assert reading.called != (format == "npz" and room > 0)
    assert len(pickle.dumps(dataset)) < DIGITS.images.size
