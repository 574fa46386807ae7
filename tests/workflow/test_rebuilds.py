"""What real Snakemake runs again after each kind of event, and what it leaves alone."""

import os
import shutil

import pytest
import yaml

from tests.tools.project import ROOT, Project, tree
from tests.tools.samples import notes, texts, write_notes

pytestmark = pytest.mark.slow

TRAIN, VAL = "notes/train as npz", "notes/val as npz"


def succeed(outcome):
    assert outcome.ok, outcome.output
    return outcome


def test_no_job_runs_when_nothing_that_matters_changed(built):
    before = tree(built.results)
    assert "Nothing to be done" in succeed(built.snakemake()).output

    config = built.root / "config.yaml"
    reordered = yaml.safe_dump(yaml.safe_load(config.read_text()), sort_keys=True)
    assert reordered != config.read_text()
    config.write_text(f"# A comment.\n{reordered}")
    for number, path in enumerate([built.root / "notes.csv", *built.results.rglob("*.*")]):
        os.utime(path, (0, number * 7919 % 100 * 4e7))  # from 1970 to the far future
    assert "Nothing to be done" in succeed(built.snakemake()).output

    shutil.rmtree(built.root / ".snakemake")
    moved = Project(built.root.rename(built.root.with_name("moved")))
    assert "Nothing to be done" in succeed(moved.snakemake()).output
    assert tree(moved.results) == before


def test_resources_rebuild_nothing(built):
    resources = {"threads": 3, "mem_mb": 99_000, "runtime": 5, "jobs": 2}
    options = notes(shard_size=10, holdout={"val": 0.25}, resources=resources)
    assert succeed(built.configure(datasets={"notes": options}).snakemake()).jobs == []


def test_another_dataset_or_format_is_the_only_new_work(built):
    options = notes(shard_size=10, holdout={"val": 0.25}, formats=["npz", "webdataset"])
    outcome = succeed(built.configure(datasets={"notes": options, "more": notes()}).snakemake())
    assert outcome.ran("build_split") == [
        "more/train as npz",
        "notes/train as webdataset",
        "notes/val as webdataset",
    ]
    assert outcome.ran("draw_figure") == ["figures/more.png"]


def test_an_option_changed_and_changed_back_rebuilds_just_what_it_shapes(project):
    write_notes(project.root / "notes.csv")
    write_notes(project.root / "test.csv", word="test")

    def configure(fraction):
        paths = {"train": "notes.csv", "test": "test.csv"}
        options = notes(path=paths, shard_size=10, holdout={"val": fraction})
        return project.configure(datasets={"notes": options, "other": notes()})

    configure(0.25).build()
    first = tree(project.results)
    assert succeed(configure(0.5).snakemake()).ran("build_split") == [TRAIN, VAL]
    assert [len(project.open("notes", split)) for split in ("train", "val")] == [20, 20]
    assert not (project.results / "notes/npz/train/train-2.npz").exists()
    assert succeed(configure(0.25).snakemake()).ran("build_split") == [TRAIN, VAL]
    assert tree(project.results) == first
    shutil.rmtree(project.root / ".snakemake")
    succeed(configure(0.5).snakemake("notes_val"))
    assert [len(project.open("notes", split)) for split in ("train", "val")] == [20, 20]


def test_an_input_edited_behind_an_unchanged_size_and_time_is_rebuilt(built):
    source = built.root / "notes.csv"
    status = source.stat()
    write_notes(source, word="NOTE")
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "input changed" in built.datakiln("status").output
    assert succeed(built.snakemake()).ran("build_split") == [TRAIN, VAL]
    assert all(text.startswith("NOTE") for text in texts(built.open("notes")))


def test_a_comment_rebuilds_nothing_and_a_version_only_its_outputs(project, tmp_path):
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes(formats=["npz", "webdataset"])}).build()
    copy = tmp_path / "copy"
    for name in ("src", "scripts", "envs"):
        shutil.copytree(ROOT / name, copy / name)

    def after_adding(line, pattern):
        for path in (copy / "src/datakiln").glob(pattern):
            path.write_text(f"{path.read_text()}{line}\n")
        return succeed(project.snakemake(env={"PYTHONPATH": str(copy / "src")})).jobs

    assert after_adding("# A comment.", "**/*.py") == []
    assert after_adding("type(FORMAT).version += 1", "formats/webdataset/__init__.py") == [
        "build_split: notes/train as webdataset",
        "describe_config: notes",
        "write_croissant: notes/croissant",
    ]
    raised = after_adding("FIGURES['text'] += 1", "reports/versions.py")
    assert raised == ["draw_figure: figures/notes.png"]


def test_a_deleted_or_truncated_shard_is_rebuilt(built):
    before = tree(built.results)
    (built.results / "notes/npz/train/train-1.npz").unlink()
    os.truncate(built.results / "notes/npz/val/val-0.npz", 100)
    assert succeed(built.snakemake()).ran("build_split") == [TRAIN, VAL]
    assert tree(built.results) == before


@pytest.mark.parametrize("verifier", ["snakemake", "datakiln"])
def test_verify_names_a_flipped_bit_and_the_next_build_mends_it(built, verifier):
    before, verify = tree(built.results), getattr(built, verifier)
    shard = built.results / "notes/npz/train/train-1.npz"
    data = bytearray(shard.read_bytes())
    data[200] ^= 1
    shard.write_bytes(data)
    outcome = verify("verify")
    assert not outcome.ok
    assert "results/notes/npz/train/train-1.npz does not match" in outcome.output
    assert succeed(built.snakemake("notes_train", "notes_val")).ran("build_split") == [TRAIN]
    assert tree(built.results) == before
    assert "intact" in succeed(verify("verify")).output


def test_other_folders_core_counts_and_divisions_give_identical_bytes(tmp_path):
    def build(folder, cores, jobs):
        project = Project(tmp_path / folder)
        write_notes(project.root / "notes.csv", 100)
        options = notes(shard_size=7, holdout={"val": 0.2}, audit=True, resources={"jobs": jobs})
        project.configure(datasets={"notes": options | {"formats": ["webdataset"]}})
        outcome = succeed(project.snakemake("--cores", cores))
        assert len(outcome.ran("write_shards")) == (2 * jobs if jobs > 1 else 0)
        return tree(project.results)

    assert build("one", 1, 1) == build("it's $(another) folder", 4, 3)
