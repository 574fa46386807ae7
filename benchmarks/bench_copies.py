"""Copies are planted among parts of twelve real photos that do not overlap, among scans of one
form, and among every third sentence of the CSV that `DATAKILN_TEXT_CSV` names, if it is set.
Brightness and contrast are multiplied by 0.6 to 1.4, crops keep 75 to 90% of each side, and tilts
are of 3 to 10 degrees. A model wrote the 30 paraphrases, which share few words. The thresholds were
chosen on the same kinds of copies of these photos, and on these sentences. False alarms are the
untouched samples that are paired with an earlier one. Photos are embedded by facebook/dinov2-small,
and sentences by all-MiniLM-L6-v2. Garments are embedded by dinov2-small at 70 pixels for 224, and
cleanlab gets cross-validated probabilities from a logistic regression on the same embeddings. Times
are CPU on one thread. Those of the audit and of bare embedding are of a whole process, imports
included. Searches are timed on Fashion-MNIST, and the index alone on made-up vectors that lie in 20
of 384 dimensions.
"""

import contextlib
import csv
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import harness
from benchmarks.harness import Result, measure
from datakiln.config.audit_model import AuditModel
from datakiln.core.options import Folders
from datakiln.core.schema import Field
from datakiln.pipeline import copies
from datakiln.pipeline.copies.embeddings import Embedder
from datakiln.pipeline.copies.lookalikes import nearest_neighbours
from datakiln.reports.audit.findings import read_findings
from datakiln.reports.audit.suspects import _ODDS, doubt_labels
from tests.tools import altered, models
from tests.tools.paraphrases import PAIRS
from tests.tools.planted import encoded, fashion, write
from tests.tools.project import Project

TITLE = "Altered copies and wrong labels"

_GARMENT = {"image": Field("image", "uint8", (28, 28))}

_AUDIT = """
from tests.tools.project import Project
Project(".").build("results/d/audit.json")
"""

