"""Reads an audit's findings, and puts them into words."""

import json
from collections.abc import Sequence
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.schema import Json
from datakiln.pipeline.job import Job

CHECKS = (
    "leakage",
    "label_conflicts",
    "suspect_labels",
    "duplicates",
    "missing_classes",
    "imbalance",
)
"""The gravest first."""


def read_findings(path: Path | str) -> list[Json]:
    findings: list[Json] = json.loads(Path(path).read_bytes())["findings"]
    return findings


def failing(findings: Sequence[Json], fail_on: Sequence[str]) -> list[Json]:
    return [f for f in findings if {f["check"], f"{f.get('match')}_{f['check']}"} & set(fail_on)]


def check_audit(job: Job, path: str) -> None:
    """Fail if the audit found anything that the dataset's `fail_on` names."""
    fail_on = job.dataset.audit.fail_on if job.dataset.audit else []
    if found := failing(read_findings(path), fail_on):
        raise KilnError(
            "\n".join(summarize(found, 5))
            + f"\nThe data is built, but audit.fail_on forbids this. {path} lists the samples, and "
            "`snakemake report` shows them. Fix the data, or change fail_on."
        )


def summarize(findings: Sequence[Json], most: int) -> list[str]:
    """A line for each check that found something, with its first few findings and their cure."""
    lines = []
    for check in CHECKS:
        if not (found := [finding for finding in findings if finding["check"] == check]):
            continue
        messages = [finding["message"] for finding in found[:most]]
        more = [f"and {len(found) - most:,} more"] if len(found) > most else []
        # Exact findings come first, and the cure of a near one covers them too.
        cures = {tuple(f["splits"]): f["cure"] for f in found[:most] if "cure" in f}
        line = f"{check.replace('_', ' ')}: {'; '.join(messages + more)}"
        lines.append(". ".join([line, *dict.fromkeys(cures.values())]))
    return lines


def describe(finding: Json) -> str:
    prefix = f"{finding['config']}/" if finding["config"] else ""
    source, split = (prefix + finding["splits"][end] for end in (0, -1))
    field = f" in {finding['field']}" if "field" in finding else ""
    if finding["check"] == "missing_classes":
        names = [repr(name) for name in finding["classes"][:5]]
        more = finding["count"] - len(names)
        rest = f" and {more:,} more" if more else ""
        return f"{split} has no sample of {', '.join(names)}{rest}{field}"
    if finding["check"] == "imbalance":
        (largest, smallest), (many, few) = finding["classes"], finding["counts"]
        return f"{split} has {many:,} samples of {largest!r} but {few:,} of {smallest!r}{field}"
    verb = "has" if finding["count"] == 1 else "have"
    if finding["check"] == "suspect_labels":
        share = f"{finding['count']:,} of {finding['of']:,} samples"
        return f"{share} in {split} {verb} a label that the model doubts"
    copy = "an exact copy" if finding["match"] == "exact" else "a near copy"
    label = " with another label" if finding["check"] == "label_conflicts" else ""
    within = "another fold" if finding["check"] == "leakage" else "the same split"
    where = within if source == split else source
    share = f"{finding['count']:,} of {finding['of']:,} samples"
    return f"{share} in {split} {verb} {copy}{label} in {where}"
