"""No sample changes split and no class its number, and nothing leaks under default settings."""

import json
import random
import shutil
from pathlib import Path

import pytest
from sklearn.model_selection import train_test_split

from datakiln import KilnError
from datakiln.config import check_config
from tests.tools.pictures import picture, save
from tests.tools.project import ROOT, Project, tree
from tests.tools.samples import notes, texts, write_notes

SPLITS = ("train", "val", "test")


def write_csv(path, header, rows):
    Path(path).write_text("".join(f"{','.join(map(str, row))}\n" for row in [[header], *rows]))


def build(project, splits=("train", "val"), **options):
    project.configure(datasets={"d": {"audit": False} | options})
    return project.build(*(f"d_{split}" for split in splits)).output


def sides(project, field="text", splits=("train", "val"), name="d"):
    """Each value's splits."""
    found = {}
    for split in splits:
        for record in project.open(name, split):
            found.setdefault(record[field], set()).add(split)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "holdout", "more"),
    [
        (0, {}, {}),
        (1, {}, {"dedupe": True, "formats": ["parquet", "webdataset"]}),
        (2, {"group_by": "team"}, {}),
        (3, {"method": "hash"}, {"shuffle": True}),
        (4, {}, {"stable": True, "shards": 2}),
    ],
)
def test_any_history_moves_no_sample_and_the_lock_gives_the_same_bytes(
    project, tmp_path, seed, holdout, more
):
    draw, seen, numbers = random.Random(seed), {}, {}
    rows = {k: [f"note {k}", k % 50, "cd"[k % 2], f"team{k // 3}"] for k in range(90)}
    present, age = set(range(60)), "int64"
    for step in range(7):
        present ^= set(draw.sample(sorted(rows), 12))
        if step == 2:
            age = "float64"
        if step == 4:
            age = "text"
        odd = {2: "", 3: 0.5, 4: "unknown"}.get(step, 1)
        rows[100 + step] = [f"odd {step}", odd, "abz"[step % 3], f"odd{step}"]
        present.add(100 + step)
        lines = [rows[k] for k in [*present, *draw.sample(sorted(present), 3)]]
        draw.shuffle(lines)
        for number in range(2):
            write_csv(f"{number}.csv", "text,age,label,team", lines[number::2])
        columns = {"text": "text", "age": age, "label": "label", "team": "text"}
        options = {"source": "table", "path": "*.csv", "columns": columns, "lock": "d.lock"}
        options |= {"holdout": {"val": 0.2, "test": 0.2} | holdout} | more
        anew = Project(tmp_path / f"anew{step}")
        for path in Path().glob("[!.]*.*"):
            shutil.copy(path, anew.root)
        if step % 2:  # the lock from before this build, or the one after it
            build(anew, SPLITS, **options)
        build(project, SPLITS, **options)
        if not step % 2:
            shutil.copy("d.lock", anew.root)
            build(anew, SPLITS, **options)
        assert tree(anew.results) == tree(project.results)
        assert (anew.root / "d.lock").read_bytes() == Path("d.lock").read_bytes()
        now = sides(project, splits=SPLITS)
        assert now.keys() == {rows[k][0] for k in present}
        for text, splits in now.items():
            assert seen.setdefault(text, splits) == splits and len(splits) == 1
        data = project.open("d", list(SPLITS))
        labels = {text: label for text, _, label, _ in lines}
        assert all(data.class_names[record["label"]] == labels[record["text"]] for record in data)
        assert all(numbers.setdefault(name, k) == k for k, name in enumerate(data.class_names))
        if "group_by" in holdout:
            assert all(len(each) == 1 for each in sides(project, "team", SPLITS).values())


def test_a_first_build_is_scikit_learn_s_and_growth_keeps_the_fraction(project):
    write_notes(Path("notes.csv"))
    build(project, **notes(holdout={"val": 0.25}))
    everyone = [f"note number {k}" for k in range(40)]
    expected = train_test_split(everyone, test_size=0.25, stratify=[0, 1] * 20, random_state=0)
    assert [texts(project.open("d", split)) for split in ("train", "val")] == expected
    write_notes(Path("notes.csv"), 80)
    build(project, **notes(holdout={"val": 0.25}))
    val = project.open("d", "val")
    assert val.manifests[0].class_counts == [10, 10]
    assert [text for text in texts(val) if text in everyone] == expected[1] != texts(val)[:10]


