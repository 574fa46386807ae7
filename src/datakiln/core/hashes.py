"""Work on whole columns of 64-bit hashes."""

import numpy as np

from datakiln.core.schema import Array

ABSENT = -1


def mix(values: Array) -> Array:
    """SplitMix64's step, in which each bit of a value reaches all bits of its result."""
    mixed: Array = values + np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def repeated(hashes: Array) -> Array:
    """The positions of the values that occur more than once. They are usually few."""
    ordered = np.sort(hashes)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    return np.flatnonzero(Lookup(twice).find(hashes) != ABSENT)


def first_equal(hashes: Array) -> Array:
    """For each value, the position of the first that equals it."""
    at = repeated(hashes)
    _, first, which = np.unique(hashes[at], return_index=True, return_inverse=True)
    found = np.arange(len(hashes))
    found[at] = at[first[which]]
    return found


def distinct(hashes: Array) -> Array:
    """The same hashes, where the second and later of equal ones get others by their turn."""
    at = repeated(hashes)
    if not len(at):
        return hashes
    at = at[np.argsort(hashes[at], kind="stable")]
    turns = np.arange(len(at)) - np.searchsorted(hashes[at], hashes[at])
    result = hashes.copy()
    later = at[turns > 0]
    result[later] = by_turn(hashes[later], turns[turns > 0])
    return result


def by_turn(hashes: Array, turns: Array) -> Array:
    """What `distinct` makes of hashes that have so many equal ones before them."""
    return mix(hashes + mix(turns.astype(np.uint64)))


class Lookup:
    """Finds values among many."""

    _AT_ONCE = 1 << 18

    def __init__(self, hashes: Array) -> None:
        self._order = np.argsort(hashes)
        self._sorted = hashes[self._order]

    def find(self, hashes: Array) -> Array:
        """A position at which each is, or ABSENT."""
        found = np.full(len(hashes), ABSENT)
        for start in range(0, len(hashes) if len(self._order) else 0, self._AT_ONCE):
            wanted = hashes[start : start + self._AT_ONCE]
            order = np.argsort(wanted)  # a search for sorted values stays in the processor's cache
            at = np.searchsorted(self._sorted, wanted[order]).clip(max=len(self._order) - 1)
            is_there = self._sorted[at] == wanted[order]
            found[start + order[is_there]] = self._order[at[is_there]]
        return found
