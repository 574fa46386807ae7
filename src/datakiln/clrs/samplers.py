"""How each algorithm's input is drawn. A sampler's fields are its options.

The order of the calls to the random state is part of the benchmark: another order gives other data.
"""

import abc
import functools
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic
from numpy.random import RandomState

from datakiln.core.errors import KilnError
from datakiln.core.options import Options
from datakiln.core.schema import Array

ALPHABET = 4
Arguments = tuple[Any, ...]

Bound = Annotated[float, pydantic.Field(ge=-1e6, le=1e6, allow_inf_nan=False)]
Probability = Annotated[float, pydantic.Field(ge=0, le=1, allow_inf_nan=False)]
Count = Annotated[int, pydantic.Field(ge=1)]
Letters = Annotated[int, pydantic.Field(ge=1, le=ALPHABET)]


def as_list(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range) else [value]


Probabilities = Annotated[
    list[Probability], pydantic.Field(min_length=1), pydantic.BeforeValidator(as_list)
]


@functools.lru_cache(maxsize=64)
def positions(count: int) -> Array:
    return np.arange(count) / count


def adjacency(graph: Array) -> Array:
    """Where there are edges, with a self-loop at every node."""
    edges: Array = graph != 0
    np.fill_diagonal(edges, True)
    return edges


def truncate(value: Any, decimals: int) -> Any:
    """Cut reals off after so many decimals. An array, a list or a number stays one."""
    numbers = np.asarray(value)
    if numbers.dtype.kind != "f":
        return value
    cut = np.trunc(numbers.astype(float) * 10**decimals) / 10**decimals
    return cut if isinstance(value, np.ndarray) else cut.tolist()


class InputSampler(Options, abc.ABC):
    """Draws the arguments of an algorithm."""

    @abc.abstractmethod
    def draw(self, rng: RandomState, length: int) -> Arguments: ...

    def draw_truncated(self, rng: RandomState, length: int, decimals: int) -> Arguments:
        return tuple(truncate(value, decimals) for value in self.draw(rng, length))

    def inputs(self, *arguments: Any) -> Arguments:
        """The arguments as the input features of the spec, in its order."""
        return positions(len(arguments[0])), *arguments

    def nodes(self, length: int) -> int:
        return length

    def shortest(self) -> int:
        """The smallest length that can be drawn."""
        return 2

    def edges(self, length: int) -> float:
        """About how many entries of a graph's matrix are set, at most."""
        return 0


class Uniform(InputSampler):
    """Draws reals between `low` and `high`."""

    low: Bound = 0.0
    high: Bound = 1.0

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> Self:
        # Equal keys would make the result depend on how a sort breaks ties.
        if self.high - self.low < 1e-6:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        return self

    def reals(self, rng: RandomState, shape: int | tuple[int, int]) -> Array:
        return rng.uniform(self.low, self.high, shape)


class Keys(Uniform):
    def draw(self, rng: RandomState, length: int) -> Arguments:
        return (self.reals(rng, length).tolist(),)


class SignedKeys(Keys):
    low: Bound = -1.0


class SortedKeys(Uniform):
    """Keys in order, and a target to look for."""

    def draw(self, rng: RandomState, length: int) -> Arguments:
        return sorted(self.reals(rng, length).tolist()), rng.uniform(self.low, self.high)


class Activities(Uniform):
    """Start and finish times."""

    def draw(self, rng: RandomState, length: int) -> Arguments:
        start, finish = np.sort(self.reals(rng, (2, length)), axis=0).tolist()
        return start, finish


class Tasks(Uniform):
    """Deadlines and weights."""

    max_deadline: Annotated[int, pydantic.Field(ge=1, lt=2**31)] | None = None

    def draw(self, rng: RandomState, length: int) -> Arguments:
        deadlines = rng.randint(self.max_deadline or length, size=length) + 1
        return deadlines.tolist(), self.reals(rng, length).tolist()


