"""Finds images that are copies of each other: resized, encoded again, mirrored, turned by
quarters, or changed in brightness or contrast.

Close pairs of coarse thumbnails are the candidates. A pair is a copy if little is left of its
difference once blur and tone are allowed for: the less, the more other images look like it.
"""

import numpy as np

from datakiln.core.images.thumbnails import SIDE, TURNS, shrink, turned
from datakiln.core.schema import Array
from datakiln.pipeline.copies.buckets import Space
from datakiln.pipeline.copies.scratch import chunks

_CHUNK = 256
"""Images at a time. Few enough to stay in the processor's cache."""
_COARSE = SIDE // 2

# These are root mean squares of the steps between neighbouring cells of a thumbnail: in grey
# levels, or for a difference between two thumbnails, as a share of their own.
_FLAT = 2.0
_ROUNDING = 0.7
_TOLERANCE = (0.06, 0.2)
"""For an image in a crowd of similar ones, and for one that resembles nothing but its copy."""
_FINE_TOLERANCE = 0.45
_SHARE_OF_CROWD = 0.25
"""A copy is this much closer to its original than the crowd of other images is."""
_BRIGHTNESS_TOLERANCE = 3
"""In grey levels. Past it, one of two images has to be the other in another tone."""
_TONED_TOLERANCE = 0.35
_DETAIL = (0.6, 0.3)
"""The least `_shared_detail` of a copy that is turned or in another tone: in a crowd, and alone."""
_CROWD_FOR_DETAIL = (0.4, 0.9)
"""How far the crowd is in those two cases."""
_CLOSE_FIT, _DETAIL_OF_CLOSE_FIT = 0.1, 0.4
"""A pair that fits so well needs only so much in any crowd, as a small photo of a garment has."""
_BLANK = SIDE**2 // 5
_PRINT_TOLERANCE = (0.04, 0.25)
"""As `_TOLERANCE`, for the prints of pages."""


def outline(thumbnails: Array, rows: Array) -> Array:
    """What each search needs to know of these rows."""
    parts = [("coarse", "u1", (_COARSE, _COARSE)), ("flat", "?"), ("page", "?")]
    outlines = np.empty(len(rows), parts)
    for part in chunks(len(rows), 4 * _CHUNK):
        fine = thumbnails["cells"][rows[part]]
        outlines["coarse"][part] = coarse = shrink(fine, _COARSE)
        steps = _steps(coarse)
        outlines["flat"][part] = _mean_product(steps, steps) < _FLAT**2
        outlines["page"][part] = thumbnails["print"][rows[part]].any((1, 2))
    return outlines


def similar_pairs(thumbnails: Array, rows: Array, outlines: Array, rest: Array) -> Array:
    """Pairs of positions in `rows`, as (P, 2), that look the same and are equal in `rest`."""
    coarse, judged = np.ascontiguousarray(outlines["coarse"]), np.flatnonzero(~outlines["flat"])
    pairs, _, (few, crowd) = _CELLS.close_pairs(coarse.reshape(len(rows), -1), judged, rest)

    # Forms look alike from afar, and differ in what was filled in. So a page in a crowd is judged
    # by its print.
    is_page = outlines["page"] & ~outlines["flat"] & (crowd <= _TOLERANCE[1])
    pages = np.flatnonzero(is_page)
    prints = thumbnails["print"][rows[pages]].reshape(len(pages), TURNS * 8)
    found, distances, (_, around) = _PRINTS.close_pairs(prints, np.arange(len(pages)), rest[pages])
    found = pages[found[distances <= np.clip(around[found].min(1) / 2, *_PRINT_TOLERANCE)]]
    pairs = pairs[~is_page[pairs].all(1)]
    # A handful of pages may be one page's variants, and only a plain difference parts them.
    doubtful = np.flatnonzero((outlines["page"] & (few <= _TOLERANCE[1]))[pairs].all(1))
    # A photo of the sky is of one shade too, but not as evenly as paper, and its detail is noise.
    shades = np.sort(
        thumbnails["cells"][rows[pairs[doubtful].T]].reshape(2, len(doubtful), SIDE**2)
    )
    doubtful = doubtful[((shades[..., _BLANK:] - shades[..., :-_BLANK]).min(2) <= 1).all(0)]
    apart = _PRINTS.distances(*thumbnails["print"][rows[pairs[doubtful].T]])
    pairs = np.delete(pairs, doubtful[apart > _PRINT_TOLERANCE[1]], axis=0)

    same = []
    for candidates, room in ((pairs, crowd), (found, np.full_like(crowd, np.inf))):
        for part in chunks(len(candidates), _CHUNK):
            both = candidates[part].T
            fine = thumbnails["cells"][rows[both]]
            same.append(candidates[part][_are_copies(coarse[both], fine, room[both].min(0))])
    return np.concatenate([pairs[:0], *same])


