"""The workflow outside its checkout: from a wheel, from git, as a module and under conda."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv

import pytest
import yaml

from tests.tools.project import ROOT, Project, need, tree
from tests.tools.samples import notes, write_notes

WHERE = "import datakiln; print(datakiln.SNAKEFILE)"
PIP = ["-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def python(tmp_path, monkeypatch):
    """A new environment that borrows this one's libraries, but not its datakiln."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return tmp_path / "env/bin/python"


@pytest.mark.slow
@pytest.mark.parametrize("installed_from", ["wheel", "git"])
def test_an_installed_datakiln_builds_in_an_empty_folder(project, python, tmp_path, installed_from):
    source = f"git+{ROOT.as_uri()}"
    if installed_from == "wheel":
        subprocess.run([python, *PIP, "wheel", *OFFLINE, "-w", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("datakiln-*.whl")
    else:
        need((ROOT / ".git").exists(), "this is not a git checkout")
    install = [python, *PIP, "install", *OFFLINE, "--ignore-installed", source]
    subprocess.run(install, check=True)
    command = python.with_name("datakiln")
    assert str(tmp_path / "env") in project.run([python, "-c", WHERE]).output
    assert project.run([command, "init"]).ok
    outcome = project.run([command, "build", "all_figures"])
    assert outcome.ok, outcome.output
    assert (project.results / "figures/digits.png").exists()
    if installed_from == "wheel":
        subprocess.run(install, check=True)
        assert "Nothing to be done" in project.run([command, "build", "all_figures"]).output


@pytest.mark.slow
def test_the_documented_module_trains_again_only_when_its_split_changes(project):
    page = (ROOT / "docs/workflow.md").read_text()
    snakefile, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (project.root / "Snakefile").write_text(snakefile)
    (project.root / "train.py").write_text(script)
    model = project.root / "model.pickle"

    def trains(seed):
        digits = {"source": "sklearn", "name": "digits", "holdout": {"val": 0.2, "seed": seed}}
        project.configure(datasets={"digits": digits})
        before = model.exists() and model.stat().st_mtime_ns
        outcome = project.run([sys.executable, "-m", "snakemake", "--cores", "2"])
        assert outcome.ok, outcome.output
        return model.stat().st_mtime_ns != before

    assert [trains(0), trains(0), trains(1), trains(1)] == [True, False, True, False]
    assert not (project.results / "digits/npz/val").exists()


@pytest.mark.slow
def test_jobs_run_in_their_conda_environment(project, tmp_path):
    need(
        shutil.which("conda") and os.environ.get("SNAKEMAKE_CONDA_PREFIX"),
        "needs conda, and SNAKEMAKE_CONDA_PREFIX with envs/base.yaml made in it, as in .ci/run",
    )
    local = Project(tmp_path / "local")
    for each in (project, local):
        write_notes(each.root / "notes.csv")
        each.configure(datasets={"notes": notes(audit=True, formats=["webdataset", "parquet"])})
    outcome = project.snakemake("--sdm", "conda", "--printshellcmds")
    assert outcome.ok, outcome.output
    (log,) = project.root.glob(".snakemake/log/*.snakemake.log")
    assert "Activating conda environment" in log.read_text()
    assert f"{sys.executable} " not in outcome.output
    local.build()
    assert tree(project.results / "notes/webdataset") == tree(local.results / "notes/webdataset")


def test_the_base_environment_lists_every_dependency_of_a_job():
    def names(requirements):
        return {re.match(r"[\w-]+", each)[0].replace("_", "-") for each in requirements}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    *conda, pip = yaml.safe_load((ROOT / "envs/base.yaml").read_text())["dependencies"]
    listed = {
        re.sub("^python-(?=xxhash)|-(base|core)$", "", name)
        for name in names([*conda, *pip["pip"]])
    }
    assert names(project["dependencies"]) - listed == {"snakemake"}
