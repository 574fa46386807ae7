"""A held-out split is not read in silence beside a `train` from another division."""

import dataclasses

import pytest

import datakiln
from datakiln.reader.pools import why_mixed
from tests.tools.project import Project
from tests.tools.samples import notes, write_notes


def configure(project, seed, formats):
    options = notes(holdout={"val": 0.25, "seed": seed}, formats=formats)
    return project.configure(datasets={"notes": options})


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("pool"))
    write_notes(project.root / "notes.csv", 40)
    configure(project, 0, ["npz"]).build("notes_train", "notes_val")
    return [project.open("notes", split).manifests[0] for split in ("train", "val")]


def is_mixed(manifests, changes):
    train, val = manifests
    changed = dataclasses.replace(train, recipe=train.recipe | changes)
    return why_mixed("val", {"train": changed}, val) is not None


@pytest.mark.parametrize("key", ["limit", "exclude", "stable", "near_copies", "compared"])
def test_each_option_that_divides_is_compared(manifests, key):
    assert is_mixed(manifests, {key: 1})
    assert not is_mixed(manifests, {"shard_size": 1})


@pytest.mark.parametrize(
    ("part", "mixed"), [("pipeline", True), ("source text", True), ("format npz", False)]
)
def test_the_versions_that_divide_are_compared(manifests, part, mixed):
    versions = manifests[0].recipe["versions"]
    assert is_mixed(manifests, {"versions": versions | {part: versions[part] + 1}}) == mixed


def test_a_newer_train_of_another_division_in_another_format_is_refused(project):
    write_notes(project.root / "notes.csv", 40)
    configure(project, 0, ["npz", "webdataset"]).build("notes_train", "notes_val")
    datakiln.open("results/notes", "val", format="webdataset")
    configure(project, 1, ["npz", "webdataset"]).build("results/notes/npz/train")
    with pytest.raises(datakiln.KilnError, match=r"webdataset/val and .*npz/train come from"):
        datakiln.open("results/notes", "val", format="webdataset")
    datakiln.open("results/notes", "train", format="webdataset")
    datakiln.open("results/notes", "val", format="npz")
    datakiln.open("results/notes", "val")
