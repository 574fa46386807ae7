"""`stable: true`: a sample's shard, its place there and its key follow from its content alone."""

import bisect
import hashlib
from typing import TYPE_CHECKING

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.hashes import repeated
from datakiln.core.schema import Array

if TYPE_CHECKING:
    from datakiln.pipeline.rows import Rows

SHARDS = 32
"""The most, unless the config says. See `shard_counts`."""
COUNT = "stable shards"
"""Under this name, a built split's list of samples has its number."""


def order(table: "Rows", rows: Array, spec: DatasetSpec) -> Array:
    """The rows, sorted. Copies, which have one place, come in the order of their fingerprints."""
    places = _places(table.whole_keys(rows), spec)
    ranks = np.argsort(places, kind="stable")
    rows, places = rows[ranks], places[ranks]
    tied = repeated(places)
    ranks = np.lexsort((table.fingerprints(rows[tied]), table.whole_keys(rows[tied]), places[tied]))
    rows[tied] = rows[tied][ranks]
    return np.asarray(rows)


def shard_starts(table: "Rows", order: Array, spec: DatasetSpec, count: int) -> list[int]:
    """Of rows that are in order. A shard that gets no row is left out."""

    def shard_of(at: int) -> int:
        (place,) = _places(table.whole_keys(order[at : at + 1]), spec)
        return (int(place) >> 32) * count >> 32

    starts, rows = [0], range(len(order))
    while starts[-1] < len(rows):
        starts.append(bisect.bisect_right(rows, shard_of(starts[-1]), starts[-1], key=shard_of))
    return starts[:-1]


def keys(contents: Array) -> list[str]:
    """Of rows that are in order, so that copies follow each other."""
    digits = contents.tobytes().hex()
    found = [digits[start : start + 20] for start in range(0, len(digits), 32)]
    for row in (np.flatnonzero(contents[1:] == contents[:-1]) + 1).tolist():
        first, _, number = found[row - 1].partition("-")
        found[row] = f"{first}-{int(number or 1) + 1}"
    return found


def as_bytes(contents: Array) -> list[bytes]:
    """With the zeros at the end of each, which `tolist` alone would drop."""
    return list(np.ascontiguousarray(contents).view("V16").tolist())


def _places(contents: Array, spec: DatasetSpec) -> Array:
    salt = b"order %d " % (spec.shuffle_seed or 0)
    drawn = [hashlib.blake2b(salt + each, digest_size=8).digest() for each in as_bytes(contents)]
    return np.frombuffer(b"".join(drawn), ">u8").astype(np.uint64)
