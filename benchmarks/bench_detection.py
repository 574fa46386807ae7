"""A generated COCO file with the real one's 118,000 images and 860,000 boxes, each with an outline
of 24 points, is scanned by datakiln and loaded by pycocotools. The images are distinct JPEGs of
under a kilobyte, so hashing real photos is not in the figure. The scan is a whole process: it
lists, hashes and checks every image, and reads, checks and stores every box.
"""

import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Result, Usage, measure, project

TITLE = "Detection"

_PEER = "from pycocotools.coco import COCO; COCO('train.json')"
_SCAN = """
from datakiln.config import load_config
from datakiln.pipeline.job import Job
from datakiln.pipeline.assignment import assign_splits
config = load_config()
assign_splits(Job(config.folders, config.datasets["street"]), None, ["train"])
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    images, boxes = (11_800, 86_000) if quick else (118_000, 860_000)
    tenth = _scan(scratch / "tenth", images // 10, boxes // 10)
    whole = _scan(scratch / "whole", images, boxes)
    peer = measure([sys.executable, "-c", _PEER], scratch / "whole")
    size = (scratch / "whole/train.json").stat().st_size / 1e6
    yield Result(
        f"scanning {images:,} images and {boxes:,} boxes ({size:.0f} MB): CPU against pycocotools",
        f"{whole.cpu / peer.cpu:.2f}× ({whole.cpu:.1f} s against {peer.cpu:.1f} s)",
        "at most 2×",
        whole.cpu <= 2 * peer.cpu,
    )
    yield Result("peak memory", f"{whole.peak_mb:,.0f} MB against {peer.peak_mb:,.0f} MB")
    yield Result(
        "CPU for ten times the files",
        f"{whole.cpu / tenth.cpu:.1f}× ({whole.cpu:.1f} s against {tenth.cpu:.1f} s)",
        "at most 12×",
        whole.cpu <= 12 * tenth.cpu,
    )


def _scan(folder: Path, images: int, boxes: int) -> Usage:
    dataset = {"source": "coco", "path": "images", "annotations": "train.json"}
    project(folder, {"datasets": {"street": dataset}})
    (folder / "images").mkdir()
    file = io.BytesIO()
    Image.new("RGB", (64, 48)).save(file, "JPEG", comment=b"########")
    listed = [{"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 48} for n in range(images)]
    for number in range(images):
        data = file.getvalue().replace(b"########", b"%08d" % number)
        (folder / f"images/{number}.jpg").write_bytes(data)
    categories = [{"id": number + 1, "name": f"class {number}"} for number in range(80)]
    with (folder / "train.json").open("w") as text:
        text.write(json.dumps({"images": listed, "categories": categories})[:-1])
        text.write(', "annotations": [')
        text.writelines(_annotations(images, boxes))
        text.write("]}")
    return measure([sys.executable, "-c", _SCAN], folder)


def _annotations(images: int, boxes: int) -> Iterator[str]:
    random = np.random.default_rng(0)
    outlines = [json.dumps(row) for row in random.uniform(0, 640, (1000, 48)).round(2).tolist()]
    sizes = [json.dumps(row) for row in random.uniform(1, 24, (1000, 4)).round(2).tolist()]
    for number, image in enumerate(random.integers(images, size=boxes).tolist()):
        yield (
            f'{"," * bool(number)}{{"segmentation": [{outlines[number % 1000]}], "area": 702.105, '
            f'"iscrowd": 0, "image_id": {image}, "bbox": {sizes[number % 1000]}, '
            f'"category_id": {number % 80 + 1}, "id": {number}}}'
        )
