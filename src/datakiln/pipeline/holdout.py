"""Carves the held-out splits out of train. A sample that the lock file knows keeps its split."""

import datetime
import math

import numpy as np

from datakiln.core.errors import KilnError, plural, some, suggest
from datakiln.core.hashes import ABSENT, Lookup, distinct, first_equal, mix
from datakiln.core.schema import UNLABELLED, Array
from datakiln.pipeline import sampling, stable
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.carry_over import carry_over, holdout_options, is_compatible
from datakiln.pipeline.links import Links, units
from datakiln.pipeline.lock_file import LEFT_OUT, Lock
from datakiln.pipeline.origin import Origin
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import runs

_APART = "set `copies: apart` in the holdout to let them fall on both sides"


class Holdout:
    """A row's *side* is the number of its split: the held-out ones by name, train, and LEFT_OUT."""

    def __init__(self, recipe: ScanRecipe, train: Origin, lock: Lock) -> None:
        assert recipe.spec.holdout is not None
        self._recipe, self._spec, self._options = recipe, recipe.spec, recipe.spec.holdout
        self._train, self._lock, self._sizes = train, lock, recipe.spec.holdout.sizes
        self._names = [*self._sizes, "train", LEFT_OUT]
        self._in_train = len(self._sizes)
        self._by_hash = self._options.method == "hash" or self._spec.stable
        self._anew = f"run `datakiln clean {self._spec.name}`" + (
            f" and delete {self._spec.lock}" if self._spec.lock else ""
        )
        self.warnings: list[str] = []
        """Of this run. They would be wrong in a manifest, which a later build has to equal."""

    def splits(self) -> sampling.Splits:
        """Updates the lock."""
        train, lock, rows = self._train, self._lock, self._train.rows
        if sum(size if size >= 1 else size * len(rows) for size in self._sizes.values()) >= len(
            rows
        ):
            raise KilnError(
                f"holdout asks for all of train's {len(rows):,} samples, or more. Add data, or "
                "hold out fewer."
            )
        keys = train.table.keys(rows)
        self._links, self._ids = Links.of(self._recipe, train, keys), distinct(keys)
        had_samples = self._open_lock(keys)
        known = self._known()
        if self._options.by:
            sides, order = self._by_time(known), None
        else:
            self._check_known(known)
            joined = self._join(known)
            sides, order = (self._hash(joined), None) if self._by_hash else self._deal(joined)
        if not (
            self._options.by or (self._by_hash and self._follows_from_keys(sides, had_samples))
        ):
            self._record(sides, known, order)
        elif self._by_hash:
            lock.samples = {}
        chosen = self._in_order(
            sides, is_first=order is not None and (known == ABSENT).all(), order=order
        )
        self._refuse_empty(chosen, is_first=(known == ABSENT).all())
        self._leave_out(sides)
        for members in chosen.values():
            members[:] = rows[members]
        return chosen

    def _open_lock(self, keys: Array) -> bool:
        """Bring it up to date with the options and the built splits. Says if it had samples."""
        lock, table = self._lock, self._train.table
        options = holdout_options(self._recipe.splitting("train"))
        fields = {name: _kind(self._train, name) for name in table.description["keyed"]}
        is_valid = is_compatible(lock.holdout, options)
        if not is_valid:
            if lock.holdout:
                self.warnings.append(
                    "the holdout's options changed, so all samples are dealt anew."
                )
            lock.samples, lock.groups = {}, {}
        had_samples = bool(lock.samples)
        if not is_valid or lock.fields != fields:
            new = np.flatnonzero(self._known() == ABSENT)
            for name, members in carry_over(self._recipe, self._train, options).items():
                carried = self._ids[members[np.isin(members, new)]]
                lock.samples[name] = np.concatenate([lock.samples.get(name, carried[:0]), carried])
            self._mend_leaks(keys)
        lock.holdout, lock.fields = options, fields
        return had_samples

    def _known(self) -> Array:
        return self._sides_in(self._lock.samples, self._ids)

    def _sides_in(self, lists: dict[str, Array], hashes: Array) -> Array:
        sides = np.full(len(hashes), ABSENT, np.int16)
        for side, name in enumerate(self._names):
            if name in lists:
                sides[Lookup(lists[name]).find(hashes) != ABSENT] = side
        return sides

    def _mend_leaks(self, keys: Array) -> None:
        """An earlier release let exact copies fall on both sides. Train keeps them."""
        samples, known = self._lock.samples, self._known()
        is_held = (known != ABSENT) & (known < self._in_train)
        if not self._links.copies or not is_held.any():
            return
        leaked = self._ids[is_held & (Lookup(keys[known == self._in_train]).find(keys) != ABSENT)]
        if len(leaked):
            # In train it would stand apart from its group or its date.
            target = LEFT_OUT if self._options.group_by or self._options.by else "train"
            for name in self._sizes.keys() & samples.keys():
                samples[name] = samples[name][~np.isin(samples[name], leaked)]
            samples[target] = np.concatenate([samples.get(target, leaked[:0]), leaked])
            names = self._train.table.names(self._train.rows[np.isin(self._ids, leaked)][:5])
            fate = "moved to train" if target == "train" else "left out"
            self.warnings.append(
                f"{plural(len(leaked), 'held-out sample')} had an exact copy in train, and "
                f"{'is' if len(leaked) == 1 else 'are'} {fate}, as with {some(names)}."
            )

    def _check_known(self, known: Array) -> None:
        if len(astride := _astride(self._links.groups, known, self._in_train)):
            raise KilnError(
                f"holdout.group_by: {self._shown(astride)} are in one group now, and were dealt to "
                f"different splits. List one side in `exclude`, or {self._anew} to deal anew."
            )
        if len(astride := _astride(self._links.media, known, self._in_train)):
            self.warnings.append(
                f"{self._shown(astride)} share a media file, and an earlier build dealt them to "
                f"different splits, where they stay. To deal anew, {self._anew}."
            )

    def _join(self, known: Array) -> Array:
        """Adds the sides of new rows that are tied to known ones. Sets `_units` for the rest."""
        sides, new = known.copy(), np.flatnonzero(known == ABSENT)
        links = self._links.all
        self._units = units(
            [link[new] if len(new) < len(link) else link for link in links], len(new)
        )
        if len(new) in (0, len(known)) and not self._lock.groups:
            return sides
        touches = np.zeros((self._in_train + 1, len(new)), bool)
        for side, found in enumerate(touches if links else ()):
            theirs = Lookup(np.concatenate([link[known == side] for link in links]))
            for link in links:
                found[self._units[theirs.find(link[new]) != ABSENT]] = True
        by_unit = np.where(touches.any(0), touches.argmax(0), ABSENT)
        # A copy, a group or a file that has gone, or a file that was edited, still has its split.
        remembered = [(self._lock.samples, link) for link in self._links.copies]
        for lists, link in [
            *remembered,
            *((self._lock.groups, each) for each in self._remembered()),
        ]:
            before = self._sides_in(lists, link[new])
            at = np.flatnonzero((by_unit[self._units] == ABSENT) & (before != ABSENT))
            by_unit[self._units[at]] = np.minimum(before[at], self._in_train)
        by_unit[touches.sum(0) > 1] = self._in_train + 1
        sides[new] = by_unit[self._units]
        self._bridges = new[sides[new] > self._in_train]
        self._units = self._units[sides[new] == ABSENT]
        return sides

    _bridges = np.arange(0)
    """New rows that are tied to more than one split."""

    def _remembered(self) -> list[Array]:
        table = self._train.table
        has_paths = table.holds("path") and table.schema["path"].role == "identifier"
        paths = [mix(table.hashes(self._train.rows, ["path"]))] if has_paths else []
        # A path that many rows have, and which does not tie them, says nothing of one of them.
        paths = [each for each in paths if (first_equal(each) == np.arange(len(each))).all()]
        return [*self._links.groups, *self._links.media, *paths]

    def _hash(self, sides: Array) -> Array:
        """Rows that are tied go by the lowest of their names."""
        free = np.flatnonzero(sides == ABSENT)
        groups = self._links.group_names
        names = [groups[at] for at in free.tolist()] if groups else None
        names = names or stable.as_bytes(self._train.table.whole_keys(self._train.rows[free]))
        if len(self._links.all) > 1:
            lowest: dict[int, bytes] = {}
            for unit, name in zip(self._units.tolist(), names, strict=True):
                lowest[unit] = min(lowest.get(unit, name), name)
            names = [lowest[unit] for unit in self._units.tolist()]
        sides[free] = sampling.sides_by_hash(names, self._sizes, self._options.seed)
        if len(free) == len(sides):
            self._refuse_skew(sides, is_exact=False)
        return sides

    def _follows_from_keys(self, sides: Array, had_samples: bool) -> bool:
        """Whether no later build needs the lock to find these sides."""
        if had_samples or len(self._links.all) > 1:
            return False
        if not self._lock.samples:
            return True
        self._units = np.arange(len(sides))
        return bool((self._hash(np.full(len(sides), ABSENT, np.int16)) == sides).all())

    def _deal(self, sides: Array) -> tuple[Array, Array]:
        """All sides, and an order of the rows."""
        train, sizes, seed = self._train, self._sizes, self._options.seed
        free, strata, listed = (
            np.flatnonzero(sides == ABSENT),
            train.strata(),
            train.listed_classes(),
        )
        is_first, count = len(free) == len(sides), len(sides)
        if is_first and not (self._links.groups or self._links.near or listed or self._has_ties):
            if (strata != UNLABELLED).any():
                chosen = sampling.split_randomly(strata, sizes, seed)
            else:
                chosen = sampling.split_unlabelled(count, sizes, seed)
            for name, members in chosen.items():
                sides[members] = self._names.index(name)
            del free
            order = np.concatenate(list(chosen.values()))
        else:
            if len(free) and (self._links.groups or self._links.near):
                fractions = {n: size if size < 1 else size / count for n, size in sizes.items()}
                sides[free] = sampling.sides_of_groups(
                    self._numbered(free), strata, sides, fractions, seed
                )
            elif len(free):
                labelled = np.flatnonzero(strata != UNLABELLED)
                classes = listed or (labelled, strata[labelled])
                sides[free] = sampling.sides_toward(
                    self._units, strata, classes, sides, sizes, seed
                )
            if is_first:
                self._refuse_skew(sides, is_exact=True)
            order = np.random.RandomState(seed).permutation(count)
        self._name_small_classes(strata, sides)
        return sides, order

    @property
    def _has_ties(self) -> bool:
        return bool((self._units[1:] <= self._units[:-1]).any())

    def _numbered(self, free: Array) -> Array:
        """The units from 0 and without gaps, in the order of their lowest names."""
        groups = self._links.group_names
        names = [groups[at] for at in free.tolist()] if groups else None
        names = names or stable.as_bytes(self._train.table.whole_keys(self._train.rows[free]))
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        lowest = np.full(self._units.max() + 1, len(numbers))
        np.minimum.at(lowest, self._units, [numbers[name] for name in names])
        return np.asarray(np.unique(lowest[self._units], return_inverse=True)[1])

    def _name_small_classes(self, strata: Array, sides: Array) -> None:
        if (names := self._train.class_names) and not (self._links.groups or self._links.near):
            sizes = np.bincount(strata + 1)[1:]
            held = np.bincount(strata[sides != self._in_train] + 1, minlength=len(sizes) + 1)[1:]
            small = np.flatnonzero((sizes > 0) & (sizes <= len(self._sizes)) & (held == 0))
            if len(small):
                shown = some([repr(names[number]) for number in small.tolist()], 50)
                self._train.warnings.append(
                    f"too few samples to stratify, so kept whole in train: {shown}"
                )

    def _refuse_skew(self, sides: Array, is_exact: bool) -> None:
        """Where copies or shared files make clusters so large that a split is far from its size."""
        sizes = np.bincount(self._units)
        own = np.bincount(units(self._links.groups, len(sides))).max()
        wanted = [sampling.count(size, len(sides)) for size in self._sizes.values()]
        wanted.append(len(sides) - sum(wanted))
        got = np.bincount(sides, minlength=len(wanted))
        is_off = any(
            not want / 2 <= has <= 2 * want for has, want in zip(got, wanted, strict=False)
        )
        if is_off and sizes.max() > own and (sizes.max() > min(wanted) * (1 if is_exact else 2)):
            largest = np.flatnonzero(self._units == sizes.argmax())
            raise KilnError(
                f"holdout cannot come near its fractions: {len(largest):,} of the {len(sides):,} "
                f"samples are tied together as copies or by a media file, such as "
                f"{self._shown(largest)}. Add data, use `dedupe`, or {_APART}."
            )

    def _by_time(self, known: Array) -> Array:
        """What an earlier release dealt holds until there are new samples."""
        assert self._options.by is not None
        sides = sampling.sides_by_time(_times(self._options.by, self._train), self._sizes)
        if (known != ABSENT).all() and (known != sides).any():
            return known
        self._lock.samples = {}
        if len(astride := _astride(self._links.all, sides, self._in_train)):
            raise KilnError(
                f"holdout.by: {self._shown(astride)} are copies or share a media file, and their "
                f"dates would put them in different splits. Use `dedupe`, or {_APART}."
            )
        return sides

    def _record(self, sides: Array, known: Array, order: Array | None) -> None:
        """New samples go to random places among the others, so that a split stays shuffled."""
        lock, order = self._lock, np.arange(len(sides)) if order is None else order
        new = order if (known == ABSENT).all() else order[known[order] == ABSENT]
        remembered = self._remembered()
        for side, name in enumerate(self._names[:-1]):
            added = self._ids[new[sides[new] == side]]
            if len(old := lock.samples.get(name, added[:0])):
                draw = np.random.RandomState([self._options.seed, len(old)])
                added = np.insert(old, np.sort(draw.randint(0, len(old) + 1, len(added))), added)
            lock.samples[name] = added
        for side, name in enumerate(self._names[:-1] if remembered else ()):
            gone = lock.groups.get(name, self._ids[:0])
            gone = gone[~np.isin(gone, np.concatenate(remembered))]
            lock.groups[name] = np.unique(
                np.concatenate([gone, *(e[sides == side] for e in remembered)])
            )

    def _in_order(self, sides: Array, is_first: bool, order: Array | None) -> sampling.Splits:
        names = self._names[:-1]
        if order is not None and not is_first:
            rows = Lookup(self._ids)
            found = {name: rows.find(self._lock.samples[name]) for name in names}
            return {name: members[members != ABSENT] for name, members in found.items()}
        if order is None:
            order = np.random.RandomState(self._options.seed).permutation(len(sides))
        ordered = sides[order]
        return {name: order[ordered == side] for side, name in enumerate(names)}

    def _refuse_empty(self, chosen: sampling.Splits, is_first: bool) -> None:
        if not (empty := [name for name, members in chosen.items() if not len(members)]):
            return
        groups = self._links.group_names
        has = f"{len(set(groups)):,} groups" if groups else f"{len(self._ids):,} samples"
        if not is_first:
            cause = f"since the samples that are left keep their splits. Add data, or {self._anew}"
        elif self._options.by:
            cause = "since equal dates stay in one split. Add data, or cut by a finer column"
        else:
            cause = f"since train has only {has} to share out. Add data, or change the fractions"
        raise KilnError(f"holdout leaves {some(empty)} empty, {cause}.")

    def _leave_out(self, sides: Array) -> None:
        train = self._train
        reason = (
            "it is a copy of samples in different splits, or shares a group or a media file with "
            "them, so it would leak in either"
        )
        bridges = dict.fromkeys(train.rows[self._bridges].tolist(), reason)
        if bridges and self._spec.on_error == "fail":
            raise refusal(self._spec.name, train.entries(bridges))
        rows = train.rows[sides > self._in_train].tolist()
        train.remove(
            dict.fromkeys(rows, "held out, and an exact copy of a sample in train") | bridges
        )

    def _shown(self, places: Array) -> str:
        names = self._train.table.names(self._train.rows[places[:3]])
        return some(names) + (f" and {len(places) - 3:,} more" if len(places) > 3 else "")


