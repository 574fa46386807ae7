import itertools
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from datakiln.core.errors import KilnError
from tests.tools.chats import TOKENIZER, build, tokenizer, unpacked, write_lines
from tests.tools.every_step import die_at
from tests.tools.project import Project, tree

CODE = """
import os

def lines(record):
    with open(os.environ["CALLS"], "a") as log:
        log.write("x")
    for number, line in enumerate(record["text"].splitlines()):
        if line == "boom":
            raise ValueError(line)
        if line != "nothing":
            yield {"text": line, "number": number}

def words(record):
    return [{"word": word} for word in record["text"].split()]

def shout(record):
    return {"loud": record["text"].upper()}

def tiles(record):
    for top in (0, 8):
        yield {"image": record["image"][top : top + 8, :8], "top": top}

def with_tiles(record):
    return [record | {"tile": record["image"][top : top + 8]} for top in (0, 8)]

def wrong(record):
    return {"text": "one"}
"""
TEXT = {"source": "text", "path": "in", "steps": [{"flat_map": "prep.py:lines"}]}


@pytest.fixture(autouse=True)
def calls(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("log") / "calls"
    monkeypatch.setenv("CALLS", str(path))
    return path


def prepare(project, texts=None, name="a"):
    (project.root / "prep.py").write_text(CODE)
    texts = texts or ["\n".join(f"{name}{n} line{k}" for k in range(1 + n % 4)) for n in range(20)]
    rows = [{"text": text, "label": "xy"[n % 2]} for n, text in enumerate(texts)]
    write_lines(project.root / f"in/{name}.jsonl", rows)
    return texts


def test_pieces_keep_their_samples_fields_and_split(project):
    texts = prepare(project)
    build(project, data=TEXT | {"holdout": {"val": 0.3}, "shard_size": 7})
    train, val = (list(project.open("data", split)) for split in ("train", "val"))
    found = sorted((r["text"], r["number"], r["label"]) for r in train + val)
    lines = [(line, k, n % 2) for n, t in enumerate(texts) for k, line in enumerate(t.splitlines())]
    assert found == sorted(lines)
    in_train, in_val = ({record["text"].split()[0] for record in each} for each in (train, val))
    assert (len(in_train), len(in_val)) == (14, 6)
    assert project.open("data", "train").manifests[0].shards[0].samples == 7


@pytest.mark.slow
def test_steps_follow_and_nothing_is_divided_twice(tmp_path, calls):
    steps = [
        *TEXT["steps"],
        {"map": "prep.py:shout"},
        {"flat_map": "prep.py:words"},
        {"select": ["word", "loud"]},
    ]
    grown, fresh = Project(tmp_path / "grown"), Project(tmp_path / "fresh")
    prepare(grown)
    build(grown, data=TEXT | {"steps": steps})
    prepare(grown, ["b c\nd"], "b")
    build(grown, data=TEXT | {"steps": steps})
    assert len(calls.read_text()) == 21
    last = [{"word": "b", "loud": "B C"}, {"word": "c", "loud": "B C"}, {"word": "d", "loud": "D"}]
    assert list(grown.open("data"))[-3:] == last
    prepare(fresh), prepare(fresh, ["b c\nd"], "b")
    build(fresh, data=TEXT | {"steps": steps, "resources": {"jobs": 3}})
    assert tree(fresh.results / "data/npz") == tree(grown.results / "data/npz")


def test_pieces_are_deduped_and_packed(project):
    prepare(project, ["one\nfooter", "two\nfooter", "nothing"])
    options = {"dedupe": True, "tokenize": {"tokenizer": TOKENIZER}, "pack": {"length": 99}}
    build(project, data=TEXT | options | {"label": "none", "resources": {"jobs": 2}})
    data = project.open("data")
    assert list(map(tokenizer().decode, unpacked(data))) == ["one", "footer", "two"]
    assert {entry["input"]: entry["reason"] for entry in data.manifests[0].rejected} == {
        "a.jsonl line 2": "a piece of it: an exact copy of a.jsonl line 1",
        "a.jsonl line 3": "prep.py:lines gave no pieces",
    }


def test_a_sample_that_fails_gives_no_piece(project):
    prepare(project, ["one", "two\nboom"])
    with pytest.raises(KilnError, match=r"a\.jsonl line 2: prep\.py:lines raised ValueError"):
        build(project, data=TEXT)
    build(project, data=TEXT | {"on_error": "skip"})
    assert [record["text"] for record in project.open("data")] == ["one"]
    with pytest.raises(KilnError, match="Yield a dict for each piece"):
        build(project, data=TEXT | {"steps": [{"flat_map": "prep.py:wrong"}]})
    with pytest.raises(KilnError, match="no field 'txet': did you mean text"):
        build(project, data=TEXT | {"steps": [{"select": "txet"}]})


def test_the_tiles_of_a_slide_stay_in_its_split(project):
    prepare(project)
    slides = np.random.default_rng(0).integers(0, 256, (8, 16, 12, 3), np.uint8)
    (project.root / "slides/a").mkdir(parents=True)
    for number, slide in enumerate(slides):
        Image.fromarray(slide).save(project.root / f"slides/a/{number}.png")
    options = {"source": "images", "path": "slides", "labels": "folders", "holdout": {"val": 0.25}}
    build(project, data=options | {"steps": [{"flat_map": "prep.py:tiles"}], "resize": {"size": 8}})
    for split, count in (("train", 6), ("val", 2)):
        records = list(project.open("data", split))
        assert (len(records), len({record["path"] for record in records})) == (2 * count, count)
        for record in records:
            slide, top = slides[int(record["path"][2])], record["top"]
            np.testing.assert_array_equal(record["image"], slide[top : top + 8, :8])
    build(project, data=options | {"steps": [{"flat_map": "prep.py:with_tiles"}], "dedupe": True})
    assert len(project.open("data", "train")) == 12


@pytest.mark.slow
def test_a_build_that_is_killed_anywhere_loses_nothing(tmp_path):
    options = TEXT | {"tokenize": {"tokenizer": TOKENIZER}, "pack": {"length": 32}}
    before, undisturbed = Project(tmp_path / "before"), Project(tmp_path / "undisturbed")
    for each in (before, undisturbed):
        prepare(each)
        build(each, data=options)
        prepare(each, name="b")
    build(undisturbed, data=options)
    sizes = {len(each.open("data")) for each in (before, undisturbed)}
    for step in itertools.count(0, 7):
        killed = Project(shutil.copytree(before.root, tmp_path / str(step)))
        if not (child := os.fork()):
            try:
                die_at(step)
                build(killed, data=options)
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 9)
        assert len(list(killed.open("data"))) in sizes
        build(killed, data=options)
        assert tree(killed.results / "data/npz") == tree(undisturbed.results / "data/npz")
        if status == 0:
            break
    assert step > 21


def test_a_later_dataset_does_not_deal_the_pieces_of_a_sample_apart(project):
    write_lines(project.root / "a.jsonl", [{"text": f"a{n} b{n} c{n}"} for n in range(20)])
    (project.root / "words.py").write_text(
        "def words(record):\n"
        "    return [{'text': w, 'doc_id': w[1:]} for w in record['text'].split()]\n"
    )
    steps = [{"flat_map": "words.py:words"}]
    others = {
        "first": {"source": "text", "path": "a.jsonl", "label": "none", "steps": steps},
        "second": {"source": "datasets", "from": "first"},
    }
    data = {"source": "datasets", "from": "second"}
    with pytest.raises(KilnError, match="pieces of one sample on both sides"):
        build(project, **others, data=data | {"holdout": {"val": 0.3}})
    build(project, **others, data=data | {"holdout": {"val": 0.3, "group_by": "doc_id"}})
    train, val = ({r["doc_id"] for r in project.open("data", s)} for s in ("train", "val"))
    assert (len(train), len(val), train & val) == (14, 6, set())
