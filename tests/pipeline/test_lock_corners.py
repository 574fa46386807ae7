"""Histories in which a sample's key alone does not say where it belongs."""

import shutil
from pathlib import Path

import pytest

from datakiln import KilnError
from datakiln.config import check_config
from tests.pipeline.test_lock import build, sides, write_csv
from tests.tools.samples import notes, write_notes

RECORDS = """
import numpy as np
from PIL import Image

def pixels(k, size=4):
    return np.random.RandomState(k).randint(0, 255, (size, size, 3), "u1")

def records(split, kind, keys):
    for k in keys:
        odd = k > 90
        yield {"id": str(k)} | {
            "longer": {"x": np.full(3 + odd, k)},
            "larger": {"image": pixels(k, 4 + odd)},
            "coloured": {"image": pixels(k) if odd else pixels(k)[..., 0]},
            "listed": {
                "text": f"note {k}",
                "images": [Image.fromarray(pixels(n)) for n in (k // 2, 100 + k)[:: 1 - k % 2 * 2]]
                * (k < 20),
            },
        }[kind]

def total(record):
    return {"total": record["x"].sum()}
"""


def python(kind, keys, **options):
    Path("p.py").write_text(RECORDS)
    args = {"kind": kind, "keys": list(keys)}
    return {"source": "python", "function": "p.py:records", "args": args} | options


@pytest.mark.parametrize(
    ("kind", "method", "more"),
    [
        ("longer", "random", {"steps": [{"map": "p.py:total"}]}),
        ("larger", "hash", {}),
        ("coloured", "random", {}),
    ],
)
def test_an_array_of_another_shape_moves_no_sample(project, kind, method, more):
    options = {"holdout": {"val": 0.4, "method": method}} | more
    build(project, **python(kind, range(30), **options))
    before = sides(project, "id")
    build(project, **python(kind, [97, 98, 99, *range(30)], **options))
    assert before.items() <= sides(project, "id").items()


def test_rows_that_share_one_of_their_images_stay_together(project):
    build(project, **python("listed", range(60), holdout={"val": 0.5}))
    found = sides(project, "id")
    assert all(found[str(k)] == found[str(k + 1)] for k in range(0, 20, 2))
    assert set.union(*(found[str(k)] for k in range(20, 60))) == {"train", "val"}


def test_a_new_column_moves_no_sample_that_a_map_has_changed(project):
    Path("p.py").write_text("def f(r):\n    return {'text': r['text'].upper()}\n")
    options = {"source": "table", "path": "a.csv", "holdout": {"val": 0.4}}
    options["steps"] = [{"map": "p.py:f"}]
    write_csv("a.csv", "text,x", [(f"note {k}", k) for k in range(5, 40)])
    build(project, **options)
    before = sides(project)
    write_csv("a.csv", "text,x,y", [(f"note {k}", k, k / 2) for k in range(40)])
    build(project, **options)
    assert before.items() <= sides(project).items()


def test_a_lock_whose_keys_are_of_other_fields_stops_a_first_build(project):
    options = {"source": "table", "path": "a.csv", "holdout": {"val": 0.4}, "lock": "d.lock"}
    write_csv("a.csv", "x", [(k / 2,) for k in range(20)])
    build(project, **options)
    shutil.rmtree(project.results)
    write_csv("a.csv", "x,y", [(k / 2, k % 3) for k in range(20)])
    with pytest.raises(KilnError, match=r"d\.lock knows samples by x, and they have x\W+(and )?y"):
        build(project, **options)


def test_hash_keeps_its_sizes_when_keys_change_with_one_split_built(project):
    options = {"source": "table", "path": "a.csv", "holdout": {"val": 0.25, "method": "hash"}}
    write_csv("a.csv", "x", [(k / 2,) for k in range(200)])
    build(project, ["train"], **options)
    before = sides(project, "x", ["train"])
    write_csv("a.csv", "x,y", [(k / 2, k % 3) for k in range(200)])
    build(project, **options)
    assert before.items() <= sides(project, "x").items()
    assert len(project.open("d", "val")) == min(50, 200 - len(before))


def test_copies_that_may_be_apart_stay_with_their_groups(project):
    options = notes(keep=["team"], holdout={"val": 0.4, "group_by": "team", "copies": "apart"})
    seen = {}
    for teams in (range(5, 15), range(15), range(7, 15), range(14, -1, -1)):
        rows = [(text, "a", f"t{k}") for k in teams for text in ("thanks", f"note {k}")]
        write_csv("notes.csv", "text,label,team", rows)
        build(project, **options)
        for team, splits in sides(project, "team").items():
            assert len(splits) == 1 and seen.setdefault(team, splits) == splits


def test_deleting_a_copy_that_was_left_out_keeps_the_one_in_train(project):
    options = {"source": "table", "path": "a.csv", "holdout": {"val": 0.5, "group_by": "id"}}
    options["columns"] = {"id": "text", "text": "text"}
    rows = [(f"t{k}", f"note {k}", f"other {k}") for k in range(10)]
    write_csv("a.csv", "id,text,more", rows)
    build(project, **options | {"columns": options["columns"] | {"more": "text"}})
    held, seen = (project.open("d", split)[0]["id"] for split in ("val", "train"))
    # The first of two copies is held out, as an earlier release could leave it.
    twins = [(held, "twin", "x"), (seen, "twin", "y")]
    write_csv("a.csv", "id,text,more", twins + rows)
    build(project, **options | {"columns": options["columns"] | {"more": "text"}})
    assert "1 held-out sample had an exact copy in train" in build(project, **options)
    write_csv("a.csv", "id,text,more", twins[1:] + rows)
    build(project, **options)
    assert sides(project)["twin"] == {"train"}


def test_dedupe_by_chosen_fields_keeps_the_copy_that_has_a_split(project):
    options = {"source": "table", "path": "a.csv", "holdout": {"val": 0.5}, "dedupe": True}
    options["audit"] = {"fields": ["text"]}
    rows = [(f"note {k}", k / 2) for k in range(20)]
    write_csv("a.csv", "text,x", rows)
    build(project, **options)
    before = sides(project)
    write_csv("a.csv", "text,x", [(text, -1) for text, _ in reversed(rows)] + rows)
    build(project, **options)
    assert sides(project) == before


def test_a_holdout_that_returns_keeps_its_splits(project):
    before = {}
    for count, holdout in ((20, {"val": 0.5}), (30, {"val": 0.5}), (30, None)):
        write_notes(Path("notes.csv"), count)
        build(project, ["train", "val"] if holdout else ["train"], **notes(holdout=holdout))
        before = sides(project) if holdout else before
    build(project, **notes(holdout={"val": 0.5}))
    assert sides(project) == before


@pytest.mark.parametrize("locks", [("a.lock", "./a.lock"), (None, "results/a/datakiln.lock")])
def test_two_datasets_cannot_share_a_lock(project, locks):
    datasets = {name: notes(lock=lock) for name, lock in zip("ab", locks, strict=True)}
    with pytest.raises(KilnError, match="is also the lock file of a"):
        check_config({"datasets": datasets})


def test_another_source_of_the_same_file_moves_no_sample(project):
    write_notes(Path("notes.csv"))
    build(project, **notes(holdout={"val": 0.5}))
    before = sides(project)
    build(project, source="table", path="notes.csv", holdout={"val": 0.5})
    assert sides(project) == before