class KeyFrequencies(InputSampler):
    """The probabilities of searching for each key, and for each gap between keys."""

    def draw(self, rng: RandomState, length: int) -> Arguments:
        weights = rng.uniform(size=2 * length + 1)
        weights /= weights.sum()
        return weights[:length], weights[length:]

    def inputs(self, *arguments: Any) -> Arguments:
        keys, gaps = arguments
        return positions(len(gaps)), np.append(keys, 0), gaps

    def nodes(self, length: int) -> int:
        return length + 1


class Strings(InputSampler):
    """Two strings, whose letters together are the nodes."""

    chars: Letters = ALPHABET

    def letters(self, rng: RandomState, length: int) -> list[int]:
        letters: list[int] = rng.randint(self.chars, size=length).tolist()
        return letters

    def inputs(self, *arguments: Any) -> Arguments:
        first, second = arguments
        return (
            [0] * len(first) + [1] * len(second),
            np.concatenate([positions(len(first)), positions(len(second))]),
            first + second,
        )


class StringPair(Strings):
    length_2: Count | None = None

    def draw(self, rng: RandomState, length: int) -> Arguments:
        second = self.length_2 or length // 2
        return self.letters(rng, self.nodes(length) - second), self.letters(rng, second)

    def nodes(self, length: int) -> int:
        return length + (self.length_2 or 0)


