"""The tasks that lead from a source to a published split."""

import functools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.options import Estimate, Need, Provider
from datakiln.core.schema import Json
from datakiln.formats import get_format
from datakiln.pipeline.recipes import ScanRecipe, SplitRecipe
from datakiln.pipeline.scanning import read_scan
from datakiln.pipeline.sharding import part_receipt
from datakiln.reading import integrity
from datakiln.workflow.task import Cost, Task

if TYPE_CHECKING:
    from datakiln.workflow.dataset import DatasetPlan

_NESTED = ("options",)
_BYTES_A_SECOND = 150e6
"""Of hashing or writing, on one core."""


class FetchInput(Task):
    rule = "fetch_input"
    shares_a_job = False

    def __init__(self, dataset: "DatasetPlan", step: str, provider: Provider, need: Need) -> None:
        self.name, self.scope, self.environment = need.name, dataset.name, provider.environment
        self.step, self._dataset = step, dataset

    def why_stale(self) -> str:
        return "not downloaded"

    def arguments(self) -> Json:
        return {"step": self.step, "need": self.name}

    def cost(self) -> Cost:
        return Cost(seconds=600)


class PrepareInput(FetchInput):
    rule = "prepare_input"
    sized_by_user = True

    def why_stale(self) -> str:
        return "not prepared"

    def prerequisites(self) -> Sequence[Task]:
        return [task for task in self._dataset.downloads if task.step == self.step]

    def cost(self) -> Cost:
        return Cost(seconds=3600, memory_mb=1500)


