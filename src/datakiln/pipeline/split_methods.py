"""Ways to choose the members of held-out splits. Each works on positions, never on data.

A *side* is the number of a held-out split, in the order of the sizes. Train's is the next one.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence

import numpy as np

from datakiln.core.hashes import ABSENT
from datakiln.core.schema import Array

Splits = dict[str, Array]
"""The positions in each split, in the order in which they are written. One split is `train`."""


def split_randomly(labels: Array, fractions: Mapping[str, float], seed: int) -> Splits:
    """Stratified splits. A class with too few samples for them stays in train.

    For one held-out split, members and order are those of scikit-learn's `train_test_split`.
    """
    classes, counts = np.unique(labels, return_counts=True)
    stays = np.isin(labels, classes[counts <= len(fractions)])
    rest = np.flatnonzero(~stays)
    total, splits = len(rest), {}
    for name, fraction in fractions.items():
        held = min(count(fraction, total), len(rest))
        kept, taken = stratify(labels[rest], held, seed)
        rest, splits[name] = rest[kept], rest[taken]
    return {"train": np.concatenate([rest, np.flatnonzero(stays)]), **splits}


def count(size: float, total: int) -> int:
    """A size below one is a fraction."""
    return int(size) if size >= 1 else math.ceil(size * total)


def sides_by_time(times: Array, sizes: Mapping[str, float]) -> Array:
    """`test` gets the latest samples, and the other splits those before, in their names' order.

    Each cut is at the change of time that is nearest to it.
    """
    moments, repeats = np.unique(times, return_counts=True)
    cuts = np.cumsum(repeats[::-1])
    sides, taken, wanted = np.full(len(times), len(sizes), np.int16), 0, 0
    for turn, (side, name) in enumerate(sorted(enumerate(sizes), key=lambda e: e[1] != "test")):
        wanted += count(sizes[name], len(times))
        possible = cuts[taken : max(len(cuts) - len(sizes) + turn, 0)]
        if len(possible):
            taken += 1 + int(np.abs(possible - wanted).argmin())
            sides[(times >= moments[-taken]) & (sides == len(sizes))] = side
    return sides


def split_unlabelled(total: int, fractions: Mapping[str, float], seed: int) -> Splits:
    """Like `train_test_split` without `stratify`."""
    order, splits = np.random.RandomState(seed).permutation(total), {}
    for name, fraction in fractions.items():
        splits[name], order = np.split(order, [count(fraction, total)])
    return {"train": order, **splits}


def stratify(labels: Array, held: int, seed: int) -> tuple[Array, Array]:
    """The positions that stay, and the `held` that are taken."""
    from sklearn.model_selection import train_test_split

    rows, counts = np.arange(len(labels)), np.unique(labels, return_counts=True)[1]
    if 0 < len(counts) <= min(held, len(rows) - held) and counts.min() > 1:
        kept, taken = train_test_split(rows, test_size=held, stratify=labels, random_state=seed)
        return kept, taken
    # scikit-learn refuses a side with fewer samples than classes. Take evenly from class to class.
    shuffled = np.random.RandomState(seed).permutation(rows)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    chosen = np.isin(shuffled, by_class[np.arange(held) * len(rows) // max(held, 1)])
    return shuffled[~chosen], shuffled[chosen]


def evenly(labels: Array) -> Array:
    """An order in which any first part has each class in about its share."""
    classes = np.unique(labels, return_inverse=True)[1]
    ranks = _before(classes, np.ones(len(classes), np.int64))
    return np.argsort((ranks + 0.5) / np.bincount(classes)[classes], kind="stable")


def _before(classes: Array, weights: Array) -> Array:
    """For each item, the weight of the earlier ones of its class."""
    order = np.argsort(classes, kind="stable")
    sums = np.cumsum(weights[order]) - weights[order]
    found = np.empty(len(order), np.int64)
    found[order] = sums - sums[np.searchsorted(classes[order], classes[order])]
    return found


def sides_by_hash(keys: Sequence[bytes], fractions: Mapping[str, float], seed: int) -> Array:
    """Each sample's split follows from its own key alone, so new data moves nothing."""
    salt = seed.to_bytes(8)
    drawn = b"".join([hashlib.blake2b(salt + key, digest_size=8).digest() for key in keys])
    places = np.frombuffer(drawn, ">u8") / 2.0**64
    return np.asarray(np.searchsorted(np.cumsum(list(fractions.values())), places, side="right"))


