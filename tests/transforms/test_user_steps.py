"""The steps `map` and `filter`."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from PIL import Image

from datakiln import KilnError
from datakiln.config import check_config
from datakiln.config.json_schema import config_schema
from tests.test_docs import blocks
from tests.tools.compare import assert_same
from tests.tools.detection import write
from tests.tools.pictures import picture, save
from tests.tools.project import ROOT

FORMATS = ["npz", "parquet", "tfds", "webdataset"]
HEAD = """import numpy as np
from PIL import Image
def records(split, count=150):
    for n in range(count):
        yield {"n": n, "text": f"w{n}", "label": "ab"[n % 2], "v": np.full(2, n, "float32")}
"""
NUMBERS = {"source": "python", "function": "p.py:records"}
PHOTOS = {"source": "images", "path": "photos", "formats": ["parquet"]}


def built(project, code, *steps, source=NUMBERS, **options):
    (project.root / "p.py").write_text(HEAD + code)
    project.configure(datasets={"d": source | {"steps": list(steps)} | options})
    output = project.build("d_train").output
    return project.open("d", "train"), output


def photos(sizes=(24, 30, 36, 42)):
    return [save(f"photos/c{n % 2}/{n}.jpg", picture(n, size, 40)) for n, size in enumerate(sizes)]


def files_in(project):
    import pyarrow.parquet as pq

    table = pq.read_table(project.results / "d/parquet/train/train-0.parquet").to_pylist()
    return {Path(row["path"]).name: row["image"]["bytes"] for row in table}


ONE = """
def f(r, times):
    open("calls", "a").write(f"{r['n']} ")
    r["v"] += 100
    return {"text": r["text"].upper(), "deep": {"x": r["n"] * times}, "ids": np.arange(r["n"] % 3)}
"""
MANY = """
def f(c, times):
    assert len(c["n"]) <= 7 and c["v"].shape[1:] == (2,)
    open("calls", "a").write("".join(f"{n} " for n in c["n"]))
    c["v"] += 100
    ids = [np.arange(n % 3) for n in c["n"]]
    return {"text": [t.upper() for t in c["text"]], "deep": {"x": c["n"] * times}, "ids": ids}
"""


@pytest.mark.parametrize(("code", "batch"), [(ONE, {}), (MANY, {"batch": 7})], ids=["one", "many"])
def test_a_map_is_called_once_for_each_sample_whatever_the_formats(project, code, batch):
    step = {"map": "p.py:f", "args": {"times": 3}} | batch
    built(project, code, step, formats=FORMATS, shard_size=100)
    expected = [
        {
            "n": np.int64(n),
            "text": f"W{n}",
            "label": np.int64(n % 2),
            "v": np.full(2, n, "float32"),
            "deep/x": np.int64(3 * n),
            "ids": np.arange(n % 3),
        }
        for n in range(150)
    ]
    for name in FORMATS:
        assert_same(list(project.open("d", "train", format=name)), expected)
    assert sorted(map(int, Path("calls").read_text().split())) == list(range(150))


def test_filtered_samples_are_counted_and_listed(project):
    code = "def f(r): return r['n'] % 50 != 7\ndef g(r): return {'m': -r['n']}"
    data, output = built(project, code, {"filter": "p.py:f"}, {"map": "p.py:g"})
    assert [-record["m"] for record in data] == [n for n in range(150) if n % 50 != 7]
    listed = data.manifests[0].to_bytes().decode()
    assert set(re.findall(r"record (\d+) of train", listed)) == {"7", "57", "107"}
    assert re.search(r"\b3\b.*left out", output), output


@pytest.mark.parametrize(
    "step", [{"map": "p.py:f"}, {"map": "p.py:f", "batch": 16}, {"filter": "p.py:g"}]
)
def test_an_exception_names_the_sample_and_the_user_s_frames(project, step):
    code = """
def check(n):
    if np.isin(n, [3, 120]).any(): raise ValueError("odd one")
def f(r):
    check(r["n"])
    return {"m": r["n"]}
def g(r):
    return bool(f(r))
