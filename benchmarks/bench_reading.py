"""Shuffled reading through `DataLoader(ds, 256)` with no workers, in samples for each CPU second:
Fashion-MNIST's 60,000 images, and 10,000 JPEG crops of real photos, about 340x290, with a random
crop to 224. Each reader gets the best of three turns of up to 1.5 s, and litdata shuffles in its
own way. `ds[i]` is on 3,000 of the Fashion-MNIST images. An epoch from S3 is by the wall clock,
from `open` on, with two workers and an empty cache, and is the best of three. The server, moto,
shares the machine's cores. Importing s3fs and making its client take the same time for any dataset,
so there is a short epoch and a longer one.
"""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import datakiln
from benchmarks import photos
from benchmarks.harness import ROOT, Result, fashion_mnist, measure
from benchmarks.peer_reading import CROP, cropped
from tests.tools.project import Project

TITLE = "Reading for training, against litdata, Hugging Face and torchvision"

_FORMATS = ["npz", "webdataset", "tfds", "parquet"]
_BATCH = 256
_PEER = [sys.executable, "-m", "benchmarks.peer_reading"]


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1", HF_HUB_OFFLINE="1")
    import torch

    torch.set_num_threads(1)
    source = {
        "source": "torchvision",
        "name": "FashionMNIST",
        "root": str(fashion_mnist(scratch) / "torchvision"),
        "formats": _FORMATS,
        "audit": False,
    }
    jpegs, count = photos.crops(340, 290), 1000 if quick else 10_000
    images = photos.fill(scratch / "in", jpegs, count)
    more = photos.fill(scratch / "more", jpegs, 5 * count)
    packed = {"source": "images", "formats": ["webdataset"], "audit": False, "shard_size": 500}
    datasets = {
        "fashion": source,
        "few": source | {"limit": 3000, "shards": 10},
        "many": source | {"limit": 3000, "shards": 100 if quick else 1000},
        "photos": packed | {"path": str(images)},
        "more_photos": packed | {"path": str(more)},
    }
    project = Project(scratch / "project").configure(datasets=datasets)
    project.build(*(f"{name}_train" for name in datasets))
    yield from _small_images(project, scratch)
    yield _photos(project, images, scratch)
    yield from _many_shards(project)
    yield from _from_s3([project.results / "photos", project.results / "more_photos"], scratch)


def _rates(loaders: dict[str, Iterable[Any]]) -> dict[str, float]:
    """The turns alternate, so that a busy machine slows all alike."""
    best = dict.fromkeys(loaders, 0.0)
    for _, (name, loader) in itertools.product(range(3), loaders.items()):
        started, count = time.process_time(), 0
        for batch in loader:
            count += len(batch["label"] if isinstance(batch, dict) else batch[1])
            if time.process_time() - started > 1.5:
                break
        best[name] = max(best[name], count / (time.process_time() - started))
    return best


def _shuffled(dataset: Any) -> Any:
    from torch.utils.data import DataLoader

    return DataLoader(dataset, _BATCH, shuffle=True)


def _litdata(folder: Path, records: Iterable[Any], transform: Callable[[Any], Any] | None) -> Any:
    import litdata
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, record in enumerate(records):
        cache[number] = record
    cache.done()
    cache.merge()
    options = {"transform": transform} if transform else {}
    dataset = litdata.StreamingDataset(str(folder), shuffle=True, **options)
    return litdata.StreamingDataLoader(dataset, batch_size=_BATCH)


