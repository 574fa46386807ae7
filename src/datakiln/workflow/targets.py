"""Which files each target stands for."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from datakiln.config import Config
from datakiln.config.names import GENERAL_TARGETS
from datakiln.core.errors import KilnError, suggest
from datakiln.core.system.store import find_split_folders
from datakiln.workflow import derived
from datakiln.workflow.catalog import catalog_figures
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.folds import fold_files
from datakiln.workflow.links import Links
from datakiln.workflow.output import Output
from datakiln.workflow.prerequisites import AwaitSplits
from datakiln.workflow.report import WriteReport
from datakiln.workflow.sizes import Machine
from datakiln.workflow.upkeep import PruneDataset, RefuseDataset, VerifyDataset

Selector = Callable[[DatasetPlan], Sequence[Output]]


class Targets:
    def __init__(
        self,
        config: Config,
        machine: Machine | None = None,
        made_by_rules: Callable[[str], list[str]] | None = None,
    ) -> None:
        self.config, self._machine, self._made = config, machine or Machine(), made_by_rules
        self.regular = [name for name, spec in config.datasets.items() if not spec.on_demand]
        self._datasets: dict[str, DatasetPlan] = {}
        self._prepared: set[str] = set()
        self._links = Links(config)

    def dataset(self, name: str) -> DatasetPlan:
        if name not in self._datasets:
            spec = self.config.datasets[name]
            upstream = [self.dataset(other) for other in spec.other_datasets]
            try:
                rewritten = self._made is not None and any(map(self._made, spec.input_paths))
            except KilnError:  # the plan meets it too, and refuses this dataset alone
                rewritten = True
            self._datasets[name] = DatasetPlan(
                spec,
                self.config.folders,
                self._machine,
                upstream,
                rewritten,
                lambda: self._linked(name),
            )
        return self._datasets[name]

    def _linked(self, name: str) -> list[Output]:
        found: dict[str, Output] = {}
        for other, paths in self._links.of(name).items():
            outputs = self._select(name, [other], everything)
            if any(isinstance(each, AwaitSplits) for each in outputs):
                raise KilnError(f"the splits of {other} are not known yet. Build it first.")
            found |= {each.file: each for path in paths for each in _touching(path, outputs)}
        return list(found.values())

    def look_again(self, name: str) -> None:
        """Call when the job of the dataset's `AwaitSplits` has run."""
        if name not in self._prepared:
            self._prepared.add(name)
            del self._datasets[name]

    @functools.cached_property
    def _splits(self) -> dict[str, list[str]]:
        """Each dataset's splits, as far as they are known yet."""
        found = {}
        for name in self.config.datasets:
            try:
                layout = self.dataset(name).layout
            except KilnError:
                layout = {}
            found[name] = list(dict.fromkeys(split for each in layout.values() for split in each))
        return found

    @functools.cached_property
    def _named(self) -> dict[str, tuple[str, Selector]]:
        found: dict[str, tuple[str, Selector]] = {}
        for name, splits in self._splits.items():
            found[name] = name, everything
            found |= {f"{name}_{split}": (name, _split(split)) for split in splits}
        return found

    def names(self) -> list[str]:
        """The targets that come from the names of datasets."""
        return [*self._named, *(f"fetch_{name}" for name in self.config.datasets)]

    def is_name(self, target: str) -> bool:
        is_fetch = target.removeprefix("fetch_") in self.config.datasets
        return is_fetch or target in GENERAL_TARGETS or target in self._named

    def is_in_a_split(self, path: str) -> bool:
        owns = (os.path.abspath(each.path or each.file) for each in self._at(path))
        return any(os.path.abspath(path).startswith(f"{own}/") for own in owns)

    def with_unknown_splits(self) -> list[str]:
        return [name for name, splits in self._splits.items() if not splits]

    def unknown(self, target: str) -> str:
        choices = [*GENERAL_TARGETS, *self._named]
        if "/" in target:
            known = [name for name, splits in self._splits.items() if splits]
            outputs = self._select(target, known, everything)
            choices = [output.path for output in outputs if output.path] or choices
        return f"There is no target {target}: {suggest(target, choices)}"

    def share(self, target: str, name: str) -> list[Output]:
        """One dataset's part of `all` or `all_figures`. The catalogue is the part of ""."""
        if not name:
            return self._catalog
        return self._select(target, [name], everything if target == "all" else figures)

    def outputs(self, target: str) -> list[Output]:
        """Empty for an unknown target."""
        if target in ("all", "all_figures"):
            return [each for name in (*self.regular, "") for each in self.share(target, name)]
        if target == "report":
            return self._report()
        if target == "verify":
            output = self.config.folders.output
            folders = sorted(output.iterdir()) if output.is_dir() else []
            return [VerifyDataset(folder) for folder in folders if find_split_folders(folder)]
        if target == "fetch":
            return self._downloads(self.regular)
        if target in self._named:
            name, selector = self._named[target]
            return self._select(target, [name], selector)
        if target.removeprefix("fetch_") in self.config.datasets:
            return self._downloads([target.removeprefix("fetch_")])
        for name in sorted(self.with_unknown_splits(), key=len, reverse=True):
            if target.startswith(f"{name}_") and "/" not in target:
                return self._select(target, [name], _split(target.removeprefix(f"{name}_")))
        return self._at(target)

    def candidates(self, rule: str, wildcards: Mapping[str, str]) -> list[Output]:
        """The outputs among which the one of this rule and these wildcards is, if there is one."""
        if rule == WriteReport.rule:
            return self._report()
        if "metadata" in wildcards:
            names = [name for name, spec in self.config.datasets.items() if spec.kubeflow]
            return self._select(rule, names, everything)
        if "figure" in wildcards:
            return self._select(rule, self._drawn_as(wildcards["figure"]), figures)
        if wildcards.get("dataset") in self.config.datasets:
            return self._select(rule, [wildcards["dataset"]], everything)
        return self._catalog

    def _drawn_as(self, figure: str) -> list[str]:
        """The datasets that may have a figure of this name."""
        return [name for name in self.config.datasets if f"{figure}-".startswith(f"{name}-")]

    def _at(self, target: str) -> list[Output]:
        """The outputs that make this path, something in it, or the folder that holds it."""
        path, output = os.path.abspath(target), os.path.abspath(str(self.config.folders.output))
        drawn = os.path.abspath(self.config.folders.figures)
        general = {drawn: "all_figures", output: "all", f"{output}/report.html": "report"}
        if path in general:
            return self.outputs(general[path])
        if f"{path}/".startswith(f"{drawn}/tfds/"):
            return _touching(path, self._catalog)
        names = [n for n in self.config.datasets if f"{path}/".startswith(f"{output}/{n}/")]
        if path.startswith(f"{drawn}/"):
            names += self._drawn_as(path.removeprefix(f"{drawn}/").removesuffix(".png"))
        return _touching(path, self._select(target, names, everything))

    def _select(self, target: str, names: Iterable[str], selector: Selector) -> list[Output]:
        """Some outputs of each dataset. A dataset that cannot be planned fails alone."""
        outputs: list[Output] = []
        for name in names:
            dataset = self.dataset(name)
            try:
                if dataset.layout:
                    outputs += selector(dataset) or [
                        RefuseDataset(name, f"it has nothing for the target {target}")
                    ]
                elif name in self._prepared:
                    raise KilnError("its source is prepared, and shows no splits")
                else:
                    outputs.append(AwaitSplits(dataset.folder, dataset.needs))
            except KilnError as error:
                outputs.append(RefuseDataset(name, str(error)))
        return outputs

    def _downloads(self, names: Iterable[str]) -> list[Output]:
        outputs: list[Output] = []
        for name in names:
            try:
                outputs += [need for need in self.dataset(name).needs if need.is_download]
            except KilnError as error:
                outputs.append(RefuseDataset(name, str(error)))
        return outputs

    @functools.cached_property
    def _catalog(self) -> list[Output]:
        try:
            return list(catalog_figures(self.config))
        except KilnError as error:
            return [RefuseDataset("", str(error))]

    def _report(self) -> list[Output]:
        """The report has the regular datasets, and those on demand that have been built."""
        shown = [
            name
            for name, spec in self.config.datasets.items()
            if not spec.on_demand or (self.config.folders.output / name).is_dir()
        ]
        found = self._select("report", shown, figures) + self._catalog
        if waiting := [each for each in found if isinstance(each, AwaitSplits)]:
            return list(waiting)
        refused = {each.dataset: each for each in found if isinstance(each, RefuseDataset)}
        datasets = [self.dataset(name) for name in shown if name not in refused]
        drawn = [each for each in found if not isinstance(each, RefuseDataset)]
        return [*refused.values(), WriteReport(self.config.folders.output, datasets, drawn)]


