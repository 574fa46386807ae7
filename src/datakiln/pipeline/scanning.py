"""The first step: read a source once, and settle each split's rows."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError, some
from datakiln.core.schema import LABEL, UNLABELLED, Array, Batch, Json, Schema, schema_to_json
from datakiln.core.system.decoding import decode
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import read_json, remove_tree, write_file
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.job import Job
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Origin
from datakiln.pipeline.splitting import divide
from datakiln.pipeline.spool import Spool, SpoolWriter

_RESULT = "scan.json"
"""Written last. A folder without it is an unfinished scan."""


def read_scan(recipe: ScanRecipe) -> Json | None:
    return read_json(recipe.folder / _RESULT) or None


def scan_source(job: Job, config: str | None, origins: list[str]) -> None:
    """Scan a source, and divide its rows into splits."""
    recipe = ScanRecipe(job.dataset, job.folders, config, tuple(origins))
    # Splits that are being built from this scan share `recipe.lock`, and must not hold up a look.
    with job.locks.hold(f"making {recipe.lock}", quiet=True), contextlib.ExitStack() as stack:
        files = recipe.input_files(threads=job.threads)
        earlier = read_scan(recipe)
        if earlier and not job.force and files.match(earlier["inputs"]):
            return
        stack.enter_context(job.locks.hold(recipe.lock))
        (recipe.folder / _RESULT).unlink(missing_ok=True)
        remove_tree(recipe.folder)
        try:
            scan = _Scan(recipe, job.threads, files.digests)
            job.dataset.source.scan(scan)
            result = scan.finish() | {"inputs": files.summary}
            write_file(recipe.folder / _RESULT, json.dumps(result).encode())
        except Exception:
            remove_tree(recipe.folder)
            raise


class _Scan:
    """Implements `sources.base.Scan`."""

    def __init__(self, recipe: ScanRecipe, threads: int, digests: Mapping[str, str]) -> None:
        self._recipe, self._spec = recipe, recipe.spec
        self.folders, self.config, self.splits = recipe.folders, recipe.config, recipe.origins
        self.threads, self.digests = threads, digests
        self.images_as = self._spec.images_as
        self.group_by = self._spec.holdout.group_by if self._spec.holdout else None
        self._writers = {split: SpoolWriter(self._spool_folder(split)) for split in self.splits}
        self._schemas: dict[str, Schema] = {}
        self._rejected: dict[str, list[Json]] = defaultdict(list)
        self._warnings: list[str] = []
        self._about: Json = {}
        self._memories = 0
        name = "/".join(filter(None, (self._spec.name, self.config)))
        self._progress = Progress(f"scanning {name}")

    def _spool_folder(self, split: str) -> Path:
        return self._recipe.folder / str(self.splits.index(split))

    def add(self, split: str, rows: Batch) -> None:
        self._writers[split].add(rows)
        self._progress.advance(columns.count(rows))

    def declare(self, split: str, schema: Schema) -> None:
        self._schemas[split] = schema

    def relabel(self, split: str, new_labels: Array) -> None:
        table = np.append(new_labels, UNLABELLED)  # so that -1 indexes to itself
        self._writers[split].replace(LABEL, lambda labels: table[labels])

    def reject(self, split: str, name: str, reason: str) -> None:
        self._rejected[split].append({"input": name, "reason": reason})

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.append(message)

    def describe(self, **facts: Any) -> None:
        self._about |= facts

    def remember(
        self, keys: Sequence[str], compute: Callable[[list[str]], Sequence[Any]]
    ) -> list[Any]:
        self._memories += 1
        path = self._recipe.cache(f"memory {self._memories}")
        recipe = [self._recipe.versions, self._spec.source.recipe_options()]
        known: Json = {}
        with contextlib.suppress(OSError, ValueError):
            stored_recipe, stored = json.loads(path.read_bytes())
            known = stored if stored_recipe == recipe else {}
        wanted = {key: known.get(key) for key in keys}
        if new := [key for key in wanted if key not in known]:
            wanted.update(zip(new, compute(new), strict=True))
            with contextlib.suppress(OSError):
                write_file(path, json.dumps([recipe, wanted], check_circular=False).encode())
        return list(wanted.values()) if len(wanted) == len(keys) else [wanted[key] for key in keys]

    def finish(self) -> Json:
        recipe, spec, excluded = self._recipe, self._spec, self._excluded()
        rejected = [entry for split in self.splits for entry in self._rejected[split]]
        bad = [entry for entry in rejected if entry["input"] not in excluded]
        if bad and spec.on_error == "fail":
            raise refusal(spec.name, bad)
        written = {split: writer.close() for split, writer in self._writers.items()}
        origins = {}
        for name in self.splits:
            if not written[name]["rows"]:
                reasons = [f"\n  {r['input']}: {r['reason']}" for r in self._rejected[name][:20]]
                raise KilnError(f"{name} has no usable samples: check its input.{''.join(reasons)}")
            spool = Spool(self._spool_folder(name), written[name])
            origins[name] = Origin(name, spool, self._schemas[name])
        found = divide(recipe, origins, excluded, self.threads)
        if excluded and not spec.source.independent_splits:
            self._warn_of_unknown(excluded - found - {entry["input"] for entry in rejected})
        splits: Json = {}
        for name, origin in origins.items():
            write_file(recipe.contents_file(name), origin.contents.tobytes())
            for split, rows in origin.splits.items():
                write_file(recipe.order_file(split), rows.astype("<i8").tobytes())
                splits[split] = {
                    "folder": self._spool_folder(name).name,
                    "spool": written[name],
                    "schema": schema_to_json(origin.schema),
                    "rejected": self._rejected[name] + origin.removed if split == name else [],
                    "warnings": self._warnings + (origin.warnings if split == name else []),
                }
        return {"splits": splits, "about": self._about}

    def _excluded(self) -> set[str]:
        """A line may start with a config, and is then a name in that config alone."""
        if self._spec.exclude is None:
            return set()
        with open(self._spec.exclude, "rb") as file:
            lines = {line.strip() for line in decode(file)[0]} - {""}
        return lines | {line.removeprefix(f"{self.config}: ") for line in lines if self.config}

    def _warn_of_unknown(self, names: set[str]) -> None:
        """Each config speaks for the lines that start with it."""
        configs = self._spec.source.layout(self.folders) if self.config else None
        starts = tuple(f"{config}: " for config in configs or ())
        if unknown := sorted(name for name in names if not name.startswith(starts)):
            self.warn(f"{self._spec.exclude} lists names that no sample has: {some(unknown, 5)}")
