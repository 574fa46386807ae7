"""`stable: true`: a sample's shard, its place there and its key follow from its content alone."""

import collections
import hashlib

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.schema import Array

SHARDS = 32
"""Unless the config says. A number that grew with the data would move samples."""


def order(contents: Array, fingerprints: Array, spec: DatasetSpec) -> Array:
    """Sorts rows. Copies, which have one place, come in the order of their fingerprints."""
    return np.lexsort((fingerprints, contents, _places(contents, spec)))


def shard_starts(contents: Array, spec: DatasetSpec) -> list[int]:
    """Of rows that are in order. A shard that gets no row is left out."""
    numbers = (_places(contents, spec) >> np.uint64(32)) * np.uint64(spec.shards or SHARDS)
    return [int(start) for start in np.unique(numbers >> np.uint64(32), return_index=True)[1]]


def keys(contents: Array) -> list[str]:
    seen: collections.Counter[bytes] = collections.Counter()
    found = []
    for content in as_bytes(contents):
        seen[content] += 1
        found.append(content[:10].hex() + (f"-{seen[content]}" if seen[content] > 1 else ""))
    return found


def as_bytes(contents: Array) -> list[bytes]:
    """NumPy drops the zeros at the end of each."""
    return [content.ljust(16, b"\0") for content in contents.tolist()]


def _places(contents: Array, spec: DatasetSpec) -> Array:
    salt = b"order %d " % (spec.shuffle_seed or 0)
    drawn = [hashlib.blake2b(salt + each, digest_size=8).digest() for each in as_bytes(contents)]
    return np.frombuffer(b"".join(drawn), ">u8").astype(np.uint64)
