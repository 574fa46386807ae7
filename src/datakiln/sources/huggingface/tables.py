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
from datakiln.sources.tables.read_options import Input
from datakiln.sources.tables.typed import Typed

_NO_ARRAY_OF_ROWS = re.compile(rb'(\xef\xbb\xbf)?\s*(\{|\[\s*")')
_NAMES_FILES = re.compile("file_names?$")
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")
OPTIONS = ("sep", "delimiter", "encoding", "decimal")
"""Those of a card's config that these readers take."""


def read(
    files: Sequence[File],
    config: Json,
    declared: Sequence[Leaf],
    cache: Path,
    for_pandas: Json | None,
) -> tuple[dict[File, Part], list[str]]:
    """Each file's rows, and notes. What the card has `declared` as text is never parsed.

    `for_pandas` are the arguments of read_csv, where the card has some that only that takes.
    """
    found = {f: parts.of_parquet(f.name, f.path) for f in files if f.ending in PARQUET}
    paths = {f: _unpacked(f, cache) for f in files if f not in found}
    if for_pandas:
        paths = {f: _as_plain_csv(f, path, for_pandas, cache) for f, path in paths.items()}
        request = Request(header=True, encoding="utf-8", delimiter=",", quotes=True)
    else:
        paths = {f: _as_rows(f, path, config.get("field"), cache) for f, path in paths.items()}
        delimiter = config.get("delimiter") or config.get("sep")
        request = Request(header=True, encoding=config.get("encoding"), delimiter=delimiter)
    tables = {f: TableFile(path, f.name) for f, path in paths.items()}
    texts = [
        leaf.name
        for leaf in declared
        if len(leaf.steps) == 1 and (leaf.class_names or leaf.is_file or arrow.is_string(leaf.type))
    ]
    try:
        typed = Typed(
            list(tables.values()),
            request,
            [*texts, "file_name"],
            alike=False,
            decimal=config.get("decimal"),
        )
    except KilnError as error:
        cure = (
            " Set it in the card's config."
            if re.search("`(encoding|delimiter|decimal)`", str(error))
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
    notes = [_without_columns(note) for note in typed.notes if not note.startswith(named)]
    return _with_partitions(found), notes


def _with_partitions(found: dict[File, Part]) -> dict[File, Part]:
    """Hive keeps a column in the names of folders, as in `year=2020/`."""
    given = {f: Input(TableFile(f.path, f.name), f"/{f.name}").partitions for f in found}
    for name in dict.fromkeys(name for each in given.values() for name in each):
        cells = {f: each[name] for f, each in given.items() if name in each}
        if name == "split":  # as content, it would tell apart the copies in two splits
            continue
        are_numbers = all(map(_WHOLE.fullmatch, filter(None, cells.values())))
        kind = datasets.Value("int64" if are_numbers else "string")
        for file, cell in cells.items():
            found[file] = parts.with_constant(found[file], name, kind, cell or None)
    return found


def _without_columns(message: str) -> str:
    """This source has no such option. The card's `features` stand in for it."""
    return re.sub(r"(?<=\. )[^.]*`columns`.*", "The card's `features` can give its type.", message)


def _leaf(name: str, column: str, field: Field) -> Leaf:
    kind = "string" if field.dtype == "str" else field.dtype
    value, lists = datasets.Value(kind), field.depth + len(field.shape)
    return Leaf(column, (name, *[None] * lists), (None,) * lists, value.pa_type, value)


def _as_plain_csv(file: File, path: str, options: Json, cache: Path) -> str:
    """pandas only finds the cells. Left to type them, it would lose `NA` and the zeros of `007`."""
    import pandas

    options = options | {"dtype": str, "keep_default_na": False}
    cache.mkdir(parents=True, exist_ok=True)
    plain = cache / f"{digest(file.name)[:16]}.plain.csv"
    with plain.open("w", encoding="utf-8", newline="") as target:
        for at, frame in enumerate(pandas.read_csv(path, iterator=True, **options)):
            has_index = not isinstance(frame.index, pandas.RangeIndex)
            frame.to_csv(target, header=not at, index=has_index, lineterminator="\r\n")
    return str(plain)


def _as_rows(file: File, path: str, field: str | None, cache: Path) -> str:
    """To `datasets`, a .json file of one object is a row, and an array of strings is its texts."""
    if field is not None:
        return _as_lines(file, _within(file, path, field), cache)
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
    rows = _rows_of(value) if isinstance(value, list) else [data.translate(None, b"\r\n")]
    return _as_lines(file, rows, cache)


def _within(file: File, path: str, field: str) -> list[bytes]:
    """The rows under the key that the card names: a list of them, or a list for each column."""
    with pa.input_stream(path) as opened:  # which unpacks by the name's ending
        whole = json.load(opened)
    value = whole.get(field) if isinstance(whole, dict) else None
    if isinstance(value, dict) and all(isinstance(each, list) for each in value.values()):
        value = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if not isinstance(value, list):
        raise KilnError(f"{file.name} has no rows under {field!r}. Correct `field` in the card.")
    return _rows_of(value)


def _rows_of(items: list[object]) -> list[bytes]:
    return [json.dumps(x if isinstance(x, dict) else {"text": x}).encode() for x in items]


def _as_lines(file: File, rows: list[bytes], cache: Path) -> str:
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
