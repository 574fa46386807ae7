"""The tutorial, followed block by block."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.project import ROOT, need

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE)
TITLED = {title: code for _, title, code in BLOCKS if title}
ENV = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}


def without_sizes(text):
    """Sizes in bytes may differ with the libraries' versions."""
    return re.sub(r"[\d.]+ [kM]B", "", text)


def test_each_command_does_what_the_tutorial_says(project):
    (_, _, install), *steps = BLOCKS
    assert "pip install ." in install  # which .ci/fresh-install does
    printed = []
    for language, title, code in steps:
        if language == "text":
            for line in code.splitlines():
                assert without_sizes(line) in without_sizes(printed[-1])
        elif language == "sh" and not title:
            outcome = project.run(["bash", "-e", "-c", code], env=ENV)
            assert outcome.ok == ("# fails" not in code), outcome.output
            printed.append(outcome.output)
        elif language != "sh":
            (project.root / title).write_text(code)
    accuracies = re.findall(r"accuracy on val: (\S+)", "".join(printed))
    assert len(accuracies) == 2 and min(map(float, accuracies)) > 0.9
    assert len(project.open("photos", ["train", "val"])) == 700
    assert project.run(["snakemake", "--cores", "2"], env=ENV).output.count("Nothing to be done")


def get_photos(project):
    for name in ("config.yaml", "get_photos.py"):
        (project.root / name).write_text(TITLED[name])
    assert project.run([sys.executable, "get_photos.py", "500"]).ok


def test_the_command_for_a_cluster_builds(project):
    on_cluster = [str(ROOT / "tests/tools/local-slurm"), "run"]
    up = subprocess.run([*on_cluster, "sinfo"], capture_output=True).returncode == 0
    need(up, "no test cluster is running: tests/tools/local-slurm start")
    get_photos(project)
    sooner = "--seconds-between-status-checks 1 --slurm-init-seconds-before-status-checks 1"
    outcome = project.run(
        [*on_cluster, *TITLED["on the cluster"].split(), *sooner.split()], env=ENV
    )
    assert outcome.ok, outcome.output
    assert len(project.open("photos", "val")) == 100
    listing = [*on_cluster, "squeue", "--noheader", "--states=all", "--format=%Z"]
    assert str(project.root) in subprocess.check_output(listing, text=True).splitlines()


def test_the_pytorch_model_learns(project):
    torch = pytest.importorskip("torch")
    get_photos(project)
    project.build("photos_train", "photos_val")
    torch.manual_seed(0)
    names = {}
    exec(TITLED["train_torch.py"], names)
    val = next(project.open("photos", "val").batches(100))
    scores = names["model"](torch.from_numpy(val["image"]).flatten(1) / 255)
    assert (scores.argmax(1).numpy() == val["label"]).mean() > 0.8
