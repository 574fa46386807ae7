"""report.html."""

from collections.abc import Sequence
from pathlib import Path

from datakiln.config.audit_model import AuditModel
from datakiln.core.schema import Json
from datakiln.reports.credits import given_credits
from datakiln.reports.html.freshness import current_fingerprint, stored_fingerprint
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.derived import Audit
from datakiln.workflow.output import MISSING, Cost, Inputs, Output


class WriteReport(Output):
    rule = "write_report"
    replaces_a_file = True

    def __init__(
        self, folder: Path, datasets: Sequence[DatasetPlan], figures: Sequence[Output]
    ) -> None:
        self.name, self.dataset, self.wildcards = "report", "", {}
        self.file = self.path = str(folder / "report.html")
        self._inputs: dict[str, Sequence[Output]] = {
            "splits": [split for dataset in datasets for split in dataset.splits()],
            "figures": figures,
            "audits": [Audit(dataset) for dataset in datasets if dataset.spec.audit],
        }
        self._figures = [{"scope": figure.dataset, "path": figure.path} for figure in figures]
        self._datasets = [_entry(dataset) for dataset in datasets]
        if any(entry["model"] for entry in self._datasets):
            self.environment = AuditModel.environment

    def why_stale(self) -> str | None:
        stored = stored_fingerprint(Path(self.file))
        if stored is None:
            return MISSING
        if any(each.why_stale() for shown in self._inputs.values() for each in shown):
            return "what it shows is stale"
        current = current_fingerprint(self._datasets, self._figures)
        return None if stored == current else "what it shows changed"

    def inputs(self) -> Inputs:
        return self._inputs

    def arguments(self) -> Json:
        return {"datasets": self._datasets, "figures": self._figures}

    def cost(self) -> Cost:
        seconds = 1 + 0.1 * len(self._figures) + 0.05 * len(self._datasets)
        # To list all pairs of a large finding, it matches the samples again.
        audits = [Cost(0), *(audit.cost() for audit in self._inputs["audits"])]
        memory = 300 + max(each.memory_mb for each in audits)
        return Cost(seconds + max(each.seconds for each in audits), memory, threads=4)


def _entry(dataset: DatasetPlan) -> Json:
    audit = dataset.spec.audit
    return {
        "name": dataset.name,
        "source": dataset.spec.source_name,
        "folder": str(dataset.folder),
        "credits": given_credits(dataset.spec),
        "splits": [str(split.folder) for split in dataset.splits()],
        "audit": Audit(dataset).file if audit else None,
        "fail_on": audit.fail_on if audit else [],
        "model": audit.model if audit else None,
        "exclude": dataset.spec.exclude,
        "relabel": dataset.spec.relabel,
    }