def _are_copies(coarse: Array, fine: Array, crowd: Array) -> Array:
    """For pairs as (2, P). `crowd` is how far other images are from them."""
    a, fine_a = coarse[0], fine[0]
    ways = np.array([turned(coarse[1], turn) for turn in range(TURNS)])
    weighted = a.reshape(len(a), -1).astype(np.float64) @ _CELLS.product
    fits, each = np.vecdot(ways.reshape(TURNS, len(a), -1), weighted), np.arange(len(a))
    fine_ways = np.array([turned(fine[1], turn) for turn in range(TURNS)])
    # One plain shape is often another, turned or in another tone. So those may only be mirrored.
    has_detail = _have_detail(fine_a, fine_ways[fits.argmax(0), each], crowd)
    best = np.where(has_detail, fits.argmax(0), fits[:2].argmax(0)), each
    b, fine_b = ways[best], fine_ways[best]
    tolerance = np.clip(crowd * _SHARE_OF_CROWD, *_TOLERANCE)
    same: Array = np.abs(fine_a.mean((1, 2)) - fine_b.mean((1, 2))) <= _BRIGHTNESS_TOLERANCE
    same &= _alike(a, b, tolerance)
    if same.any():
        same[same] = _alike(fine_a[same], fine_b[same], _FINE_TOLERANCE)
    # One product in two shades is another tone too, so here a crowd leaves no room at all.
    allowed = np.minimum(crowd * _SHARE_OF_CROWD, _TOLERANCE[1])
    toned = ~same & has_detail & (_off_tone(a, b) <= allowed)
    if toned.any():
        limit = np.minimum(_TONED_TOLERANCE, 2.5 * allowed[toned])
        same[toned] = _off_tone(fine_a[toned], fine_b[toned]) <= limit
    return same


def _have_detail(a: Array, b: Array, crowd: Array) -> Array:
    """Whether two images share so much that one may be the other turned, or in another tone."""
    detail = _shared_detail(a, b)
    enough: Array = detail >= np.interp(crowd, _CROWD_FOR_DETAIL, _DETAIL)
    if len(doubtful := np.flatnonzero(~enough & (detail >= _DETAIL_OF_CLOSE_FIT))):
        enough[doubtful] = _off_tone(a[doubtful], b[doubtful]) <= _CLOSE_FIT
    return enough


def _shared_detail(a: Array, b: Array) -> Array:
    """The share of steps that go the same way in both images, less those that go opposite ways.

    A blank ground adds nothing to it, and nor does noise that each has of its own.
    """
    return _mean_product(np.sign(_steps(a)), np.sign(_steps(b)))


def _off_tone(a: Array, b: Array) -> Array:
    """The share of one image's steps that no curve of tones, nor blur, makes of the other's."""
    shares = []
    for source, target in ((a, b), (b, a)):
        shade = source.astype(np.float64) - source.mean((1, 2), keepdims=True).round()
        parts = [shade, shade * shade, shade * shade * shade, _blur(shade)]
        left = _steps(target)
        energy = _mean_product(left, left)
        done: list[Array] = []
        for part in map(_steps, parts):
            for unit in done:
                part -= unit * _mean_product(part, unit)[:, None]
            done.append(part / np.sqrt(_mean_product(part, part).clip(1))[:, None])
            left -= done[-1] * _mean_product(left, done[-1])[:, None]
        shares.append((_mean_product(left, left) - _ROUNDING**2).clip(0) / energy.clip(1))
    return np.asarray(np.sqrt(np.minimum(*shares)).round(4))


def _steps(images: Array) -> Array:
    """The differences between neighbouring cells. They tell images apart as brightness cannot."""
    cells, side = images.reshape(len(images), -1).astype(np.float64), images.shape[1]
    across = cells[:, 1:] - cells[:, :-1]
    across[:, side - 1 :: side] = 0
    return np.concatenate([across, cells[:, side:] - cells[:, :-side]], axis=1)


def _mean_product(a: Array, b: Array) -> Array:
    product: Array = np.vecdot(a, b) / a.shape[1]
    return product


def _print_orders() -> Array:
    """For each turn of an image, where the values of its print go."""
    ways = [turned(np.arange(4).reshape(2, 2), turn) for turn in range(TURNS)]
    numbers = {way.tobytes(): turn for turn, way in enumerate(ways)}
    orders = [[numbers[turned(way, turn).tobytes()] for way in ways] for turn in range(TURNS)]
    return np.asarray(np.arange(TURNS * 8).reshape(TURNS, 8)[orders].reshape(TURNS, -1))


_PRINTS = Space(np.eye(TURNS * 8), _print_orders(), rounding=0)
_CELLS = Space(
    _steps(np.eye(_COARSE**2).reshape(-1, _COARSE, _COARSE)),
    np.array([turned(np.arange(_COARSE**2).reshape(_COARSE, -1), t).ravel() for t in range(TURNS)]),
    _ROUNDING,
)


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
