"""A corpus of two million documents, 1 GB of JSON Lines in 40 files, is built into Parquet with
`dedupe` and a holdout of a tenth. Each document is four sentences of the CSV that
`DATAKILN_TEXT_CSV` names, or four invented ones without it, and one in a hundred is a copy. DuckDB
and `datasets` do the same work: they drop exact copies, hold a tenth out, shuffle, and write
Parquet (`datasets` with its own compression). datakiln's CPU time covers the whole Snakemake run,
and a peer's its whole script. datatrove signs, buckets and clusters a tenth of the files, and its
time is taken ten times. Private memory is the most anonymous memory of any one process, looked at
20 times a second.

The table of numbers has ten million rows of eight, against pandas' `read_csv` and `to_parquet`. The
`map` adds a number and a text to each of a million short texts, in batches of 1,000, on one core.
"""

import csv
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset

import datakiln
from benchmarks import bench_python, bench_text
from benchmarks.harness import ROOT, Result, Usage, measure, project, snakemake

TITLE = "A corpus"
SPLITS = ("corpus_train", "corpus_val")

_DUCKDB = """
import duckdb
duckdb.sql("set threads = 2")
duckdb.sql('''create table rows as select distinct text, hash(text, 1) as place
              from read_json('files/*.jsonl')''')
for name, which in (("train", "> 0"), ("val", "= 0")):
    duckdb.sql(f'''copy (select text from rows where place % 10 {which} order by place)
                   to '{name}.parquet' (compression zstd)''')
"""
_DATASETS = """
import datasets, hashlib, numpy
datasets.disable_progress_bars()
data = datasets.Dataset.from_json("files/*.jsonl", cache_dir="cache")
texts = (text for batch in data.iter(10_000) for text in batch["text"])
digests = numpy.array([hashlib.md5(text.encode()).digest() for text in texts])
first = numpy.sort(numpy.unique(digests, return_index=True)[1])
for name, split in data.select(first).train_test_split(0.1, seed=0).items():
    split.to_parquet(f"{name}.parquet")
"""
_PANDAS = "import pandas; pandas.read_csv('numbers.csv').to_parquet('numbers.parquet')"


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    share = 50 if quick else 1
    yield from _corpus(scratch, 50_000 // share)
    yield _numbers(scratch / "numbers", 10_000_000 // share)
    ours, peer = bench_python.both(scratch / "map", "many", 1_000_000 // share)
    yield _ratio("a batched `map`: CPU against `datasets`", ours.cpu, peer.cpu, 1)


def _ratio(what: str, ours: float, other: float, most: float, unit: str = "s") -> Result:
    measured = f"{ours / other:.2f}× ({ours:.1f} {unit} against {other:.1f} {unit})"
    return Result(what, measured, f"at most {most:g}×", ours <= most * other)


def _corpus(scratch: Path, each: int) -> Iterator[Result]:
    folder, tenth = (write_corpus(scratch / str(n), range(40), n) for n in (each, each // 10))
    duckdb = measure([sys.executable, "-c", _DUCKDB], folder)
    ours, small = (_from_nothing(where) for where in (folder, tenth))
    expected = sum(
        pa.dataset.dataset(folder / f"{n}.parquet").count_rows() for n in ("train", "val")
    )
    if len(datakiln.open(folder / "results/corpus", ["train", "val"])) != expected:
        raise RuntimeError("datakiln and DuckDB keep different numbers of documents")
    yield _ratio("the build: CPU against DuckDB", ours.cpu, duckdb.cpu, 1.5)
    peer = measure([sys.executable, "-c", _DATASETS], folder, HF_HUB_OFFLINE="1")
    shutil.rmtree(folder / "cache")
    yield _ratio("the build: CPU against `datasets`", ours.cpu, peer.cpu, 1)

    audit, small_audit = (
        snakemake(where, "results/corpus/audit.json") for where in (folder, tenth)
    )
    yield _ratio("its audit: CPU against that DuckDB run", audit.cpu, duckdb.cpu, 5)
    script = ROOT / "benchmarks/peer_datatrove.py"
    peer = measure([sys.executable, script, tenth / "files", scratch / "datatrove"])
    yield _ratio("its audit: CPU against datatrove's MinHash", audit.cpu, 10 * peer.cpu, 1)
    for what, whole, part in (("build", ours, small), ("audit", audit, small_audit)):
        yield _ratio(f"the {what}: CPU against a tenth of the input", whole.cpu, part.cpu, 11)
        yield _ratio("the same, private memory", whole.private_mb, part.private_mb, 1.5, "MB")

    parts = {path: path.stat().st_mtime_ns for path in folder.glob("results/.cache/**/*.part")}
    again = snakemake(write_corpus(folder, [40], each), *SPLITS)
    if any(path.stat().st_mtime_ns != written for path, written in parts.items()):
        raise RuntimeError("a file was parsed again")
    yield _ratio(
        "one file more, the only one parsed: CPU against the build", again.cpu, ours.cpu, 1
    )
    (folder / "files/40.jsonl").unlink()
    two, one = (min(_from_nothing(folder, cores).wall for _ in range(2)) for cores in (2, 1))
    measured = f"{one / two:.2f}× ({two:.1f} s against {one:.1f} s)"
    yield Result("two cores against one", measured, "at least 1.8×", one >= 1.8 * two)
    shutil.rmtree(folder)

    folder = write_corpus(scratch / "long", [0], 1, sentences=each * 9)
    usage = _from_nothing(project(folder, _config(holdout=None)), targets=SPLITS[:1])
    size = (folder / "files/0.jsonl").stat().st_size / 1e6
    peak = f"{usage.peak_mb:.0f} MB"
    yield Result(
        f"one document of {size:.0f} MB: peak memory", peak, "under 500 MB", usage.peak_mb < 500
    )


def _from_nothing(folder: Path, cores: int = 2, targets: tuple[str, ...] = SPLITS) -> Usage:
    for name in ("results", ".snakemake"):
        shutil.rmtree(folder / name, ignore_errors=True)
    os.sync()
    return snakemake(folder, *targets, cores=cores)


def _config(**changes: object) -> dict[str, object]:
    corpus = {"source": "text", "path": "files/*.jsonl", "label": "none", "formats": ["parquet"]}
    return {"datasets": {"corpus": corpus | {"dedupe": True, "holdout": {"val": 0.1}} | changes}}


def write_corpus(folder: Path, files: range | list[int], each: int, sentences: int = 4) -> Path:
    if table := os.environ.get("DATAKILN_TEXT_CSV"):
        with open(table, encoding="utf-8", newline="") as file:
            pool = [row["text"] for row in csv.DictReader(file)]
    else:
        pool = [text for text, _ in zip(bench_text.sentences(), range(10_000), strict=False)]
    pool = [json.dumps(text, ensure_ascii=False)[1:-1] for text in pool]
    (folder / "files").mkdir(parents=True, exist_ok=True)
    for number in files:
        chosen = np.random.default_rng(number).integers(len(pool), size=(each, sentences))
        chosen[99::100] = chosen[: each // 100]
        lines = (f'{{"text": "{" ".join([pool[k] for k in row])}"}}\n' for row in chosen.tolist())
        (folder / f"files/{number}.jsonl").write_text("".join(lines), encoding="utf-8")
    return project(folder, _config())


def _numbers(folder: Path, rows: int) -> Result:
    project(
        folder,
        {"datasets": {"d": {"source": "table", "path": "numbers.csv", "formats": ["parquet"]}}},
    )
    draw = np.random.default_rng(0)
    table = pa.table({name: draw.normal(0, 100, rows).round(4) for name in "abcdefgh"})
    pyarrow.csv.write_csv(table, folder / "numbers.csv")
    ours, peer = snakemake(folder, "d_train"), measure([sys.executable, "-c", _PANDAS], folder)
    if len(datakiln.open(folder / "results/d")) != rows:
        raise RuntimeError("the build lost rows")
    return _ratio(f"{rows:,} rows of numbers: CPU against pandas", ours.cpu, peer.cpu, 1)
