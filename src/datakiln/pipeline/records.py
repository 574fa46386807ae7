"""The records of one split. Each is made once: a rebuild reads back those that it has."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from datakiln.core import columns
from datakiln.core.conform import conform
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.schema import LABEL, Array, Batch, Json, class_names_of, schema_from_json
from datakiln.core.system.store import remove_tree, write_file
from datakiln.core.work import COUNT, ROW, Work
from datakiln.pipeline import loading
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.job import Job
from datakiln.pipeline.matching import checked_photos
from datakiln.pipeline.recipes import SplitRecipe
from datakiln.pipeline.reuse import Earlier, earlier_builds, known_sketches
from datakiln.pipeline.rows import (
    listed_fields,
    loaded_sizes,
    names_of,
    row_fingerprints,
    runs,
    stored_sizes,
)
from datakiln.pipeline.samples import Results, to_npz
from datakiln.pipeline.spool import Spool, SpoolWriter

_FIRST_ROWS = 64
"""How many rows at a time show the schema of a step that has to learn it."""


class _FirstRows(NamedTuple):
    fields: Json
    sketches: Json
    """By each row's fingerprint, and then by step."""
    took_over: bool
    """Whether some of the sketches are an earlier build's."""
    rows: Array
    """Those that had to be made, into `batch`."""
    batch: Batch
    work: Work


