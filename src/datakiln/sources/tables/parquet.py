"""Parquet files."""

import contextlib
import json
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.sources.tables import cells as table
from datakiln.sources.tables.cells import Request, Row, Table, Unreadable


def read(file: IO[bytes], request: Request) -> Table:
    with _as_damage():
        parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    names = parquet.schema_arrow.names
    wanted = [names[at] for at in table.locate(names, request)]
    label = dict(zip(request.columns, wanted, strict=True)).get("label")
    return Table(_rows(parquet, wanted, request), "row", class_names=_class_names(parquet, label))


def _rows(parquet: pq.ParquetFile, wanted: list[str], request: Request) -> Iterator[Row]:
    first = 1
    with _as_damage():
        for batch in parquet.iter_batches(1024, columns=list(set(wanted)), use_threads=False):
            rows = zip(*(batch[name].to_pylist() for name in wanted), strict=True)
            for number, values in enumerate(rows, first):
                yield number, table.pick(values, request)
            first += len(batch)


def _class_names(parquet: pq.ParquetFile, label: str | None) -> list[str] | None:
    """The names that Hugging Face keeps for a column of class numbers."""
    try:
        features = json.loads(parquet.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return [str(name) for name in features[label]["names"]]
    except (KeyError, TypeError, ValueError):
        return None


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise Unreadable(f"is a damaged Parquet file ({error}). Export it again.") from None
