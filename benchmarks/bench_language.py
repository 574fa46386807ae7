"""Documents are 40 sentences of Python's own manual each, in eight files of JSON Lines, and chats
have one to three exchanges of such sentences. An invented word follows each sentence, so that
one word in twenty is new. The tokenizers are GPT-2's and SmolLM2's, for which datakiln remembers
each word's ids. Times are CPU time, of the whole Snakemake run that builds `train` as Parquet and
of a peer's whole script. `encode_batch` also works out offsets, which datakiln does not. The gain
comes from the remembered words, so it does not carry over to other kinds of tokenizer, or to text
without spaces.

To stay within minutes, each side runs on 24 MB or 15,000 chats and on a few samples, and the line
through the two times is carried on to the size in the table. To decontaminate, datakiln gets
144 MB. datatrove's filter splits words at spaces, which is less work than its default.
Memory is the most anonymous memory of any one process, at the size that was run. On a busy machine,
times that are carried on so far can be off by a factor of two, and by more for a short run.

The peer for chats calls `apply_chat_template` in a batched `map`, with a template that has markers,
and then `pack_dataset`. The exam has 10,000 items of 8 to 40 words, with 100 planted in capitals.
The two-sentence texts are all different, and share at most one sentence.
"""

import itertools
import json
import random
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import datakiln
from benchmarks.harness import ROOT, Result, Usage, measure, project, snakemake

TITLE = "Data for language models"
GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = {"source": "text", "path": "in", "label": "none", "formats": ["parquet"]}
FILES = 8


def run(scratch: Path, quick: bool) -> Iterator[Result]:
    size = 2_000_000 if quick else 24_000_000
    yield from _documents(scratch, size)
    yield from _chats(scratch, 1000 if quick else 15_000)
    yield _exam(scratch, 6 * size)
    yield _near_copies(scratch)


def _sentences() -> list[str]:
    found = re.findall(r"[A-Z][a-z][^.]{40,200}\.", " ".join(" ".join(topics.values()).split()))
    return sorted(set(found))


def _write(folder: Path, rows: list[dict[str, Any]], files: int = FILES, name: str = "") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        lines = (json.dumps(row) + "\n" for row in rows[number::files])
        (folder / f"{name}{number}.jsonl").write_text("".join(lines))


def _prose(draw: random.Random, sentences: list[str], count: int) -> str:
    """Tokenizers remember words, and real text keeps bringing new ones."""
    new = ("".join(draw.choices("etaoinshrdlucmfwyp", k=7)) for _ in range(count))
    return " ".join(f"{draw.choice(sentences)} {word}" for word in new)


def _texts(size: int, seed: int = 0) -> list[dict[str, Any]]:
    draw, sentences = random.Random(seed), _sentences()
    count = size * len(sentences) // (40 * len(" ".join(sentences)))
    return [{"text": _prose(draw, sentences, 40)} for _ in range(count)]


def _build(folder: Path, **datasets: Any) -> Usage:
    project(folder, {"downloads_dir": str(folder.parent / "downloads"), "datasets": datasets})
    return snakemake(folder, "data_train")


def _peer(folder: Path, name: str, *arguments: object) -> Usage:
    command = [sys.executable, "-m", "benchmarks.peer_language", name, folder, *arguments]
    return measure(command, ROOT, RAYON_NUM_THREADS="2")


def _scaled(
    job: Callable[[Path], Usage], few: Path, many: Path, factor: float
) -> tuple[float, Usage]:
    """The CPU time for `factor` times as much as `many` has, and what that itself took."""
    fixed, usage = job(few).cpu, job(many)
    return fixed + (usage.cpu - fixed) * factor, usage


def _fetch(scratch: Path, name: str) -> Path:
    """Before anything is timed."""
    folder = project(scratch / "fetch", {})
    _write(folder / "in", [{"text": "Fine."}], 1)
    config = {"data": TEXT | {"tokenize": {"tokenizer": name}}}
    project(folder, {"downloads_dir": str(scratch / "downloads"), "datasets": config})
    snakemake(folder, "fetch")
    return scratch / "downloads/tokenizers" / name.replace("/", "--")


def _documents(scratch: Path, size: int) -> Iterator[Result]:
    few, many, factor = scratch / "few", scratch / "documents", 1e9 / size
    _write(few / "in", _texts(50_000))
    _write(many / "in", _texts(size))
    tokenizer = _fetch(scratch, GPT2) / "tokenizer.json"
    data = TEXT | {"tokenize": {"tokenizer": GPT2}, "pack": {"length": 1024}}
    ours, usage = _scaled(lambda at: _build(at, data=data), few, many, factor)
    bare, _ = _scaled(lambda at: _peer(at, "encode", tokenizer), few, many, factor)
    trove, _ = _scaled(lambda at: _peer(at, "tokenize", tokenizer), few, many, factor)
    what = "tokenizing and packing 1 GB"
    shown = f"{ours / bare:.2f}x the time ({ours:.0f} s, {bare:.0f} s)"
    yield Result(f"{what}, against `encode_batch`", shown, "at most 1.15x", ours <= 1.15 * bare)
    shown = f"{ours / trove:.2f}x the time ({ours:.0f} s, {trove:.0f} s)"
    yield Result(f"{what}, against datatrove", shown, "under 1x", ours < trove)
    memory = usage.private_mb
    yield Result(f"memory, at {size / 1e6:.0f} MB", f"{memory:.0f} MB", "under 1 GB", memory < 1000)

    def cached() -> int:
        from datakiln.core.parts import Part

        return sum(Part(path).rows for path in many.glob("results/.cache/data/*/steps/*/*.part"))

    before, added = cached(), _texts(100_000, seed=1)
    _write(many / "in", added, 1, "added")
    again = _build(many, data=data | {"pack": {"length": 2048}})
    old = cached() - before - len(added)
    shown = f"{old} old documents tokenized ({again.cpu:.1f} s, {usage.cpu:.1f} s at first)"
    yield Result("one file added, and another `pack` length", shown, "none", old == 0)


