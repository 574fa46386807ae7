"""Finds the labels that a classifier, trained on the other samples' embeddings, disbelieves."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from datakiln.core.schema import UNLABELLED, Array, Json
from datakiln.pipeline.copies.embeddings import Embeddings
from datakiln.pipeline.copies.scratch import chunks
from datakiln.reader.dataset import Dataset

_FOLDS = 5
_ODDS = 0.15
"""A label is suspect if it is at most so likely, as a share of the likeliest class."""
_PLAINLY_WRONG = 0.05
_MOST_TRAINED = 50_000


def doubt_labels(vectors: Array, labels: Array, folds: Array) -> tuple[Array, Array]:
    """Judge each label by a logistic regression that has not seen it.

    Args:
        vectors: An (N, D) array of embeddings.
        labels: The number of each sample's class.
        folds: For each sample, a number below 5. Copies of one sample should share theirs.

    Returns:
        For each sample the likeliest class, and its own label's likelihood as a share of that
        one's. A class that the other folds have only once, or not at all, is not doubted.
    """
    _, odds = _judge(vectors, labels, folds, np.ones(len(labels), bool))
    # Wrong labels mislead the classifier too, so it learns again without the plainest.
    return _judge(vectors, labels, folds, odds > _PLAINLY_WRONG)


def _judge(vectors: Array, labels: Array, folds: Array, trusted: Array) -> tuple[Array, Array]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    sample = vectors[:_MOST_TRAINED].astype(np.float32)
    centre = sample.mean(0)
    spread = np.float32(np.sqrt(sample.var(0).sum()) or 1)
    likeliest, odds = labels.copy(), np.ones(len(labels))
    for fold in range(_FOLDS):
        seen = np.flatnonzero((folds != fold) & trusted)[:_MOST_TRAINED]
        judged = np.flatnonzero(folds == fold)
        classes, sizes = np.unique(labels[seen], return_counts=True)
        if len(classes := classes[sizes > 1]) < 2:
            continue
        seen, judged = (rows[np.isin(labels[rows], classes)] for rows in (seen, judged))
        # Few samples need a freer fit to be sure of anything. Weights keep rare classes credible.
        model = LogisticRegression(C=np.clip(3000 / len(seen), 8, 30), class_weight="balanced")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit((vectors[seen] - centre) / spread, labels[seen])
        for rows in (judged[part] for part in chunks(len(judged), 4096)):
            chances = model.predict_proba((vectors[rows] - centre) / spread)
            own = chances[np.arange(len(rows)), classes.searchsorted(labels[rows])]
            likeliest[rows], odds[rows] = classes[chances.argmax(1)], own / chances.max(1)
    return likeliest, odds


def find_suspects(
    signatures: Array, splits: Mapping[str, Dataset], embeddings: Embeddings
) -> Iterator[Json]:
    """A finding for each of a config's splits that has any. Their signatures lie end to end."""
    rows = np.flatnonzero((signatures["label"] != UNLABELLED) & ~signatures["unreadable"])
    if not len(rows):
        return
    # In the order of their digests, which is random and the same in every build.
    rows = rows[np.lexsort((signatures["label"][rows], signatures["exact"][rows]))]
    keys, labels = signatures["exact"][rows], signatures["label"][rows]
    likeliest, odds = doubt_labels(embeddings.read(keys, "vector"), labels, keys % _FOLDS)
    suspects = np.argsort(odds, kind="stable")[: np.count_nonzero(odds <= _ODDS)]
    start = 0
    for name, data in splits.items():
        own = suspects[(rows[suspects] >= start) & (rows[suspects] < start + len(data))]
        if len(own) and (classes := data.class_names):
            yield {
                "check": "suspect_labels",
                "splits": [name],
                "count": len(own),
                "of": len(data),
                "rows": (rows[own] - start).tolist(),
                "labels": [classes[number] for number in labels[own]],
                "likelier": [classes[number] for number in likeliest[own]],
                "doubt": (1 / (1 + odds[own])).round(3).tolist(),
            }
        start += len(data)
