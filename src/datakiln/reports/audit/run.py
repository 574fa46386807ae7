"""Audits the built splits of a dataset, and writes audit.json."""

import collections
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from datakiln.core.content import content_fields, identifier_field
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json, Schema
from datakiln.core.system import store
from datakiln.pipeline.copies.embeddings import Embedder
from datakiln.pipeline.copies.signatures import signature_type
from datakiln.pipeline.job import CacheFolder, Job
from datakiln.pipeline.photo_cache import checked_photos
from datakiln.reader.dataset import Dataset
from datakiln.reports.audit.classes import check_classes, list_labels
from datakiln.reports.audit.copies import find_copies
from datakiln.reports.audit.cures import cure
from datakiln.reports.audit.findings import CHECKS, describe, failing, summarize
from datakiln.reports.audit.folds import classes_missing_from_folds, folds_of
from datakiln.reports.audit.signatures import Signer, shards_of
from datakiln.reports.audit.suspects import find_suspects

_MOST_LISTED = 10_000


def sign_shards(job: Job, folders: list[str], part: int, parts: int) -> None:
    """Leave in the cache what the audit needs of one range of a dataset's shards."""
    assert job.dataset.audit is not None
    signer = _signer(job)
    total, passed = sum(Manifest.read(Path(folder)).size for folder in folders), 0
    for _, splits in _configs(folders):
        fields = content_fields(_shared_schema(splits), job.dataset.audit.fields)
        for data in splits.values():
            own = []
            for each in shards_of(data):
                if (passed + each.shard.size // 2) * parts // total == part:
                    own.append(each)
                passed += each.shard.size
            collections.deque(signer.signatures(own, fields), maxlen=0)
            for each, name in itertools.product(own, list_labels(data.schema)):
                signer.class_counts(each, name)


def audit_dataset(job: Job, path: str, folders: list[str], fingerprint: str) -> None:
    """Look for leaks, duplicates and trouble with classes."""
    name, options = job.dataset.name, job.dataset.audit
    assert options is not None
    signer = _signer(job)
    result = audit(folders, signer, options.fields)
    signer.tidy()
    for finding in result["findings"]:
        if "of" in finding:
            finding["cure"] = cure(finding, job.dataset)
    text = json.dumps({"dataset": name, "fingerprint": fingerprint} | result, indent=1)
    store.write_file(Path(path), f"{text}\n".encode())
    errors = failing(result["findings"], options.fail_on)
    lines = summarize([finding for finding in result["findings"] if finding not in errors], 2)
    if lines:
        job.warn("\n  ".join([f"{name}: the audit ({path}) found", *lines]))


def _signer(job: Job) -> Signer:
    spec, model = job.dataset, job.dataset.audit_model
    embedder = Embedder(model, job.folders, spec.name, job.threads) if model else None
    return Signer(cache_of(job, spec.name), job.threads, checked_photos(spec), embedder)


def cache_of(job: Job, dataset: str) -> Path:
    return job.state / CacheFolder.AUDIT / dataset


def audit(folders: Sequence[str], signer: Signer, fields: Sequence[str] | None = None) -> Json:
    """What was compared and what was found. Splits are compared within their config."""
    compared, findings = [], []
    for config, opened in _configs(folders):
        chosen = content_fields(_shared_schema(opened), fields)
        compared.append({"config": config, "splits": list(opened), "fields": chosen})
        for finding in _audit_config(opened, chosen, signer):
            about = {"message": describe(finding | {"config": config}), "config": config}
            findings.append({"check": finding["check"]} | about | finding)
    findings.sort(key=lambda found: (CHECKS.index(found["check"]), found.get("match") == "near"))
    return {"compared": compared, "findings": findings}


def _configs(folders: Sequence[str]) -> Iterator[tuple[str | None, dict[str, Dataset]]]:
    """Each config with its splits, from train to test."""
    configs: dict[str | None, dict[str, str]] = {}
    for folder in folders:
        split_id = Manifest.read(Path(folder)).split_id
        configs.setdefault(split_id.config, {})[split_id.split] = folder
    for config, splits in configs.items():
        order = sorted(splits, key=lambda split: (split != "train", split == "test", split))
        yield config, {split: Dataset([splits[split]]) for split in order}


def _shared_schema(splits: dict[str, Dataset]) -> Schema:
    first, *others = (data.schema for data in splits.values())
    return {name: field for name, field in first.items() if all(name in o for o in others)}


def compare_samples(splits: Mapping[str, Dataset], fields: list[str], signer: Signer) -> list[Json]:
    """The findings of copies and suspects in one config's splits, with all their samples."""
    sizes = {name: len(data) for name, data in splits.items()}
    schema = next(iter(splits.values())).schema
    parts = (p for data in splits.values() for p in signer.signatures(shards_of(data), fields))
    signatures = signer.scratch.joined(parts, signature_type(schema, fields))
    embeddings = signer.embedder.embeddings(schema, fields) if signer.embedder else None
    suspects = find_suspects(signatures, splits, embeddings) if embeddings else ()
    folds = found.samples if (found := folds_of(splits.get("train"))) else None
    return [*find_copies(signatures, sizes, signer.scratch, embeddings, folds), *suspects]


def _audit_config(splits: dict[str, Dataset], fields: list[str], signer: Signer) -> list[Json]:
    findings = compare_samples(splits, fields, signer)
    for finding in findings:
        for key in finding.keys() & {"rows", "labels", "likelier", "doubt"}:
            finding[key] = finding[key][:_MOST_LISTED]
        if "pairs" in finding:
            finding["pairs"] = finding["pairs"][:_MOST_LISTED].tolist()
    if identifier := identifier_field(_shared_schema(splits)):
        _add_paths(findings, splits, identifier)
    return [
        *findings,
        *check_classes(splits, signer),
        *classes_missing_from_folds(splits.get("train")),
    ]


def _add_paths(findings: list[Json], splits: dict[str, Dataset], identifier: str) -> None:
    """A user fixes a dataset by its files, not by rows."""
    for finding in findings:
        if "rows" in finding:
            data = splits[finding["splits"][0]]
            finding["paths"] = list(data.read(finding["rows"], [identifier])[identifier])
            continue
        sides = zip(finding["splits"], zip(*finding["pairs"], strict=True), strict=True)
        paths = [splits[split].read(rows, [identifier])[identifier] for split, rows in sides]
        finding["paths"] = [list(pair) for pair in zip(*paths, strict=True)]