class ScanSource(Task):
    rule = "scan_source"
    sized_by_user = True

    def __init__(self, dataset: "DatasetPlan", recipe: ScanRecipe) -> None:
        self.recipe, self._dataset = recipe, dataset
        alone = recipe.origins[0] if len(dataset.source_layout[recipe.config]) > 1 else None
        parts = (dataset.name, recipe.config, alone if len(recipe.origins) == 1 else None)
        self.name, self.scope = "/".join(filter(None, parts)), dataset.name
        self.environment = dataset.spec.source.environment

    def why_stale(self) -> str | None:
        if self.prerequisites():
            return "its input is not ready"
        files = self._dataset.input_files(self.recipe, "source")
        scanned = read_scan(self.recipe)
        return None if scanned and files.match(scanned["inputs"]) else "not scanned"

    def prerequisites(self) -> Sequence[Task]:
        return [task for task in self._dataset.needs if task.step == "source"]

    def arguments(self) -> Json:
        return {"config": self.recipe.config, "origins": self.recipe.origins}

    @functools.cached_property
    def estimates(self) -> dict[str, Estimate]:
        recipe, source = self.recipe, self.recipe.spec.source
        try:
            return {o: source.estimate(recipe.folders, recipe.config, o) for o in recipe.origins}
        except KilnError:
            if self.prerequisites():
                return dict.fromkeys(recipe.origins, Estimate())
            raise

    def cost(self) -> Cost:
        estimates = self.estimates.values()
        seconds, files = sum(each.scan_seconds for each in estimates), 0
        if not self.prerequisites():
            inputs = self._dataset.input_files(self.recipe, "source")
            files = len(inputs.changed)
            seconds += inputs.size * files / max(len(inputs), 1) / _BYTES_A_SECOND
        spooled = sum(each.stored_bytes for each in estimates if not each.load_seconds)
        memory = max(each.memory_mb for each in estimates)
        return Cost(seconds, memory, threads=1 + files // 2000, disk_bytes=spooled)


class BuildSplit(Task):
    rule = "build_split"
    sized_by_user = True

    def __init__(self, dataset: "DatasetPlan", scan: ScanSource, split: str, format: str) -> None:
        self._dataset, self.scan = dataset, scan
        self.recipe = SplitRecipe(scan.recipe, split, format)
        self.place, self.folder = self.recipe.place, self.recipe.folder
        self.name, self.scope = f"{self.place} as {format}", dataset.name
        self.path = str(self.folder)

    @functools.cached_property
    def manifest(self) -> Manifest | None:
        """What is on disk now."""
        return integrity.read_or_none(self.folder)

    @property
    def fingerprint(self) -> str | None:
        return self.manifest.fingerprint if self.manifest else None

    def why_stale(self) -> str | None:
        return self._reason

    @functools.cached_property
    def _reason(self) -> str | None:
        if self.manifest is None:
            return "its manifest is damaged" if (self.folder / MANIFEST).exists() else "missing"
        built = self.manifest.recipe
        if "versions" not in built:
            return "built by an older datakiln"
        if changed := _differences(built, self.recipe.options):
            return f"options changed: {', '.join(changed)}"
        if built["versions"] != self.recipe.versions:
            return "a version changed"
        for name, problem in integrity.known_damage(self.folder, self.manifest).items():
            return f"{name} {problem}"
        for step, summary in built["inputs"].items():
            needs = [task for task in self._dataset.needs if task.step == step]
            if any(type(task) is FetchInput for task in needs):
                continue  # a download that was deleted is no reason to fetch and build again
            if needs or not self._dataset.input_files(self.scan.recipe, step).match(summary):
                return "input changed"
        root = self.recipe.dataset_folder / self.recipe.format
        if integrity.outdated_index(root, self._siblings):
            return "its format's index is out of date"
        return None

    @property
    def _siblings(self) -> list[Path]:
        if not integrity.has_index(self.recipe.format):
            return []
        config, format = self.place.config, self.recipe.format
        splits = self._dataset.layout[config]
        return [self._dataset.split(config, split, format).folder for split in splits]

    def prerequisites(self) -> Sequence[Task]:
        parts = self._parts
        ranges = [WriteShards(self, part, parts) for part in range(parts)] if parts > 1 else []
        return [*self.groundwork, *ranges]

    @property
    def groundwork(self) -> list[Task]:
        return [self.scan, *(task for task in self._dataset.needs if task.step != "source")]

    def files(self) -> Sequence[Path]:
        return [self.folder / MANIFEST]

    def arguments(self) -> Json:
        return {"split": self.recipe.to_json(), "siblings": [str(each) for each in self._siblings]}

    @functools.cached_property
    def _work(self) -> tuple[Cost, int]:
        """The cost of writing all that has to be written, and the number of shards."""
        spec, format = self._dataset.spec, get_format(self.recipe.format)
        estimate = self.scan.estimates[self.recipe.origin]
        for transform in spec.transforms.values():
            estimate = transform.estimate(estimate)
        share = 1.0
        if spec.holdout and self.recipe.origin == "train":
            fractions = spec.holdout.fractions
            share = fractions.get(self.place.split, 1 - sum(fractions.values()))
        size = estimate.stored_bytes if format.keeps_encodings else estimate.decoded_bytes
        size = size or estimate.stored_bytes
        per_shard = spec.shard_size or format.shard_samples or spec.source.shard_samples
        shards = spec.shards or math.ceil(estimate.samples * share / per_shard)
        share *= self._share_to_rewrite(shards)
        seconds = (estimate.load_seconds + size / _BYTES_A_SECOND + estimate.samples / 1e5) * share
        threads = 1 + int(estimate.load_seconds * share)
        return Cost(seconds + 0.05, estimate.memory_mb, threads, int(size * share)), shards

    def _share_to_rewrite(self, shards: int) -> float:
        """Where a few files of many were edited, most shards will be kept."""
        if self._reason != "input changed" or self.manifest is None or self.scan.prerequisites():
            return 1.0
        files = self._dataset.input_files(self.scan.recipe, "source")
        same_names = len(files) == self.manifest.recipe["inputs"]["source"]["files"]
        if not same_names or len(files) < shards or not files.changed:
            return 1.0
        return min(1.0, len(files.changed) / max(shards, 1))

    @functools.cached_property
    def _parts(self) -> int:
        cost, shards = self._work
        return self._dataset.spec.resources.jobs or self._dataset.machine.parts(cost, shards)

    def range_cost(self) -> Cost:
        cost, parts = self._work[0], self._parts
        threads = self._dataset.machine.threads_among(parts)
        return Cost(cost.seconds / parts, cost.memory_mb, min(cost.threads, threads), 0)

    def cost(self) -> Cost:
        cost = self._work[0]
        if self._parts == 1:
            return cost
        return Cost(1 + cost.seconds / 50, cost.memory_mb, 1, cost.disk_bytes)

    @functools.cached_property
    def coming_fingerprint(self) -> str | None:
        """What the fingerprint will be, if an earlier run got far enough to tell."""
        if any(task.why_stale() for task in self.groundwork):
            return None
        steps = ("source", *self._dataset.spec.transforms)
        inputs = {step: self._dataset.input_files(self.scan.recipe, step).summary for step in steps}
        return digest(self.recipe.complete(inputs))


class WriteShards(Task):
    rule = "write_shards"
    sized_by_user = True
    shares_a_job = False

    def __init__(self, split: BuildSplit, part: int, parts: int) -> None:
        self._split, self._part, self._parts = split, part, parts
        self.name, self.scope = f"{split.name}, range {part + 1} of {parts}", split.scope

    def why_stale(self) -> str | None:
        receipt = part_receipt(self._split.recipe, self._part, self._parts)
        done = receipt.exists() and receipt.read_text() == self._split.coming_fingerprint
        return None if done else "not written"

    def prerequisites(self) -> Sequence[Task]:
        return self._split.groundwork

    def arguments(self) -> Json:
        return {"split": self._split.recipe.to_json(), "part": self._part, "parts": self._parts}

    def cost(self) -> Cost:
        return self._split.range_cost()


def _differences(built: Json, options: Json) -> list[str]:
    """The config keys that differ between a manifest's recipe and today's."""

    def by_key(recipe: Json) -> dict[str, str]:
        own = {k: v for k, v in recipe.items() if k not in ("versions", "inputs", *_NESTED)}
        nested = {f"{outer}.{k}": v for outer in _NESTED for k, v in recipe[outer].items()}
        return {key: json.dumps(value, sort_keys=True) for key, value in (own | nested).items()}

    changed = by_key(built).items() ^ by_key(options).items()
    return sorted({key.rpartition(".")[2] for key, _ in changed})