"""
    with pytest.raises(KilnError) as caught:
        built(project, code, step)
    message = str(caught.value)
    assert re.search(r"record 3 of train: p\.py:[fg] raised ValueError: odd one", message)
    assert "record 120 of train" in message
    assert 'p.py, line 10, in f: check(r["n"])' in message
    assert "datakiln/" not in message.partition("log:")[0]
    data, _ = built(project, code, step, on_error="skip")
    assert [record["n"] for record in data] == [n for n in range(150) if n not in (3, 120)]


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        ("{'x': 0.5 if n == 99 else 1}", {}, "record 99 of train: the field x holds int64"),
        ("{'x': [0] * (1 + n // 99)}", {}, r"record 99 of train: the field x .* shape \(2,\)"),
        ("{'x': 1} if n < 99 else {}", {}, "record 99 of train: the field x is absent"),
        ("{'x': 1} if n == 99 else {}", {}, "record 99 of train: the field x is new"),
        ("{'label': 'cd'[n // 99]}", {}, "record 99 .* 'd' is not among its classes"),
        ("{'label': n // 50}", {}, "record 100 .* no class has the number 2"),
        ("{'_x': 1}", {}, "needs another name"),
        ("None", {}, "it returned None"),
        ("r['absent']", {}, "no input could be used. The first: record 0 .*KeyError"),
        ("{'x': [1, 2]}", {"batch": 3}, "the field x has 2 values for 3 samples"),
        ("{'x': 1}", {"batch": 3}, "the field x is no column"),
        ("{'x': 1}", {"fields": {"xx": "int8"}}, "did you mean x"),
    ],
)
def test_a_result_that_breaks_the_schema_is_an_error(project, result, options, message):
    code = f"def f(r):\n n = r['n']\n return {result}"
    with pytest.raises(KilnError, match=message):
        built(project, code, {"map": "p.py:f"} | options, on_error="skip")


@pytest.mark.parametrize("batch", [{}, {"batch": 16}])
def test_a_map_that_fails_for_all_of_the_first_samples_can_skip_them(project, batch):
    code = "def f(r):\n assert np.all(r['n'] >= 70)\n return {'m': r['n']}"
    with pytest.raises(KilnError, match=r"(?s)on_error: skip.*record 0 of train.*AssertionError"):
        built(project, code, {"map": "p.py:f"} | batch)
    data, _ = built(project, code, {"map": "p.py:f"} | batch, on_error="skip")
    assert [record["m"] for record in data] == list(range(70, 150))
    assert len(data.manifests[0].rejected) == 70


@pytest.mark.parametrize(
    "value",
    [
        "big if n else 0.5",
        "[big, 0.5]",
        "[[big], [0.5]]",
        "[2**63 + 1, -1]",
        "2**63 + n if n else -1",
    ],
)
def test_a_whole_number_that_a_float_would_round_is_an_error(project, value):
    code = f"def f(r):\n n, big = int(r['n']), 2**53 + 1\n return {{'x': {value}}}"
    with pytest.raises(KilnError, match=r"the field x .* would round \d+\. .*`float`"):
        built(project, code, {"map": "p.py:f"})


@pytest.mark.parametrize(("big", "fields"), [(2**60, {}), (2**60 + 1, {"x": "float64"})])
def test_a_whole_number_joins_floats_if_it_is_exact_or_they_are_declared(project, big, fields):
    code = f"def f(r): return {{'x': {big} if r['n'] else 0.5}}"
    data, _ = built(project, code, {"map": "p.py:f", "fields": fields})
    assert [data[0]["x"], data[99]["x"]] == [0.5, 2.0**60]


def test_a_batch_s_bad_value_names_its_own_sample(project):
    code = "def f(c): return {'x': [{1} if n == 5 else 0 for n in c['n']]}"
    with pytest.raises(KilnError, match="record 5 of train: the field x is of type set"):
        built(project, code, {"map": "p.py:f", "batch": 16})


def test_a_filter_that_forgets_to_answer_is_an_error(project):
    with pytest.raises(KilnError, match="gave NoneType for record 0 of train"):
        built(project, "def f(r): pass", {"filter": "p.py:f"})


def test_fields_give_what_the_first_results_do_not_show(project):
    code = "def f(r):\n k = r['n'] // 99\n return {'x': [k / 2] * k, 'label': 'cd'[k]}"
    fields = {"x": "float16", "label": {"class_names": ["d", "c"]}}
    data, _ = built(project, code, {"map": "p.py:f", "fields": fields})
    assert [(data[n]["x"].tolist(), data[n]["label"]) for n in (0, 99)] == [([], 1), ([0.5], 0)]
    assert data.schema["x"].dtype == "float16"


@pytest.mark.parametrize("rest", ["{}", "r", "{'label': int(r['label'])}"])
def test_new_classes_for_some_samples_relabel_no_other(project, rest):
    code = f"def f(r): return {{'label': 'xy'[r['n']]}} if r['n'] < 2 else {rest}"

    def classes(names):
        step = {"map": "p.py:f", "fields": {"label": {"class_names": names}}}
        data, _ = built(project, code, step)
        return [data.schema["label"].class_names[data[n]["label"]] for n in range(4)]

    for names in (None, ["x", "y", "a", "b"]):
        with pytest.raises(KilnError, match=r"record 2 .* was the class 'a' and would be 'x'"):
            classes(names)
    assert classes(["a", "b", "x", "y"]) == ["x", "y", "a", "b"]
    assert classes(["c", "d", "x", "y"]) == ["x", "y", "c", "d"]


def test_new_class_numbers_under_the_old_names_get_a_warning(project):
    _, output = built(project, "def f(r): return {'label': 0}", {"map": "p.py:f"})
    assert "gave 75 of 150 samples another class number" in output


@pytest.mark.parametrize(
    ("body", "changed"),
    [
        ("return {'mean': r['image'].mean()}", []),
        ("return r", []),
        ("r['image'][:] = 0; return {}", []),
        ("return {'image': r['image'][::-1]} if len(r['image']) == 30 else {}", [1]),
        ("i = r['image']; i[:] = i[::-1 if len(i) > 30 else 1].copy(); return r", [2, 3]),
        ("return {'image': Image.fromarray(r['image'][::-1])}", [0, 1, 2, 3]),
    ],
)
def test_an_image_that_is_not_replaced_stays_the_very_file(project, body, changed):
    files = photos()
    data, _ = built(project, f"def f(r): {body}", {"map": "p.py:f"}, source=PHOTOS)
    stored, records = files_in(project), {Path(record["path"]).name: record for record in data}
    for number, file in enumerate(files):
        assert (stored[file.name] != file.read_bytes()) == (number in changed)
        pixels = np.asarray(Image.open(file))[:: -1 if number in changed else 1]
        assert np.array_equal(records[file.name]["image"], pixels)


def test_images_get_one_size_only_where_the_results_prove_it(project):
    step, code = {"map": "p.py:f"}, "def f(r): return {'image': r['image'][:20, :10, 0]}"
    photos([24] * 4)
    assert built(project, code, step, source=PHOTOS)[0].schema["image"].shape == (None, None, 1)
    photos()
    shutil.rmtree(project.results)
    assert built(project, code, step, source=PHOTOS)[0].schema["image"].shape == (20, 10, 1)


def test_steps_work_before_and_after_resize(project):
    photos()
    code = """
