"""CSV and JSON, through the readers of `source: table`, which keep each value as it is written."""

import functools
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import datasets
import fsspec
import pyarrow as pa

from datakiln.core import arrow
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Field, Json
from datakiln.sources.huggingface import parts
from datakiln.sources.huggingface.files import PARQUET, File
from datakiln.sources.huggingface.leaves import Leaf
from datakiln.sources.huggingface.parts import Part, Reject
from datakiln.sources.tables.cells import LONGEST_ROW, Request
from datakiln.sources.tables.paths import TableFile
from datakiln.sources.tables.typed import Typed

_NO_ARRAY_OF_ROWS = re.compile(rb'(\xef\xbb\xbf)?\s*(\{|\[\s*")')
_NAMES_FILES = re.compile("file_names?$")
OPTIONS = ("sep", "delimiter", "encoding")
"""Those of a card's config that these readers take."""


def read(
    files: Sequence[File], config: Json, declared: Sequence[Leaf], cache: Path
) -> tuple[dict[File, Part], list[str]]:
    """Each file's rows, and notes. What the card has `declared` as text is never parsed."""
    found = {f: parts.of_parquet(f.name, f.path) for f in files if f.ending in PARQUET}
    tables = {
        f: TableFile(_as_rows(f, _unpacked(f, cache), cache), f.name)
        for f in files
        if f not in found
    }
    delimiter = config.get("delimiter") or config.get("sep")
    request = Request(header=True, encoding=config.get("encoding"), delimiter=delimiter)
    texts = [
        leaf.name
        for leaf in declared
        if len(leaf.steps) == 1 and (leaf.class_names or leaf.is_file or arrow.is_string(leaf.type))
    ]
    try:
        typed = Typed(list(tables.values()), request, [*texts, "file_name"], alike=False)
    except KilnError as error:
        cure = (
            " Set it in the card's config."
            if re.search("`(encoding|delimiter)`", str(error))
            else ""
        )
        raise KilnError(f"{_without_columns(str(error))}{cure}") from None
    named = tuple(
        f"{name} is text" for name in (*texts, *filter(_NAMES_FILES.search, typed.schema))
    )
    names = typed.names_in_files()
    leaves = [_leaf(name, names[name], field) for name, field in typed.schema.items()]

    def rows(table: TableFile, reject: Reject) -> Iterator[pa.Table]:
        for batch in typed.batches(table, reject):
            yield pa.Table.from_batches([batch])

    for file, table in tables.items():
        found[file] = Part(file.name, leaves, functools.partial(rows, table))
    return found, [_without_columns(note) for note in typed.notes if not note.startswith(named)]


def _without_columns(message: str) -> str:
    """This source has no such option. The card's `features` stand in for it."""
    return re.sub(r"(?<=\. )[^.]*`columns`.*", "The card's `features` can give its type.", message)


def _leaf(name: str, column: str, field: Field) -> Leaf:
    kind = "string" if field.dtype == "str" else field.dtype
    value, lists = datasets.Value(kind), field.depth + len(field.shape)
    return Leaf(column, (name, *[None] * lists), (None,) * lists, value.pa_type, value)


def _as_rows(file: File, path: str, cache: Path) -> str:
    """To `datasets`, a .json file of one object is a row, and an array of strings is its texts."""
    if not path.lower().endswith(".json") or os.path.getsize(path) > LONGEST_ROW:
        return path
    with open(path, "rb") as opened:
        if not _NO_ARRAY_OF_ROWS.match(start := opened.read(4096)):
            return path
        data = start + opened.read()
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return path  # several lines, or damaged
    rows = [data.translate(None, b"\r\n")]
    if isinstance(value, list):
        rows = [json.dumps({"text": text}).encode() for text in value]
    cache.mkdir(parents=True, exist_ok=True)
    (plain := cache / f"{digest(file.name)[:16]}.jsonl").write_bytes(b"\n".join(rows))
    return str(plain)


def _unpacked(file: File, cache: Path) -> str:
    """The table readers unpack gzip and Zstandard themselves."""
    if not file.name.lower().endswith((".bz2", ".xz", ".lz4", ".zstd")):
        return file.path
    plain = cache / f"{digest(file.name)[:16]}{file.ending}"
    cache.mkdir(parents=True, exist_ok=True)
    kind = file.name.rpartition(".")[2].lower()
    with open(file.path, "rb") as packed, plain.open("wb") as target:
        shutil.copyfileobj(fsspec.compression.compr[kind](packed, mode="rb"), target)
    return str(plain)
