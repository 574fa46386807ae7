"""Parquet files, as Hugging Face `datasets`, pandas and Arrow read them."""

import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Batch, Field, Schema
from datakiln.formats._huggingface import list_splits
from datakiln.formats.base import Format, ShardReader


class Parquet(Format):
    version = 2
    suffix = ".parquet"
    pads_numbers = True
    has_row_groups = True
    takes_arrow = True
    read_rank = 20

    def gives_back(self, field: Field) -> bool:
        return field.encoding in (None, "image")

    def warm_up(self) -> None:
        importlib.import_module("datakiln.formats.parquet.writer")

    def write(
        self,
        file: BinaryIO,
        schema: Schema,
        batches: Iterable[Batch],
        first: int,
        scratch: Path | None = None,
    ) -> None:
        from datakiln.formats.parquet.writer import write_shard

        write_shard(file, schema, batches)

    def open(self, file: BinaryIO, schema: Schema, samples: int) -> ShardReader:
        from datakiln.formats.parquet.reader import ParquetReader

        return ParquetReader(file, schema, samples)

    def index(self, manifests: Sequence[Manifest]) -> dict[str, bytes]:
        return list_splits(manifests)


FORMAT = Parquet()
