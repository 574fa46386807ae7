"""A rebuild under a `map` has the bytes of a build from nothing, and spares the calls it can."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datakiln import KilnError
from datakiln.core.schema import Field
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.learning import learn_field
from datakiln.core.user_code.sketches import sketch, stand_in
from datakiln.core.user_code.values import plain
from tests.tools.pictures import picture, save
from tests.tools.project import tree

CODE = """
def noted(r): print(r["text"], file=open("calls", "a"))
def words(r): return noted(r) or {"sizes": [len(word) for word in r["text"].split()]}
def number(r): return noted(r) or {"seen": r["label"]}
def named(r): return noted(r) or {"label": r["text"][0]}
def last(r): return {"label": 2}
def half(r): return {"x": len(r["text"]) / 2 if len(r["text"]) % 2 else 1}
def kind(r): return {"kind": str(r["x"].dtype)}
def hidden(r): return {"seen": r["label"], "label": 0}
def is_second(r): return r["label"] == 1
"""


def rebuild(project, rows, *steps, **options):
    """Build from these texts and classes. Gives the texts for which a function was called."""
    Path("p.py").write_text(CODE)
    Path("calls").write_text("")
    Path("t.csv").write_text("".join(f"{a},{b}\n" for a, b in [("text", "label"), *rows]))
    steps = [{"filter" if step.startswith("is_") else "map": f"p.py:{step}"} for step in steps]
    steps[0] |= options
    project.configure(datasets={"d": {"source": "text", "path": "t.csv", "steps": steps}})
    project.build("d_train")
    calls, rebuilt = Path("calls").read_text().splitlines(), tree(project.results)
    shutil.rmtree(project.results / "d")
    project.build("d_train")
    assert tree(project.results) == rebuilt
    return sorted(calls)


def test_the_schema_follows_the_first_rows_as_they_come_and_go(project):
    rows = [(f"w {k}", "a") for k in range(5)]
    for head, shape in [([], (2,)), ([("one", "a")], (None,)), ([], (2,))]:
        assert rebuild(project, head + rows, "words") == [text for text, _ in head + rows]
        assert project.open("d").schema["sizes"].shape == shape


def test_new_first_rows_call_the_function_for_no_old_one(project):
    rows = [("w " * (k % 3) + str(k), "a") for k in range(70)]
    rebuild(project, rows, "words")
    assert rebuild(project, [("new", "a"), *rows], "words") == ["new"]


def test_a_later_map_learns_again_when_an_earlier_one_s_field_changes(project):
    for texts, dtype in [(["ab"], "int64"), (["ab", "abc"], "float64"), (["ab"], "int64")]:
        rebuild(project, [(text, "a") for text in texts], "half", "kind")
        assert project.open("d")[0]["kind"] == dtype


@pytest.mark.parametrize(
    ("step", "again"), [("number", ["a2", "c2"]), ("named", ["a2", "c1", "c2"])]
)
def test_a_new_class_maps_only_the_samples_that_it_renumbers(project, step, again):
    rows = [("a1", "a"), ("c1", "a"), ("a2", "c"), ("c2", "c")]
    rebuild(project, rows, step)
    assert rebuild(project, [*rows, ("z", "z")], step) == ["z"]
    assert rebuild(project, [*rows, ("b", "b")], step) == sorted([*again, "b"])


@pytest.mark.parametrize("later", ["hidden", "is_second"])
def test_a_later_step_sees_the_new_number_of_a_class_that_a_map_named(project, later):
    rows = [("c1", "a"), ("d1", "a"), ("c2", "c"), ("a2", "d"), ("b", "b")]
    for some in (rows[:4], rows, rows[:4]):
        rebuild(project, some, "named", later)
    assert len(project.open("d")) == (4 if later == "hidden" else 2)


def test_a_class_number_that_has_gone_is_an_error_in_a_rebuild_too(project):
    rows = [(name, name) for name in "abc"]
    rebuild(project, rows, "last")
    with pytest.raises(KilnError, match="no class has the number 2"):
        rebuild(project, rows[:2], "last")


def test_a_kept_number_that_comes_to_mean_another_class_is_an_error_in_a_rebuild_too(project):
    fields = {"label": {"class_names": ["x", "b"]}}
    rebuild(project, [("1", "a"), ("2", "b")], "number", fields=fields)
    Path("t.csv").write_text("text,label\n1,b\n2,c\n")
    with pytest.raises(KilnError, match="was the class 'b' and would be 'x'"):
        project.build("d_train")


def test_sketches_show_the_field_that_their_values_show(project):
    modes = ["1", "L", "P", "LA", "RGB", "RGBA", "I;16", "I", "F"]
    arrays = [np.ones(s, d) for s in [(0,), (4,), (2, 4), (3, 2, 3)] for d in ["u1", "f4", "?"]]
    groups = [
        [Image.new(mode, (3, 2)) for mode in modes],
        [*arrays, [], None],
        [1, 0.5, True, np.float16(1), None],
        ["a", "b", "10", None],
        [save("a.png", picture(0)), Path("a.png").read_bytes(), "a.png", b"junk"],
    ]
    befores = [None, Field("image", "uint8", (None, None, 1), role="mask")]
    befores.append(Field("label", "int64", class_names=("a", "b")))
    draw = random.Random(0)
    for _ in range(600):
        group, name = draw.choice(groups), draw.choice(["x", "image", "label"])
        values = [draw.choices(group, k=draw.randrange(3)) for _ in range(3)]
        values = [plain(each) for each in draw.choice([values, draw.choices(group, k=3)])]
        given = FieldOptions(kind=draw.choice([None, None, "mask", "image", "labels"]))
        before = draw.choice(befores)
        stand_ins = [stand_in(sketch(name, value, given, before)) for value in values]
        if any(value is not None and type(value) is not list for value in values) or given.kind:
            field = learn_field(name, values, given, "derived", before)
            assert learn_field(name, stand_ins, given, "derived", before) == field
