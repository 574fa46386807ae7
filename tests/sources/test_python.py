import io
import runpy
import textwrap

import numpy as np
import pytest
from PIL import Image

from datakiln import KilnError
from tests.tools.compare import assert_same
from tests.tools.pictures import picture, save

FORMATS = ["npz", "parquet", "tfds", "webdataset"]
HEAD = "import numpy as np\nfrom PIL import Image\nfrom pathlib import Path\n"


def built(project, body, **options):
    code = f"{HEAD}def records(split, **args):\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    (project.root / "prep.py").write_text(code)
    dataset = {"source": "python", "function": "prep.py:records"} | options
    project.configure(datasets={"d": dataset})
    project.build(*(f"d_{split}" for split in options.get("splits", ["train"])))
    return project.open("d", "train")


def test_every_kind_of_value_comes_back_from_every_format(project):
    body = """
    buffer = np.zeros(3, "float16")
    for n in range(4):
        buffer += 1
        pixels = np.arange((n + 1) * 6, dtype="uint8").reshape(-1, 2, 3)
        yield {
            "reused": buffer, "flag": n > 1, "count": n, "ratio": n / 2 if n else 0,
            "text": "é" * n, "raw": bytes(n), "words": ["w"] * n, "ids": list(range(n)),
            "ragged": [[1] * (k + 1) for k in range(n)], "deep": {"grid": np.eye(2) * n},
            "photo": Image.fromarray(pixels), "frames": [Image.fromarray(pixels)] * n,
            "wide": Image.fromarray(pixels[..., 0].astype("uint16") * 300),
        }
    """
    built(project, body, formats=FORMATS)
    expected = []
    for n, record in enumerate(runpy.run_path("prep.py")["records"]("train")):
        pixels = np.asarray(record["photo"])
        expected.append(
            {
                "reused": np.full(3, n + 1, "float16"),
                "flag": np.bool_(n > 1),
                "count": np.int64(n),
                "ratio": np.float64(n / 2),
                **{name: record[name] for name in ("text", "raw", "words")},
                "ids": np.arange(n),
                "ragged": [np.array(row) for row in record["ragged"]],
                "deep/grid": np.eye(2) * n,
                "photo": pixels,
                "frames": [pixels] * n,
                "wide": np.asarray(record["wide"])[..., None],
            }
        )
    for name in FORMATS:
        assert_same(list(project.open("d", "train", format=name)), expected)


def test_texts_become_classes_across_splits_and_numbers_keep_their_values(project):
    body = """
    for n, name in enumerate(["pear", "fig"] if split == "train" else ["apple", None]):
        yield {"label": name, "tags": ["y", "x"][:n + 1], "grade": 3 - n, "side": "rl"[n]}
    yield {"tags": [], "grade": -1, "side": 1}
    """
    fields = {"tags": "labels", "grade": "label", "side": {"class_names": ["r", "l"]}}
    train = built(project, body, splits=["train", "test"], fields=fields)
    names = {name: field.class_names for name, field in train.schema.items()}
    assert names["label"] == ("apple", "fig", "pear")
    assert (names["tags"], names["grade"]) == (("x", "y"), ("0", "1", "2", "3"))
    found = {name: [record[name].tolist() for record in train] for name in names}
    assert found == {
        "label": [2, 1, -1],
        "tags": [[1], [1, 0], []],
        "grade": [3, 2, -1],
        "side": [0, 1, 1],
    }
    assert [record["label"] for record in project.open("d", "test")] == [0, -1, -1]


