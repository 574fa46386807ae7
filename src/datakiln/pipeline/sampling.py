"""Ways to choose the members of held-out splits. Each works on positions, never on data."""

import hashlib
import math
from collections.abc import Mapping, Sequence

import numpy as np

from datakiln.core.schema import Array

Splits = dict[str, Array]
"""The positions in each split, in the order in which they are written. One split is `train`."""


def split_randomly(
    labels: Array, fractions: Mapping[str, float], seed: int
) -> tuple[Splits, Array]:
    """Stratified splits, and the classes that were too small and stay in train.

    For one held-out split, members and order are those of scikit-learn's `train_test_split`.
    """
    classes, counts = np.unique(labels, return_counts=True)
    too_small = classes[counts <= len(fractions)]
    stays = np.isin(labels, too_small)
    rest = np.flatnonzero(~stays)
    total, splits = len(rest), {}
    for name, fraction in fractions.items():
        held = min(_count(fraction, total), len(rest))
        kept, taken = stratify(labels[rest], held, seed)
        rest, splits[name] = rest[kept], rest[taken]
    return {"train": np.concatenate([rest, np.flatnonzero(stays)]), **splits}, too_small


def _count(size: float, total: int) -> int:
    """A size below one is a fraction."""
    return int(size) if size >= 1 else math.ceil(size * total)


def split_latest(times: Array, sizes: Mapping[str, float], seed: int) -> Splits:
    """`test` gets the latest samples, and the other splits those before, in their names' order."""
    sides, rest = np.full(len(times), len(sizes)), np.argsort(times, kind="stable")[::-1]
    for side, name in sorted(enumerate(sizes), key=lambda each: each[1] != "test"):
        taken, rest = np.split(rest, [_count(sizes[name], len(times))])
        sides[taken] = side
    return _shuffled(sides, sizes, seed)


def split_unlabelled(count: int, fractions: Mapping[str, float], seed: int) -> Splits:
    """Like `train_test_split` without `stratify`."""
    order, splits = np.random.RandomState(seed).permutation(count), {}
    for name, fraction in fractions.items():
        splits[name], order = np.split(order, [_count(fraction, count)])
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


def split_by_hash(keys: Sequence[bytes], fractions: Mapping[str, float], seed: int) -> Splits:
    """Each sample's split follows from its own key alone, so new data moves nothing."""
    salt = seed.to_bytes(8)
    drawn = b"".join([hashlib.blake2b(salt + key, digest_size=8).digest() for key in keys])
    places = np.frombuffer(drawn, ">u8") / 2.0**64
    sides = np.searchsorted(np.cumsum(list(fractions.values())), places, side="right")
    return _shuffled(sides, fractions, seed)


def split_groups(groups: Array, labels: Array, fractions: Mapping[str, float], seed: int) -> Splits:
    """Whole groups, placed so that each split comes near its share of every class.

    `groups` numbers each sample's group, from 0 and without gaps.
    """
    classes = np.unique(labels, return_inverse=True)[1]
    shares = np.array([*fractions.values(), 1 - sum(fractions.values())])
    class_sizes, sizes = np.bincount(classes), np.bincount(groups)
    room = np.outer(shares, class_sizes)
    weight = 1 / room  # a miss of five matters more in a split of ten than in one of a thousand
    members = np.split(classes[np.argsort(groups, kind="stable")], np.cumsum(sizes)[:-1])
    order = np.random.RandomState(seed).permutation(len(sizes))
    # Groups of a size that no split could absorb late go first; the rest stay in random order.
    large = sizes[order] > shares.min() * len(groups) / 2
    side_of = np.empty(len(sizes), np.int64)
    for group in order[np.argsort(~large, kind="stable")].tolist():
        own = members[group]
        repeats = np.bincount(own)[own]
        side = side_of[group] = ((2 * room[:, own] - repeats) * weight[:, own]).sum(1).argmax()
        room[side, own] -= repeats
    for side in range(len(shares)):  # no split is left empty while another has groups to spare
        counts = np.bincount(side_of, minlength=len(shares))
        if not counts[side] and counts.max() > 1:
            spare = np.flatnonzero(side_of == counts.argmax())
            side_of[spare[sizes[spare].argmin()]] = side
    return _shuffled(side_of[groups], fractions, seed)


def _shuffled(sides: Array, fractions: Mapping[str, float], seed: int) -> Splits:
    order = np.random.RandomState(seed).permutation(len(sides))
    return {name: order[sides[order] == side] for side, name in enumerate([*fractions, "train"])}
