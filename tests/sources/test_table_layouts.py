"""Each table of docs/examples.md gives, in every format, what independent readers find."""

import wave
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.test_docs import example_datasets
from tests.tools.compare import assert_same
from tests.tools.formats import GENERAL_FORMATS

pytestmark = pytest.mark.slow

FORMATS = list(GENERAL_FORMATS)
EXAMPLES = example_datasets("table")


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return path


def draw(path, seed, size=(48, 64)):
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BICUBIC).save(made(path))


def pixels(path):
    return np.array(Image.open(path))


def sensors():
    random = np.random.default_rng(0)
    for part in "ab":
        frame = pd.DataFrame({"step": range(20), "volts": random.normal(size=20) * 1e-3})
        frame["load"] = np.where(frame.step % 7, random.integers(0, 9, 20), np.nan)
        frame["site"] = f"hall {part}"
        frame.to_csv(made(f"sensors/{part}.csv"), index=False)
    parts = [pd.read_csv(f"sensors/{part}.csv") for part in "ab"]
    return [
        {
            "step": np.int64(row.step),
            "volts": np.float64(row.volts),
            "load": np.float64(row.load),
            "site": row.site,
        }
        for row in pd.concat(parts).itertuples()
    ]


def houses():
    rows = [
        f"{n:03};{50 + n},5;{1 + n % 4};{1 + 5 * n % 28}.{1 + n % 12}.2023;{100 + n}.250,75"
        for n in range(20)
    ]
    Path("houses.csv").write_text("\n".join(["id;area;rooms;sold;price", *rows]))
    texts = {"id": str, "sold": str}
    frame = pd.read_csv("houses.csv", sep=";", decimal=",", thousands=".", dtype=texts)
    return [
        {
            "area": np.float32(row.area),
            "rooms": np.int32(row.rooms),
            "sold": pd.to_datetime(row.sold, dayfirst=True).date().isoformat(),
            "price": np.float64(row.price),
            "id": row.id,
        }
        for row in frame.itertuples()
    ]


def leaves():
    for n in range(15):
        draw(f"leaves/{'train' if n < 12 else 'test'}/{n}.png", n)
    tags = ["rust", "scab rust", "", "dry scab"] * 3
    frame = pd.DataFrame({"id": range(12), "species": ["oak", "ash", "elm"] * 4, "tags": tags})
    frame.to_csv("leaves/labels.csv", index=False)
    pd.DataFrame({"id": range(12, 15)}).to_csv("leaves/test.csv", index=False)
    frame = pd.concat([pd.read_csv(f"leaves/{name}.csv") for name in ("labels", "test")])
    hot = frame.tags.str.get_dummies(" ").to_numpy()
    return [
        {
            "image": pixels(next(Path("leaves").glob(f"*/{name}.png"))),
            "label": np.int64(label),
            "tags": np.flatnonzero(row),
            "path": f"{name}.png",
        }
        for name, label, row in zip(frame.id, pd.Categorical(frame.species).codes, hot, strict=True)
    ]


def captions():
    for n in range(8):
        draw(f"photos/{n}.png", n, (40 + n, 60))
    texts = [f"Coloured patches, très floues, seen for time {n}" for n in range(16)]
    frame = pd.DataFrame({"file": [f"{n // 2}.png" for n in range(16)], "caption": texts})
    frame.to_json("captions.jsonl", orient="records", lines=True)
    return [
        {"image": pixels(f"photos/{row.file}"), "caption": row.caption, "path": row.file}
        for row in pd.read_json("captions.jsonl", lines=True).itertuples()
    ]


def streets():
    """Each pair halves exactly, into the top of the frame, since it is made of blocks of 2 by 2."""
    expected = []
    for n in range(6):
        ids = np.random.default_rng(n).choice(np.array([0, 3, 7, 255], np.uint8), (3, 4))
        ids = ids.repeat(16, 0).repeat(16, 1)
        colours = np.stack([ids * 30, ids * 70, 255 - ids * 20], -1)
        mask = Image.fromarray(ids.repeat(2, 0).repeat(2, 1))
        mask.putpalette(bytes(range(256))[::-1] * 3)
        mask.save(made(f"streets/masks/s{n}.png"))
        Image.fromarray(colours.repeat(2, 0).repeat(2, 1)).save(made(f"streets/images/s{n}.png"))
        halved = {
            field: np.pad(
                np.atleast_3d(pixels(f"streets/{field}s/s{n}.png"))[::2, ::2],
                [(0, 16), (0, 0), (0, 0)],
            )
            for field in ("image", "mask")
        }
        scales = dict.fromkeys(["scale", "mask_scale"], np.float32(2))
        expected.append(halved | {"path": f"s{n}.png"} | scales)
    Path("streets/pairs.csv").write_text("name\n" + "".join(f"s{n}\n" for n in range(6)))
    return expected


def sounds():
    for n in range(6):
        with wave.open(made(f"sounds/clips/{n}.wav"), "wb") as clip:
            clip.setparams((1, 2, 8000, 0, "NONE", ""))
            ticks = np.arange(2000 + 100 * n)
            tone = np.sin(ticks * (0.2 + n % 2 + ticks / 9000)) * 20 * (ticks % 1000)
            clip.writeframes(tone.astype("<i2").tobytes())
    names = [f"clips/{n}.wav" for n in range(6)]
    frame = pd.DataFrame({"filename": names, "category": ["low", "high"] * 3})
    frame.to_csv("sounds/meta.csv")
    expected = []
    for name, label in zip(names, pd.Categorical(frame.category).codes, strict=True):
        with wave.open(f"sounds/{name}") as clip:
            samples = np.frombuffer(clip.readframes(9999), "<i2") / np.float32(32768)
        expected.append({"audio": samples, "label": np.int64(label), "path": name})
    return expected


KEYS = {"houses": "id", "captions": "caption"}
"""What to sort by where a holdout has shuffled the records."""


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_reads_like_an_independent_reader(project, name):
    expected = globals()[name]()
    project.configure(datasets={name: EXAMPLES[name] | {"formats": FORMATS}}).build()
    splits = ["train", *(s for s in ("val", "test") if s in str(EXAMPLES[name]).split("'"))]
    for format in FORMATS:
        dataset = project.open(name, splits, format=format)
        found = list(dataset)
        if name in KEYS:
            found, expected = (sorted(e, key=lambda r: r[KEYS[name]]) for e in (found, expected))
        assert_same(found, expected)
        assert dataset.manifests[0].warnings == []
    assert list(project.results.glob(f"figures/{name}*.png"))
    if name == "houses":
        train, test = ([record["sold"] for record in project.open(name, s)] for s in splits)
        assert max(train) < min(test)
    if name == "captions":
        train, val = ({record["path"] for record in project.open(name, s)} for s in splits)
        assert val and not train & val
