"""The manual's examples run. Those of clrs.md and workflow.md run beside their topics' tests."""

import gzip
import json
import re
import shutil
import sys
import types
from pathlib import Path

import pytest
import yaml
from PIL import Image

import datakiln
from datakiln.config import check_config
from datakiln.core import discovery
from tests.tools import config_reference
from tests.tools.pictures import picture, save
from tests.tools.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def example_datasets(*sources):
    configs = map(yaml.safe_load, blocks(ROOT / "docs/examples.md", "yaml"))
    found = {name: each for config in configs for name, each in config["datasets"].items()}
    return {name: each for name, each in found.items() if each["source"] in sources}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_configs_are_valid(page):
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
    for config in map(yaml.safe_load, blocks(page, "yaml")):
        if {"datasets", "tfds_catalog"} & set(config):
            check_config(config)


def pages_under(entry):
    """The pages below an entry of the site's navigation."""
    if isinstance(entry, str):
        return [entry]
    children = entry.values() if isinstance(entry, dict) else entry
    return [page for child in children for page in pages_under(child)]


START, GUIDES, REFERENCE = map(
    pages_under, yaml.safe_load((ROOT / "mkdocs.yml").read_text())["nav"]
)


def test_the_navigation_has_every_page_once():
    assert sorted(START + GUIDES + REFERENCE) == sorted(page.name for page in PAGES[1:])


def opening_datasets(name):
    opening = (ROOT / "docs" / name).read_text().partition("\n## ")[0]
    found = re.search(r"^```ya?ml\n(datasets:.*?)^```", opening, re.DOTALL | re.MULTILINE)
    assert found, "no config before the first section"
    return yaml.safe_load(found[1])["datasets"]


@pytest.mark.parametrize("name", GUIDES)
def test_a_guide_opens_with_the_task_and_a_config(name):
    _title, task = (ROOT / "docs" / name).read_text().split("\n\n")[:2]
    assert not task.startswith(("#", "```", "|"))
    assert opening_datasets(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "topic",
    [
        "index",
        "concepts",
        "images",
        "text",
        "tables",
        "detection",
        "clrs",
        "workflow",
        "growing",
        "clusters",
        "figures",
        "training",
        "audit",
    ],
)
def test_an_opening_config_builds(project, topic):
    """Those of the other guides download something, or run beside their topics' tests."""
    (project.root / "examples").symlink_to(ROOT / "examples")
    for k in range(10):
        folder = Path("photos", "ab"[k % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 6), (20 * k, 0, 0)).save(folder / f"{k}.png")
    Path("houses.csv").write_text(
        "area,rooms,price\n" + "".join(f"{k}.5,3,{k}0\n" for k in range(10))
    )
    shutil.copytree("photos/a", "coco/train2017")
    coco = {
        "images": [{"id": 1, "file_name": "0.png", "width": 8, "height": 6}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4]}],
        "categories": [{"id": 1, "name": "car"}],
    }
    Path("coco/annotations").mkdir()
    Path("coco/annotations/instances_train2017.json").write_text(json.dumps(coco))
    ((name, dataset),) = opening_datasets(f"{topic}.md").items()
    project.configure(datasets={name: dataset}).build(f"{name}_train")
    assert len(project.open(name, config="bfs" if topic == "clrs" else None))


@pytest.mark.slow
def test_the_config_reference_is_current():
    assert config_reference.PAGE.read_text() == config_reference.page(), "run: make generated"


@pytest.mark.slow
def test_the_readme_s_config_and_the_reading_examples_run(project):
    pytest.importorskip("wids")
    (project.root / "photos").mkdir()
    for split in ("train", "test"):
        (project.root / "photos" / split).symlink_to(ROOT / "examples/photos/classes")
    digits = yaml.safe_load((ROOT / "config.yaml").read_text())["datasets"]["digits"]
    shown = yaml.safe_load(blocks(ROOT / "README.md", "yaml")[0])["datasets"]
    project.configure(datasets=shown | {"digits": digits}).build()
    names = {}
    for code in blocks(ROOT / "README.md", "python") + blocks(ROOT / "docs/formats.md", "python"):
        exec(code, names)
    assert names["images"].shape[1:] == (8, 8, 1)
    assert len(names["held_out"]) == 540


@pytest.mark.slow
def test_the_example_configs_without_tables_or_boxes_run(project):
    pytest.importorskip("datasets")
    from tests.examples import huggingface

    photos = ROOT / "examples/photos/classes"
    for k in range(10):
        save(f"many/{'ab'[k % 2]}/{k}.png", picture(k))
    shutil.make_archive("flowers", "zip", "many")
    shutil.copytree(photos / "flower", "spring/flower")
    shutil.copytree(photos, "autumn")
    Path("posts").mkdir()
    for month in (1, 2):
        rows = ({"id": k, "body": f"day {k} of {month}", "topic": "ab"[k % 2]} for k in range(10))
        lines = (json.dumps(row | {"date": f"2024-0{month}-1{row['id']}"}) for row in rows)
        Path(f"posts/{month}.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    huggingface.example(project.root)
    project.configure(
        datasets=example_datasets("images", "text", "huggingface", "datasets")
    ).build()
    assert [len(project.open("flowers", split)) for split in ("train", "val")] == [8, 2]
    assert {record["date"][:7] for record in project.open("posts", "test")} == {"2024-02"}
    assert project.open("questions", "test").class_names == ["no", "yes"]
    year = project.open("year")
    assert (len(year), year.class_names) == (2, ["flower", "building"])


def test_the_documented_source_builds(project, monkeypatch):
    module = types.ModuleType("datakiln.sources.squares")
    exec(blocks(ROOT / "CONTRIBUTING.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(discovery._modules("sources"), "squares", module.__name__)
    project.configure(datasets={"squares": {"source": "squares", "count": 4}}).build()
    assert [record["square"] for record in datakiln.open("results/squares")] == [0, 1, 4, 9]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["images", "text", "tfds", "audit"])
def test_a_topic_s_examples_run(project, name, monkeypatch):
    pytest.importorskip("datasets")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", project.root / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    (project.root / "examples").symlink_to(ROOT / "examples")
    (project.root / "photos").symlink_to(ROOT / "examples/photos/classes")
    shipped = yaml.safe_load((ROOT / "config.yaml").read_text())["datasets"]
    datasets = {
        "images": {"photos": shipped["photos"]},
        "text": yaml.safe_load(blocks(ROOT / "docs/tokens.md", "yaml")[0])["datasets"],
        "tfds": {"digits": shipped["digits"] | {"formats": ["tfds"]}},
        "audit": {"reviews": shipped["reviews"]},
    }
    project.configure(datasets=datasets[name]).build()
    if name == "tfds":
        from tests.tools.real_tfds import real_tfds

        real_tfds()  # keeps TFDS from looking in its bucket
    examples = blocks(ROOT / f"docs/{name}.md", "python")
    assert examples
    for code in examples:
        exec(code, {})
