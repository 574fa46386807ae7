"""The rows of a table that names files or lists classes. One job makes them from the parts."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from datakiln.core import arrow, columns
from datakiln.core.conform import conform_column
from datakiln.core.errors import abridge, plural
from datakiln.core.overlays.frames import Overlays
from datakiln.core.schema import Batch, Column, text_field
from datakiln.sources.base import Scan
from datakiln.sources.tables.kinds.base import Reader, Rows
from datakiln.sources.tables.kinds.classes import Label, LabelList
from datakiln.sources.tables.kinds.named_files import FILE, NamedFiles, Root
from datakiln.sources.tables.parse import LINE
from datakiln.sources.tables.tabulate import Table, Tabulator

_BATCH_ROWS = 10_000


class FileRows:
    def __init__(
        self,
        scan: Scan,
        tabulator: Tabulator,
        readers: Mapping[str, Reader | Label],
        overlays: Overlays,
    ) -> None:
        self._scan, self._tabulator, self._overlays = scan, tabulator, overlays
        self._labels = [each for each in readers.values() if isinstance(each, Label)]
        self._readers = {n: each for n, each in readers.items() if isinstance(each, Reader)}
        self._files = {n: each for n, each in readers.items() if isinstance(each, NamedFiles)}
        self._schema = tabulator.schema

    def add(self) -> None:
        tables = self._tabulator.tables
        learned = [[self._learn(table, *each) for each in _batches(table)] for table in tables]
        self._tabulator.number_labels(self._labels)
        for name, reader in self._readers.items():
            field = reader.settle()
            role = field.role if field.role == "mask" else self._schema[name].role
            self._schema[name] = dataclasses.replace(field, role=role)
        if self._files:
            self._schema.setdefault("path", text_field("identifier"))
        for table, each in zip(tables, learned, strict=True):
            classes = self._tabulator.classes(table, self._labels)
            for (first, batch), found in zip(_batches(table), each, strict=True):
                own = {name: values[first : first + len(batch)] for name, values in classes.items()}
                self._add(table, first, batch, found, dict(own))
            self._tabulator.reject_bad_rows(table)
        schema = self._overlays.settle(self._schema)
        for split in self._scan.splits:
            self._scan.declare(split, schema)
        for note in (note for reader in self._readers.values() for note in reader.notes()):
            self._scan.warn(note)

    def _learn(self, table: Table, first: int, batch: Any) -> dict[str, Any]:
        rows, learned = _rows(table, first, batch), {}
        for name, reader in self._readers.items():
            if name in table.parsed.reading.fields:
                if isinstance(reader, LabelList):
                    self._tabulator.adopt_class_names(table, name, reader.labels)
                learned[name] = reader.learn(batch.column(name).to_pylist(), rows)
        table.faults |= {first + row: reason for row, reason in rows.faults.items()}
        return learned

    def _add(
        self, table: Table, first: int, stored: Any, learned: dict[str, Any], batch: Batch
    ) -> None:
        rows, count = _rows(table, first, stored), len(stored)
        weights = np.zeros(count, np.int64)
        for name in self._schema:
            if name in learned:
                batch |= self._readers[name].convert(learned[name], rows)
                weights += batch.pop("_bytes", 0)
            elif name not in batch and (name != "path" or name in table.parsed.columns):
                batch[name] = self._column(stored, name)
        if "_group" in stored.schema.names:
            batch["_group"] = stored.column("_group").to_pylist()
        images = [name for name in self._files if self._schema[name].kind == "image"]
        surveys = {name: self._files[name].surveys(learned[name], rows.split) for name in images}
        batch |= self._overlays.see(self._schema, rows.where, surveys, rows.faults)
        if self._files:
            batch.setdefault("path", batch[FILE + next(iter(self._files))])
            batch |= {"_split": [rows.split] * count, "_bytes": weights}
            # Samples that share only a mask, such as an empty one, need not stay together.
            content = [name for name in self._files if self._schema[name].role == "content"]
            batch |= {f"_file/{name}": batch[name] for name in content}
        table.faults |= {first + row: reason for row, reason in rows.faults.items()}
        self._scan.add(rows.split, columns.without(batch | {"_where": rows.where}, rows.faults))

    def _column(self, stored: Any, name: str) -> Column:
        array = stored.column(name) if name in stored.schema.names else pa.nulls(len(stored))
        field = self._schema[name]
        column = arrow.to_column(array, pa.field(name, array.type), field)
        return conform_column(column, field) if field.dense else column


def _batches(table: Table) -> Iterator[tuple[int, Any]]:
    """Each with the position of its first row."""
    first = 0
    for segment in table.part.segments():
        for start in range(0, len(segment), _BATCH_ROWS):
            yield first + start, segment.slice(start, _BATCH_ROWS)
        first += len(segment)


def _rows(table: Table, first: int, batch: Any) -> Rows:
    where = [f"{table.parsed.where}{line}" for line in batch.column(LINE).to_pylist()]
    faults = {
        row: table.faults[first + row] for row in range(len(batch)) if first + row in table.faults
    }
    return Rows(table.split, where, faults)


def note_unnamed(scan: Scan, roots: Sequence[Root]) -> None:
    """Account for the files that no row names."""
    unnamed = [name for root in roots for name in root.files if name not in root.named]
    if roots:
        scan.describe(ignored={"not_named": len(unnamed)})
    if unnamed:
        scan.warn(f"No row names {plural(len(unnamed), 'file')} in `root`: {abridge(unnamed, 5)}.")
