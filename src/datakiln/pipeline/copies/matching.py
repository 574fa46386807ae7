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
    return Search(signatures, rows).pairs()


class Search:
    """Gives the `near_pairs` of some rows, and again of those that remain."""

    def __init__(self, signatures: Array, rows: Array) -> None:
        rows = np.flatnonzero(np.bincount(rows[~signatures["unreadable"][rows]]))
        self._signatures, self._rows = signatures, rows[np.argsort(signatures["exact"][rows])]
        self._parts = signatures.dtype.names or ()
        if "thumbnail" in self._parts:
            self._outlines = images.outline(signatures["thumbnail"], self._rows)

    def remove(self, rows: Array) -> None:
        left = ~np.isin(self._rows, rows)
        self._rows = self._rows[left]
        if "thumbnail" in self._parts:
            self._outlines = self._outlines[left]

    def pairs(self) -> Array:
        signatures, rows = self._signatures, self._rows
        rest = signatures["rest"][rows]
        if "thumbnail" in self._parts:
            found = [images.similar_pairs(signatures["thumbnail"], rows, self._outlines, rest)]
        else:
            found = [texts.equal_pairs(signatures["plain"][rows])]
        if "sketches" in self._parts:
            found.append(texts.similar_pairs(signatures["sketches"][rows], rest))
        ordered: Array = np.sort(rows[np.concatenate(found)], axis=1)
        return ordered
