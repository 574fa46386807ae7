"""The task that writes report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datakiln.config import Config
from datakiln.core.schema import Json
from datakiln.reports.credits import given_credits
from datakiln.reports.html.freshness import current_fingerprint, stored_fingerprint
from datakiln.workflow.audit import Audit, audit_tasks
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.task import Cost, Task


class WriteReport(Task):
    rule = "write_report"

    def __init__(self, path: Path, datasets: Sequence[DatasetPlan], figures: Sequence[Any]) -> None:
        self.name, self.scope, self.path = "report", "", str(path)
        self._needed: list[Task] = list(figures)
        self._figures = [{"scope": f.scope, "path": f.path} for f in figures]
        self._datasets = [self._entry(dataset) for dataset in datasets]

    def _entry(self, dataset: DatasetPlan) -> Json:
        splits = dataset.splits()
        audits = [task for task in audit_tasks(dataset) if isinstance(task, Audit)]
        self._needed += [*splits, *audits]
        return {
            "name": dataset.name,
            "source": dataset.spec.source_name,
            "folder": str(dataset.folder),
            "credits": given_credits(dataset.spec),
            "splits": [str(split.folder) for split in splits],
            "audit": audits[0].path if audits else None,
            "fail_on": dataset.spec.audit.fail_on if dataset.spec.audit else [],
        }

    def why_stale(self) -> str | None:
        stored = stored_fingerprint(Path(self.path))
        if stored is None:
            return "missing"
        if any(task.why_stale() for task in self._needed):
            return "what it shows is stale"
        current = current_fingerprint(self._datasets, self._figures)
        return None if stored == current else "what it shows changed"

    def prerequisites(self) -> Sequence[Task]:
        return self._needed

    def files(self) -> Sequence[Path]:
        return [Path(self.path)]

    def arguments(self) -> Json:
        return {"path": self.path, "datasets": self._datasets, "figures": self._figures}

    def cost(self) -> Cost:
        seconds = 1 + 0.1 * len(self._figures) + 0.05 * len(self._datasets)
        return Cost(seconds, memory_mb=600, threads=4)


def report_task(config: Config, datasets: Sequence[DatasetPlan], figures: Sequence[Task]) -> Task:
    return WriteReport(config.folders.output / "report.html", datasets, figures)
