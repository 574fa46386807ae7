"""Files are parsed once and in ranges, and filters run before anything counts samples."""

import shutil
from pathlib import Path

import pytest

from datakiln import KilnError
from datakiln.core.parts import PartWriter
from tests.tools.pictures import picture, save
from tests.tools.project import tree
from tests.tools.samples import notes, texts, write_notes

CODE = """
def mark(record):
    print(record["text"], file=open("calls", "a"))
    return {"number": int(record["text"].split()[-1])}
def is_wanted(record): return record["number"] % 4 < 2
"""
STEPS = [{"map": "p.py:mark"}, {"filter": "p.py:is_wanted"}]


@pytest.fixture
def parsed(monkeypatch):
    """The rows of each part that a reader writes."""
    counts, original = [], PartWriter.finish

    def finish(writer, name, facts=None):
        if facts is not None:
            counts.append(writer.rows)
        return original(writer, name, facts)

    monkeypatch.setattr(PartWriter, "finish", finish)
    return counts


def corpus(files):
    Path("data").mkdir(exist_ok=True)
    for number in files:
        write_notes(Path(f"data/{number}.csv"), 10 + number, f"file {number} note")


def test_only_a_new_or_damaged_part_is_parsed(project, parsed):
    corpus(range(3))
    project.configure(datasets={"d": notes(path="data")}).build("d_train")
    corpus([3])
    Path("data/0.csv").rename("data/9.csv")
    project.build("d_train")
    assert parsed == [10, 11, 12, 13]
    for part in project.results.glob(".cache/d/*/parts/*/*.part"):
        part.write_bytes(part.read_bytes().replace(b"file 1 note", b"file X note"))
    Path("data/2.csv").unlink()
    project.build("d_train")
    assert parsed[4:] == [11] and texts(project.open("d"))[0] == "file 1 note number 0"
    assert not any(b"file 2" in part.read_bytes() for part in project.results.rglob("*.part"))


@pytest.mark.slow
def test_jobs_for_ranges_give_the_bytes_of_one_job(project):
    corpus(range(5))
    for k in range(9):
        save(f"photos/{'ab'[k % 2]}/{k}.png", picture(k))
    Path("p.py").write_text(CODE)
    shared, built = {"holdout": {"val": 0.3}, "audit": False}, []
    datasets = {"d": notes(path="data", steps=STEPS), "p": {"source": "images", "path": "photos"}}
    for jobs in (1, 3):
        shutil.rmtree(project.results, ignore_errors=True)
        Path("calls").write_text("")
        more = shared | {"resources": {"jobs": jobs}}
        project.configure(datasets={name: each | more for name, each in datasets.items()})
        outcome = project.snakemake("d_train", "p_train", "--cores", 2)
        assert outcome.ok, outcome.output
        assert len(Path("calls").read_text().splitlines()) == 60
        built.append(tree(project.results))
    assert (len(outcome.ran("scan_part")), len(outcome.ran("filter_rows"))) == (6, 3)
    assert built[0] == built[1]


def test_limit_and_holdout_count_what_a_filter_keeps_and_a_trial_maps_few(project):
    write_notes(Path("notes.csv"), 5000)
    Path("p.py").write_text(CODE)
    for steps, most in ((STEPS[:1], 100), (STEPS, 230)):
        shutil.rmtree(project.results, ignore_errors=True)
        Path("calls").write_text("")
        project.configure(datasets={"d": notes(steps=steps, limit=100, holdout={"val": 20})})
        project.build("d_train", "d_val")
        assert [len(project.open("d", split)) for split in ("train", "val")] == [80, 20]
        assert len(Path("calls").read_text().splitlines()) <= most
    assert all(record["number"] % 4 < 2 for record in project.open("d", ["train", "val"]))


def test_one_line_of_exclude_is_one_sample(project):
    for split in ("train", "test"):
        for k in range(3):
            save(f"{split}/{k}.png", picture(k + len(split) * 10))
    options = {"source": "images", "path": {"train": "train", "test": "test"}, "exclude": "bad.txt"}
    project.configure(datasets={"d": options})
    Path("bad.txt").write_text("0.png\n")
    with pytest.raises(
        KilnError, match=r"0\.png is the name of 2 samples. Write train/0\.png, test/"
    ):
        project.build("d_train")
    Path("bad.txt").write_text("test/0.png\n")
    project.build("d_train", "d_test")
    assert [len(project.open("d", split)) for split in ("train", "test")] == [3, 2]
