"""What can be told of scanned rows without loading them."""

import hashlib
from collections.abc import Iterator

import numpy as np

from datakiln.core.content import content_fields
from datakiln.core.schema import Array, Schema
from datakiln.pipeline.spool import Spool

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 4096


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


def digest_rows(spool: Spool, rows: Array) -> str:
    """One digest of these rows in this order. Where a row stood in its file is no part of it."""
    found = hashlib.sha256()
    for name in spool.names:
        if name not in ("_where", "_group"):
            sizes = spool.sizes(name, rows)
            found.update(name.encode() + sizes.astype("<i8").tobytes())
            for run in runs(sizes):
                found.update(b"".join(spool.raw(name, rows[run])))
    return found.hexdigest()


def content_keys(spool: Spool, schema: Schema) -> list[bytes]:
    """For each row, bytes that are equal where the content is, whatever its name or label."""
    names = ["_digest"] if "_digest" in spool.names else content_fields(schema)
    if not set(names) <= set(spool.names):  # `load` makes the content out of other columns
        names = [n for n in spool.names if n not in ("label", "path", "_where", "_group")]
    rows, keys = np.arange(spool.rows), []
    for run in runs(stored_sizes(spool, rows)):
        for values in zip(*(spool.raw(name, rows[run]) for name in names), strict=True):
            framed = b"".join([len(value).to_bytes(8) + value for value in values])
            keys.append(hashlib.sha256(framed).digest()[:16])
    return keys


def names_of(spool: Spool, split: str, rows: Array) -> list[str]:
    """What a message calls each row."""
    for name in ("_where", "path"):
        if name in spool.names:
            return [str(value) for value in spool.column(name, rows)]
    return [f"sample {row} of the source's {split}" for row in rows.tolist()]
