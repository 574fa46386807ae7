"""`audit: {model: …}`, with real models from the Hub."""

import csv
import json

import numpy as np
import pytest

from datakiln.core.errors import KilnError
from tests.tools import altered
from tests.tools.models import IMAGES, TEXTS, quick_image_model
from tests.tools.paraphrases import PAIRS
from tests.tools.planted import encoded, fashion, photo_crops, write
from tests.tools.project import need

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    for module in ("torch", "faiss"):
        pytest.importorskip(module)
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def image_model(downloads):
    return str(quick_image_model(downloads, 112))


@pytest.fixture
def embedded(downloads, monkeypatch):
    """All that any model is given."""
    from datakiln.pipeline.copies.encoder import Encoder

    seen = []
    for name, method in {"images": Encoder.images, "texts": Encoder.texts}.items():

        def spy(self, samples, real=method):
            seen.extend(samples)
            return real(self, samples)

        monkeypatch.setattr(Encoder, name, spy)
    return seen


def audit(project, downloads, **dataset):
    project.configure(datasets={"d": dataset}, downloads_dir=str(downloads))
    outcome = project.build("results/d/audit.json")
    return json.loads((project.results / "d/audit.json").read_text())["findings"], outcome


def write_texts(path, texts):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([text] for text in ["text", *texts])


def test_paraphrases_leak_until_dedupe_and_each_text_is_embedded_once(project, downloads, embedded):
    forms = [
        f"Please book a table for {who} at the {where} tonight"
        for who in ("Ann", "Bob", "my uncle", "the team", "Dr Lee")
        for where in ("pub", "bistro", "diner", "Ritz")
    ]
    train, test = [a for a, _ in PAIRS] + forms[::2], [b for _, b in PAIRS] + forms[1::2]
    write_texts(project.root / "train.csv", train)
    write_texts(project.root / "test.csv", test)
    paths = {"train": "train.csv", "test": "test.csv"}
    dataset = {"source": "text", "path": paths, "label": "none", "shards": 2}
    assert audit(project, downloads, **dataset)[0] == [] and not embedded

    dataset |= {"audit": {"model": TEXTS}, "resources": {"jobs": 2}}
    (leak,), outcome = audit(project, downloads, **dataset)
    assert len(outcome.ran("sign_shards")) == 2 and not outcome.ran("build_split")
    assert leak["check"] == "leakage" and leak["count"] >= 0.9 * len(PAIRS)
    assert all(a == b < len(PAIRS) for a, b in leak["pairs"])
    assert audit(project, downloads, **dataset)[1].jobs == []

    write_texts(project.root / "train.csv", [*train, "Something else entirely."])
    assert audit(project, downloads, **dataset, dedupe="near")[0] == []
    assert len(project.open("d", "train")) <= len(train) + 1 - leak["count"]
    samples = [text for text in embedded if text != "a"]  # with which a model is tried out
    assert sorted(samples) == sorted([*train, *test, "Something else entirely."])
    assert audit(project, downloads, **dataset, dedupe="near")[1].jobs == []


def test_cropped_and_tilted_photos_leak_or_stay_together(project, downloads, image_model, embedded):
    need(altered.NATURE.is_dir(), altered.ABSENT)
    tiles = altered.tiles()
    for number, tile in enumerate(tiles):
        files = {f"train/{number}.jpg": tile}
        if number % 2:
            how = altered.WITH_MODEL[number // 2 % 2]
            files[f"test/{number}.{how}.jpg"] = altered.alter(tile, how, number // 4)
        for name, image in files.items():
            write(project.root / "in" / name, encoded(image, "JPEG", quality=85))
    dataset = {"source": "images", "labels": "none", "audit": {"model": image_model}}
    paths = {"train": "in/train", "test": "in/test"}
    (leak,), _ = audit(project, downloads, **dataset, path=paths)
    assert all(a.split(".")[0] == b.split(".")[0] for a, b in leak["paths"])
    for how in altered.WITH_MODEL:
        planted = list(project.root.glob(f"in/test/*.{how}.jpg"))
        assert sum(how in b for _, b in leak["paths"]) >= 0.9 * len(planted) > 10

    (project.root / "in/test").rename(project.root / "in/train/more")
    holdout = {"val": 0.5, "copies": "together"}
    findings, _ = audit(project, downloads, **dataset, path="in/train", holdout=holdout)
    assert {finding["check"] for finding in findings} == {"duplicates"}
    assert len(embedded) == len(tiles) + len(tiles) // 2


def test_dedupe_sees_a_crop_before_any_step(project, downloads, image_model):
    photos = list(photo_crops(8))
    for number, photo in enumerate([*photos, altered.alter(photos[0], "cropped", 1)]):
        write(project.root / f"in/{number}.jpg", encoded(photo, "JPEG"))
    write(project.root / "in/grey.png", encoded(photos[1].rotate(45).convert("L")))
    dataset = {"source": "images", "path": "in", "labels": "none", "resize": {"size": 64}}
    audit(project, downloads, **dataset, dedupe="near", audit={"model": image_model})
    rejected = project.open("d", "train").manifests[0].rejected
    assert {"input": "8.jpg", "reason": "a near copy of 0.jpg"} in rejected


def test_wrong_labels_come_first_with_the_right_class(project, downloads, fashion_mnist):
    from PIL import Image

    images, labels = fashion(fashion_mnist, 600)
    classes = {1: "trouser", 8: "bag", 9: "boot"}
    wrong = {}
    for number, row in enumerate(np.flatnonzero(np.isin(labels, list(classes)))):
        name = right = classes[labels[row]]
        if number % 25 == 0:
            name = "bag" if right != "bag" else "boot"
            wrong[f"{name}/{row}.png"] = right
        write(project.root / f"in/{name}/{row}.png", encoded(Image.fromarray(images[row])))
    options = {"model": str(quick_image_model(downloads, 70)), "fail_on": ["suspect_labels"]}
    (found,), _ = audit(project, downloads, source="images", path="in", audit=options)
    likelier = dict(zip(found["paths"], found["likelier"], strict=True))
    assert len(wrong.items() - likelier.items()) <= 1 and found["count"] <= len(wrong) + 4
    assert set(found["paths"][:5]) <= set(wrong)
    assert found["doubt"] == sorted(found["doubt"], reverse=True)
    with pytest.raises(KilnError, match=r"suspect labels: \d+ of"):
        project.build("d")


def test_a_model_that_does_not_fit_is_an_error(project, downloads, image_model):
    write_texts(project.root / "a.csv", ["one", "two"])
    texts = {"source": "text", "path": "a.csv", "label": "none"}
    for dataset, model, message in [
        (texts, image_model, "cannot embed this dataset's texts"),
        (texts, "./nowhere", "nowhere is no folder with a config.json"),
        ({"source": "sklearn", "name": "iris"}, IMAGES, "embeds an image or a text"),
    ]:
        with pytest.raises(KilnError, match=message):
            audit(project, downloads, **dataset, audit={"model": model})
