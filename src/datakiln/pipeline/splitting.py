"""Decides which scanned rows go into which split, and in what order."""

from collections.abc import Collection, Mapping

import numpy as np

from datakiln.core.content import content_fields
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array
from datakiln.pipeline import sampling, stable
from datakiln.pipeline.holdout import hold_out
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Origin, holds_values, names_of, row_digests


def divide(
    recipe: ScanRecipe, origins: Mapping[str, Origin], excluded: Collection[str], threads: int
) -> set[str]:
    """Fill in each origin's splits. Gives those of the excluded names that were found."""
    spec, found = recipe.spec, set()
    for origin in origins.values():
        origin.splits = {origin.name: np.arange(origin.spool.rows)}
        found |= _exclude(origin, excluded) if excluded else set()
        if spec.limit and len(origin.rows) > spec.limit:
            _limit(origin, spec.limit, spec.stable)
    if spec.looks_for_copies and not spec.audit:  # an audit does this when it ends
        from datakiln.pipeline.matching import checked_photos

        if checked := checked_photos(spec):
            checked.merge(sum(origin.spool.rows for origin in origins.values()))
    if "train" in origins and spec.dedupe:
        _dedupe(recipe, origins, threads)
    if "train" in origins and spec.holdout:
        train = origins["train"]
        together = _clusters(recipe, train, threads) if spec.holdout.copies == "together" else None
        train.splits = hold_out(spec, train, together)
    for origin in origins.values():
        for name, rows in origin.splits.items():
            if spec.stable:
                origin.splits[name] = stable.order(origin.spool, rows, origin.contents[rows], spec)
            elif spec.shuffle_seed is not None:
                origin.splits[name] = np.random.RandomState(spec.shuffle_seed).permutation(rows)
    return found


def _exclude(origin: Origin, excluded: Collection[str]) -> set[str]:
    spellings = [names_of(origin.spool, origin.name, origin.rows)]
    if "path" in origin.spool.names:
        spellings.append(list(origin.spool.column("path", origin.rows)))
    found = {(row, name) for each in spellings for row, name in enumerate(each) if name in excluded}
    origin.remove({row: "listed in `exclude`" for row, _ in found})
    if not len(origin.rows):
        raise KilnError(f"`exclude` lists every sample of {origin.name}. Shorten that list.")
    return {name for _, name in found}


def _limit(origin: Origin, limit: int, is_stable: bool) -> None:
    origin.warnings.append(
        f"`limit` keeps {limit:,} of the {len(origin.rows):,} samples of {origin.name}"
    )
    if is_stable:
        kept = np.argsort(origin.contents[origin.rows], kind="stable")[:limit]
    else:
        kept = sampling.stratify(origin.labels(), limit, seed=0)[1]
    origin.splits[origin.name] = origin.rows[np.sort(kept)]


def _dedupe(recipe: ScanRecipe, origins: Mapping[str, Origin], threads: int) -> None:
    """Done before the holdout, which would otherwise put copies on both sides."""
    spec, train = recipe.spec, origins["train"]
    ordered = sorted(origins.values(), key=lambda origin: origin is train)
    fields = content_fields(train.schema, spec.compared_fields)
    in_rows = all(
        holds_values(each.spool, train.schema, name) for each in ordered for name in fields
    )
    if spec.dedupe == "near" or (spec.compared_fields and not in_rows):
        from datakiln.pipeline import copies

        signed = [_signatures(recipe, origin, threads) for origin in ordered]
        rows, signatures = [each for each, _ in signed], np.concatenate([s for _, s in signed])
        exact = copies.originals(signatures, near=False)
        originals = copies.originals(signatures, near=spec.dedupe == "near")
    else:
        rows = [origin.rows for origin in ordered]
        digests = [
            row_digests(each.spool, each.rows, fields)
            if spec.compared_fields
            else each.contents[each.rows]
            for each in ordered
        ]
        _, first, same = np.unique(np.concatenate(digests), return_index=True, return_inverse=True)
        originals = exact = first[same]
    everyone = [
        (origin, row) for origin, own in zip(ordered, rows, strict=True) for row in own.tolist()
    ]
    reasons = {}
    for place in np.flatnonzero(originals != np.arange(len(originals))).tolist():
        (origin, row), (home, twin) = everyone[place], everyone[originals[place]]
        if origin is train:
            (other,) = names_of(home.spool, home.name, np.array([twin]))
            match = "a near" if exact[place] == place else "an exact"
            where = "" if home is train else f", which is in {home.name}"
            reasons[row] = f"{match} copy of {other}{where}"
    train.remove(reasons)
    if not len(train.rows):
        raise KilnError("dedupe leaves nothing: every sample of train is also in another split.")


def _clusters(recipe: ScanRecipe, train: Origin, threads: int) -> Array:
    """For each of train's rows, the place among them of the first of its copies."""
    from datakiln.pipeline import copies

    rows, signatures = _signatures(recipe, train, threads)
    clusters, places = np.arange(len(train.rows)), np.searchsorted(train.rows, rows)
    if len(rows):
        clusters[places] = places[copies.clusters(signatures, near=True)]
    return clusters


def _signatures(recipe: ScanRecipe, origin: Origin, threads: int) -> tuple[Array, Array]:
    from datakiln.pipeline.matching import signatures

    rows, found = signatures(recipe, origin.name, origin.spool, origin.schema, threads)
    left = np.isin(rows, origin.rows)
    return rows[left], found[left]
