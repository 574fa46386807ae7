"""The files that are made from a dataset's built splits."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datakiln.config.audit_model import AUDIT_MODEL
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system.store import read_json
from datakiln.formats import get_format
from datakiln.pipeline.descriptions import config_file
from datakiln.pipeline.job import STATE, model_cache
from datakiln.reports import kubeflow, versions
from datakiln.reports.audit.findings import failing, read_findings
from datakiln.reports.credits import given_credits
from datakiln.reports.figures import files
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.output import MISSING, Cost, Inputs, Output
from datakiln.workflow.prerequisites import work_file
from datakiln.workflow.splits import BuildSplit

_MODEL_MB = 2000
_BYTES_AN_IMAGE = 900
"""Images are searched in memory, and all else in files."""
_DECODED_A_SECOND = 30e6
_SKETCHED_A_SECOND = 25e6


def figure_name(dataset: str, config: str | None) -> str:
    return "-".join(filter(None, (dataset, config))).replace("/", "-")


def figures_folder(folders: Folders) -> Path:
    """Where the rules declare figures. For those in a bucket, empty files stand in."""
    if files.in_bucket(folders.figures):
        return STATE / "bucket" / digest(folders.figures)[:8]
    return Path(folders.figures)


class Derived(Output):
    """Holds the fingerprint of its options and its splits, which its job is given."""

    replaces_a_file = True
    json_key = "fingerprint"

    def __init__(
        self, dataset: str, name: str, file: Path, splits: Sequence[BuildSplit], options: Any
    ) -> None:
        self.dataset, self.name, self.wildcards = dataset, name, {"dataset": dataset}
        self.file = self.path = str(file)
        self.splits, self.options = splits, options

    @functools.cached_property
    def stored(self) -> str | None:
        return read_json(self.file).get(self.json_key)

    def why_stale(self) -> str | None:
        if self.stored is None:
            return MISSING
        if any(split.why_data_is_stale for split in self.splits):
            return "its data is stale"
        built = [split.manifest.fingerprint for split in self.splits if split.manifest]
        same = self.stored == digest([self.options, built])
        return None if same else "its data, options or version changed"

    def inputs(self) -> Inputs:
        return {"splits": self.splits}

    def arguments(self) -> Json:
        return {"folders": [str(split.folder) for split in self.splits]}


class DescribeConfig(Derived):
    rule = "describe_config"

    def __init__(self, dataset: DatasetPlan, config: str | None) -> None:
        formats = (dataset.splits_of(config, format) for format in dataset.formats(config))
        splits = [split for each in formats for split in each.values()]
        name = "/".join(filter(None, (dataset.name, config)))
        super().__init__(dataset.name, name, config_file(dataset.folder, config), splits, None)
        self.wildcards = {"dataset": dataset.name, "config": config or "default"}


class DrawFigure(Derived):
    """Shows the first of its splits, and counts the samples of all."""

    rule = "draw_figure"

    def __init__(self, dataset: DatasetPlan, config: str | None) -> None:
        splits = dataset.splits_of(config)
        first = "train" if "train" in splits else next(iter(splits))
        order = sorted(splits, key=lambda split: (split != first, split == "test"))
        if dataset.spec.source.independent_splits:
            order = order[:1]
        figure = figure_name(dataset.name, config)
        file = figures_folder(dataset.folders) / f"{figure}.png"
        shown, options = [splits[split] for split in order], [dataset.name, config, order]
        super().__init__(dataset.name, f"figures/{figure}.png", file, shown, options)
        self.wildcards = {"figure": figure}
        if files.in_bucket(dataset.folders.figures):
            self.path = f"{dataset.folders.figures}/{figure}.png"

    @functools.cached_property
    def stored(self) -> str | None:
        return files.fingerprints([self.destination])[self.destination]

    def why_stale(self) -> str | None:
        return None if self.stored == files.FOREIGN else super().why_stale()

    def has_our_mark(self) -> bool:
        return self.stored is not None or self.destination != self.file

    def inputs(self) -> Inputs:
        return {} if self.stored == files.FOREIGN else super().inputs()

    def cost(self) -> Cost:
        return Cost(seconds=0.5, memory_mb=600)


class Audit(Derived):
    """Is written whatever it finds, so that the report can show what fails the build."""

    rule = "audit_dataset"

    def __init__(self, dataset: DatasetPlan) -> None:
        assert dataset.spec.audit is not None
        splits: list[BuildSplit] = []
        for config in dataset.layout:
            quickest = min(dataset.formats(config), key=lambda name: get_format(name).read_rank)
            splits += dataset.splits_of(config, quickest).values()
        file, options = dataset.folder / "audit.json", [versions.AUDIT, dataset.spec.audit.fields]
        super().__init__(dataset.name, f"{dataset.name}/audit", file, splits, options)
        self.folder, self._jobs = dataset.folder, dataset.spec.resources.jobs
        self._model = dataset.spec.audit_model
        self.downloads = [need for need in dataset.needs if need.step == AUDIT_MODEL]
        if model := self._model:
            self.environment = model.environment
            files = model.is_local and model.digest(dataset.folders, model_cache(dataset.name))
            self.options = [*options, files or model.name]

    @functools.cached_property
    def _work(self) -> list["_AuditWork"]:
        return [_AuditWork.of(split) for split in self.splits]

    @functools.cached_property
    def signing(self) -> Cost:
        """Of all shards."""
        memory = 400 + sum(each.images for each in self._work) * _BYTES_AN_IMAGE // 10**6
        parallel = sum(each.decoding + each.embedding * bool(self._model) for each in self._work)
        memory += _MODEL_MB * bool(self._model)
        return Cost(
            parallel + sum(each.signing for each in self._work), memory, 1 + int(parallel / 5)
        )

    @functools.cached_property
    def ranges(self) -> list["SignShards"]:
        """Empty if the audit's own job signs all shards."""
        shards = sum(each.shards for each in self._work)
        count = min(self._jobs or self.splits[0].machine.ranges(self.signing, shards), shards)
        return [SignShards(self, part, count) for part in range(count)] if count > 1 else []

    def preparation(self) -> Inputs:
        return {"downloads": self.downloads, "signatures": self.ranges}

    def cost(self) -> Cost:
        seconds = 0.1 + sum(
            each.searching + each.embedding / 10 * bool(self._model) for each in self._work
        )
        if self.ranges:
            return Cost(seconds, self.signing.memory_mb)
        return dataclasses.replace(self.signing, seconds=seconds + self.signing.seconds)


