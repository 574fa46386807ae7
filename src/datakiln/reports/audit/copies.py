"""Finds the samples that are copies of others, from their signatures."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from datakiln.core.schema import UNLABELLED, Array, Json
from datakiln.pipeline.copies.embeddings import Embeddings
from datakiln.pipeline.copies.scratch import Scratch, chunks
from datakiln.pipeline.copies.search import Search
from datakiln.reports.audit.folds import fold_leaks


def find_copies(
    signatures: Array,
    sizes: Mapping[str, int],
    scratch: Scratch,
    embeddings: Embeddings | None = None,
    folds: Array | None = None,
) -> Iterator[Json]:
    """Findings for splits of the given sizes, whose signatures lie end to end.

    A finding counts the samples of one split that have a copy in an earlier split, or earlier in
    their own. One that has both an exact and a near copy there counts as exact. `folds` are
    those of the first split's samples, which are then compared as well.
    """
    samples = _Samples(Search(signatures, scratch, embeddings), sizes, scratch)
    everyone, labels = np.arange(len(samples.rows)), signatures["label"][samples.rows]
    exact, near = samples.exact_pairs(everyone), samples.near_pairs()
    for finding in samples.tally(exact, near):
        first, second = finding["splits"]
        yield {"check": "duplicates" if first == second else "leakage"} | finding
    if folds is not None:
        yield from samples.fold_leaks(folds)

    def at_odds(pairs: Array) -> Array:
        a, b = labels[pairs].T
        result: Array = pairs[(a != b) & (a != UNLABELLED) & (b != UNLABELLED)]
        return result

    labelled = samples.exact_pairs(everyone[labels != UNLABELLED])
    for finding in samples.tally(at_odds(labelled), at_odds(near), spread=False):
        yield {"check": "label_conflicts"} | finding


def _with_copies(first: Array, near: Array, scratch: Scratch) -> Array:
    marked = scratch.zeros(first.shape, bool)
    marked[near] = True
    for part in chunks(len(first)):
        later = np.flatnonzero(first[part] != np.arange(part.start, part.stop)) + part.start
        marked[later] = marked[first[later]] = True
    return np.flatnonzero(marked)


class _Samples:
    """The samples that have any copy, numbered through all splits. A pair is (earlier, later)."""

    def __init__(self, search: Search, sizes: Mapping[str, int], scratch: Scratch) -> None:
        near = search.near_pairs()
        self.rows = _with_copies(search.first, near, scratch)
        self._sizes, self._offsets = list(sizes.items()), np.cumsum([0, *sizes.values()])
        self._starts = self.rows.searchsorted(self._offsets)
        self._split = np.arange(len(sizes)).repeat(np.diff(self._starts))
        self._contents = self.rows.searchsorted(search.first[self.rows])
        self._near = self.rows.searchsorted(near)
        self._original = np.empty(len(self.rows), np.int64)
        """For each sample, the first in its split that is exactly the same."""
        for start, stop in itertools.pairwise(self._starts):
            contents = self._contents[start:stop]
            _, first, which = np.unique(contents, return_index=True, return_inverse=True)
            self._original[start:stop] = start + first[which]

    def fold_leaks(self, folds: Array) -> Iterator[Json]:
        return fold_leaks(self.rows, self._contents, self._near, folds)

    def exact_pairs(self, rows: Array) -> Array:
        """Each row with its first exact copy, in its split and in each earlier one."""
        _, group, counts = np.unique(self._contents[rows], return_inverse=True, return_counts=True)
        repeated = counts[group] > 1
        rows, group = rows[repeated], group[repeated]
        pairs = [np.empty((0, 2), np.int64)]
        for split in np.unique(self._split[rows]):
            own = self._split[rows] == split
            first = np.full(len(counts), len(self._split))
            np.minimum.at(first, group[own], rows[own])
            pairs.append(np.stack([first[group], rows], axis=1)[first[group] < rows])
        return np.concatenate(pairs)

    def near_pairs(self) -> Array:
        """Each pair of contents that match, once for each two splits that hold them."""
        firsts = []
        for start, stop in itertools.pairwise(self._starts):
            first = np.full(len(self._split), -1)
            first[self._contents[start:stop]] = self._original[start:stop]
            firsts.append(first[self._near])
        found = [np.empty((0, 2), np.int64)]
        for one, other in itertools.product(firsts, repeat=2):
            held = (one[:, 0] >= 0) & (other[:, 1] >= 0)
            found.append(np.stack([one[held, 0], other[held, 1]], axis=1))
        return np.sort(np.concatenate(found), axis=1)

    def tally(self, exact: Array, near: Array, spread: bool = True) -> Iterator[Json]:
        """With `spread`, a near copy of a sample counts for that sample's exact copies too."""
        for a, b in np.unique(self._split[np.concatenate([exact, near])], axis=0).tolist():
            start, stop = self._starts[b : b + 2]
            same, similar = self._partners(exact, a, b), self._partners(near, a, b)
            if spread:
                similar = similar[self._original[start:stop] - start]
            for match, partners in (("exact", same), ("near", np.where(same < 0, similar, -1))):
                if len(rows := np.flatnonzero(partners >= 0)):
                    pairs = np.stack([partners[rows], rows], axis=1) + self._starts[[a, b]]
                    yield {
                        "match": match,
                        "splits": [self._sizes[a][0], self._sizes[b][0]],
                        "count": len(rows),
                        "of": self._sizes[b][1],
                        "pairs": self.rows[pairs] - self._offsets[[a, b]],
                    }

    def _partners(self, pairs: Array, a: int, b: int) -> Array:
        """For each sample of split `b`, the first of split `a` that it is paired with, or -1."""
        chosen = pairs[(self._split[pairs] == (a, b)).all(axis=1)] - self._starts[[a, b]]
        none = len(self._split)
        partners = np.full(self._starts[b + 1] - self._starts[b], none)
        np.minimum.at(partners, chosen[:, 1], chosen[:, 0])
        return np.where(partners == none, -1, partners)
