"""Pairs the rows whose signatures match."""

from collections.abc import Iterator

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies import images, texts
from datakiln.pipeline.copies.embeddings import Embeddings
from datakiln.pipeline.copies.lookalikes import Lookalikes
from datakiln.pipeline.copies.scratch import Scratch, chunks


class Search:
    """Finds the copies among some rows, and again among those that remain."""

    def __init__(
        self, signatures: Array, scratch: Scratch, embeddings: Embeddings | None = None
    ) -> None:
        self._lookalikes = Lookalikes(signatures, embeddings) if embeddings else None
        self._signatures, self._scratch = signatures, scratch
        self._parts = signatures.dtype.names or ()
        self.first = scratch.arange(len(signatures))
        """For each row, the first with exactly its content."""
        self._rows = scratch.joined(self._distinct(), np.int64)
        """In the order of their digests, which the order of the samples does not change."""
        self._outlines: Array | None = None
        self._edited: texts.EditedTexts | None = None
        self._is_left: Array | None = None

    def _distinct(self) -> Iterator[Array]:
        """Fills in `first` as it goes."""
        exact, unreadable = self._signatures["exact"], self._signatures["unreadable"]
        low = np.uint64((1 << len(exact).bit_length()) - 1)
        read = (np.flatnonzero(~unreadable[part]) + part.start for part in chunks(len(exact)))
        keys = self._scratch.joined((exact[r] & ~low | r.view(np.uint64) for r in read), np.uint64)
        keys.sort()
        start = 0
        while start < len(keys):
            stop = int(keys.searchsorted(keys[start : start + (1 << 16)][-1] | low, "right"))
            rows = (keys[start:stop] & low).astype(np.int64)
            _, first, which = np.unique(exact[rows], return_index=True, return_inverse=True)
            self.first[rows] = rows[first][which]
            yield rows[first]
            start = stop

    def remove(self, rows: Array) -> None:
        if self._is_left is None:
            self._is_left = self._scratch.zeros(self.first.shape, bool)
            self._is_left.fill(True)
        left = self._is_left
        left[rows] = False
        if self._outlines is not None:
            self._outlines = self._outlines[left[self._rows]]
        if self._edited is not None:
            self._edited.keep(left)
        parts = (self._rows[part] for part in chunks(len(self._rows)))
        self._rows = self._scratch.joined((part[left[part]] for part in parts), np.int64)

    def near_pairs(self) -> Array:
        """Pairs (earlier, later) of near copies, among the rows that are their own `first`.

        A row is paired with a bounded number of its copies, so a thousand frames of one scene give
        thousands of pairs and not half a million.
        """
        signatures, rows = self._signatures, self._rows
        if len(rows) < 2:
            return np.empty((0, 2), np.int64)
        if "thumbnail" in self._parts:
            if self._outlines is None:
                self._outlines = images.outline(signatures["thumbnail"], rows)
            rest = signatures["rest"][rows]
            places = images.similar_pairs(signatures["thumbnail"], rows, self._outlines, rest)
        else:
            places = texts.equal_pairs(signatures, rows, self._scratch)
        found = [rows[places]]
        if "tally" in self._parts:
            self._edited = self._edited or texts.EditedTexts(signatures, rows, self._scratch)
            found.append(self._edited.pairs())
        if self._lookalikes:
            found.append(self._lookalikes.pairs(rows))
        ordered: Array = np.sort(np.concatenate(found), axis=1)
        return ordered
