"""Folders and files that are named like splits never end up in another."""

import re
import shutil

import pytest
import yaml

from datakiln.core.errors import KilnError
from tests.tools.pictures import picture, save


def lay_out(project, names):
    for number, name in enumerate(names.split()):
        path = project.root / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".png"):
            save(path, picture(number))
        else:
            path.write_text(f"text,label\nrow {number},a\n" if ".csv" in name else f"row {number}")


def build(project, source, path="data", **options):
    dataset = {"source": source, "path": path, "formats": ["npz"]} | options
    splits = list(path) if isinstance(path, dict) else ["train"]
    project.configure(datasets={"d": dataset}).build(*(f"d_{split}" for split in splits))
    return {split: len(project.open("d", split)) for split in splits}


@pytest.mark.parametrize("path", ["data", "data.zip", "data/**/*.csv"])
@pytest.mark.parametrize(
    "names",
    [
        "train.csv test.csv",
        "Train_set/part.csv Test_set/part.csv",
        "reviews.csv reviews_test.csv",
        "en/X_train.csv en/devset.csv",
        "eng.train.csv eng.testa.csv",
    ],
)
def test_tables_are_refused_and_the_path_that_is_offered_builds(project, names, path):
    lay_out(project, names)
    shutil.make_archive("data", "zip", "data")
    with pytest.raises(KilnError, match="named like another split") as error:
        build(project, "text", path)
    offered = yaml.safe_load(re.search("`path: (.*?)`", str(error.value))[1])
    sizes = build(project, "text", offered)
    assert sizes.pop("train") == 1
    assert list(sizes.values()) == [1]


@pytest.mark.parametrize(
    ("names", "path", "rows"),
    [
        ("train.csv test.csv", ["data/train.csv", "data/test.csv"], 2),
        ("train.csv more.csv latest.csv contest.csv", "data", 4),
        ("valid.csv invalid.csv", "data", 2),
        ("dev1.csv dev2.csv", "data", 2),
        ("blood_test_1.csv blood_test_2.csv", "data", 2),
        ("a/test.csv b/test.csv a/train.csv", "data/*/test.csv", 2),
        ("train-0.csv train-1.csv test-0.csv", "data/train-*", 2),
    ],
)
def test_tables_that_were_asked_for_or_only_sound_alike_are_read(project, names, path, rows):
    lay_out(project, names)
    assert build(project, "text", path) == {"train": rows}


def test_a_held_out_split_takes_no_training_table(project):
    lay_out(project, "train.csv test.csv")
    with pytest.raises(KilnError, match=r"train\.csv, named like another split.* into test"):
        build(project, "table", {"train": "data/train.csv", "test": "data"})


@pytest.mark.parametrize(
    ("source", "option", "ending"), [("images", "labels", "png"), ("text", "label", "txt")]
)
@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("cat/train/0 cat/test/1 dog/train/2 dog/test/3", None),
        ("cat/train/0 cat/test/1 dog/train/2 dog/test/3", "folders"),
        ("cat/0 cat/2020/Testing/1 dog/2", None),
        ("cat/0 dog/1 testing/cat/2", None),
        ("train/0 test/1", "none"),
        ("0 val_images/1", "none"),
        ("Train_0 Train_1 Test_0", "none"),
    ],
)
def test_samples_of_another_split_are_refused(project, source, option, ending, names, labels):
    lay_out(project, " ".join(f"{name}.{ending}" for name in names.split()))
    with pytest.raises(KilnError, match=r"(?i)split.*(test|val)|(test|val).*split"):
        build(project, source, **({option: labels} if labels else {}))


def test_a_pattern_does_not_merge_folders_of_texts_that_are_splits(project):
    lay_out(project, "train/a/0.txt train/b/1.txt test/a/2.txt test/b/3.txt")
    with pytest.raises(KilnError, match="holds test, named like another split"):
        build(project, "text", "data/*")
    assert build(project, "text", ["data/train", "data/test"]) == {"train": 4}


def test_splits_within_the_classes_can_be_listed(project):
    lay_out(project, "cat/train/0.png cat/test/1.png dog/train/2.png dog/train/3.png")
    path = {"train": ["data/cat/train", "data/dog/train"]}
    assert build(project, "images", path, labels="folders") == {"train": 3}
    assert project.open("d").class_names == ["cat", "dog"]


def test_a_vehicle_and_a_tube_are_no_splits(project):
    lay_out(project, "train/train_1.png test_tube/test_tube_1.png car/test.png")
    assert build(project, "images", labels="none") == {"train": 3}
    assert build(project, "images", {"train": "data", "test": "data"}) == {"train": 3, "test": 3}


def test_the_numbered_runs_of_an_experiment_are_no_splits(project):
    lay_out(project, "good/test1/0.png good/test2/1.png bad/test3/2.png")
    assert build(project, "images") == {"train": 3}