def sides_toward(
    units: Array,
    strata: Array,
    classes: tuple[Array, Array],
    known: Array,
    sizes: Mapping[str, float],
    seed: int,
) -> Array:
    """For the samples whose side is not `known`, toward the sizes and each stratum's share.

    `units` has a number for each of those, which is equal where they have to stay together.
    `classes` are pairs of a position and a class. Train gets a sample of each class.
    """
    free, train, strata = np.flatnonzero(known == ABSENT), len(sizes), strata + 1
    weights, totals = np.bincount(units).astype(np.int32), np.bincount(strata)
    stratum = np.zeros(len(weights), np.int32)
    stratum[units[::-1]] = strata[free[::-1]]
    order = np.random.RandomState(seed).permutation(np.flatnonzero(weights).astype(np.int32))
    needed = _needed_in_train(units, order, classes, known, train)
    sides = np.full(len(weights), train, np.int16)
    for side, size in enumerate(sizes.values()):
        has = np.bincount(strata[known == side], minlength=len(totals))
        room = count(size, len(known)) - int(has.sum())
        left = order[sides[order] == train]
        offered = left[~np.isin(left, needed) & (weights[left] <= room)]
        if len(totals) > 1:  # next is always the stratum of which the split has the least share
            own, weight = stratum[offered], weights[offered]
            shares = (has[own] + _before(own, weight) + weight / 2) / totals[own]
            offered = offered[np.argsort(shares, kind="stable")]
        while len(offered := offered[weights[offered] <= room]):
            fit = int(np.searchsorted(np.cumsum(weights[offered]), room, side="right"))
            sides[offered[:fit]] = side
            room, offered = room - int(weights[offered[:fit]].sum()), offered[fit:]
        if not has.any() and not (sides == side).any() and len(left) > (train not in known):
            sides[left[np.lexsort((weights[left], np.isin(left, needed)))[0]]] = side
    return np.asarray(sides[units])


def _needed_in_train(
    units: Array, order: Array, classes: tuple[Array, Array], known: Array, train: int
) -> Array:
    """For each class that train lacks, the last unit in the order that has it."""
    places, labels = classes
    lacking = (known[places] == ABSENT) & ~np.isin(labels, labels[known[places] == train])
    if not lacking.any():
        return order[:0]
    ranks = np.zeros(order.max() + 1, np.int32)
    ranks[order] = np.arange(len(order))
    last = np.full(labels.max() + 1, -1, np.int32)
    among_free = np.cumsum(known == ABSENT) - 1
    np.maximum.at(last, labels[lacking], ranks[units[among_free[places[lacking]]]])
    return np.asarray(order[last[last >= 0]])


def sides_of_groups(
    groups: Array, labels: Array, known: Array, fractions: Mapping[str, float], seed: int
) -> Array:
    """Whole groups, placed so that each split comes near its share of every class.

    `groups` numbers those of the samples whose side is not `known`, from 0 and without gaps.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    shares = np.array([*fractions.values(), 1 - sum(fractions.values())])
    class_sizes, sizes = np.bincount(classes), np.bincount(groups)
    room = np.outer(shares, class_sizes)
    weight = 1 / room  # a miss of five matters more in a split of ten than in one of a thousand
    placed = (known != ABSENT) & (known < len(shares))
    np.subtract.at(room, (known[placed], classes[placed]), 1)
    classes = classes[known == ABSENT]
    members = np.split(classes[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    order = np.random.RandomState(seed).permutation(len(sizes))
    # Groups of a size that no split could absorb late go first; the rest stay in random order.
    large = sizes[order] > shares.min() * len(known) / 2
    side_of = np.empty(len(sizes), np.int64)
    for group in order[np.argsort(~large, kind="stable")].tolist():
        own = members[group]
        repeats = np.bincount(own)[own]
        side = side_of[group] = ((2 * room[:, own] - repeats) * weight[:, own]).sum(1).argmax()
        room[side, own] -= repeats
    for side in range(len(shares)):  # no split is left empty while another has groups to spare
        counts = np.bincount(side_of, minlength=len(shares))
        if not counts[side] and side not in known and counts.max() > 1:
            spare = np.flatnonzero(side_of == counts.argmax())
            side_of[spare[sizes[spare].argmin()]] = side
    return np.asarray(side_of[groups])
