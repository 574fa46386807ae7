"""The tasks around a dataset's splits."""

import functools
from collections.abc import Sequence
from pathlib import Path

from datakiln.core.schema import Json
from datakiln.core.system.store import find_split_folders
from datakiln.reading import integrity
from datakiln.reports import kubeflow
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.task import Cost, Task


class WriteKubeflow(Task):
    rule = "write_kubeflow"

    def __init__(self, dataset: DatasetPlan) -> None:
        self.name = self.scope = dataset.name
        self.path = str(dataset.folder / kubeflow.FILE_NAME)
        self._data_folder = str(dataset.folder / dataset.spec.formats[0])
        splits = [task for config in dataset.layout for task in dataset.primary(config).values()]
        self._training = [task for task in splits if task.recipe.origin == "train"] or splits

    def why_stale(self) -> str | None:
        path = Path(self.path)
        if not path.is_file():
            return "missing"
        if any(task.why_stale() for task in self._training):
            return "its data is stale"
        manifests = [task.manifest for task in self._training if task.manifest]
        current = kubeflow.metadata(path, self._data_folder, manifests)
        return None if path.read_bytes() == current else "its data or its place changed"

    def prerequisites(self) -> Sequence[Task]:
        return self._training

    def files(self) -> Sequence[Path]:
        return [Path(self.path)]

    def arguments(self) -> Json:
        folders = [str(task.folder) for task in self._training]
        return {"path": self.path, "data_folder": self._data_folder, "folders": folders}


class PruneDataset(Task):
    """A split that is no longer declared may share samples with those that are, so it goes."""

    rule = "prune_dataset"

    def __init__(self, dataset: DatasetPlan) -> None:
        self.name = self.scope = dataset.name
        self._dataset = dataset

    @functools.cached_property
    def _leftovers(self) -> Json:
        dataset = self._dataset
        declared = {task.folder for task in dataset.splits()}
        folders = [
            str(folder)
            for folder in find_split_folders(dataset.folder)
            if folder not in declared and _lies_where_it_was_built(folder, dataset)
        ]
        unwanted = [] if dataset.spec.kubeflow else [dataset.folder / kubeflow.FILE_NAME]
        return {"folders": folders, "files": [str(path) for path in unwanted if path.exists()]}

    def why_stale(self) -> str | None:
        found = [*self._leftovers["folders"], *self._leftovers["files"]]
        return f"{found[0]} is no longer declared" if found else None

    def prerequisites(self) -> Sequence[Task]:
        return self._dataset.splits()

    def arguments(self) -> Json:
        return self._leftovers


def _lies_where_it_was_built(folder: Path, dataset: DatasetPlan) -> bool:
    manifest = integrity.read_or_none(folder)
    if manifest is None or manifest.place.dataset != dataset.name:
        return False
    return integrity.format_root(folder, manifest) == dataset.folder / manifest.format


class VerifyDataset(Task):
    rule = "verify_dataset"
    shares_a_job = False

    def __init__(self, folder: Path) -> None:
        self.name, self.scope, self._folder = folder.name, "", folder

    def why_stale(self) -> str:
        return "asked for"

    def arguments(self) -> Json:
        return {"folder": str(self._folder)}

    def cost(self) -> Cost:
        manifests = map(integrity.read_or_none, find_split_folders(self._folder))
        return Cost(seconds=0.1 + sum(each.size for each in manifests if each) / 200e6)


def verify_tasks(output: Path) -> list[Task]:
    """One for each dataset on disk, declared or not."""
    folders = sorted(output.iterdir()) if output.is_dir() else []
    return [VerifyDataset(folder) for folder in folders if find_split_folders(folder)]


class RefuseDataset(Task):
    """Stands for work that cannot be done, and fails with the reason."""

    rule = "refuse_dataset"

    def __init__(self, scope: str, reason: str) -> None:
        self.name, self.scope, self.reason = scope or "the plan", scope, reason

    def why_stale(self) -> str:
        return self.reason

    def arguments(self) -> Json:
        return {"reason": self.reason}
