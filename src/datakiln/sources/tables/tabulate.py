"""The scan of `source: table`. Cells wait in a temporary file until every column is settled."""

import dataclasses
import hashlib
import pickle
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from datakiln.core.errors import KilnError, plural, some
from datakiln.core.schema import Batch, Schema, text_field
from datakiln.sources.base import Scan, add_good_rows
from datakiln.sources.tables.cells import GROUP, OpenTable, Request, fold
from datakiln.sources.tables.fields import ColumnOptions
from datakiln.sources.tables.kinds.base import Part
from datakiln.sources.tables.kinds.choose import Readers
from datakiln.sources.tables.kinds.classes import Label
from datakiln.sources.tables.kinds.named_files import FILE, NamedFiles, Root
from datakiln.sources.tables.options import column_of, field_name
from datakiln.sources.tables.paths import TableFile
from datakiln.sources.tables.rows import batches, read_tables

_PATTERN = re.compile(r"[\\^$*+(\[]")
"""What shows that `group_by` is a pattern for the files' paths."""


def option_of(name: str) -> str:
    """What a message calls the option that gives a field's column."""
    return f"columns.{name}.from"


class Tabulator:
    def __init__(self, scan: Scan, fields: Mapping[str, ColumnOptions], readers: Readers) -> None:
        """With no `fields`, every column of the first file becomes one."""
        self._scan, self._fields, self._make = scan, fields, readers
        self._readers = {name: readers.declared(name, each) for name, each in fields.items()}
        self._files = {n: r for n, r in self._readers.items() if isinstance(r, NamedFiles)}
        self._schema: Schema = {}
        self._first = ""

    def run(
        self, files: Mapping[str, Sequence[TableFile]], requests: Mapping[str, Request]
    ) -> None:
        with tempfile.TemporaryFile(dir=self._scan.folders.output) as waiting:
            for split, each in files.items():
                for learned in self._learn(split, each, self._with_group(requests[split], split)):
                    pickle.dump(learned, waiting)
            self._settle()
            for part, learned in _unpickled(waiting):
                self._add(part, learned)
        notes = [note for reader in self._readers.values() for note in reader.notes()]
        for note in (*notes, *self._make.texts.notes()):
            self._scan.warn(note)

    def _with_group(self, request: Request, split: str) -> Request:
        group = self._scan.group_by
        if not group or split != "train" or not self._fields or group in self._fields:
            return request
        if self._files and (group == "path" or _PATTERN.search(group)):
            return request
        return dataclasses.replace(request, columns={**request.columns, GROUP: column_of(group)})

    def _learn(
        self, split: str, files: Sequence[TableFile], request: Request
    ) -> Iterator[tuple[Part, dict[str, Any]]]:
        for file, table, rows in read_tables(self._scan, files, request):
            names = self._names(file, table, request)
            group = self._group_among(names) if split == "train" else None
            for where, cells in batches(rows, lambda *bad: self._scan.reject(split, *bad)):
                part = Part(split, where, {}, table.delimiter)
                found = dict(zip(names, map(list, zip(*cells, strict=True)), strict=True))
                learned = {
                    name: reader.learn(found[name], part)
                    for name, reader in self._readers.items()
                    if name in found
                }
                if group:
                    learned["_group"] = [cell.strip() for cell in found[group]]
                yield part, learned

    def _names(self, file: TableFile, table: OpenTable, request: Request) -> list[str]:
        """The field of each of a file's cells. Its readers are made ready for them."""
        if self._fields:
            for name, reader in self._readers.items():
                if isinstance(reader, Label) and option_of(name) in table.class_names:
                    reader.labels.adopt(table.class_names[option_of(name)], file.shown)
            known = {option_of(name): name for name in self._fields}
            return [known.get(option, option) for option in request.columns]
        names = list(map(field_name, table.names))
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise KilnError(
                f"{file.given} has several columns called {twice!r}. Rename them, or give them "
                "by number in `columns`."
            )
        if not self._readers:
            self._first, self._readers = file.given, self._make.undeclared(names, file.given)
        spelled = {fold(name): name for name in self._readers}
        names = [n if n in self._readers else spelled.get(fold(n), n) for n in names]
        if odd := sorted(set(names) ^ self._readers.keys()):
            raise KilnError(
                f"only one of {self._first} and {file.given} has the columns {some(odd)}. Choose "
                "the fields in `columns`, and list a split without targets in `unlabelled`."
            )
        return names

    def _group_among(self, names: list[str]) -> str | None:
        """What holds the groups. If nothing does, the holdout says so, or matches the paths."""
        wanted = column_of(self._scan.group_by or "")
        for name in (GROUP, self._scan.group_by):
            if name in names:
                return name
        if isinstance(wanted, int):
            return names[wanted] if wanted < len(names) else None
        return next((name for name in names if wanted and fold(name) == fold(wanted)), None)

    def _settle(self) -> None:
        for name, reader in self._readers.items():
            field = reader.settle()
            role = self._make.roles.get(name) or field.role
            self._schema[name] = dataclasses.replace(field, role=role)
            further = reader.further_fields()
            if taken := further.keys() & self._readers.keys():
                raise KilnError(f"{name} brings the field {taken.pop()}. Rename yours.")
            self._schema |= further
        if self._files:
            self._schema.setdefault("path", text_field("identifier"))
        for split in self._scan.splits:
            self._scan.declare(split, self._schema)

    def _add(self, part: Part, learned: dict[str, Any]) -> None:
        count = len(part.where)
        batch: Batch = {"_where": part.where}
        weights = np.zeros(count, np.int64)
        for name, reader in self._readers.items():
            if name in learned:
                batch |= reader.convert(learned[name], part)
                weights += batch.pop("_bytes", 0)
            else:
                batch[name] = reader.absent(count)
        if "_group" in learned:
            batch["_group"] = learned["_group"]
            for row, group in enumerate(learned["_group"]):
                if not group:
                    part.faults.setdefault(row, "the group is empty")
        if self._files:
            self._match_masks(learned, part)
            batch.setdefault("path", batch[FILE + next(iter(self._files))])
            batch |= {"_split": [part.split] * count, "_bytes": weights}
            batch["_digest"] = self._digests(batch)
        add_good_rows(self._scan, part.split, batch, part.where, part.faults)

    def _match_masks(self, learned: dict[str, Any], part: Part) -> None:
        """A mask lies over the first image, pixel by pixel."""
        kinds = {name: self._fields[name].kind for name in self._files}
        image = next((name for name, kind in kinds.items() if kind == "image"), None)
        if image is None:
            return
        for mask in (name for name, kind in kinds.items() if kind == "mask"):
            surveys = (self._files[n].surveys(learned[n], part.split) for n in (mask, image))
            for row, (over, under) in enumerate(zip(*surveys, strict=True)):
                if row not in part.faults and over["size"] != under["size"]:
                    sizes = ["{}x{}".format(*each["size"]) for each in (over, under)]
                    part.faults[row] = (
                        f"the {mask} {learned[mask][row]} is {sizes[0]}, and its {image} is "
                        f"{sizes[1]} when upright"
                    )

    def _digests(self, batch: Batch) -> list[str]:
        content = [name for name, field in self._schema.items() if field.role == "content"]
        found = [batch[name] for name in content or self._files]
        plain = (each if isinstance(each, list) else each.tolist() for each in found)
        return [hashlib.sha256(ascii(row).encode()).hexdigest() for row in zip(*plain, strict=True)]


def _unpickled(file: IO[bytes]) -> Iterator[Any]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)


def note_unnamed(scan: Scan, roots: Sequence[Root]) -> None:
    """Account for the files that no row names."""
    unnamed = [name for root in roots for name in root.files if name not in root.named]
    if roots:
        scan.describe(ignored={"not_named": len(unnamed)})
    if unnamed:
        scan.warn(f"No row names {plural(len(unnamed), 'file')} in `root`: {some(unnamed, 5)}.")
