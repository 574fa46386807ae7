"""The files that stand for folds, on which a user's rule can depend."""

from pathlib import Path

from datakiln.core.schema import Json
from datakiln.pipeline.descriptions import fold_description, fold_file
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.output import MISSING, Cost, Inputs, Output


class DescribeFold(Output):
    """Its file changes only with train's content and its folds."""

    rule = "describe_fold"
    replaces_a_file = True

    def __init__(self, dataset: DatasetPlan, config: str | None, fold: int) -> None:
        label = f"{config}/{fold}" if config else str(fold)
        self.name, self.dataset, self._fold = f"{dataset.name}/folds/{label}", dataset.name, fold
        self.wildcards = {"dataset": dataset.name, "fold": label}
        self.file = self.path = str(fold_file(dataset.folder, label))
        self._trains = [
            dataset.splits_of(config, each)["train"] for each in dataset.formats(config)
        ]

    def why_stale(self) -> str | None:
        if not (file := Path(self.file)).is_file():
            return MISSING
        if any(train.why_data_is_stale for train in self._trains):
            return "its data is stale"
        manifests = [train.manifest for train in self._trains if train.manifest]
        is_same = file.read_bytes() == fold_description(manifests, self._fold)
        return None if is_same else "its data changed"

    def inputs(self) -> Inputs:
        return {"splits": self._trains}

    def arguments(self) -> Json:
        return {"folders": [str(train.folder) for train in self._trains], "fold": self._fold}

    def cost(self) -> Cost:
        return Cost(seconds=0.1)


def fold_files(dataset: DatasetPlan) -> list[DescribeFold]:
    folds = range(dataset.spec.folds or 0)
    return [DescribeFold(dataset, config, fold) for config in dataset.layout for fold in folds]
