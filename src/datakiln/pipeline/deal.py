"""Gives sides to the rows of a holdout that have none yet.

`units` has a number for each of those free rows, which is equal where they have to stay together.
"""

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.hashes import ABSENT
from datakiln.core.schema import UNLABELLED, Array
from datakiln.pipeline import links, split_methods, stable
from datakiln.pipeline.pool import COPIES_APART, Pool


def by_hash(pool: Pool, sides: Array, units: Array) -> None:
    """Fills in `sides`. Rows that are tied go by the lowest of their names."""
    free = np.flatnonzero(sides == ABSENT)
    names = _names(pool, free)
    if len(pool.links.all) > 1:
        lowest: dict[int, bytes] = {}
        for unit, name in zip(units.tolist(), names, strict=True):
            lowest[unit] = min(lowest.get(unit, name), name)
        names = [lowest[unit] for unit in units.tolist()]
    sides[free] = split_methods.sides_by_hash(names, pool.options.sizes, pool.options.seed)


def is_by_hash(pool: Pool, sides: Array) -> bool:
    """Whether the rows that have a side would get it from their hashes."""
    hashed = pool.no_sides()
    by_hash(pool, hashed, links.units(pool.links.all, pool.count))
    return bool(((sides == hashed) | (sides == ABSENT)).all())


def at_random(pool: Pool, sides: Array, units: Array) -> Array:
    """Fills in `sides`, toward the sizes and the classes' balance. Gives an order of all rows."""
    sizes, seed = pool.options.sizes, pool.options.seed
    strata, listed = pool.strata, pool.source_split.listed_classes()
    in_groups = bool(pool.links.groups or pool.links.near)
    are_all_alone = len(units) == pool.count and bool((units[1:] > units[:-1]).all())
    if are_all_alone and not (in_groups or listed):
        order = _as_scikit_learn(pool, sides, strata)
    else:
        free = np.flatnonzero(sides == ABSENT)
        if len(free) and in_groups:
            fractions = {n: size if size < 1 else size / pool.count for n, size in sizes.items()}
            groups = _numbered(_names(pool, free), units)
            sides[free] = split_methods.sides_of_groups(groups, strata, sides, fractions, seed)
        elif len(free):
            labelled = np.flatnonzero(strata != UNLABELLED)
            classes = listed or (labelled, strata[labelled])
            sides[free] = split_methods.sides_toward(units, strata, classes, sides, sizes, seed)
        order = pool.shuffled()
    if not in_groups:
        _name_small_classes(pool, strata, sides)
    return order


def _as_scikit_learn(pool: Pool, sides: Array, strata: Array) -> Array:
    sizes, seed = pool.options.sizes, pool.options.seed
    if (strata != UNLABELLED).any():
        chosen = split_methods.split_randomly(strata, sizes, seed)
    else:
        chosen = split_methods.split_unlabelled(pool.count, sizes, seed)
    for name, members in chosen.items():
        sides[members] = pool.splits.index(name)
    return np.concatenate(list(chosen.values()))


def _names(pool: Pool, rows: Array) -> list[bytes]:
    """Each row's group, or else its key."""
    if groups := pool.links.group_names:
        return [groups[at] for at in rows.tolist()]
    return stable.as_bytes(pool.source_split.table.whole_keys(pool.source_split.rows[rows]))


def _numbered(names: list[bytes], units: Array) -> Array:
    """The units from 0 and without gaps, in the order of their lowest names."""
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    lowest = np.full(units.max() + 1, len(numbers))
    np.minimum.at(lowest, units, [numbers[name] for name in names])
    return np.asarray(np.unique(lowest[units], return_inverse=True)[1])


def _name_small_classes(pool: Pool, strata: Array, sides: Array) -> None:
    if names := pool.source_split.class_names:
        sizes = np.bincount(strata + 1)[1:]
        held = np.bincount(strata[sides != pool.train] + 1, minlength=len(sizes) + 1)[1:]
        small = np.flatnonzero((sizes > 0) & (sizes < len(pool.splits)) & (held == 0))
        if len(small):
            shown = abridge([repr(names[number]) for number in small.tolist()], 50)
            pool.source_split.warnings.append(
                f"too few samples to stratify, so kept whole in train: {shown}"
            )


def refuse_skew(pool: Pool, sides: Array, units: Array, is_exact: bool) -> None:
    """Of a first deal, where copies or shared files make a split far from its size."""
    wanted = [split_methods.count(size, pool.count) for size in pool.options.sizes.values()]
    wanted.append(pool.count - sum(wanted))
    got = np.bincount(sides, minlength=len(wanted))
    if all(want / 2 <= has <= 2 * want for has, want in zip(got, wanted, strict=True)):
        return
    sizes = np.bincount(units)
    largest_group = np.bincount(links.units(pool.links.groups, pool.count)).max()
    if sizes.max() > max(largest_group, min(wanted) * (1 if is_exact else 2)):
        largest = np.flatnonzero(units == sizes.argmax())
        raise KilnError(
            f"holdout cannot come near its fractions: {len(largest):,} of the {pool.count:,} "
            f"samples are tied together as copies or by a media file, such as "
            f"{pool.shown(largest)}. Add data, use `dedupe`, or {COPIES_APART}."
        )
