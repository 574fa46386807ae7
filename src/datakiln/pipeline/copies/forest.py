"""Disjoint sets of numbers, joined many pairs at a time."""

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.scratch import chunks


class Forest:
    """Each set is known by its lowest member."""

    def __init__(self, parents: Array) -> None:
        """Takes over `parents`: for each number, itself or a lower member of its set."""
        self._parents = parents

    def roots(self, members: Array) -> Array:
        found: Array = self._parents[members]
        while ((higher := self._parents[found]) != found).any():
            found = self._parents[members] = higher
        return found

    def join(self, a: Array, b: Array) -> None:
        while len(a):
            a, b = np.split(self.roots(np.concatenate([a, b])), 2)
            a, b = np.minimum(a, b)[a != b], np.maximum(a, b)[a != b]
            np.minimum.at(self._parents, b, a)

    def flattened(self) -> Array:
        """The root of every number."""
        for part in chunks(len(self._parents)):
            self.roots(np.arange(part.start, part.stop))
        return self._parents
