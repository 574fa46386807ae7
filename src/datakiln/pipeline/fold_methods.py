"""Ways to choose the members of folds. Each works on positions, never on data."""

import heapq
import warnings

import numpy as np

from datakiln.core.hashes import ABSENT
from datakiln.core.schema import UNLABELLED, Array

_SIZE_WEIGHT = 1e-3
"""Of the folds' sizes beside their classes' shares. It only decides between equal choices."""
_SEARCHED_GROUPS = 400
"""So many groups, the smallest, are tried in each other's folds."""
_SEARCH_STEPS = 2_000_000
"""The numbers that one pass of that search may look at."""
_MOST_STARTS = 8


def stratified(labels: Array, count: int, seed: int) -> Array:
    """Each sample's fold, as scikit-learn's shuffled `StratifiedKFold` or `KFold` gives it."""
    from sklearn.model_selection import KFold, StratifiedKFold

    if np.unique(labels, return_counts=True)[1].max() < count:  # which scikit-learn refuses
        return evenly(np.arange(len(labels)), labels, np.full(len(labels), ABSENT), count, seed)
    method = KFold if (labels == UNLABELLED).all() else StratifiedKFold
    folds = np.empty(len(labels), np.int16)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the audit names those
        splits = method(count, shuffle=True, random_state=seed).split(labels, labels)
        for fold, (_, members) in enumerate(splits):
            folds[members] = fold
    return folds


def evenly(groups: Array, labels: Array, known: Array, count: int, seed: int) -> Array:
    """Each sample's fold, so that every class is spread as evenly as whole groups allow.

    `groups` has a number for each sample. The fold of a group is `known` for all or none of it.
    The measure is that of `StratifiedGroupKFold`: how far each class's share differs among folds.
    """
    folds, random = known.astype(np.int16), np.random.RandomState(seed)
    classes = np.unique(labels, return_inverse=True)[1]
    free = np.flatnonzero(known == ABSENT)
    _, groups, sizes = np.unique(groups[free], return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    members = free[np.argsort(np.argsort(order)[groups], kind="stable")]
    starts = np.concatenate([[0], np.cumsum(sizes[order])])

    # Single samples go last, and fill the gaps. Without them, small groups are traded instead.
    placed = int((sizes > 1).sum()) if len(sizes) > _SEARCHED_GROUPS else len(sizes)
    searched = min(_SEARCHED_GROUPS, int((_SEARCH_STEPS / (classes.max() + 2)) ** 0.5))
    spread = _Spread(classes, folds, count)
    rows = [members[starts[at] : starts[at + 1]] for at in range(placed)]
    for own in rows:
        folds[own] = spread.place(own)
    if placed < len(sizes):
        _fill(folds, members[starts[placed] :], classes, count)
    elif last := rows[-searched:]:
        for own, fold in zip(last, spread.improve(last, folds, random), strict=True):
            folds[own] = fold
    return folds


class _Spread:
    """Each fold's share of each class, and in the last column its weighted share of all samples."""

    def __init__(self, classes: Array, folds: Array, count: int) -> None:
        self._classes = classes
        self._weights = np.append(1 / np.bincount(classes), _SIZE_WEIGHT / len(classes))
        self._shares = np.array([self._of(np.flatnonzero(folds == k)) for k in range(count)])

    def _of(self, rows: Array) -> Array:
        counts = np.bincount(self._classes[rows], minlength=len(self._weights))
        counts[-1] = len(rows)
        return np.asarray(counts * self._weights)

    def place(self, rows: Array) -> int:
        """Put a group into the fold that has the least of its classes."""
        own = self._of(rows)
        fold = int((self._shares * own).sum(1).round(14).argmin())
        self._shares[fold] += own
        return fold

    def improve(self, groups: list[Array], folds: Array, random: np.random.RandomState) -> Array:
        """Better folds for some groups. Few groups can get stuck, so those get several starts."""
        own = np.array([self._of(rows) for rows in groups])
        first, count = folds[[rows[0] for rows in groups]], len(self._shares)
        others = self._shares.copy()
        np.subtract.at(others, first, own)
        tries = min(_MOST_STARTS, _SEARCHED_GROUPS // len(groups))
        starts = [first, *(random.permutation(first) for _ in range(tries - 1))]
        # An empty group in each fold turns a move into a trade.
        own = np.concatenate([own, np.zeros_like(others)])
        found = [_trade(own, np.append(start, range(count)), others) for start in starts]
        return min(found, key=lambda each: each[0])[1][:-count]


def _trade(groups: Array, folds: Array, others: Array) -> tuple[float, Array]:
    """Let pairs of groups change places while that helps. Gives how uneven the result is."""
    shares, real = others.copy(), len(groups) - len(others)
    np.add.at(shares, folds, groups)
    has_changed = True
    while has_changed:
        has_changed = False
        for one in range(real):
            squares = np.square(shares - shares.mean(0)).sum(0)
            moved = groups[one] - groups
            after = squares + 2 * moved * (shares[folds] - shares[folds[one]] + moved)
            gains = (np.sqrt(squares).sum() - np.sqrt(after.clip(0)).sum(1)).round(7)
            gains[folds == folds[one]] = 0
            if gains[other := int(gains.argmax())] > 0:
                here, there = folds[one], folds[other]
                shares[here] -= moved[other]
                shares[there] += moved[other]
                folds[one], folds[other] = there, here if other < real else there
                has_changed = True
    return round(float(shares.std(0).sum()), 9), folds


def _fill(folds: Array, rows: Array, classes: Array, count: int) -> None:
    """Give each of these samples the fold with the fewest of its class, and then of all."""
    has, known = np.zeros((classes.max() + 1, count), np.int64), folds != ABSENT
    np.add.at(has, (classes[known], folds[known]), 1)
    sizes, rows = has.sum(0), rows[np.argsort(classes[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1):
        waiting = sorted(
            zip(has[classes[own[0]]].tolist(), sizes.tolist(), range(count), strict=True)
        )
        chosen = []
        for _ in range(len(own)):
            alike, size, fold = waiting[0]
            heapq.heapreplace(waiting, (alike + 1, size + 1, fold))
            chosen.append(fold)
        folds[own] = chosen
        sizes += np.bincount(chosen, minlength=count)
