"""Croissant metadata, judged by the real mlcroissant."""

import hashlib
import json
import re
import shutil

import mlcroissant
import numpy as np
import pytest

from datakiln.core.errors import KilnError
from tests.tools.planted import encoded, photo_crops, write

pytestmark = pytest.mark.slow

TARGET = "results/d/croissant.json"


def build(project, **dataset):
    project.configure(datasets={"d": dataset}).build(TARGET)
    return mlcroissant.Dataset(project.root / TARGET)  # raises unless the document is valid


def records(croissant, name):
    return [
        {key.removeprefix(f"{name}/"): value for key, value in record.items()}
        for record in croissant.records(name)
    ]


def test_images_load_from_a_moved_folder(project, tmp_path):
    for number, photo in enumerate(photo_crops(6)):
        label = "a b" if number % 2 else "<é>"
        write(project.root / f"in/{label}/{number}.jpg", encoded(photo, "JPEG"))
    build(project, source="images", path="in", formats=["parquet"], shard_size=2)
    expected = list(project.open("d"))
    moved = shutil.move(project.results / "d", tmp_path / "moved")
    croissant = mlcroissant.Dataset(moved / "croissant.json")
    for loaded, record in zip(records(croissant, "train"), expected, strict=True):
        assert np.array_equal(loaded["image"], record["image"])
        assert (loaded["label"], loaded["path"].decode()) == (record["label"], record["path"])
    assert [row["name"] for row in records(croissant, "label.classes")] == ["<é>", "a b"]


def test_each_split_of_a_text_dataset_loads(project):
    lines = [f"café number {k},{'ab'[k % 2]}" for k in range(20)]
    (project.root / "a.csv").write_text("\n".join(["text,label", *lines]), encoding="utf-8")
    text = {"source": "text", "path": "a.csv", "text": "text", "label": "label"}
    croissant = build(project, **text, holdout={"train-2": 0.25}, formats=["npz", "parquet"])
    for split in ("train", "train-2"):
        loaded = [(r["text"].decode(), r["label"]) for r in records(croissant, split)]
        assert loaded == [(r["text"], r["label"]) for r in project.open("d", split)]


def test_tensors_load_for_each_config(project):
    splits = {"train": {"samples": 3, "length": 4, "seed": 1}}
    clrs = {"source": "clrs", "algorithms": ["bfs", "minimum"], "splits": splits}
    croissant = build(project, **clrs, formats=["parquet"])
    assert "CLRS" in croissant.metadata.cite_as
    for config in ("bfs", "minimum"):
        expected = project.open("d", config=config)
        for loaded, record in zip(records(croissant, f"{config}/train"), expected, strict=True):
            np.testing.assert_equal({name: np.array(v) for name, v in loaded.items()}, record)


def test_every_shard_of_every_format_has_its_checksum(project):
    formats = ["webdataset", "npz", "tfds", "parquet"]
    build(project, source="sklearn", name="digits", formats=formats, shards=2)
    text = (project.root / TARGET).read_text()
    assert str(project.root) not in text
    files = [each for each in json.loads(text)["distribution"] if each["@type"] == "cr:FileObject"]
    for file in files:
        data = (project.results / "d" / file["contentUrl"]).read_bytes()
        assert file["sha256"] == hashlib.sha256(data).hexdigest()
        assert file["contentSize"] == f"{len(data)} B"
    for format in formats:
        assert sum(file["contentUrl"].startswith(f"{format}/") for file in files) >= 2


def test_the_config_gives_licence_and_citation_without_a_rebuild(project):
    iris = {"source": "sklearn", "name": "iris", "formats": ["npz"]}
    build(project, **iris)
    assert project.build(TARGET).jobs == []
    project.configure(datasets={"d": iris | {"license": "CC-BY-4.0", "citation": "Fisher, 1936"}})
    assert project.build(TARGET).jobs == ["write_croissant: d/croissant"]
    metadata = mlcroissant.Dataset(project.root / TARGET).metadata
    assert (metadata.license, metadata.cite_as) == (["CC-BY-4.0"], "Fisher, 1936")


def test_the_config_gives_creator_address_and_date(project):
    iris = {"source": "sklearn", "name": "iris", "formats": ["npz"]}
    iris |= {"creator": "R. A. Fisher", "url": "https://example.org/iris"}
    for date, expected in [("1936-09-30", (1936, 9, 30)), ("1936", (1936, 1, 1))]:
        metadata = build(project, **iris, date_published=date).metadata
        assert metadata.date_published.timetuple()[:3] == expected
    assert [creator.name for creator in metadata.creators] == ["R. A. Fisher"]
    assert metadata.url == "https://example.org/iris"
    for date in ("May 1936", "1936-09-31", "1936-09-30 10:00:00 +02:00", "1936-09-30T25:00"):
        with pytest.raises(KilnError, match=re.escape(f"date_published: '{date}' is no date")):
            build(project, **iris, date_published=date)


@pytest.mark.parametrize(
    ("written", "month", "day"),
    [
        *[("2024-05-31", 5, 31), ("2024-5-3", 5, 3), ("2024-05", 5, 1), ("2024", 1, 1)],
        *[("2024-05-31T12:00:00", 5, 31), ("2024-05-31 12:00:00.5+02:00", 5, 31)],
        *[("2024-05-31T12Z", 5, 31), ("20240531", 5, 31), ("2024-W22-5", 5, 31)],
    ],
)
def test_a_date_needs_no_quotes(project, written, month, day):
    (project.root / "a.csv").write_text("text,label\none,a\ntwo,b\n")
    dataset = f"{{source: text, path: a.csv, formats: npz, date_published: {written}}}"
    (project.root / "config.yaml").write_text(f"datasets:\n  d: {dataset}\n")
    project.build(TARGET)
    metadata = mlcroissant.Dataset(project.root / TARGET).metadata
    assert metadata.date_published.timetuple()[:3] == (2024, month, day)


def test_all_that_croissant_requires_is_there_by_default(project):
    (project.root / "a.csv").write_text("text,label\none,a\ntwo,b\n")
    metadata = build(project, source="text", path="a.csv").metadata
    document = json.loads((project.root / TARGET).read_text())
    required = "@context @type conformsTo description license name url creator distribution"
    assert all(document.get(key) for key in required.split())
    assert metadata.date_published.timetuple()[:3] == (1970, 1, 1)
    assert "No date" in document["disambiguatingDescription"]
    build(project, source="text", path="a.csv", date_published="2024")
    assert "No date" not in (project.root / TARGET).read_text()


def test_lists_of_images_are_arrays_that_load(project):
    (project.root / "mine.py").write_text(
        "from PIL import Image\n"
        "def samples(split):\n"
        "    for n in (1, 2, 3):\n"
        "        yield {'views': [Image.new('RGB', (n, 2), (n, 0, 0))] * n}\n"
    )
    croissant = build(project, source="python", function="mine.py:samples", formats=["parquet"])
    [field] = json.loads((project.root / TARGET).read_text())["recordSet"][0]["field"]
    assert (field["isArray"], field["arrayShape"]) == (True, "-1")
    for loaded, record in zip(records(croissant, "train"), project.open("d"), strict=True):
        np.testing.assert_equal([np.array(view) for view in loaded["views"]], record["views"])
