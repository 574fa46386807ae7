"""What each target means."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from datakiln.config import Config
from datakiln.config.names import GENERAL_TARGETS
from datakiln.core.errors import KilnError, suggest
from datakiln.workflow.audit import audit_tasks
from datakiln.workflow.catalog import catalog_tasks
from datakiln.workflow.croissant import croissant_tasks
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.figures import figure_tasks
from datakiln.workflow.machine import Machine
from datakiln.workflow.report import report_task
from datakiln.workflow.task import Task
from datakiln.workflow.upkeep import PruneDataset, RefuseDataset, WriteKubeflow, verify_tasks

Selector = Callable[[DatasetPlan], Sequence[Task]]


class ResumePlan(Task):
    """Stands for tasks that can be named only once a source is prepared and shows its splits."""

    rule = "resume_plan"
    shares_a_job = False

    def __init__(
        self, name: str, scope: str, needs: Sequence[Task], then: Callable[[], list[Task]]
    ) -> None:
        self.name, self.scope, self._needs, self.then = name, scope, needs, then

    def why_stale(self) -> str:
        return "not prepared"

    def prerequisites(self) -> Sequence[Task]:
        return self._needs


class Targets:
    def __init__(self, config: Config, machine: Machine | None = None) -> None:
        self.config, self.machine = config, machine or Machine()
        self._datasets = {
            name: DatasetPlan(spec, config.folders, self.machine)
            for name, spec in config.datasets.items()
        }

    @functools.cached_property
    def _by_dataset(self) -> dict[str, tuple[str, str | None]]:
        """The dataset and the split of each target that has one."""
        found: dict[str, tuple[str, str | None]] = {}
        for name, dataset in self._datasets.items():
            found[name] = (name, None)
            for splits in _layout(dataset).values():
                found |= {f"{name}_{split}": (name, split) for split in splits}
        return found

    def names(self) -> list[str]:
        return [*GENERAL_TARGETS, *self._by_dataset]

    def knows(self, target: str) -> bool:
        return target in self.names() or self._lookup(target) is not None

    def unknown(self, target: str) -> KilnError:
        paths: list[str] = []
        if "/" in target:
            known = [t for d in self._datasets.values() if _layout(d) for t in _everything(d)]
            paths = [path for task in known if (path := getattr(task, "path", None))]
        return KilnError(f"There is no target {target}: {suggest(target, paths or self.names())}")

    def tasks(self, target: str) -> list[Task]:
        regular = [name for name, spec in self.config.datasets.items() if not spec.on_demand]
        if target == "all":
            return self._select(target, regular, _everything) + self._catalog
        if target == "all_figures":
            return self._select(target, regular, figure_tasks) + self._catalog
        if target == "report":
            return self._report(regular)
        if target == "verify":
            return verify_tasks(self.config.folders.output)
        if target == "fetch":
            return self._downloads(regular)
        lookup = self._lookup(target)
        if lookup is None:
            raise self.unknown(target)
        return lookup()

    def _downloads(self, names: Iterable[str]) -> list[Task]:
        tasks: list[Task] = []
        for name in names:
            try:
                tasks += self._datasets[name].downloads
            except KilnError as error:
                tasks.append(RefuseDataset(name, str(error)))
        return tasks

    @functools.cached_property
    def _catalog(self) -> list[Task]:
        try:
            return list(catalog_tasks(self.config)) if self.config.tfds_catalog else []
        except KilnError as error:
            return [RefuseDataset("", str(error))]

    def _lookup(self, target: str) -> Callable[[], list[Task]] | None:
        if target in self._by_dataset:
            name, split = self._by_dataset[target]
            return lambda: self._select(target, [name], _split(split) if split else _everything)
        if (name := target.removeprefix("fetch_")) in self._datasets:
            return lambda: self._downloads([name])
        unsettled = [name for name, dataset in self._datasets.items() if not _layout(dataset)]
        for name in sorted(unsettled, key=len, reverse=True):
            if target.startswith(f"{name}_"):
                selector = _split(target.removeprefix(f"{name}_"))
                return functools.partial(self._select, target, [name], selector)
        return self._lookup_path(target, unsettled)

    def _lookup_path(self, target: str, unsettled: list[str]) -> Callable[[], list[Task]] | None:
        path, output = _normal(target), _normal(str(self.config.folders.output))
        figures = _normal(self.config.folders.figures)
        general = {output: "all", f"{output}/report.html": "report", figures: "all_figures"}
        if path in general:
            return lambda: self.tasks(general[path])
        figure = path.removeprefix(f"{figures}/")
        if f"{figure}/".startswith("tfds/"):
            found = _at(path, self._catalog)
            return (lambda: found) if found else None

        def select(dataset: DatasetPlan) -> list[Task]:
            return _at(path, _everything(dataset))

        for name in sorted(self._datasets, key=len, reverse=True):
            inside = f"{path}/".startswith(f"{output}/{name}/")
            suspected = inside or figure.startswith((f"{name}.", f"{name}-"))
            if suspected and (name in unsettled or select(self._datasets[name])):
                return functools.partial(self._select, target, [name], select)
        return None

    def _select(self, target: str, names: Iterable[str], selector: Selector) -> list[Task]:
        """Some tasks of each dataset. A dataset that cannot be planned fails alone."""
        tasks: list[Task] = []
        for name in names:
            dataset = self._datasets[name]
            try:
                if dataset.layout:
                    nothing = RefuseDataset(name, f"it has nothing for the target {target}")
                    tasks += selector(dataset) or [nothing]
                    continue
                then = functools.partial(self._resume, target, name, selector)
                tasks.append(ResumePlan(f"{name} for {target}", name, dataset.needs, then))
            except KilnError as error:
                tasks.append(RefuseDataset(name, str(error)))
        return tasks

    def _look_again(self, name: str) -> None:
        if not _layout(self._datasets[name]):
            self._datasets[name] = DatasetPlan(
                self.config.datasets[name], self.config.folders, self.machine
            )

    def _resume(self, target: str, name: str, selector: Selector) -> list[Task]:
        self._look_again(name)
        tasks = self._select(target, [name], selector)
        if any(isinstance(task, ResumePlan) for task in tasks):
            return [RefuseDataset(name, "its source is prepared, and shows no splits")]
        return tasks

    def _report(self, names: list[str]) -> list[Task]:
        """The report has the regular datasets, and those on demand that have been built."""
        built = [name for name, dataset in self._datasets.items() if dataset.folder.is_dir()]
        shown = [name for name in self._datasets if name in {*names, *built}]
        figures = self._select("report", shown, figure_tasks) + self._catalog
        if waiting := [task for task in figures if isinstance(task, ResumePlan)]:

            def then() -> list[Task]:
                for task in waiting:
                    self._look_again(task.scope)
                return self._report(names)

            needs = [need for task in waiting for need in task.prerequisites()]
            return [ResumePlan("the report", "", needs, then)]
        refused: list[Task] = [task for task in figures if isinstance(task, RefuseDataset)]
        shown = [name for name in shown if name not in {task.scope for task in refused}]
        drawn = [task for task in figures if task not in refused]
        return [*refused, report_task(self.config, [self._datasets[n] for n in shown], drawn)]


def _layout(dataset: DatasetPlan) -> dict[Any, tuple[str, ...]]:
    try:
        return dataset.layout
    except KilnError:
        return {}


def _everything(dataset: DatasetPlan) -> list[Task]:
    return [
        *dataset.splits(),
        *figure_tasks(dataset),
        *audit_tasks(dataset),
        *croissant_tasks(dataset),
        *([WriteKubeflow(dataset)] if dataset.spec.kubeflow else []),
        PruneDataset(dataset),
    ]


def _split(name: str) -> Selector:
    return lambda dataset: dataset.splits(only=name)


def _normal(path: str) -> str:
    return path.rstrip("/") if "://" in path else os.path.abspath(path)


def _at(path: str, tasks: Iterable[Task]) -> list[Task]:
    """The tasks that make this path, something in it, or the folder that holds it."""
    places = ((task, _normal(own)) for task in tasks if (own := getattr(task, "path", None)))
    return [
        task
        for task, own in places
        if f"{own}/".startswith(f"{path}/") or Path(own) in Path(path).parents
    ]
