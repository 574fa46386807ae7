"""A CSV of generated sentences, sorted by label, is built into Parquet with BERT's token ids at
length 128. The build's CPU time covers the whole Snakemake run: hashing, parsing, tokenizing,
padding and writing. The peer's covers only the calls of `Tokenizer.encode_batch`, on texts that are
already in memory, with no padding. Both run on one core.

The classifier is TF-IDF with logistic regression, trained on what `datakiln.open` gives. It uses
the CSV that `DATAKILN_TEXT_CSV` names, with the columns `text` and `label`, and is left out
without one.
"""

import csv
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datakiln
from benchmarks.harness import Result, Usage, measure, project, snakemake

TITLE = "Text"

_TOKENIZER = "google-bert/bert-base-uncased"
_BARE = """
import csv, itertools, sys, time
from tokenizers import Tokenizer
tokenizer, spent = Tokenizer.from_file(sys.argv[1]), 0.0
rows = csv.DictReader(open(sys.argv[2], encoding="utf-8", newline=""))
while texts := [row["text"] for row in itertools.islice(rows, 1000)]:
    started = time.process_time()
    tokenizer.encode_batch(texts)
    spent += time.process_time() - started
print(spent)
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    if real := os.environ.get("DATAKILN_TEXT_CSV"):
        yield from _classify(scratch / "real", Path(real).resolve())
    rows = 50_000 if quick else 1_000_000
    small, large = (_project(scratch, count) for count in (rows // 10, rows))
    snakemake(small, "fetch")
    (tokenizer,) = (scratch / "downloads").rglob("tokenizer.json")
    tenth, whole = _build(small, rows // 10), _build(large, rows)
    command = [sys.executable, "-c", _BARE, tokenizer, large / "text.csv"]
    bare = float(measure(command, TOKENIZERS_PARALLELISM="false").output.split()[-1])
    yield Result(
        f"tokenizing {rows:,} rows: CPU of the whole build against bare `encode_batch`",
        f"{whole.cpu / bare:.2f}× ({whole.cpu:.1f} s against {bare:.1f} s)",
        "at most 1.5×",
        whole.cpu <= 1.5 * bare,
    )
    yield Result(
        "CPU for ten times the rows",
        f"{whole.cpu / tenth.cpu:.1f}× ({whole.cpu:.1f} s against {tenth.cpu:.1f} s)",
        "at most 12×",
        whole.cpu <= 12 * tenth.cpu,
    )
    yield Result(
        f"peak memory at {rows:,} rows",
        f"{whole.peak_mb:.0f} MB ({tenth.peak_mb:.0f} MB at a tenth)",
        "under 500 MB",
        whole.peak_mb < 500,
    )


def _project(scratch: Path, rows: int) -> Path:
    dataset = {
        "source": "text",
        "path": "text.csv",
        "tokenize": {"tokenizer": _TOKENIZER, "max_length": 128},
        "formats": ["parquet"],
    }
    config = {"downloads_dir": str(scratch / "downloads"), "datasets": {"text": dataset}}
    folder = project(scratch / str(rows), config)
    with (folder / "text.csv").open("w", encoding="utf-8", newline="") as file:
        labels = ("negative" if row < rows // 2 else "positive" for row in range(rows))
        csv.writer(file).writerows([("text", "label"), *zip(sentences(), labels, strict=False)])
    return folder


def sentences() -> Iterator[str]:
    """Of 5 to 35 words, most of them common and some made up, as in short reviews."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    random = np.random.default_rng(0)
    common = sorted(ENGLISH_STOP_WORDS)
    rare = ["".join(random.choice(common, 2)) for _ in range(50)]
    words = np.array([*common, *rare, *[","] * 20, "café", '"so-so"'])
    while True:
        drawn = iter(random.choice(words, 35_000).tolist())
        for length in random.integers(5, 36, 1000).tolist():
            yield " ".join(itertools.islice(drawn, length)) + "."


def _build(folder: Path, rows: int) -> Usage:
    usage = snakemake(folder, "text_train", cores=1)
    if len(datakiln.open(folder / "results/text")) != rows:
        raise RuntimeError("the build lost rows")
    return usage


def _classify(folder: Path, path: Path) -> Iterator[Result]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    dataset = {
        "source": "text",
        "path": str(path),
        "holdout": {"val": 0.2, "seed": 0},
        "shard_size": 1000,
        "formats": ["parquet"],
    }
    snakemake(project(folder, {"datasets": {"text": dataset}}), "text_train", "text_val")
    splits = [datakiln.open(folder / "results/text", split) for split in ("train", "val")]
    train, val = (split.read(range(len(split))) for split in splits)
    manifests = [split.manifests[0] for split in splits]
    largest = max(
        max(s.class_counts.values()) / s.samples for each in manifests for s in each.shards
    )
    counts = " and ".join(" : ".join(f"{n:,}" for n in each.class_counts) for each in manifests)
    yield Result(f"{path.name}: class counts in train and val", counts)
    yield Result(f"{path.name}: the largest share of one class in any shard", f"{largest:.0%}")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    score = model.fit(train["text"], train["label"]).score(val["text"], val["label"])
    yield Result(f"{path.name}: accuracy on val", f"{score:.1%}", "above 70%", bool(score > 0.7))
