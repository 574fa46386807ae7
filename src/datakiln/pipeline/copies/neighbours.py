"""Pairs the samples that have the same key, by sorting the keys where they lie."""

from collections.abc import Callable, Iterator

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.scratch import Scratch, chunks

_PAIRS_AT_ONCE = 4096


class Neighbours:
    """Has several keys for each sample. A sample is known by its place in `rows`.

    Each key gives up its lowest bits to that number, so a few pairs have keys that only begin
    alike. The numbers are scrambled anew for each key, so that a crowd gives other pairs each time.
    """

    def __init__(self, rows: Array, keys_of: Callable[[Array], Array], scratch: Scratch) -> None:
        """`keys_of` gives a (keys, N) array for some rows."""
        self._mask = np.uint64((1 << len(rows).bit_length()) - 1)
        count = len(keys_of(rows[:1]))
        self._factors = [pow(0x9E3779B97F4A7C15, k, 1 << 64) for k in range(count)]
        factors = np.array(self._factors, np.uint64)[:, None]
        self._keys = scratch.zeros((count, len(rows)), np.uint64)
        for part in chunks(len(rows), 2048):
            numbers = np.arange(part.start, part.stop, dtype=np.uint64) * factors & self._mask
            self._keys[:, part] = keys_of(rows[part]) & ~self._mask | numbers
        self._keys.sort(axis=1)

    def pairs(self, partners: int = 1) -> Iterator[Array]:
        """Each sample with the next few that share one of its keys, in (2, P) batches."""
        for keys, factor in zip(self._keys, self._factors, strict=True):
            inverse = np.uint64(pow(factor, -1, 1 << 64))
            for step in range(1, partners + 1):
                for part in chunks(len(keys) - step):
                    a, b = keys[part], keys[part.start + step : part.stop + step]
                    same = np.flatnonzero(a ^ b <= self._mask)
                    for some in chunks(len(same), _PAIRS_AT_ONCE):
                        found = np.stack([a[same[some]], b[same[some]]]) * inverse & self._mask
                        yield found.astype(np.int64)
