"""Finds the samples that are copies of others, from their signatures."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from datakiln.core.schema import UNLABELLED, Array, Json
from datakiln.reports.audit.near import near_pairs

MOST_LISTED = 10_000


def find_copies(signatures: Array, sizes: Mapping[str, int]) -> Iterator[Json]:
    """Findings for splits of the given sizes, whose signatures lie end to end.

    A finding counts the samples of one split that have a copy in an earlier split, or earlier in
    their own. One that has both an exact and a near copy there counts as exact.
    """
    samples = _Samples(signatures, sizes)
    everyone, labels = np.arange(len(signatures)), signatures["label"]
    exact, near = samples.equal_pairs("exact", everyone), samples.near_pairs()
    for finding in samples.tally(exact, near):
        first, second = finding["splits"]
        yield {"check": "duplicates" if first == second else "leakage"} | finding

    def at_odds(pairs: Array) -> Array:
        a, b = labels[pairs].T
        result: Array = pairs[(a != b) & (a != UNLABELLED) & (b != UNLABELLED)]
        return result

    labelled = samples.equal_pairs("exact", everyone[labels != UNLABELLED])
    for finding in samples.tally(at_odds(labelled), at_odds(near), spread=False):
        yield {"check": "label_conflicts"} | finding


class _Samples:
    """All splits of a config, numbered through. A pair is (earlier, later)."""

    def __init__(self, signatures: Array, sizes: Mapping[str, int]) -> None:
        self._signatures, self._names = signatures, list(sizes)
        self._starts = np.cumsum([0, *sizes.values()])
        self._split = np.repeat(np.arange(len(sizes)), list(sizes.values()))
        self._contents = np.ascontiguousarray(signatures["exact"])
        self._original = np.empty(len(signatures), np.int64)
        """For each sample, the first in its split that is exactly the same."""
        for start, stop in itertools.pairwise(self._starts):
            contents = self._contents[start:stop]
            _, first, which = np.unique(contents, return_index=True, return_inverse=True)
            self._original[start:stop] = start + first[which]

    def equal_pairs(self, part: str, rows: Array) -> Array:
        """Each row with the first whose `part` is equal, in its split and in each earlier one."""
        _, group, counts = np.unique(
            self._signatures[part][rows], return_inverse=True, return_counts=True
        )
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
        originals = np.flatnonzero(self._original == np.arange(len(self._original)))
        if "thumbnail" not in (self._signatures.dtype.names or ()):
            pairs = self.equal_pairs("loose", originals)
        else:
            thumbnails = self._signatures["thumbnail"]
            pairs = near_pairs(thumbnails, originals, self._contents, self._split)
        (a, b), loose = pairs.T, self._signatures["loose"]
        result: Array = pairs[(self._contents[a] != self._contents[b]) & (loose[a] == loose[b])]
        return result

    def tally(self, exact: Array, near: Array, spread: bool = True) -> Iterator[Json]:
        """With `spread`, a near copy of a sample counts for that sample's exact copies too."""
        for a, b in np.unique(self._split[np.concatenate([exact, near])], axis=0).tolist():
            start, stop = self._starts[b : b + 2]
            same, similar = self._partners(exact, a, b), self._partners(near, a, b)
            if spread:
                similar = similar[self._original[start:stop] - start]
            for match, partners in (("exact", same), ("near", np.where(same < 0, similar, -1))):
                if len(rows := np.flatnonzero(partners >= 0)):
                    yield {
                        "match": match,
                        "splits": [self._names[a], self._names[b]],
                        "count": len(rows),
                        "of": len(partners),
                        "pairs": np.stack([partners[rows], rows], axis=1)[:MOST_LISTED].tolist(),
                    }

    def _partners(self, pairs: Array, a: int, b: int) -> Array:
        """For each row of split `b`, the first row of split `a` that it is paired with, or -1."""
        chosen = pairs[(self._split[pairs] == (a, b)).all(axis=1)] - self._starts[[a, b]]
        none = len(self._split)
        partners = np.full(self._starts[b + 1] - self._starts[b], none)
        np.minimum.at(partners, chosen[:, 1], chosen[:, 0])
        return np.where(partners == none, -1, partners)
