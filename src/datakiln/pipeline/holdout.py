"""Carves the held-out splits out of train. A sample that the lock file knows keeps its split."""

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.hashes import ABSENT
from datakiln.core.schema import Array
from datakiln.pipeline import deal
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.dates import sides_by_date
from datakiln.pipeline.decisions import Decisions
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.pool import Pool
from datakiln.pipeline.split_methods import Splits


def hold_out(pool: Pool, lock: Lock) -> tuple[Splits, list[str]]:
    """Updates the lock. Gives each split's rows, and warnings.

    Those are of this run. They would be wrong in a manifest, which a later build has to equal.
    """
    recipe, rows = pool.recipe, pool.rows
    if not pool.options.sizes:  # it is there for the folds
        return {"train": rows}, []
    _refuse_taking_all(pool)
    decisions = Decisions(pool, lock)
    known = decisions.known()
    is_first = bool((known == ABSENT).all())
    if pool.options.by:
        sides = sides_by_date(pool, pool.options.by, decisions, known)
        chosen = _members(pool, sides, pool.shuffled())
    else:
        _check_known(pool, decisions, known)
        is_hashed = pool.options.method == "hash" or recipe.spec.stable
        sides, chosen = (_by_hash if is_hashed else _at_random)(pool, decisions, known)
    _refuse_empty(pool, chosen, is_first)
    _leave_out(pool, sides, known)
    for members in chosen.values():
        members[:] = rows[members]
    return chosen, decisions.warnings


def _at_random(pool: Pool, decisions: Decisions, known: Array) -> tuple[Array, Splits]:
    sides, units = decisions.join(known)
    order = deal.at_random(pool, sides, units)
    if len(units) == pool.count:
        deal.refuse_skew(pool, sides, units, is_exact=True)
    if (known == ABSENT).all():
        decisions.record(sides, order)
        return sides, _members(pool, sides, order)
    decisions.record(sides, order[known[order] == ABSENT])
    return sides, decisions.in_order()


def _by_hash(pool: Pool, decisions: Decisions, known: Array) -> tuple[Array, Splits]:
    sides, units = decisions.join(known)
    is_fresh = not decisions.had_samples
    follows_keys = is_fresh and ((known == ABSENT).all() or deal.is_by_hash(pool, known))
    if decisions.lacks_a_split and not follows_keys:
        # Most free rows are of the split that was not built, and today's hashes would scatter them.
        deal.at_random(pool, sides, units)
    else:
        deal.by_hash(pool, sides, units)
    if len(units) == pool.count:
        deal.refuse_skew(pool, sides, units, is_exact=False)
    if follows_keys and len(pool.links.all) < 2:
        decisions.forget()
    else:
        decisions.record(sides, np.flatnonzero(known == ABSENT))
    return sides, _members(pool, sides, pool.shuffled())


def _members(pool: Pool, sides: Array, order: Array) -> Splits:
    ordered = sides[order]
    return {name: order[ordered == side] for side, name in enumerate(pool.splits)}


def _refuse_taking_all(pool: Pool) -> None:
    sizes = pool.options.sizes.values()
    if sum(size if size >= 1 else size * pool.count for size in sizes) >= pool.count:
        raise KilnError(
            f"holdout asks for all of train's {pool.count:,} samples, or more. Add data, or "
            "hold out fewer."
        )


def _check_known(pool: Pool, decisions: Decisions, known: Array) -> None:
    if len(astride := pool.astride(pool.links.groups, known)):
        raise KilnError(
            f"holdout.group_by: {pool.shown(astride)} are in one group now, and were dealt to "
            f"different splits. List one side in `exclude`, or {pool.how_to_deal_anew} to deal "
            "anew."
        )
    if len(astride := pool.astride(pool.links.media, known)):
        decisions.warnings.append(
            f"{pool.shown(astride)} share a media file, and an earlier build dealt them to "
            f"different splits, where they stay. To deal anew, {pool.how_to_deal_anew}."
        )


def _refuse_empty(pool: Pool, chosen: Splits, is_first: bool) -> None:
    if not (empty := [name for name, members in chosen.items() if not len(members)]):
        return
    if pool.options.by:
        cause = "equal dates stay in one split. Add data, or cut by a finer column"
    elif not is_first:
        cause = f"the samples that are left keep their splits. Add data, or {pool.how_to_deal_anew}"
    else:
        groups = pool.links.group_names
        has = f"{len(set(groups)):,} groups" if groups else f"{pool.count:,} samples"
        cause = f"train has only {has} to share out. Add data, or change the fractions"
    raise KilnError(f"holdout leaves {abridge(empty)} empty, since {cause}.")


def _leave_out(pool: Pool, sides: Array, known: Array) -> None:
    train, spec, is_out = pool.source_split, pool.recipe.spec, sides == pool.left_out
    bridges = dict.fromkeys(
        train.rows[is_out & (known == ABSENT)].tolist(),
        "it is a copy of samples in different splits, or shares a group or a media file with "
        "them, so it would leak in either",
    )
    if bridges and spec.on_error == "fail":
        raise refusal(spec.name, train.entries(bridges))
    reason = "held out, and an exact copy of a sample in train"
    train.remove(dict.fromkeys(train.rows[is_out].tolist(), reason) | bridges)
