"""Whole `snakemake photos_train` runs, start-up included, on 320x240 crops of real photos in ten
class folders, letterboxed to 64x64 and written as WebDataset. Times are wall-clock, with the files
in the page cache. The one-core run is also pinned to one core. Memory is the peak of the largest
process.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import datakiln
from benchmarks import photos
from benchmarks.harness import Result, Usage, snakemake

TITLE = "Scale"


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    few, many = (1000, 10_000) if quick else (20_000, 200_000)
    jpegs = photos.crops(320, 240)
    small = _build(scratch / "few", photos.fill(scratch / "few-in", jpegs, few), cores=2)
    images = photos.fill(scratch / "many-in", jpegs, many)
    alone = _build(scratch / "alone", images, cores=1)
    expected = _shards(scratch / "alone")
    shutil.rmtree(scratch / "alone")
    full = _build(scratch / "many", images, cores=2)
    if _shards(scratch / "many") != expected:
        raise RuntimeError("one core and two gave different bytes")

    growth, peak = full.wall / small.wall, max(full.peak_mb, alone.peak_mb)
    text = f"{growth:.1f}x the time ({full.wall:.1f} s, {small.wall:.1f} s)"
    yield Result(f"{many:,} images against {few:,}", text, "about 10x at most", growth <= 11)
    text = f"{peak:.0f} MB ({small.peak_mb:.0f} MB for {few:,})"
    yield Result(f"memory of a job, {many:,} images", text, "under 500 MB", peak < 500)
    gain = alone.wall / full.wall
    text = f"{gain:.3f}x as fast ({full.wall:.1f} s, {alone.wall:.1f} s)"
    yield Result("two cores against one", text, "at least 1.7x", gain >= 1.7)

    (images / "class7/7.jpg").write_bytes(jpegs[-1])
    edit = snakemake(scratch / "many", "photos_train")
    changed = sum(a != b for a, b in zip(_shards(scratch / "many"), expected, strict=True))
    share = edit.wall / full.wall
    text = (
        f"{share:.3f} of the time ({edit.wall:.1f} s); {changed} of {len(expected)} shards differ"
    )
    yield Result(f"one edited image of {many:,}", text, "under 0.1", share < 0.1 and changed == 1)


def _build(folder: Path, images: Path, cores: int) -> Usage:
    project = photos.photos_project(folder, images, "webdataset", resize={"size": 64})
    os.sync()  # so that the run does not wait for what was written before it
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        return snakemake(project, "photos_train", cores=cores)
    finally:
        os.sched_setaffinity(0, allowed)


def _shards(project: Path) -> list[str]:
    (manifest,) = datakiln.open(project / "results/photos").manifests
    return [shard.sha256 for shard in manifest.shards]
