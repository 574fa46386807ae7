"""Signs the samples of built splits, and caches the signatures shard by shard."""

import contextlib
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from datakiln.core.fingerprint import digest
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.manifest import Shard
from datakiln.core.schema import (
    LABEL,
    Array,
    Schema,
    class_names_of,
    schema_to_json,
)
from datakiln.core.system.progress import Progress
from datakiln.pipeline.copies import sign
from datakiln.reading.dataset import Dataset
from datakiln.reports import versions

_BATCH_BYTES = 16 << 20


class Signer:
    """Signs splits. A shard is read only if its content is new to the cache."""

    def __init__(self, cache: Path, threads: int, checked: CheckedPhotos | None = None) -> None:
        self._cache, self._threads, self._checked = cache, threads, checked
        self._used: set[str] = set()
        self._samples = 0

    def sign_split(self, data: Dataset, fields: Sequence[str], into: Array) -> None:
        manifest = data.manifests[0]
        fingerprint = digest([versions.AUDIT, schema_to_json(data.schema), fields])
        progress, start = Progress(f"auditing {manifest.place}", len(data)), 0
        self._samples += len(data)
        for shard in manifest.shards:
            part, file = into[start : start + shard.samples], digest([fingerprint, shard.sha256])
            self._used.add(file)
            if not self._recall(file, part):
                for rows in _spans(shard, data.schema, fields):
                    names = {*fields, LABEL} if class_names_of(data.schema) else fields
                    batch = data.read(rows + start, sorted(names), decode=False)
                    part[rows] = sign(batch, data.schema, fields, self._threads, self._checked)
                    progress.advance(len(rows))
                self._save(file, part.tobytes())
            start += shard.samples

    def tidy(self) -> None:
        if self._checked:
            self._checked.merge(self._samples)
        for file in self._cache.glob("*"):
            if file.name not in self._used:
                file.unlink(missing_ok=True)

    def _save(self, file: str, data: bytes) -> None:
        """A checksum, and not a wait for the disk, guards against a write that is cut short."""
        with contextlib.suppress(OSError):
            self._cache.mkdir(parents=True, exist_ok=True)
            (self._cache / file).write_bytes(zlib.crc32(data).to_bytes(4) + data)

    def _recall(self, file: str, into: Array) -> bool:
        try:
            saved = (self._cache / file).read_bytes()
        except OSError:
            return False
        checksum, data = int.from_bytes(saved[:4]), saved[4:]
        if len(data) != into.nbytes or zlib.crc32(data) != checksum:
            return False
        into[:] = np.frombuffer(data, into.dtype)
        return True


def _spans(shard: Shard, schema: Schema, fields: Sequence[str]) -> Iterator[Array]:
    decoded = sum(schema[name].nbytes for name in fields if schema[name].encoding != "image")
    step = min(4096, max(1, _BATCH_BYTES // max(decoded, shard.size // shard.samples, 1)))
    return (np.arange(k, min(k + step, shard.samples)) for k in range(0, shard.samples, step))