class TextAndPattern(Strings):
    """A text, and a pattern that occurs in it."""

    length_needle: int | None = None

    @pydantic.field_validator("length_needle")
    @classmethod
    def _check_needle(cls, size: int | None) -> int | None:
        if size == 0:
            raise ValueError("give the pattern's length, or -n for a random one from 1 to n")
        return size

    def draw(self, rng: RandomState, length: int) -> Arguments:
        size = self.length_needle or max(length // 5, 1)
        if size < 0:
            size = rng.randint(1, 1 - size)
        pattern, text = self.letters(rng, size), self.letters(rng, length - size)
        start = rng.randint(len(text) - size)
        text[start : start + size] = pattern
        return text, pattern

    def shortest(self) -> int:
        return 2 * abs(self.length_needle or 1) + 1


class Graph(InputSampler):
    """An undirected Erdős-Rényi graph. Each sample picks one of the probabilities `p`."""

    p: Probabilities = [0.5]  # noqa: RUF012 (pydantic copies defaults)

    def draw(self, rng: RandomState, length: int) -> Arguments:
        return (self.graph(rng, length, self.p[rng.randint(len(self.p))]),)

    def graph(self, rng: RandomState, length: int, p: float) -> Array:
        coins = rng.binomial(1, p, (length, length))
        return coins * coins.T

    def inputs(self, *arguments: Any) -> Arguments:
        graph, *source = arguments
        return positions(len(graph)), *source, graph, adjacency(graph)

    def edges(self, length: int) -> float:
        return (max(self.p) * length) ** 2


class Sparse(Graph):
    p: Probabilities = [0.2]  # noqa: RUF012


class Rooted(Graph):
    """A graph and a source node."""

    def draw(self, rng: RandomState, length: int) -> Arguments:
        return *super().draw(rng, length), rng.randint(length)


class Weighted(Graph, Uniform):
    low: Annotated[Bound, pydantic.Field(ge=0)] = 0.0

    def graph(self, rng: RandomState, length: int, p: float) -> Array:
        edges = super().graph(rng, length, p)
        weights = self.reals(rng, (length, length))
        weighted: Array = edges * np.sqrt(weights * weights.T + 1e-3)
        return weighted


class SparseWeighted(Weighted):
    p: Probabilities = [0.2]  # noqa: RUF012


class RootedWeighted(Rooted, Weighted):
    low: Annotated[Bound, pydantic.Field(ge=0)] = 0.0


class Directed(Graph):
    def graph(self, rng: RandomState, length: int, p: float) -> Array:
        return rng.binomial(1, p, (length, length))

    def edges(self, length: int) -> float:
        return max(self.p) * length**2


def _shuffle_nodes(rng: RandomState, graph: Array) -> Array:
    order = rng.permutation(len(graph))
    return graph[order][:, order]


class Acyclic(Directed):
    def graph(self, rng: RandomState, length: int, p: float) -> Array:
        return _shuffle_nodes(rng, np.triu(super().graph(rng, length, p), 1))


class RootedAcyclic(Rooted, Acyclic, Uniform):
    """With weights, which may be negative since there are no cycles."""

    def graph(self, rng: RandomState, length: int, p: float) -> Array:
        weighted: Array = super().graph(rng, length, p) * self.reals(rng, (length, length))
        return weighted


class Communities(Directed):
    """`k` directed graphs, and then each edge flipped with probability `eps`."""

    k: Count = 4
    eps: Probability = 0.01

    def graph(self, rng: RandomState, length: int, p: float) -> Array:
        community = np.minimum(np.arange(length) // (length // self.k), self.k - 1)
        edges = np.zeros((length, length), int)
        start = 0
        for size in np.bincount(community):
            edges[start : start + size, start : start + size] = super().graph(rng, size, p)
            start += size
        # No edge leads back to an earlier community, so communities never merge.
        flips = super().graph(rng, length, self.eps) * (community[:, None] <= community)
        return _shuffle_nodes(rng, edges ^ flips)

    def shortest(self) -> int:
        return max(self.k, 2)


class Segments(Uniform):
    """Two segments, which cross in half of the samples. There are four nodes at any length."""

    def draw(self, rng: RandomState, length: int) -> Arguments:
        wanted = rng.binomial(1, 0.5)
        while True:
            x, y = self.reals(rng, (2, 4)).tolist()
            if _cross_each_other(x, y) == wanted:
                return x, y

    def nodes(self, length: int) -> int:
        return 4

    def shortest(self) -> int:
        return 1


def _cross_each_other(x: list[float], y: list[float]) -> bool:
    def left(a: int, b: int, c: int) -> bool:
        return (y[c] - y[a]) * (x[b] - x[a]) > (y[b] - y[a]) * (x[c] - x[a])

    return left(0, 2, 3) != left(1, 2, 3) and left(0, 1, 2) != left(0, 1, 3)


class Points(InputSampler):
    """Points in a disc, no three of them in a line."""

    origin_x: Bound = 0.0
    origin_y: Bound = 0.0
    radius: Annotated[Bound, pydantic.Field(ge=1e-3)] = 2.0

    attempts: ClassVar[int] = 1000

    def draw(self, rng: RandomState, length: int) -> Arguments:
        return self._place(rng, length, None)

    def draw_truncated(self, rng: RandomState, length: int, decimals: int) -> Arguments:
        # The benchmark truncates points twice, and in binary the second time can take a unit off.
        return tuple(truncate(axis, decimals) for axis in self._place(rng, length, decimals))

    def _place(self, rng: RandomState, length: int, decimals: int | None) -> Arguments:
        for _ in range(self.attempts):
            angles = rng.uniform(0, 2 * np.pi, length)
            distances = self.radius * np.sqrt(rng.uniform(size=length))
            x = distances * np.cos(angles) + self.origin_x
            y = distances * np.sin(angles) + self.origin_y
            if decimals:
                x, y = truncate(x, decimals), truncate(y, decimals)
            if not _three_in_line(x, y):
                return x.tolist(), y.tolist()
        raise KilnError(
            f"cannot place {length} points in a disc of radius {self.radius:g} with no three in "
            f"a line: give the sampler a larger radius{' or more decimals' if decimals else ''}, "
            "or use a smaller length"
        )

    def shortest(self) -> int:
        return 3


def _three_in_line(x: Array, y: Array) -> bool:
    for first in range(len(x) - 2):
        products = (x[first + 1 :, None] - x[first]) * (y[first + 1 :] - y[first])
        # The diagonal pairs each point with itself, and is always zero.
        if np.count_nonzero(abs(products - products.T) < 1e-12) > len(products):
            return True
    return False
