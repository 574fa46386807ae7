"""The real Fashion-MNIST with `holdout: {val: 0.2, seed: 25}`, against the plain script:
torchvision, `train_test_split` and `ShardWriter`, which give the same bytes. Each of datakiln's
runs starts from nothing. The writers get the same 70,000 images in memory. No-ops are the least CPU
time of five runs. Snakemake's start includes the SLURM plugin's import of pandas.
"""

import io
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, Result, fashion_mnist, measure, project, snakemake
from datakiln.core.schema import Field, label_field
from datakiln.formats import get_format

TITLE = "The workflow and WebDataset shards"


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    root = fashion_mnist(scratch) / "torchvision"
    yield from whole_run(scratch, root)
    yield writers(root, 5000 if quick else 70_000)
    yield no_op(scratch)


def whole_run(scratch: Path, root: Path) -> Iterator[Result]:
    script = ROOT / "tests/tools/plain_script.py"
    plain = measure([sys.executable, script, "FashionMNIST", root, scratch / "plain"])
    options = {"source": "torchvision", "name": "FashionMNIST", "root": str(root)}
    options |= {"holdout": {"val": 0.2, "seed": 25}, "formats": ["webdataset"]}
    for name, what, targets in [
        ("shards", "`snakemake` for the shards alone", ["results/fashion/webdataset"]),
        ("figures", "`snakemake all_figures`", ["all_figures"]),
        ("fashion", "`snakemake`, with the audit and Croissant too", []),
    ]:
        ours = snakemake(project(scratch / name, {"datasets": {"fashion": options}}), *targets)
        ratio = ours.cpu / plain.cpu
        yield Result(
            f"{what}, CPU against the plain script",
            f"{ratio:.2f} ({ours.cpu:.1f} s against {plain.cpu:.1f} s)",
            "at most 0.33",
            ratio <= 1 / 3,
        )


def writers(root: Path, count: int) -> Result:
    import webdataset
    from PIL import Image

    pixels = np.fromfile(root / "FashionMNIST/raw/train-images-idx3-ubyte", np.uint8, offset=16)
    images = np.resize(pixels, (count, 28, 28, 1))
    labels = np.arange(count) % 10
    pictures = [Image.fromarray(image[..., 0]) for image in images]
    schema = {"image": Field("image", "uint8", (28, 28, 1)), "label": label_field(range(10))}

    started = time.process_time()
    with webdataset.ShardWriter(f"{root}/peer-%d.tar", maxcount=1000, mtime=0, verbose=0) as sink:
        for number, picture in enumerate(pictures):
            sink.write({"__key__": f"{number:06d}", "ppm": picture, "cls": number % 10})
    peer = time.process_time() - started

    started = time.process_time()
    for first in range(0, count, 1000):
        batch = {"image": images[first : first + 1000], "label": labels[first : first + 1000]}
        with io.FileIO(root / f"ours-{first // 1000}.tar", "w") as file:
            get_format("webdataset").write(file, schema, [batch], first)
    ours = time.process_time() - started
    assert (root / "ours-4.tar").read_bytes() == (root / "peer-4.tar").read_bytes()
    measured = f"{peer / ours:.0f} times ({ours:.2f} s against {peer:.1f} s)"
    return Result(
        "the shard writer's speed against ShardWriter", measured, "at least 10", peer / ours >= 10
    )


def no_op(scratch: Path) -> Result:
    empty = scratch / "empty"
    empty.mkdir()
    (empty / "Snakefile").write_text("")
    pairs = []
    for _ in range(5):
        ours = snakemake(scratch / "fashion")
        assert "Nothing to be done" in ours.output
        pairs.append((ours.cpu, measure([sys.executable, "-m", "snakemake", "-c2"], empty).cpu))
    cpu, floor = np.min(pairs, axis=0)
    measured = f"{cpu / floor:.2f} ({cpu:.2f} s against {floor:.2f} s)"
    return Result(
        "a no-op against an empty Snakefile", measured, "under 1.5", bool(cpu / floor < 1.5)
    )
