"""Tells from two texts' sketches whether one is the other with edits.

How much they share does not decide it: two chats can share all but a question. A copy differs in
single words here and there, or only by what was added. Where each text has a passage of its own,
they are two texts.
"""

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.sketches import COUNT, EMPTY, SPAN_BITS

_ONE_EDIT = 4
"""Changes that one word can make, as when it is split in two."""
_MOST_CHANGED = 0.4
"""Of the two texts' words. It lets one word in five be replaced."""
_MOST_ADDED = 32
_SPANS_A_CHANGE = 3.7
"""A replaced word disturbs 5.3 spans for each cell that it changes, and a passage under 3."""
_TWO_PLACES = 21
"""Spans. One passage of two or three words disturbs fewer."""
_MOST_TYPOS = 4
"""With more words, the letters of any two texts would seem to agree."""
_TERSE, _SHORT = 14, 50
"""Words."""
_LEGIBLE = 40
"""Where more cells differ, too many changes share a cell to be counted."""


def resemblance(a: Array, b: Array) -> Array:
    """The share of their pairs of words that texts have in common, from (N, values) minima."""
    a, b = a >> 8, b >> 8
    filled = (a != EMPTY) | (b != EMPTY)
    return np.asarray(((a == b) & filled).sum(-1) / filled.sum(-1).clip(1))


def forks(a: Array, b: Array) -> Array:
    """The cells of two tallies after whose words the texts go on differently."""
    return np.asarray((a != b) & ((a ^ b) & COUNT == 0))


def are_edits(a: Array, b: Array) -> Array:
    """For two arrays of signatures, whether all texts of each pair differ by no more than edits."""
    cells = (a["tally"] != b["tally"]).sum(-1)
    edited = np.where(cells <= _LEGIBLE, _few_edits(a, b, cells), _many_edits(a, b, cells))
    return np.asarray((edited | (a["wording"] == b["wording"])).all(axis=1))


def are_doubtful(a: Array, b: Array) -> Array:
    """Whether texts have other words, and not just typos, as filled forms do.

    That takes several words in a short text, and only one in a terse one, such as a question.
    """
    replaced, _ = _own_words(a, b)
    words = np.maximum(a["words"], b["words"])
    is_telling = (words < _SHORT) & (replaced > np.where(words < _TERSE, 0, 1))
    return np.asarray((is_telling & ~_are_typos(a, b, replaced)).any(axis=1))


def _are_typos(a: Array, b: Array, words: Array) -> Array:
    """Whether one letter for each of so many words makes up the difference."""
    biased = a["spelling"] - b["spelling"] + np.uint64(0x8888888888888888)
    cells = (biased[..., None] >> np.arange(0, 64, 4, dtype=np.uint64) & 15).astype(np.int8)
    return np.asarray((np.abs(cells - 8).sum(-1) <= 2 * words) & (words <= _MOST_TYPOS))


def _disturbed_spans(a: Array, b: Array) -> Array:
    flipped = np.bitwise_count(a["spans"] ^ b["spans"]).sum(-1) / SPAN_BITS
    return np.asarray(-SPAN_BITS / 2 * np.log((1 - 2 * flipped).clip(0.01)))  # flips undo flips


def _own_words(a: Array, b: Array) -> Array:
    """How many words each text has that the other lacks, the lower number first."""
    half = (COUNT + 1) // 2
    surplus = ((a["tally"] - b["tally"] + half) & COUNT).astype(np.int8) - half
    return np.sort([surplus.clip(0).sum(-1), (-surplus).clip(0).sum(-1)], axis=0)


def _few_edits(a: Array, b: Array, cells: Array) -> Array:
    fewer, more = _own_words(a, b)
    forked = forks(a["tally"], b["tally"]).sum(-1)
    changes = fewer + more + forked
    # A replaced word weighs more than an added one, and so does a fork that no word explains.
    weight = changes + fewer + 2 * (forked - more).clip(0)
    is_slight = weight <= _MOST_CHANGED * (a["words"] + b["words"])
    only_added = (fewer == 0) & (forked <= 2) & (more <= _MOST_ADDED)
    is_scattered = _disturbed_spans(a, b) >= np.maximum(_SPANS_A_CHANGE * cells, _TWO_PLACES)
    is_scattered |= (forked >= more) & (forked <= more + 2) & _are_typos(a, b, more)
    # A tally that is the same for other letters has met with a collision of hashes.
    return np.asarray(
        (cells > 0) & is_slight & ((changes <= _ONE_EDIT) | only_added | is_scattered)
    )


def _many_edits(a: Array, b: Array, cells: Array) -> Array:
    """Edits all through a text leave most pairs of words, but few with the same words after."""
    is_scattered = _disturbed_spans(a, b) >= np.minimum(_SPANS_A_CHANGE * cells, SPAN_BITS / 2)
    a, b = a["minima"], b["minima"]
    other_pair = (a >> 8 != b >> 8).sum(-1)
    other_context = (a != b).sum(-1) - other_pair
    is_scattered &= other_context >= 1.5 * other_pair + 4
    return np.asarray(is_scattered & (resemblance(a, b) >= 0.5))