class SignShards(Output):
    """Fills the audit's cache for a range of shards. The audit signs whatever it still lacks."""

    rule = "sign_shards"
    is_temporary = True

    def __init__(self, audit: Audit, part: int, parts: int) -> None:
        self._audit, self._part, self._parts = audit, part, parts
        self.name, self.dataset = f"{audit.name}, range {part + 1} of {parts}", audit.dataset
        self.wildcards = {"dataset": audit.dataset, "range": f"{part + 1}-of-{parts}"}
        self.file = work_file(audit.folder, self.rule, self.wildcards["range"])
        self.environment = audit.environment

    def preparation(self) -> Inputs:
        return {"downloads": self._audit.downloads}

    def why_stale(self) -> str | None:
        return "not signed" if self._audit.forced or self._audit.why_stale() else None

    def inputs(self) -> Inputs:
        return self._audit.inputs()

    def arguments(self) -> Json:
        return self._audit.arguments() | {"part": self._part, "parts": self._parts}

    def cost(self) -> Cost:
        whole, machine = self._audit.signing, self._audit.splits[0].machine
        threads = min(whole.threads, machine.threads_among(self._parts))
        return Cost(whole.seconds / self._parts, whole.memory_mb, threads)


@dataclasses.dataclass(frozen=True)
class _AuditWork:
    """A guess at one split's share of the audit. The floats are seconds."""

    shards: int
    images: int
    decoding: float
    signing: float
    searching: float
    embedding: float
    """If there is a model."""

    @classmethod
    def of(cls, split: BuildSplit) -> "_AuditWork":
        if split.why_data_is_stale or split.manifest is None:
            estimate, shards = split.scan.estimates[split.recipe.source_split], split.work[1]
            # The splits of a holdout each have the estimate of all that they are carved from.
            holdout = split.scan.recipe.spec.holdout
            share = (
                1 / (1 + len(holdout.sizes))
                if holdout and split.recipe.source_split == "train"
                else 1
            )
            samples, size = int(estimate.samples * share), estimate.stored_bytes * share
            kinds = split.scan.recipe.spec.source.holds or frozenset({"text"})
        else:
            manifest = split.manifest
            samples, size, shards = manifest.samples, manifest.size, len(manifest.shards)
            kinds = frozenset(f.kind for f in manifest.schema.values() if f.role == "content")
        if "image" in kinds:
            return cls(
                shards, samples, size / _DECODED_A_SECOND, samples / 5e4, samples / 2e4, samples / 5
            )
        sketching = size / _SKETCHED_A_SECOND if "text" in kinds else 0
        return cls(shards, 0, 0, sketching + samples / 2e5, samples / 2e5, samples / 100)


