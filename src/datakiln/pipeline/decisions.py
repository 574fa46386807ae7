"""What earlier builds decided of a holdout's rows: read from the lock, and written back to it."""

import numpy as np

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.hashes import ABSENT, Lookup, by_turn, distinct, repeated
from datakiln.core.schema import Array, Json
from datakiln.pipeline.carry_over import built_splits, carry_over, holdout_options, is_compatible
from datakiln.pipeline.links import units
from datakiln.pipeline.lock_file import LEFT_OUT, Lock
from datakiln.pipeline.pool import Pool
from datakiln.pipeline.split_methods import Splits


class Decisions:
    def __init__(self, pool: Pool, lock: Lock) -> None:
        """Brings the lock up to date with the options and the built splits."""
        self._pool, self._lock, self._ids = pool, lock, distinct(pool.keys)
        self.warnings: list[str] = []
        self.lacks_a_split = False
        """Whether built splits had to stand in for the lock, and not all of them were there."""
        options = holdout_options(pool.recipe.splitting("train"))
        fields = key_fields(pool)
        is_valid = is_compatible(lock.holdout, options)
        if not is_valid:
            if lock.holdout:
                self.warnings.append(
                    "the holdout's options changed, so all samples are dealt anew."
                )
            lock.samples, lock.groups = {}, {}
        self.had_samples = bool(lock.samples)
        if not is_valid or lock.fields != fields:
            self._carry_over(options)
            if is_valid:
                self._refuse_lost_keys(fields)
        lock.holdout, lock.fields = options, fields
        self._tell_copies_apart()

    def known(self) -> Array:
        """Each row's side, as far as the lock has the row itself."""
        return self._sides_in(self._lock.samples, self._ids)

    def _sides_in(self, lists: dict[str, Array], hashes: Array) -> Array:
        sides = np.full(len(hashes), ABSENT, np.int16)
        for side, name in enumerate(self._pool.side_names):
            if name in lists:
                sides[Lookup(lists[name]).find(hashes) != ABSENT] = side
        return sides

    def _drop(self, rows: Array) -> None:
        samples, ids = self._lock.samples, self._ids[rows]
        if len(ids):
            samples |= {name: old[~np.isin(old, ids)] for name, old in samples.items()}

    def _put(self, rows: Array, split: str) -> None:
        """At the end of a split's list, and out of any other."""
        samples, ids = self._lock.samples, self._ids[rows]
        if len(ids):
            self._drop(rows)
            samples[split] = np.concatenate([samples.get(split, ids[:0]), ids])

    def _carry_over(self, options: Json) -> None:
        is_new = self.known() == ABSENT
        built = carry_over(self._pool.recipe, self._pool.source_split, options)
        for split, members in built.items():
            self._put(members[is_new[members]], split)
        self.lacks_a_split = 0 < len(built) < len(self._pool.splits)
        self._mend_leaks()

    def _refuse_lost_keys(self, fields: Json) -> None:
        """A lock from git knows samples by keys, which other fields change."""
        pool, recipe = self._pool, self._pool.recipe
        if pool.options.by or (self.known() != ABSENT).any() or built_splits(recipe):
            return
        before, now = (
            abridge([f"{name} ({kind})" if kind else name for name, kind in each.items()])
            for each in (self._lock.fields, fields)
        )
        raise KilnError(
            f"{recipe.lock_file.path} knows samples by {before}, and they have {now} now. Build "
            "once with the earlier fields, so that the samples keep their splits, or "
            f"{pool.how_to_deal_anew} to deal anew."
        )

    def _mend_leaks(self) -> None:
        """An earlier release let exact copies fall on both sides. Train keeps them."""
        pool, known = self._pool, self.known()
        is_held = (known != ABSENT) & (known < pool.train)
        if not pool.links.copies or not is_held.any():
            return
        in_train = Lookup(pool.keys[known == pool.train])
        if len(leaked := np.flatnonzero(is_held & (in_train.find(pool.keys) != ABSENT))):
            # In train it would stand apart from its group or its date.
            goes = bool(pool.options.group_by or pool.options.by)
            self._put(leaked, LEFT_OUT if goes else "train")
            self.warnings.append(
                f"{plural(len(leaked), 'held-out sample')} had an exact copy in train, and "
                f"{'is' if len(leaked) == 1 else 'are'} {'left out' if goes else 'moved to train'}"
                f", as with {pool.shown(leaked)}."
            )

    def _tell_copies_apart(self) -> None:
        """The lock knows copies by their turn, which shifts as rows come and go. Where it has
        them on different sides, their groups say which is which."""
        pool, lock = self._pool, self._lock
        if not pool.links.groups or (pool.links.copies and LEFT_OUT not in lock.samples):
            return
        known, wanted = self.known(), self._sides_in(lock.groups, pool.links.groups[0])
        second = self._sides_in(lock.samples, by_turn(pool.keys, np.ones(1, np.uint64)))
        has_copy = second != ABSENT
        has_copy[repeated(pool.keys)] = True
        if pool.links.copies:  # a held-out group goes without what train has
            is_short = (known == pool.left_out) | (second == pool.left_out)
            has_copy &= np.isin(pool.keys, pool.keys[is_short])
            wanted[(wanted != ABSENT) & (wanted != pool.train)] = pool.left_out
        is_wrong = has_copy & (wanted != known)
        for side, name in enumerate(pool.side_names):
            self._put(np.flatnonzero(is_wrong & (known != ABSENT) & (wanted == side)), name)
        if not pool.links.copies:  # a new group's copy has taken the turn of an older one
            self._drop(np.flatnonzero(is_wrong & (wanted == ABSENT)))

    def join(self, known: Array) -> tuple[Array, Array]:
        """Adds the sides of new rows that are tied to known ones, or `left_out` for those that
        are tied to several splits. Also gives the units of the rows that are still free."""
        pool, lock, links = self._pool, self._lock, self._pool.links.all
        sides, new = known.copy(), np.flatnonzero(known == ABSENT)
        is_first = len(new) == pool.count
        own = units([link if is_first else link[new] for link in links], len(new))
        if (is_first or not len(new)) and not lock.groups:
            return sides, own
        touches = np.zeros((len(pool.splits), len(new)), bool)
        for side, found in enumerate(touches if links else ()):
            theirs = Lookup(np.concatenate([link[known == side] for link in links]))
            for link in links:
                found[own[theirs.find(link[new]) != ABSENT]] = True
        by_unit = np.where(touches.any(0), touches.argmax(0), ABSENT)
        # A copy, a group or a file that has gone, or a file that was edited, still has its split.
        memories = [(lock.samples, link) for link in pool.links.copies]
        for lists, link in memories + [(lock.groups, link) for link in self._pool.remembered]:
            before = self._sides_in(lists, link[new])
            at = np.flatnonzero((by_unit[own] == ABSENT) & (before != ABSENT))
            by_unit[own[at]] = np.minimum(before[at], pool.train)
        by_unit[touches.sum(0) > 1] = pool.left_out
        sides[new] = by_unit[own]
        return sides, own[sides[new] == ABSENT]

    def forget(self) -> None:
        """Where the sides follow from the data alone."""
        self._lock.samples = {}

    def record(self, sides: Array, new: Array) -> None:
        """The `new` rows go to random places among the others, so that a split stays shuffled."""
        lock, links = self._lock, self._pool.remembered
        for side, name in enumerate(self._pool.splits):
            added = self._ids[new[sides[new] == side]]
            if len(old := lock.samples.get(name, added[:0])):
                draw = np.random.RandomState([self._pool.options.seed, len(old)])
                added = np.insert(old, np.sort(draw.randint(0, len(old) + 1, len(added))), added)
            lock.samples[name] = added
            if links:
                before = lock.groups.get(name, added[:0])
                gone = before[~np.isin(before, np.concatenate(links))]
                own = [link[sides == side] for link in links]
                lock.groups[name] = np.unique(np.concatenate([gone, *own]))

    def in_order(self) -> Splits:
        """Each split's rows as they were recorded."""
        rows = Lookup(self._ids)
        found = {name: rows.find(self._lock.samples[name]) for name in self._pool.splits}
        return {name: members[members != ABSENT] for name, members in found.items()}


def key_fields(pool: Pool) -> Json:
    """The columns that the keys are made from, each with what of its type reaches them."""
    table, found = pool.source_split.table, {}
    for name in table.description["keyed"]:
        field = table.schema.get(name)
        if field and field.shape and not table.is_from_readers:  # by its bytes, as it is stored
            found[name] = " ".join(
                filter(None, (field.dtype, str(list(field.shape)), field.encoding))
            )
        else:
            found[name] = field.dtype if field and field.dtype in ("float16", "float32") else ""
    return found
