"""Compares the folds of train with each other."""

import collections
from collections.abc import Iterator

import numpy as np

from datakiln.core.folds import FOLDS, Folds
from datakiln.core.schema import Array, Json
from datakiln.pipeline.copies.embeddings import Embeddings
from datakiln.pipeline.copies.scratch import Scratch, chunks
from datakiln.reader.dataset import Dataset
from datakiln.reader.selections import read_folds
from datakiln.reports.audit.copies import find_copies


def _folds_of(train: Dataset | None) -> Folds | None:
    if train and FOLDS in train.manifests[0].extras:
        return read_folds(train.selections[0].split)
    return None


def fold_leaks(
    train: Dataset | None,
    signatures: Array,
    findings: list[Json],
    scratch: Scratch,
    embeddings: Embeddings | None,
) -> Iterator[Json]:
    """The samples that have a copy in an earlier fold, as pairs of train's rows.

    `signatures` start with train's, and `findings` are those of the splits.
    """
    has_copies = any(each["splits"] == ["train", "train"] for each in findings)
    if not (has_copies and (folds := _folds_of(train))):
        return
    order, sizes = np.argsort(folds.samples, kind="stable"), np.bincount(folds.samples)
    members = np.split(order, np.cumsum(sizes)[:-1])
    parts = (signatures[order[part]] for part in chunks(len(order), 1 << 12))
    by_fold = scratch.joined(parts, signatures.dtype)
    found = collections.defaultdict(list)
    named = {str(fold): size for fold, size in enumerate(sizes.tolist())}
    for each in find_copies(by_fold, named, scratch, embeddings):
        if each["check"] == "leakage":
            sides = zip(each["splits"], each["pairs"].T, strict=True)
            found[each["match"]].append(np.stack([members[int(k)][at] for k, at in sides], axis=1))
    counted = np.arange(0)
    for match in sorted(found):  # a sample that has both kinds of copy counts as exact
        pairs = np.concatenate(found[match])
        rows, first = np.unique(pairs[:, 1], return_index=True)
        pairs, counted = pairs[first[~np.isin(rows, counted)]], rows
        if len(pairs):
            about = {"check": "leakage", "match": match, "splits": ["train", "train"]}
            yield about | {"count": len(pairs), "of": len(order), "pairs": pairs}


def classes_missing_from_folds(train: Dataset | None) -> Iterator[Json]:
    """Those that another fold has."""
    if train and train.class_names and (folds := _folds_of(train)):
        counts = np.array(folds.class_counts)
        for fold, own in enumerate(counts):
            if names := [train.class_names[k] for k in np.flatnonzero(counts.any(0) & (own == 0))]:
                classes = {"count": len(names), "classes": names[:1000]}
                yield {"check": "missing_classes", "splits": [f"fold {fold}"]} | classes
