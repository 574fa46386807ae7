"""The figure of each config of a dataset."""

import functools

from datakiln.reports.figures import files
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.derived import Derived
from datakiln.workflow.task import Cost


class DrawFigure(Derived):
    """Shows the first of its splits, and counts the samples of all."""

    rule = "draw_figure"

    @functools.cached_property
    def _stamp(self) -> str | None:
        return files.fingerprints([self.path])[self.path]

    def stored_fingerprint(self) -> str | None:
        return self._stamp

    def why_stale(self) -> str | None:
        return None if self._stamp == files.FOREIGN else super().why_stale()

    def cost(self) -> Cost:
        return Cost(seconds=0.5, memory_mb=600)


def figure_tasks(dataset: DatasetPlan) -> list[DrawFigure]:
    return [_figure(dataset, config) for config in dataset.layout]


def _figure(dataset: DatasetPlan, config: str | None) -> DrawFigure:
    splits = dataset.primary(config)
    order = sorted(splits, key=lambda split: split != "train")
    order[1:] = sorted(order[1:], key=lambda split: split == "test")
    if dataset.spec.source.independent_splits:
        order = order[:1]
    name = "-".join(filter(None, (dataset.name, config))).replace("/", "-")
    return DrawFigure(
        f"figures/{name}.png",
        dataset.name,
        f"{dataset.folders.figures}/{name}.png",
        [splits[split] for split in order],
        version=0,
        options=[dataset.name, config, order],
    )
