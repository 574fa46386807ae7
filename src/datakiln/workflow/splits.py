"""A split in one format, and the ranges of shards into which a big one is divided."""

import contextlib
import functools
import json
import math
from collections.abc import Collection, Sequence
from pathlib import Path

from datakiln.core.errors import KilnError, plural
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.schema import Json
from datakiln.formats import get_format
from datakiln.pipeline import failures
from datakiln.pipeline.dependencies import Dependencies
from datakiln.pipeline.descriptions import describe_split
from datakiln.pipeline.recipes import RECORDS, SplitRecipe
from datakiln.pipeline.stable import SHARDS
from datakiln.reader import integrity
from datakiln.workflow.output import MISSING, Cost, Inputs, Output
from datakiln.workflow.prerequisites import work_file
from datakiln.workflow.scans import BYTES_A_SECOND, AssignSplits
from datakiln.workflow.sizes import Machine

_INPUT_CHANGED = "input changed"


class BuildSplit(Output):
    rule = "build_split"
    sized_by_user = True

    def __init__(
        self,
        scan: AssignSplits,
        split: str,
        format: str,
        machine: Machine,
        siblings: Collection["BuildSplit"],
    ) -> None:
        """`siblings` are the splits of its config in its format, this one included."""
        self.scan, self.machine, self._siblings = scan, machine, siblings
        self.first_format: BuildSplit | None = None
        """The same split in the format whose samples this one can take over."""
        self.recipe = SplitRecipe(scan.recipe, split, format)
        self.split_id, self.folder = self.recipe.split_id, self.recipe.folder
        self.name, self.dataset = f"{self.split_id} as {format}", scan.dataset
        self.variant = scan.variant
        self.wildcards = {"dataset": self.dataset, "split": self.recipe.label, "format": format}
        self.file, self.path = str(self.recipe.file), str(self.folder)

    @functools.cached_property
    def manifest(self) -> Manifest | None:
        """What is on disk now."""
        return integrity.read_or_none(self.folder)

    def why_stale(self) -> str | None:
        if self.why_data_is_stale or self.manifest is None:
            return self.why_data_is_stale
        with contextlib.suppress(OSError):
            if self.recipe.file.read_bytes() == describe_split(self.manifest):
                return None
        return f"{self.recipe.file.name} is out of date"

    @functools.cached_property
    def why_data_is_stale(self) -> str | None:
        if self.manifest is None:
            return "its manifest is damaged" if (self.folder / MANIFEST).exists() else MISSING
        built, versions = self.manifest.recipe, self.recipe.versions
        if "versions" not in built:
            return "built by an older datakiln"
        if changed := _changed_options(built, self.recipe.options):
            return f"options changed: {', '.join(changed)}"
        if newer := [name for name in versions if built["versions"].get(name) != versions[name]]:
            return f"new version of: {', '.join(newer)}"
        if damage := integrity.known_damage(self.folder, self.manifest):
            return " ".join(min(damage.items()))
        if self._input_changed:
            return _INPUT_CHANGED
        if reason := self._why_reads_are_stale(self.manifest):
            return reason
        if built.get("lock", "") != self.recipe.locked:
            return "its lock file changed"
        root = self.recipe.dataset_folder / self.recipe.format
        if integrity.outdated_index(root, (each.folder for each in self._siblings)):
            return "its format's index is out of date"
        return None

    def _why_reads_are_stale(self, manifest: Manifest) -> str | None:
        if not self.scan.recipe.recorded:
            return None
        dependencies = Dependencies(self.scan.recipe, manifest.recipe["inputs"])
        if reason := self.scan.why_reads_are_stale(dependencies):
            return reason
        if not dependencies.gave(self.folder, manifest):
            return "what its functions read has changed"
        failed = sum(failures.due(each.recipe, each.manifest) for each in (self, *self._pool))
        return f"{plural(failed, 'failed sample')} to try again" if failed else None

    @functools.cached_property
    def _input_changed(self) -> bool:
        inputs = self.manifest.recipe["inputs"] if self.manifest else {}
        steps = self.scan.recipe.spec.components
        same = (step in steps and self._same_input(step, files) for step, files in inputs.items())
        return self.scan.upstream_is_stale or not all(same)

    def _same_input(self, step: str, summary: Json) -> bool:
        needs = [need for need in self.scan.needs if need.step == step]
        if needs:  # a download that was deleted is no reason to fetch and build again
            return any(need.is_download for need in needs)
        try:
            return self.scan.files(step).match(summary)
        except KilnError:
            if self.scan.rewritten:
                return False
            raise

    @property
    def _only_described(self) -> bool:
        """Whether the job has nothing to write but the split's small file."""
        may_change = self.forced or self.scan.rewritten or self.why_data_is_stale
        return bool(self.why_stale()) and not may_change

    @functools.cached_property
    def _pool(self) -> list["BuildSplit"]:
        """The other splits that are carved from the same samples."""
        if not self.recipe.pooled:
            return []
        return [each for each in self._siblings if each is not self and each.recipe.pooled]

    @functools.cached_property
    def _together(self) -> list["BuildSplit"]:
        """The splits that the job is expected to publish."""
        return [self, *(each for each in self._pool if each.manifest and each.why_data_is_stale)]

    @functools.cached_property
    def _scans_itself(self) -> bool:
        """A quick scan is not worth a job. The first split that needs it makes it for all."""
        scan = self.scan
        if scan.environment != self.environment or scan.is_worth_a_job:
            return False
        return not any(each.ranges for each in self._together)

    def inputs(self) -> Inputs:
        return self.scan.inputs()

    def reuses_work_of(self) -> Sequence[Output]:
        return [self.first_format] if self.first_format else []

    def preparation(self) -> Inputs:
        if self._only_described:
            return {}
        if self._scans_itself:
            return {"downloads": self.scan.needs}
        shards = [each for split in self._together for each in split.ranges]
        return {"downloads": self.scan.needs, "scan": [self.scan], "shards": shards}

    def sources(self) -> Sequence[str]:
        return self.scan.recipe.spec.input_paths

    def arguments(self) -> Json:
        return {
            "split": self.recipe.to_json(),
            "pool": [each.split_id.split for each in self._pool],
            "siblings": [str(each.folder) for each in self._siblings],
            "scan": not self._only_described and self._scans_itself,
            "only_describe": self._only_described,
        }

    @functools.cached_property
    def work(self) -> tuple[Cost, int]:
        """The cost of writing all that has to be written, and the number of shards."""
        spec, format = self.scan.recipe.spec, get_format(self.recipe.format)
        estimate = self.scan.estimates[self.recipe.source_split]
        for transform in spec.transforms.values():
            estimate = transform.estimate(estimate)
        share = 1.0
        if spec.holdout and self.recipe.source_split == "train":
            sizes, total = spec.holdout.sizes.items(), max(estimate.samples, 1)
            fractions = {name: size if size < 1 else min(size / total, 1) for name, size in sizes}
            share = fractions.get(self.split_id.split, max(1 - sum(fractions.values()), 0))
        size = estimate.stored_bytes if format.keeps_encodings else estimate.decoded_bytes
        size = size or estimate.stored_bytes
        per_shard = spec.shard_size or format.shard_samples or spec.source.shard_samples
        if spec.limit and estimate.samples > spec.limit:
            share *= spec.limit / estimate.samples
        shards = spec.shards or (
            SHARDS if spec.stable else math.ceil(estimate.samples * share / per_shard)
        )
        loaded, written = (share * each for each in self._shares_to_redo(shards))
        loading = 0 if spec.pack else estimate.load_seconds * loaded  # the tokens are cached
        seconds = loading + (size / BYTES_A_SECOND + estimate.samples / 1e5) * written
        cost = Cost(seconds + 0.05, estimate.memory_mb, 1 + int(loading), int(size * written))
        return cost, shards

    def _shares_to_redo(self, shards: int) -> tuple[float, float]:
        """Of the samples to load and of the shards to write, where a few files of many changed."""
        built, scan = self.manifest, self.scan
        if not built or self.forced or self.why_data_is_stale != _INPUT_CHANGED:
            return 1.0, 1.0
        spec, inputs = scan.recipe.spec, built.recipe["inputs"]
        if not (
            scan.input_is_there and all(self._same_input(s, inputs[s]) for s in spec.transforms)
        ):
            return 1.0, 1.0
        files = scan.files()
        gone = inputs["source"]["files"] - len(files)
        touched = len(files.changed) + max(gone, 0)
        # A cluster kills a job that outlasts its estimate, and a new file may bring a new class.
        if not touched or len(files) < shards or (gone and self.machine.cluster):
            return 1.0, 1.0
        # Without `stable`, one sample more or less moves the others.
        written = 1.0 if gone and not spec.stable else min(1.0, touched / max(shards, 1))
        if self.machine.cluster or any(step.learns_schema for step in spec.transforms.values()):
            return written, written
        return len(files.changed) / len(files), written

    @functools.cached_property
    def ranges(self) -> list["WriteShards"]:
        """Empty if one job writes all shards."""
        count = self.scan.recipe.spec.resources.jobs or self.machine.ranges(*self.work)
        return [WriteShards(self, part, count) for part in range(count)] if count > 1 else []

    def cost(self) -> Cost:
        if self._only_described:
            return Cost(seconds=0.1)
        whole = [each.work[0] for each in self._together if not each.ranges]
        whole += [self.scan.cost()] if self._scans_itself else []
        linking = sum(each.work[0].seconds / 50 for each in self._together if each.ranges)
        return Cost(
            seconds=sum(each.seconds for each in whole) + linking,
            memory_mb=max(each.memory_mb for each in (self.work[0], *whole)),
            threads=max((each.threads for each in whole), default=1),
            disk_bytes=self.work[0].disk_bytes,
        )

    @functools.cached_property
    def coming_fingerprint(self) -> str | None:
        """What the fingerprint will be, if an earlier run got far enough to tell."""
        if self.scan.needs or self.scan.rewritten or self.scan.why_stale():
            return None
        assigned = self.scan.recipe.result("assigned")
        return digest(self.recipe.complete(assigned["inputs"], assigned["locks"][-1]))


