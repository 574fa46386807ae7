"""WebDataset shards, byte for byte as `webdataset.ShardWriter(mtime=0)` writes them."""

import dataclasses
import functools
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_batch
from datakiln.core.manifest import META, Manifest
from datakiln.core.schema import Array, Batch, Column, Field, Schema
from datakiln.formats import npz
from datakiln.formats._huggingface import list_splits
from datakiln.formats.base import EXTENSION, KEY, Format
from datakiln.formats.webdataset import tar


class WebDataset(Format):
    version = 1
    suffix = ".tar"
    shard_samples = 1000
    read_rank = 2

    def gives_back(self, field: Field) -> bool:
        return field.encoding is None or field.kind == "image"

    def write(
        self,
        file: BinaryIO,
        schema: Schema,
        batches: Iterable[Batch],
        first: int,
        scratch: Path | None = None,
    ) -> None:
        members, written = _members(schema, scratch), 0
        not_images = [name for name, field in schema.items() if field.kind != "image"]
        for batch in batches:
            batch = batch | decode_batch({name: batch[name] for name in not_images}, schema)
            encoded = [[each.encode(value) for value in batch[each.field]] for each in members]
            pieces: list[bytes] = []
            for key, *sample in zip(_keys(batch, schema, first), *encoded, strict=True):
                for member, data in zip(members, sample, strict=True):
                    pieces += tar.member(key, member.ending, data)
            written += file.write(b"".join(pieces))
            first += columns.count(batch)
        file.write(tar.trailer(written))

    def open(self, file: BinaryIO, schema: Schema, samples: int) -> "_TarReader":
        return _TarReader(file, schema, samples)

    def extras(self, manifest: Manifest) -> dict[str, bytes]:
        shards = [
            {"url": f"../{shard.name}", "nsamples": shard.samples, "filesize": shard.size}
            for shard in manifest.shards
        ]
        index = {"wids_version": 1, "name": str(manifest.split_id), "shardlist": shards}
        return {f"{META}/wids.json": json.dumps(index, indent=1).encode()}

    def index(self, manifests: Sequence[Manifest]) -> dict[str, bytes]:
        return list_splits(manifests)


def _keys(batch: Batch, schema: Schema, first: int) -> list[bytes]:
    if KEY in batch and KEY not in schema:
        return [key.encode() for key in batch[KEY]]
    return [b"%06d" % number for number in range(first, first + columns.count(batch))]


@dataclasses.dataclass(frozen=True)
class _FieldFile:
    """How one field is kept. Its extension tells webdataset's decoders what it is."""

    field: str
    ending: bytes
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


_USUAL = {"label": ("cls",), "image": ("ppm", "png"), "text": ("txt",)}
"""These fields are named by their extension alone, as WebDataset's users expect."""


def _members(schema: Schema, scratch: Path | None = None) -> list[_FieldFile]:
    """In the order in which they lie in a sample, which the kind of image file does not change."""
    members, taken = [], set()
    for number, (name, field) in enumerate(schema.items()):
        extension, encode, decode = _codec(field, scratch)
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name.replace("/", "."))[:70]
        if stem.lower() in taken:  # webdataset folds names to lower case
            stem = f"{stem}_{number}"
        taken.add(stem.lower())
        ending = f".{extension}" if extension in _USUAL.get(name, ()) else f".{stem}.{extension}"
        shown = (
            ending.removesuffix("png") + _file_extension(field) if extension == "png" else ending
        )
        members.append((ending, _FieldFile(name, shown.encode(), encode, decode)))
    return [member for _, member in sorted(members, key=lambda pair: pair[0])]


def _file_extension(field: Field) -> str:
    """One for all of a field's image files, since Hugging Face loses those under any other.

    Readers tell a file's kind by its content. The name follows the field's `meta` where that
    says anything, and else what such a field mostly holds.
    """
    if (known := field.meta.get("file_format")) in ("jpeg", "png", "webp"):
        return "jpg" if known == "jpeg" else str(known)
    if EXTENSION in field.meta:
        return str(field.meta[EXTENSION])
    photos = field.dtype == "uint8" and not field.fixed and field.shape[-1] in (3, None)
    return "jpg" if photos and field.role != "mask" else "png"