def mask(r): return {"ids": (r["image"][..., 0] > 127).astype("uint8") * 9}
def shapes(c): return {"seen": [c["image"].shape[1:]] * len(c["image"])}
"""
    steps = [
        {"map": "p.py:mask", "fields": {"ids": "mask"}},
        {"resize": {"size": 16}},
        {"map": "p.py:shapes", "batch": 4},
    ]
    record = built(project, code, *steps, source=PHOTOS)[0][0]
    assert record["seen"].tolist() == [16, 16, 3]
    assert np.unique(record["ids"]).tolist() == [0, 9]


def test_editing_a_step_s_helper_or_input_rebuilds(project):
    code = "import h\nT = int(open('t').read())\ndef f(r): return {'x': h.K + T}"
    digits = {"source": "sklearn", "name": "iris"}
    for helper, table, expected in [(1, 10, 11), (2, 10, 12), (2, 20, 22)]:
        save("h.py", b"K = %d" % helper), save("t", b"%d" % table)
        data, _ = built(project, code, {"map": "p.py:f", "inputs": ["t"]}, source=digits)
        assert {record["x"] for record in data} == {expected}
    assert project.build("d_train").jobs == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"map": "p.py:f", "batch": 4}, None),
        ({"map": {"function": "p.py:f", "batch": 4}}, None),
        ({"args": {"a": 1}, "filter": "a.b:f", "inputs": ["x"]}, None),
        ({"map": "p.py:f", "bach": 4}, r"steps\.0\.bach: did you mean batch"),
        ({"filter": "p.py:f", "batch": 4}, r"steps\.0\.batch: unknown key"),
        ({"map": 3}, r"steps\.0\.map: should be text"),
        ({"map": "p.py:f", "filter": "p.py:g"}, "one step with its options"),
        ({"mapp": "p.py:f", "batch": 4}, "did you mean map"),
    ],
)
def test_the_check_and_the_json_schema_agree_on_an_entry(entry, message):
    config = {"datasets": {"d": NUMBERS | {"steps": [entry]}}}
    validator = jsonschema.Draft202012Validator(json.loads(config_schema()))
    assert validator.is_valid(config) == (message is None)
    if message is None:
        assert len(check_config(config).datasets["d"].transforms) == 1
    else:
        with pytest.raises(KilnError, match=message):
            check_config(config)


def test_the_page_s_recipes_run(project):
    page = ROOT / "docs/python.md"
    for number, size in enumerate([24, 40, 48, 56]):
        split = "train" if number < 3 else "test"
        save(f"raw/{split}/{('owl', 'jay')[number % 2]}_{number}.jpg", picture(number, size, 40))
    (project.root / "examples").symlink_to(ROOT / "examples")
    (project.root / "prep.py").write_text("\n".join(blocks(page, "python")))
    datasets = {}
    for block in blocks(page, "yaml"):
        datasets |= yaml.safe_load(block)["datasets"]
    project.configure(datasets=datasets).build(*(f"{name}_train" for name in datasets))
    birds, shapes = project.open("birds", "train"), project.open("shapes", "train")
    assert [record["path"] for record in birds] == ["jay_1.jpg", "owl_2.jpg"]
    assert birds[0]["colour"].shape == (3,)
    assert 100 < len(shapes) < 300
    assert min(record["area"] for record in shapes) >= 100 / 64**2


FEWER = """
def f(r, names):
    kept = r["objects/label"] > 0
    return {f"objects/{name}": np.asarray(r[f"objects/{name}"])[kept] for name in names}
