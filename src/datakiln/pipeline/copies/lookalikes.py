"""Finds cropped and tilted images, and paraphrases, among the nearest neighbours by a model.

A model puts two photos of one meadow as close together as a photo and its crop, and each model has
its own scale. So a pair has to be much closer than those around it, and pass a second test.
"""

import functools

import numpy as np

from datakiln.core.schema import Array
from datakiln.pipeline.copies.alignment import misfit
from datakiln.pipeline.copies.edits import resemblance
from datakiln.pipeline.copies.embeddings import Embeddings
from datakiln.pipeline.copies.scratch import chunks

_NEIGHBOURS = 8
"""The last of them stands for the crowd around a sample."""
_PARTNERS = 5
_EXACT = 4000
"""Among so few samples, all pairs are compared."""

_IMAGE_SHARE = 0.7
"""Of the crowd's distance, within which one image may be a crop of another. The blank corners
of a tilt can move it further."""
_MISFIT = 0.04
_MISFIT_SHARE = 0.15
"""Of how well the crowd fits, as one pair of trousers fits another."""

_TEXT_SHARES = (0.68, 0.35)
"""Of the third neighbour's distance, if two texts are each other's nearest; else the last's."""
_FARTHEST_TEXT = 0.4
_LENGTHS = 1.4
"""A text that is so many times as long as another says more."""
_LONG = 50
"""Words."""
_RELATED = 0.3
"""Texts that share so many pairs of words may have a template or a passage in common."""


def nearest_neighbours(vectors: Array) -> tuple[Array, Array]:
    """Find each vector's nearest others with Faiss.

    Args:
        vectors: An (N, D) array of at least two, each of length one.

    Returns:
        Their rows and their cosine distances, both as (N, up to 8), the nearest first.
    """
    import faiss

    count, size = vectors.shape
    wanted = min(_NEIGHBOURS + 1, count)
    faiss.omp_set_num_threads(1)  # more would link the graph in another order each time
    index = faiss.IndexFlatL2(size)
    if count > _EXACT:
        index = faiss.IndexHNSWSQ(size, faiss.ScalarQuantizer.QT_fp16, 16)
        index.hnsw.efConstruction, index.hnsw.efSearch = 48, 32
        index.train(vectors[:1].astype(np.float32))
    for part in chunks(count):
        index.add(vectors[part].astype(np.float32))
    each = [index.search(vectors[part].astype(np.float32), wanted) for part in chunks(count)]
    squares, rows = map(np.concatenate, zip(*each, strict=True))
    own = np.arange(count)[:, None]
    others = np.argsort(rows == own, axis=1, kind="stable")[:, :-1]
    rows, squares = (np.take_along_axis(each, others, 1) for each in (rows, squares))
    return np.where(rows < 0, own, rows), (squares / 2).clip(1e-6, 2)


class Lookalikes:
    """Searches some rows of these signatures, and again those that remain."""

    def __init__(self, signatures: Array, embeddings: Embeddings) -> None:
        self._signatures, self._embeddings = signatures, embeddings
        self._misfit = functools.cache(self._measure)

    def pairs(self, rows: Array) -> Array:
        """Those among `rows` that are copies, as (P, 2)."""
        signatures = self._signatures
        rows = rows[self._embeddings.read(signatures["exact"][rows], "whole")]
        if len(rows) < 3:
            return np.empty((0, 2), np.int64)
        vectors = self._embeddings.read(signatures["exact"][rows], "vector")
        nearest, distances = nearest_neighbours(vectors)
        a, rank = np.indices(nearest[:, :_PARTNERS].shape).reshape(2, -1)
        b, apart = nearest[a, rank], distances[a, rank]
        kept = (a != b) & np.equal(*signatures["rest"][rows[[a, b]]])
        if "tally" in (signatures.dtype.names or ()):
            kept &= (apart <= _FARTHEST_TEXT) & np.equal(*signatures["numbers"][rows[[a, b]]])
            judge = self._are_paraphrases
        else:
            judge = self._fit
        pairs, first = np.unique(np.sort([a[kept], b[kept]], axis=0), axis=1, return_index=True)
        apart, found = apart[kept][first], [pairs[:, :0]]
        for part in chunks(len(apart), 4096):
            both = pairs[:, part]
            found.append(
                both[:, judge(rows[both], apart[part], rows[nearest[both]], distances[both])]
            )
        return np.asarray(rows[np.concatenate(found, axis=1).T])

    def _fit(self, pairs: Array, apart: Array, nearest: Array, distances: Array) -> Array:
        """For rows as (2, P), their distances, and the neighbours of each with theirs."""
        same = np.zeros(len(apart), bool)
        is_far = apart > _IMAGE_SHARE * distances[:, :, -1].max(0)
        is_far |= apart > distances[:, :, :3][:, :, -1].max(0)
        for at, (a, b) in enumerate(pairs.T.tolist()):
            if (left := self._misfit(a, b, bool(is_far[at]))) <= _MISFIT:
                crowds = zip((a, b), nearest[:, at, -3:].tolist(), strict=True)
                others = ((row, k) for row, crowd in crowds for k in crowd if k not in (a, b))
                same[at] = all(
                    left <= _MISFIT_SHARE * self._misfit(*each, False) for each in others
                )
        return same

    def _measure(self, a: int, b: int, only_tilted: bool) -> float:
        first, second = self._embeddings.read(self._signatures["exact"][[a, b]], "picture")
        return misfit(first, second, only_tilted)

    def _are_paraphrases(
        self, pairs: Array, apart: Array, nearest: Array, distances: Array
    ) -> Array:
        """As `_fit`. Texts with a template or a passage in common are left to their wording."""
        minima, words = self._signatures["minima"], self._signatures["words"][pairs].sum(2)
        shared = resemblance(*minima[pairs]).max(1)
        is_mutual = (nearest[:, :, 0] == pairs[::-1]).all(0)
        # Two remarks on one film are close for the names that they share.
        share = apart / distances[:, :, :3][:, :, -1].mean(0) + shared.clip(max=0.2) / 2
        same = is_mutual & (share <= _TEXT_SHARES[0])
        same |= apart <= _TEXT_SHARES[1] * distances[:, :, -1].mean(0)
        same &= words.max(0) <= _LENGTHS * words.min(0)
        has_passage = (words.max(0) >= _LONG) | (minima.shape[1] > 1)
        crowd = nearest[:, :, 2:]
        like_crowd = resemblance(minima[pairs][:, :, None], minima[crowd]).max(3) >= _RELATED
        has_template = like_crowd.any((0, 2))
        return np.asarray(same & ~has_template & ~(has_passage & (shared >= _RELATED)))
