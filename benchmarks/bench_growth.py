"""Whole `snakemake` runs, start-up included, on 320x240 crops of real photos in ten class folders,
letterboxed to 64x64, with a tenth held out, as WebDataset. Each photo has content of its own. Times
are CPU seconds. There are 100,000 photos, unless `DATAKILN_PHOTOS` says otherwise.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import datakiln
from benchmarks import photos
from benchmarks.harness import Result, project, snakemake

TITLE = "Datasets that grow"
TARGETS = ("photos_train", "photos_val")


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    count = 2000 if quick else int(os.environ.get("DATAKILN_PHOTOS", 100_000))
    jpegs = photos.crops(320, 240)
    for stable, added, limit in ((True, 1, 0.1), (False, count // 100, 1 / 3)):
        images = scratch / "photos"
        _write(images, jpegs, range(count) if stable else range(0))
        options = {"source": "images", "path": str(images), "holdout": {"val": 0.1}}
        options |= {"resize": {"size": 64}, "formats": ["webdataset"], "stable": stable}
        folder = project(scratch / f"stable-{stable}", {"datasets": {"photos": options}})
        full, before = snakemake(folder, *TARGETS), _shards(folder)
        _write(images, jpegs, range(count + 1, count + 1 + added) if added > 1 else [count])
        again, after = snakemake(folder, *TARGETS), _shards(folder)
        share, changed = again.cpu / full.cpu, len(after - before)
        yield Result(
            f"{added:,} more of {count:,} photos, {'with' if stable else 'without'} `stable`",
            f"{share:.3f} of the first build ({again.cpu:.1f} s against {full.cpu:.1f} s); "
            f"{changed} of {len(after)} shards are new",
            f"under {limit:.2f}" + (", and one shard" if stable else ""),
            share < limit and (changed == 1 or not stable),
        )


def _write(folder: Path, jpegs: list[bytes], numbers: range | list[int]) -> None:
    for number in numbers:
        jpeg, path = jpegs[number % len(jpegs)], folder / f"class{number % 10}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        comment = b"\xff\xfe\x00\x0a" + number.to_bytes(8)
        path.write_bytes(jpeg[:2] + comment + jpeg[2:])


def _shards(folder: Path) -> set[str]:
    manifests = datakiln.open(folder / "results/photos", ["train", "val"]).manifests
    return {shard.sha256 for manifest in manifests for shard in manifest.shards}
