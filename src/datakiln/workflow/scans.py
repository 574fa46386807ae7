"""The jobs that turn a source's files into each split's rows. A small source needs none."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.config.audit_model import AUDIT_MODEL, AuditModel
from datakiln.core.errors import KilnError
from datakiln.core.options import Estimate
from datakiln.core.schema import Json
from datakiln.core.system.inputs import InputFiles
from datakiln.pipeline.dependencies import Dependencies
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.sources.base import Source
from datakiln.workflow.output import Cost, Inputs, Output
from datakiln.workflow.prerequisites import FetchInput, work_file
from datakiln.workflow.sizes import Machine

BYTES_A_SECOND = 150e6
"""Of writing, on one core."""
_HASHED_A_SECOND = 500e6
_CHECKED_A_SECOND = 30e6
"""Bytes that are decontaminated, divided into pieces or measured for `pack`."""
_IN_PARTS = 0.9
"""The share of a scan that concerns one file at a time, where the source can divide it."""
_PART_MB = 600
_UNKNOWN = Estimate(load_seconds=2)
"""Of an input that is not there yet. Its job may use more than one thread."""


class AssignSplits(Output):
    rule = "assign_splits"
    is_temporary = True
    sized_by_user = True

    def __init__(
        self,
        recipe: ScanRecipe,
        name: str,
        needs: Sequence[FetchInput],
        upstream: Sequence[Output],
        rewritten: bool,
        machine: Machine,
    ) -> None:
        """`rewritten` says that a rule of the user's may write the input during this run."""
        self.recipe, self.needs, self.rewritten = recipe, needs, rewritten
        self.upstream, self.machine = upstream, machine
        self.name, self.dataset = name, recipe.spec.name
        self.wildcards = {"dataset": self.dataset, "scan": name.replace("/", "-")}
        folder = recipe.folders.output / self.dataset
        self.file = work_file(folder, self.rule, self.wildcards["scan"])
        self.environment = recipe.spec.source.environment
        if self.environment == "base" and AUDIT_MODEL in recipe.spec.components:
            self.environment = AuditModel.environment
        self._own_needs = [need for need in needs if need.step == "source"]
        self._files: dict[str, InputFiles] = {}
        self._stale_reads: dict[tuple[str, ...], str | None] = {}

    def files(self, step: str = "source") -> InputFiles:
        """What the source, or the step of this name, reads."""
        if step not in self._files:
            self._files[step] = self.recipe.input_files(step)
        return self._files[step]

    @functools.cached_property
    def upstream_is_stale(self) -> bool:
        return any(each.why_stale() for each in self.upstream)

    @functools.cached_property
    def input_is_there(self) -> bool:
        """Raises KilnError if it is absent, and nothing is going to make it."""
        if self._own_needs or self.upstream_is_stale:
            return False
        try:
            self.files()
        except KilnError:
            if self.rewritten:
                return False
            raise
        return True

    def why_stale(self) -> str | None:
        if not self.input_is_there:
            return "its input is not ready"
        done = {} if self.needs else self.recipe.result("assigned")
        if not (done and all(self.files(s).match(each) for s, each in done["inputs"].items())):
            return "not assigned"
        dependencies = Dependencies(self.recipe, done["inputs"])
        is_latest = dependencies.is_latest(done["token"])
        return self.why_reads_are_stale(dependencies) if is_latest else "not assigned"

    def why_reads_are_stale(self, dependencies: Dependencies) -> str | None:
        """All of the scan's splits ask, and the files are looked at once."""
        keys = tuple(dependencies.keys.values())
        if keys not in self._stale_reads:
            self._stale_reads[keys] = dependencies.why_stale()
        return self._stale_reads[keys]

    def inputs(self) -> Inputs:
        return {"datasets": self.upstream}

    def preparation(self) -> Inputs:
        return {"downloads": self.needs, "parts": self.parts, "filtered": self.filters}

    def sources(self) -> Sequence[str]:
        return self.recipe.spec.input_paths

    @property
    def scanned(self) -> Json:
        """The arguments that say which scan a job belongs to."""
        return {"config": self.recipe.config, "source_splits": self.recipe.source_splits}

    def arguments(self) -> Json:
        return self.scanned | {"in_parts": bool(self.parts), "merged": bool(self.filters)}

    @functools.cached_property
    def estimates(self) -> dict[str, Estimate]:
        recipe, source = self.recipe, self.recipe.spec.source
        try:
            return {
                o: source.estimate(recipe.folders, recipe.config, o) for o in recipe.source_splits
            }
        except (KilnError, OSError):
            if self.input_is_there:
                raise
            return dict.fromkeys(recipe.source_splits, _UNKNOWN)

    @functools.cached_property
    def _seconds_by_file(self) -> dict[str, float]:
        """What `scan_part` can do of the scan. A file that is parsed already is only checked."""
        if not self.input_is_there:
            return {}
        files, source = self.files(), self.recipe.spec.source
        parses = type(source).scan_files is not Source.scan_files
        whole = sum(each.scan_seconds for each in self.estimates.values()) * _IN_PARTS * parses
        hashed = set(files.changed)
        is_cached = self.recipe.parts_folder.exists() and not self.forced
        return {
            name: size / (_HASHED_A_SECOND if name in hashed else 10 * _HASHED_A_SECOND)
            + (whole * size / max(files.size, 1) if name in hashed or not is_cached else 0)
            for name, size in files.sizes.items()
        }

    @functools.cached_property
    def parts(self) -> list["ScanPart"]:
        """Ranges of the files, of about equal cost. Empty if one job reads them all."""
        seconds = self._seconds_by_file
        cost = Cost(sum(seconds.values()), threads=self._threads)
        count = self.recipe.spec.resources.jobs or self.machine.ranges(cost, len(seconds))
        if min(count, len(seconds)) < 2:
            return []
        each = np.array(list(seconds.values())) + 1e-6
        ends = np.cumsum(each)
        cuts = np.searchsorted(ends - each / 2, np.linspace(0, ends[-1], count + 1)).tolist()
        names = list(seconds)
        shares = [names[start:stop] for start, stop in itertools.pairwise(cuts) if start < stop]
        return [
            ScanPart(self, part, len(shares), share, sum(map(seconds.__getitem__, share)))
            for part, share in enumerate(shares if len(shares) > 1 else ())
        ]

    @functools.cached_property
    def _filter_seconds(self) -> float:
        spec, seconds = self.recipe.spec, 0.0
        for estimate in (
            self.estimates.values() if spec.filters_first or spec.runs_steps_first else ()
        ):
            for step in spec.transforms.values():
                estimate = step.estimate(estimate)
            seconds += estimate.load_seconds * min(
                1, (spec.limit or estimate.samples) / max(estimate.samples, 1)
            )
        return seconds

    @functools.cached_property
    def filters(self) -> list["FilterRows"]:
        """Under `limit`, one job runs the filters, and stops when they have kept enough."""
        spec, seconds = self.recipe.spec, self._filter_seconds
        if spec.limit or not (spec.filters_first or spec.runs_steps_first):
            return []
        count = spec.resources.jobs or self.machine.ranges(Cost(seconds), 1000)
        merge = MergeParts(self)
        return [
            FilterRows(merge, part, count, seconds / count) for part in range(count) if count > 1
        ]

    @property
    def is_worth_a_job(self) -> bool:
        return bool(self.parts or self.filters) or self.machine.is_worth_a_job(self.cost())

    @functools.cached_property
    def _threads(self) -> int:
        """Many small files are hashed and looked into by several processes."""
        return 1 + len(self.files().changed) // 2000 if self.input_is_there else 1

    def cost(self) -> Cost:
        return self._cost

    @functools.cached_property
    def _cost(self) -> Cost:
        estimates, by_file = self.estimates.values(), self._seconds_by_file
        parses = by_file and type(self.recipe.spec.source).scan_files is not Source.scan_files
        seconds = sum(each.scan_seconds for each in estimates) * (1 - _IN_PARTS if parses else 1)
        seconds += (0 if self.parts else sum(by_file.values())) + (
            0 if self.filters else self._filter_seconds
        )
        if self.recipe.spec.decontaminate or self.recipe.spec.runs_steps_first:
            seconds += sum(each.stored_bytes for each in estimates) / _CHECKED_A_SECOND
        stored = sum(each.stored_bytes for each in estimates if not each.load_seconds)
        memory = max(each.memory_mb for each in estimates)
        return Cost(seconds, memory, 1 if self.parts else self._threads, stored)


