"""Folders of real photos for the image benchmarks, made from Debian's mate-backgrounds."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import project

NATURE = Path("/usr/share/backgrounds/mate/nature")


def originals() -> list[bytes]:
    """Twelve JPEG photos of 1.3 to 4.9 megapixels."""
    if not NATURE.is_dir():
        raise RuntimeError("the real photos are absent: apt-get install mate-backgrounds")
    return [path.read_bytes() for path in sorted(NATURE.glob("*.jpg"))]


def crops(width: int, height: int, each: int = 20) -> list[bytes]:
    """Seeded parts of each photo, scaled to about this size, as JPEG files of quality 90."""
    random, found = np.random.default_rng(0), []
    for data in originals():
        photo = Image.open(io.BytesIO(data))
        photo.thumbnail((4 * width, 4 * height))
        for _ in range(each):
            size = (np.array([width, height]) * random.uniform(0.8, 1.2, 2)).astype(int)
            corner = random.integers(0, np.array(photo.size) - size)
            file = io.BytesIO()
            photo.crop((*corner, *(corner + size))).save(file, "JPEG", quality=90)
            found.append(file.getvalue())
    return found


def fill(folder: Path, jpegs: Sequence[bytes], count: int) -> Path:
    """Write `count` files in ten class folders. A comment makes each file's bytes its own."""
    for label in range(10):
        (folder / f"class{label}").mkdir(parents=True)
    for number in range(count):
        data = jpegs[number % len(jpegs)]
        marked = data[:2] + b"\xff\xfe\x00\x0a%08d" % number + data[2:]
        (folder / f"class{number % 10}/{number}.jpg").write_bytes(marked)
    return folder


def photos_project(folder: Path, images: Path, format: str, **options: object) -> Path:
    """A working directory whose dataset `photos` is these images."""
    dataset = {"source": "images", "path": str(images), "formats": [format], **options}
    return project(folder, {"datasets": {"photos": dataset}})
