"""The manual's examples run. Those of clrs.md and workflow.md run beside their topics' tests."""

import re
import sys
import types

import pytest
import yaml

import datakiln
from datakiln.config import check_config
from datakiln.core import discovery
from tests.tools import config_reference
from tests.tools.project import ROOT
from tests.tools.real_tfds import real_tfds

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_configs_are_valid(page):
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
    for config in map(yaml.safe_load, blocks(page, "yaml")):
        if {"datasets", "tfds_catalog"} & set(config):
            check_config(config)
    assert page.name == "README.md" or f"(docs/{page.name})" in (ROOT / "README.md").read_text()


def test_the_config_reference_is_current():
    assert config_reference.PAGE.read_text() == config_reference.page(), "run: make generated"


def test_the_readme_s_config_and_the_reading_examples_run(project):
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


def test_the_documented_source_builds(project, monkeypatch):
    module = types.ModuleType("datakiln.sources.squares")
    exec(blocks(ROOT / "CONTRIBUTING.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setitem(discovery._modules("sources"), "squares", module.__name__)
    project.configure(datasets={"squares": {"source": "squares", "count": 4}}).build()
    assert [record["square"] for record in datakiln.open("results/squares")] == [0, 1, 4, 9]


@pytest.mark.parametrize("name", ["images", "text", "tfds", "audit"])
def test_a_topic_s_examples_run(project, name, monkeypatch):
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
        real_tfds()  # keeps TFDS from looking in its bucket
    examples = blocks(ROOT / f"docs/{name}.md", "python")
    assert examples
    for code in examples:
        exec(code, {})
