"""Finds the stale tasks behind a target, and bundles them into jobs."""

import dataclasses
import heapq
import math
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from datakiln.config import Config
from datakiln.errors import KilnError, human_size, some
from datakiln.plan.machine import Machine
from datakiln.plan.task import Cost, Task
from datakiln.plan.upkeep import RefuseDataset
from datakiln.schema import Json

_Key = tuple[str, str]

_OVERHEAD_MB = 600
"""On a cluster, each job also runs Snakemake twice."""
_WHOLE_DATASET = ("fetch_input", "prepare_input", "refuse_dataset", "resume_plan", "verify_dataset")


@dataclasses.dataclass(eq=False)
class PlannedJob:
    rule: str
    id: str
    tasks: list[Task]
    after: list["PlannedJob"]
    order: Json
    """All that the job's process, and Snakemake on a node, need to know."""


@dataclasses.dataclass(frozen=True)
class _Stale:
    task: Task
    reason: str
    cost: Cost
    after: list[_Key]
    depth: int


def _key(task: Task) -> _Key:
    return task.rule, task.name


class Schedule:
    def __init__(self, config: Config, machine: Machine, force: bool = False) -> None:
        self._config, self._machine, self._force = config, machine, force
        self._known: dict[_Key, _Stale | None] = {}
        self._job_of: dict[_Key, PlannedJob] = {}
        self._ids: Counter[str] = Counter()
        self.jobs: list[PlannedJob] = []

    def add(self, tasks: Sequence[Task]) -> tuple[list[PlannedJob], list[Path]]:
        """The jobs that make these tasks fresh, and the files of those that already are."""
        for task in tasks:
            self._examine(task)
        new = [stale for key, stale in self._known.items() if stale and key not in self._job_of]
        for group in self._grouped(self._refuse_the_impossible(new)):
            self._bundle(group)
        jobs = [self._job_of[_key(task)] for task in tasks if self._known[_key(task)]]
        files = [file for task in tasks if not self._known[_key(task)] for file in task.files()]
        return list(dict.fromkeys(jobs)), files

    def _examine(self, task: Task) -> _Stale | None:
        if _key(task) not in self._known:
            try:
                reason = task.why_stale() or ("forced" if self._force else None)
                self._known[_key(task)] = self._describe(task, reason) if reason else None
            except KilnError as error:
                self._known[_key(task)] = self._examine(RefuseDataset(task.scope, str(error)))
        return self._known[_key(task)]

    def _describe(self, task: Task, reason: str) -> _Stale:
        before = [stale for other in task.prerequisites() if (stale := self._examine(other))]
        for stale in before:
            if isinstance(stale.task, RefuseDataset):
                return stale
        depth = 1 + max((stale.depth for stale in before), default=0)
        return _Stale(task, reason, task.cost(), [_key(stale.task) for stale in before], depth)

    def _refuse_the_impossible(self, new: list[_Stale]) -> list[_Stale]:
        """Replace the tasks of a dataset that cannot fit by one that says so."""
        by_scope: dict[str, list[_Stale]] = defaultdict(list)
        for stale in new:
            by_scope[stale.task.scope].append(stale)
        free = _free_bytes(self._config.folders.output)
        for scope, group in by_scope.items():
            reason = self._why_impossible(scope, group, free) if scope else None
            if reason and (refusal := self._examine(RefuseDataset(scope, reason))):
                for stale in group:
                    if stale.task.rule not in ("fetch_input", "prepare_input"):
                        self._known[_key(stale.task)] = refusal
        waiting = (stale for key, stale in self._known.items() if key not in self._job_of)
        return list({_key(stale.task): stale for stale in waiting if stale}.values())

    def _why_impossible(self, scope: str, group: list[_Stale], free: int) -> str | None:
        disk = sum(stale.cost.disk_bytes for stale in group)
        if disk > free:
            return (
                f"it needs about {human_size(disk)} of disk, and {self._config.folders.output} has "
                f"{human_size(free)} free. Ask for less, or move output_dir."
            )
        largest = max(group, key=lambda stale: stale.cost.memory_mb)
        memory = self._config.datasets[scope].resources.mem_mb or largest.cost.memory_mb
        if min(memory, largest.cost.memory_mb) > self._machine.memory_mb:
            return (
                f"{largest.task.name} needs about {human_size(memory * 1e6)} of memory, and this "
                f"machine has {human_size(self._machine.memory_mb * 1e6)}. Ask for smaller samples."
            )
        return None

    def _grouped(self, new: Iterable[_Stale]) -> list[list[_Stale]]:
        """Tasks that may share jobs, with each group after those that it waits for."""
        groups: dict[tuple[object, ...], list[_Stale]] = defaultdict(list)
        for stale in new:
            task = stale.task
            alone = task.name if task.rule in _WHOLE_DATASET or not task.shares_a_job else None
            groups[stale.depth, task.rule, task.scope, task.environment, alone].append(stale)
        return sorted(groups.values(), key=lambda group: group[0].depth)

    def _bundle(self, group: list[_Stale]) -> None:
        """Longest task first, each to the job that has least to do so far."""
        count = min(len(group), self._machine.jobs_for(sum(each.cost.seconds for each in group)))
        bundles: list[list[_Stale]] = [[] for _ in range(count)]
        loads = [(0.0, number) for number in range(count)]
        for stale in sorted(group, key=lambda stale: -stale.cost.seconds):
            load, number = loads[0]
            bundles[number].append(stale)
            heapq.heapreplace(loads, (load + stale.cost.seconds, number))
        for bundle in filter(None, bundles):
            job = self._job(sorted(bundle, key=lambda stale: stale.task.name))
            self.jobs.append(job)
            self._job_of |= {_key(stale.task): job for stale in bundle}
        if group[0].task.rule == RefuseDataset.rule:
            refused = [key for key, stale in self._known.items() if stale is group[0]]
            self._job_of |= dict.fromkeys(refused, self.jobs[-1])

    def _job(self, bundle: list[_Stale]) -> PlannedJob:
        first = bundle[0].task
        spec, folders = self._config.datasets.get(first.scope), self._config.folders
        threads = min(max(stale.cost.threads for stale in bundle), self._machine.threads)
        memory_mb = math.ceil(1.5 * max(stale.cost.memory_mb for stale in bundle)) + _OVERHEAD_MB
        minutes = 10 + math.ceil(3 * sum(stale.cost.seconds for stale in bundle) / 60)
        if spec and first.sized_by_user:
            threads = spec.resources.threads or threads
            memory_mb = spec.resources.mem_mb or memory_mb
            minutes = spec.resources.runtime or minutes
        names = [stale.task.name for stale in bundle]
        reasons = [] if first.rule == RefuseDataset.rule else [stale.reason for stale in bundle]
        why = f" ({some(list(dict.fromkeys(reasons)), 2)})" if reasons else ""
        order = {
            "rule": first.rule,
            "title": some(names, 2) + why,
            "scope": first.scope,
            "dataset": spec.raw if spec else None,
            "folders": [str(folders.output), str(folders.downloads), folders.figures],
            "force": self._force,
            "tasks": {stale.task.name: stale.task.arguments() for stale in bundle},
            "environment": first.environment,
            "threads": threads,
            "mem_mb": memory_mb,
            "runtime": minutes,
        }
        after = [self._job_of[key] for stale in bundle for key in stale.after]
        label = first.name if len(bundle) == 1 else first.scope or first.rule
        tasks = [stale.task for stale in bundle]
        return PlannedJob(
            first.rule, self._id(first.rule, label), tasks, [*dict.fromkeys(after)], order
        )

    def _id(self, rule: str, label: str) -> str:
        """A name that is safe in a path and in a shell, and new among the rule's jobs."""
        safe = re.sub(r"[^A-Za-z0-9_]+", "-", label).strip("-")[:80] or "job"
        self._ids[f"{rule} {safe.lower()}"] += 1
        count = self._ids[f"{rule} {safe.lower()}"]
        return safe if count == 1 else f"{safe}.{count}"


def _free_bytes(folder: Path) -> int:
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    return shutil.disk_usage(existing).free
