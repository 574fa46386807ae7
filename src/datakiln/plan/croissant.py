"""The task that writes a dataset's Croissant metadata."""

from datakiln.credits import given_credits
from datakiln.plan.dataset import DatasetPlan
from datakiln.plan.derived import Derived
from datakiln.plan.stamps import stamp_in_json
from datakiln.plan.task import Task


class WriteCroissant(Derived):
    rule = "write_croissant"

    def stored_stamp(self) -> str | None:
        return stamp_in_json(self.path, "identifier")


def croissant_tasks(dataset: DatasetPlan) -> list[Task]:
    splits = dataset.splits()
    name, path = f"{dataset.name}/croissant", str(dataset.folder / "croissant.json")
    options = [dataset.name, given_credits(dataset.spec)]
    return [WriteCroissant(name, dataset.name, path, splits, ["datakiln.croissant"], options)]
