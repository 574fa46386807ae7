"""Parquet files."""

import contextlib
import json
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.core.columns import batched
from datakiln.sources.tables.cells import (
    LONGEST_ROW,
    Block,
    OpenTable,
    Request,
    Unreadable,
    called_twice,
    locate_nested,
)

_BLOCK_BYTES = 8 << 20
_BATCH_ROWS = 1024
"""The file's own sizes say little of texts that it stores once and repeats."""


def read(file: IO[bytes], request: Request, is_limited: bool = True) -> OpenTable:
    with _as_damage():
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    names = parquet.schema_arrow.names
    ways = locate_nested(names, request)
    wanted = {key: name for key, (name, _) in ways.items()}
    if twice := [name for name in wanted.values() if names.count(name) > 1]:
        raise called_twice(twice[0])
    stored = _class_names(parquet)
    return OpenTable(
        _blocks(parquet, wanted, LONGEST_ROW if is_limited else None),
        "row",
        class_names={key: stored[name] for key, name in wanted.items() if name in stored},
        inner={key: way for key, (_, way) in ways.items() if way},
    )


def _blocks(
    parquet: pq.ParquetFile, wanted: dict[str, str], longest_row: int | None
) -> Iterator[Block]:
    names = list(dict.fromkeys(wanted.values()))
    weight = _row_bytes(parquet, names)
    if longest_row and weight > longest_row:
        raise Unreadable(f"has a row of over {longest_row >> 20} MB. Shorten or remove it.")
    plain = all(pa.types.is_primitive(parquet.schema_arrow.field(name).type) for name in names)
    size = _BLOCK_BYTES // (8 * len(names)) if plain else min(_BLOCK_BYTES // weight, _BATCH_ROWS)
    first = 1
    with _as_damage():
        batches = parquet.iter_batches(max(1, size), columns=names, use_threads=False)
        for some in batched(batches, lambda batch: batch.nbytes, 256, _BLOCK_BYTES // 2):
            batch = pa.Table.from_batches(some).combine_chunks().to_batches()[0]
            batch.validate(full=True)
            columns = {key: batch[name] for key, name in wanted.items()}
            yield Block(np.arange(first, first + len(batch)), columns, {})
            first += len(batch)


def _row_bytes(parquet: pq.ParquetFile, wanted: list[str]) -> int:
    """The mean size of a row's wanted cells, in the group of rows where it is largest."""
    starts = tuple(f"{name}." for name in wanted)
    largest = 1
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        sizes = [
            c.total_uncompressed_size for c in chunks if f"{c.path_in_schema}.".startswith(starts)
        ]
        largest = max(largest, sum(sizes) // max(group.num_rows, 1))
    return largest


def _class_names(parquet: pq.ParquetFile) -> dict[str, list[str]]:
    """The names that Hugging Face keeps for each column of class numbers, or of lists of them."""
    try:
        features = json.loads(parquet.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        described = {name: each for name, each in features.items() if isinstance(each, dict)}
        leaves = {name: each.get("feature", each) for name, each in described.items()}
        return {
            name: list(map(str, leaf["names"])) for name, leaf in leaves.items() if "names" in leaf
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise Unreadable(f"is a damaged Parquet file ({error}). Export it again.") from None
