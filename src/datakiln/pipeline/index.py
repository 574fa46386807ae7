"""The narrow columns of scanned rows. Whatever sees a whole split sees only these."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from datakiln.core import arrow
from datakiln.core.content import content_fields
from datakiln.core.fingerprint import digest
from datakiln.core.hashes import mix
from datakiln.core.keys import exact_hashes, sample_keys
from datakiln.core.schema import LABEL, UNLABELLED, Array, Schema

ENTRY = np.dtype([("key", "<u8", 2), ("rest", "<u8"), ("size", "<u4"), ("label", "<i4")])
"""`rest` is a hash of what else decides the record, but for its label and its path."""
FILE_DIGEST = "_file/"
LISTED = (LABEL, "path")
_NO_PART_OF_A_ROW = ("_where", "_line", "_group")
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1 << 15, 4 << 20


def key_columns(schema: Schema, names: Collection[str], held: Collection[str]) -> list[str]:
    """Of the columns with these `names`, those that say what a sample is.

    `held` are the fields whose values the rows hold.
    """
    if "_content" in names:
        return ["_content"]
    content = content_fields(schema)
    own = [name for name in content if name in held]
    files = [FILE_DIGEST + name for name in content if name not in held]
    if all(name in names for name in files):
        return [*files, *own]
    if "_digest" in names:
        return ["_digest", *own]
    # `load` makes the content out of other columns.
    return [name for name in names if name not in (*_NO_PART_OF_A_ROW, *LISTED)] or list(names)


def column_or_nulls(segment: pa.RecordBatch, name: str) -> pa.Array:
    return segment.column(name) if name in segment.schema.names else pa.nulls(len(segment))


def index_of(segment: pa.RecordBatch, keyed: Sequence[str]) -> Array:
    """An `ENTRY` for each row, without its label."""
    entries = np.zeros(len(segment), ENTRY)
    entries["size"] = sum(map(arrow.row_sizes, segment.columns)).clip(max=2**32 - 1)  # type: ignore[union-attr]
    entries["label"] = UNLABELLED
    others = sorted(set(segment.schema.names) - {*keyed, *LISTED, *_NO_PART_OF_A_ROW})
    step = int(np.clip(_BYTES_AT_ONCE * len(segment) // max(segment.nbytes, 1), 1, _ROWS_AT_ONCE))
    for start in range(0, len(segment), step):
        some, into = segment.slice(start, step), entries[start : start + step]
        into["key"], rest = sample_keys([column_or_nulls(some, name) for name in keyed])
        for name in others:
            rest += named_hashes(some.column(name), name)
        into["rest"] = rest
    return entries


def named_hashes(array: pa.Array, name: str) -> Array:
    return mix(exact_hashes(array) + np.uint64(int(digest(name)[:16], 16)))