class AssignVariant(AssignSplits):
    """The first such job to run assigns the rows for all of a dataset's variants."""

    def __init__(
        self, shared: AssignSplits, spec: DatasetSpec, needs: Sequence[FetchInput]
    ) -> None:
        recipe = dataclasses.replace(shared.recipe, spec=spec)
        name = f"{shared.name}/{spec.variant}"
        super().__init__(recipe, name, needs, shared.upstream, shared.rewritten, shared.machine)
        self._shared, self.variant = shared, spec.variant

    def files(self, step: str = "source") -> InputFiles:
        return self._shared.files(step) if step == "source" else super().files(step)

    @functools.cached_property
    def parts(self) -> list["ScanPart"]:
        return self._shared.parts

    @functools.cached_property
    def filters(self) -> list["FilterRows"]:
        return self._shared.filters

    def cost(self) -> Cost:
        shared, packing = self._shared.cost(), self._filter_seconds if self.recipe.spec.pack else 0
        return dataclasses.replace(shared, seconds=shared.seconds + packing)


class _BeforeAssigning(Output):
    """It runs whenever `assign_splits` does, and finds in the caches what is done already."""

    is_temporary = True
    sized_by_user = True

    def __init__(self, scan: AssignSplits, part: int | None = None, parts: int = 1) -> None:
        self.scan, self.dataset, self.environment = scan, scan.dataset, scan.environment
        self.name, self.wildcards = scan.name, dict(scan.wildcards)
        if part is not None:
            self.name += f", range {part + 1} of {parts}"
            self.wildcards["range"] = f"{part + 1}-of-{parts}"
        name = ".".join(value for key, value in self.wildcards.items() if key != "dataset")
        self.file = work_file(scan.recipe.folders.output / self.dataset, self.rule, name)

    def why_stale(self) -> str | None:
        return self.scan.why_stale() and "not scanned"

    def inputs(self) -> Inputs:
        return self.scan.inputs()

    def sources(self) -> Sequence[str]:
        return self.scan.sources()


