"""Tables are built into Parquet by a whole Snakemake run on one core. Ten times the files should
take at most about ten times as long. The fixed cost is that of a run on a table of one row.

The sizes are 300 and 3,000 files of 20 rows of JSON Lines in Zstandard for `text`, and 500 and
5,000 small images named by a CSV for `table`.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

import datakiln
from benchmarks.harness import Result, Usage, project, snakemake

TITLE = "Tables"


_Maker = Callable[[Path, int], tuple[dict[str, Any], int]]
"""Writes an input of some size into a folder, and gives its options and its number of rows."""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    share = 5 if quick else 1
    start = _build(scratch, _numbers, 1).cpu
    for what, make, count in (("files of text", _parts, 3000), ("named images", _images, 5000)):
        count //= share
        tenth, whole = (_build(scratch, make, size).cpu for size in (count // 10, count))
        yield Result(
            f"CPU for {count:,} {what} against a tenth of them",
            f"{whole / tenth:.1f}× ({whole:.1f} s against {tenth:.1f} s; {start:.1f} s is fixed)",
            "at most 12×",
            whole <= 12 * tenth,
        )


def _build(scratch: Path, make: _Maker, size: int) -> Usage:
    folder = scratch / f"{make.__name__}{size}"
    (folder / "files").mkdir(parents=True)
    options, rows = make(folder, size)
    project(folder, {"datasets": {"d": options | {"formats": ["parquet"]}}})
    usage = snakemake(folder, "d_train", cores=1)
    if len(datakiln.open(folder / "results/d")) != rows:
        raise RuntimeError("the build lost rows")
    return usage


def _parts(folder: Path, files: int) -> tuple[dict[str, Any], int]:
    for number in range(files):
        rows = ({"text": f"Review {n} of part {number}", "label": n % 3} for n in range(20))
        packed = pa.compress("\n".join(map(json.dumps, rows)).encode(), "zstd", asbytes=True)
        (folder / f"files/{number:05}.jsonl.zst").write_bytes(packed)
    return {"source": "text", "path": "files/*.jsonl.zst"}, 20 * files


def _images(folder: Path, files: int) -> tuple[dict[str, Any], int]:
    random = np.random.default_rng(0)
    for number in range(files):
        pixels = random.integers(0, 256, (32, 32, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"files/{number}.jpg")
    lines = (f"{number}.jpg,{number % 10}\n" for number in range(files))
    (folder / "labels.csv").write_text("image,label\n" + "".join(lines))
    columns = {"image": {"kind": "image", "root": "files"}, "label": "label"}
    return {"source": "table", "path": "labels.csv", "columns": columns}, files


def _numbers(folder: Path, rows: int) -> tuple[dict[str, Any], int]:
    values = np.random.default_rng(0).normal(size=(rows, 8)) * 100
    np.savetxt(folder / "numbers.csv", values, "%.4f", ",", header="a,b,c,d,e,f,g,h", comments="")
    return {"source": "table", "path": "numbers.csv"}, rows
