"""Chats and documents for tests, and a project whose tokenizer needs no download."""

import functools
import json
import random
import tempfile

import tokenizers

from tests.tools.project import ROOT

TOKENIZER = str(ROOT / "examples/chats/tokenizer")
END = 2
WORDS = [
    "the",
    "a",
    "of",
    "is",
    "what",
    "light",
    "planet",
    "water",
    "12",
    "naïve",
    "東京",
    "🙂",
    "user",
    "assistant",
    ".",
    ",",
    "?",
    "\n",
]


@functools.cache
def _downloads():
    """Shared, since `transformers` takes two seconds to read a tokenizer for each such folder."""
    return tempfile.TemporaryDirectory()


def build(project, *names, cores=1, **datasets):
    """Build these targets, or else the datasets' splits and nothing more."""
    datasets = {name: {"audit": False} | options for name, options in datasets.items()}
    project.configure(downloads_dir=_downloads().name, datasets=datasets)
    splits = [f"{n}_{s}" for n, own in datasets.items() for s in ("train", *own.get("holdout", ()))]
    return project.build(
        *(names or [s for s in splits if not s.endswith("_group_by")]), cores=cores
    )


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@functools.cache
def tokenizer():
    return tokenizers.Tokenizer.from_file(f"{TOKENIZER}/tokenizer.json")


def turn(role, content, **others):
    return {"role": role, "content": content, **others}


def documents(seed, count, longest=40):
    draw = random.Random(seed)
    words = (draw.choices(WORDS, k=draw.randint(1, longest)) for _ in range(count))
    return [f"text {seed}.{number} " + " ".join(each) for number, each in enumerate(words)]


def conversations(seed, count, system=True):
    draw, texts = random.Random(seed), iter(documents(seed, 8 * count, longest=8))
    found = []
    for _ in range(count):
        roles = ["system"] * (system and draw.random() < 0.4)
        roles += ["user", "assistant"] * draw.randint(1, 3)
        found.append([turn(role, next(texts)) for role in roles])
    return found


def unpacked(data, field="input_ids"):
    """The sequences of packed rows."""
    found = []
    for row in data:
        start = 0
        for size in row["seq_lengths"].tolist():
            assert row["position_ids"][start : start + size].tolist() == list(range(size))
            found.append(row[field][start : start + size].tolist())
            start += size
        assert start == len(row[field])
    return found
