"""The first stage: a source's files become parts, and the parts become its splits' rows."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import arrow, columns
from datakiln.core.errors import KilnError
from datakiln.core.parts import Part, PartWriter
from datakiln.core.schema import (
    LABEL,
    UNLABELLED,
    Array,
    Batch,
    Json,
    Schema,
    class_names_of,
    schema_to_json,
)
from datakiln.core.system.inputs import InputFiles
from datakiln.core.system.progress import Progress
from datakiln.pipeline.index import index_of, key_columns
from datakiln.pipeline.job import Job
from datakiln.pipeline.part_cache import PartCache
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Rows


def scan_part(
    job: Job, config: str | None, source_splits: list[str], files: dict[str, str]
) -> None:
    """Hash and parse some of a source's files, so that its scan finds that done."""
    recipe = ScanRecipe(job.dataset, job.folders, config, tuple(source_splits))
    inputs = InputFiles(files, recipe.cache("inputs"), job.threads, is_share=True)
    readable = {name: path for name, path in files.items() if inputs.digests[name]}
    with job.locks.hold(recipe.cache_lock, shared=True):
        cache = PartCache(recipe.parts_folder, inputs, checks=True, renews=job.force)
        job.dataset.source.scan_files(
            Scanner(recipe, job.threads, inputs.digests, cache, True), readable
        )


class Scanner:
    """Implements `sources.base.Scan`."""

    def __init__(
        self,
        recipe: ScanRecipe,
        threads: int,
        digests: Mapping[str, str],
        cache: PartCache,
        ahead: bool = False,
    ) -> None:
        """`ahead` is for `Source.scan_files`."""
        spec = recipe.spec
        self.folders, self.config, self.splits = recipe.folders, recipe.config, recipe.source_splits
        self.threads, self.digests, self.images_as = threads, digests, spec.images_as
        self.takes_any_rate = spec.takes_any_rate
        self.group_by = spec.holdout.group_by if spec.holdout else None
        self.parse, self._cache, self._ahead = cache.parse, cache, ahead
        self.collected = {
            split: Collector(recipe.folder / str(number), split, cache)
            for number, split in enumerate(self.splits)
        }
        self.rejected: dict[str, list[Json]] = defaultdict(list)
        self.warnings: list[str] = []
        self.about: Json = {}
        self._progress = Progress(f"scanning {recipe.name}")

    def add(self, split: str, rows: Batch) -> None:
        self.collected[split].add(rows)
        self._progress.advance(columns.count(rows))

    def add_part(
        self,
        split: str,
        part: Part,
        where: str,
        columns: Mapping[str, Array] | None = None,
        keep: Array | None = None,
    ) -> None:
        self.collected[split].add_part(part, where, columns or {}, keep)
        self._progress.advance(part.rows)

    def declare(self, split: str, schema: Schema) -> None:
        self.collected[split].schema = schema

    def relabel(self, split: str, new_labels: Array) -> None:
        self.collected[split].relabel(new_labels)

    def reject(self, split: str, name: str, reason: str) -> None:
        self.rejected[split].append({"input": name, "reason": reason})

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def describe(self, **facts: Any) -> None:
        self.about |= facts

    def remember(
        self, keys: Sequence[str], compute: Callable[[list[str]], Sequence[Any]]
    ) -> list[Any]:
        return self._cache.remember(keys, compute, self._ahead)


