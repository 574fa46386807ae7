"""One function, which adds a number and a text to each of 100,000 short texts, is run by the step
`map` and by `datasets.Dataset.map`, with and without batches. Both start from a JSON Lines file,
end with Parquet, and use one core. datakiln's CPU time covers the whole Snakemake run, and the
peer's its whole script.

The map's own cost is what it adds to the same work without it, with the new columns' Parquet, and
for datakiln the keys and checksums that a rebuild needs. Each side measures that in one process,
which leaves out the start, and takes the least of five runs with the map and of five without.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datakiln
from benchmarks.harness import ROOT, Result, Usage, measure, project, snakemake

TITLE = "Your own Python"

_CODE = """
def one(record):
    return {"words": len(record["text"].split()), "upper": record["text"].upper()}

def many(columns):
    texts = columns["text"]
    return {"words": [len(text.split()) for text in texts], "upper": [t.upper() for t in texts]}
"""
_PEER = """
import sys, datasets, prep
datasets.disable_progress_bars()
data = datasets.Dataset.from_json("texts.jsonl", cache_dir="cache")
if sys.argv[1] != "none":
    data = data.map(getattr(prep, sys.argv[1]), batched=sys.argv[1] == "many", batch_size=1000)
data.to_parquet("peer.parquet")
"""
_OWN_TURN = """
import shutil
from tests.tools.project import Project
def prepare(name):
    shutil.rmtree(f"{name}/results", ignore_errors=True)
    return lambda: Project(Path(name).absolute()).build("texts_train")
"""
_PEER_TURN = """
import datasets, runpy
datasets.disable_progress_bars()
data = datasets.Dataset.from_json("none/texts.jsonl", cache_dir="cache")
functions = runpy.run_path("none/prep.py")
def prepare(name):
    data.cleanup_cache_files()
    if name == "none":
        return lambda: data.to_parquet("peer.parquet")
    options = {"batched": name == "many", "batch_size": 1000}
    return lambda: data.map(functions[name], **options).to_parquet("peer.parquet")
"""
_LEAST = """
import json, time
from pathlib import Path
least = {}
for name in ["none", "one", "many"] * 5:
    work, started = prepare(name), time.process_time()
    work()
    least[name] = min(least.get(name, 1e9), time.process_time() - started)
Path("least.json").write_text(json.dumps(least))
"""
_STEPS = {
    "none": [],
    "one": [{"map": "prep.py:one"}],
    "many": [{"map": "prep.py:many", "batch": 1000}],
}


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    rows = 10_000 if quick else 100_000
    ours, peer = {}, {}
    for name in _STEPS:
        ours[name], peer[name] = both(scratch / name, name, rows)
    added, peer_added = _added(scratch, _OWN_TURN), _added(scratch, _PEER_TURN)
    for name, how in (("one", "record by record"), ("many", "in batches of 1,000")):
        cpu, other = ours[name].cpu, peer[name].cpu
        yield Result(
            f"`map` over {rows:,} records, {how}: CPU of the whole build against `datasets`",
            f"{cpu / other:.2f}× ({cpu:.1f} s against {other:.1f} s)",
            "at most 1×",
            cpu <= other,
        )
        alone = f"{cpu - ours['none'].cpu:.1f} s against {other - peer['none'].cpu:.1f} s"
        yield Result("the same, less a run without the map", alone)
        cpu, other = added[name], peer_added[name]
        yield Result(
            "the map's own cost, by the least of five runs in one process",
            f"{cpu / other:.2f}× ({cpu:.2f} s against {other:.2f} s)",
            "at most 1×",
            cpu <= other,
        )
    peak = max(usage.peak_mb for usage in ours.values())
    yield Result("peak memory", f"{peak:.0f} MB", "under 500 MB", peak < 500)


def _added(scratch: Path, turn: str) -> dict[str, float]:
    """The CPU seconds that each map adds."""
    paths = os.pathsep.join([str(ROOT), *sys.path])
    measure([sys.executable, "-c", turn + _LEAST], scratch, HF_HUB_OFFLINE="1", PYTHONPATH=paths)
    least = json.loads((scratch / "least.json").read_bytes())
    return {name: seconds - least["none"] for name, seconds in least.items()}


def both(folder: Path, name: str, rows: int) -> tuple[Usage, Usage]:
    dataset = {"source": "text", "path": "texts.jsonl", "formats": ["parquet"]}
    project(folder, {"datasets": {"texts": dataset | {"steps": _STEPS[name]}}})
    (folder / "prep.py").write_text(_CODE)
    lengths = np.random.default_rng(0).integers(5, 36, rows).tolist()
    with (folder / "texts.jsonl").open("w") as file:
        for row, length in enumerate(lengths):
            print(json.dumps({"text": f"w{row} " * length, "label": "ab"[row % 2]}), file=file)
    ours = snakemake(folder, "texts_train", cores=1)
    built = datakiln.open(folder / "results/texts")
    if name != "none" and sorted(built.read(range(rows))["words"].tolist()) != sorted(lengths):
        raise RuntimeError("the map gave wrong counts")
    return ours, measure([sys.executable, "-c", _PEER, name], folder, HF_HUB_OFFLINE="1")
