"""The records of one split. Each is made once: a rebuild reads back those that it has."""

import contextlib
import functools
import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xxhash

from datakiln.core import columns
from datakiln.core.conform import conform
from datakiln.core.errors import KilnError
from datakiln.core.hashes import mix
from datakiln.core.schema import LABEL, Array, Batch, class_names_of
from datakiln.core.work import COUNT, ROW
from datakiln.formats import get_format
from datakiln.pipeline.job import Job
from datakiln.pipeline.recipes import SplitRecipe
from datakiln.pipeline.reuse import PreviousBuild, previous_builds
from datakiln.pipeline.rows import runs
from datakiln.pipeline.samples import Results
from datakiln.pipeline.steps import Steps


class RecordMaker:
    def __init__(self, job: Job, recipe: SplitRecipe, steps: Steps) -> None:
        self._job, self._recipe, self._spec = job, recipe, job.dataset
        self.steps, self.rows, self.schema = steps, steps.rows, steps.schemas[-1]
        self._reads_back = self._spec.is_worth_reading_back
        # Unless the user's code can see them, a new name or label is no reason to load a sample.
        sees_all = any(step.acts_on is None for step in self._spec.transforms.values())
        self._listed = [] if sees_all else listed_fields(steps)
        self._made = [name for name in self.schema if name not in self._listed]

    @functools.cached_property
    def _earlier(self) -> list[PreviousBuild]:
        if self._job.force or not self._reads_back:
            return []
        folder, split_id = self._recipe.dataset_folder, self._recipe.split_id
        return list(previous_builds(folder, split_id, self.steps))

    def fingerprints(self, rows: Array) -> Array:
        """By which a rebuild finds records to read back."""
        return (
            self.rows.fingerprints(rows, self._listed) if self._reads_back else np.zeros(0, "S16")
        )

    def batches(self, rows: Array, results: Results) -> Iterator[tuple[Batch, Array]]:
        """The records of these rows, and their places among them. Fills in `results` as it goes."""
        places, sizes = np.arange(len(rows)), self.rows.loaded_sizes(rows, self.steps.schemas)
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
                    batch, found = columns.take(batch, np.argsort(found)), np.sort(found)
                yield batch, found
        self.steps.save()

    def _record_sizes(self, rows: Array, loaded: Array) -> Array:
        """Where the schema tells, the memory that a finished record takes. Else that of its row."""
        if not all(self.schema[name].dense for name in self._made):
            return loaded
        return self.rows.sizes(rows) + sum(field.nbytes for field in self.schema.values())

    def _make(self, rows: Array, places: Array, results: Results) -> tuple[Batch, Array]:
        """Put into `results` what became of the `rows` at these `places`."""
        if self._spec.loads_nothing:
            batch, kept = self._as_scanned(rows), places
        else:
            work, order = self.steps.work(), np.argsort(rows)
            batch = self.steps.make(rows, work)
            kept, lost = (
                places[order[np.searchsorted(rows, np.asarray(some, np.int64), sorter=order)]]
                for some in (batch[ROW], [each.row for each in work.dropped])
            )
            for place, each in zip(lost.tolist(), work.dropped, strict=True):
                results.dropped[place] = each.reason, each.is_error
            if len(kept) + len(lost) != len(rows):
                raise KilnError(
                    "a source or a step lost rows without `work.reject` or `leave_out`."
                )
        if not len(kept):
            return {}, kept
        results.kept[kept] = True
        for name in batch:
            if name.startswith(COUNT):
                results.count(name.removeprefix(COUNT))[kept] = batch[name]
        if self._reads_back or self._recipe.scan.recorded.keys() - {"source"}:
            results.checksums[kept] = checksums(batch, self._made)
        return self._labelled(batch, kept, results), kept

    def _as_scanned(self, rows: Array) -> Batch:
        """Texts go from a part to a format that takes Arrow's without becoming Python's."""
        if self.rows.description["numbers"]:
            return self.steps.load(rows, self.steps.work())
        names = [name for name in self.rows.columns if name in self.schema]
        batch = self.rows.batch(rows, names, texts=not get_format(self._recipe.format).takes_arrow)
        in_arrow = {name for name in batch if not isinstance(batch[name], list | np.ndarray)}
        others = {name: field for name, field in self.schema.items() if name not in in_arrow}
        return conform(batch or {ROW: rows}, others, f"the source {self._spec.source_name}")

    def _labelled(self, batch: Batch, places: Array, results: Results) -> Batch:
        if class_names_of(self.schema):
            results.labels[places] = batch[LABEL]
        return {name: batch[name] for name in self.schema}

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

    def _read_back(self, earlier: PreviousBuild, theirs: Array, rows: Array) -> Batch | None:
        """None if the shards are damaged or have gone: the samples are then made again."""
        with contextlib.suppress(Exception):  # damage shows as any error of a format's library
            batch = earlier.read(theirs, self._made) | self.rows.batch(rows, self._listed)
            batch = conform(batch, self.schema, "an earlier build")
            if (checksums(batch, self._made) == earlier.results.checksums[theirs]).all():
                return batch
        return None


def listed_fields(steps: Steps) -> list[str]:
    """A class and a name, which rows hold as their records do. See `Source`."""
    rows = steps.rows
    is_name = rows.holds("path") and rows.schema["path"].role == "identifier"
    is_class = rows.labelled and class_names_of(rows.schema) is not None
    return [name for name, is_listed in ((LABEL, is_class), ("path", is_name)) if is_listed]


def checksums(batch: Batch, names: Sequence[str]) -> Array:
    """Of each record's values in these fields, in the very form in which they are written."""
    count = columns.count(batch)
    found = np.zeros(count, np.uint64)
    for name in names:
        column = batch[name]
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            rows = np.ascontiguousarray(column).reshape(count, -1).view(np.uint8)
            if rows.shape[1] in (1, 2, 4, 8):
                own = rows.view(f"<u{rows.shape[1]}")[:, 0]
            else:
                own = np.fromiter(
                    (xxhash.xxh3_64_intdigest(r.data) for r in rows), np.uint64, count
                )
        elif set(map(type, column)) == {str} and all(map(str.isascii, column)):
            own = np.fromiter(map(zlib.crc32, map(str.encode, column)), np.uint64, count)
        else:
            own = np.fromiter(map(_checksum, column, itertools.repeat(0)), np.uint64, count)
        found = mix(found + own)
    return found.astype(np.uint32)


def _checksum(value: Any, before: int) -> int:
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="surrogatepass"), before)
    if isinstance(value, bytes):
        return zlib.crc32(value, before)
    if isinstance(value, list):
        for item in value:
            before = _checksum(item, before + 1)
        return before
    return zlib.crc32(np.asarray(value).tobytes(), before)