"""


def test_a_map_that_drops_boxes_has_to_drop_their_flags(project):
    source, step = write("coco", "set"), {"map": "p.py:f", "args": {"names": ["bbox", "label"]}}
    with pytest.raises(KilnError, match="objects/is_crowd has 2 values, and objects/bbox has 1"):
        built(project, FEWER, step, source=source)
    step["args"]["names"].append("is_crowd")
    with pytest.raises(KilnError, match="objects/mask has 2 values, and objects/bbox has 1"):
        built(project, FEWER, step, source=source)
    step["args"]["names"].append("mask")
    record = built(project, FEWER, step, source=source)[0][3]
    assert record["objects/label"].tolist() == [1, 2]
    assert record["objects/is_crowd"].tolist() == [True, False]


def test_a_map_that_moves_boxes_has_to_move_their_masks(project):
    code = """def f(r, masks):
    flipped = {'image': r['image'][::-1], 'objects/bbox': r['objects/bbox'][:, [2, 1, 0, 3]]}
    flipped['objects/bbox'][:, ::2] = 1 - flipped['objects/bbox'][:, ::2]
    return flipped | ({'objects/mask': [m[::-1] for m in r['objects/mask']]} if masks else {})"""
    source, step = write("coco", "set"), {"map": "p.py:f", "args": {"masks": False}}
    with pytest.raises(KilnError, match="objects/mask stays, though image and objects/bbox have"):
        built(project, code, step, source=source)
    record = built(project, code, step | {"args": {"masks": True}}, source=source)[0][1]
    assert record["image"][record["objects/mask"][0][..., 0] == 1].std(axis=0).max() == 0


def test_pixels_that_replace_an_encoded_image_are_not_named_after_its_format(project):
    photos()
    code = "def f(r):\n    return {'image': r['image'][::-1]}"
    steps = {"encode": {"format": "webp"}}, {"map": "p.py:f"}
    data, _ = built(project, code, *steps, source=PHOTOS)
    assert all(file.startswith(b"\x89PNG") for file in files_in(project).values())
    assert "file_format" not in data.schema["image"].meta