_BARE = """
import pathlib, sys, torch, transformers
from PIL import Image
torch.set_num_threads(1)
model = transformers.AutoModel.from_pretrained(sys.argv[1]).eval()
prepare = transformers.AutoImageProcessor.from_pretrained(sys.argv[1])
files = sorted(pathlib.Path("in").rglob("*.jpg"))
with torch.inference_mode():
    for start in range(0, len(files), 16):
        images = [Image.open(file).convert("RGB") for file in files[start : start + 16]]
        model(**prepare(images, return_tensors="pt"))
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    tiles, downloads = altered.tiles(2 if quick else 4), scratch / "downloads"
    forms = [altered.form(number, scanned=True) for number in range(100)]
    for what, images, each in (("photos", tiles, 60), ("scanned forms", forms, 20)):
        project = _plant(scratch / what, images, altered.PLAIN, each, {}, downloads)
        project.build("results/d/audit.json")
        yield _found(f"{what}, without a model", project, altered.PLAIN, each, len(images))
    yield from _photos(scratch / "model", altered.tiles(2 if quick else 3), downloads)
    if table := os.environ.get("DATAKILN_TEXT_CSV"):
        yield _sentences(scratch / "sentences", Path(table), downloads)
    garments, labels = fashion(harness.fashion_mnist(scratch))
    with threadpool_limits(1), contextlib.chdir(scratch):
        yield from _garments(garments[: 500 if quick else 2000], labels, downloads)
        yield from _growth(garments[: 12_000 if quick else 60_000])


def _plant(
    folder: Path, images: list, changes: tuple[str, ...], each: int, audit: dict, downloads: Path
) -> Project:
    for number, image in enumerate(images):
        write(folder / f"in/train/{number}.jpg", encoded(image, "JPEG", quality=90))
    for number in range(each * len(changes)):
        how, source = changes[number % len(changes)], number % len(images)
        copy = altered.alter(images[source], how, number // len(changes))
        write(folder / f"in/test/{source}.{how}.{number}.jpg", encoded(copy, "JPEG", quality=75))
    paths = {"train": "in/train", "test": "in/test"}
    dataset = {"source": "images", "path": paths, "labels": "none", "audit": audit}
    return Project(folder).configure(datasets={"d": dataset}, downloads_dir=str(downloads))


def _found(what: str, project: Project, changes: tuple[str, ...], each: int, count: int) -> Result:
    findings = read_findings(project.results / "d/audit.json")
    pairs = [[name.split(".") for name in pair] for found in findings for pair in found["paths"]]
    leaks = [b[1] for a, b in pairs if a[0] == b[0] and a[1] == "jpg"]
    false = len({b[0] for a, b in pairs if a[0] != b[0]})
    shares = {how: leaks.count(how) / each for how in changes}
    return Result(
        f"{each} copies of each kind among {count} {what}",
        ", ".join(f"{share:.0%} {how}" for how, share in shares.items())
        + f"; {false} false alarms",
        "90% of each, under 1% false",
        min(shares.values()) >= 0.9 and false < 0.01 * count,
    )


def _photos(folder: Path, tiles: list, downloads: Path) -> Iterator[Result]:
    model, each = models.download(models.IMAGES, downloads), len(tiles) // 3
    project = _plant(folder, tiles, altered.WITH_MODEL, each, {"model": models.IMAGES}, downloads)
    env = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join([str(harness.ROOT), *sys.path])}
    bare = measure([sys.executable, "-c", _BARE, model], folder, **env).cpu
    project.build("d_train", "d_test")
    first = measure([sys.executable, "-c", _AUDIT], folder, **env).cpu
    yield _found("photos, with a model", project, altered.WITH_MODEL, each, len(tiles))
    count = len(tiles) + 2 * each
    yield Result(
        f"audit of those {count} photos against bare embedding",
        f"{first / bare:.2f} times: {first:.0f} s against {bare:.0f} s",
        "at most 1.2 times",
        first <= 1.2 * bare,
    )
    for number in range(max(1, count // 100)):
        write(folder / f"in/train/new{number}.jpg", encoded(altered.form(number), "JPEG"))
    project.build("d_train", "d_test")
    again = measure([sys.executable, "-c", _AUDIT], folder, **env).cpu
    imports = measure([sys.executable, "-c", _BARE, model], downloads, **env).cpu
    yield Result(
        "the same after 1% more photos",
        f"{again / bare:.2f} times: {again:.1f} s, where loading the model takes {imports:.1f} s",
        "at most 0.12 times",
        again <= 0.12 * bare,
    )


def _sentences(folder: Path, table: Path, downloads: Path) -> Result:
    with table.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)][::3][:3000]
    project = Project(folder)
    splits = {"train": [a for a, _ in PAIRS] + texts, "test": [b for _, b in PAIRS]}
    for split, lines in splits.items():
        with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([line] for line in ["text", *lines])
    dataset = {"source": "text", "path": {split: f"{split}.csv" for split in splits}}
    dataset |= {"label": "none", "audit": {"model": models.TEXTS}}
    project.configure(datasets={"d": dataset}, downloads_dir=str(downloads))
    project.build("results/d/audit.json")
    findings = read_findings(project.results / "d/audit.json")
    found = sum(a == b for f in findings if f["check"] == "leakage" for a, b in f["pairs"])
    false = sum(finding["count"] for finding in findings) - found
    return Result(
        f"{len(PAIRS)} paraphrases among {len(texts):,} sentences, with a model",
        f"{found / len(PAIRS):.0%} found; {false / len(texts):.2%} false alarms",
        "90%, under 1% false",
        found >= 0.9 * len(PAIRS) and false < 0.01 * len(texts),
    )


def _garments(images: np.ndarray, labels: np.ndarray, downloads: Path) -> Iterator[Result]:
    model = AuditModel(name=str(models.quick_image_model(downloads, 70)))
    signatures = copies.sign({"image": images}, _GARMENT, ["image"])
    embeddings = Embedder(model, Folders(Path(), downloads, ""), "d").embeddings(
        _GARMENT, ["image"]
    )
    embeddings.fill(signatures, lambda places: {"image": images[places]})
    yield _labels(embeddings.read(signatures["exact"], "vector").astype(np.float32), labels)
    search = functools.partial(copies.clusters, near=True, embeddings=embeddings)
    yield _tenfold("the audit's search with a model", search, signatures)


def _labels(vectors: np.ndarray, labels: np.ndarray) -> Result:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    count = len(vectors)
    random, labels = np.random.RandomState(7), labels[:count].astype(int)
    wrong = random.permutation(count) < 0.03 * count
    labels[wrong] = (labels[wrong] + random.randint(1, 10, wrong.sum())) % 10
    chances = cross_val_predict(LogisticRegression(), vectors, labels, method="predict_proba")
    flagged = (
        doubt_labels(vectors, labels, np.arange(count) % 5)[1] <= _ODDS,
        find_label_issues(labels, chances, n_jobs=1),
    )
    ours, theirs = (np.array([wrong[each].mean(), each[wrong].mean()]) for each in flagged)
    return Result(
        f"precision and recall of `suspect_labels`, with 3% of {count:,} garments mislabelled",
        "{:.0%} and {:.0%}; cleanlab {:.0%} and {:.0%}".format(*ours, *theirs),
        "at least cleanlab's",
        bool((ours >= theirs).all()),
    )


def _growth(images: np.ndarray) -> Iterator[Result]:
    images = images.copy()
    images[100::100] = images[90:-10:100, :, ::-1]
    signatures = copies.sign({"image": images}, _GARMENT, ["image"])
    random = np.random.RandomState(0)
    vectors = random.randn(len(images) * 7 // 10, 20) @ random.randn(20, 384)
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    yield _tenfold("the audit's search", lambda some: copies.clusters(some, True), signatures)
    yield _tenfold("`dedupe: near`", lambda some: copies.originals(some, True), signatures)
    yield _tenfold("the index of a model's vectors alone", nearest_neighbours, vectors)


def _tenfold(what: str, search: Callable, samples: np.ndarray) -> Result:
    few = min(_seconds(search, samples[: len(samples) // 10]) for _ in range(2))
    many = _seconds(search, samples)
    row = f"{what} among {len(samples):,} samples against a tenth"
    return Result(row, f"{many / few:.1f} times: {many:.1f} s", "at most 12", many <= 12 * few)


def _seconds(function: Callable, argument: np.ndarray) -> float:
    start = time.process_time()
    function(argument)
    return time.process_time() - start
