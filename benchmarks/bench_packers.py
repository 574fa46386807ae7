"""A folder of photos into shards, as whole runs on two cores, compared by CPU time with start-up
included. The small photos are 500x375 crops of real ones; the large ones are copies of the twelve
in Debian's mate-backgrounds. The peers are installed in a virtual environment of their own and get
two workers. litdata writes its own chunks, since it cannot write WebDataset; it does not look
inside a file that it only packs, and resizes with Pillow's bilinear filter. img2dataset resizes
with its default, OpenCV's area filter. All write JPEG of quality 90. Each output's samples are
counted. PSNR is against Pillow's bilinear result before it is encoded. The sizes are 20,000 small
photos as they are, and 6,000 small and 480 large ones resized. The large ones take the least
time, so each tool gets the best of three turns at them.
"""

import io
import json
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import datakiln
from benchmarks import photos
from benchmarks.harness import Result, Usage, measure, snakemake

TITLE = "Photos into shards, against litdata and img2dataset"

_PEERS = ["litdata==0.2.76", "img2dataset==1.47.0"]
_OFFLINE = {"LITDATA_DISABLE_VERSION_CHECK": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}
_SIZE = 256

_LITDATA = """
import io, pathlib, sys
from PIL import Image

def sample(path):
    data, size = pathlib.Path(path).read_bytes(), int(sys.argv[3])
    if size:
        image = Image.open(io.BytesIO(data)).convert("RGB")
        file = io.BytesIO()
        sides = [side * size // min(image.size) for side in image.size]
        image.resize(sides, Image.BILINEAR).save(file, "JPEG", quality=90)
        data = file.getvalue()
    return {"image": data, "label": int(pathlib.Path(path).parent.name[-1]), "path": path}

if __name__ == "__main__":
    import litdata
    paths = sorted(map(str, pathlib.Path(sys.argv[1]).rglob("*.jpg")))
    out = sys.argv[2]
    litdata.optimize(sample, paths, out, chunk_size=1000, num_workers=2, start_method="fork")
"""