def figures(dataset: DatasetPlan) -> list[Output]:
    return [derived.DrawFigure(dataset, config) for config in dataset.layout]


def everything(dataset: DatasetPlan) -> list[Output]:
    spec = dataset.spec
    outputs: list[Output] = [*dataset.splits(), *figures(dataset)]
    outputs += [derived.DescribeConfig(dataset, config) for config in dataset.layout]
    outputs += fold_files(dataset)
    if spec.audit:
        outputs.append(derived.Audit(dataset))
    if spec.audit and spec.audit.fail_on:
        outputs.append(derived.CheckAudit(dataset, spec.audit.fail_on))
    if isinstance(spec.kubeflow, str):
        outputs.append(derived.WriteKubeflowElsewhere(dataset, spec.kubeflow))
    elif spec.kubeflow:
        outputs.append(derived.WriteKubeflow(dataset))
    return [*outputs, derived.WriteCroissant(dataset, PruneDataset(dataset))]


def _split(name: str) -> Selector:
    return lambda dataset: dataset.splits(only=name)


def _touching(path: str, outputs: Iterable[Output]) -> list[Output]:
    def touches(own: str) -> bool:
        return f"{own}/".startswith(f"{path}/") or path.startswith(f"{own}/")

    return [
        output
        for output in outputs
        if isinstance(output, AwaitSplits | RefuseDataset)
        or touches(os.path.abspath(output.file))
        or touches(os.path.abspath(output.path or output.file))
    ]
