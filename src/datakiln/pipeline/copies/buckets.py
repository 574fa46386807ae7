"""Finds the close pairs among small pictures, in whichever way they are turned.

A locality-sensitive hash deals them into buckets of a fixed size, several times over, and only
those that share a bucket are compared. Sums are of whole numbers, so that no machine's order of
addition changes the result.
"""

import math
from collections.abc import Iterator

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.scratch import chunks

_ROUNDS = 5
_BUCKET = 64
_PARTNERS = 6
"""For a picture in each round."""
_BUCKETS_AT_ONCE = 32
_CROWD = (4, 15)
"""A picture's crowd is as far away as the picture that is so many places after its closest. If
the second is thrice as far as the first, those before it are variants of one picture."""
_REACH = (0.09, 0.6)
"""How far blur, or a change of tone that clips, can move a picture: in a crowd, and at most."""


class Space:
    """Pictures as rows of whole numbers, whose distance is a share of their own contrast.

    Args:
        features: A matrix that turns a picture into what is compared of it.
        turns: For each way to turn a picture, the order of its values.
        rounding: The root mean square of the features' noise, which does not count.
    """

    def __init__(self, features: Array, turns: Array, rounding: float) -> None:
        self._features, self._turns = features.astype(np.float32), turns
        self._noise = features.shape[1] * rounding**2 / 2
        self.product = self._features @ self._features.T
        """With this between them, the product of two pictures is that of their features."""

    def close_pairs(self, pictures: Array, rows: Array, rest: Array) -> tuple[Array, Array, Array]:
        """Find the pairs that may be copies.

        Args:
            pictures: An (N, values) array.
            rows: Those to search among. None may be blank.
            rest: A number for each picture, in which the two of a pair are equal.

        Returns:
            The pairs as (P, 2), their distances, and for each picture as (2, N) the distances of
            the closest few, and of its crowd.
        """
        around = np.full((2, len(pictures)), np.inf, np.float32)
        if len(rows) < 2:
            return np.empty((0, 2), np.int64), around[0, :0], around
        found = []
        for dealt in self._deal(pictures, rows):
            for part in chunks(len(dealt), _BUCKETS_AT_ONCE):
                buckets = dealt[part]
                squares = self._squared_distances(pictures[buckets].astype(np.float32))
                if buckets.shape[1] > _CROWD[0]:
                    ordered = np.sort(squares)
                    for known, place in zip(around, _CROWD, strict=True):
                        own = ordered[..., min(place, ordered.shape[2] - 1)]
                        np.minimum.at(known, buckets.ravel(), own.ravel())
                close = np.flatnonzero(squares <= _reach(_crowd(around[:, buckets]))[..., None])
                found.append(_closest(buckets, close, squares, rest, _PARTNERS))
        codes, squares = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(codes)
        order = order[np.diff(codes[order], prepend=-1) > 0]  # `np.unique` is slow for so many
        pairs, squares = np.stack(np.divmod(codes[order], len(pictures)), axis=1), squares[order]
        around[1] = _crowd(around)
        kept = squares <= _reach(around[1, pairs].min(1))
        return pairs[kept], np.sqrt(squares[kept].clip(0)), np.sqrt(around.clip(0))

    def distances(self, a: Array, b: Array) -> Array:
        """Between the two pictures of each pair."""
        pairs = np.stack([a, b], axis=1).reshape(len(a), 2, len(self.product)).astype(np.float32)
        return np.asarray(np.sqrt(self._squared_distances(pairs)[:, 0, 1].clip(0)))

    def _deal(self, pictures: Array, rows: Array) -> Iterator[Array]:
        """For each round, the rows in buckets of equal size.

        Each bit of a row's hash is the side on which it falls of a random plane. The plane is
        moved to halve the rows that share the earlier bits, so crowds fill no bucket. Of a
        picture's turns the highest counts, as a share of its contrast, so all have the same hash.
        """
        bits = max(0, math.ceil(math.log2(len(rows) / _BUCKET)))
        size = math.ceil(len(rows) / 2**bits)
        padded, random = np.resize(rows, size << bits), np.random.RandomState(0)
        scales = np.empty(len(pictures), np.float32)
        for part in chunks(len(pictures), 2048):
            values = pictures[part].astype(np.float32)
            scales[part] = 4096 / np.sqrt(np.vecdot(values @ self.product, values).clip(1))
        for _ in range(_ROUNDS if bits else 1):
            signs = random.choice([-1, 1], (bits, self._features.shape[1])).astype(np.float32)
            planes = (signs @ self._features.T)[:, self._turns].reshape(-1, pictures.shape[1])
            heights = np.empty((bits, len(pictures)), np.int32)
            for part in chunks(len(pictures), 1024):
                each = planes @ pictures[part].T.astype(np.float32)
                highest = each.reshape(bits, len(self._turns), each.shape[1]).max(1)
                heights[:, part] = highest * scales[part]
            order = padded
            for bit in range(bits):
                packed = (heights[bit, order].astype(np.int64) << 32 | order).reshape(1 << bit, -1)
                packed.partition(packed.shape[1] // 2, axis=1)
                order = packed.ravel() & 0xFFFFFFFF
            yield np.sort(order.reshape(-1, size))

    def _squared_distances(self, buckets: Array) -> Array:
        """For each two pictures of a bucket. One is turned if that brings them closer."""
        weighted = self.product @ np.ascontiguousarray(buckets.transpose(0, 2, 1))
        products: Array = buckets @ weighted
        norms = np.sqrt(np.einsum("bii->bi", products))
        for order in self._turns[1:]:
            np.maximum(products, buckets @ weighted[:, order], out=products)
        products += self._noise
        products /= norms[:, :, None] * norms[:, None, :]
        products *= -2
        products += 2
        return products


def _crowd(squares: Array) -> Array:
    return np.asarray(np.where(9 * squares[0] <= squares[1], squares[1], squares[0]))


def _reach(crowd: Array) -> Array:
    """A copy is closer than the crowd is. Both are squares."""
    return np.asarray(np.clip(crowd / 2, *np.square(_REACH, dtype=np.float32)))


def _closest(
    buckets: Array, close: Array, squares: Array, rest: Array, most: int
) -> tuple[Array, Array]:
    """Of the `close` places in `squares`, pairs as `lower row * rows + higher row`, with theirs.

    A picture gets the closest few of those after it. So however many copies share a bucket, and
    however they clump, a chain of pairs can lead from each to the last.
    """
    size = buckets.shape[1]
    a, b = buckets.ravel()[close // size], buckets[close // size**2, close % size]
    wanted = (a < b) & (rest[a] == rest[b])
    a, b, own = a[wanted], b[wanted], squares.ravel()[close[wanted]]
    order = np.lexsort((own, a))
    order = order[np.arange(len(a)) - np.searchsorted(a[order], a[order]) < most]
    return a[order] * len(rest) + b[order], own[order]
