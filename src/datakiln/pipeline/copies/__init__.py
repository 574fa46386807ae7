"""Finds samples that are copies of each other, for the audit, `dedupe` and `holdout`.

Which samples match depends on the set of distinct contents alone, and not on their order, their
splits or how often each occurs. So all three see the same pairs in the same samples.
"""

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.matching import Search, first_equal, near_pairs
from datakiln.pipeline.copies.signatures import sign

__all__ = ["clusters", "originals", "sign"]

_PASSES = 8


def clusters(signatures: Array, near: bool) -> Array:
    """For each row, the lowest row that a chain of exact, or also near, copies joins it to."""
    first = first_equal(signatures)
    if not near or not len(pairs := near_pairs(signatures, first)):
        return first
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (len(first), len(first)))
    _, cluster = csgraph.connected_components(graph, directed=False)
    lowest: Array = np.unique(cluster, return_index=True)[1][cluster[first]]
    return lowest


def originals(signatures: Array, near: bool) -> Array:
    """For each row, an earlier row that it directly matches, or itself.

    One search pairs a row with only some of its copies. So the rows that remain are searched
    again, as an audit of them would, until that finds nothing.
    """
    found = first_equal(signatures)
    if not near:
        return found
    search = Search(signatures, found)
    for _ in range(_PASSES):
        if not len(pairs := search.pairs()):
            break
        np.minimum.at(found, pairs[:, 1], pairs[:, 0])
        search.remove(pairs[:, 1])
    return found
