"""The second step: turn ranges of a split's rows into shards."""

import dataclasses
import hashlib
import io
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.conform import conform
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Shard
from datakiln.core.schema import (
    Array,
    Batch,
    Json,
    class_names_of,
    schema_from_json,
    schema_to_json,
)
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import write_file
from datakiln.core.work import COUNT, Work
from datakiln.formats import get_format
from datakiln.pipeline.job import Job
from datakiln.pipeline.recipes import SplitRecipe
from datakiln.pipeline.rows import digest_rows, runs, stored_sizes
from datakiln.pipeline.scanning import read_scan, refusal
from datakiln.pipeline.spool import Spool
from datakiln.reading.integrity import intact_shards

_SHARD_BYTES = 256 << 20
"""Caps the default number of samples in a shard, where the schema gives their size."""


class SplitBuilder:
    """Makes the shards of one split in one format. Any job can make any of them."""

    def __init__(self, job: Job, recipe: SplitRecipe, scanned: Json) -> None:
        self._job, self._recipe, self._spec = job, recipe, job.dataset
        self._format = get_format(recipe.format)
        self.scanned, self.about = scanned["splits"][recipe.split], scanned["about"]
        self._spool = Spool(recipe.scan.folder / self.scanned["folder"], self.scanned["spool"])
        self._order = np.fromfile(recipe.scan.folder / self.scanned["order"], "<i8")
        self._schemas = [schema_from_json(self.scanned["schema"])]
        for transform in self._spec.transforms.values():
            self._schemas.append(transform.output_schema(self._schemas[-1]))
        self.schema = self._schemas[-1]
        fetched = {name: recipe.scan.input_files(name).summary for name in self._spec.transforms}
        self.recipe = recipe.complete({"source": scanned["inputs"], **fetched})
        shaping = {key: self.recipe[key] for key in ("options", "steps", "format", "versions")}
        self._shared = digest([shaping, fetched, [schema_to_json(each) for each in self._schemas]])
        self.bounds = self._shard_bounds()
        self._published = {} if job.force else intact_shards(recipe.folder)

    def _shard_bounds(self) -> list[tuple[int, int]]:
        total = len(self._order)
        if self._spec.shards:
            count = min(self._spec.shards, total)
            size, larger = divmod(total, count)
            starts = [number * size + min(number, larger) for number in range(count)]
        else:
            starts = list(range(0, total, self._spec.shard_size or self._default_shard_size()))
        return list(itertools.pairwise([*starts, total]))

    def _default_shard_size(self) -> int:
        usual = self._format.shard_samples or self._spec.source.shard_samples
        compact = self._format.keeps_encodings
        row = sum(f.nbytes for f in self.schema.values() if not (f.encoding and compact))
        return max(1, min(usual, _SHARD_BYTES // max(row, 1)))

    def shards(self, numbers: range) -> list[tuple[Shard, Path]]:
        """These shards and their files. Only those that exist nowhere yet are written."""
        folder = self._recipe.work_folder
        folder.mkdir(parents=True, exist_ok=True)
        spans = [self.bounds[number] for number in numbers]
        label = f"{self._recipe.place} as {self._recipe.format}"
        progress = Progress(label, sum(stop - start for start, stop in spans))
        found = []
        for start, stop in spans:
            rows = self._order[start:stop]
            fingerprint = digest([self._shared, start, digest_rows(self._spool, rows)])[:32]
            if fingerprint in self._published:
                shard = self._published[fingerprint]
                found.append((shard, self._recipe.folder / shard.name))
                progress.advance(len(rows))
                continue
            with self._job.locks.hold(f"the shard {fingerprint} of {label}"):
                path = folder / fingerprint
                found.append((_waiting(path) or self._write(path, rows, start, progress), path))
        return found

    def _write(self, path: Path, rows: Array, first: int, progress: Progress) -> Shard:
        spec = self._spec
        work = Work(
            self._job.folders,
            self._recipe.scan.config,
            self._job.threads,
            spec.images_as,
        )
        tally = _Tally(len(class_names_of(self.schema) or ()))
        counted = map(tally.add, self._batches(rows, work, progress))
        batches: Iterator[Batch] = ({name: b[name] for name in self.schema} for b in counted)
        path.unlink(missing_ok=True)  # it may be a link to a published shard
        try:
            with path.open("wb") as file:
                hashing = _HashingWriter(file)
                if (head := next(batches, None)) is not None:
                    stream: Any = hashing
                    batches = itertools.chain([head], batches)
                    self._format.write(stream, self.schema, batches, first, path.parent)
                file.flush()
                os.fsync(file.fileno())
        except Exception:
            path.unlink(missing_ok=True)
            raise
        shard = Shard(
            name=path.name,
            samples=tally.samples,
            size=hashing.size,
            sha256=hashing.sha256.hexdigest(),
            fingerprint=path.name,
            class_counts=tally.classes.tolist(),
            counts={name: int(count) for name, count in sorted(tally.counts.items())},
            rejected=work.rejected,
        )
        write_file(path.with_suffix(".json"), json.dumps(dataclasses.asdict(shard)).encode())
        return shard

    def _batches(self, rows: Array, work: Work, progress: Progress) -> Iterator[Batch]:
        decoded = max(sum(field.nbytes for field in each.values()) for each in self._schemas)
        weights = np.maximum(stored_sizes(self._spool, rows), decoded)
        if "_bytes" in self._spool.names:
            weights = weights + self._spool.column("_bytes", rows)
        steps = self._spec.transforms
        for run in runs(weights):
            batch = self._spec.source.load(self._spool.batch(rows[run]), self._schemas[0], work)
            batch = conform(batch, self._schemas[0], f"the source {self._spec.source_name}")
            schemas = itertools.pairwise(self._schemas)
            for (name, step), (before, after) in zip(steps.items(), schemas, strict=True):
                if columns.count(batch):
                    work.after = after
                    batch = conform(step.apply(batch, before, work), after, f"the step {name}")
            progress.advance(len(rows[run]))
            if columns.count(batch):
                yield batch

    def refuse_bad_inputs(self, shards: list[Shard]) -> None:
        rejected = [entry for shard in shards for entry in shard.rejected]
        if rejected and self._spec.on_error == "fail":
            raise refusal(rejected)


def builder_of(job: Job, recipe: SplitRecipe) -> SplitBuilder:
    """Call this with a share of the scan's lock, so that no other job replaces the scan."""
    scanned = read_scan(recipe.scan)
    if scanned is None:
        raise KilnError("its scan has gone, or datakiln changed during the run. Run it again.")
    return SplitBuilder(job, recipe, scanned)


def write_shards(job: Job, path: str, split: Json, part: int, parts: int) -> None:
    """Write one of several ranges of a split's shards."""
    recipe = SplitRecipe.from_json(job.dataset, job.folders, split)
    with job.locks.hold(recipe.scan.lock, shared=True), job.locks.hold(recipe.lock, shared=True):
        builder = builder_of(job, recipe)
        total = len(builder.bounds)
        builder.shards(range(total * part // parts, total * (part + 1) // parts))
        write_file(Path(path), digest(builder.recipe).encode())


def _waiting(path: Path) -> Shard | None:
    """A shard that an earlier job finished."""
    try:
        shard = Shard(**json.loads(path.with_suffix(".json").read_bytes()))
        return shard if path.stat().st_size == shard.size else None
    except (OSError, ValueError):
        return None


class _Tally:
    def __init__(self, classes: int) -> None:
        self.samples, self.classes = 0, np.zeros(classes, np.int64)
        self.counts: Counter[str] = Counter()

    def add(self, batch: Batch) -> Batch:
        self.samples += columns.count(batch)
        for name in batch:
            if name.startswith(COUNT):
                self.counts[name.removeprefix(COUNT)] += int(np.sum(batch[name]))
        if len(self.classes):
            labels = np.asarray(batch["label"], np.int64)
            self.classes += np.bincount(labels[labels >= 0], minlength=len(self.classes))
        return batch


class _HashingWriter(io.RawIOBase):
    """Hashes a file as it is written, which saves reading it back."""

    def __init__(self, file: io.BufferedWriter) -> None:
        self._file, self.sha256, self.size = file, hashlib.sha256(), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        self.sha256.update(data)
        written = self._file.write(data)
        self.size += written
        return written
