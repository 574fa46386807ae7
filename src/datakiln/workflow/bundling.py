"""Decides which stale tasks share a job, since starting one costs more than many tasks take."""

import dataclasses
import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from datakiln.workflow.machine import Machine
from datakiln.workflow.task import Cost, Task

Key = tuple[str, str]
"""A task's rule and name."""

WHOLE_DATASET = "build_dataset"
"""The rule of a job whose tasks are of several rules."""
_STEPS = (
    "scan_source",
    "build_split",
    "draw_figure",
    "audit_dataset",
    "write_croissant",
    "write_kubeflow",
    "prune_dataset",
)
"""The rules that scripts/build_dataset.py can run."""


@dataclasses.dataclass(frozen=True)
class Stale:
    task: Task
    reason: str
    cost: Cost
    after: list[Key]
    depth: int
    """More than that of every task that it waits for."""

    @property
    def key(self) -> Key:
        return self.task.rule, self.task.name


def grouped(stale: Iterable[Stale], by: Callable[[Stale], Hashable]) -> list[list[Stale]]:
    groups = defaultdict(list)
    for each in stale:
        groups[by(each)].append(each)
    return list(groups.values())


def bundles(stale: Iterable[Stale], machine: Machine) -> Iterator[list[Stale]]:
    """No job serves two datasets, so that one's failure never holds up another."""
    for dataset in grouped(stale, lambda each: each.task.scope):
        steps = [each for each in dataset if each.task.rule in _STEPS]
        if _suit_one_job(steps, dataset, machine):
            yield steps
            dataset = [each for each in dataset if each.task.rule not in _STEPS]
        for group in grouped(dataset, _kind):
            yield from _balanced(group, machine)


def _suit_one_job(steps: list[Stale], dataset: list[Stale], machine: Machine) -> bool:
    if not steps or any(each.task.rule == "write_shards" for each in dataset):
        return False
    if machine.conda and len({each.task.environment for each in steps}) > 1:
        return False
    stages = grouped(steps, lambda each: each.depth)
    side_by_side = sum(max(each.cost.seconds for each in stage) for stage in stages)
    return machine.prefers_one_job(sum(each.cost.seconds for each in steps), side_by_side)


def _kind(stale: Stale) -> Hashable:
    task = stale.task
    return stale.depth, task.rule, task.environment, task.shares_a_job or task.name


def _balanced(group: list[Stale], machine: Machine) -> list[list[Stale]]:
    """Longest task first, each to the job that has least to do so far."""
    count = min(len(group), machine.jobs_for(sum(each.cost.seconds for each in group)))
    jobs: list[list[Stale]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for stale in sorted(group, key=lambda each: -each.cost.seconds):
        load, number = loads[0]
        jobs[number].append(stale)
        heapq.heapreplace(loads, (load + stale.cost.seconds, number))
    return [job for job in jobs if job]
