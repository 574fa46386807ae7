"""Pairs the rows whose signatures match."""

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies import images, texts


def first_equal(signatures: Array) -> Array:
    """For each row, the first with exactly its content."""
    rows = np.arange(len(signatures))
    read = rows[~signatures["unreadable"]]
    _, first, which = np.unique(signatures["exact"][read], return_index=True, return_inverse=True)
    rows[read] = read[first[which]]
    return rows


def near_pairs(signatures: Array, rows: Array) -> Array:
    """Pairs (earlier, later) of near copies among rows that `first_equal` gave.

    A row is paired with a bounded number of its copies, so a thousand frames of one scene give
    thousands of pairs and not half a million.
    """
    rows = np.unique(rows[~signatures["unreadable"][rows]])
    rows = rows[np.argsort(signatures["exact"][rows])]
    parts, rest = signatures.dtype.names or (), signatures["rest"][rows]
    if "thumbnail" in parts:
        pairs = images.similar_pairs(signatures["thumbnail"], rows, rest)
    else:
        pairs = texts.equal_pairs(signatures["plain"][rows])
        if "sketches" in parts:
            pairs = np.concatenate([pairs, texts.similar_pairs(signatures["sketches"][rows], rest)])
    ordered: Array = np.sort(rows[pairs], axis=1)
    return ordered