def test_files_masks_boxes_and_audio_are_declared(project):
    import pyarrow.parquet as pq

    photo = save("raw/a.jpg", picture())
    ids = Image.fromarray(np.arange(24 * 36, dtype="uint8").reshape(24, 36) % 3).convert("P")
    ids.putpalette([9, 8, 7] * 3)
    ids.save("raw/a.png")
    body = """
    for boxes in ([], [[0, 0.25, 0.5, 1]]):
        yield {"photo": "raw/a.jpg", "ids": Path("raw/a.png"), "boxes": boxes, "sound": [0.5] * 9}
    """
    sound = {"kind": "audio", "sample_rate": 8000}
    fields = {"photo": "image", "ids": "mask", "boxes": "boxes", "sound": sound}
    data = built(project, body, fields=fields, inputs=["raw"], formats=["parquet"])
    table = pq.read_table(project.results / "d/parquet/train/train-0.parquet")
    assert table["photo"][0]["bytes"].as_py() == photo.read_bytes()
    assert np.array_equal(data[0]["ids"][..., 0], np.asarray(ids))
    assert [record["boxes"].shape for record in data] == [(0, 4), (1, 4)]
    assert data.schema["ids"].role == "mask"
    assert data.schema["sound"].meta == {"sample_rate": 8000}


def test_grey_and_colour_pictures_share_a_field(project):
    body = "for mode in ('L', 'RGB', 'P'): yield {'image': Image.new('L', (2, 2), 7).convert(mode)}"
    assert [record["image"].tolist() for record in built(project, body)] == [
        [[[7] * 3] * 2] * 2
    ] * 3


def test_only_the_dataset_whose_code_args_or_inputs_change_is_rebuilt(project):
    files = {
        "a.py": "from helper import K\ndef f(s, n): yield {'x': K * n * len(open('raw/t').read())}",
        "b.py": "def f(s): yield {'x': 0}",
        "helper.py": "K = 1",
        "raw/t": "x",
    }
    for name, text in files.items():
        save(name, text.encode())

    def build(n):
        a = {"source": "python", "function": "a.py:f", "args": {"n": n}, "inputs": ["raw"]}
        project.configure(datasets={"a": a, "b": {"source": "python", "function": "b:f"}})
        rebuilt = project.build("a_train", "b_train").ran("build_split")
        return [name[0] for name in rebuilt], project.open("a")[0]["x"]

    assert build(1) == (["a", "b"], 1)
    assert build(1) == ([], 1)
    assert build(2) == (["a"], 2)
    save("helper.py", b"K = 3")
    assert build(2) == (["a"], 6)
    save("raw/t", b"xx")
    assert build(2) == (["a"], 12)
    assert not list(project.root.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ("{'x': 1}", "{'x': 0.5}", "field x holds int64, but the value 0.5 does not fit"),
        ("{'x': [1, 2]}", "{'x': [1]}", r"field x .* shape \(1,\).*shape: \[null\]"),
        ("{'x': 1.5}", "{'x': None}", "field x holds float64, but a value is None"),
        ("{'x': 1.5}", "{'x': '2'}", "field x holds float64, but a value is '2'"),
        ("{'x': 'a'}", "{'x': 3}", "field x holds text, but a value is 3"),
        ("{'x': ['a']}", "{'x': 'ab'}", "field x holds lists of text"),
        ("{'x': 1}", "{'x': 1, 'y': 2}", "field y is new"),
        ("{'x': 1}", "{}", "field x is absent"),
        ("{'x': 1}", "{'x': {1}}", "field x is of type set"),
        ("{'x': 1}", "{'x': 2**70}", "field x holds int64"),
        ("{'x': 1}", "{'x': [{'a': 1}]}", "field x is a list of dicts"),
        ("{'x': 1}", "{'x': 2.5}", "field x .* `fields: {x: float32}`"),
        ("{'a/b': 1}", "{'a': {'b': 1}, 'a/b': 2}", "field a/b is given twice"),
        ("{'x': 1}", "(1, 2)", "it is of type tuple"),
        ("{'label': 'a'}", "{'label': 1}", "field label .* mixes texts and numbers"),
        ("{'label': 1}", "{'label': 3.8}", "field label .* 3.8 does not fit"),
    ],
)
def test_a_record_that_breaks_the_schema_is_named_with_its_field(project, first, later, message):
    with pytest.raises(KilnError, match=f"record 1000 of train: (the )?{message}"):
        built(project, f"yield from [{first}] * 1000\nyield {later}", on_error="skip")


