"""Other datasets of the same config, merged split by split."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.errors import KilnError, some
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.options import Estimate, Folders, Name
from datakiln.core.schema import UNLABELLED, Batch, Field, Schema
from datakiln.sources.base import Layout, Scan, Source, UpstreamSplit


class Datasets(Source):
    """The built records of other datasets of this config. Classes merge by name."""

    version = 1

    names: list[Name] = pydantic.Field(
        alias="from", min_length=1, description="The datasets, in the order of their samples."
    )

    @pydantic.field_validator("names", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    def datasets(self) -> list[str]:
        return list(dict.fromkeys(self.names))

    def layout(self, folders: Folders) -> Layout | None:
        layout: Layout = {}
        for each in self.upstream:
            splits = (*layout.get(each.config, ()), each.split)
            layout[each.config] = tuple(dict.fromkeys(splits))
        return layout or None

    def _of(self, config: str | None) -> list[UpstreamSplit]:
        return [each for each in self.upstream if each.config == config]

    def inputs(self, folders: Folders, config: str | None) -> Mapping[str, str]:
        return {
            f"{each.dataset}/{each.split}": f"{each.folder}/{MANIFEST}" for each in self._of(config)
        }

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        built = [
            Manifest.read(Path(each.folder)) for each in self._of(config) if each.split == split
        ]
        samples, size = sum(each.samples for each in built), sum(each.size for each in built)
        return Estimate(samples, 0.5 + size / 50e6, stored_bytes=size, decoded_bytes=size)

    def scan(self, scan: Scan) -> None:
        from datakiln.reading.dataset import Dataset

        opened = {each: Dataset([each.folder]) for each in self._of(scan.config)}
        schema = _merged([(each.dataset, data.schema) for each, data in opened.items()])
        for each, data in opened.items():
            (manifest,) = data.manifests
            step = max(1, min(4096, (16 << 20) * len(data) // manifest.size))
            for start in range(0, len(data), step):
                rows = range(start, min(start + step, len(data)))
                batch = _converted(data.read(rows, decode=False), data.schema, schema)
                names = (
                    batch["path"] if "path" in batch else [f"{each.split} {row}" for row in rows]
                )
                scan.add(each.split, batch | {"_where": [f"{each.dataset}: {n}" for n in names]})
        for split in scan.splits:
            scan.declare(split, schema)


def _merged(schemas: list[tuple[str, Schema]]) -> Schema:
    first, merged = schemas[0][0], dict(schemas[0][1])
    for dataset, schema in schemas:
        if differing := sorted(schema.keys() ^ merged.keys()):
            raise KilnError(
                f"{first} and {dataset} cannot be merged, since only one has {some(differing)}. "
                "Give both the same fields, as with a `map` step."
            )
        for name, field in schema.items():
            kinds = [(f.kind, f.dtype, f.depth, len(f.shape)) for f in (merged[name], field)]
            if kinds[0] != kinds[1] or merged[name].meta != field.meta:
                raise KilnError(
                    f"{first} and {dataset} cannot be merged, since their {name} differs: "
                    f"{merged[name].to_json()} and {field.to_json()}. Build both the same way."
                )
            merged[name] = _joined(merged[name], field)
    return merged


def _joined(one: Field, other: Field) -> Field:
    """An encoding stays only where the readers give the encoded bytes, which is for images."""
    shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    names = tuple(dict.fromkeys((*(one.class_names or ()), *(other.class_names or ())))) or None
    encoding = one.encoding if one.encoding == other.encoding and one.kind == "image" else None
    return dataclasses.replace(one, shape=shape, class_names=names, encoding=encoding)


def _converted(batch: Batch, own: Schema, merged: Schema) -> Batch:
    result = {}
    for name, field in merged.items():
        column = batch[name] if field.encoding else decode_column(batch[name], own[name])
        names = own[name].class_names
        if names and field.class_names and names != field.class_names[: len(names)]:
            numbers = {each: number for number, each in enumerate(field.class_names)}
            table = np.array([*(numbers[each] for each in names), UNLABELLED])
            column = columns.map_leaves(table.take, column, field.depth)
        result[name] = np.asarray(column) if field.dense else list(column)
    return result


SOURCE = Datasets
