"""`limit`, `exclude`, holdouts by count and by time, and long lists of bad inputs."""

import collections
import re

import pytest

from datakiln import KilnError
from datakiln.config import check_config
from tests.tools.pictures import picture, save
from tests.tools.samples import notes, texts, write_notes


@pytest.fixture
def build(project):
    write_notes(project.root / "notes.csv")
    return lambda **options: project.configure(datasets={"notes": notes(**options)}).build()


def test_limit_is_seeded_stratified_and_said(project, build):
    assert "`limit` keeps 10 of the 40 samples of train" in build(limit=10).output
    kept = project.open("notes")
    assert collections.Counter(int(record["label"]) for record in kept) == {0: 5, 1: 5}
    assert texts(kept) != [f"note number {k}" for k in range(10)]


@pytest.mark.parametrize("options", [{}, {"label": None}])
def test_a_whole_number_is_a_count(project, build, options):
    build(holdout={"test": 7, "val": 0.1}, **options)
    assert [len(project.open("notes", s)) for s in ("train", "val", "test")] == [29, 4, 7]
    with pytest.raises(KilnError, match="all of train's 40 samples"):
        build(holdout={"test": 40})


def test_exclude_takes_row_names_and_its_content_is_in_the_recipe(project, build):
    listed = project.root / "bad.txt"
    listed.write_bytes("notes.csv line 2\r\n\r\nnowhere\r\n".encode("utf-16"))
    assert "lists names that no sample has: nowhere" in build(exclude="bad.txt").output
    assert texts(project.open("notes"))[0] == "note number 1"
    listed.write_text("notes.csv line 3\n")
    project.build()
    assert project.open("notes").manifests[0].rejected == [
        {"input": "notes.csv line 3", "reason": "listed in `exclude`"}
    ]


def test_a_line_for_another_config_is_no_unknown_name(project):
    splits = {"train": {"samples": 4, "length": 3, "seed": 1}}
    tasks = {"source": "clrs", "algorithms": ["bfs", "minimum"], "splits": splits}
    both = {"source": "datasets", "from": ["tasks"], "exclude": "bad.txt"}
    (project.root / "bad.txt").write_text("bfs: tasks: train 1\nbsf: tasks: train 2\n")
    output = project.configure(datasets={"tasks": tasks, "d": both}).build("d_train").output
    assert set(re.findall("no sample has: (.*)", output)) == {"bsf: tasks: train 2"}
    assert [len(project.open("d", config=config)) for config in ("bfs", "minimum")] == [3, 4]


def test_exclude_takes_paths_also_of_bad_files(project):
    for name in "abc":
        save(project.root / f"photos/{name}.png", picture(ord(name)))
    (project.root / "photos/c.png").write_text("no image")
    (project.root / "bad.txt").write_text("a.png\nc.png\n")
    project.configure(datasets={"p": {"source": "images", "path": "photos", "exclude": "bad.txt"}})
    project.build("p_train")
    assert [record["path"] for record in project.open("p")] == ["b.png"]


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"stable": True, "shard_size": 5}, "give `shards`"),
        ({"stable": True, "holdout": {"val": 5}}, "holdout of fractions"),
        ({"holdout": {"val": 5, "method": "hash"}}, "takes fractions"),
        ({"holdout": {"val": 0.1, "sed": 1}}, "did you mean seed"),
        ({"holdout": {"val": 1.5}}, "or a count"),
        ({"holdout": {"val": 0.1, "by": "a", "group_by": "b"}}, "cuts at a time"),
        ({"resources": {"jobs": 1_000_000}}, "1000"),
    ],
)
def test_options_that_cannot_hold_are_refused(project, options, cure):
    with pytest.raises(KilnError, match=cure):
        check_config({"datasets": {"d": notes(**options)}})


def test_many_bad_rows_give_a_few_of_each_cause_and_a_file(project):
    rows = ["text,label", "good,a", *(["no label here"] * 500), *(["too,many,cells"] * 500)]
    (project.root / "notes.csv").write_text("\n".join(rows))
    with pytest.raises(KilnError) as raised:
        project.configure(datasets={"notes": notes()}).build()
    message = str(raised.value)
    assert "too few" in message and "too many" in message and len(message.splitlines()) < 15
    listing = project.root / re.search(r"(\S+) lists them all", message)[1]
    assert len(listing.read_text().splitlines()) == 1000


def test_control_characters_do_not_reach_the_terminal(project):
    save(project.root / "photos/a.png", picture())
    (project.root / "photos/\x1b[2J.png").write_text("no image")
    with pytest.raises(KilnError, match=r"\\x1b\[2J"):
        project.configure(datasets={"p": {"source": "images", "path": "photos"}}).build()


def test_shards_count_only_the_classes_that_they_have(project):
    rows = [f"text {k},class{k // 3}" for k in range(3000)]
    (project.root / "notes.csv").write_text("\n".join(["text,label", *rows]))
    project.configure(datasets={"notes": notes(shard_size=30)}).build("notes_train")
    (manifest,) = project.open("notes").manifests
    assert manifest.class_counts == [3] * 1000 and len(manifest.to_bytes()) < 150_000


@pytest.mark.parametrize("spelling", ["2024-01-{:02}", "{}"])
def test_by_holds_out_the_latest(project, spelling):
    days = [(7 * k) % 30 + 1 for k in range(30)]
    rows = [f"day {day},{'ab'[day % 2]},{spelling.format(day)}" for day in days]
    (project.root / "notes.csv").write_text("\n".join(["text,label,date", *rows]))
    options = notes(keep=["date"], holdout={"test": 3, "val": 0.1, "by": "date"})
    project.configure(datasets={"notes": options}).build("notes_test", "notes_val")
    assert sorted(texts(project.open("notes", "test"))) == ["day 28", "day 29", "day 30"]
    assert sorted(texts(project.open("notes", "val"))) == ["day 25", "day 26", "day 27"]
    (project.root / "notes.csv").write_text("\n".join(["text,label,date", *rows, "x,a,01/02/2024"]))
    with pytest.raises(KilnError, match=r"notes.csv line 32. The first has '01/02/2024'"):
        project.build("notes_test")
    with pytest.raises(KilnError, match=r"add `keep: \[date\]`"):
        project.configure(datasets={"notes": options | {"keep": []}}).build("notes_test")
