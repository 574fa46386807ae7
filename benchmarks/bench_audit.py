"""Times are the CPU of the audit's own process, start-up included, on splits that are already
built, with an empty cache unless the row says otherwise. Copies are planted among 5,000
Fashion-MNIST images, 600 random crops of scikit-learn's two photographs, and the sentences of the
CSV that `DATAKILN_TEXT_CSV` names, if it is set. Images are resized to 0.75, 1.5 or 2 times, made
JPEGs of quality 50 or 75, or mirrored. A sentence gets a prefix or a suffix, or a word added,
dropped or misspelt. The holdout is a half; for `dedupe` the copies are the test split, so each one
missed is a leak. But for the whole build, growth is the CPU of signing, clustering and finding
originals, the least of two runs. What remains is searched again whenever a search has found copies,
up to eight times. An untouched tenth may have no copies, and then takes a search less; the other
rows have the same share of copies at both sizes. The large report repeats one built dataset, with
its findings and figure, under many names.
"""

import csv
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import harness
from benchmarks.harness import Result, Usage, measure, project, snakemake
from datakiln.core.columns import to_column
from datakiln.core.schema import Field, text_field
from datakiln.core.system.store import find_split_folders
from datakiln.pipeline import copies
from datakiln.reports.audit.findings import read_findings
from tests.tools import planted
from tests.tools.browser import chromium
from tests.tools.planted import fashion, photo_crops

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
const done = arguments[0], loaded = performance.getEntriesByType("navigation")[0].duration;
const observer = new MutationObserver(() => done([loaded, performance.now() - started]));
observer.observe(document.getElementById("matches"), { childList: true });
search.dispatchEvent(new Event("input"));
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    data = harness.fashion_mnist(scratch)
    yield from _fashion_mnist(scratch, data / "torchvision")
    images = fashion(data)[0]
    garments = map(Image.fromarray, images[: 500 if quick else 5000])
    for what, pictures in (("garments", garments), ("photographs", photo_crops(600))):
        pairs = planted.plant_images(scratch / what / "in", pictures, 100)
        yield from _options(scratch / what, what, "images", pairs)
    test = data / "torchvision/FashionMNIST/raw/t10k-images-idx3-ubyte"
    images = np.concatenate([images, np.fromfile(test, np.uint8, offset=16).reshape(-1, 28, 28)])
    noise = np.random.RandomState(0).randint(4, size=images.shape, dtype=np.uint8)
    noisy, field = images[0].clip(0, 250) + noise, Field("image", "uint8", (28, 28))
    for count in (5000,) if quick else (30_000, 70_000):
        yield from _growth("images", field, list(images[:count]), list(noisy[:count]), np.fliplr)
    yield _whole_builds(scratch / "whole", images[: 5000 if quick else 70_000])
    if table := os.environ.get("DATAKILN_TEXT_CSV"):
        yield from _sentences(scratch, Path(table).resolve())
    yield from _report(scratch / "fashion", 60 if quick else 100)


def _fashion_mnist(scratch: Path, root: Path) -> Iterator[Result]:
    dataset = {"source": "torchvision", "name": "FashionMNIST", "root": str(root)}
    folder = _build(scratch / "fashion", dataset | {"formats": ["webdataset"]}, "train", "test")
    usage, findings = _audit(folder)
    yield Result("audit of 70,000 images", _cost(usage), "under 10 s", usage.cpu < 10)
    yield Result("the same, with the signatures cached", _cost(_audit(folder)[0]))
    flagged = "; ".join(finding["message"] for finding in findings)
    yield Result("flagged in untouched Fashion-MNIST", flagged or "nothing")


