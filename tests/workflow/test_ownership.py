"""A build replaces and removes only what it has a record of writing."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from datakiln import KilnError
from datakiln.core.system import store
from tests.tools.project import Project, need, tree
from tests.tools.samples import notes, texts, write_notes

MINE = [
    "notes/npz/train/train-0.npz",
    "notes/audit.json",
    "notes/croissant.json",
    "notes/mlpipeline-ui-metadata.json",
    "figures/notes.png",
    "report.html",
]


def put(project, name):
    path = project.results / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"outputs": "mine", "identifier": "mine"}')
    return path


@pytest.mark.parametrize("name", MINE)
def test_a_user_s_file_in_an_output_s_place_stops_that_output(project, name):
    write_notes(project.root / "notes.csv")
    mine = put(project, name)
    project.configure(datasets={"notes": notes(audit=True, kubeflow=True)})
    for _ in range(2):
        with pytest.raises(KilnError, match=f"results/{name} is in the way"):
            project.build("all", "report")
    assert "mine" in mine.read_text()


def test_a_user_s_files_beside_the_outputs_stay(project):
    write_notes(project.root / "notes.csv")
    mine = [put(project, "notes/npz/train/train-7.npz"), put(project, MINE[3])]
    for size in (20, 30):
        project.configure(datasets={"notes": notes(shard_size=size)}).build()
    assert all(path.exists() for path in mine)


@pytest.mark.parametrize(
    "config",
    [
        {"datasets": {"d": notes(path="results/d/parquet/train/train-0.parquet")}},
        {"datasets": {"d": {"source": "images", "path": "results/d"}}},
        {"output_dir": ".", "datasets": {"d": {"source": "images", "path": "."}}},
    ],
)
def test_an_input_that_the_build_would_write_over_is_refused(project, config):
    with pytest.raises(KilnError, match=r"where its build writes|its own output"):
        project.configure(**config).build()


def test_a_deleted_dataset_is_built_again_over_its_files_outside_its_folder(project):
    project.configure(datasets={"notes": notes(kubeflow="ui/metadata.json")})
    for rows in (40, 60):
        write_notes(project.root / "notes.csv", rows)
        assert project.build().ran("draw_figure") == ["figures/notes.png"]
        shutil.rmtree(project.results / "notes")


def test_kubeflow_s_file_leaves_with_its_option_and_a_user_s_in_its_place_stays(project):
    write_notes(project.root / "notes.csv")
    name = "notes/mlpipeline-ui-metadata.json"
    for option, stays in [(True, True), (False, False), (True, True), (f"ui/{name}", False)]:
        project.configure(datasets={"notes": notes(kubeflow=option)}).build()
        assert (project.results / name).exists() == stays
    mine = put(project, name)  # the file in ui/ has a record of the same name
    for word in ("new", "newer"):
        write_notes(project.root / "notes.csv", word=word)
        project.build()
    assert "mine" in mine.read_text()


def test_a_second_project_leaves_the_first_one_s_dataset_alone(built, tmp_path):
    before, second = tree(built.results), Project(tmp_path / "second")
    write_notes(second.root / "notes.csv", word="other")
    second.configure(output_dir=str(built.results), datasets={"notes": notes()})
    with pytest.raises(KilnError, match=f"is built by the project in {built.root}"):
        second.build()
    assert tree(built.results) == before


@pytest.mark.parametrize("linked", ["notes/npz", "notes/npz/train"])
def test_a_folder_that_links_to_another_disk_is_rebuilt_there(built, linked):
    need(os.stat("/dev/shm").st_dev != os.stat(built.root).st_dev, "needs /dev/shm as another disk")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        link, there = built.results / linked, Path(disk, "there")
        store.shutil.move(link, there)
        link.symlink_to(there)
        write_notes(built.root / "notes.csv", word="new")
        built.build()
        assert link.is_symlink() and texts(built.open("notes"))[0].startswith("new")
        assert not list(Path(disk).rglob(".*"))


def test_a_folder_in_a_container_s_lower_layer_is_rebuilt(built, monkeypatch):
    rename, lower = os.rename, os.path.realpath(built.results / "notes/npz/train")

    def overlay(source, target):
        if str(source) == lower:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(store, "_exchange", lambda *_: False)
    monkeypatch.setattr(os, "rename", overlay)
    write_notes(built.root / "notes.csv", word="new")
    built.build()
    assert texts(built.open("notes"))[0].startswith("new")
