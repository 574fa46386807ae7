"""The small files that stand for splits, configs and folds in Snakemake's graph.

A split's folder cannot be a rule's output, since Snakemake deletes that before the job runs.
"""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.folds import FOLDS
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json, schema_to_json
from datakiln.core.system.store import read_json, write_file
from datakiln.formats import get_format
from datakiln.pipeline.job import Job


def config_file(dataset: Path, config: str | None) -> Path:
    return dataset / "configs" / f"{config or 'default'}.json"


def fold_file(dataset: Path, name: str) -> Path:
    """`name` is the fold's number, after its config if there is one, as in `small/2`."""
    return dataset / "folds" / f"{name}.json"


def fold_description(trains: Sequence[Manifest], fold: int) -> bytes:
    """Given train in each format. It stays the same while the content and the folds do."""
    split_id, facts = trains[0].split_id, [_facts(manifest) for manifest in trains]
    own = {"dataset": split_id.dataset, "config": split_id.config, "fold": fold}
    return _encode(own | {"fingerprint": digest(facts), "splits": facts})


def describe_fold(job: Job, path: str, folders: list[str], fold: int) -> None:
    """Write the file that stands for one fold."""
    write_file(Path(path), fold_description([Manifest.read(Path(f)) for f in folders], fold))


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
    folders = (dataset / name for name in ("splits", "configs", "folds"))
    found = (path for folder in folders for path in folder.rglob("*.json"))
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
    folds = [manifest.extras[FOLDS]] if FOLDS in manifest.extras else []
    return digest([schema_to_json(manifest.schema), shards, *folds])


def _encode(content: Json) -> bytes:
    return (json.dumps(content, indent=1) + "\n").encode()