def _sentences(scratch: Path, table: Path) -> Iterator[Result]:
    with table.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    dataset = {"source": "text", "path": str(table), "text": "text", "label": "label"}
    usage, findings = _audit(_build(scratch / "untouched", dataset, "train"))
    yield Result(f"audit of {len(texts):,} sentences", _cost(usage))
    flagged = "; ".join(finding["message"] for finding in findings)
    yield Result(f"flagged in untouched {table.name}", flagged or "nothing")
    pairs = planted.plant_texts(scratch / "sentences/in", texts, 100)
    yield from _options(scratch / "sentences", "sentences", "text", pairs)
    words = texts[2].split()
    variants = [
        " ".join(word + f"x{k}" * (k % len(words) == at) for at, word in enumerate(words))
        for k in range(len(texts))
    ]
    yield from _growth("sentences", text_field(), texts, variants, "Review: {}".format)


def _options(folder: Path, what: str, source: str, pairs: dict[str, list]) -> Iterator[Result]:
    datasets = {name: planted.planted_dataset("in", source, name) for name in planted.OPTIONS}
    snakemake(project(folder, {"datasets": datasets}), *datasets)
    titles = {"none": "no option", "together": "`copies: together`", "dedupe": "`dedupe: near`"}
    for name, title in titles.items():
        left = planted.left_across(folder / "results" / name, pairs)
        findings = read_findings(folder / "results" / name / "audit.json")
        leaks = sum(found["count"] for found in findings if found["check"] == "leakage")
        measured = ", ".join(f"{count} {how}" for how, count in left.items())
        target = () if name == "none" else ("at most 2 of each", max(left.values()) <= 2)
        yield Result(
            f"{what} left across splits with {title}, of 100 copies of each kind",
            f"{measured}; the audit finds {leaks}",
            *target,
        )


def _growth(
    what: str, field: Field, samples: list, near: list, alter: Callable
) -> Iterator[Result]:
    """Where most are copies, nine samples in ten are."""
    mixed = [each if k % 100 or not k else alter(samples[k - 10]) for k, each in enumerate(samples)]
    cases = {
        "untouched": samples,
        "one in a hundred a near copy": mixed,
        "most exact copies of one": [mixed[0 if k % 10 else k] for k in range(len(mixed))],
        "most near copies of one": [(near if k % 10 else mixed)[k] for k in range(len(near))],
    }
    for case, column in cases.items():
        few, many = (
            min(_match(column[:count], field) for _ in range(2))
            for count in (len(column) // 10, len(column))
        )
        measured = f"{many / few:.1f} times as long: {many:.1f} s"
        row = f"{len(column):,} {what} against a tenth, {case}"
        yield Result(row, measured, "about 10 times", many / few < 13)


def _whole_builds(folder: Path, images: np.ndarray) -> Result:
    dataset = {"source": "images", "path": "in", "labels": "none", "holdout": {"val": 0.2}}
    seconds = []
    for count in (len(images) // 1000, len(images) // 10, len(images)):
        work = project(folder / str(count), {"datasets": {"d": dataset | {"dedupe": "near"}}})
        (work / "in").mkdir()
        for k in range(count):
            pixels = images[k] if k % 100 or not k else np.fliplr(images[k - 10])
            Image.fromarray(pixels).save(work / f"in/{k}.jpg", quality=92)
        seconds.append(snakemake(work, "d").cpu)
    fixed, few, many = seconds
    growth = (many - fixed) / (few - fixed)
    return Result(
        "ten times the JPEGs, one in a hundred a near copy: a whole build with `dedupe: near`",
        f"{growth:.1f} times as long ({many:.1f} s for {len(images):,} against {few:.1f} s, "
        f"each less {fixed:.1f} s that are fixed)",
        "about 10 times",
        growth < 13,
    )


def _match(samples: list, field: Field) -> float:
    column = to_column(samples, field)
    with threadpool_limits(1):
        start = time.process_time()
        signatures = copies.sign({"sample": column}, {"sample": field}, ["sample"], 1)
        copies.clusters(signatures, near=True)
        copies.originals(signatures, near=True)
        return time.process_time() - start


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
        load, search = browser.execute_async_script(_SEARCH)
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
