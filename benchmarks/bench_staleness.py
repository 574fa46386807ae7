"""A python source reads 100,000 small files. One dataset lists their folder under `inputs`, and for
the other the files are found by recording. No-ops are the least CPU time of five whole runs, taken
in turn. Recording is measured in one process, as the least CPU time of seven builds with it and of
seven with its hook and its records turned off, each from nothing.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ROOT, Result, measure, project, snakemake

TITLE = "Finding what is stale"

_CODE = """
import io, json, os
import numpy as np
from PIL import Image

SETTINGS = json.load(open("settings.json"))

def one_file(split):
    return [{"text": line} for line in open("settings.json")]

def all_files(split):
    for folder, _, names in os.walk("../raw"):
        yield from ({"text": open(f"{folder}/{name}").read()} for name in sorted(names))

def words(record):
    return {"words": len(record["text"].split()) * SETTINGS["factor"]}

def colour(record):
    with Image.open(f"photos/{record['text'].split()[0]}.jpg") as image:
        return {"colour": np.asarray(image).mean(axis=(0, 1))}
"""
_TURN = """
import contextlib, json, shutil, sys, time
from pathlib import Path
from unittest import mock
from datakiln.core.user_code import hook
from datakiln.pipeline.dependencies import Dependencies
from tests.tools.project import Project

with contextlib.ExitStack() as stack:
    if sys.argv[2] == "off":
        stack.enter_context(mock.patch.object(hook, "listening", contextlib.nullcontext))
        stack.enter_context(mock.patch.object(Dependencies, "begin", lambda *_: None))
    seconds = []
    for _ in range(2):  # the first one imports
        for folder in ("results", ".snakemake"):
            shutil.rmtree(folder, ignore_errors=True)
        started = time.process_time()
        Project(Path.cwd()).build(sys.argv[1] + "_train")
        seconds.append(time.process_time() - started)
Path("seconds").write_text(str(seconds[-1]))
"""


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    yield from no_ops(scratch, 5000 if quick else 100_000, 2 if quick else 5)
    yield from recording(scratch / "map", 10 if quick else 1, 2 if quick else 7)


def _project(folder: Path, datasets: dict[str, dict[str, object]]) -> Path:
    project(folder, {"datasets": datasets})
    (folder / "prep.py").write_text(_CODE)
    (folder / "settings.json").write_text('{"factor": 2}')
    return folder


def no_ops(scratch: Path, count: int, turns: int) -> Iterator[Result]:
    for number in range(count):
        (folder := scratch / "raw" / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"text {number}")
    options = {
        "small": {"function": "prep.py:one_file"},
        "recorded": {"function": "prep.py:all_files"},
        "listed": {"function": "prep.py:all_files", "inputs": ["../raw"]},
    }
    for name, each in options.items():
        snakemake(_project(scratch / name, {"d": {"source": "python", **each}}), "d_train")
    (scratch / "empty").mkdir()
    (scratch / "empty/Snakefile").write_text("")
    least: dict[str, float] = {}
    for name in ["empty", *options] * turns:
        if name == "empty":
            usage = measure([sys.executable, "-m", "snakemake", "-c2"], scratch / name)
        elif "Nothing to be done" not in (usage := snakemake(scratch / name, "d_train")).output:
            raise RuntimeError(f"{name} was built again:\n{usage.output}")
        least[name] = min(least.get(name, usage.cpu), usage.cpu)
    what = "a no-op with a function's file and packages, against an empty Snakefile"
    yield _ratio(what, least["small"], least["empty"], 1.5)
    what = f"a no-op with {count:,} recorded files, against those files under `inputs`"
    yield _ratio(what, least["recorded"], least["listed"], 1)


def recording(folder: Path, shrink: int, turns: int) -> Iterator[Result]:
    import numpy as np
    from PIL import Image

    counts = {"words": 300_000 // shrink, "colour": 2000 // shrink}
    text = {"source": "text", "label": "none", "formats": ["parquet"]}
    datasets = {
        name: text | {"path": f"{name}.jsonl", "steps": [{"map": f"prep.py:{name}"}]}
        for name in counts
    }
    (_project(folder, datasets) / "photos").mkdir()
    for name, count in counts.items():
        lines = (json.dumps({"text": f"{row} " * (5 + row % 30)}) for row in range(count))
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    rng = np.random.default_rng(0)
    for row in range(counts["colour"]):
        small = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8))
        small.resize((500, 375), Image.Resampling.BICUBIC).save(folder / f"photos/{row}.jpg")
    paths = os.pathsep.join([str(ROOT), *sys.path])
    for name, what in [("words", "short texts"), ("colour", "rows, each of which opens a photo")]:
        least = {"on": 1e9, "off": 1e9}
        for state in [*least] * turns:
            measure([sys.executable, "-c", _TURN, name, state], folder, PYTHONPATH=paths)
            least[state] = min(least[state], float((folder / "seconds").read_text()))
        what = f"a `map` over {counts[name]:,} {what}, with recording against without"
        yield _ratio(what, least["on"], least["off"], 1.05)


def _ratio(what: str, ours: float, peer: float, most: float) -> Result:
    measured = f"{ours / peer:.2f}× ({ours:.2f} s against {peer:.2f} s)"
    return Result(what, measured, f"at most {most}×", ours <= most * peer)
