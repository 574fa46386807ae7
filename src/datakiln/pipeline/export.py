"""Writes the files that a format's trainers read, from the split's finished shards."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Batch, Json
from datakiln.formats import get_format

_BATCH_BYTES = 16 << 20


def export(manifest: Manifest, folder: Path) -> dict[str, Json]:
    """Write them beside the shards in `folder`, and give the `size` and `sha256` of each."""
    files = {}
    for name, data in get_format(manifest.format).export(manifest.schema, _read(manifest, folder)):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        files[name] = {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    return files


def _read(manifest: Manifest, folder: Path) -> Iterator[Batch]:
    for shard in manifest.shards:
        with (folder / shard.name).open("rb") as file:
            reader = get_format(manifest.format).open(file, manifest.schema, shard.samples)
            batches = min(shard.size // _BATCH_BYTES + 1, shard.samples)
            for rows in np.array_split(np.arange(shard.samples), batches):
                yield reader.read(rows, list(manifest.schema))
