"""Deals what remains in train into folds. A sample that the lock file knows keeps its fold."""

import dataclasses

import numpy as np

from datakiln.core.errors import KilnError, plural
from datakiln.core.hashes import ABSENT, Lookup, distinct, mix
from datakiln.core.schema import Array, Json
from datakiln.pipeline import fold_methods
from datakiln.pipeline.carry_over import built_folds, fold_options, is_compatible
from datakiln.pipeline.decisions import key_fields
from datakiln.pipeline.links import units
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.pool import COPIES_APART, Pool


def deal_folds(pool: Pool, rows: Array, lock: Lock) -> tuple[Array, list[str]]:
    """The fold of each of train's `rows`, and warnings. Updates the lock."""
    dealer = _Dealer(pool, rows, lock)
    return dealer.deal(), dealer.warnings


class _Dealer:
    def __init__(self, pool: Pool, rows: Array, lock: Lock) -> None:
        self._pool, self._lock, self._count = pool, lock, pool.recipe.spec.folds or 0
        self._at = at = np.searchsorted(pool.rows, rows)
        self.warnings: list[str] = []
        keys, links = pool.keys, pool.links
        if links.groups and not links.copies:  # copies in different groups have different folds
            keys = mix(keys + links.groups[0])
        self._ids = distinct(keys)[at]
        self._units = units([link[at] for link in links.all], len(at))
        self._remembered = [link[at] for link in pool.remembered]

    def deal(self) -> Array:
        pool, labels = self._pool, self._pool.strata[self._at]
        self._refuse_too_few()
        folds, seed = self._known(), pool.options.seed
        is_new = folds == ABSENT
        if is_new.all() and (self._units == np.arange(len(folds))).all():
            folds = fold_methods.stratified(labels, self._count, seed)
        elif is_new.any():
            folds = fold_methods.evenly(self._units, labels, folds, self._count, seed)
        self._check_sizes(np.bincount(folds, minlength=self._count))
        self._record(folds)
        return folds

    def _known(self) -> Array:
        """The fold of each row that was dealt before, or is tied to one that was."""
        pool, lock = self._pool, self._lock
        options, fields = fold_options(pool.recipe.splitting("train")), key_fields(pool)
        is_valid = is_compatible(lock.folds.get("options", {}), options)
        if not is_valid:
            if lock.folds:
                self.warnings.append("`folds` or the holdout changed, so the folds are dealt anew.")
            lock.fold_samples, lock.fold_groups = {}, {}
        own = self._find(lock.fold_samples, self._ids)
        if not is_valid or lock.folds["fields"] != fields:
            own = np.where(own == ABSENT, self._as_built(options), own)
        lock.folds = {"options": options, "fields": fields}

        folds = self._by_majority(own)
        if len(moved := np.flatnonzero((own != ABSENT) & (own != folds))):
            self.warnings.append(
                f"{plural(len(moved), 'sample')} changed folds to stay with a group or a copy, as "
                f"with {pool.shown(self._at[moved])}."
            )
        # A group whose members have gone, or a file that was edited, still has its fold.
        for link in self._remembered if (folds == ABSENT).any() else ():
            before = self._by_majority(self._find(lock.fold_groups, link))
            folds = np.where(folds == ABSENT, before, folds)
        if lock.fold_samples and (folds == ABSENT).all():
            self.warnings.append("the lock file knows none of the samples, so the folds are new.")
        return folds

    def _find(self, lists: dict[str, Array], hashes: Array) -> Array:
        folds = np.full(len(hashes), ABSENT, np.int16)
        for fold in range(self._count):
            if (known := lists.get(str(fold))) is not None:
                folds[Lookup(known).find(hashes) != ABSENT] = fold
        return folds

    def _as_built(self, options: Json) -> Array:
        train = dataclasses.replace(self._pool.source_split, rows=self._pool.rows)
        return np.asarray(built_folds(self._pool.recipe, train, options)[self._at])

    def _by_majority(self, folds: Array) -> Array:
        """For each row, the fold that most of the rows tied to it have."""
        has = folds != ABSENT
        pairs, votes = np.unique(self._units[has] * self._count + folds[has], return_counts=True)
        voters, choices = np.divmod(pairs[np.argsort(-votes, kind="stable")], self._count)
        voters, best = np.unique(voters, return_index=True)
        by_unit = np.full(len(folds), ABSENT, np.int16)
        by_unit[voters] = choices[best]
        return np.asarray(by_unit[self._units])

    def _refuse_too_few(self) -> None:
        has = int((self._units == np.arange(len(self._units))).sum())
        if has < self._count:
            what = "sample" if has == len(self._units) else "group"
            cure = "Add data, or lower `folds`"
            if what == "group" and not self._pool.links.groups:
                cure = f"Its samples are tied as copies or by a file. Add data, or {COPIES_APART}"
            raise KilnError(f"train has only {plural(has, what)} for {self._count} folds. {cure}.")

    def _check_sizes(self, sizes: Array) -> None:
        if not sizes.all():
            raise KilnError(
                f"fold {sizes.argmin()} is empty, since the samples that are left keep their "
                f"folds. Add data, or {self._pool.how_to_deal_anew} to deal anew."
            )
        if sizes.max() > 3 * sizes.min():
            self.warnings.append(
                f"the folds have from {sizes.min():,} to {sizes.max():,} samples, since groups "
                "and copies stay whole, and samples keep their folds."
            )

    def _record(self, folds: Array) -> None:
        """Samples and groups that have gone stay in the lock, as they may return."""
        lock = self._lock
        for lists, links in (lock.fold_samples, [self._ids]), (lock.fold_groups, self._remembered):
            present = Lookup(np.concatenate(links if lists and links else [self._ids[:0]]))
            for fold in range(self._count) if links else ():
                before = lists.get(str(fold), self._ids[:0])
                gone = before[present.find(before) == ABSENT]
                hashes = np.sort(np.concatenate([gone, *(link[folds == fold] for link in links)]))
                lists[str(fold)] = hashes[np.append(True, hashes[1:] != hashes[:-1])]
