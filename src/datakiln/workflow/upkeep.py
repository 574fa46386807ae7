"""The jobs that prune and verify a dataset, and the one that fails if it cannot be planned."""

import functools
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system.store import find_split_folders
from datakiln.pipeline.descriptions import config_file, description_files
from datakiln.pipeline.job import STATE
from datakiln.pipeline.removal import built_splits
from datakiln.reader import integrity
from datakiln.reports import kubeflow
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.derived import CheckAudit, is_kubeflow_of
from datakiln.workflow.folds import fold_files
from datakiln.workflow.output import Cost, Inputs, Output
from datakiln.workflow.ownership import record_of
from datakiln.workflow.prerequisites import work_file


class PruneDataset(Output):
    """A split that is no longer declared may share samples with those that are, so it goes."""

    rule = "prune_dataset"
    is_temporary = True

    def __init__(self, dataset: DatasetPlan) -> None:
        self.name = self.dataset = dataset.name
        self.wildcards = {"dataset": dataset.name}
        self.file = work_file(dataset.folder, self.rule, "pruned")
        self._dataset = dataset

    @functools.cached_property
    def _leftovers(self) -> Json:
        folder, spec, splits = self._dataset.folder, self._dataset.spec, self._dataset.splits()
        declared = {split.folder for split in splits} | {split.recipe.file for split in splits}
        declared |= {config_file(folder, config) for config in self._dataset.layout}
        declared |= {Path(each.file) for each in fold_files(self._dataset)}
        files = description_files(folder, declared)
        metadata = folder / kubeflow.FILE_NAME
        if record_of(metadata, folder).exists() and _has_left(metadata, spec.kubeflow):
            files.append(metadata)
        if not (spec.audit and spec.audit.fail_on):
            files.append(folder / CheckAudit.FILE_NAME)
        files = [each for each in files if each.exists()]
        return {
            "folders": [str(each) for each in built_splits(folder, declared)],
            "files": [str(each) for file in files for each in (file, record_of(file, folder))],
        }

    def why_stale(self) -> str | None:
        found = [*self._leftovers["folders"], *self._leftovers["files"]]
        return f"{found[0]} is no longer declared" if found else None

    def inputs(self) -> Inputs:
        return {"splits": self._dataset.splits()}

    def arguments(self) -> Json:
        return self._leftovers


def _has_left(metadata: Path, option: bool | str) -> bool:
    """Whether `kubeflow` no longer asks for this file. One at another path can share its record."""
    if isinstance(option, bool):
        return not option
    return Path(option).resolve() != metadata.resolve() and is_kubeflow_of(
        metadata, metadata.parent
    )


class VerifyDataset(Output):
    rule = "verify_dataset"
    is_temporary = True

    def __init__(self, folder: Path) -> None:
        self.name, self.dataset, self._folder = folder.name, "", folder
        self.wildcards = {"folder": digest(str(folder))[:12]}
        self.file = f"{STATE}/{self.rule}/{self.wildcards['folder']}.done"

    def why_stale(self) -> str:
        return "asked for"

    def arguments(self) -> Json:
        return {"folder": str(self._folder)}

    def cost(self) -> Cost:
        manifests = map(integrity.read_or_none, find_split_folders(self._folder))
        return Cost(seconds=0.1 + sum(each.size for each in manifests if each) / 200e6)


class RefuseDataset(Output):
    """Its job fails with the reason, so that the other datasets still build."""

    rule = "refuse_dataset"
    is_temporary = True

    def __init__(self, dataset: str, reason: str) -> None:
        self.name, self.dataset, self.reason = dataset or "the run", dataset, reason
        self.wildcards = {"reason": digest([dataset, reason])[:12]}
        self.file = f"{STATE}/{self.rule}/{self.wildcards['reason']}.done"

    def why_stale(self) -> str:
        return self.reason

    def arguments(self) -> Json:
        return {"reason": self.reason}
