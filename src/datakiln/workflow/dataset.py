"""One declared dataset as the plan sees it."""

import functools

from datakiln.config import DatasetSpec
from datakiln.core.options import Folders, Provider
from datakiln.core.system.inputs import InputFiles
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.sources.base import Layout
from datakiln.workflow.machine import Machine
from datakiln.workflow.splits import BuildSplit, FetchInput, PrepareInput, ScanSource


class DatasetPlan:
    """Looks at the disk once, when first asked. Anything here may raise KilnError."""

    def __init__(self, spec: DatasetSpec, folders: Folders, machine: Machine | None = None) -> None:
        self.spec, self.folders, self.machine = spec, folders, machine or Machine()
        self.name, self.folder = spec.name, folders.output / spec.name
        self._scans: dict[tuple[str | None, tuple[str, ...]], ScanSource] = {}
        self._splits: dict[tuple[str | None, str, str], BuildSplit] = {}
        self._inputs: dict[tuple[str | None, str], InputFiles] = {}

    @functools.cached_property
    def source_layout(self) -> Layout:
        """Empty while the configs and splits are unknown, until `needs` are met."""
        return self.spec.source.layout(self.folders) or {}

    @functools.cached_property
    def layout(self) -> Layout:
        """Each config's splits, with those of the holdout."""
        held = self.spec.holdout.fractions if self.spec.holdout else {}
        return {config: (*splits, *held) for config, splits in self.source_layout.items()}

    @functools.cached_property
    def needs(self) -> list[FetchInput]:
        steps: dict[str, Provider] = {"source": self.spec.source, **self.spec.transforms}
        return [
            (FetchInput if need.download else PrepareInput)(self, step, provider, need)
            for step, provider in steps.items()
            for need in provider.needs(self.folders)
        ]

    @property
    def downloads(self) -> list[FetchInput]:
        return [task for task in self.needs if type(task) is FetchInput]

    def split(self, config: str | None, split: str, format: str) -> BuildSplit:
        if (config, split, format) not in self._splits:
            task = BuildSplit(self, self._scan(config, split), split, format)
            self._splits[config, split, format] = task
        return self._splits[config, split, format]

    def splits(self, only: str | None = None) -> list[BuildSplit]:
        """Every config's splits, or the one of this name, in every format."""
        return [
            self.split(config, split, format)
            for config, splits in self.layout.items()
            for split in splits
            for format in self.spec.formats
            if only in (None, split)
        ]

    def primary(self, config: str | None) -> dict[str, BuildSplit]:
        """A config's splits in the first format."""
        first = self.spec.formats[0]
        return {split: self.split(config, split, first) for split in self.layout[config]}

    def _scan(self, config: str | None, split: str) -> ScanSource:
        origins = self.source_layout[config]
        if self.spec.source.independent_splits and not self.spec.dedupe:
            origins = (split if split in origins else "train",)
        if (config, origins) not in self._scans:
            recipe = ScanRecipe(self.spec, self.folders, config, origins)
            self._scans[config, origins] = ScanSource(self, recipe)
        return self._scans[config, origins]

    def input_files(self, recipe: ScanRecipe, step: str) -> InputFiles:
        """What the source, or the transform of this name, reads."""
        if (recipe.config, step) not in self._inputs:
            files = recipe.input_files() if step == "source" else recipe.transform_files(step)
            self._inputs[recipe.config, step] = files
        return self._inputs[recipe.config, step]
