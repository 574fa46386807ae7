"""Times are the CPU of the audit's own process, start-up included, on splits that are already
built, with an empty cache unless the row says otherwise. The larger set is Fashion-MNIST in ten
guises: turned, mirrored and inverted. Planted copies are JPEGs of quality 50 to 85, and resized to
0.75, 1.5 or 2 times; the photographs are random crops of the two that scikit-learn ships. The
large report repeats one built dataset, with its findings and figure, under many names.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import harness
from benchmarks.harness import Result, Usage, measure, project, snakemake
from datakiln.core.system.store import find_split_folders
from tests.tools.browser import chromium
from tests.tools.planted import fashion, photo_crops, plant

TITLE = "Audit and report"

_AUDIT = """
import json, pathlib, sys
from datakiln.reports.audit.run import audit
from datakiln.reports.audit.signatures import Signer
found = audit(sys.argv[3:], Signer(pathlib.Path(sys.argv[2]), 1))
pathlib.Path(sys.argv[1]).write_text(json.dumps(found["findings"]))
"""

_REPORT = """
import json, pathlib, sys
from datakiln.pipeline.job import Job
from datakiln.reports.html.write import write_report
write_report(Job(None), "report.html", *json.loads(pathlib.Path("contents.json").read_text()))
"""

_SEARCH = """
const search = document.getElementById("search"), started = performance.now();
search.value = "set7";
search.dispatchEvent(new Event("input"));
document.body.getBoundingClientRect();
return [performance.getEntriesByType("navigation")[0].duration, performance.now() - started];
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    data = harness.fashion_mnist(scratch)
    yield from _fashion_mnist(scratch, data / "torchvision", quick)
    garments = map(Image.fromarray, fashion(data, 1000 if quick else 60_000)[0])
    yield from _planted(scratch / "garments", "Fashion-MNIST images", garments)
    yield from _planted(scratch / "photos", "photographs", photo_crops(300 if quick else 1000))
    clrs = {"source": "clrs", "algorithms": ["bfs"] if quick else "all"}
    usage, _ = _audit(_build(scratch / "clrs", clrs, "train", "val", "test"))
    yield Result("audit of CLRS-30 as npz", _cost(usage))
    yield from _report(scratch / "fashion", 60 if quick else 1000)


def _fashion_mnist(scratch: Path, root: Path, quick: bool) -> Iterator[Result]:
    dataset = {"source": "torchvision", "name": "FashionMNIST", "root": str(root)}
    folder = _build(scratch / "fashion", dataset | {"formats": ["webdataset"]}, "train", "test")
    usage, findings = _audit(folder)
    yield Result("audit of 70,000 images", _cost(usage), "under 10 s", usage.cpu < 10)
    yield Result("the same, with the signatures cached", _cost(_audit(folder)[0]))
    flagged = "; ".join(finding["message"] for finding in findings)
    yield Result("flagged in untouched Fashion-MNIST", flagged or "nothing")

    times = 2 if quick else 10
    _multiply(root, scratch / "larger", times)
    larger = dataset | {"root": str(scratch / "larger"), "formats": ["webdataset"]}
    big, _ = _audit(_build(scratch / "fashion-larger", larger, "train", "test"))
    ratio = big.cpu / usage.cpu
    measured = f"{ratio:.1f} times as long: {_cost(big)}"
    yield Result(f"{times} times the images", measured, "about 10 times", ratio < 13)
    shutil.rmtree(scratch / "fashion-larger")


def _multiply(root: Path, target: Path, times: int) -> None:
    """Write IDX files that hold each image in several guises."""
    raw = target / "FashionMNIST/raw"
    raw.mkdir(parents=True)
    for file in (root / "FashionMNIST/raw").iterdir():
        content = file.read_bytes()
        count = (int.from_bytes(content[4:8]) * times).to_bytes(4)
        if "labels" in file.name:
            body = content[8:] * times
        else:
            images = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)
            guises = [images, images.transpose(0, 2, 1), ~images]
            turned = [np.rot90(each, k, (1, 2)) for each in guises for k in range(4)]
            body = content[8:16] + b"".join(each.tobytes() for each in turned[:times])
        (raw / file.name).write_bytes(content[:4] + count + body)


def _planted(folder: Path, what: str, images: Iterator[Image.Image]) -> Iterator[Result]:
    planted = plant(folder / "in", images)
    dataset = {"source": "images", "path": {"train": "in/train", "test": "in/test"}}
    usage, findings = _audit(_build(folder, dataset, "train", "test"))
    leaks = [finding for finding in findings if finding["check"] == "leakage"]
    found = {
        match: len(pairs & {tuple(p) for f in leaks if f["match"] == match for p in f["paths"]})
        for match, pairs in planted.items()
    }
    count = sum(1 for _ in (folder / "in").glob("*/*")) - 200
    yield Result(
        f"100 exact and 100 altered copies planted among {count:,} {what}",
        f"{found['exact']} and {found['near']} found: {_cost(usage)}",
        "100, and at least 95",
        found["exact"] == 100 and found["near"] >= 95,
    )


def _report(folder: Path, count: int) -> Iterator[Result]:
    snakemake(folder, "report")
    splits = [str(split) for split in find_split_folders(folder / "results/d")]
    entry = {"source": "torchvision", "folder": "results/d", "credits": {}, "fail_on": []}
    entry |= {"splits": splits, "audit": "results/d/audit.json"}
    names, figure = (
        [f"set{k}" for k in range(count)],
        (folder / "results/figures/d.png").read_bytes(),
    )
    for name in names:  # what follows the image's end makes each file new to the cache
        (folder / f"{name}.png").write_bytes(figure + name.encode())
    datasets = [entry | {"name": name} for name in names]
    figures = [{"scope": name, "path": f"{name}.png"} for name in names]
    (folder / "contents.json").write_text(json.dumps([datasets, figures]))
    usage, page = measure([sys.executable, "-c", _REPORT], folder), folder / "report.html"
    size = page.stat().st_size / 1e6
    yield Result(f"writing a report of {count:,} datasets", f"{_cost(usage)}; page {size:.0f} MB")
    with chromium(folder / "profile") as browser:
        browser.get(page.as_uri())
        load, search = browser.execute_script(_SEARCH)
    yield Result(
        "that page in Chromium", f"loads in {load / 1000:.1f} s, searches in {search:.0f} ms"
    )


def _build(folder: Path, dataset: dict[str, object], *splits: str) -> Path:
    snakemake(project(folder, {"datasets": {"d": dataset}}), *(f"d_{split}" for split in splits))
    return folder


def _audit(folder: Path) -> tuple[Usage, list[dict]]:
    splits, found = find_split_folders(folder / "results/d"), folder / "findings.json"
    command = [sys.executable, "-c", _AUDIT, found, folder / "cache", *splits]
    return measure(command, OPENBLAS_NUM_THREADS="1"), json.loads(found.read_text())


def _cost(usage: Usage) -> str:
    return f"{usage.cpu:.1f} s, {usage.peak_mb:,.0f} MB"
