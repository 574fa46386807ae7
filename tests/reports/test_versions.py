"""An output may change only together with its version, or old ones would pass for current."""

import hashlib
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from datakiln.clrs.specs import PROBLEMS
from datakiln.core.chats import message_field
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Field, label_field, text_field
from datakiln.reports import croissant, versions
from datakiln.reports.audit.run import audit
from datakiln.reports.audit.signatures import Signer
from datakiln.reports.figures import card, draw
from datakiln.reports.figures.page import Page
from datakiln.reports.figures.subject import Subject
from datakiln.reports.html.sections import Limits, Section
from datakiln.reports.html.write import Figure, render
from tests.reports.figures.test_clrs import page_of
from tests.tools.planted import encoded, write

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
GOLDEN = {
    "arrays figure": ("3.2", "d6c4b63758225b8c"),
    "audio figure": ("3.2", "6a6ccf1022ccd5c4"),
    "audit": (4, "e97e109c02e5e622"),
    "boxes figure": ("3.3", "f32b633df7e0fa88"),
    "card figure": ("3.1", "b314e73ff17a1fd6"),
    "chats figure": ("3.1", "3b4c8b51790074eb"),
    "clrs figure": ("3.1", "5f972a2c7aee07e5"),
    "croissant": (2, "e087155cd6a5b840"),
    "episodes figure": ("3.1", "108bdb408ad46481"),
    "gallery figure": ("3.2", "9db86ef99b702ca5"),
    "graphs figure": ("3.2", "00fe430ee3945dfe"),
    "images figure": ("3.2", "4765996c4b717698"),
    "packed figure": ("3.1", "3168c5242a6ec4d1"),
    "report": (4, "d52a1177fe60e88f"),
    "tables figure": ("3.1", "f94367fe62152ee1"),
    "text figure": ("3.1", "e4b448b94471be52"),
    "video figure": ("3.2", "e1e5fd8f50d1bb3c"),
    "volumes figure": ("3.1", "6a5e4c8e7a79c545"),
}


def check(name, version, output):
    found = (version, digest(output)[:16])
    recorded = GOLDEN.get(name, (None, None))
    record = f"put {name!r}: {found} in GOLDEN, in {Path(__file__).name}"
    assert version == recorded[0], f"The version is new: {record}."
    assert found == recorded, (
        f"{name} has changed and its version has not. If that is meant, raise the version in "
        "reports/versions.py, and run this test again to get the digest to record."
    )


def pattern(*shape):
    """Whole numbers below 251, the same with any release of NumPy."""
    return (np.arange(np.prod(shape)) ** 2 % 251).reshape(shape)


def dense(kind, values, dtype="uint8", **facts):
    return Field(kind, dtype, values.shape[1:], **facts), values.astype(dtype)


LABELS = label_field(["cat", "dog"]), np.array([0, 1, 1])
PHOTOS = dense("image", pattern(3, 12, 16, 3))
FRAMES = [list(clip) for clip in pattern(3, 10, 8, 8, 3).astype(np.uint8)]
TEXTS = text_field(), ["A kiln fires clay.", "Glaze melts. " * 60, ""]
STEPS = {"episode": "steps"}
RING = np.array([(node, (node + 1) % 6) for node in range(6)])
EXAMPLES = {
    "arrays": {
        "load": dense("tensor", pattern(3, 40, 2), "float32"),
        "grid": dense("tensor", pattern(3, 12, 12), "float32"),
        "points": dense("tensor", pattern(3, 20, 3), "float32"),
    },
    "audio": {"sound": dense("audio", pattern(3, 900), "int16", meta={"sample_rate": 8000})},
    "boxes": {
        "image": PHOTOS,
        "parts": dense("image", pattern(3, 12, 16, 1) % 3, role="mask", class_names=tuple("abc")),
        "objects/bbox": dense("boxes", np.tile([0.25, 0.25, 0.5, 0.75], (3, 1, 1)), "float32"),
        "objects/label": dense("label", pattern(3, 1) % 2, "int64", class_names=("cat", "dog")),
    },
    "card": {"blob": (Field("bytes", "bytes"), [b"x" * 2500] * 3)},
    "chats": {
        "messages/role": (message_field("role"), [["user", "assistant"]] * 3),
        "messages/content": (message_field("content"), [["Hot?", "Very. " * 60]] * 3),
        "input_ids": dense("tensor", pattern(3, 8), "int32", meta={"tokens": True}),
        "labels": dense("tensor", np.where(np.tri(3, 8, 2), -100, pattern(3, 8)), "int32"),
    },
    "packed": {
        "input_ids": dense("tensor", pattern(3, 8), "int32", meta={"packed": 8}),
        "seq_lengths": dense("tensor", np.array([[3, 5], [7, 1], [4, 4]]), "int32"),
    },
    "episodes": {
        "steps/camera": (Field("image", "uint8", (8, 8, 3), depth=1, meta=STEPS), FRAMES),
        "steps/reward": dense("tensor", pattern(3, 10), "float32", meta=STEPS),
    },
    "gallery": {"left": PHOTOS, "right": PHOTOS, "label": LABELS},
    "graphs": {"edge_index": dense("tensor", np.array([RING] * 3), "int64")},
    "images": {"image": PHOTOS, "label": LABELS},
    "tables": {"size": dense("tensor", pattern(3, 4), "float32"), "label": LABELS},
    "text": {
        "text": TEXTS,
        "label": LABELS,
        "attention_mask": dense(
            "tensor", np.tri(3, 8), "int32", role="derived", meta={"token_mask": True}
        ),
    },
    "volumes": {"scan": dense("tensor", pattern(3, 6, 8, 10), "int16")},
    "video": {"clip": (Field("video", "uint8", (8, 8, 3), depth=1), FRAMES), "label": LABELS},
}


