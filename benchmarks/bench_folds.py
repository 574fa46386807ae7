"""Five folds are measured in whole `snakemake` runs of all targets, start-up, figure and audit
included: 4,000 crops of real photos of 320x240, letterboxed to 64x64 with a fifth held out, and
200,000 rows of text. Times are CPU seconds, the lesser of two runs.

What the statistics add is less than runs differ by, so it is timed within one process: the CPU time
in the code that gathers them, against the rest of the build of `train`. That is done on 1,000 of
the photos, and on 20,000 random grey images of 28x28, which cost next to nothing to make.
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import simplejpeg

from benchmarks import photos
from benchmarks.harness import Result, project, snakemake
from datakiln.core.moments import ShardMoments
from tests.tools.project import Project

TITLE = "Folds and statistics"


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    jpegs, count = photos.crops(320, 240, 4), 400 if quick else 4000
    images = {"source": "images", "path": str(photos.fill(scratch / "photos", jpegs, count))}
    texts = {"source": "text", "path": str(_write_texts(scratch / "texts.csv", 50 * count))}
    for what, dataset in (
        (f"{count:,} photos", images | {"resize": {"size": 64}}),
        (f"{50 * count:,} texts", texts | {"formats": ["parquet"]}),
    ):
        yield from _folds(scratch, what, dataset | {"holdout": {"test": 0.2}})

    few = {"source": "images", "path": str(photos.fill(scratch / "few", jpegs, count // 4))}
    small = {"source": "random_images", "count": 5 * count, "size": 28}
    for what, dataset in (
        ("photos at 224x224", few | {"resize": {"size": 224}}),
        (
            "the same, normalized, in folds",
            few | {"resize": {"size": 224, "normalize": True}, "folds": 5},
        ),
        ("small images", small),
    ):
        yield _statistics(scratch, what, dataset)
    with mock.patch.object(simplejpeg, "decode_jpeg", wraps=simplejpeg.decode_jpeg) as decode:
        _build(scratch, few | {"check": "headers"})
    calls = decode.call_count
    yield Result("decodes of photos packed with `check: headers`", str(calls), "none", not calls)


def _write_texts(path: Path, count: int) -> Path:
    random = np.random.default_rng(0)
    words = np.array(["".join(each) for each in random.choice(list("aeioustrnlmd"), (5000, 6))])
    lines = (f"{' '.join(row)},{n % 7}" for n, row in enumerate(random.choice(words, (count, 40))))
    path.write_text("\n".join(["text,label", *lines]))
    return path


def _folds(scratch: Path, what: str, dataset: dict[str, Any]) -> Iterator[Result]:
    seconds: dict[int | None, list[float]] = {None: [], 5: []}
    size = {}
    for folds in (None, 5, 5, None):
        folder = project(scratch / "run", {"datasets": {"d": dataset | {"folds": folds}}})
        seconds[folds].append(snakemake(folder).cpu)
        size[folds] = sum(
            f.stat().st_size for f in (folder / "results/d").rglob("*") if f.is_file()
        )
        shutil.rmtree(folder)
    one, five = min(seconds[None]), min(seconds[5])
    for measure, ratio, details in (
        ("time", five / one, f"{five:.1f} s against {one:.1f} s"),
        ("disk", size[5] / size[None], f"{size[5] / 1e6:.1f} MB against {size[None] / 1e6:.1f} MB"),
    ):
        measured = f"{ratio:.2f} times one build ({details})"
        yield Result(f"five folds of {what}: {measure}", measured, "at most 1.1", ratio <= 1.1)


def _build(scratch: Path, dataset: dict[str, Any]) -> None:
    Project(scratch / "run").configure(datasets={"d": dataset}).build("d_train")
    shutil.rmtree(scratch / "run")


def _statistics(scratch: Path, what: str, dataset: dict[str, Any]) -> Result:
    spent, add = [], ShardMoments.add

    def timed(*arguments: Any) -> None:
        started = time.process_time()
        add(*arguments)
        spent.append(time.process_time() - started)

    _build(scratch, dataset)  # so that imports do not dilute the share
    started = time.process_time()
    with mock.patch.object(ShardMoments, "add", timed):
        _build(scratch, dataset)
    share = sum(spent) / (time.process_time() - started - sum(spent))
    return Result(f"statistics of {what}", f"add {share:.1%}", "at most 5%", share <= 0.05)
