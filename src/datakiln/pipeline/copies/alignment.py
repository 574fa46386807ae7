"""Tells how well one picture can be laid over another, once it is cropped and tilted."""

import numpy as np

from datakiln.core.schema import Array

SIDE = 48
"""Of the grey pictures that are compared."""
_MARGIN = 6
"""Left out of the picture on top, since a tilt leaves blank corners."""
_SCALES = (1.0, 0.89, 0.79, 0.7, 0.62, 0.55)
_GOOD = 0.03
_FLAT = 0.3
"""The root mean square, in grey levels, of the steps in a picture that shows nothing."""


def misfit(a: Array, b: Array, only_tilted: bool = False) -> float:
    """Lay the middle of either picture over the other.

    Args:
        a: A grey picture of `SIDE` by `SIDE`.
        b: Another.
        only_tilted: Whether to spare the search for a crop, which takes most of the time.

    Returns:
        One less the correlation of their edges where they fit best: 0 for a perfect fit.
    """
    a, b = a.astype(np.float32), b.astype(np.float32)
    centred = np.array([[1, 0, _MARGIN], [0, 1, _MARGIN]], np.float32)
    if only_tilted:
        return _refine(a, _middle(b), centred)
    _, whole, part, warp = max(_place(a, b), _place(b, a), key=lambda found: found[0])
    left = _refine(whole, part, warp)
    # A tilt can hide the right place from that search, and leaves the middle where it was.
    return left if left < _GOOD else min(left, _refine(whole, part, centred))


def _refine(whole: Array, part: Array, warp: Array) -> float:
    import cv2

    try:
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4
        everywhere = np.ones(whole.shape, np.uint8)
        warp = cv2.findTransformECC(part, whole, warp, cv2.MOTION_AFFINE, until, everywhere, 3)[1]
    except cv2.error:  # it did not converge
        return 1.0
    stretches = np.linalg.svd(warp[:, :2], compute_uv=False)
    if not 0.4 < stretches[1] <= stretches[0] < 1.6 * stretches[1]:
        return 1.0
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    under = cv2.warpAffine(whole, warp, part.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    ours, theirs = (_edges(cv2.GaussianBlur(each, (0, 0), 0.8)) for each in (part, under))
    energies = float(ours @ ours), float(theirs @ theirs)
    if min(energies) < _FLAT**2 * len(ours):
        return 1.0
    return 1 - float(ours @ theirs) / float(np.sqrt(np.prod(energies)))


def _place(whole: Array, other: Array) -> tuple[float, Array, Array, Array]:
    """The best place for the middle of `other`: its score, both pictures, and the map."""
    import cv2

    part = _middle(other)
    under, found = _without_shading(whole), []
    for scale in _SCALES:
        side = round(len(part) * scale)
        scaled = _without_shading(cv2.resize(part, (side, side), interpolation=cv2.INTER_AREA))
        _, score, _, corner = cv2.minMaxLoc(cv2.matchTemplate(under, scaled, cv2.TM_CCOEFF_NORMED))
        found.append((score, side / len(part), corner))
    score, scale, (left, top) = max(found)
    shift = (scale - 1) / 2
    warp = np.array([[scale, 0, left + shift], [0, scale, top + shift]], np.float32)
    return score, whole, part, warp


def _middle(picture: Array) -> Array:
    return np.ascontiguousarray(picture[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN])


def _without_shading(picture: Array) -> Array:
    import cv2

    return np.asarray(picture - cv2.blur(picture, (9, 9)))


def _edges(picture: Array) -> Array:
    """Less their means, since any two gradients are alike."""
    steps = np.diff(picture, axis=0), np.diff(picture, axis=1)
    return np.concatenate([(each - each.mean()).ravel() for each in steps])
