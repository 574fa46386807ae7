"""Signs the samples of built splits and counts their classes, with a cache for each shard."""

import contextlib
import dataclasses
import functools
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.fingerprint import digest
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.manifest import Shard
from datakiln.core.schema import LABEL, Array, Batch, class_names_of, schema_to_json
from datakiln.core.system.progress import Progress
from datakiln.pipeline.copies import sign
from datakiln.pipeline.copies.embeddings import Embedder, Embeddings
from datakiln.pipeline.copies.scratch import Scratch, chunks
from datakiln.pipeline.copies.signatures import signature_type
from datakiln.reader.dataset import Dataset
from datakiln.reports import versions

_BATCH_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class BuiltShard:
    data: Dataset
    """Its split."""
    start: int
    shard: Shard

    def spans(self, fields: Sequence[str]) -> Iterator[Array]:
        """Its rows of the split, so many at a time as these fields allow."""
        schema, shard = self.data.schema, self.shard
        decoded = sum(schema[name].nbytes for name in fields if schema[name].encoding != "image")
        step = min(4096, max(1, _BATCH_BYTES // max(decoded, shard.size // shard.samples, 1)))
        return (self.start + np.arange(p.start, p.stop) for p in chunks(shard.samples, step))


def shards_of(data: Dataset) -> list[BuiltShard]:
    shards = [shard for shard in data.manifests[0].shards if shard.samples]
    starts = columns.offsets([shard.samples for shard in shards]).tolist()
    return [BuiltShard(data, start, shard) for start, shard in zip(starts, shards, strict=False)]


class Signer:
    """A shard is read only if its content is new to the cache."""

    def __init__(
        self,
        cache: Path,
        threads: int,
        checked: CheckedPhotos | None = None,
        embedder: Embedder | None = None,
    ) -> None:
        self.embedder = embedder
        self._cache, self._threads, self._checked = cache, threads, checked
        self.scratch = Scratch(cache)
        self._used: set[str] = set()
        self._samples = 0

    def signatures(self, shards: Sequence[BuiltShard], fields: Sequence[str]) -> Iterator[Array]:
        """Of some shards of one split, in batches."""
        if not shards:
            return
        data, samples = shards[0].data, sum(each.shard.samples for each in shards)
        progress = Progress(f"auditing {data.manifests[0].split_id}", samples)
        about, dtype = [schema_to_json(data.schema), fields], signature_type(data.schema, fields)
        self._samples += samples
        embeddings = self.embedder.embeddings(data.schema, fields) if self.embedder else None
        for each in shards:
            start = each.start
            for part in self._cached(each, about, dtype, self._sign(each, fields)):
                if embeddings:
                    embeddings.fill(part, functools.partial(_read_rows, data, start, embeddings))
                start += len(part)
                progress.advance(len(part))
                yield part

    def _sign(self, shard: BuiltShard, fields: Sequence[str]) -> Iterator[Array]:
        schema = shard.data.schema
        names = sorted({*fields, LABEL} if class_names_of(schema) else fields)
        for rows in shard.spans(fields):
            batch = shard.data.read(rows, names, decode=False)
            yield sign(batch, schema, fields, self._threads, self._checked)

    def class_counts(self, shard: BuiltShard, name: str) -> Array:
        """For each class of a field that has a list of labels, the samples in which it occurs."""
        about = [name, shard.data.schema[name].to_json()]
        return np.concatenate([*self._cached(shard, about, np.dtype("<i8"), _count(shard, name))])

    def tidy(self) -> None:
        if self._checked:
            self._checked.merge(self._samples)
        for file in self._cache.glob("*"):
            if file.name not in self._used:
                with contextlib.suppress(OSError):
                    file.unlink()

    def _cached(
        self, shard: BuiltShard, about: object, dtype: np.dtype[Any], parts: Iterator[Array]
    ) -> Iterator[Array]:
        """What the cache has of a shard, or else `parts`, which it then keeps."""
        file = self._cache / digest([versions.AUDIT, about, shard.shard.sha256])
        self._used.add(file.name)
        return _read(file, dtype) if _is_whole(file) else _write(file, parts)


def _read_rows(data: Dataset, start: int, embeddings: Embeddings, places: Array) -> Batch:
    return data.read(start + places, embeddings.fields, decode=False)


def _count(shard: BuiltShard, name: str) -> Iterator[Array]:
    field = shard.data.schema[name]
    counts = np.zeros(len(field.class_names or ()), "<i8")
    for rows in shard.spans([name]):
        for value in shard.data.read(rows, [name])[name]:
            leaves, _ = columns.flatten([value], field.depth)
            labels = np.concatenate([np.empty(0, np.int64), *leaves], axis=None).astype(np.int64)
            counts[labels[(labels >= 0) & (labels < len(counts))]] += 1  # once, however often
    yield counts


def _write(file: Path, parts: Iterator[Array]) -> Iterator[Array]:
    """A checksum at the end, and not a wait for the disk, guards against a write cut short."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial, checksum = file.with_suffix(f".{os.getpid()}"), 0
    with partial.open("wb") as stream:
        for part in parts:
            stream.write(data := part.tobytes())
            checksum = zlib.crc32(data, checksum)
            yield part
        stream.write(checksum.to_bytes(4))
    with contextlib.suppress(FileNotFoundError):  # the audit of another run has tidied it away
        partial.replace(file)


def _is_whole(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            checksum, size = 0, file.stat().st_size - 4
            for part in chunks(size, _BLOCK_BYTES):
                checksum = zlib.crc32(stream.read(part.stop - part.start), checksum)
            return size > 0 and stream.read() == checksum.to_bytes(4)
    except OSError:
        return False


def _read(file: Path, dtype: np.dtype[Any]) -> Iterator[Array]:
    with file.open("rb") as stream:
        for part in chunks((file.stat().st_size - 4) // dtype.itemsize, 4096):
            yield np.frombuffer(stream.read((part.stop - part.start) * dtype.itemsize), dtype)
