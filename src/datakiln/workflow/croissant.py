"""The task that writes a dataset's Croissant metadata."""

from datakiln.reports import versions
from datakiln.reports.credits import given_credits
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.derived import Derived
from datakiln.workflow.stamps import stamp_in_json
from datakiln.workflow.task import Task


class WriteCroissant(Derived):
    rule = "write_croissant"

    def stored_fingerprint(self) -> str | None:
        return stamp_in_json(self.path, "identifier")


def croissant_tasks(dataset: DatasetPlan) -> list[Task]:
    splits = dataset.splits()
    name, path = f"{dataset.name}/croissant", str(dataset.folder / "croissant.json")
    options = [dataset.name, given_credits(dataset.spec)]
    return [WriteCroissant(name, dataset.name, path, splits, versions.CROISSANT, options)]