class RecordMaker:
    def __init__(self, job: Job, recipe: SplitRecipe, scanned: Json, step_inputs: Json) -> None:
        self._job, self._recipe, self._spec = job, recipe, job.dataset
        self.spool = Spool(recipe.scan.folder / scanned["folder"], scanned["spool"])
        self._source_schema = schema_from_json(scanned["schema"])
        self._checked = checked_photos(self._spec, recall=self._spec.looks_for_copies)
        self.reuses = not loading.loads_nothing(self._spec)
        # Unless the user's code can see them, a new name or label is no reason to load a sample.
        sees_all = any(step.acts_on is None for step in self._spec.transforms.values())
        self._listed = [] if sees_all else listed_fields(self.spool, self._source_schema)
        versions = {k: v for k, v in recipe.versions.items() if k != f"format {recipe.format}"}
        bare = loading.without_classes_and_sizes(self._source_schema)
        shaping = [recipe.options[key] for key in ("source", "options", "steps")]
        learns = any(step.learns_schema for step in self._spec.transforms.values())
        self.recipe = digest([shaping, versions, step_inputs, bare])
        """Of all that the samples share, whatever their split and format."""
        self.learnt = self._learn() if learns else {}
        """The `fields` that steps changed, the first rows' `sketches`, the source's `classes`."""
        fields = self.learnt.get("fields", {})
        self.schemas = loading.schemas_of(self._spec, self._source_schema, fields)
        self.schema = self.schemas[-1]

    @functools.cached_property
    def _earlier(self) -> list[Earlier]:
        if self._job.force or not self.reuses:
            return []
        return list(earlier_builds(self._recipe.dataset_folder, self._recipe.place, self.recipe))

    @functools.cached_property
    def _fingerprints(self) -> Array:
        """Of each scanned row. Empty until it is asked for."""
        return np.zeros(self.spool.rows, "S16")

    def fingerprints(self, rows: Array) -> Array:
        if not self.reuses:
            return np.zeros(0, "S16")
        new = rows[self._fingerprints[rows] == b""]
        self._fingerprints[new] = row_fingerprints(self.spool, new, self._listed)
        return np.asarray(self._fingerprints[rows])

    def batches(self, rows: Array, results: Results) -> Iterator[tuple[Batch, Array]]:
        """The records of these rows, and their places among them. Fills in `results` as it goes."""
        places, sizes = np.arange(len(rows)), loaded_sizes(self.spool, rows, self.schemas)
        # A batch that is read back visits many shards, so it should be as large as it may be.
        for run in runs(self._record_sizes(rows, sizes) if self._earlier else sizes):
            parts, missing = self._take_over(rows, places[run], results)
            for some in runs(sizes[missing]):
                parts.append(self._make(rows[missing[some]], missing[some], results))
            parts = [(batch, found) for batch, found in parts if len(found)]
            if parts:
                found = np.concatenate([each for _, each in parts])
                batch = columns.concat([each for each, _ in parts])
                if (np.diff(found) < 0).any():
                    batch = columns.take(batch, np.argsort(found))
                yield batch, np.sort(found)

    def _record_sizes(self, rows: Array, loaded: Array) -> Array:
        """Where the schema tells, the memory that a finished record takes. Else that of its row."""
        if not all(self.schema[name].dense for name in self._made):
            return loaded
        return stored_sizes(self.spool, rows) + sum(f.nbytes for f in self.schema.values())

    def _make(self, rows: Array, places: Array, results: Results) -> tuple[Batch, Array]:
        work = self._work()
        batch = loading.load(self._spec, self.spool, rows, self._source_schema, work)
        batch = loading.apply_steps(self._spec, batch, self.schemas, work)
        return self._record(batch, work, rows, places, results)

    def _work(self) -> Work:
        job, config = self._job, self._recipe.scan.config
        return Work(job.folders, config, job.threads, self._spec.images_as, checked=self._checked)

    def _record(
        self, batch: Batch, work: Work, rows: Array, places: Array, results: Results
    ) -> tuple[Batch, Array]:
        """Put into `results` what became of the `rows` at these `places`."""
        place_of = dict(zip(rows.tolist(), places.tolist(), strict=True))
        results.dropped |= {
            place_of[each.row]: (each.reason, each.is_error) for each in work.dropped
        }
        kept = np.array([place_of[row] for row in np.asarray(batch[ROW]).tolist()], np.int64)
        if len(kept) + len(work.dropped) != len(rows):
            raise KilnError("a source or a step lost rows without `work.reject` or `leave_out`.")
        if not len(kept):
            return {}, kept
        results.kept[kept] = True
        for name in batch:
            if name.startswith(COUNT):
                results.count(name.removeprefix(COUNT))[kept] = batch[name]
        if self.reuses:
            results.checksums[kept] = loading.checksums(batch, self._made)
        return self._labelled(batch, kept, results), kept

    def _labelled(self, batch: Batch, places: Array, results: Results) -> Batch:
        if class_names_of(self.schema):
            results.labels[places] = batch[LABEL]
        return {name: batch[name] for name in self.schema}

    @property
    def _made(self) -> list[str]:
        return [name for name in self.schema if name not in self._listed]

    def _take_over(
        self, rows: Array, places: Array, results: Results
    ) -> tuple[list[tuple[Batch, Array]], Array]:
        """The records that earlier builds have, and the places of the rows that they lack."""
        parts: list[tuple[Batch, Array]] = []
        if not self._earlier:
            return parts, places
        fingerprints = self.fingerprints(rows[places])
        for earlier in self._earlier:
            found, theirs = earlier.find(fingerprints)
            kept = earlier.results.kept[theirs]
            ours = places[found[kept]]
            if len(ours):
                batch = self._read_back(earlier, theirs[kept], rows[ours])
                if batch is None:
                    continue
            results.copy_from(earlier.results, theirs, places[found])
            if len(ours):
                parts.append((self._labelled(batch or {}, ours, results), ours))
            places, fingerprints = np.delete(places, found), np.delete(fingerprints, found)
        return parts, places

    def _read_back(self, earlier: Earlier, theirs: Array, rows: Array) -> Batch | None:
        """None if the shards are damaged or have gone: the samples are then made again."""
        with contextlib.suppress(Exception):  # damage shows as any error of a format's library
            batch = earlier.read(theirs, self._made)
            batch |= {name: self.spool.column(name, rows) for name in self._listed}
            batch = conform(batch, self.schema, "an earlier build")
            if (loading.checksums(batch, self._made) == earlier.results.checksums[theirs]).all():
                return batch
        return None

    def _learn(self) -> Json:
        """Make the first rows, once for all splits and formats, and keep them for their shards."""
        classes = {name: list(f.class_names or ()) for name, f in self._source_schema.items()}
        steps = list(self._spec.transforms.values())
        drops_later = any(step.learns_schema for step in steps[:-1])
        self._earlier = [each.under(classes, drops_later) for each in self._earlier]
        folder = self._recipe.scan.folder / f"first-rows-{digest([self.recipe, classes])[:20]}"
        with self._job.locks.hold(f"the first rows of {self._recipe.scan.lock}", quiet=True):
            if not (folder / "learnt.json").exists():
                remove_tree(folder)
                self._make_first_rows(SpoolWriter(folder), classes)
        learnt, description = json.loads((folder / "learnt.json").read_bytes())
        made = Spool(folder, description)
        with np.load(folder / "results.npz") as arrays:
            fingerprints, results = arrays["fingerprints"], Results.from_arrays(arrays)
        self._earlier = [e for e in self._earlier if e.learnt["fields"] == learnt["fields"]]
        self._earlier.append(Earlier(fingerprints, results, learnt, lambda at, _: made.batch(at)))
        return dict(learnt)

    def _make_first_rows(self, writer: SpoolWriter, classes: Json) -> None:
        first = self._first_rows(known_sketches(self._earlier))
        is_chain = len(first.fields) > 1
        if is_chain and first.took_over and first.fields != self._earlier[0].learnt["fields"]:
            first = self._first_rows({})  # the later steps' sketches are of other input
        self.schema = loading.schemas_of(self._spec, self._source_schema, first.fields)[-1]
        rows = first.rows
        results = Results.none_yet(len(rows))
        batch, kept = self._record(first.batch, first.work, rows, np.arange(len(rows)), results)
        if len(kept):
            writer.add(batch)
        arrays = results.to_arrays() | {"fingerprints": self.fingerprints(rows)}
        write_file(writer.folder / "results.npz", to_npz(arrays))
        learnt = {"fields": first.fields, "sketches": first.sketches, "classes": classes}
        write_file(writer.folder / "learnt.json", json.dumps([learnt, writer.close()]).encode())

    def _first_rows(self, known: Json) -> _FirstRows:
        """Go on until some rows have reached each step. Rows with `known` sketches are not made."""
        spec, schema = self._spec, self._source_schema
        steps = [name for name, step in spec.transforms.items() if step.learns_schema]
        usable = np.sort(np.concatenate(self._recipe.scan.orders_from(self._recipe.origin)))
        work, made = self._work(), []
        seen: Json = {}
        for start in range(0, len(usable), _FIRST_ROWS):
            rows = usable[start : start + _FIRST_ROWS]
            keys = dict(zip(rows.tolist(), map(bytes.hex, self.fingerprints(rows)), strict=True))
            sketches = {row: known.get(key, {}) for row, key in keys.items()}
            new = rows[[key not in known for key in keys.values()]]
            batch: Batch = {ROW: new}
            if len(new):
                batch = loading.load(spec, self.spool, new, schema, work)
            batch, fields = loading.learn_steps(spec, batch, schema, work, sketches)
            made.append(new)
            seen |= {key: sketches[row] for row, key in keys.items()}
            if all(name in fields for name in steps):
                fields = json.loads(json.dumps(fields))
                took_over = not known.keys().isdisjoint(seen)
                return _FirstRows(fields, seen, took_over, np.concatenate(made), batch, work)
            if spec.on_error == "fail" and work.rejected:
                raise refusal(spec.name, work.rejected)
        if known:
            return self._first_rows({})
        first = work.dropped[0]
        (name,) = names_of(self.spool, self._recipe.origin, np.array([first.row]))
        raise KilnError(f"no input could be used. The first: {name}: {first.reason}")
