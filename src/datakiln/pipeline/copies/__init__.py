"""Finds samples that are copies of each other, for the audit, `dedupe` and `holdout`.

Which samples match depends on the set of distinct contents alone, and not on their order, their
splits or how often each occurs. So all three see the same pairs in the same samples.
"""

from pathlib import Path

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.embeddings import Embeddings
from datakiln.pipeline.copies.forest import Forest
from datakiln.pipeline.copies.scratch import Scratch
from datakiln.pipeline.copies.search import Search
from datakiln.pipeline.copies.signatures import sign

__all__ = ["clusters", "originals", "sign"]

_PASSES = 8


def clusters(
    signatures: Array, near: bool, folder: Path | None = None, embeddings: Embeddings | None = None
) -> Array:
    """For each row, the lowest row that a chain of exact, or also near, copies joins it to.

    With a `folder`, large arrays are mapped from temporary files there. `signatures` may be too.
    """
    search = Search(signatures, Scratch(folder), embeddings)
    forest = Forest(search.first)
    if near:
        forest.join(*search.near_pairs().T)
    return forest.flattened()


def originals(
    signatures: Array, near: bool, folder: Path | None = None, embeddings: Embeddings | None = None
) -> Array:
    """For each row, an earlier row that it directly matches, or itself.

    One search pairs a row with only some of its copies. So the rows that remain are searched
    again, as an audit of them would, until that finds nothing. `folder` is as for `clusters`.
    """
    search = Search(signatures, Scratch(folder), embeddings)
    found = search.first
    for _ in range(_PASSES if near else 0):
        if not len(pairs := search.near_pairs()):
            break
        np.minimum.at(found, pairs[:, 1], pairs[:, 0])
        search.remove(pairs[:, 1])
    return found
