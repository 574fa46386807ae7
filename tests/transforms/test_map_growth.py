"""A rebuild under a `map` has the bytes of a build from nothing, and spares the calls it can."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from datakiln import KilnError
from datakiln.core.schema import Field
from datakiln.core.user_code.field_types import learn_field
from datakiln.core.user_code.fields import FieldOptions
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
    project.configure(
        datasets={"d": {"source": "text", "path": "t.csv", "steps": steps, "lock": "d.lock"}}
    )
    project.build("d_train")
    calls, rebuilt = Path("calls").read_text().splitlines(), tree(project.results)
    for folder in ("d", ".cache"):
        shutil.rmtree(project.results / folder)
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


@pytest.mark.parametrize("step", ["number", "named"])
def test_a_new_class_maps_no_sample_again(project, step):
    rows = [("a1", "a"), ("c1", "a"), ("a2", "c"), ("c2", "c")]
    rebuild(project, rows, step)
    assert rebuild(project, [*rows, ("b", "b")], step) == ["b"]


def test_adding_or_changing_a_later_step_runs_no_earlier_one_again(project):
    rows = [("w " * (k % 3) + str(k), "ab"[k % 2]) for k in range(100)]
    assert len(rebuild(project, rows, "words")) == 100
    for later in (["half"], ["is_second"], ["half", "kind"], []):
        assert rebuild(project, rows, "words", *later) == []
        if "is_second" in later:
            assert len(project.open("d")) == 50


def test_a_damaged_result_is_made_again(project):
    rows = [(f"text {k}", "a") for k in range(5)]
    rebuild(project, rows, "words")
    for part in project.results.glob(".cache/d/*/steps/*/*.part"):
        part.write_bytes(part.read_bytes().replace(b"\4\0\0\0\0\0\0\0\1", b"\5\0\0\0\0\0\0\0\1"))
    assert len(rebuild(project, rows, "words", "half")) == 5


def test_a_later_step_sees_a_class_that_a_map_named_when_classes_are_numbered_anew(project):
    rows = [("c1", "a"), ("a2", "c"), ("c3", "c"), ("b", "b")]
    rebuild(project, rows[:3], "named", "is_second")
    assert [record["text"] for record in project.open("d")] == ["c1", "c3"]
    Path("d.lock").unlink()
    shutil.rmtree(project.results / "d")
    rebuild(project, rows, "named", "is_second")
    assert [record["text"] for record in project.open("d")] == ["b"]


def test_classes_that_a_map_names_keep_their_numbers(project):
    for texts, names in [(["m", "x"], ["m", "x"]), (["e", "m", "x"], ["m", "x", "e"])]:
        rebuild(project, [(text, "a") for text in texts], "named")
        data = project.open("d")
        assert data.class_names == names
        assert [names[record["label"]] for record in data] == texts


def test_a_kept_number_that_comes_to_mean_another_class_is_an_error(project):
    with pytest.raises(KilnError, match="was the class 'b' and would be 'x'"):
        rebuild(
            project,
            [("1", "b"), ("2", "c")],
            "number",
            fields={"label": {"class_names": ["x", "b"]}},
        )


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


def test_the_same_numbers_in_another_shape_are_mapped_again(project):
    (project.root / "m.py").write_text("def f(r):\n    return {'first': r['x'][0].sum()}\n")
    source = {"source": "python", "function": "s.py:records", "steps": [{"map": "m.py:f"}]}
    project.configure(datasets={"d": source})
    for shape, first in (("2, 3", 3), ("3, -1", 1)):
        code = f"def records(split):\n    yield {{'x': np.arange(6).reshape({shape})}}\n"
        (project.root / "s.py").write_text("import numpy as np\n" + code)
        project.build("d_train")
        assert project.open("d")[0]["first"] == first
