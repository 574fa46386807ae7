"""Compares the folds of train with each other."""

from collections.abc import Iterator

import numpy as np

from datakiln.core.folds import FOLDS, Folds
from datakiln.core.schema import Array, Json
from datakiln.reader.dataset import Dataset
from datakiln.reader.selections import read_folds


def folds_of(train: Dataset | None) -> Folds | None:
    if train and FOLDS in train.manifests[0].extras:
        return read_folds(train.selections[0].split)
    return None


def fold_leaks(rows: Array, contents: Array, near: Array, folds: Array) -> Iterator[Json]:
    """The samples that have a copy in an earlier fold, as pairs of train's rows.

    Args:
        rows: The samples that have any copy, numbered through all splits. Train's come first.
        contents: For each, the position in `rows` of the first with exactly its content.
        near: Pairs of such positions that match.
        folds: The fold of each of train's samples.
    """
    count = int(rows.searchsorted(len(folds)))
    rows, contents, near = rows[:count], contents[:count], near[(near < count).all(axis=1)]
    # The least of such numbers stands for a sample in the earliest fold.
    ranks = folds[rows].astype(np.int64) * count + np.arange(count)
    same, similar = np.full((2, count), np.iinfo(np.int64).max)
    np.minimum.at(same, contents, ranks)
    np.minimum.at(similar, near.ravel(), same[near[:, ::-1].ravel()])
    is_left = np.ones(count, bool)  # a sample that has both kinds of copy counts as exact
    for match, best in (("exact", same[contents]), ("near", similar[contents])):
        if len(later := np.flatnonzero(is_left & (best < ranks - np.arange(count)))):
            is_left[later] = False
            pairs = np.stack([rows[best[later] % count], rows[later]], axis=1)
            about = {"check": "leakage", "match": match, "splits": ["train", "train"]}
            yield about | {"count": len(pairs), "of": len(folds), "pairs": pairs}


def classes_missing_from_folds(train: Dataset | None) -> Iterator[Json]:
    """Those that another fold has."""
    if train and train.class_names and (folds := folds_of(train)):
        counts = np.array(folds.class_counts)
        for fold, own in enumerate(counts):
            if names := [train.class_names[k] for k in np.flatnonzero(counts.any(0) & (own == 0))]:
                classes = {"count": len(names), "classes": names[:1000]}
                yield {"check": "missing_classes", "splits": [f"fold {fold}"]} | classes
