"""How many samples a shard holds, where the config does not say."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from datakiln.config import DatasetSpec
from datakiln.core import arrow
from datakiln.core.schema import Array, Field, Schema
from datakiln.formats.base import Format
from datakiln.pipeline.rows import Rows, runs
from datakiln.transforms.base import ImageSize

SHARD_BYTES = 256 << 20
"""The cap. Shards are cut before any sample is made, so it holds as well as the guess below."""
_PIXELS_A_BYTE = 3
"""In a photo's file."""


def default_shard_size(
    spec: DatasetSpec, format: Format, table: Rows, rows: Array, schemas: list[Schema]
) -> int:
    """`schemas` are those before the first step, and after each."""
    if spec.pack:
        return max(1, min(spec.source.shard_samples, SHARD_BYTES // (12 * spec.pack.length)))
    size = _scanned_size(table, rows, schemas[0])
    for step in spec.transforms.values():
        size = step.image_size(size)
    fields = schemas[-1].values()
    images = [field for field in fields if field.kind == "image" and not field.dense]
    has_files = spec.images_as == "files" or any(field.encoding for field in images)
    varying = size.file_bytes if has_files else 0
    varying += sum(size.pixels * _pixel_bytes(field) for field in images if not field.encoding)
    fixed = sum(field.nbytes for field in fields if not (field.encoding and format.keeps_encodings))
    usual = format.shard_samples or spec.source.shard_samples
    return max(1, min(usual, SHARD_BYTES // max(fixed, varying, 1)))


def _pixel_bytes(field: Field) -> int:
    return math.prod(count or 3 for count in field.shape[2:]) * np.dtype(field.dtype).itemsize


def _scanned_size(table: Rows, rows: Array, schema: Schema) -> ImageSize:
    images = [name for name, field in schema.items() if field.kind == "image"]
    held = [name for name in images if table.holds(name)]
    if "_file_bytes" in table.columns:
        size = _typical(table.column("_file_bytes", rows))
    elif held:
        size = _typical(
            np.concatenate(
                [table.compute(rows[run], held, _bytes) for run in runs(table.sizes(rows))]
            )
        )
        if not any(schema[name].encoding for name in held):
            return ImageSize(pixels=size // 3, file_bytes=0)
    elif images and "_bytes" in table.columns:
        size = _typical(table.column("_bytes", rows))
    else:
        size = 0
    return ImageSize(pixels=size * _PIXELS_A_BYTE, file_bytes=size)


def _bytes(segment: pa.RecordBatch) -> Array:
    return np.asarray(sum(map(arrow.row_sizes, segment.columns)), np.uint64)


def _typical(sizes: ArrayLike) -> int:
    """Rounded up to a power of two, so that an edited file does not move every boundary."""
    return 1 << int(np.mean(np.asarray(sizes))).bit_length()
