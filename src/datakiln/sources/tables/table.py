"""A table of numbers, texts, labels and the names of image, mask or audio files."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

import pydantic

from datakiln.core.errors import abridge
from datakiln.core.options import Estimate, Folders
from datakiln.core.schema import Batch, Json, Role, Schema
from datakiln.core.system.archives import unpack
from datakiln.core.system.walk import locate
from datakiln.core.work import Work
from datakiln.sources._folders.source import mean_size
from datakiln.sources._overlays import Overlaid
from datakiln.sources.base import Scan
from datakiln.sources.tables import paths
from datakiln.sources.tables.cells import GROUP
from datakiln.sources.tables.fields import FILES, LABELS, ColumnOptions, FieldEntry
from datakiln.sources.tables.kinds.named_files import FILE, Root
from datakiln.sources.tables.options import TableSource, Word, column_of, field_name
from datakiln.sources.tables.read_options import Reading, Wanted

_MAY_BE_ABSENT = (*LABELS, "text", "date", "float16", "float32", "float64")
_PATTERN = re.compile(r"[\\^$*+(\[]")
"""What shows that `group_by` is a pattern for the files' paths."""


class Table(Overlaid, TableSource):
    """Rows of numbers, texts and labels, and of the image, mask or audio files that they name."""

    columns: dict[Word, FieldEntry] = pydantic.Field(
        {},
        description="Each field of the records, with its kind or its options. Default: every "
        "column, with the type that the file stores; in CSV, numbers where all of its cells are.",
    )
    decimal: Literal[".", ","] | None = pydantic.Field(
        None, description="The decimal mark of numbers. Default: as found."
    )

    version = 2

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in self.columns:
            if name != field_name(name):
                raise ValueError(
                    f"{name!r} cannot name a field: write `{field_name(name)}`, and give the "
                    "column in its `from`"
                )
        if self.columns and len(self._fields) < len(self.columns) + len(self.keep):
            raise ValueError("`keep` repeats a field: take it out")
        if self.header is False and self.reading("", None).request.by_name:
            raise ValueError("with `header: false`, give each field a `from`, as a number from 0")
        for name, options in self._fields.items():
            if isinstance(options.root, dict) and options.root.keys() != self.split_paths.keys():
                splits = abridge(list(self.split_paths))
                raise ValueError(f"give {name} one `root`, or one for each of {splits}")
        if self.unlabelled:
            self._check_unlabelled_fields()
        return self

    def _check_unlabelled_fields(self) -> None:
        targets = {name: each for name, each in self._fields.items() if each.is_target}
        if not 0 < len(targets) < len(self._fields):
            raise ValueError(
                "`unlabelled` needs `columns` with a label or a `role: target`, and something else"
            )
        for name, options in targets.items():
            if options.kind not in _MAY_BE_ABSENT:
                raise ValueError(
                    f"the kind {options.kind} has no value for a {name} that is absent: make "
                    f"{abridge(self.unlabelled)} a dataset of its own"
                )

    @functools.cached_property
    def _fields(self) -> dict[str, ColumnOptions]:
        """Empty where the file has to tell."""
        kept = {
            field_name(column): ColumnOptions.model_validate(
                {"from": column, "kind": "text", "role": "identifier"}
            )
            for column in self.keep
        }
        return self.columns | kept if self.columns else {}

    @property
    def _file_fields(self) -> dict[str, ColumnOptions]:
        return {name: each for name, each in self.columns.items() if each.kind in FILES}

    @property
    def shard_samples(self) -> int:  # type: ignore[override]
        return 1000 if self._file_fields else TableSource.shard_samples

    def recipe_options(self) -> Json:
        """The order of the fields is part of it, and where their files lie is not."""
        options = super().recipe_options()
        if self.columns:
            options["columns"] = [
                {"name": name} | {key: value for key, value in each.items() if key != "root"}
                for name, each in options["columns"].items()
            ]
        return options

    @property
    def loads_files(self) -> bool:
        return bool(self._file_fields or self.positions)

    @property
    def _wanted(self) -> dict[str, Wanted]:
        def role(options: ColumnOptions) -> Role | None:
            usual: Role | None = "content" if options.kind in FILES else None
            return options.role or ("target" if options.is_target else usual)

        return {
            name: Wanted(f"columns.{name}.from", each.kind, role(each), each.format)
            for name, each in self._fields.items()
        }

    def reading(self, split: str, group_by: str | None) -> Reading:
        absent = [
            n for n, each in self._fields.items() if each.is_target and split in self.unlabelled
        ]
        fields = {name: each for name, each in self._wanted.items() if name not in absent}
        given = {n: n if each.column is None else each.column for n, each in self._fields.items()}
        columns = {each.option: (given[name], each.kind) for name, each in fields.items()}
        group = column_of(group_by) if group_by else None
        if group_by and fields:
            group = group_by if group_by in fields else None
            of_paths = self._file_fields and (group_by == "path" or _PATTERN.search(group_by))
            if group is None and not of_paths:
                columns[GROUP] = (column_of(group_by), "text")
        request = self.request(columns, required=False)
        keep = () if fields else tuple(self.keep)
        return Reading(request, fields, keep, self.decimal, self.compose, group)

    def _root_path(self, options: ColumnOptions, split: str) -> str:
        if isinstance(options.root, dict):
            return options.root[split]
        return options.root or paths.folder_around(self.split_paths[split])

    def _roots(self, folders: Folders) -> dict[str, dict[str, Root]]:
        """By field and split. Those that name one folder share its Root."""
        known: dict[str, Root] = {}
        roots: dict[str, dict[str, Root]] = {}
        for name, options in self._file_fields.items():
            for split in self.split_paths:
                path = os.path.normpath(self._root_path(options, split))
                root = known.setdefault(path, Root(path, f"root {len(known)}/", folders))
                root.tests.append(options.may_name)
                roots.setdefault(name, {})[split] = root
        return roots

    def inputs(self, folders: Folders, config: str | None) -> dict[str, str]:
        found, roots = super().inputs(folders, config), self._roots(folders)
        for root in _distinct(roots):
            found |= root.inputs()
        for name, each in roots.items():
            found |= {f"{name} of {split} in {root.key}": "" for split, root in each.items()}
        return found

    def estimate(self, folders: Folders, config: str | None, split: str) -> Estimate:
        rows = super().estimate(folders, config, split)
        if not self._file_fields:
            return rows
        samples = size = 0
        for name, roots in self._roots(folders).items():
            files = list(roots[split].inputs().values())
            # Splits that share a root are taken to share its files evenly.
            share = 1 / list(roots.values()).count(roots[split])
            growth = 2 if self.columns[name].kind == "audio" else 1
            samples = max(samples, int(len(files) * share))
            size += int(len(files) * share * mean_size(files) * growth)
        samples = samples if samples > 1 else rows.samples
        scan, load = rows.scan_seconds + samples * 1e-4, samples * 1e-4 + size / 60e6
        return Estimate(samples, scan, load, 600 + samples // 500, size, size)

    def scan_files(self, scan: Scan, files: Mapping[str, str]) -> None:
        from datakiln.sources.tables.tabulate import parse_files

        parse_files(scan, self.entries(scan.folders), self.readings(scan), files)

    def scan(self, scan: Scan) -> None:
        from datakiln.sources.tables.kinds.choose import readers_of
        from datakiln.sources.tables.kinds.classes import Label
        from datakiln.sources.tables.tabulate import Tabulator, account_for_others

        entries, roots = self.entries(scan.folders), self._roots(scan.folders)
        readers = readers_of(self._fields, roots, scan)
        if not roots:
            account_for_others(scan, entries)
        tabulator = Tabulator(scan, entries, self.readings(scan), self._wanted)
        labels = [each for each in readers.values() if isinstance(each, Label)]
        if len(labels) == len(readers) and not self.positions:
            tabulator.add_parts(labels)
            return
        from datakiln.sources.tables.file_rows import FileRows, note_unnamed

        FileRows(scan, tabulator, readers, self.overlays()).add()
        note_unnamed(scan, _distinct(roots))

    def load(self, rows: Batch, schema: Schema, work: Work) -> Batch:
        batch = dict(rows)
        bad: dict[int, str] = {}
        for name in self._file_fields:
            batch[name], faults = self._load_files(name, rows, schema, work)
            for row, reason in faults.items():
                bad.setdefault(row, f"the {name} {rows[FILE + name][row]}: {reason}")
        return self.upright(work.reject(batch, bad), schema, work)

    def _load_files(
        self, name: str, rows: Batch, schema: Schema, work: Work
    ) -> tuple[list[Any], dict[int, str]]:
        options = self.columns[name]
        roots = {s: unpack(self._root_path(options, s), work.folders) for s in set(rows["_split"])}
        found = zip(rows["_split"], rows[FILE + name], rows[name], strict=True)
        files = [(locate(roots[split], file), digest) for split, file, digest in found]
        if options.kind == "audio":
            from datakiln.sources.tables.kinds import audio

            return audio.load(files, schema[name])
        from datakiln.core.overlays import masks
        from datakiln.sources.tables.kinds import photos

        if options.kind == "mask":
            return masks.load(files, schema[name], work.threads)
        return photos.load(files, options, work)


def _distinct(roots: Mapping[str, Mapping[str, Root]]) -> list[Root]:
    return list(dict.fromkeys(root for each in roots.values() for root in each.values()))


SOURCE = Table
