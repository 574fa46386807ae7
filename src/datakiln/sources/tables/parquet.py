"""Parquet files."""

import contextlib
import json
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.sources.tables.cells import Request, Row, Table, Unreadable, locate, pick


def read(file: IO[bytes], request: Request) -> Table:
    with _as_damage():
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    names = parquet.schema_arrow.names
    wanted = [names[at] for at in locate(names, request)]
    stored = _class_names(parquet)
    options = zip(request.columns, wanted, strict=False)
    class_names = {option: stored[name] for option, name in options if name in stored}
    return Table(_rows(parquet, wanted, request), wanted, "row", class_names=class_names)


def _rows(parquet: pq.ParquetFile, wanted: list[str], request: Request) -> Iterator[Row]:
    first = 1
    with _as_damage():
        for batch in parquet.iter_batches(1024, columns=list(set(wanted)), use_threads=False):
            rows = zip(*(batch[name].to_pylist() for name in wanted), strict=True)
            for number, values in enumerate(rows, first):
                yield number, pick(values, wanted, request)
            first += len(batch)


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
