"""Finds the stale tasks behind a target, and turns them into jobs."""

import dataclasses
import math
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from datakiln.config import Config
from datakiln.core.errors import KilnError, human_size, some
from datakiln.core.schema import Json
from datakiln.core.system.store import WORK
from datakiln.workflow.bundling import WHOLE_DATASET, Key, Stale, bundles, grouped
from datakiln.workflow.machine import Machine
from datakiln.workflow.splits import FetchInput
from datakiln.workflow.task import Task
from datakiln.workflow.upkeep import RefuseDataset

_OVERHEAD_MB = 600
"""On a cluster, each job also runs Snakemake twice."""


@dataclasses.dataclass(eq=False)
class PlannedJob:
    rule: str
    id: str
    tasks: list[Task]
    order: Json
    """All that the job's process, and Snakemake on a node, need to know."""
    after: list["PlannedJob"] = dataclasses.field(default_factory=list)


class Schedule:
    def __init__(self, config: Config, machine: Machine, force: bool = False) -> None:
        self._config, self._machine, self._force = config, machine, force
        self._known: dict[Key, Stale | None] = {}
        """None for a fresh task. One that cannot run has its dataset's refusal in its place."""
        self._job_of: dict[Key, PlannedJob] = {}
        self._ids: Counter[str] = Counter()
        self.jobs: list[PlannedJob] = []

    def add(self, tasks: Sequence[Task]) -> tuple[list[PlannedJob], list[Path]]:
        """The jobs that make these tasks fresh, and the files of those that already are."""
        for task in tasks:
            self._examine(task)
        self._refuse_the_impossible()
        new = {self._job(bundle): bundle for bundle in bundles(self._unassigned(), self._machine)}
        self._job_of |= {stale.key: job for job, bundle in new.items() for stale in bundle}
        for job, bundle in new.items():
            before = self._jobs_of([key for stale in bundle for key in stale.after])
            job.after = [other for other in before if other is not job]
        self.jobs += new
        files = [file for task in tasks if not self._examine(task) for file in task.files()]
        return self._jobs_of([(task.rule, task.name) for task in tasks]), files

    def _jobs_of(self, keys: list[Key]) -> list[PlannedJob]:
        jobs = (self._job_of[stale.key] for key in keys if (stale := self._known[key]))
        return list(dict.fromkeys(jobs))

    def _unassigned(self) -> list[Stale]:
        stale = {each.key: each for each in self._known.values() if each}
        return [each for key, each in stale.items() if key not in self._job_of]

    def _examine(self, task: Task) -> Stale | None:
        key = task.rule, task.name
        if key not in self._known:
            try:
                reason = task.why_stale() or ("forced" if self._force else None)
                self._known[key] = self._describe(task, reason) if reason else None
            except KilnError as error:
                self._known[key] = self._examine(RefuseDataset(task.scope, str(error)))
        return self._known[key]

    def _describe(self, task: Task, reason: str) -> Stale:
        before = [stale for other in task.prerequisites() if (stale := self._examine(other))]
        for stale in before:
            if isinstance(stale.task, RefuseDataset):
                return stale
        depth = 1 + max((stale.depth for stale in before), default=0)
        return Stale(task, reason, task.cost(), [stale.key for stale in before], depth)

    def _refuse_the_impossible(self) -> None:
        free = _free_bytes(self._config.folders.output)
        for group in grouped(self._unassigned(), lambda stale: stale.task.scope):
            scope = group[0].task.scope
            if scope and (reason := self._why_impossible(group, free)):
                refusal = self._examine(RefuseDataset(scope, reason))
                own = (stale for stale in group if not isinstance(stale.task, FetchInput))
                self._known |= {stale.key: refusal for stale in own}

    def _why_impossible(self, group: list[Stale], free: int) -> str | None:
        disk = sum(stale.cost.disk_bytes for stale in group)
        work = self._config.folders.output / group[0].task.scope / WORK
        if disk > free and disk > free + _bytes_in(work):  # an earlier run may have done a part
            return (
                f"it needs about {human_size(disk)} of disk, and {self._config.folders.output} has "
                f"{human_size(free)} free. Ask for less, or move output_dir."
            )
        largest = max(group, key=lambda stale: stale.cost.memory_mb)
        given = self._config.datasets[largest.task.scope].resources.mem_mb
        if min(given or math.inf, largest.cost.memory_mb) > self._machine.memory_mb:
            return (
                f"{largest.task.name} needs about {human_size(largest.cost.memory_mb * 1e6)} of "
                f"memory, and this machine has {human_size(self._machine.memory_mb * 1e6)}. Ask "
                "for smaller samples."
            )
        return None

    def _job(self, bundle: list[Stale]) -> PlannedJob:
        bundle.sort(key=lambda stale: (stale.depth, stale.key))
        first, tasks = bundle[0].task, [stale.task for stale in bundle]
        rule = first.rule if all(task.rule == first.rule for task in tasks) else WHOLE_DATASET
        spec, folders = self._config.datasets.get(first.scope), self._config.folders
        order = {
            "title": _title(rule, bundle),
            "scope": first.scope,
            "dataset": spec.raw if spec else None,
            "folders": [str(folders.output), str(folders.downloads), folders.figures],
            "force": self._force,
            "tasks": [_entry(rule, stale) for stale in bundle],
            "environment": first.environment,
            **self._resources(bundle),
        }
        label = first.name if len(bundle) == 1 else first.scope or rule
        return PlannedJob(rule, self._id(rule, label), tasks, order)

    def _resources(self, bundle: list[Stale]) -> Json:
        costs = [stale.cost for stale in bundle]
        resources = {
            "threads": min(max(cost.threads for cost in costs), self._machine.threads),
            "mem_mb": math.ceil(1.5 * max(cost.memory_mb for cost in costs)) + _OVERHEAD_MB,
            "runtime": 10 + math.ceil(3 * sum(cost.seconds for cost in costs) / 60),
        }
        if spec := self._config.datasets.get(bundle[0].task.scope):
            given = {key: value for key in resources if (value := getattr(spec.resources, key))}
            if any(stale.task.sized_by_user for stale in bundle):
                return resources | given
            # Another job, such as the audit, can be given more this way, but never less.
            return resources | {k: max(v, resources[k]) for k, v in given.items() if k != "threads"}
        return resources

    def _id(self, rule: str, label: str) -> str:
        """A name that is safe in a path and in a shell, and new among the rule's jobs."""
        safe = re.sub(r"[^A-Za-z0-9_]+", "-", label).strip("-")[:80] or "job"
        self._ids[f"{rule} {safe.lower()}"] += 1
        count = self._ids[f"{rule} {safe.lower()}"]
        return safe if count == 1 else f"{safe}.{count}"


def _entry(rule: str, stale: Stale) -> Json:
    task, arguments = stale.task, stale.task.arguments()
    if rule == WHOLE_DATASET:
        arguments = {"step": task.rule, "arguments": arguments}
    after = stale.after if rule == WHOLE_DATASET else []
    return {"rule": task.rule, "name": task.name, "arguments": arguments, "after": after}


def _title(rule: str, bundle: list[Stale]) -> str:
    """What a job makes, and why. Of a whole dataset's tasks, the splits say most."""
    shown = [stale for stale in bundle if stale.task.rule == "build_split"] or bundle
    names = some([stale.task.name for stale in shown], 2)
    reasons = some(list(dict.fromkeys(stale.reason for stale in shown)), 2)
    return names if rule == RefuseDataset.rule else f"{names} ({reasons})"


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _free_bytes(folder: Path) -> int:
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    return shutil.disk_usage(existing).free
