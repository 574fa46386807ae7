"""Finds images that are copies of each other, resized, encoded again or mirrored.

A locality-sensitive hash deals the images into buckets of a fixed size, several times over, and
only images that share a bucket are compared. Sums are of whole numbers, so that no machine's
order of addition changes the result.
"""

import math
from collections.abc import Iterator

import numpy as np

from datakiln.core.images.thumbnails import SIDE, shrink
from datakiln.core.schema import Array

_ROUNDS = 5
_BUCKET = 64
_PARTNERS = (6, 2)
"""For an image in the first round, and in each later one."""
_CHUNK = 256
"""Images at a time. Few enough to stay in the processor's cache."""
_BUCKETS_AT_ONCE = 32
_COARSE = SIDE // 2

# These are root mean squares of the steps between neighbouring cells of a thumbnail: in grey
# levels, or for a difference between two thumbnails, as a share of their own.
_FLAT = 2.0
_ROUNDING = 0.7
_TOLERANCE = (0.06, 0.2)
"""For an image in a crowd of similar ones, and for one that resembles nothing but its copy."""
_FINE_TOLERANCE = 0.45
_CROWD = 4
_SHARE_OF_CROWD = 0.25
"""A copy is this much closer to its original than the `_CROWD`th closest image is."""
_BRIGHTNESS_TOLERANCE = 3
"""In grey levels. It keeps apart one product photographed in two shades."""


def outline(thumbnails: Array, rows: Array) -> Array:
    """What each search needs to know of these rows."""
    parts = [("coarse", "u1", (_COARSE, _COARSE)), ("brightness", "f4", (2,)), ("flat", "?")]
    outlines = np.empty(len(rows), parts)
    for part in _chunks(len(rows), 4 * _CHUNK):
        fine = thumbnails[rows[part]]
        outlines["coarse"][part] = coarse = shrink(fine, _COARSE)
        outlines["brightness"][part] = np.transpose([fine.mean((1, 2)), coarse.mean((1, 2))])
        steps = _steps(coarse)
        outlines["flat"][part] = _mean_product(steps, steps) < _FLAT**2
    return outlines


def similar_pairs(thumbnails: Array, rows: Array, outlines: Array, rest: Array) -> Array:
    """Pairs of positions in `rows`, as (P, 2), that look the same and are equal in `rest`."""
    coarse, brightness = outlines["coarse"], outlines["brightness"]
    judged = np.flatnonzero(~outlines["flat"])
    if len(judged) < 2:
        return np.empty((0, 2), np.int64)
    pairs, crowd = _search(coarse, judged, rest)
    shades = np.abs(brightness[pairs[:, 0]] - brightness[pairs[:, 1]])
    pairs = pairs[(shades <= _BRIGHTNESS_TOLERANCE).all(axis=1)]
    tolerance = np.clip(np.sqrt(crowd.clip(0)) * _SHARE_OF_CROWD, *_TOLERANCE)
    same = np.zeros(len(pairs), bool)
    for way in (1, -1):  # as they are, then with one of the two mirrored
        undecided = np.flatnonzero(~same)
        for part in _chunks(len(undecided)):
            chosen = undecided[part]
            a, b = pairs[chosen].T
            chosen = chosen[_alike(coarse[a], coarse[b, :, ::way], tolerance[pairs[chosen]].min(1))]
            if len(chosen):
                a, b = rows[pairs[chosen]].T
                same[chosen] = _alike(thumbnails[a], thumbnails[b, :, ::way], _FINE_TOLERANCE)
    return np.asarray(pairs[same])


def _search(coarse: Array, rows: Array, rest: Array) -> tuple[Array, Array]:
    """The pairs that may be copies, and each image's distance from the crowd around it."""
    found, crowd = [], np.full(len(coarse), np.inf, np.float32)
    for turn, dealt in enumerate(_deal(coarse, rows)):
        for part in _chunks(len(dealt), _BUCKETS_AT_ONCE):
            buckets = dealt[part]
            distances = _distances(coarse, buckets)
            found.append(_candidates(buckets, distances, rest, _PARTNERS[turn > 0]))
            if buckets.shape[1] > _CROWD:
                distances.sort(axis=2)
                np.minimum.at(crowd, buckets.ravel(), distances[..., _CROWD].ravel())
    codes = np.sort(np.concatenate(found))
    codes = codes[np.diff(codes, prepend=-1) > 0]  # `np.unique` hashes, which is slow for so many
    return np.stack(np.divmod(codes, len(coarse)), axis=1), crowd


