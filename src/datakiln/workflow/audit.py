"""The tasks that audit a dataset, and that hold a build to `fail_on`."""

from collections.abc import Sequence

from datakiln.core.schema import Json
from datakiln.formats import get_format
from datakiln.reports import versions
from datakiln.reports.audit.findings import failing, read_findings
from datakiln.workflow.dataset import DatasetPlan
from datakiln.workflow.derived import Derived
from datakiln.workflow.splits import BuildSplit
from datakiln.workflow.stamps import stamp_in_json
from datakiln.workflow.task import Cost, Task

_BYTES_A_SAMPLE = 600
_DECODED_A_SECOND = 30e6


class Audit(Derived):
    """Writes audit.json, whatever it finds, so that the report can show what fails the build."""

    rule = "audit_dataset"

    def __init__(self, dataset: DatasetPlan, fields: list[str] | None) -> None:
        quickest = min(dataset.spec.formats, key=lambda name: get_format(name).read_rank)
        splits = [split for split in dataset.splits() if split.recipe.format == quickest]
        path = str(dataset.folder / "audit.json")
        super().__init__(
            f"{dataset.name}/audit",
            dataset.name,
            path,
            splits,
            versions.AUDIT,
            fields,
        )

    def stored_fingerprint(self) -> str | None:
        return stamp_in_json(self.path, "fingerprint")

    def cost(self) -> Cost:
        sizes = [self._size(split) for split in self.splits]
        samples, decoding = sum(s for s, _ in sizes), sum(d for _, d in sizes)
        seconds = 0.1 + samples / 20_000 + decoding
        return Cost(seconds, 300 + samples * _BYTES_A_SAMPLE // 10**6, 1 + int(decoding / 5))

    @staticmethod
    def _size(split: BuildSplit) -> tuple[int, float]:
        """About how many samples a split has, and the seconds that decoding them takes."""
        if split.why_stale() is None and split.manifest is not None:
            pictures = any(field.kind == "image" for field in split.manifest.schema.values())
            return split.manifest.samples, pictures * split.manifest.size / _DECODED_A_SECOND
        estimate = split.scan.estimates[split.recipe.origin]
        return estimate.samples, estimate.load_seconds / 2


class CheckAudit(Task):
    """Stale for as long as a finding stands that `fail_on` names, so that every build fails."""

    rule = "check_audit"

    def __init__(self, audit: Audit, fail_on: Sequence[str]) -> None:
        self.name, self.scope, self.path = audit.name, audit.scope, audit.path
        self._audit, self._fail_on = audit, fail_on

    def why_stale(self) -> str | None:
        if self._audit.why_stale():
            return "the audit is stale"
        found = failing(read_findings(self.path), self._fail_on)
        return f"the audit found {found[0]['check']}" if found else None

    def prerequisites(self) -> Sequence[Task]:
        return [self._audit]

    def arguments(self) -> Json:
        return {"path": self.path}


def audit_tasks(dataset: DatasetPlan) -> list[Task]:
    options = dataset.spec.audit
    if options is None:
        return []
    audit = Audit(dataset, options.fields)
    return [audit, CheckAudit(audit, options.fail_on)] if options.fail_on else [audit]