def subject_of(kind):
    schema = {name: field for name, (field, _) in EXAMPLES[kind].items()}
    return Subject.of_batch(kind, schema, {n: values for n, (_, values) in EXAMPLES[kind].items()})


def rounded(value):
    """Places to the pixel, so that the last bits of a machine's arithmetic do not count."""
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value, np.float64)
    if array.ndim == 3:  # a picture, as its size and the mean colour of each quarter
        halves = np.array_split(array, 2)
        quarters = [part for half in halves for part in np.array_split(half, 2, axis=1)]
        return [array.shape, [rounded(part.mean(axis=(0, 1)) / 4) for part in quarters]]
    return np.nan_to_num(array + 0.137, nan=-1).round().astype(int).tolist()


@pytest.fixture
def marks(monkeypatch):
    """Each call that puts ink on a page. Pixels would depend on the machine's FreeType."""
    calls = []

    def record(name, method):
        def recording(page, *args, **options):
            calls.append([name, rounded(args), {k: rounded(v) for k, v in options.items()}])
            return method(page, *args, **options)

        monkeypatch.setattr(Page, name, recording)

    for name in ("text", "polygon", "line", "dots", "image"):
        record(name, getattr(Page, name))
    return calls


def test_each_kind_of_figure_has_a_version():
    kinds = {kind.__name__.rpartition(".")[2] for kind in [*draw.KINDS, card]}
    assert kinds == set(versions.FIGURES)


@pytest.mark.parametrize("kind", sorted(versions.FIGURES.keys() - {"clrs"}))
def test_a_kind_of_figure(kind, marks):
    subject = subject_of(kind)
    assert draw.kind_of(subject).__name__.endswith(f".{kind}")
    draw.compose(subject)
    check(f"{kind} figure", f"{versions.ALL_FIGURES}.{versions.FIGURES[kind]}", marks)


def test_the_clrs_figures(marks):
    for algorithm in sorted(PROBLEMS):
        page_of(algorithm, [8])
    check("clrs figure", f"{versions.ALL_FIGURES}.{versions.FIGURES['clrs']}", marks)


def test_the_audit(project):
    for split, seeds in {"train/a": range(12), "train/b": [0], "test/a": [1, 20]}.items():
        for seed in seeds:
            pixels = np.frombuffer(hashlib.sha512(bytes([seed])).digest(), np.uint8).reshape(8, 8)
            image = Image.fromarray(pixels.repeat(4, axis=0).repeat(4, axis=1))
            write(project.root / f"in/{split}/{seed:02}.png", encoded(image))
            if seed == 2:
                write(project.root / "in/test/a/larger.png", encoded(image.resize((64, 64), 0)))
    paths = {"train": "in/train", "test": "in/test"}
    dataset = {"source": "images", "path": paths, "shuffle": False, "formats": ["parquet"]}
    project.configure(datasets={"d": dataset}).build("d_train", "d_test")
    folders = [f"results/d/parquet/{split}" for split in paths]
    result = audit(folders, Signer(project.root / "cache", 1))
    assert len({(found["check"], found.get("match")) for found in result["findings"]}) == 6
    check("audit", versions.AUDIT, result)


def test_croissant():
    credits = dict.fromkeys(["description", "creator", "url", "date_published"])
    spec = SimpleNamespace(name="d", source_name="s", license="MIT", citation="c", **credits)
    folders = ["photos/parquet/train", "photos/npz/train", "clrs/parquet/bfs/train"]
    splits = {folder: Manifest.read(FIXTURES / folder) for folder in folders}
    check("croissant", versions.CROISSANT, croissant.describe(spec, splits, "abc"))


def test_the_report(project):
    limits, sections = Limits(shown_pairs=8, rows=1000), []
    for name, field in {"photos": "image", "notes": "text"}.items():
        shutil.copytree(FIXTURES / name, name)
        finding = {"check": "duplicates", "message": "a copy", "config": None, "count": 1}
        finding |= {"of": 2, "splits": ["train", "train"], "pairs": [[0, 1]]}
        result = {"compared": [{"config": None, "fields": [field]}], "findings": [finding]}
        Path(f"{name}.json").write_text(json.dumps(result))
        entry = {"name": name, "source": "s", "folder": name, "credits": {"license": "MIT"}}
        entry |= {"splits": [f"{name}/npz/train"], "audit": f"{name}.json", "fail_on": []}
        sections.append(Section(entry, limits, Signer(project.root / "cache", 1)))
    page = render(sections, [Figure("notes", "notes", None)], limits, "")
    # The bytes of a picture depend on the machine's libwebp, and packed names on its zlib.
    check("report", versions.HTML, re.sub(r'(base64,|data-packed=")[\w+/=]+', "", page))