@pytest.mark.parametrize("change", ["added", "dropped", "renamed", "narrowed", "lock deleted"])
@pytest.mark.parametrize("method", ["random", "hash"])
def test_a_change_of_columns_or_a_lost_lock_moves_no_sample(project, change, method):
    rows = [(f"note {k}", k / 7, k % 5) for k in range(60)]
    options = {"source": "table", "path": "a.csv", "holdout": {"val": 0.3, "method": method}}
    columns = {"text": "text", "x": "float64", "y": "int64"}
    write_csv("a.csv", "text,x,y", rows[10:])
    build(project, **options, columns={name: columns[name] for name in ("text", "x")})
    before = sides(project)
    write_csv("a.csv", "text,x,y", rows)
    if change == "lock deleted":
        (project.results / "d/datakiln.lock").unlink()
    if change != "added":
        del columns["y"]
    if change in ("dropped", "renamed"):
        del columns["x"]
    columns |= {
        "renamed": {"a": {"from": "x", "kind": "float64"}},
        "narrowed": {"x": "float32"},
    }.get(change, {})
    build(project, **options, columns=columns)
    assert before.items() <= sides(project).items()


def test_an_edited_photo_keeps_its_split(project):
    options = {"source": "images", "path": "photos", "holdout": {"val": 0.5}}
    found = []
    for edit in (0, 100):
        for k in range(12):
            save(f"photos/{k}.png", picture(k + edit))
        build(project, **options)
        found.append(sides(project, "path"))
    assert found[0] == found[1]


@pytest.mark.slow
def test_a_lock_from_git_rebuilds_and_clean_forgets_only_the_default_one(project):
    write_notes(Path("notes.csv"), 20)
    options = notes(holdout={"val": 0.3}, lock="locks/d.lock")
    build(project, **options)
    write_notes(Path("notes.csv"), 40)
    build(project, **options)
    grown, lock = sides(project), Path("locks/d.lock").read_bytes()
    assert "locks/d.lock stays" in project.datakiln("clean", "d").output
    assert not (project.results / ".cache").exists()
    Path("locks/d.lock").unlink()
    build(project, **options)
    assert sides(project) != grown
    Path("locks/d.lock").write_bytes(lock.replace(b"\n", b"\r\n"))
    build(project, **options)
    assert sides(project) == grown and not project.build("d_train", "d_val").jobs
    Path("locks/d.lock").write_bytes(lock + b"<<<<<<< HEAD\n")
    with pytest.raises(KilnError, match="merge conflict"):
        build(project, **options)
    with pytest.raises(KilnError, match=r"notes\.csv is no lock file"):
        build(project, **options | {"lock": "notes.csv"})


def test_a_build_that_fails_decides_nothing(project):
    write_notes(Path("notes.csv"), 100)
    Path("p.py").write_text("def f(r):\n    return {'x': 1 / (r['text'][-2:] != '99')}\n")
    with pytest.raises(KilnError, match="ZeroDivisionError"):
        build(project, ["train"], **notes(steps=[{"map": "p.py:f"}]))
    assert not (project.results / "d/datakiln.lock").exists()


def test_splits_agree_on_classes_when_only_one_is_asked_for(project):
    write_csv("a.csv", "text,label", [("one", "x"), ("two", "y")])
    write_csv("b.csv", "text,label", [("three", "y")])
    options = notes(path={"train": "a.csv", "test": "b.csv"})
    build(project, ["train", "test"], **options)
    build(project, ["train"], **options, class_names=["y", "x"])
    test = project.open("d", "test")
    assert (test.class_names, test[0]["label"]) == (["y", "x"], 0)


def test_copies_stay_on_one_side_unless_they_may_be_apart(project):
    write_csv("notes.csv", "text,label", [(f"note {k % 30}", k % 2) for k in range(90)])
    build(project, **notes(holdout={"val": 0.2}))
    assert all(len(each) == 1 for each in sides(project).values())
    assert project.open("d", "val").manifests[0].class_counts == [9, 9]
    shutil.rmtree(project.results)
    build(project, **notes(holdout={"val": 0.2, "copies": "apart"}))
    assert any(len(each) == 2 for each in sides(project).values())
    build(project, **notes(holdout={"val": 0.2}))
    assert all(len(each) == 1 for each in sides(project).values())


@pytest.mark.parametrize("method", ["random", "hash"])
def test_rows_that_share_a_photo_stay_on_one_side_as_they_grow(project, method):
    Path("p.py").write_text(
        "import numpy as np\n"
        "def records(split, count):\n"
        "    for k in range(count):\n"
        "        yield {'image': np.full((4, 4, 3), k % 20, 'u1'), 'text': str(k), 'of': k % 20}\n"
    )
    for count in (40, 100):
        options = {"source": "python", "function": "p.py:records", "args": {"count": count}}
        build(project, **options, holdout={"val": 0.3, "method": method})
        assert all(len(each) == 1 for each in sides(project, "of").values())