def _astride(links: list[Array], sides: Array, last: int) -> Array:
    """The rows of one link that lie on several sides, if there is any such link."""
    rows = np.flatnonzero((sides != ABSENT) & (sides <= last))
    if not links or not len(rows):
        return rows[:0]
    first = first_equal(np.concatenate([link[rows] for link in links]))
    everyone = np.tile(rows, len(links))
    apart = np.flatnonzero(sides[everyone[first]] != sides[everyone])
    return np.unique(everyone[first == first[apart[0]]]) if len(apart) else rows[:0]


def _kind(train: Origin, name: str) -> str:
    """What of a field's type reaches the keys."""
    field = train.table.schema.get(name)
    return field.dtype if field and (field.shape or field.dtype in ("float16", "float32")) else ""


def _times(column: str, train: Origin) -> Array:
    table, rows = train.table, train.rows
    if column not in table.columns:
        fields = [name for name in table.columns if not name.startswith("_")]
        raise KilnError(
            f"holdout.by: there is no field {column!r}. If it is a further column of a table, add "
            f"`keep: [{column}]`. If not, {suggest(column, fields)}"
        )
    each = (table.column(column, rows[run]) for run in runs(table.sizes(rows)))
    times = np.concatenate([_as_times(values) for values in each])
    if len(bad := np.flatnonzero(np.isnan(times))):
        (value,) = table.column(column, rows[bad[:1]])
        raise KilnError(
            f"holdout.by: {column} is no number and no date such as 2024-05-31 in "
            f"{some(table.names(rows[bad]), 5)}. The first has {str(value)!r}."
        )
    return times


def _as_times(values: Array | list[object]) -> Array:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf":
        return values.astype(np.float64)
    return np.array([_time(value) for value in values])


def _time(value: object) -> float:
    """Other ways to write a date do not sort, or are ambiguous."""
    try:
        return float(str(value))
    except ValueError:
        pass
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
