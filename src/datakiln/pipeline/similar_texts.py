"""`dedupe: {near: 0.8}`: texts that share at least so much of their pairs of words.

MinHash proposes the pairs to look at, and the texts themselves decide.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from datakiln.core import columns
from datakiln.core.hashes import first_equal, mix
from datakiln.core.schema import Array
from datakiln.pipeline.copies.edits import resemblance
from datakiln.pipeline.copies.neighbours import Neighbours
from datakiln.pipeline.copies.scratch import Scratch, chunks
from datakiln.pipeline.copies.sketches import EMPTY, MINIMA
from datakiln.pipeline.copies.words import split_words

_PASSES = 8
_FEW = 512
"""Among so few texts, all pairs are looked at."""
_MARGIN = 0.2
"""By how much MinHash may fall short of the truth: over three standard deviations."""


def originals(
    signatures: Array, threshold: float, texts: Callable[[Array], list[str]], folder: Path
) -> Array:
    """For each row, an earlier one that it is a copy of, or itself.

    Args:
        texts: Gives the text of some rows, which ascend.
        folder: For temporary files.
    """
    found = first_equal(np.array(signatures["exact"]))
    rows = np.flatnonzero(found == np.arange(len(found)))
    for _ in range(_PASSES):
        batches = _candidates(signatures, rows, threshold, Scratch(folder))
        pairs = np.unique(np.concatenate([np.zeros((0, 2), np.int64), *batches]), axis=0)
        for part in chunks(len(pairs), 1024):
            some = pairs[part]
            some = some[(found[some] == some).all(axis=1)]
            similar = some[_jaccard(some, texts) >= threshold - 1e-9] if len(some) else some
            for later, earlier in similar.tolist():
                if found[later] == later and found[earlier] == earlier:
                    found[later] = earlier
        if (stays := found[rows] == rows).all():
            break
        # A row meets only some of its copies at a time.
        rows = np.intersect1d(rows[stays], pairs)
    return found


def _candidates(
    signatures: Array, rows: Array, threshold: float, scratch: Scratch
) -> Iterator[Array]:
    """Batches of pairs (later, earlier)."""
    if len(rows) <= _FEW:
        batches = iter([np.array(np.triu_indices(len(rows), 1))])
    else:
        keys = functools.partial(_bands, signatures, 4 if threshold >= 0.75 else 2)
        batches = iter(Neighbours(rows, keys, scratch).pairs())
    for places in batches:
        pairs = rows[places]
        minima = signatures["minima"][pairs].reshape(2, -1, signatures["minima"][0].size)
        rest = signatures["rest"][pairs]
        close = (resemblance(*minima) >= threshold - _MARGIN) & (rest[0] == rest[1])
        yield np.sort(pairs[:, close], axis=0)[::-1].T


def _bands(signatures: Array, size: int, rows: Array) -> Array:
    """Keys as (bands, rows), of which similar texts are likely to share one."""
    minima = (signatures["minima"][rows] >> 8).astype(np.uint64)
    for step in (1 << k for k in range(MINIMA.bit_length() - 1)):  # a short text leaves gaps
        minima = np.where(minima == EMPTY, np.roll(minima, -step, axis=2), minima)
    keys = np.zeros((len(rows), minima.shape[1], MINIMA // size), np.uint64)
    for values in np.split(minima, size, axis=2):
        keys = mix(keys + values)
    return np.ascontiguousarray(keys.reshape(len(rows), -1).T)


def _jaccard(pairs: Array, texts: Callable[[Array], list[str]]) -> Array:
    rows, places = np.unique(pairs, return_inverse=True)
    words = split_words(texts(rows))
    sets = [
        np.unique(each[:-1] << np.uint64(32) | each[1:] if len(each) > 1 else each)
        for each in columns.split(words.hashes.astype(np.uint64), words.counts)
    ]
    found = []
    for one, other in places.reshape(-1, 2).tolist():
        shared = len(np.intersect1d(sets[one], sets[other], assume_unique=True))
        found.append(shared / max(len(sets[one]) + len(sets[other]) - shared, 1))
    return np.array(found)
