"""A step's records change only with its version."""

import itertools

import numpy as np
import pytest

from datakiln.core import discovery
from datakiln.core.options import Folders
from datakiln.core.schema import Field, schema_to_json, text_field
from datakiln.core.work import COUNT, ROW, Work
from tests.tools.golden import check_golden

pytestmark = pytest.mark.slow

GOLDEN = {
    "encode": (1, "9b244bdcdd9e5b87"),
    "filter": (1, "3b1283c4eeab73ea"),
    "flat_map": (1, "4d5cc5df87921607"),
    "map": (2, "0ab98fadb688bcb6"),
    "resample": (1, "86c34153b887360f"),
    "resize": (2, "32505d9ae6f1462b"),
    "select": (1, "173b6af85b612686"),
    "tokenize": (2, "7411d5c7d13d8b6c"),
}


def resize_cases(folder):
    schema = {
        "image": Field("image", "uint8", (None, None, 3)),
        "ids": Field("image", "uint8", (None, None, 1), role="mask"),
        "boxes": Field("boxes", "float32", (None, 4), role="target"),
    }
    shapes = [(13, 29, 3), (5, 4, 3)]
    images = [(np.arange(np.prod(shape)) ** 2).astype("u1").reshape(shape) for shape in shapes]
    boxes = np.array([[0.125, 0.25, 0.75, 0.5]], np.float32)
    batch = {"image": images, "ids": [each[..., :1] % 5 for each in images], "boxes": [boxes] * 2}
    extras = [{}, {"antialias": True}, {"normalize": True}, {"dtype": "float16"}]
    for mode, extra in itertools.product(["letterbox", "stretch", "center_crop"], extras):
        yield {"size": [8, 6], "mode": mode, **extra}, schema, batch
    for upscale in (False, True):
        yield {"shorter_side": 6, "upscale": upscale}, schema, batch


def encode_cases(folder):
    _, schema, batch = next(resize_cases(folder))
    for options in ({}, {"quality": 40}, {"format": "png"}, {"format": "webp"}):
        yield options, schema, batch


def tokenize_cases(folder):
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\ngood\nbad\n##ly\n")
    options = {"tokenizer": str(folder / "vocab.txt"), "max_length": 8}
    batch = {"text": ["Good badly", "good " * 9, ""], "text_pair": ["odd", "bad " * 9, "bad"]}
    yield options, {"text": text_field()}, {"text": batch["text"]}
    yield options, dict.fromkeys(batch, text_field()), batch


def resample_cases(folder):
    """Whole numbers, since the last bits of floats depend on the processor."""
    pytest.importorskip("soxr")
    schema = {"sound": Field("audio", "int8", (None,), meta={"sample_rate": 8000})}
    for rate in (3000, 16000):
        yield {"rate": rate}, schema, {"sound": [(np.arange(40) ** 2 % 50).astype("int8")]}


def filter_cases(folder):
    (folder / "odd.py").write_text("def f(record): return record['n'] % 2 == 1")
    schema = {"n": Field("tensor", "int64")}
    yield {"function": f"{folder}/odd.py:f"}, schema, {"n": np.arange(5)}


def map_cases(folder):
    code = "def f(r): return {'n': r['n'] / 2, 'image': r['image'][::-1], 'more': {'t': ['a']}}"
    (folder / "half.py").write_text(code)
    schema = {"n": Field("tensor", "int64"), "image": Field("image", "uint8", (2, 2, 1))}
    batch = {"n": np.arange(3), "image": np.arange(12, dtype="u1").reshape(3, 2, 2, 1)}
    yield {"function": f"{folder}/half.py:f"}, schema, batch


def flat_map_cases(folder):
    (folder / "words.py").write_text("def f(r): return [{'word': w} for w in r['text'].split()]")
    batch = {"text": ["a b", "", "c"], ROW: np.arange(3)}
    yield {"function": f"{folder}/words.py:f"}, {"text": text_field()}, batch


def select_cases(folder):
    batch = {"a/b": ["x"], "ab": ["y"], "c": ["z"]}
    yield {"fields": ["c", "a"]}, dict.fromkeys(batch, text_field()), batch


CASES = {
    "flat_map": flat_map_cases,
    "select": select_cases,
    "filter": filter_cases,
    "map": map_cases,
    "encode": encode_cases,
    "resample": resample_cases,
    "resize": resize_cases,
    "tokenize": tokenize_cases,
}


@pytest.mark.parametrize("name", discovery.names("transforms"))
def test_records_change_only_with_the_version(name, tmp_path):
    assert name in CASES, (
        f"{name} has no golden entry. Add its inputs to CASES, and run this again."
    )
    kind, output = discovery.member("transforms", name, "TRANSFORM"), []
    for options, schema, batch in CASES[name](tmp_path):
        step, work = kind(**options), Work(Folders(tmp_path, tmp_path, ""), None)
        records, after = step.learn(batch, schema, work)
        counted = [name for name in records if name.startswith(COUNT)]
        counts = {name.removeprefix(COUNT): int(sum(records.pop(name))) for name in counted}
        output.append([schema_to_json(after), records, counts])
    check_golden(GOLDEN, name, kind.version, output)