class ScanPart(_BeforeAssigning):
    rule = "scan_part"

    def __init__(
        self, scan: AssignSplits, part: int, parts: int, names: list[str], seconds: float
    ) -> None:
        super().__init__(scan, part, parts)
        self._names, self._seconds = names, seconds

    def arguments(self) -> Json:
        paths = self.scan.files().paths
        return self.scan.scanned | {"files": {name: paths[name] for name in self._names}}

    def cost(self) -> Cost:
        return Cost(self._seconds, _PART_MB)


class MergeParts(_BeforeAssigning):
    rule = "merge_parts"

    def preparation(self) -> Inputs:
        return {"downloads": self.scan.needs, "parts": self.scan.parts}

    def arguments(self) -> Json:
        return self.scan.scanned | {"in_parts": bool(self.scan.parts)}

    def cost(self) -> Cost:
        return dataclasses.replace(self.scan.cost(), disk_bytes=0)


class FilterRows(_BeforeAssigning):
    rule = "filter_rows"

    def __init__(self, merge: MergeParts, part: int, parts: int, seconds: float) -> None:
        super().__init__(merge.scan, part, parts)
        self._merge, self._part, self._parts, self._seconds = merge, part, parts, seconds

    def preparation(self) -> Inputs:
        return {"merged": [self._merge]}

    def arguments(self) -> Json:
        return self.scan.scanned | {"part": self._part, "parts": self._parts}

    def cost(self) -> Cost:
        return Cost(self._seconds, self.scan.cost().memory_mb)