class Collector:
    """Gathers the parts of one of the source's splits."""

    def __init__(self, folder: Path, name: str, cache: PartCache | None) -> None:
        self._folder, self._name, self._cache = folder, name, cache
        self.schema: Schema = {}
        self._writer: PartWriter | None = None
        self._parts: list[Json] = []
        self._left_out = [np.arange(0)]
        self._count = 0
        self._relabelled: list[tuple[int, Array]] = []

    def add(self, rows: Batch) -> None:
        self._writer = self._writer or PartWriter(self._folder, segment_bytes=16 << 20)
        self._writer.add(rows)
        self._count += columns.count(rows)

    def add_part(
        self, part: Part, where: str, added: Mapping[str, Array], keep: Array | None
    ) -> None:
        self._finish_part()
        self._folder.mkdir(parents=True, exist_ok=True)
        places = {}
        with (self._folder / "added").open("ab") if added else contextlib.nullcontext() as file:
            for name, values in added.items():
                assert file and len(values) == part.rows, f"{name} does not line up with the part"
                places[name] = [values.dtype.str, values.shape, file.tell()]
                file.write(values.tobytes() + bytes(8 - values.nbytes % 8))
        if keep is not None:
            self._left_out.append(self._count + np.flatnonzero(~keep))
        self._append(part, where, places)
        self._count += part.rows

    def _finish_part(self) -> None:
        if self._writer:
            self._append(self._writer.finish(str(len(self._parts))), None, {})
            self._writer = None

    def _append(self, part: Part, where: str | None, added: Json) -> None:
        file = os.path.relpath(os.path.realpath(part.path), os.path.realpath(self._folder))
        self._parts.append(
            {"file": file, "rows": part.segment_rows, "where": where, "added": added}
        )

    def relabel(self, new_labels: Array) -> None:
        # The last entry lets -1 index to itself.
        self._relabelled.append((self._count, np.append(new_labels, UNLABELLED).astype(np.int64)))

    @property
    def usable(self) -> Array:
        rows, left_out = np.arange(self._count), np.concatenate(self._left_out)
        return np.delete(rows, left_out) if len(left_out) else rows

    def finish(self, numbers: Array | None) -> Rows:
        """Write the index. `numbers` are those that the lock file gives the source's classes."""
        self._finish_part()
        if not self.schema:
            raise KilnError(f"the source declares no fields for {self._name}.")
        if numbers is not None:
            self.relabel(numbers)
        description = {
            "name": self._name,
            "schema": schema_to_json(self.schema),
            "parts": self._parts,
        }
        rows = Rows(self._folder, description)
        description |= self._describe_columns(rows)
        with rows.index_file.open("wb") as file:
            for entries in self._entries(rows):
                file.write(entries.data)
            file.flush()
            os.fsync(file.fileno())
        if (self._folder / "added").exists():
            with (self._folder / "added").open("ab") as added:
                os.fsync(added.fileno())
        return rows

    def _describe_columns(self, rows: Rows) -> Json:
        stored: dict[str, Any] = {}
        is_typed = False
        for at, _, segment in rows.segments():
            typed = self._parts[at]["where"] is not None
            wanted = (
                f for f in segment.schema if not typed or f.name in self.schema or f.name[0] == "_"
            )
            stored |= {field.name: field for field in wanted}
            is_typed |= typed
        names = [*stored, *(name for name in self.schema if is_typed and name not in stored)]
        held = [
            name
            for name, field in self.schema.items()
            if name in names
            if field.dtype == "str" or name not in stored or not arrow.is_text(stored[name])
        ]
        is_class = class_names_of(self.schema) is not None or bool(self._relabelled)
        labelled = is_class and LABEL in stored and arrow.is_number(stored[LABEL].type)
        keyed = key_columns(self.schema, names, held)
        return {"columns": names, "held": held, "keyed": keyed, "labelled": labelled}

    def _entries(self, rows: Rows) -> Iterator[Array]:
        keyed, start = rows.description["keyed"], 0
        for at, own, segment in rows.segments():
            path, added = self._folder / self._parts[at]["file"], set(self._parts[at]["added"])
            if self._cache and self._cache.owns(path) and added <= {LABEL} - set(keyed):
                entries = self._cache.entries(path, keyed, own)
            else:
                entries = index_of(segment, keyed)
            if rows.labelled and LABEL in segment.schema.names:
                labels = arrow.numbers(segment.column(LABEL)).astype(np.int64)
                for count, table in self._relabelled:
                    early = labels[: max(count - start, 0)]
                    early[:] = table.take(early, mode="wrap")  # a row that is left out may have any
                entries["label"] = labels
            start += len(segment)
            yield entries