def _small_images(project: Project, scratch: Path) -> Iterator[Result]:
    import datasets

    ours = {name: project.open("fashion", format=name) for name in _FORMATS}
    records = ({"image": r["image"], "label": int(r["label"])} for r in ours["npz"])
    folder = str(project.results / "fashion/parquet")
    hugging_face = datasets.load_dataset(folder, split="train", cache_dir=str(scratch / "hf"))
    rates = _rates(
        {name: _shuffled(dataset) for name, dataset in ours.items()}
        | {
            "litdata": _litdata(scratch / "small", records, None),
            "Hugging Face": _shuffled(hugging_face.with_format("torch")),
        }
    )
    targets = [("litdata", 2), ("litdata", 1), ("Hugging Face", 1.5), ("Hugging Face", 1.5)]
    for name, (peer, target) in zip(_FORMATS, targets, strict=True):
        gain = rates[name] / rates[peer]
        text = f"{gain:.2f}x {peer} ({rates[name]:,.0f} against {rates[peer]:,.0f})"
        yield Result(f"Fashion-MNIST from {name}", text, f"{target}x", gain >= target)


def _photos(project: Project, images: Path, scratch: Path) -> Result:
    from PIL import Image
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    folder = ImageFolder(images, v2.Compose([v2.RandomCrop(CROP), v2.PILToTensor()]))

    def records() -> Iterator[dict[str, Any]]:
        for path, label in folder.samples:
            with Image.open(path) as image:  # it keeps the file's bytes, and decodes to a tensor
                yield {"image": image, "label": label}

    def crop_tensor(record: dict[str, Any]) -> Any:
        top, left = (np.random.randint(size - CROP + 1) for size in record["image"].shape[1:])
        return record["image"][:, top : top + CROP, left : left + CROP], record["label"]

    rates = _rates(
        {
            "datakiln": _shuffled(project.open("photos").with_transform(cropped)),
            "litdata": _litdata(scratch / "large", records(), crop_tensor),
            "ImageFolder": _shuffled(folder),
        }
    )
    gain = rates["datakiln"] / max(rates["litdata"], rates["ImageFolder"])
    listed = ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
    text = f"{gain:.2f}x the faster ({listed})"
    return Result("JPEGs with a random crop, from webdataset", text, "1x", gain >= 1)


def _many_shards(project: Project) -> Iterator[Result]:
    rows = np.random.default_rng(0).permutation(3000).tolist()
    for format in _FORMATS:
        pair = [project.open(name, format=format) for name in ("few", "many")]
        seconds = np.zeros((4, 2))
        for turn, side in np.ndindex(seconds.shape):
            started = time.process_time()
            for row in rows:
                pair[side][row]
            seconds[turn, side] = time.process_time() - started
        few, many = seconds.min(axis=0) / len(rows) * 1e6
        what = f"`ds[i]` at {len(pair[1].manifests[0].shards):,} shards against 10, {format}"
        text = f"{many / few:.2f}x ({many:.0f} against {few:.0f} µs)"
        yield Result(what, text, "under 2x", bool(many < 2 * few))


def _from_s3(folders: list[Path], scratch: Path) -> Iterator[Result]:
    import fsspec

    from datakiln.reader.copier import copy
    from tests.reader.s3_server import settings_for

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*_PEER, "serve"], cwd=ROOT, **pipes) as server:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            del os.environ[name]
        os.environ.update(settings_for(server.stdout.readline().strip(), scratch / "none"))
        fsspec.filesystem("s3").mkdir("lab")
        for folder in folders:
            copy(str(folder), f"s3://lab/{folder.name}")
        print(0.02, file=server.stdin, flush=True)
        for folder in folders:
            yield _epochs(folder, scratch / "cache")


def _epochs(folder: Path, cache: Path) -> Result:
    seconds = {str(folder): [], f"s3://lab/{folder.name}": []}
    for _, url in itertools.product(range(3), seconds):
        shutil.rmtree(cache, ignore_errors=True)
        output = measure([*_PEER, "epoch", url, cache], ROOT).output
        seconds[url].append(float(output.split()[-1]))
    local, remote = map(min, seconds.values())
    what = f"an epoch of {len(datakiln.open(folder)):,} JPEGs from S3, with 20 ms for each request"
    text = f"{remote / local:.2f}x the local epoch ({remote:.1f} against {local:.1f} s)"
    return Result(what, text, "within 1.2x", remote <= 1.2 * local)