def _chats(scratch: Path, count: int) -> Iterator[Result]:
    draw, sentences = random.Random(0), _sentences()

    def exchange() -> Iterator[dict[str, str]]:
        for role, most in (("user", 2), ("assistant", 6)):
            text = _prose(draw, sentences, draw.randint(1, most))
            yield {"role": role, "content": text}

    rows = [
        {"messages": [turn for _ in range(draw.randint(1, 3)) for turn in exchange()]}
        for _ in range(count)
    ]
    few, many, factor = scratch / "few chats", scratch / "chats", 100_000 / count
    _write(few / "in", rows[:16])
    _write(many / "in", rows)
    tokenizer = _fetch(scratch, SMOL)
    data = {"source": "chat", "path": "in", "formats": ["parquet"], "pack": {"length": 2048}}
    data["tokenize"] = {"tokenizer": SMOL}
    ours, _ = _scaled(lambda at: _build(at, data=data), few, many, factor)
    peer, usage = _scaled(lambda at: _peer(at, "chats", tokenizer), few, many, factor)
    shown = f"{peer / ours:.2f}x as fast ({ours:.0f} s, {peer:.0f} s)"
    yield Result("100,000 chats, against `datasets` and TRL", shown, "2x", peer >= 2 * ours)
    (manifest,), theirs = datakiln.open(many / "results/data").manifests, _last_line(usage)
    if manifest.statistics["tokens"] != theirs["tokens"]:
        raise RuntimeError("the peer has other tokens")
    own, other = (theirs["tokens"] / rows / 2048 for rows in (manifest.samples, theirs["rows"]))
    yield Result("how full their rows are", f"{own:.2%} ({other:.2%})", "as full", own >= other)


def _exam(scratch: Path, size: int) -> Result:
    draw, words = random.Random(0), re.findall("[A-Za-z]+", " ".join(_sentences()))
    items = [{"text": " ".join(draw.choices(words, k=draw.randint(8, 40)))} for _ in range(10_000)]
    rows = _texts(size)
    planted = draw.sample(range(len(rows)), 100)
    for row, item in zip(planted, items, strict=False):
        text = rows[row]["text"].replace(". ", f". {item['text'].upper()}, ", 1)
        rows[row] = {"text": text}
    few, some, many = (scratch / f"exam {name}" for name in ("few", "some", "many"))
    for folder, own in ((few, rows[:16]), (some, rows[::6]), (many, rows)):
        _write(folder / "in", own)
        _write(folder / "exam", items, 1)
    datasets = {
        "exam": TEXT | {"path": "exam"},
        "data": TEXT | {"decontaminate": {"against": "exam"}},
    }
    _build(some, **datasets)  # a first run also fills Python's and the system's caches
    ours, _ = _scaled(lambda at: _build(at, **datasets), few, many, 1e9 / size)
    peer, _ = _scaled(lambda at: _peer(at, "decontaminate"), few, some, 6e9 / size)
    found = {each["input"] for each in datakiln.open(many / "results/data").manifests[0].rejected}
    wanted = {f"{row % FILES}.jsonl line {row // FILES + 1}" for row in planted}
    shown = (
        f"{peer / ours:.1f}x as fast ({ours:.0f} s, {peer:.0f} s); {len(found & wanted)} of 100 "
        f"found, and {len(found - wanted)} others"
    )
    what = "decontaminating 1 GB, against datatrove"
    return Result(what, shown, "3x, and all found", peer >= 3 * ours and found == wanted)


def _near_copies(scratch: Path) -> Result:
    draw, folder = random.Random(0), scratch / "near"
    pairs = draw.sample(list(itertools.combinations(draw.sample(_sentences(), 400), 2)), 2000)
    _write(folder / "in", [{"text": " ".join(pair)} for pair in pairs], 1)
    settings = {"data": "near", "high": {"near": 0.8}, "low": {"near": 0.5}}
    project(
        folder, {"datasets": {name: TEXT | {"dedupe": each} for name, each in settings.items()}}
    )
    snakemake(folder, *(f"{name}_train" for name in settings))
    default, high, low = (1 - len(datakiln.open(folder / "results" / n)) / 2000 for n in settings)
    shown = f"{default:.1%} by `near`; {high:.1%} at 0.8; {low:.1%} at 0.5"
    return Result("two-sentence texts that `dedupe` removes", shown)


def _last_line(usage: Usage) -> dict[str, int]:
    return dict(json.loads(usage.output.splitlines()[-1]))
