"""Reduces each sample to a few digests, which are cached shard by shard."""

import contextlib
import hashlib
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Shard
from datakiln.core.schema import (
    LABEL,
    MEDIA,
    UNLABELLED,
    Array,
    Batch,
    Column,
    Schema,
    class_names_of,
    schema_to_json,
)
from datakiln.core.system.progress import Progress
from datakiln.reading.dataset import Dataset
from datakiln.reports import versions
from datakiln.reports.audit.thumbnails import SIDE, thumbnails

_BATCH_BYTES = 16 << 20


def signature_type(schema: Schema, fields: Sequence[str]) -> np.dtype[Any]:
    """`exact` is equal for copies. `loose` leaves out media, and how a text is written."""
    parts: list[Any] = [("exact", "<u8"), ("loose", "<u8"), ("label", "<i8")]
    if _picture(schema, fields):
        parts.append(("thumbnail", "u1", (SIDE, SIDE)))
    return np.dtype(parts)


def sign(batch: Batch, schema: Schema, fields: Sequence[str], threads: int = 1) -> Array:
    """The signatures of a batch that holds `fields`, and `label` if there are classes."""
    signatures = np.zeros(columns.count(batch), signature_type(schema, fields))
    signatures["label"] = batch.get(LABEL, UNLABELLED) if class_names_of(schema) else UNLABELLED
    picture = _picture(schema, fields)
    for name in fields:
        field, column = schema[name], batch[name]
        exact = loose = _digest_column(column)
        if field.dtype == "str":
            loose = _digest_column(columns.map_leaves(plain_text, column, field.depth))
        signatures["exact"] = _mix(signatures["exact"], exact)
        if field.kind not in MEDIA or not picture:
            signatures["loose"] = _mix(signatures["loose"], loose)
        if name == picture:
            pixels = column if field.encoding in (None, "image") else decode_column(column, field)
            signatures["thumbnail"] = thumbnails(pixels, field, threads)
    return signatures


class Signer:
    """Signs splits. A shard is read only if its content is new to the cache."""

    def __init__(self, cache: Path, threads: int) -> None:
        self._cache, self._threads = cache, threads
        self._used: set[str] = set()

    def sign_split(self, data: Dataset, fields: Sequence[str], into: Array) -> None:
        manifest = data.manifests[0]
        fingerprint = digest([versions.AUDIT, schema_to_json(data.schema), fields])
        progress, start = Progress(f"auditing {manifest.place}", len(data)), 0
        for shard in manifest.shards:
            part, file = into[start : start + shard.samples], digest([fingerprint, shard.sha256])
            self._used.add(file)
            if not self._recall(file, part):
                for rows in _spans(shard, data.schema, fields):
                    names = {*fields, LABEL} if class_names_of(data.schema) else fields
                    batch = data.read(rows + start, sorted(names), decode=False)
                    part[rows] = sign(batch, data.schema, fields, self._threads)
                    progress.advance(len(rows))
                self._save(file, part.tobytes())
            start += shard.samples

    def forget_unused(self) -> None:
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


def _picture(schema: Schema, fields: Sequence[str]) -> str | None:
    """The field in which to look for near copies: the first image, one in colour if possible."""
    images = [name for name in fields if schema[name].kind == "image" and not schema[name].depth]
    images = [name for name in images if len(schema[name].shape) in (2, 3)]
    return min(images, key=lambda name: schema[name].shape[2:] != (3,), default=None)


class _Significant(dict[int, int | None]):
    """A table for `str.translate` that drops punctuation, spaces and invisible characters."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        dropped = category[0] in "PZ" or category in ("Cc", "Cf") or chr(code) == "`"
        self[code] = None if dropped else code
        return self[code]


_SIGNIFICANT = _Significant()
_DROPPED_ASCII = bytes(code for code in range(128) if _SIGNIFICANT[code] is None)


def plain_text(text: str) -> bytes:
    """A text less its case, spacing and punctuation. One that has nothing else is left whole."""
    if text.isascii():
        plain = text.encode().lower().translate(None, _DROPPED_ASCII)
    else:
        plain = _utf8(unicodedata.normalize("NFKC", text).casefold().translate(_SIGNIFICANT))
    return plain or _utf8(text)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _digest_column(column: Column) -> Array:
    """64 bits for each value. Equal values get the same whether they come in an array or a list."""
    if not isinstance(column, np.ndarray):
        return _digest_all(map(_serialize, column))
    if column.ndim == 1 and column.itemsize <= 8:
        return np.ascontiguousarray(column).view(f"u{column.itemsize}").astype(np.uint64)
    header, data = _header(column[0]), column.tobytes()
    size = len(data) // len(column)
    return _digest_all(header + data[k * size : (k + 1) * size] for k in range(len(column)))


def _digest_all(values: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join([hashlib.sha256(v).digest() for v in values]), "<u8")[::4]


def _serialize(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return _utf8(value)
    if isinstance(value, list):
        return _digest_all(map(_serialize, value)).tobytes()
    array = np.asarray(value)
    return _header(array) + array.tobytes()


def _header(value: Array) -> bytes:
    return f"{value.dtype}{value.shape}".encode()


def _mix(state: Array, digests: Array) -> Array:
    """Fold one field into the digest of those before it, with the finalizer of SplitMix64."""
    mixed = state + digests + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
    result: Array = mixed ^ mixed >> 31
    return result
