"""A folder of photos (500x375 crops of real ones) into shards, on two cores, by the wall clock.
The peers are installed in a virtual environment of their own and get two workers. litdata writes
its own chunks, since it cannot write WebDataset, and does not look inside a file that it only
packs; datakiln and img2dataset write WebDataset. When resizing, datakiln stores the pixels as they
are, and the peers their default, JPEG. Each output's samples are counted.
"""

import json
import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import datakiln
from benchmarks import photos
from benchmarks.harness import Result, Usage, measure, snakemake

TITLE = "Photos into shards, against litdata and img2dataset"

_PEERS = ["litdata==0.2.76", "img2dataset==1.47.0"]
_OFFLINE = {"LITDATA_DISABLE_VERSION_CHECK": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}
_SIZE = 256

_LITDATA = """
import io, pathlib, sys
from PIL import Image, ImageOps

def sample(path):
    data, size = pathlib.Path(path).read_bytes(), int(sys.argv[3])
    if size:
        image = Image.open(io.BytesIO(data)).convert("RGB")
        file = io.BytesIO()
        ImageOps.pad(image, (size, size), Image.BILINEAR).save(file, "JPEG", quality=95)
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
        thread_count=2, extract_exif=False, image_size=size, disable_all_reencoding=not size,
        downscale_interpolation="linear", upscale_interpolation="linear",
    )
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    count = 2000 if quick else 20_000
    python = _install_peers(scratch / "peers")
    images = photos.fill(scratch / "in", photos.crops(500, 375), count)
    for size, task in ((0, "as they are"), (_SIZE, f"letterboxed to {_SIZE}x{_SIZE}")):
        ours = _datakiln(scratch / "work", images, size, count)
        peers = {
            name: _peer(python, script, scratch / "work", images, size, count)
            for name, script in (("litdata", _LITDATA), ("img2dataset", _IMG2DATASET))
        }
        gain = min(usage.wall for usage in peers.values()) / ours.wall
        times = [
            f"{name} {usage.wall:.1f} s" for name, usage in {"datakiln": ours, **peers}.items()
        ]
        text = f"{gain:.2f}x as fast as the faster ({', '.join(times)})"
        yield Result(f"{count:,} photos, {task}", text, "over 1x", gain > 1)


def _install_peers(folder: Path) -> Path:
    """They need older packages than the tests do, but can borrow the rest, torch above all."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    measure([folder / "bin/python", "-m", "pip", "install", *_PEERS])
    return folder / "bin/python"


def _datakiln(folder: Path, images: Path, size: int, count: int) -> Usage:
    options = {"resize": {"size": size}} if size else {}
    os.sync()
    usage = snakemake(
        photos.photos_project(folder, images, "webdataset", **options), "photos_train"
    )
    _check_and_clear(folder, len(datakiln.open(folder / "results/photos")), count)
    return usage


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
