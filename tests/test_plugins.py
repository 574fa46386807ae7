"""The example of docs/plugins.md, installed as a user would install it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

from datakiln import KilnError
from datakiln.config import check_config
from datakiln.config.json_schema import config_schema
from datakiln.core import discovery
from datakiln.plugins import Field, Transform
from tests.test_docs import blocks
from tests.tools.pictures import picture, save
from tests.tools.project import ROOT

EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder on the path, whose packages no other test sees."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    caches = (discovery._entry_points, discovery._plugin)
    for cache in caches:
        cache.cache_clear()
    yield folder
    for cache in caches:
        cache.cache_clear()
    sys.modules.pop("datakiln_fasta", None)


@pytest.mark.slow
def test_the_example_package_adds_a_source_a_step_and_a_format(project, site, monkeypatch):
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, EXAMPLE]
    subprocess.run(install, check=True)
    (project.root / "genes.fasta").write_text(">one\nGGCC\nAT\n>two\nATAT\n>three\ngc\n")
    config = yaml.safe_load(blocks(ROOT / "docs/plugins.md", "yml")[0])
    project.configure(**config)
    path = ":".join([str(site), *sys.path])
    outcome = project.snakemake("genes_train", "--cores", 1, env={"PYTHONPATH": path})
    assert outcome.ok, outcome.output
    lines = (project.results / "genes/jsonl/train/train-0.jsonl").read_text().splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["GGCCAT", "gc"]
    for name in ("jsonl", "parquet"):
        shares = [record["gc"] for record in project.open("genes", format=name)]
        assert shares == pytest.approx([4 / 6, 1])
    assert '"gc_content"' in config_schema()
    with pytest.raises(KilnError, match="did you mean fasta"):
        check_config({"datasets": {"d": {"source": "fsta"}}})


def test_the_page_quotes_the_example():
    page = ROOT / "docs/plugins.md"
    for language, file in (("python", "datakiln_fasta.py"), ("toml", "pyproject.toml")):
        assert blocks(page, language)
        for code in blocks(page, language):
            assert code in (EXAMPLE / file).read_text()


def declare(site, package, entry, group="sources"):
    folder = site / f"{package}-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[datakiln.{group}]\n{entry}\n")


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["absent:Source"], "of the package p0, cannot be imported: ModuleNotFoundError"),
        (["json:loads"], r"is not a subclass of datakiln\.plugins\.Source"),
        (["datakiln.plugins:Source"], "has no layout, scan"),
        (["a:b", "c:d"], "is also in p[01]"),
    ],
)
def test_a_broken_package_is_named(site, targets, message):
    for number, target in enumerate(targets):
        declare(site, f"p{number}", f"odd = {target}")
    with pytest.raises(KilnError, match=message):
        check_config({"datasets": {"d": {"source": "odd"}}})


class FileSize(Transform):
    version = 1

    def output_schema(self, schema):
        return schema | {"size": Field("tensor", "int64", role="derived")}

    def apply(self, batch, schema, work):
        return batch | {"size": np.array([len(file) for file in batch["image"]], np.int64)}


def test_a_step_before_resize_gets_the_files_that_its_schema_promises(project, site):
    declare(site, "p", f"file_size = {__name__}:FileSize", "steps")
    file = project.root / "photos/a.png"
    save(file, picture(0, 16, 16))
    steps = [{"file_size": {}}, {"resize": {"size": 8}}]
    project.configure(datasets={"d": {"source": "images", "path": "photos", "steps": steps}})
    project.build("d_train")
    assert project.open("d")[0]["size"] == file.stat().st_size


def test_a_built_in_name_wins_and_needs_no_entry_points(site, monkeypatch):
    asked = []
    look = discovery._entry_points
    monkeypatch.setattr(discovery, "_entry_points", lambda kind: asked.append(kind) or look(kind))
    declare(site, "p", "sklearn = absent:Source")
    dataset = {"source": "sklearn", "name": "digits", "steps": [{"map": "p.py:f", "batch": 2}]}
    check_config({"datasets": {"d": dataset}})
    assert not {"sources", "transforms"} & set(asked)
