"""Turns scanned rows into records: the source's `load`, then each step."""

import dataclasses
import itertools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core import columns
from datakiln.core.conform import conform
from datakiln.core.schema import Array, Batch, Field, Json, Schema, schema_to_json
from datakiln.core.work import ROW, Work
from datakiln.pipeline.spool import Spool
from datakiln.sources.base import Source


def loads_nothing(spec: DatasetSpec) -> bool:
    """Whether the scanned rows are the records already."""
    return not spec.transforms and type(spec.source).load is Source.load


def load(spec: DatasetSpec, spool: Spool, rows: Array, schema: Schema, work: Work) -> Batch:
    """The source's records of these rows, less any that it rejects. `ROW` tells which is which."""
    scanned, before = spool.batch(rows) | {ROW: rows}, len(work.dropped)
    batch = spec.source.load(scanned, schema, work)
    if ROW not in batch:
        dropped = [each.row for each in work.dropped[before:]]
        kept = columns.take(scanned, np.flatnonzero(~np.isin(rows, dropped)))
        batch = {name: kept[name] for name in kept if name.startswith("_")} | batch
    return conform(batch, schema, f"the source {spec.source_name}")


def apply_steps(spec: DatasetSpec, batch: Batch, schemas: Sequence[Schema], work: Work) -> Batch:
    """`schemas` are those before the first step, and after each."""
    for name, (before, after) in zip(spec.transforms, itertools.pairwise(schemas), strict=True):
        if columns.count(batch):
            work.after = after
            batch = spec.transforms[name].apply(batch, before, work)
            batch = conform(batch, after, f"the step {name}")
    return batch


def schemas_of(spec: DatasetSpec, schema: Schema, learnt: Json) -> list[Schema]:
    """The schemas before the first step and after each, given what `learn_steps` found."""
    schemas = [schema]
    for name, step in spec.transforms.items():
        if step.learns_schema:
            known, (order, changed) = schemas[-1], learnt[name]
            fields = known | {key: Field.from_json(field) for key, field in changed.items()}
            schemas.append({key: fields[key] for key in order})
        else:
            schemas.append(step.output_schema(schemas[-1]))
    return schemas


def learn_steps(
    spec: DatasetSpec, batch: Batch, schema: Schema, work: Work, sketches: dict[int, Json]
) -> tuple[Batch, Json]:
    """Apply the steps, and give the fields that each step which learns its schema has changed.

    Steps that no row reaches are absent from those. `sketches` has each first row's, by step, and
    gains those of the batch.
    """
    learnt: Json = {}
    for name, step in spec.transforms.items():
        if step.learns_schema:
            work.sketches = {row: each[name] for row, each in sketches.items() if name in each}
            if not columns.count(batch):
                batch = {key: [] for key in (ROW, *schema)}
            batch, after = step.learn(batch, schema, work)
            if not work.sketches:
                break
            for row, sketch in work.sketches.items():
                sketches[row][name] = sketch
            changed = {key: field for key, field in after.items() if schema.get(key) != field}
            learnt[name] = [list(after), schema_to_json(changed)]
        else:
            after = work.after = step.output_schema(schema)
            if columns.count(batch):
                batch = step.apply(batch, schema, work)
        batch, schema = conform(batch, after, f"the step {name}"), after
    return batch, learnt


def without_classes_and_sizes(schema: Schema) -> Json:
    """What stays the same when a dataset grows. Channels stay in: `load` may convert to them."""
    bare = {}
    for name, field in schema.items():
        channels = field.shape[2:] if field.kind == "image" else ()
        bare[name] = dataclasses.replace(field, class_names=None, shape=channels)
    return schema_to_json(bare)


def checksums(batch: Batch, names: Sequence[str]) -> Array:
    """Of each record's values in these fields, in the very form in which they are written."""
    found = [0] * columns.count(batch)
    for name in names:
        column = batch[name]
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            rows: Any = np.ascontiguousarray(column).reshape(len(column), -1)
            found = list(map(zlib.crc32, rows, found))
        elif set(map(type, column)) == {str}:
            texts = [text.encode("utf-8", "surrogatepass") for text in column]
            found = list(map(zlib.crc32, texts, found))
        else:
            found = list(map(_checksum, column, found))
    return np.array(found, np.uint32)


def _checksum(value: Any, before: int) -> int:
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="surrogatepass"), before)
    if isinstance(value, bytes):
        return zlib.crc32(value, before)
    if isinstance(value, list):
        for item in value:
            before = _checksum(item, before + 1)
        return before
    return zlib.crc32(np.asarray(value).tobytes(), before)
