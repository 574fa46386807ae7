"""Records the hints of one run of an algorithm."""

import array
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from datakiln.core.schema import Array

Integers: TypeAlias = "array.array[int]"
Reals: TypeAlias = "array.array[float]"
Outputs: TypeAlias = dict[str, Any]


def pointers(count: int) -> Integers:
    """Each node points to itself."""
    return array.array("i", range(count))


def chain(*lengths: int) -> Integers:
    """Lists of these lengths, end to end. Each node points to the one before it in its list."""
    links = array.array("i")
    for length in lengths:
        first = len(links)
        links.append(first)
        links.extend(range(first, first + length - 1))
    return links


def reals(count: int) -> Reals:
    return array.array("d", bytes(8 * count))


def mask(count: int) -> bytearray:
    return bytearray(count)


class Trace:
    """An algorithm's state at each of its steps.

    A hint with a value for each node or edge is an array that the algorithm changes in place,
    and is named once, to `watch`. Any other hint is one number, an index if it is one-hot, and
    keeps its value until `set` or `step` gives another. Names that are not `wanted` are ignored.
    """

    def __init__(self, wanted: Collection[str] = ()) -> None:
        self.length, self._wanted = 0, wanted
        self._arrays: dict[str, tuple[bytearray, Any]] = {}
        self._numbers: dict[str, float] = {}
        self._rows: list[dict[str, float]] = []
        self._wants_numbers = bool(wanted)

    def watch(self, /, **arrays: "Integers | Reals | bytearray | Array") -> None:
        """Copy these contiguous arrays at each step from now on."""
        for name, state in arrays.items():
            if name in self._wanted:
                copies = self._arrays[name][0] if name in self._arrays else bytearray()
                self._arrays[name] = copies, state
        self._wants_numbers = len(self._arrays) < len(self._wanted)

    def set(self, **numbers: float) -> None:
        if self._wants_numbers:
            self._numbers = self._numbers | numbers

    def step(self, **numbers: float) -> None:
        """Record the state, with these numbers changed."""
        self.length += 1
        if self._wants_numbers:
            self._numbers = self._numbers | numbers
            self._rows.append(self._numbers)
        for copies, state in self._arrays.values():
            copies.extend(state)

    def history(self, name: str) -> Array:
        """A hint's value at each step."""
        if name not in self._arrays:
            return np.array([row[name] for row in self._rows])
        copies, state = self._arrays[name]
        like = np.asarray(state)
        return np.ndarray((self.length, *like.shape), like.dtype, copies)
