"""The scan of tables: each file becomes a part, and the parts get one schema."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core import arrow
from datakiln.core.errors import KilnError, abridge
from datakiln.core.parts import Part, PartWriter
from datakiln.core.schema import UNLABELLED, Array, Json, Schema
from datakiln.core.system.inputs import changed
from datakiln.sources.base import Scan
from datakiln.sources.tables import paths
from datakiln.sources.tables.files import suffix_of
from datakiln.sources.tables.kinds.classes import Label
from datakiln.sources.tables.parse import LINE, Parser, content_of, converter_for
from datakiln.sources.tables.read_options import (
    Choices,
    Input,
    Reading,
    Wanted,
    inputs_in,
    inputs_of,
)
from datakiln.sources.tables.settle import Parsed, settle

_MOST_NOTES = 10


def parse_files(
    scan: Scan,
    entries: Mapping[str, list[paths.Entry]],
    readings: Mapping[str, Reading],
    names: Mapping[str, str],
) -> None:
    """Fill the cache with the parts of these inputs."""
    parts = _Parts(scan)
    for split, each in entries.items():
        for entry in each:
            if entry.key in names or (not entry.archive and entry.listing is not None):
                for source in inputs_in(entry):
                    if source.key in names:
                        parts.of(source, readings[split], Choices())


class _Parts:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan

    def of(self, source: Input, reading: Reading, choices: Choices) -> Part:
        if source.key not in self._scan.digests:
            raise changed(source.file.given)

        def read(writer: PartWriter) -> Json:
            facts = Parser(source, reading, choices).parse(writer.add)
            writer.content = content_of(facts)
            return facts

        place = [source.path_in_archive, suffix_of(source.file.path), source.partitions]
        settings = [place, dataclasses.asdict(reading), dataclasses.asdict(choices)]
        return self._scan.parse(source.key, settings, read)


@dataclasses.dataclass
class Table:
    """One file's part, with what the other files have decided of it."""

    split: str
    parsed: Parsed
    part: Part
    faults: dict[int, str] = dataclasses.field(default_factory=dict)
    """Why more of its rows are bad, by their positions in the part."""
    labels: dict[str, Array] = dataclasses.field(default_factory=dict)
    """The provisional numbers in each field of the kind `label`."""

    @property
    def good(self) -> Array:
        good = np.ones(self.part.rows, bool)
        good[list(self.faults)] = False
        return good


