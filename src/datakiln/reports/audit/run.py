"""Audits the built splits of a dataset, and writes audit.json."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from datakiln.core.content import content_fields, identifier_field
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json, Schema
from datakiln.core.system import store
from datakiln.pipeline.copies.signatures import signature_type
from datakiln.pipeline.job import CacheFolder, Job
from datakiln.pipeline.matching import checked_photos
from datakiln.reading.dataset import Dataset
from datakiln.reports.audit.classes import check_classes
from datakiln.reports.audit.copies import find_copies
from datakiln.reports.audit.cures import cure
from datakiln.reports.audit.findings import CHECKS, describe, failing, summarize
from datakiln.reports.audit.signatures import Signer

_MOST_LISTED = 10_000


def audit_dataset(job: Job, path: str, folders: list[str], fingerprint: str) -> None:
    """Look for leaks, duplicates and trouble with classes."""
    name, options = job.dataset.name, job.dataset.audit
    assert options is not None
    signer = Signer(cache_of(job, name), job.threads, checked_photos(job.dataset))
    result = audit(folders, signer, options.fields)
    signer.tidy()
    for finding in result["findings"]:
        if "pairs" in finding:
            finding["cure"] = cure(finding, job.dataset)
    text = json.dumps({"dataset": name, "fingerprint": fingerprint} | result, indent=1)
    store.write_file(Path(path), f"{text}\n".encode())
    errors = failing(result["findings"], options.fail_on)
    lines = summarize([finding for finding in result["findings"] if finding not in errors], 2)
    if lines:
        job.warn("\n  ".join([f"{name}: the audit ({path}) found", *lines]))


def cache_of(job: Job, dataset: str) -> Path:
    return job.state / CacheFolder.AUDIT / dataset


def audit(folders: Sequence[str], signer: Signer, fields: Sequence[str] | None = None) -> Json:
    """What was compared and what was found. Splits are compared within their config."""
    configs: dict[str | None, dict[str, str]] = {}
    for folder in folders:
        place = Manifest.read(Path(folder)).place
        configs.setdefault(place.config, {})[place.split] = folder
    compared, findings = [], []
    for config, splits in configs.items():
        order = sorted(splits, key=lambda split: (split != "train", split == "test", split))
        opened = {split: Dataset([splits[split]]) for split in order}
        chosen = content_fields(_shared_schema(opened), fields)
        compared.append({"config": config, "splits": order, "fields": chosen})
        for finding in _audit_config(opened, chosen, signer):
            about = {"message": describe(finding | {"config": config}), "config": config}
            findings.append({"check": finding["check"]} | about | finding)
    findings.sort(key=lambda found: (CHECKS.index(found["check"]), found.get("match") == "near"))
    return {"compared": compared, "findings": findings}


def _shared_schema(splits: dict[str, Dataset]) -> Schema:
    first, *others = (data.schema for data in splits.values())
    return {name: field for name, field in first.items() if all(name in o for o in others)}


def copies_in(splits: Mapping[str, Dataset], fields: list[str], signer: Signer) -> list[Json]:
    """The findings of copies in the splits of one config, each with an array of all its pairs."""
    sizes = {name: len(data) for name, data in splits.items()}
    schema = next(iter(splits.values())).schema
    signatures, start = np.zeros(sum(sizes.values()), signature_type(schema, fields)), 0
    for data in splits.values():
        signer.sign_split(data, fields, signatures[start : start + len(data)])
        start += len(data)
    return list(find_copies(signatures, sizes))


def _audit_config(splits: dict[str, Dataset], fields: list[str], signer: Signer) -> list[Json]:
    findings = copies_in(splits, fields, signer)
    for finding in findings:
        finding["pairs"] = finding["pairs"][:_MOST_LISTED].tolist()
    if identifier := identifier_field(_shared_schema(splits)):
        _add_paths(findings, splits, identifier)
    for data in splits.values():
        findings += check_classes(data.manifests[0])
    return findings


def _add_paths(findings: list[Json], splits: dict[str, Dataset], identifier: str) -> None:
    """A user fixes a dataset by its files, not by rows."""
    for finding in findings:
        sides = zip(finding["splits"], zip(*finding["pairs"], strict=True), strict=True)
        paths = [splits[split].read(rows, [identifier])[identifier] for split, rows in sides]
        finding["paths"] = [list(pair) for pair in zip(*paths, strict=True)]
