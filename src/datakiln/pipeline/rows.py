"""What can be told of scanned rows without loading them."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from datakiln.core.content import content_fields
from datakiln.core.schema import LABEL, UNLABELLED, Array, Json, Schema, class_names_of
from datakiln.pipeline.spool import Spool

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 4096
_NO_PART_OF_A_ROW = ("_where", "_group")


def runs(weights: Array) -> Iterator[slice]:
    """Cut rows of these sizes into batches of bounded size. A huge row is a batch of its own."""
    ends, start = np.cumsum(weights), 0
    while start < len(weights):
        fit = int(np.searchsorted(ends, ends[start] - weights[start] + _BATCH_BYTES, side="right"))
        stop = min(max(fit, start + 1), start + _BATCH_ROWS)
        yield slice(start, stop)
        start = stop


def stored_sizes(spool: Spool, rows: Array) -> Array:
    return sum((spool.sizes(name, rows) for name in spool.names), np.zeros(len(rows), np.int64))


def loaded_sizes(spool: Spool, rows: Array, schemas: Sequence[Schema]) -> Array:
    """The memory that each row takes at most, on its way through these schemas."""
    decoded = max(sum(field.nbytes for field in schema.values()) for schema in schemas)
    sizes: Array = np.maximum(stored_sizes(spool, rows), decoded)
    return sizes + spool.column("_bytes", rows) if "_bytes" in spool.names else sizes


def digest_rows(spool: Spool, rows: Array) -> str:
    """One digest of these rows in this order. Where a row stood in its file is no part of it."""
    found = hashlib.sha256()
    for name in spool.names:
        if name not in _NO_PART_OF_A_ROW:
            sizes = spool.sizes(name, rows)
            found.update(name.encode() + sizes.astype("<i8").tobytes())
            for run in runs(sizes):
                found.update(spool.joined(name, rows[run]).data)
    return found.hexdigest()


def row_digests(spool: Spool, rows: Array, names: Sequence[str]) -> Array:
    """Sixteen bytes for each row, which are equal where these columns are."""
    digests = np.empty(len(rows), "S16")
    for run in runs(stored_sizes(spool, rows)):
        parts = []
        for varies, some in itertools.groupby(names, lambda name: spool.width(name) is None):
            if varies:
                parts += [[len(v).to_bytes(8) + v for v in spool.raw(n, rows[run])] for n in some]
            else:
                parts.append(_framed(spool, rows[run], some))
        digests[run] = [hashlib.sha256(b"".join(row)).digest() for row in zip(*parts, strict=True)]
    return digests


def _framed(spool: Spool, rows: Array, names: Iterable[str]) -> list[bytes]:
    """Each row's values, each after its length, as for columns that vary but all at once."""
    blocks = []
    for name in names:
        values = spool.joined(name, rows).reshape(len(rows), -1)
        length = np.frombuffer(values.shape[1].to_bytes(8), np.uint8)
        blocks += [np.broadcast_to(length, (len(rows), 8)), values]
    table = np.concatenate(blocks, axis=1)
    return list(np.frombuffer(table.tobytes(), f"V{table.shape[1]}").tolist())


def row_fingerprints(spool: Spool, rows: Array, but: Collection[str]) -> Array:
    """Of all that decides each row's record, apart from these columns."""
    names = [name for name in spool.names if name not in (*_NO_PART_OF_A_ROW, *but)]
    return row_digests(spool, rows, names or spool.names)


def listed_fields(spool: Spool, schema: Schema) -> list[str]:
    """A class and a name, which rows hold as their records do. See `Source`."""
    is_class = class_names_of(schema) is not None and LABEL in spool.names
    is_name = "path" in spool.names and "path" in schema and schema["path"].role == "identifier"
    return [name for name, is_listed in ((LABEL, is_class), ("path", is_name)) if is_listed]


def holds_values(spool: Spool, schema: Schema, name: str) -> bool:
    """Whether the rows hold a field itself, and not the name of a file or nothing at all."""
    return name in spool.names and (schema[name].dtype == "str" or not spool.holds_text(name))


def content_digests(spool: Spool, schema: Schema) -> Array:
    """For each row, bytes that are equal where the content is, whatever its name or label."""
    content = content_fields(schema)
    names = [name for name in content if holds_values(spool, schema, name)]
    if "_digest" in spool.names:
        names = ["_digest", *names]
    elif names != content:  # `load` makes the content out of other columns
        names = [name for name in spool.names if name not in (*_NO_PART_OF_A_ROW, LABEL, "path")]
    return row_digests(spool, np.arange(spool.rows), names)


def names_of(spool: Spool, split: str, rows: Array) -> list[str]:
    """What a message calls each row."""
    for name in ("_where", "path"):
        if name in spool.names:
            return [str(value) for value in spool.column(name, rows)]
    return [f"sample {row} of the source's {split}" for row in rows.tolist()]


@dataclasses.dataclass
class Origin:
    """One of the source's splits, and what becomes of it."""

    name: str
    spool: Spool
    schema: Schema
    splits: dict[str, Array] = dataclasses.field(default_factory=dict)
    removed: list[Json] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def contents(self) -> Array:
        return content_digests(self.spool, self.schema)

    @property
    def rows(self) -> Array:
        return self.splits[self.name]

    def labels(self) -> Array:
        if class_names_of(self.schema) and LABEL in self.spool.names:
            return np.asarray(self.spool.column(LABEL, self.rows))
        return np.full(len(self.rows), UNLABELLED)

    def remove(self, reasons: Mapping[int, str]) -> None:
        rows = np.array(sorted(reasons), np.int64)
        for row, name in zip(rows.tolist(), names_of(self.spool, self.name, rows), strict=True):
            self.removed.append({"input": name, "reason": reasons[row]})
        self.splits[self.name] = self.rows[~np.isin(self.rows, rows)]
