"""Turns ranges of a split's rows into shards."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import itertools
import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Shard
from datakiln.core.moments import ShardMoments
from datakiln.core.schema import Array, Batch, Json, schema_to_json
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import write_file
from datakiln.formats import KEY, get_format
from datakiln.pipeline import failures, stable
from datakiln.pipeline.job import Job
from datakiln.pipeline.photo_cache import checked_photos
from datakiln.pipeline.recipes import FOLDS_OF_TRAIN, SplitRecipe
from datakiln.pipeline.records import RecordMaker
from datakiln.pipeline.rows import slices
from datakiln.pipeline.samples import Results, SampleList, pack_names, read_samples, to_npz
from datakiln.pipeline.shard_size import default_shard_size
from datakiln.pipeline.stages import open_steps
from datakiln.reader import integrity


@dataclasses.dataclass
class Written:
    shard: Shard
    path: Path
    results: Results


class SplitBuilder:
    """Makes the shards of one split in one format. Any job can make any of them."""

    def __init__(self, job: Job, recipe: SplitRecipe) -> None:
        """Call this with a share of the scan's lock, so that no other job replaces the scan."""
        assigned = recipe.scan.finished("assigned")
        self._job, self._recipe, self._spec = job, recipe, job.dataset
        self._format, self._order = get_format(recipe.format), recipe.scan.order(recipe.split)
        self.warnings, self.about = assigned["splits"][recipe.split]["warnings"], assigned["about"]
        self.recipe = recipe.complete(assigned["inputs"], assigned["locks"][-1])
        self.statistics: Json = assigned["splits"][recipe.split].get("statistics", {})
        self.relabelled: list[Json] = assigned["splits"][recipe.split]["relabelled"]
        checked = checked_photos(self._spec, recall=self._spec.looks_for_copies)
        steps = open_steps(
            recipe.scan, assigned, recipe.source_split, recipe.split, job.threads, checked
        )
        self._rows, self.records = steps.rows, RecordMaker(job, recipe, steps)
        has_folds = self._spec.folds and recipe.split == "train"
        self.folds = recipe.scan.order(FOLDS_OF_TRAIN) if has_folds else None
        """The fold of each row."""
        own_count = assigned["splits"][recipe.split].get("shards", stable.SHARDS)
        self._stable_shards: int = self._spec.shards or own_count

    @functools.cached_property
    def bounds(self) -> list[tuple[int, int]]:
        total = len(self._order)
        if self._spec.stable:
            starts = stable.shard_starts(self._rows, self._order, self._spec, self._stable_shards)
        elif self._spec.shards:
            count = min(self._spec.shards, total)
            size, larger = divmod(total, count)
            starts = [number * size + min(number, larger) for number in range(count)]
        else:
            size = self._spec.shard_size or default_shard_size(
                self._spec, self._format, self._rows, self._order, self.records.steps.schemas
            )
            starts = list(range(0, total, size))
        return list(itertools.pairwise([*starts, total]))

    @functools.cached_property
    def _published(self) -> dict[str, Written]:
        """The split's shards that a rebuild can keep, by fingerprint."""
        folder = self._recipe.folder
        manifest = None if self._job.force else integrity.read_or_none(folder)
        if manifest is None or (samples := read_samples(folder, manifest)) is None:
            return {}
        if not self.records.steps.dependencies.gave(folder, manifest, steps_only=True):
            return {}
        found, spans = {}, samples.facts["shards"]
        for fingerprint, shard in integrity.intact_shards(folder).items():
            rows = np.arange(*spans[fingerprint])
            results = Results.none_yet(len(rows))
            results.copy_from(samples.results, rows, np.arange(len(rows)))
            if not any(failures.is_raised(reason) for reason, _ in results.dropped.values()):
                found[fingerprint] = Written(shard, folder / shard.name, results)
        return found

    def shards(self, numbers: range) -> list[Written]:
        """Only those that exist nowhere yet are written."""
        folder = self._recipe.work_folder
        folder.mkdir(parents=True, exist_ok=True)
        schemas = [schema_to_json(schema) for schema in self.records.steps.schemas]
        shared = [self.records.steps.recipe(), self._recipe.format, self._format.version, schemas]
        common, spans = digest(shared), [self.bounds[number] for number in numbers]
        progress = Progress(self._recipe.lock, sum(stop - start for start, stop in spans))
        found = []
        for start, stop in spans:
            rows, keys = self._order[start:stop], None
            if self._spec.stable:
                keys = stable.keys(self._rows.whole_keys(rows))
            folds = None if self.folds is None else self.folds[start:stop]
            moments = ShardMoments(self.records.schema, folds, self._spec.folds)
            made_from = self._rows.fingerprints(rows).tobytes() + moments.grouping
            content = hashlib.sha256(made_from).hexdigest()
            fingerprint = digest([common, keys or start, content])[:32]
            path = folder / fingerprint
            with self._job.locks.hold(f"the shard {fingerprint} of {self._recipe.lock}"):
                if written := self._published.get(fingerprint) or _waiting(path):
                    progress.advance(len(rows))
                found.append(written or self._write(path, rows, start, keys, moments, progress))
        self.records.steps.dependencies.save(whole=True)
        return found

    def digest_of(self, samples: SampleList) -> str:
        """Of the split's records, whatever the format."""
        found = hashlib.sha256(digest(schema_to_json(self.records.schema)).encode())
        for some in slices(len(self._order)):
            found.update(self._rows.fingerprints(self._order[some]).tobytes())
        found.update(samples.results.kept.tobytes() + samples.results.checksums.tobytes())
        return found.hexdigest()

    def _write(
        self,
        path: Path,
        rows: Array,
        first: int,
        keys: list[str] | None,
        moments: ShardMoments,
        progress: Progress,
    ) -> Written:
        results = Results.none_yet(len(rows))

        def made() -> Iterator[Batch]:
            for batch, places in self.records.batches(rows, results):
                progress.advance(len(places))
                moments.add(batch, places)
                yield batch | {KEY: [keys[place] for place in places]} if keys else batch

        batches = made()
        path.unlink(missing_ok=True)  # it may be a link to a published shard
        try:
            with path.open("wb") as file:
                hashing: Any = _HashingWriter(file)
                if (head := next(batches, None)) is not None:
                    everything = itertools.chain([head], batches)
                    self._format.write(hashing, self.records.schema, everything, first, path.parent)
                file.flush()
                os.fsync(file.fileno())
        except Exception:
            path.unlink(missing_ok=True)
            raise
        classes, sizes = np.unique(results.labels[results.labels >= 0], return_counts=True)
        shard = Shard(
            name=path.name,
            samples=int(results.kept.sum()),
            size=hashing.size,
            sha256=hashing.sha256.hexdigest(),
            fingerprint=path.name,
            class_counts=dict(zip(classes.tolist(), sizes.tolist(), strict=True)),
            counts={n: int(each.sum()) for n, each in sorted(results.counts.items()) if each.any()},
            moments=moments.totals(),
        )
        # A failure may pass, as a network's does in the user's code. The next job tries again.
        if self._spec.on_error == "skip" or not any(error for _, error in results.dropped.values()):
            record = np.frombuffer(json.dumps(shard.to_json()).encode(), np.uint8)
            write_file(path.with_suffix(".npz"), to_npz(results.to_arrays() | {"shard": record}))
        return Written(shard, path, results)

    def samples(self, written: list[Written]) -> tuple[SampleList, list[Json], list[Json]]:
        """Given all shards: the split's list of samples, its bad rows, and those left out."""
        results, spans = Results.none_yet(len(self._order)), {}
        for each, (start, stop) in zip(written, self.bounds, strict=True):
            results.copy_from(each.results, np.arange(stop - start), np.arange(start, stop))
            spans[each.shard.fingerprint] = [start, stop]
        records, order = self.records, self._order
        names = pack_names(self._rows.short_names(order[some]) for some in slices(len(order)))
        facts = {
            "recipe": records.steps.recipe(),
            "learnt": records.steps.fields(),
            "shards": spans,
            **({stable.COUNT: self._stable_shards} if self._spec.stable else {}),
        }
        fingerprints = np.concatenate(
            [records.fingerprints(order[some]) for some in slices(len(order))]
        )
        samples = SampleList(results, names, self._rows.keys(order), fingerprints, facts)
        bad: list[Json] = []
        unwanted: list[Json] = []
        dropped = sorted(results.dropped)
        for row, name in zip(dropped, self._rows.names(order[dropped]), strict=True):
            reason, is_error = results.dropped[row]
            (bad if is_error else unwanted).append({"input": name, "reason": reason})
        return samples, bad, unwanted


def write_shards(job: Job, path: str, split: Json, part: int, parts: int) -> None:
    """Write one of several ranges of a split's shards."""
    recipe = SplitRecipe.from_json(job.dataset, job.folders, split)
    with contextlib.ExitStack() as locks:
        for lock in (recipe.scan.lock, recipe.scan.cache_lock, recipe.lock):
            locks.enter_context(job.locks.hold(lock, shared=True))
        builder = SplitBuilder(job, recipe)
        total = len(builder.bounds)
        builder.shards(range(total * part // parts, total * (part + 1) // parts))
        write_file(Path(path), digest(builder.recipe).encode())


def _waiting(path: Path) -> Written | None:
    """A shard that an earlier job finished."""
    try:
        with np.load(path.with_suffix(".npz")) as arrays:
            shard = Shard.from_json(json.loads(arrays["shard"].tobytes()))
            written = Written(shard, path, Results.from_arrays(arrays))
        return written if path.stat().st_size == shard.size else None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None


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