def test_copies_that_make_the_fractions_impossible_stop_the_build(project):
    write_csv("notes.csv", "text,label", [(f"note {k % 2}", k % 2) for k in range(100)])
    with pytest.raises(KilnError, match=r"50 of the 100 samples.*`copies: apart`"):
        build(project, **notes(holdout={"val": 0.1}))


def test_a_new_sample_that_is_tied_to_two_splits_is_a_bad_input(project):
    write_notes(Path("notes.csv"))
    options = notes(holdout={"val": 0.3, "group_by": "author"}, keep=["author"])
    build(project, **options)
    held, seen = project.open("d", "val")[0], project.open("d", "train")[0]
    with Path("notes.csv").open("a") as file:
        print(held["text"], "a", seen["author"], sep=",", file=file)
    with pytest.raises(KilnError, match="line 42: it is a copy of samples in different"):
        build(project, **options)
    build(project, **options, on_error="skip")
    assert len(project.open("d", ["train", "val"])) == 40


def test_equal_dates_stay_on_one_side_and_copies_across_the_cut_stop(project):
    rows = [(f"note {k}", k % 2, f"2024-05-{10 + k // 10}") for k in range(100)]
    write_csv("notes.csv", "text,label,date", rows)
    options = notes(keep=["date"], holdout={"val": 0.27, "by": "date"})
    build(project, **options)
    assert set(sides(project, "date", ["val"])) == {"2024-05-17", "2024-05-18", "2024-05-19"}
    write_csv("notes.csv", "text,label,date", [*rows, ("note 0", 0, "2024-05-19")])
    with pytest.raises(KilnError, match=r"line 2, notes\.csv line 102 are copies"):
        build(project, **options)


@pytest.mark.parametrize("latest", ["2025", "20250131"])
def test_a_number_among_dates_is_not_taken_for_the_earliest(project, latest):
    rows = [(f"note {k}", k % 2, f"2024-05-{10 + k}") for k in range(10)]
    write_csv("notes.csv", "text,label,date", [*rows, ("last", 0, latest)])
    with pytest.raises(KilnError, match=rf"mixes numbers, such as '{latest}' in notes.csv line 12"):
        build(project, **notes(keep=["date"], holdout={"val": 0.3, "by": "date"}))


def test_dedupe_keeps_one_of_each_label_and_texts_that_only_look_equal(project):
    rows = [("one", "x"), ("one", "y"), ("one", "y"), ("1.10", "x"), ("1.1", "x"), ("1.1", "x")]
    write_csv("notes.csv", "text,label", rows)
    output = build(project, ["train"], **notes(dedupe=True))
    assert texts(project.open("d")) == ["one", "one", "1.10", "1.1"]
    assert "notes.csv line 3 and notes.csv line 2" in output
    assert (
        project.open("d").manifests[0].rejected[0]["reason"] == "an exact copy of notes.csv line 3"
    )


@pytest.mark.parametrize("key", ["folds", "k_fold", "n_splits", "cv", "random_state", "test_size"])
def test_other_libraries_options_are_no_splits(key):
    with pytest.raises(KilnError, match=r"would be a split of 5|write \{test: 5\}"):
        check_config({"datasets": {"d": notes(holdout={"val": 0.2, key: 5})}})


def test_splits_of_the_last_release_keep_their_members_while_the_data_grows(project):
    shutil.copytree(ROOT / "tests/fixtures/upgrade-2", project.root, dirs_exist_ok=True)
    names = list(json.loads(Path("config.yaml").read_text())["datasets"])
    before = {name: sides(project, "name", name=name) for name in names}
    assert sum(len(each) == 2 for each in sides(project, "text", name="copies").values()) > 2
    header, *rows = Path("rows.csv").read_bytes().splitlines(keepends=True)
    new = [b"%d,first %d,0.%d,0,t%d,2024-01-01,n%d\n" % ((k + 100,) * 5) for k in range(7)]
    Path("rows.csv").write_bytes(b"".join([header, *new, *rows]))
    output = project.build(*(f"{name}_train" for name in names)).output
    for name in names:
        now = sides(project, "name", name=name)
        moved = {key for key, splits in before[name].items() if now[key] != splits}
        if name == "copies":
            assert f"{len(moved)} held-out samples had an exact copy in train" in output
            assert all(now[key] == {"train"} for key in moved)
            assert all(len(each) == 1 for each in sides(project, "text", name=name).values())
        else:
            assert not moved
    assert "changed in" not in output
    assert project.open("random").class_names == ["a", "b", "0"]