class CheckAudit(Output):
    """Its file exists while the audit finds nothing that `fail_on` names."""

    rule = "check_audit"
    FILE_NAME = "audit.passed"

    def __init__(self, dataset: DatasetPlan, fail_on: Sequence[str]) -> None:
        self._audit, self._fail_on = Audit(dataset), fail_on
        self.name, self.dataset = self._audit.name, dataset.name
        self.wildcards, self.file = self._audit.wildcards, str(dataset.folder / self.FILE_NAME)

    def why_stale(self) -> str | None:
        if self._audit.why_stale():
            return "the audit is stale"
        if found := failing(read_findings(self._audit.file), self._fail_on):
            return f"the audit found {found[0]['check']}"
        return None if Path(self.file).exists() else "not checked"

    def inputs(self) -> Inputs:
        return {"audit": [self._audit]}

    def arguments(self) -> Json:
        return {"path": self._audit.file}


class WriteCroissant(Derived):
    rule = "write_croissant"
    json_key = "identifier"

    def __init__(self, dataset: DatasetPlan, pruning: Output) -> None:
        """It describes the dataset's folder, so what is no longer declared leaves first."""
        file = dataset.folder / "croissant.json"
        options = [versions.CROISSANT, dataset.name, given_credits(dataset.spec)]
        super().__init__(dataset.name, f"{dataset.name}/croissant", file, dataset.splits(), options)
        self._pruning = pruning

    def why_stale(self) -> str | None:
        return super().why_stale() or self._pruning.why_stale()

    def preparation(self) -> Inputs:
        return {"pruned": [self._pruning] if self._pruning.why_stale() else []}


class WriteKubeflow(Output):
    rule = "write_kubeflow"
    replaces_a_file = True

    def __init__(self, dataset: DatasetPlan) -> None:
        self.name = self.dataset = dataset.name
        self.wildcards = {"dataset": dataset.name}
        self.file = self.path = str(dataset.folder / kubeflow.FILE_NAME)
        first = dataset.formats(next(iter(dataset.layout)))[0]
        self._data_folder = str(dataset.folder / first)
        splits = [split for split in dataset.splits() if split.recipe.format == first]
        self._training = [
            split for split in splits if split.recipe.source_split == "train"
        ] or splits

    def why_stale(self) -> str | None:
        path = Path(self.file)
        if not path.is_file():
            return MISSING
        if any(split.why_data_is_stale for split in self._training):
            return "its data is stale"
        manifests = [split.manifest for split in self._training if split.manifest]
        current = kubeflow.metadata(path, self._data_folder, manifests)
        return None if path.read_bytes() == current else "its data or its place changed"

    def inputs(self) -> Inputs:
        return {"splits": self._training}

    def arguments(self) -> Json:
        folders = [str(split.folder) for split in self._training]
        return {"data_folder": self._data_folder, "folders": folders}


class WriteKubeflowElsewhere(WriteKubeflow):
    rule = "write_kubeflow_elsewhere"

    def __init__(self, dataset: DatasetPlan, path: str) -> None:
        super().__init__(dataset)
        self.file = self.path = os.path.normpath(path)
        self.wildcards = {"metadata": self.file}

    def has_our_mark(self) -> bool:
        return is_kubeflow_of(Path(self.file), Path(self._data_folder).parent)


def is_kubeflow_of(file: Path, dataset: Path) -> bool:
    return f'dataset_download_path": "{dataset}/' in str(read_json(file).get("outputs"))
