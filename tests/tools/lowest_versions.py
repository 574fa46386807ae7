"""The lowest versions that pyproject.toml allows, and a short build with them.

Usage: python -m tests.tools.lowest_versions python | requirements | build ENVIRONMENT
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
import wave
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

import datakiln
from tests.tools.formats import GENERAL_FORMATS
from tests.tools.pictures import encoded, picture, save
from tests.tools.project import ROOT, Project

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = ("audio", "heic")
"""The others bring gigabytes, or leave their versions to those that do."""
FORMATS = list(GENERAL_FORMATS)
DATASETS = {
    "photos": {"source": "images", "path": "photos"},
    "small": {"source": "images", "path": "photos", "resize": {"shorter_side": 8}, "encode": {}},
    "table": {
        "source": "table",
        "path": "a.csv",
        "columns": {"town": "text", "size": "float32", "audio": "audio", "label": "label"},
    },
    "lines": {"source": "text", "path": "a.jsonl", "dedupe": "near"},
}
SAMPLES = 12
READ = """
import sys, datakiln, google_crc32c
assert google_crc32c.implementation == "c", "google-crc32c falls back on Python, which is slow"
for name in sys.argv[2:]:
    for format in sys.argv[1].split():
        records = datakiln.open(f"results/{name}", ["train", "val"], format=format)
        print(name, format, *(record["label"] for record in records))
"""


def lowest(specifiers, name):
    bounds = [each.version for each in specifiers if each.operator in (">=", "==", "~=")]
    return bounds[0] if bounds else sys.exit(f"pyproject.toml gives {name} no lower bound")


def python():
    print(f"python={lowest(SpecifierSet(PROJECT['requires-python']), 'Python')}")


def requirements():
    extras = [each for extra in EXTRAS for each in PROJECT["optional-dependencies"][extra]]
    for each in map(Requirement, PROJECT["dependencies"] + extras):
        if not each.marker or each.marker.evaluate():
            print(f"{each.name}=={lowest(each.specifier, each.name)}")


def write_inputs(root):
    rows, lines = ["town,size,audio,label"], []
    for n in range(SAMPLES):
        label, format = "ab"[n % 2], ("JPEG", "PNG", "WEBP")[n % 3]
        save(root / f"photos/{label}/{n}.{format.lower()}", encoded(picture(n), format))
        with wave.open(str(root / f"{n}.wav"), "wb") as clip:
            clip.setparams((1, 2, 8000 * (1 + n % 2), 0, "NONE", ""))
            clip.writeframes(bytes(range(n, n + 100)))
        rows.append(f"café près de la rivière numéro {n},{n / 2},{n}.wav,{label}")
        lines.append(json.dumps({"text": " ".join(f"w{n}x{k}" for k in range(9)), "label": label}))
    (root / "a.csv").write_text("\n".join(rows), encoding="cp1252")
    (root / "a.jsonl").write_text("\n".join(lines))


def build(environment):
    """What it builds is read both there and here."""
    programs = Path(environment).absolute() / "bin"
    with tempfile.TemporaryDirectory() as folder:
        project, shared = Project(folder), {"formats": FORMATS, "holdout": {"val": 0.25}}
        write_inputs(project.root)
        project.configure(datasets={name: own | shared for name, own in DATASETS.items()})
        alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        run = {"cwd": folder, "env": alone, "check": True}
        subprocess.run([programs / "datakiln", "build", "all", "report"], **run)
        command = [programs / "python", "-c", READ, " ".join(FORMATS), *DATASETS]
        read = subprocess.run(command, stdout=subprocess.PIPE, text=True, **run).stdout.splitlines()
        assert len(read) == len(DATASETS) * len(FORMATS), read
        for name, format, *labels in map(str.split, read):
            records = datakiln.open(project.results / name, ["train", "val"], format=format)
            assert labels == [str(record["label"]) for record in records], (name, format)
            assert sorted(labels) == sorted("01" * (SAMPLES // 2)), (name, format)
            assert name != "table" or records[0]["town"].startswith("café près"), format
    print("built and read", len(read), "datasets and formats with the lowest versions")


if __name__ == "__main__":
    {"python": python, "requirements": requirements, "build": build}[sys.argv[1]](*sys.argv[2:])