def _codec(
    field: Field, scratch: Path | None
) -> tuple[str, Callable[[Any], bytes], Callable[[bytes], Any]]:
    if field.depth and field.dtype == "str":
        return "json", lambda value: json.dumps(value).encode(), json.loads
    if field.depth:
        plain = field if field.kind == "image" else dataclasses.replace(field, encoding=None)
        return (
            "npz",
            lambda value: _to_npz(value, plain, scratch),
            lambda data: _from_npz(data, plain),
        )
    if field.dtype == "str":
        return "txt", str.encode, bytes.decode
    if field.kind == "image" and field.encoding:
        return "png", bytes, bytes
    if field.dtype == "bytes":
        return "bin", bytes, bytes
    if field.kind == "label" and not field.shape:
        return "cls", lambda label: b"%d" % label, int
    if field.kind == "image" and field.dtype == "uint8" and field.shape[2:] in ((1,), (3,)):
        return "ppm", _to_ppm, _from_ppm
    return "npy", lambda value: _to_npy(value, field), _from_npy


def _to_ppm(image: Array) -> bytes:
    height, width, channels = image.shape
    return b"P%d\n%d %d\n255\n%b" % (5 if channels == 1 else 6, width, height, image.tobytes())


def _from_ppm(data: bytes) -> Array:
    magic, size, _, pixels = data.split(b"\n", 3)
    width, height = size.split()
    shape = (int(height), int(width), 1 if magic == b"P5" else 3)
    return np.ndarray(shape, np.uint8, bytearray(pixels))


def _to_npy(value: Any, field: Field) -> bytes:
    array = np.asarray(value, field.dtype)
    return _npy_header(array.shape, array.dtype) + array.tobytes()


@functools.lru_cache(maxsize=4096)
def _npy_header(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """NumPy takes far longer over a header than over a small array."""
    file = io.BytesIO()
    descr = np.lib.format.dtype_to_descr(dtype)
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def _from_npy(data: bytes) -> Any:
    start = 10 + int.from_bytes(data[8:10], "little")
    shape, dtype = _npy_layout(data[:start])
    return np.frombuffer(data, dtype, offset=start).reshape(shape).copy()[()]


@functools.lru_cache(maxsize=4096)
def _npy_layout(header: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    file = io.BytesIO(header)
    np.lib.format.read_magic(file)
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    return shape, dtype


def _to_npz(value: Any, field: Field, scratch: Path | None) -> bytes:
    file = io.BytesIO()
    npz.FORMAT.write(file, {"value": field}, [{"value": [value]}], 0, scratch)
    return file.getvalue()


def _from_npz(data: bytes, field: Field) -> Any:
    reader = npz.FORMAT.open(io.BytesIO(data), {"value": field}, 1)
    return reader.read(np.array([0]), ["value"])["value"][0]


class _TarReader:
    def __init__(self, file: BinaryIO, schema: Schema, samples: int) -> None:
        self._file = file
        members = _members(schema)
        listed = tar.list_members(file, samples * len(members))
        self._spans = np.array(listed)[:, ::-1].reshape(samples, len(members), 2).copy()
        """The size and the offset of each member of each sample."""
        self._columns = {}
        for slot, member in enumerate(members):
            field = schema[member.field]
            if field.dense and member.ending.endswith((b".ppm", b".npy")):
                # Such a file ends in its values, and its header says no more than the schema.
                sizes, offsets = self._spans[:, slot].T
                offsets += sizes - field.nbytes
                sizes[:] = field.nbytes
                self._columns[member.field] = slot, functools.partial(_joined, field)
            else:
                self._columns[member.field] = slot, functools.partial(_decoded, field, member)
        self.nbytes = self._spans.nbytes

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        batch: Batch = {}
        descriptor = itertools.repeat(self._file.fileno())
        spans = self._spans.take(rows, axis=0).transpose(1, 2, 0).tolist()
        for name in fields:
            slot, to_column = self._columns[name]
            batch[name] = to_column(list(map(os.pread, descriptor, *spans[slot])))
        return batch


def _joined(field: Field, values: list[bytes]) -> Column:
    shape: Any = (len(values), *field.shape)
    return np.ndarray(shape, field.dtype, bytearray().join(values))


def _decoded(field: Field, member: _FieldFile, files: list[bytes]) -> Column:
    values = list(map(member.decode, files))
    return values if field.kind == "image" and field.encoding else columns.to_column(values, field)


FORMAT = WebDataset()
