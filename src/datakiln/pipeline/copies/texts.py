"""Finds texts that are written alike, or that are each other with a few edits."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.digests import mix
from datakiln.pipeline.copies.edits import are_doubtful, are_edits, resemblance
from datakiln.pipeline.copies.forest import Forest
from datakiln.pipeline.copies.neighbours import Neighbours
from datakiln.pipeline.copies.scratch import Scratch, chunks
from datakiln.pipeline.copies.sketches import EMPTY, MINIMA
from datakiln.pipeline.copies.templates import Families

_PARTNERS = 8
_RELATED = 0.3
"""Texts that share this much may have a template in common."""
_FEW = 128
"""Among so few texts, all pairs are compared."""
_WITNESSES = 5
"""A family of this size would show the slots of a template."""
_HALVES = np.array(
    [[(n & k).bit_count() % 2 == side for k in range(8)] for n in range(1, 8) for side in (0, 1)]
)
"""Fourteen ways to take four of a tally's eighths. Any three eighths are left out by one."""


def equal_pairs(signatures: Array, rows: Array, scratch: Scratch) -> Array:
    """Pairs of places in `rows`, as (P, 2), that differ only in how their texts are written."""
    plain = signatures["plain"]
    found = [np.empty((2, 0), np.int64)]
    for pairs in Neighbours(rows, lambda some: plain[some][None], scratch).pairs(_PARTNERS):
        a, b = plain[rows[pairs]]
        found.append(pairs[:, a == b])
    return np.concatenate(found, axis=1).T


class EditedTexts:
    """Finds the pairs among `rows`, as (P, 2), that differ by edits and not in slots.

    Texts are joined into two kinds of families: close ones by what looks like edits, and wide ones
    by any resemblance. Either may turn out to be the texts of a template.
    """

    def __init__(self, signatures: Array, rows: Array, scratch: Scratch) -> None:
        self._signatures, self._rows, self._scratch = signatures, rows, scratch
        self._bits = len(rows).bit_length()
        wide, close = Forest(scratch.arange(len(rows))), Forest(scratch.arange(len(rows)))
        self._is_paired = scratch.zeros(rows.shape, bool)

        def compare() -> Iterator[Array]:
            for pairs, shared in self._candidates(rows):
                wide.join(*pairs[:, shared >= _RELATED])
                edited = _edited(signatures, rows, pairs)
                wide.join(*edited)
                close.join(*edited)
                self._is_paired[edited] = True
                yield edited

        self._codes = self._sorted(compare())
        self._wide = Families(signatures, rows, wide.flattened(), scratch)
        self._close = Families(signatures, rows, close.flattened(), scratch)

    def keep(self, is_left: Array) -> None:
        """Search again among the rows that are left. Those that have gone still have their say."""
        rows = self._rows
        left = (self._is_paired[part] & is_left[rows[part]] for part in chunks(len(rows)))
        places = np.flatnonzero(self._scratch.joined(left, bool))

        def compare() -> Iterator[Array]:
            for found, shared in self._candidates(rows[places]):
                pairs = places[found]
                yield _edited(self._signatures, rows, pairs)
                # Two copies of a text that has gone may have their edits side by side.
                yield pairs[:, self._close.are_kin(pairs) & (shared >= 0.5)]

        self._codes = self._sorted(compare())

    def pairs(self) -> Array:
        found = [np.empty((2, 0), np.int64)]
        for part in chunks(len(self._codes), 8192):
            codes = self._codes[part].astype(np.int64)
            pairs = np.array(np.divmod(codes[np.diff(codes, prepend=-1) > 0], 1 << self._bits))
            a, b = _take(self._signatures, self._rows[pairs])
            close = self._close.consensus(pairs[0])
            kept = ~close.is_template() & ((close.members >= _WITNESSES) | ~are_doubtful(a, b))
            if kept.any():
                tallies = (each["tally"][kept].reshape(kept.sum(), -1) for each in (a, b))
                kept[kept.copy()] = self._wide.consensus(pairs[0, kept]).allows(*tallies)
            found.append(self._rows[pairs[:, kept]])
        return np.concatenate(found, axis=1).T

    def _candidates(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of pairs that resemble each other at all, and how much they do."""
        signatures = self._signatures
        if len(rows) <= _FEW:
            batches: Iterable[Array] = [np.array(np.triu_indices(len(rows), 1))]
        else:
            batches = Neighbours(rows, functools.partial(_keys, signatures), self._scratch).pairs()
        for pairs in batches:
            minima = signatures["minima"][rows[pairs]]
            shared = resemblance(*minima.reshape(2, -1, signatures["minima"][0].size))
            yield pairs[:, shared >= _RELATED / 2], shared[shared >= _RELATED / 2]

    def _sorted(self, batches: Iterable[Array]) -> Array:
        """Each pair as one number. A template can give more pairs than memory should hold."""
        ordered = (np.sort(pairs, axis=0).astype(np.uint64) for pairs in batches)
        codes = self._scratch.joined((a << self._bits | b for a, b in ordered), np.uint64)
        codes.sort()
        return codes


def _edited(signatures: Array, rows: Array, pairs: Array) -> Array:
    for part, must_agree in (("numbers", True), ("rest", True), ("plain", False)):
        a, b = signatures[part][rows[pairs]]
        pairs = pairs[:, (a == b) == must_agree]
    return pairs[:, are_edits(*_take(signatures, rows[pairs]))] if pairs.size else pairs


def _take(signatures: Array, rows: Array) -> Array:
    """As raw bytes, since NumPy would copy the records part by part."""
    return signatures.view(f"V{signatures.itemsize}")[rows].view(signatures.dtype)


def _keys(signatures: Array, rows: Array) -> Array:
    """Keys of which near copies are likely to share one.

    Bands of the minima bring together texts that are much alike. Where a long template makes all
    texts so, halves of the tally still find one edited word, which changes only three cells.
    """
    count, rest = len(rows), signatures["rest"][rows]
    minima = (signatures["minima"][rows] >> 8).astype(np.uint8)
    for step in (1 << k for k in range(MINIMA.bit_length() - 1)):  # a short text leaves gaps
        minima ^= (minima == EMPTY) * (minima ^ np.roll(minima, -step, axis=2))
    bands = np.ascontiguousarray(minima.reshape(count, -1, 4, MINIMA // 4).transpose(1, 3, 0, 2))
    banded = functools.reduce(mix, bands.view("<u4")[..., 0], rest)
    cells = signatures["tally"][rows].view("<u8").reshape(count, -1)
    cells ^= cells >> 29
    cells *= mix(np.arange(cells.shape[1], dtype=np.uint64), np.zeros(1, np.uint64)) | 1
    eighths = np.einsum("nke->en", cells.reshape(count, -1, 8))
    halves = np.array([eighths[half].sum(0) for half in _HALVES])
    return np.concatenate([banded, mix(halves, mix(rest, signatures["numbers"][rows]))])
