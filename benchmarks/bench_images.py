"""Whole `snakemake photos_train` runs, start-up included. The large photos are copies of the
twelve in Debian's mate-backgrounds, and the small ones are crops of them. Decoding alone is one
process that calls `np.asarray(Image.open(path))` on each file; the second ratio is to simplejpeg,
the faster decoder that datakiln itself uses. The no-op is a run of `all`; the files that it opens
are counted by an audit hook in each of its processes, which has to see an edited file.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import photos
from benchmarks.harness import Result, measure, snakemake

TITLE = "Images"

_DECODE = """
import pathlib, sys
import numpy as np
from PIL import Image
for path in pathlib.Path(sys.argv[1]).rglob("*.jpg"):
    np.asarray(Image.open(path))
"""

_DECODE_AS_DATAKILN = """
import pathlib, sys, simplejpeg
for path in pathlib.Path(sys.argv[1]).rglob("*.jpg"):
    simplejpeg.decode_jpeg(path.read_bytes())
"""

_COUNT_OPENS = """
import os, sys
def note(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".jpg"):
        with open(os.environ["OPENED"], "a") as file:
            print(arguments[0], file=file)
sys.addaudithook(note)
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    yield from _large(scratch / "large", 48 if quick else 960)
    yield from _small(scratch / "small", 500 if quick else 10_000)
    yield from _no_op(scratch / "no-op", 2000 if quick else 100_000)


def _against_decoding(folder: Path, images: Path, size: int) -> tuple[float, str]:
    pillow, bare = (
        measure([sys.executable, "-c", code, images]).cpu for code in (_DECODE, _DECODE_AS_DATAKILN)
    )
    project = photos.photos_project(folder / "one", images, "npz", resize={"size": size})
    build = snakemake(project, "photos_train", cores=1).cpu
    ratios = f"{build / pillow:.2f}x Pillow's decoding alone, {build / bare:.2f}x simplejpeg's"
    return build / pillow, f"{build:.1f} s CPU: {ratios}"


def _large(folder: Path, count: int) -> Iterator[Result]:
    images = photos.fill(folder / "in", photos.originals(), count)
    ratio, text = _against_decoding(folder, images, 512)
    what = f"letterbox {count:,} photos of 1 to 5 megapixels to 512x512"
    yield Result(what, text, "at most 1.25x Pillow's", ratio <= 1.25)

    options = {"resize": {"size": 512}, "resources": {"jobs": 1, "threads": 2}}
    build = snakemake(
        photos.photos_project(folder / "two", images, "npz", **options), "photos_train"
    )
    busy = build.cpu / build.wall
    text = f"{busy:.2f} cores busy, {build.peak_mb:.0f} MB"
    yield Result("the same in one job of two threads", text, "well over 1", busy > 1.3)
    shutil.rmtree(folder)


def _small(folder: Path, count: int) -> Iterator[Result]:
    images = photos.fill(folder / "in", photos.crops(500, 375), count)
    _, text = _against_decoding(folder, images, 224)
    yield Result(f"letterbox {count:,} photos of 0.2 megapixels to 224x224", text)
    shutil.rmtree(folder)


def _no_op(folder: Path, count: int) -> Iterator[Result]:
    images = photos.fill(folder / "in", photos.crops(32, 32), count)
    project = photos.photos_project(folder / "work", images, "webdataset")
    snakemake(project)
    seconds = min(snakemake(project).wall for _ in range(3))
    opened = _opened(project, "all")
    (images / "class0/0.jpg").write_bytes((images / "class1/1.jpg").read_bytes())
    if not _opened(project, "photos_train"):
        raise RuntimeError("the audit hook did not see an edited file being opened")
    text = f"{seconds:.1f} s, {opened} files opened"
    yield Result(
        f"no-op over {count:,} images", text, "under 5 s, none", seconds < 5 and not opened
    )
    shutil.rmtree(folder)


def _opened(project: Path, target: str) -> int:
    hooks, log = project.parent / "hooks", project.parent / "opened"
    hooks.mkdir(exist_ok=True)
    (hooks / "sitecustomize.py").write_text(_COUNT_OPENS)
    log.write_text("")
    command = [sys.executable, "-m", "datakiln", "build", target, "--cores", 2]
    search = os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")]))
    measure(command, project, PYTHONPATH=search, OPENED=str(log))
    return len(log.read_text().splitlines())