def _chunks(count: int, size: int = _CHUNK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _steps(images: Array) -> Array:
    """The differences between neighbouring cells. They tell images apart as brightness cannot."""
    cells, side = images.reshape(len(images), -1).astype(np.int16), images.shape[1]
    across = cells[:, 1:] - cells[:, :-1]
    across[:, side - 1 :: side] = 0
    return np.concatenate([across, cells[:, side:] - cells[:, :-side]], axis=1, dtype=np.float64)


def _mean_product(a: Array, b: Array) -> Array:
    product: Array = np.vecdot(a, b) / a.shape[1]
    return product


_TO_STEPS = _steps(np.eye(_COARSE**2).reshape(-1, _COARSE, _COARSE)).astype(np.float32)
"""Steps are linear in the cells, so a plane through steps is also a plane through cells."""
_PRODUCT = _TO_STEPS @ _TO_STEPS.T
"""With this between them, the product of two images' cells is that of their steps."""


def _mirrored(cells: Array) -> Array:
    return cells.reshape(-1, _COARSE)[:, ::-1].reshape(cells.shape)


def _deal(coarse: Array, rows: Array) -> Iterator[Array]:
    """For each round, the rows in buckets of equal size.

    Each bit of a row's hash is the side on which it falls of a random plane. The plane is moved
    to halve the rows that share the earlier bits, so crowds of similar images fill no bucket.
    Of an image and its mirror image the higher one counts, so both have the same hash.
    """
    bits = max(0, math.ceil(math.log2(len(rows) / _BUCKET)))
    rounds = _ROUNDS if bits else 1
    size = math.ceil(len(rows) / 2**bits)
    padded = np.resize(rows, size << bits)
    random = np.random.RandomState(0)
    for _ in range(rounds):
        planes = random.choice([-1, 1], (bits, _TO_STEPS.shape[1])).astype(np.float32) @ _TO_STEPS.T
        mirrored = _mirrored(planes)
        heights = np.empty((bits, len(coarse)), np.int32)
        for part in _chunks(len(coarse), 8 * _CHUNK):
            cells = coarse[part].reshape(-1, _COARSE**2).T.astype(np.float32)
            heights[:, part] = np.maximum(planes @ cells, mirrored @ cells)
        order = padded
        for bit in range(bits):
            packed = (heights[bit, order].astype(np.int64) << 32 | order).reshape(1 << bit, -1)
            packed.partition(packed.shape[1] // 2, axis=1)
            order = packed.ravel() & 0xFFFFFFFF
        yield np.sort(order.reshape(-1, size))


def _distances(coarse: Array, buckets: Array) -> Array:
    """For each two images of a bucket, the energy of their difference as a share of their own.

    One of the two is mirrored if that brings them closer.
    """
    cells = coarse[buckets].reshape(*buckets.shape, -1).astype(np.float32)
    across = np.ascontiguousarray(cells.transpose(0, 2, 1))
    weighted = _PRODUCT @ across
    distances: Array = cells @ weighted
    squares = np.einsum("bii->bi", distances).copy()
    mirrored = weighted.reshape(len(buckets), _COARSE, _COARSE, -1)[:, :, ::-1]
    np.maximum(distances, cells @ mirrored.reshape(weighted.shape), out=distances)
    distances += _TO_STEPS.shape[1] * _ROUNDING**2 / 2
    distances /= squares[:, :, None] + squares[:, None, :]
    distances *= -4
    distances += 2
    return distances


def _candidates(buckets: Array, distances: Array, rest: Array, most: int) -> Array:
    """Close pairs within buckets, each as `lower row * rows + higher row`.

    An image gets the closest few of those after it. So however many copies share a bucket, and
    however they clump, a chain of pairs can lead from each to the last.
    """
    size = buckets.shape[1]
    close = np.flatnonzero(distances <= _TOLERANCE[1] ** 2)
    a, b = buckets.ravel()[close // size], buckets[close // size**2, close % size]
    wanted = (a < b) & (rest[a] == rest[b])
    a, b, close = a[wanted], b[wanted], close[wanted]
    order = np.lexsort((distances.ravel()[close], a))
    a, b = a[order], b[order]
    pairs: Array = (a * len(rest) + b)[np.arange(len(a)) - np.searchsorted(a, a) < most]
    return pairs


def _alike(a: Array, b: Array, tolerance: Array | float) -> Array:
    """Whether thumbnails differ by little more than blur, which is what resizing adds."""
    difference, total = a.astype(np.int16) - b, a.astype(np.int16) + b
    change, both = _steps(difference), _steps(total)
    energy = _mean_product(change, change)
    allowed = tolerance**2 * _mean_product(both, both) / 4 + _ROUNDING**2
    if len(far := np.flatnonzero(energy > allowed)):
        blur = _steps(_blur(total[far]))
        energy[far] -= _mean_product(change[far], blur) ** 2 / _mean_product(blur, blur).clip(1)
    alike: Array = energy <= allowed
    return alike


def _blur(images: Array) -> Array:
    """The direction in which blurring moves each cell: towards its four neighbours."""
    wide = np.pad(images, ((0, 0), (1, 1), (1, 1)), mode="edge")
    around = wide[:, :-2, 1:-1] + wide[:, 2:, 1:-1] + wide[:, 1:-1, :-2] + wide[:, 1:-1, 2:]
    change: Array = around - 4 * images
    return change
