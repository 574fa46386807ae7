"""What one job for each file costs. The first rows are whole runs from nothing on the shipped
config, and on 10,000 photos of 320x240, against release 2ec5404 with its config. Each of the many
datasets has two splits, a figure, an audit and Croissant metadata. Their times are the best of
three, and include Snakemake's start with the SLURM plugin installed.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks import photos
from benchmarks.harness import ROOT, Result, measure, project, snakemake
from tests.tools.project import Project
from tests.tools.samples import notes, write_notes

TITLE = "Rules"
RELEASE = "2ec5404"


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    release = scratch / "release"
    release.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", release / "src"], check=True)
    images = photos.fill(scratch / "photos", photos.crops(320, 240), 200 if quick else 10_000)
    source = {"source": "images", "path": str(images), "formats": ["webdataset"]}
    own = {"packed": source, "letterboxed": source | {"resize": {"size": 64}}}
    config = yaml.safe_load((release / "config.yaml").read_text())
    config["datasets"] |= {
        f"{name}_photos": each | {"on_demand": True} for name, each in own.items()
    }
    targets = ["digits"] if quick else ["all_figures", "clrs_train"]
    for target in [*targets, *(f"{name}_photos_train" for name in own)]:
        before, now = (_from_nothing(scratch, root, config, target) for root in (release, ROOT))
        measured = f"{now / before:.2f} ({now:.1f} s against {before:.1f} s)"
        yield Result(f"`{target}`, CPU against {RELEASE}", measured, "at most 1", now <= before)
    yield from _many(scratch / "many", 20 if quick else 1000)


def _from_nothing(scratch: Path, root: Path, config: dict[str, Any], target: str) -> float:
    folder = scratch / "work"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "examples", folder / "examples")
    project(folder, config)
    command = [sys.executable, "-m", "snakemake", target, "-s", root / "Snakefile", "--cores", 2]
    return measure(command, folder, PYTHONPATH=str(root / "src")).cpu


def _many(folder: Path, count: int) -> Iterator[Result]:
    options = notes(audit=True, holdout={"val": 0.2})
    project(folder, {"datasets": {f"d{k}": options for k in range(count)}})
    write_notes(folder / "notes.csv")
    Project(folder).build()
    os.sync()
    for what, targets, limit in (("a no-op", [], 10), ("one named target", ["d7_train"], 4)):
        runs = [snakemake(folder, *targets) for _ in range(3)]
        if not all("Nothing to be done" in each.output for each in runs):
            raise RuntimeError(f"{what} ran jobs")
        best = min(runs, key=lambda each: each.wall)
        measured = f"{best.wall:.1f} s ({best.cpu:.1f} s CPU)"
        yield Result(
            f"{what} with {count:,} datasets", measured, f"under {limit} s", best.wall < limit
        )
