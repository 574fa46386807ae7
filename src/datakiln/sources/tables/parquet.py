"""Parquet files."""

import contextlib
import json
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.core.errors import some
from datakiln.sources.tables.cells import (
    LONGEST_ROW,
    OpenTable,
    Request,
    Row,
    Unreadable,
    locate,
    pick,
)

_BATCH_ROWS, _BATCH_BYTES = 1024, 16 << 20


def read(file: IO[bytes], request: Request) -> OpenTable:
    with _as_damage():
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    names = parquet.schema_arrow.names
    wanted = [names[at] for at in locate(names, request)]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise Unreadable(f"has several columns called {twice[0]!r}. Rename them.")
    stored = _class_names(parquet)
    options = zip(request.columns, wanted, strict=False)
    class_names = {option: stored[name] for option, name in options if name in stored}
    notes = []
    if stored and not request.columns:
        notes.append(
            f"names the classes in {some(list(stored))}. To keep the names, give the kind `label` "
            "in `columns`."
        )
    return OpenTable(_rows(parquet, wanted, request), wanted, "row", notes, class_names)


def _rows(parquet: pq.ParquetFile, wanted: list[str], request: Request) -> Iterator[Row]:
    weight = _row_bytes(parquet, wanted)
    if weight > LONGEST_ROW:
        raise Unreadable(f"has a row of over {LONGEST_ROW >> 20} MB. Shorten or remove it.")
    first, size = 1, max(1, min(_BATCH_BYTES // weight, _BATCH_ROWS))
    with _as_damage():
        for batch in parquet.iter_batches(size, columns=list(set(wanted)), use_threads=False):
            rows = zip(*(batch[name].to_pylist() for name in wanted), strict=True)
            for number, values in enumerate(rows, first):
                yield number, pick(values, wanted, request)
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
    except OverflowError:
        raise Unreadable("has a date outside the years 1 to 9999. Export it as text.") from None