def test_a_dead_generator_is_never_taken_for_a_finished_one(project):
    with pytest.raises(KilnError) as caught:
        built(project, "for n in (1, 0, 2):\n  yield {'x': 1 / n}", on_error="skip")
    message = str(caught.value)
    assert "at record 1 of train, raised ZeroDivisionError" in message
    assert "prep.py, line 6, in records: yield {'x': 1 / n}" in message
    assert "collecting.py" not in message


YIELDED = """
for n in (1, 0, 2):
    try:
        yield {"x": 1 / n}
    except ZeroDivisionError as error:
        yield error
"""
INDEXED = """
class Samples:
    def __len__(self): return 3
    def __getitem__(self, at): return {"x": 1 / (1, 0, 2)[at]}
return Samples()
"""
SEQUENCE = """
import collections.abc
class Samples(collections.abc.Sequence):
    def __len__(self): return 3
    def __getitem__(self, at): return {"x": 1 / (1, 0, 2)[at]}
return Samples()
"""


def test_a_generator_that_raised_says_why_it_cannot_be_skipped(project):
    with pytest.raises(KilnError, match=r"(?s)at record 1 .*generator cannot go on.*yield error"):
        built(project, "for n in (1, 0, 2): yield {'x': 1 / n}", on_error="skip")


def test_a_whole_number_that_a_float_would_round_is_an_error(project):
    body = "for x in (0.5, 2**53 + 1): yield {'x': x}"
    with pytest.raises(
        KilnError, match=r"record 1 of train: the field x .* round 9007199254740993"
    ):
        built(project, body)
    assert built(project, body, fields={"x": "float64"})[1]["x"] == 2.0**53


@pytest.mark.parametrize("body", [YIELDED, INDEXED, SEQUENCE], ids=["yielded", "indexed", "list"])
def test_one_bad_record_can_be_skipped(project, body):
    with pytest.raises(KilnError, match=r"record 1 of train: prep\.py:records raised ZeroDiv"):
        built(project, body)
    data = built(project, body, on_error="skip")
    assert [record["x"] for record in data] == [1, 0.5]
    assert b"record 1 of train" in data.manifests[0].to_bytes()


def test_a_damaged_image_is_a_bad_input(project):
    whole = save("a.png", picture()).read_bytes()
    save("b.png", whole[:200])
    body = """
    for name in ("a.png", "b.png", "absent.png"):
        yield {"image": Path(name), "path": name}
    yield {"image": Image.open("b.png"), "path": "opened"}
    """
    with pytest.raises(KilnError, match="3 inputs"):
        built(project, body)
    (record,) = built(project, body, on_error="skip")
    assert np.array_equal(record["image"], np.asarray(Image.open(io.BytesIO(whole))))


def test_a_holdout_keeps_a_field_s_groups_together(project):
    body = "for n in range(40): yield {'patient': n // 4, 'x': n}"
    built(project, body, holdout={"val": 0.3, "group_by": "patient"})
    project.build("d_val")
    train, val = ({r["patient"] for r in project.open("d", split)} for split in ("train", "val"))
    assert val and not train & val


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": "prep.py"}, "name a function"),
        ({"inputs": ["absent"]}, "`inputs` names absent"),
        ({"args": {"names": {0: "cat"}}}, "the key 0 is not text"),
        ({"fields": {"x": "imag"}}, "did you mean image"),
        ({"fields": {"x": "audio"}}, "sample_rate"),
        ({"fields": {"xx": "int8"}}, "xx is in `fields` but not in the record"),
        ({"function": "os:getcwd"}, "cannot be called"),
    ],
)
def test_wrong_options_are_explained(project, options, message):
    with pytest.raises(KilnError, match=message):
        built(project, "yield {'x': 1}", **options)


def test_a_new_class_gets_the_next_number(project):
    for tags, expected in [("yz", [0, 1]), ("yzx", [0, 1, 2]), ("xz", [2, 1])]:
        body = f"for tag in {tags!r}: yield {{'text': tag, 'tag': tag, 'label': tag}}"
        data = built(project, body, fields={"tag": "label"})
        assert [record["tag"] for record in data] == expected
        assert [record["label"] for record in data] == expected