_IMG2DATASET = """
import pathlib, sys

if __name__ == "__main__":
    import img2dataset
    paths, size = sorted(pathlib.Path(sys.argv[1]).rglob("*.jpg")), int(sys.argv[3])
    rows = [f"{path.as_uri()},{path.parent.name}" for path in paths]
    pathlib.Path("list.csv").write_text("\\n".join(["url,caption", *rows]))
    img2dataset.download(
        "list.csv", input_format="csv", caption_col="caption", output_folder=sys.argv[2],
        output_format="webdataset", number_sample_per_shard=1000, processes_count=2,
        thread_count=2, extract_exif=False, image_size=size, resize_mode="keep_ratio",
        encode_quality=90,
    )
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    python, share = _install_peers(scratch / "peers"), 10 if quick else 1
    small = photos.crops(500, 375)
    yield _as_they_are(python, scratch, small, 20_000 // share)
    yield from _resized(python, scratch, small, 6000 // share, "0.2", 1.3, turns=1)
    yield from _resized(python, scratch, photos.originals(), 480 // share, "1 to 5", 2.5, turns=3)


def _as_they_are(python: Path, scratch: Path, jpegs: list[bytes], count: int) -> Result:
    images, work = photos.fill(scratch / "in", jpegs, count), scratch / "work"
    ours = _datakiln(work, images, check="headers")
    _check_and_clear(work, len(datakiln.open(work / "results/photos")), count)
    gain, text = _compare(ours, {"litdata": _peer(python, _LITDATA, work, images, 0, count)})
    shutil.rmtree(images)
    what = f"{count:,} photos as they are, with `check: headers`"
    return Result(what, text, "over 1x", gain > 1)


def _resized(
    python: Path,
    scratch: Path,
    jpegs: list[bytes],
    count: int,
    megapixels: str,
    target: float,
    turns: int,
) -> Iterator[Result]:
    images, work = photos.fill(scratch / "in", jpegs, count), scratch / "work"
    steps = {"resize": {"shorter_side": _SIZE}, "encode": {"format": "jpeg", "quality": 90}}
    runs: dict[str, list[Usage]] = {"datakiln": [], "litdata": [], "img2dataset": []}
    for _ in range(turns):
        runs["datakiln"].append(_datakiln(work, images, **steps))
        built = datakiln.open(work / "results/photos")
        quality = _quality(built, images)
        _check_and_clear(work, len(built), count)
        for name, script in (("litdata", _LITDATA), ("img2dataset", _IMG2DATASET)):
            runs[name].append(_peer(python, script, work, images, _SIZE, count))
    shutil.rmtree(images)
    best = {name: min(each, key=lambda usage: usage.cpu) for name, each in runs.items()}
    gain, text = _compare(best.pop("datakiln"), best)
    what = f"{count:,} photos of {megapixels} megapixels to a shorter side of {_SIZE}, as JPEG"
    yield Result(what, text, f"{target}x", gain >= target)
    yield quality


def _compare(ours: Usage, peers: dict[str, Usage]) -> tuple[float, str]:
    gain = min(usage.cpu for usage in peers.values()) / ours.cpu
    times = [f"{name} {usage.cpu:.1f} s" for name, usage in {"datakiln": ours, **peers}.items()]
    return gain, f"{gain:.2f}x as fast ({', '.join(times)})"


def _quality(built: datakiln.Dataset, images: Path) -> Result:
    batch = built.read(np.arange(40), decode=False)
    sizes, losses = np.zeros(2), []
    for name, ours in zip(batch["path"], batch["image"], strict=True):
        image, file = Image.open(images / name).convert("RGB"), io.BytesIO()
        sides = [side * _SIZE // min(image.size) for side in image.size]
        ideal = image.resize(sides, Image.Resampling.BILINEAR)
        ideal.save(file, "JPEG", quality=90)
        both = ours, file.getvalue()
        sizes += [len(data) for data in both]
        errors = [np.asarray(Image.open(io.BytesIO(data)), float) - ideal for data in both]
        losses.append(10 * np.log10(np.mean(errors[0] ** 2) / np.mean(errors[1] ** 2)))
    ratio, worst = sizes[0] / sizes[1], max(losses)
    text = f"{ratio:.2f}x the size; PSNR {np.mean(losses):.1f} dB lower, {worst:.1f} at worst"
    met = bool(abs(ratio - 1) <= 0.1 and worst <= 2)
    return Result("40 of those against Pillow's own JPEGs", text, "within 10% and 2 dB", met)


def _install_peers(folder: Path) -> Path:
    """They need older packages than the tests do, but can borrow the rest, torch above all."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    measure([folder / "bin/python", "-m", "pip", "install", *_PEERS])
    return folder / "bin/python"


def _datakiln(folder: Path, images: Path, **options: object) -> Usage:
    os.sync()
    return snakemake(photos.photos_project(folder, images, "webdataset", **options), "photos_train")


def _peer(python: Path, script: str, folder: Path, images: Path, size: int, count: int) -> Usage:
    folder.mkdir()
    (folder / "pack.py").write_text(script)
    out = folder / "out"
    caches = {
        "DATA_OPTIMIZER_CACHE_FOLDER": str(folder / "chunks"),
        "DATA_OPTIMIZER_DATA_CACHE_FOLDER": str(folder / "data"),
    }
    os.sync()
    usage = measure([python, "pack.py", images, out, size], folder, **_OFFLINE, **caches)
    if script is _LITDATA:
        counts = [
            chunk["chunk_size"] for chunk in json.loads((out / "index.json").read_text())["chunks"]
        ]
    else:
        counts = [json.loads(path.read_text())["successes"] for path in out.glob("*_stats.json")]
    _check_and_clear(folder, sum(counts), count)
    return usage


def _check_and_clear(folder: Path, found: int, count: int) -> None:
    if found != count:
        raise RuntimeError(f"{folder} holds {found:,} samples of {count:,}")
    shutil.rmtree(folder)
