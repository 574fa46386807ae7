"""Splits that are carved from one pool are published together."""

import shutil

import pytest

import datakiln
from datakiln import KilnError
from datakiln.pipeline.verify import verify
from tests.tools.pictures import picture, save
from tests.tools.project import tree
from tests.tools.samples import notes, texts


def reseed(project, seed=1, **options):
    options = notes(shard_size=10, holdout={"val": 0.25, "seed": seed}, **options)
    return project.configure(datasets={"notes": options})


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_one_split_brings_its_built_siblings_along(built, jobs):
    before = texts(built.open("notes", "val"))
    outcome = reseed(built, resources={"jobs": jobs}).snakemake("notes_train")
    assert "built results/notes/npz/val" in outcome.output
    train, val = (set(texts(built.open("notes", split))) for split in ("train", "val"))
    assert val != set(before) and not train & val and len(train | val) == 40
    assert built.build("notes_val").jobs == []


def test_a_failure_in_one_split_publishes_none(project):
    for k in range(8):
        save(project.root / f"photos/a/{k}.jpg", picture(k, 200, 200))
    photos = {"source": "images", "path": "photos", "holdout": {"val": 0.5}, "audit": False}
    project.configure(datasets={"photos": photos}).build()
    before = tree(project.results / "photos/npz")
    damaged = project.root / "photos/a/3.jpg"
    data = damaged.read_bytes()
    damaged.write_bytes(data[: len(data) // 2] + data[-2:])  # both ends look whole to the scan
    with pytest.raises(KilnError, match=r"a/3\.jpg"):
        project.build("photos_train", "photos_val")
    assert tree(project.results / "photos/npz") == before


@pytest.mark.slow
@pytest.mark.parametrize("old", ["train", "val"])
def test_a_mix_that_a_kill_left_is_refused_and_repaired(built, tmp_path, old):
    folder = built.results / "notes/npz" / old
    shutil.copytree(folder, tmp_path / "old")
    reseed(built).build()
    whole = tree(built.results)
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "old", folder)
    for path, split in (("results/notes", "val"), ("results/notes/npz/val", None)):
        with pytest.raises(KilnError, match="come from different builds"):
            datakiln.open(path, split)
    with pytest.raises(KilnError, match="come from different builds"):
        verify(built.results)
    assert f"stale   results/notes/npz/{old}" in built.datakiln("status").output
    built.build("notes_train", "notes_val")
    assert tree(built.results) == whole


def test_a_split_that_is_no_longer_held_out_is_refused(built):
    built.configure(datasets={"notes": notes()}).build("notes_train")
    assert len(built.open("notes")) == 40
    with pytest.raises(KilnError, match="may share samples"):
        built.open("notes", "val")