class Tabulator:
    def __init__(
        self,
        scan: Scan,
        entries: Mapping[str, list[paths.Entry]],
        readings: Mapping[str, Reading],
        fields: Mapping[str, Wanted],
    ) -> None:
        """Parses what is not yet cached. `fields` has those of all splits, or none."""
        self._scan, parts = scan, _Parts(scan)
        self.tables = [
            Table(split, Parsed(source, readings[split], part.facts), part)
            for split, sources in inputs_of(entries).items()
            for source in sources
            for part in [parts.of(source, readings[split], Choices())]
        ]
        self._account_for_files()
        self.tables = [
            table
            for table in self.tables
            if table.parsed.facts["rows"] or table.parsed.facts["bad"]
        ]
        by_file = {id(table.parsed): table for table in self.tables}

        def again(parsed: Parsed) -> Json:
            part = parts.of(parsed.source, parsed.reading, parsed.choices)
            by_file[id(parsed)].part = part
            return dict(part.facts)

        self.schema, notes = settle([table.parsed for table in self.tables], again)
        if fields:
            self.schema = _with_all(fields, self.schema)
        for note in notes:
            scan.warn(note)

    def _account_for_files(self) -> None:
        by_split = collections.defaultdict(list)
        for table in self.tables:
            by_split[table.split].append(table.parsed)
        for files in by_split.values():
            empty = [file for file in files if not (file.facts["rows"] or file.facts["bad"])]
            if len(empty) == len(files):
                why = files[0].facts.get("empty") if len(files) == 1 else None
                given = abridge([file.source.file.given for file in files], 3)
                raise KilnError(given + (why or " has no rows below its header."))
            if empty:
                shown = [file.source.file.shown for file in empty]
                self._scan.warn(f"These files have no rows: {abridge(shown, 5)}.")
            notes = [f"{f.source.file.shown} {note}" for f in files for note in f.facts["notes"]]
            for note in notes[:_MOST_NOTES]:
                self._scan.warn(note)
            if more := notes[_MOST_NOTES:]:
                self._scan.warn(f"The files have {len(more):,} more notes, the last: {more[-1]}")

    def adopt_class_names(self, table: Table, name: str, labels: Any) -> None:
        """Tell `labels` what the file calls the numbers in a field, if anything."""
        wanted = table.parsed.reading.fields[name]
        if names := table.parsed.facts["class_names"].get(wanted.option):
            labels.adopt(names, table.parsed.source.file.shown)

    def number_labels(self, readers: Sequence[Label]) -> None:
        """Settle the fields of the kind `label`. A row with a label that is none becomes bad."""
        for table in self.tables:
            present = [each for each in readers if each.name in table.parsed.reading.fields]
            for reader in present if table.part.rows else ():
                self.adopt_class_names(table, reader.name, reader.labels)
                numbers, first = [], 0
                for segment in table.part.segments():
                    numbers.append(reader.learn(segment.column(reader.name), table.faults, first))
                    first += len(segment)
                table.labels[reader.name] = np.concatenate(numbers)
            for reader in present if table.part.rows else ():
                reader.count(table.split, table.labels[reader.name][table.good])
        for reader in readers:
            self.schema[reader.name] = dataclasses.replace(
                reader.settle(), role=self.schema[reader.name].role
            )
            for note in reader.notes:
                self._scan.warn(note)

    def classes(self, table: Table, readers: Iterable[Label]) -> dict[str, Array]:
        """The class of each of a part's rows, by field."""
        return {
            each.name: each.convert(table.labels[each.name])
            if each.name in table.labels
            else np.full(table.part.rows, UNLABELLED, np.int64)
            for each in readers
        }

    def reject_bad_rows(self, table: Table) -> None:
        bad = list(map(tuple, table.parsed.facts["bad"]))
        if table.faults:
            lines = np.concatenate([arrow.numbers(each) for each in table.part.column(LINE).chunks])
            bad += [(int(lines[row]), reason) for row, reason in table.faults.items()]
        for line, reason in sorted(bad):
            self._scan.reject(table.split, f"{table.parsed.where}{line}", reason)

    def add_parts(self, readers: Sequence[Label]) -> None:
        """Add the rows of tables that need nothing more than their classes."""
        self.number_labels(readers)
        for table in self.tables:
            self.reject_bad_rows(table)
            if table.part.rows:
                classes, keep = self.classes(table, readers), table.good if table.faults else None
                self._scan.add_part(table.split, table.part, table.parsed.where, classes, keep)
        for split in self._scan.splits:
            self._scan.declare(split, self.schema)


def _with_all(fields: Mapping[str, Wanted], schema: Schema) -> Schema:
    """The schema in the order of the config, and with the fields that no split has."""
    found: Schema = {}
    for name, wanted in fields.items():
        own = {
            each: field
            for each, field in schema.items()
            if each == name or (each.startswith(f"{name}/") and each not in fields)
        }
        if not own:
            absent = converter_for(name, wanted._asdict(), Reading()).settle([], set()).field
            own = {name: dataclasses.replace(absent, role=wanted.role or "content")}
        found |= own
    return found


def account_for_others(scan: Scan, entries: Mapping[str, list[paths.Entry]]) -> None:
    """Name what else lies in a folder of tables, and may have been meant as one."""
    for split, each in entries.items():
        for listing in (entry.listing for entry in each if entry.listing is not None):
            for name, reason in listing.problems.items():
                scan.reject(split, name, reason)
            if others := sorted(listing.files.keys() - set(paths.tables_in(listing))):
                scan.warn(
                    f"Files in {split} that are no tables were left out: {abridge(others, 5)}."
                )
