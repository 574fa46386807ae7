"""Builds every kind of dataset that needs no extra, with the datakiln of another environment.

Usage: python -m tests.tools.fresh_install ENVIRONMENT
"""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

from datakiln.core import discovery
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.project import ROOT, Project

EXTRAS = ("audio", "huggingface", "torchvision")
FORMATS = list(GENERAL_FORMATS)
STEPS = {
    "text": {"tokenize": {"tokenizer": "google-bert/bert-base-uncased", "max_length": 16}},
    "images": {"resize": {"shorter_side": 8}, "encode": {"format": "jpeg"}, "dedupe": "near"},
    "random_images": {"resize": {"size": 4}},
}
READ = """
import sys, datakiln
for folder in sys.argv[1:]:
    assert len(list(datakiln.open(folder))) > 0
print(datakiln.__file__, "read", len(sys.argv) - 1, "splits on Python", sys.version.split()[0])
"""


def main(environment):
    programs = Path(environment).absolute() / "bin"
    with tempfile.TemporaryDirectory() as folder:
        project, datasets = Project(folder), {}
        for source in discovery.names("sources"):
            if source not in EXTRAS:
                example = importlib.import_module(f"tests.examples.{source}")
                own = Project(project.root / source)
                options = example.example(own.root) | STEPS.get(source, {}) | {"formats": FORMATS}
                options.get("columns", {}).pop("audio", None)  # an extra too
                datasets[own] = getattr(example, "OTHERS", {}) | {"data": options}
        for own, declared in datasets.items():
            own.configure(datasets=declared)
            run = {"cwd": own.root, "check": True}
            subprocess.run([programs / "datakiln", "build", "--quiet", "all"], **run)
            splits = [path.parent for path in own.results.glob("data/**/__meta__")]
            subprocess.run([programs / "python", "-I", "-c", READ, *splits], **run)
        subprocess.run([programs / "datakiln", "build", "report"], **run)
        subprocess.run([programs / "datakiln", "--version"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
