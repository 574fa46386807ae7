"""The small files that stand for splits and configs in Snakemake's graph.

A split's folder cannot be a rule's output, since Snakemake deletes that before the job runs.
"""

import json
from collections.abc import Collection
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json, schema_to_json
from datakiln.core.system.store import read_json, write_file
from datakiln.formats import get_format
from datakiln.pipeline.job import Job


def config_file(dataset: Path, config: str | None) -> Path:
    return dataset / "configs" / f"{config or 'default'}.json"


def describe_split(manifest: Manifest) -> bytes:
    split_id = manifest.split_id
    return _encode({"dataset": split_id.dataset, "config": split_id.config} | _facts(manifest))


def describe_config(job: Job, path: str, folders: list[str], fingerprint: str) -> None:
    """List a config's fields, and its splits in all formats."""
    manifests = [Manifest.read(Path(folder)) for folder in folders]
    first = manifests[0]
    description = {
        "dataset": first.split_id.dataset,
        "config": first.split_id.config,
        "fingerprint": fingerprint,
        "fields": schema_to_json(first.schema),
        "splits": [_facts(manifest) for manifest in manifests],
    }
    write_file(Path(path), _encode(description))


def description_files(dataset: Path, other_than: Collection[Path] = ()) -> list[Path]:
    """Those that a build wrote into a dataset's folder."""
    found = (path for name in ("splits", "configs") for path in (dataset / name).rglob("*.json"))
    return [path for path in found if path not in other_than and _describes(path, dataset.name)]


def _describes(path: Path, dataset: str) -> bool:
    content = read_json(path)
    return content.get("dataset") == dataset and "fingerprint" in content


def _facts(manifest: Manifest) -> Json:
    return {
        "split": manifest.split_id.split,
        "format": manifest.format,
        "folder": f"{manifest.format}/{get_format(manifest.format).folder(manifest.split_id)}",
        "samples": manifest.samples,
        "shards": len(manifest.shards),
        "bytes": manifest.size,
        "fingerprint": _content(manifest),
    }


def _content(manifest: Manifest) -> str:
    """Unlike the manifest's own fingerprint, it stays while the split's content does."""
    shards = [(shard.name, shard.sha256) for shard in manifest.shards]
    return digest([schema_to_json(manifest.schema), shards])


def _encode(content: Json) -> bytes:
    return (json.dumps(content, indent=1) + "\n").encode()