class WriteShards(Output):
    """Its file holds the split's fingerprint."""

    rule = "write_shards"
    is_temporary = True
    sized_by_user = True

    def __init__(self, split: BuildSplit, part: int, parts: int) -> None:
        self._split, self._part, self._parts, self.variant = split, part, parts, split.variant
        self.name, self.dataset = f"{split.name}, range {part + 1} of {parts}", split.dataset
        self.wildcards = {**split.wildcards, "range": f"{part + 1}-of-{parts}"}
        name = "{split}.{format}.{range}".format_map(self.wildcards)
        self.file = work_file(split.recipe.dataset_folder, self.rule, name)

    def why_stale(self) -> str | None:
        file = Path(self.file)
        done = file.exists() and file.read_text() == self._split.coming_fingerprint
        return None if done else "not written"

    def reuses_work_of(self) -> Sequence[Output]:
        return self._split.reuses_work_of()

    def preparation(self) -> Inputs:
        return {"downloads": self._split.scan.needs, "scan": [self._split.scan]}

    def sources(self) -> Sequence[str]:
        return self._split.sources()

    def arguments(self) -> Json:
        return {"split": self._split.recipe.to_json(), "part": self._part, "parts": self._parts}

    def cost(self) -> Cost:
        cost, threads = self._split.work[0], self._split.machine.threads_among(self._parts)
        return Cost(cost.seconds / self._parts, cost.memory_mb, min(cost.threads, threads))


def _changed_options(built: Json, options: Json) -> list[str]:
    """The config keys that differ between a manifest's recipe and today's."""

    def by_key(recipe: Json) -> dict[str, str]:
        flat = {
            k: v
            for k, v in recipe.items()
            if k not in ("versions", "inputs", "options", "lock", RECORDS)
        }
        flat |= {f"source.{key}": value for key, value in recipe["options"].items()}
        flat["steps"] = [list(step) for step in recipe["steps"]]
        flat |= {f"steps.{key}": value for step in recipe["steps"] for key, value in step.items()}
        return {key: json.dumps(value, sort_keys=True) for key, value in flat.items()}

    changed = by_key(built).items() ^ by_key(options).items()
    return sorted({key.rpartition(".")[2] for key, _ in changed})
