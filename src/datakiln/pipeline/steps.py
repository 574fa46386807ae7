"""Turns scanned rows into records: the source's `load`, then each step."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from datakiln.core import columns
from datakiln.core.classes import renumbered
from datakiln.core.conform import conform
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.schema import (
    Array,
    Batch,
    Field,
    Json,
    Schema,
    schema_to_json,
)
from datakiln.core.system.progress import Progress
from datakiln.core.work import ROW, Dropped, Work
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.dependencies import Dependencies
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Rows, runs
from datakiln.pipeline.step_cache import (
    REASON,
    StepCache,
    read_sketches,
    still_holds,
    write_sketches,
)

_FIRST_ROWS = 64
"""How many rows at a time show the schema of a step that has to learn it."""
_SAVED_BYTES = 64 << 20
"""Results are saved after so much input, so that a job which is killed loses little."""


def without_classes_and_sizes(schema: Schema) -> Json:
    """What stays the same when a dataset grows. Channels stay in: `load` may convert to them."""
    bare = {}
    for name, field in schema.items():
        channels = field.shape[2:] if field.kind == "image" else ()
        bare[name] = dataclasses.replace(field, class_names=None, shape=channels)
    return schema_to_json(bare)


class Steps:
    """For the rows of one of the source's splits.

    Their description has the `classes` of the lock file, the `numbers` of those of the source that
    the index does not have, and what the steps have `learnt`. It runs the steps up to the first
    that `divides`. The pieces are rows of their own, whose description has their `first_step`.
    """

    def __init__(
        self,
        recipe: ScanRecipe,
        rows: Rows,
        inputs: Json,
        threads: int,
        checked: CheckedPhotos | None,
    ) -> None:
        self._recipe, self._spec, self.rows = recipe, recipe.spec, rows
        self._inputs, self._threads, self._checked = inputs, threads, checked
        self.first: int = rows.description.get("first_step", 0)
        steps = list(self._spec.transforms.items())[self.first :]
        count = next((at + 1 for at, (_, step) in enumerate(steps) if step.divides), len(steps))
        self._steps, self.stop = steps[:count], self.first + count
        self.divides = any(step.divides for _, step in steps)
        self._caches: dict[int, StepCache] = {}
        self.dependencies = Dependencies(recipe, inputs)
        classes = rows.description["classes"]
        self.schemas = [
            {
                name: dataclasses.replace(f, class_names=tuple(classes[name]))
                if name in classes
                else f
                for name, f in rows.schema.items()
            }
        ]
        """Before the first step, and after each whose schema is known."""
        self._follow()

    def following(self, pieces: Rows) -> "Steps":
        """The steps for the pieces of these rows."""
        return Steps(self._recipe, pieces, self._inputs, self._threads, self._checked)

    @property
    def mapped(self) -> int:
        """The number of steps up to the last `map`."""
        steps = enumerate((step for _, step in self._steps), 1)
        return max((n for n, step in steps if step.learns_schema and not step.divides), default=0)

    def _follow(self) -> None:
        for name, step in self._steps[len(self.schemas) - 1 :]:
            if not step.learns_schema:
                self.schemas.append(step.output_schema(self.schemas[-1]))
            elif name in self.rows.description["learnt"]:
                order, changed = self.rows.description["learnt"][name]
                fields = self.schemas[-1] | {k: Field.from_json(f) for k, f in changed.items()}
                self.schemas.append({key: fields[key] for key in order})
            else:
                return

    def recipe(self, count: int | None = None) -> str:
        """The digest of what all rows share on their way through the first `count` steps."""
        recipe, steps = self._recipe, self._steps[:count]
        reading = {key: recipe.reading(self.rows.name)[key] for key in ("source", "options")}
        each = [
            [name, step.recipe_options(), step.version, self._inputs[name]] for name, step in steps
        ]
        versions = {name: number for name, number in recipe.versions.items() if name != "copies"}
        source = without_classes_and_sizes(self.schemas[0]), self.rows.description["numbers"]
        # A row's fingerprint has only the bytes of such an array.
        shapes = {
            name: field.shape
            for name, field in self.rows.schema.items()
            if field.shape and field.dense and self.rows.holds(name)
            if not self.rows.is_from_readers
        }
        return digest([reading, versions, source, shapes, self._spec.images_as, each])

    def fields(self, count: int | None = None) -> Json:
        """Those on which the results of the first `count` steps hang, beyond the recipe.

        Such are the fields that steps have learnt, and the classes, which a `map` may name.
        """
        learnt = self.rows.description["learnt"]
        names = [name for name, _ in self._steps[:count] if name in learnt]
        found = {f"{name}: {key}": f for name in names for key, f in learnt[name][1].items()}
        classes = {name: f for name, f in self.schemas[0].items() if f.class_names and names}
        return found | schema_to_json(classes)

    def cache_folder(self, at: int) -> Path:
        earlier = {name: Field.from_json(f) for name, f in self.fields(at).items() if ": " in name}
        name = digest([self.recipe(at + 1), without_classes_and_sizes(earlier)])[:20]
        key = self.dependencies.keys[self._steps[at][0]]
        return self._recipe.kept_folder / "steps" / f"{key[:8]}-{name}"

    def cache(self, at: int) -> StepCache:
        if at not in self._caches:
            self._caches[at] = StepCache(self.cache_folder(at), self.fields(at + 1))
        return self._caches[at]

    @property
    def cached(self) -> list[int]:
        return [at for at, (_, step) in enumerate(self._steps) if step.keeps_results]

    def save(self, use: bool = False) -> None:
        self.dependencies.save()
        for cache in self._caches.values():
            cache.save(use)

    def work(self) -> Work:
        recipe = self._recipe
        return Work(
            recipe.folders,
            recipe.config,
            self._threads,
            self._spec.images_as,
            checked=self._checked,
            takes_any_rate=self._spec.takes_any_rate,
        )

    def load(self, rows: Array, work: Work) -> Batch:
        """The source's records of these rows, with their `ROW`, less any that it rejects."""
        scanned, before = self.rows.batch(rows) | {ROW: rows}, len(work.dropped)
        numbers = self.rows.description["numbers"]
        own = {name: self.rows.schema[name] for name in numbers}
        batch = (
            scanned if self.first else self._spec.source.load(scanned, self.schemas[0] | own, work)
        )
        if ROW not in batch:
            dropped = [each.row for each in work.dropped[before:]]
            kept = columns.take(scanned, np.flatnonzero(~np.isin(rows, dropped)))
            batch = {name: kept[name] for name in kept if name.startswith("_")} | batch
        batch = conform(batch, self.schemas[0], f"the source {self._spec.source_name}")
        if columns.count(batch):
            batch |= {name: renumbered(batch[name], own[name], numbers[name]) for name in own}
        return batch

    def make(self, rows: Array, work: Work, count: int | None = None) -> Batch:
        """The records after the first `count` steps, or after all."""
        batch = self.load(rows, work)
        for at, (_, step) in enumerate(self._steps[:count]):
            if columns.count(batch):
                batch = (self._recall if step.keeps_results else self._apply)(at, batch, work)
        return batch

    def make_only(self, rows: Array, work: Work, names: Sequence[str]) -> Batch:
        """As `make`, but rows are not even loaded if the last step has kept these fields of all."""
        if len(self._steps) - 1 in self.cached:
            found = list(self.cache(len(self._steps) - 1).find(self.rows.fingerprints(rows)))
            kept = [(places, own) for places, own in found if own.keys() >= set(names)]
            if sum(len(places) for places, _ in kept) == len(rows):
                joined = columns.concat([{name: own[name] for name in names} for _, own in kept])
                order = np.argsort(np.concatenate([places for places, _ in kept]))
                return columns.take(joined, order) | {ROW: rows}
        return self.make(rows, work)

    def batches(
        self, rows: Array, count: int | None = None, only: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, list[Dropped]]]:
        """As `make`, for any number of rows. Each batch comes with the rows that it has lost."""
        sizes, unsaved = self.rows.loaded_sizes(rows, self.schemas), 0
        progress = Progress(f"preparing {self._recipe.name}", len(rows))
        try:
            for run in runs(sizes):
                work = self.work()
                some = rows[run]
                batch = self.make_only(some, work, only) if only else self.make(some, work, count)
                yield batch, work.dropped
                progress.advance(run.stop - run.start)
                if (unsaved := unsaved + sizes[run].sum()) > _SAVED_BYTES:
                    self.save()
                    unsaved = 0
        finally:
            self.save(use=True)

    def fill(self, rows: Array) -> None:
        """See that the caches have the results of these rows."""
        for at in self.cached[-1:]:
            is_new = np.ones(len(rows), bool)
            for places, _ in self.cache(at).find(self.rows.fingerprints(rows), values=False):
                is_new[places] = False
            for _ in self.batches(rows[is_new], at + 1):
                pass

    def _conformed(self, at: int, batch: Batch, maker: str) -> Batch:
        """A step that `divides` has its pieces' schema, to which it has held them itself."""
        return batch if self._steps[at][1].divides else conform(batch, self.schemas[at + 1], maker)

    def _apply(self, at: int, batch: Batch, work: Work) -> Batch:
        name, step = self._steps[at]
        self.dependencies.begin(name)
        work.after, work.changed, before = self.schemas[at + 1], set(), len(work.dropped)
        result = self._conformed(at, step.apply(batch, self.schemas[at], work), f"the step {name}")
        if step.keeps_results:
            self._keep(at, result, work, before)
        return result

    def _keep(self, at: int, result: Batch, work: Work, before: int) -> None:
        """A row that failed is not kept, and so is tried again."""
        changed = {name: result[name] for name in sorted(work.changed)}
        self.cache(at).add(self.rows.fingerprints(np.asarray(result[ROW], np.int64)), changed)
        unwanted = [each for each in work.dropped[before:] if not each.is_error]
        rows = np.array([each.row for each in unwanted], np.int64)
        self.cache(at).add(
            self.rows.fingerprints(rows), {REASON: [each.reason for each in unwanted]}
        )

    def _recall(self, at: int, batch: Batch, work: Work) -> Batch:
        """Apply a step only to the rows whose results it has not kept."""
        rows, pieces = np.asarray(batch[ROW]), []
        is_new = np.ones(len(rows), bool)
        for places, results in self.cache(at).find(self.rows.fingerprints(rows)):
            is_new[places] = False
            if REASON in results:
                work.leave_out(columns.take(batch, places), dict(enumerate(results[REASON])))
            else:
                pieces.append(columns.take(batch, places) | results)
        if is_new.all():
            return self._apply(at, batch, work)
        if is_new.any():
            pieces.append(self._apply(at, columns.take(batch, np.flatnonzero(is_new)), work))
        if not (pieces := [piece for piece in pieces if columns.count(piece)]):
            return {ROW: rows[:0]}
        joined, order = columns.concat(pieces), np.argsort(rows)
        places = order[np.searchsorted(rows, joined[ROW], sorter=order)]
        return self._conformed(at, columns.take(joined, np.argsort(places)), "the cache")

    def left_out(self, rows: Array) -> list[Dropped]:
        """Those that do not get past the last step that `selects`."""
        count = max(at + 1 for at, (_, step) in enumerate(self._steps) if step.selects)
        work, fingerprints = self.work(), self.rows.fingerprints(rows)
        unknown = np.ones(len(rows), bool)
        for at in (each for each in self.cached if each < count):
            for places, results in self.cache(at).find(fingerprints, values=False):
                if REASON in results:
                    known = zip(
                        rows[places].tolist(), results[REASON], unknown[places], strict=True
                    )
                    work.dropped += [Dropped(row, "", why, False) for row, why, new in known if new]
                unknown[places] &= REASON not in results and at + 1 < count
        rows = rows[unknown]
        for run in runs(self.rows.loaded_sizes(rows, self.schemas[: count + 1])):
            self.make(rows[run], work, count)
        self.save()
        return work.dropped

    def learn(self, rows: Array, known_classes: dict[str, list[str]]) -> None:
        """Find the schemas that only results can tell, from the first of these rows."""
        self._follow()
        while (at := len(self.schemas) - 1) < len(self._steps):
            name, before = self._steps[at][0], self.schemas[at]
            work = self.work()
            work.known_classes = {
                key.removeprefix(f"{name}: "): names
                for key, names in known_classes.items()
                if key.startswith(f"{name}: ")
            }
            for start in range(0, len(rows), _FIRST_ROWS):
                batch, after = self._first_results(at, rows[start : start + _FIRST_ROWS], work)
                if work.sketches:
                    break
                if self._spec.on_error == "fail" and work.rejected:
                    raise refusal(self._spec.name, work.rejected)
            else:
                first = work.dropped[0]
                (shown,) = self.rows.names(np.array([first.row]))
                raise KilnError(f"no input could be used. The first: {shown}: {first.reason}")
            changed = {key: field for key, field in after.items() if before.get(key) != field}
            self.rows.description["learnt"][name] = [list(after), schema_to_json(changed)]
            self._follow()
            if at in self.cached and columns.count(batch):
                self._keep(
                    at, self._conformed(at, batch, f"the step {name}"), work, len(work.dropped)
                )
                self.save(use=True)

    def _first_results(self, at: int, rows: Array, work: Work) -> tuple[Batch, Schema]:
        """Rows whose sketches are known are not made again."""
        folder, before = self.cache_folder(at), self.schemas[at]
        digits = self.rows.fingerprints(rows).tobytes().hex()
        keys = {row: digits[32 * k : 32 * k + 32] for k, row in enumerate(rows.tolist())}
        known = read_sketches(folder)
        known = (
            known.get("rows", {}) if still_holds(known.get("fields", {}), self.fields(at)) else {}
        )
        work.sketches = {row: known[key] for row, key in keys.items() if key in known}
        new = rows[[row not in work.sketches for row in keys]]
        batch: Batch = self.make(new, work, at) if len(new) else {ROW: new}
        self.save(use=True)
        if not columns.count(batch):
            batch = {key: [] for key in (ROW, *before)}
        work.changed = set()
        self.dependencies.begin(self._steps[at][0])
        batch, after = self._steps[at][1].learn(batch, before, work)
        self.dependencies.save()
        if work.sketches:
            sketches = {keys[row]: each for row, each in work.sketches.items()}
            write_sketches(folder, {"fields": self.fields(at), "rows": sketches})
        return batch, after
