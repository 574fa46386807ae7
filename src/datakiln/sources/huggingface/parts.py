"""The rows of one file, whatever read it."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

from datakiln.core.errors import KilnError
from datakiln.sources.huggingface.leaves import Leaf, leaves_of, with_keys
from datakiln.sources.tables import parquet
from datakiln.sources.tables.cells import Request, Unreadable

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 8192

Reject = Callable[[str, str], None]


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    name: str
    leaves: list[Leaf]
    tables: Callable[[Reject], Iterator[pa.Table]]
    """A row that cannot be read is given to the argument, with its name and the reason."""
    base: Path | None = None
    """Where the paths in its cells start, if that is not the dataset's folder."""


def of_table(name: str, table: pa.Table, features: Any) -> Part:
    rows = _batch_rows(len(table), table.nbytes)
    return _part(
        name, features, lambda _: (table[n : n + rows] for n in range(0, len(table), rows))
    )


def of_parquet(name: str, path: str) -> Part:
    """With the features that this file has stored. `datasets` takes the first file's for all."""

    def unreadable(error: Exception) -> KilnError:
        return KilnError(f"{name} cannot be read as Parquet ({error}). Copy or export it again.")

    def tables(_: Reject) -> Iterator[pa.Table]:
        try:
            with open(path, "rb") as file:
                # A row may hold a whole video, which is no cell of a table.
                for block in parquet.read(file, Request(), is_limited=False).blocks:
                    yield pa.table(block.columns)
        except Unreadable as error:
            raise KilnError(f"{name} {error}") from None
        except OSError as error:
            raise unreadable(error) from None

    try:
        features = datasets.Features.from_arrow_schema(pq.read_schema(path))
    except (OSError, ValueError, TypeError, pa.ArrowException) as error:
        raise unreadable(error) from None
    return _part(name, features, tables)


def with_constant(part: Part, name: str, feature: Any, cell: str | None) -> Part:
    """With one more column, of the same value in each row, unless it has one of that name."""
    if any(leaf.name == name for leaf in part.leaves):
        return part
    value = pa.scalar(cell, pa.string()).cast(feature.pa_type)

    def tables(reject: Reject) -> Iterator[pa.Table]:
        return (t.append_column(name, pa.repeat(value, len(t))) for t in part.tables(reject))

    leaves = [*part.leaves, Leaf(name, (name,), (), feature.pa_type, feature)]
    return dataclasses.replace(part, leaves=leaves, tables=tables)


def _part(name: str, features: Any, tables: Callable[[Reject], Iterator[pa.Table]]) -> Part:
    leaves = []
    for leaf in leaves_of(features):
        leaves += with_keys(leaf, tables(ignore_bad_rows)) if leaf.is_json else [leaf]
    return Part(name, leaves, tables)


def ignore_bad_rows(where: str, reason: str) -> None:
    """For a first look at the rows."""


def _batch_rows(rows: int, size: int) -> int:
    return max(1, min(_BATCH_BYTES * rows // max(size, 1), _BATCH_ROWS))
