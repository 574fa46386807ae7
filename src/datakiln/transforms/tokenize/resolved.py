"""A tokenizer as `transformers` reads its files. That is asked once, and the answer is kept."""

import codecs
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import read_json, write_file
from datakiln.transforms.tokenize.files import TEMPLATE, VOCABULARIES

_MODEL_KEYS = ("model_type", "tokenizer_class")
_KEPT = "resolved-tokenizers"
"""In the downloads folder."""


class Resolved(NamedTuple):
    definition: str
    """A tokenizer.json that needs no settings beside it."""
    split_special_tokens: bool
    pad_id: int
    pad_type: int
    pad_left: bool
    cut_left: bool
    end_id: int | None
    special_tokens: dict[str, str]
    """By the names that a chat template knows, such as `bos_token`."""
    chat_templates: dict[str, str]


def key_of(paths: Mapping[str, str], name: str) -> str:
    """By which `recall` finds a tokenizer that was resolved."""
    return digest([name, Resolved._fields, {file: hash_file(p) for file, p in paths.items()}])[:20]


def recall(key: str, downloads: Path) -> Resolved | None:
    """A tokenizer that was resolved before, unless it has been deleted."""
    found = read_json(downloads / _KEPT / f"{key}.json")
    return Resolved(**found) if found else None


def resolve(paths: Mapping[str, str], name: str, downloads: Path) -> Resolved:
    """`name` is the model's on the Hub, by which transformers corrects a few, or else empty."""
    kept = downloads / _KEPT / f"{key_of(paths, name)}.json"
    if found := read_json(kept):
        return Resolved(**found)
    # Where the downloads cannot be written, each job asks for itself.
    with contextlib.suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(kept.parent, os.W_OK):
        return Resolved(**_ask(paths, name))
    with Locks(kept.parent).hold(kept.name, quiet=True):
        if not (found := read_json(kept)):
            write_file(kept, json.dumps(found := _ask(paths, name)).encode())
    return Resolved(**found)


def _ask(paths: Mapping[str, str], name: str) -> Json:
    """In a process of its own, which sees only the files that are in the fingerprint."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, answer = Path(scratch, "models", name or "local"), Path(scratch, "answer.json")
        folder.mkdir(parents=True)
        for file, path in paths.items():
            if (data := _content(file, path)) is not None:
                (folder / file).write_bytes(data)
        done = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("auto.py"), name or "local", answer],
            cwd=Path(scratch, "models"),
            env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": os.path.join(scratch, "home")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        found = read_json(answer) or {"error": f"transformers ended with {done.returncode}"}
    if "error" in found:
        raise KilnError(
            f"{paths.get('tokenizer.json') or paths['vocab.txt']} is not a tokenizer that can be "
            f"used ({found['error']}). Give a folder with a tokenizer.json, as "
            "AutoTokenizer.from_pretrained(name).save_pretrained(folder) writes for most models."
        )
    return found


def _content(file: str, path: str) -> bytes | None:
    """As transformers can read it. None for a config.json that is another program's."""
    if file == "config.json" and read_json(path).keys().isdisjoint(_MODEL_KEYS):
        return None
    try:
        data = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
        is_json = file not in (*VOCABULARIES, TEMPLATE)
        return json.dumps(dict(json.loads(data))).encode() if is_json else data
    except (OSError, ValueError, TypeError) as error:
        raise KilnError(f"{path} cannot be read ({error}). Replace it.") from None
