"""Copies the rows of `datasets` into a scan, so that the jobs after it need no such library."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from datakiln.core.errors import KilnError, suggest
from datakiln.core.guessed_roles import guess_roles
from datakiln.core.overlays.fields import photos_of
from datakiln.core.overlays.frames import Overlays
from datakiln.core.schema import Array, Batch, Column, Schema
from datakiln.sources.base import Scan, add_good_rows
from datakiln.sources.huggingface import media
from datakiln.sources.huggingface.fields import Joined, join
from datakiln.sources.huggingface.leaves import Leaf
from datakiln.sources.huggingface.parts import Part, Reject, ignore_bad_rows

_BATCH_ROWS_WITH_FILES = 64


class ArrowScanner:
    """`chosen` gives the fields that become `image`, `text`, `text_pair` and `label`."""

    def __init__(
        self,
        splits: Mapping[str, Sequence[Part]],
        declared: Sequence[Leaf],
        read_file: Callable[[str, Path | None], bytes],
        chosen: Mapping[str, str],
        overlays: Overlays,
        scan: Scan,
    ) -> None:
        self._splits, self._read_file, self._chosen, self._scan = splits, read_file, chosen, scan
        self._joined = join([part for parts in splits.values() for part in parts], declared)
        self._fields, self._overlays = _named(self._joined, chosen), overlays
        self._surveys: dict[str, media.ImageSurvey | media.SoundSurvey] = {}

    def run(self) -> dict[str, int]:
        """Gives the rows of each split, the bad ones too."""
        for split in self._splits:
            for part, table in self._tables(split, ignore_bad_rows):
                for field in self._joined:
                    with _explained(field, part):
                        field.survey(part, table)
        schema = self._schema()
        rows = {split: self._add_split(split, schema) for split in self._splits}
        notes = [field.gap_note() for field in self._joined]
        self._check_palettes(schema)
        for name, survey in self._surveys.items():
            schema[name], note = survey.settle(schema[name])
            notes.append(note and f"{name} {note}")
        for note in filter(None, notes):
            self._scan.warn(note)
        schema = self._overlays.settle(schema)
        for split in self._splits:
            self._scan.declare(split, schema)
        return rows

    def _tables(self, split: str, reject: Reject) -> Iterator[tuple[Part, pa.Table]]:
        has_files = any(field.is_file for field in self._joined)
        for part in self._splits[split]:
            for table in part.tables(reject):
                rows = _BATCH_ROWS_WITH_FILES if has_files else len(table) or 1
                for start in range(0, len(table), rows):
                    yield part, table[start : start + rows]

    def _schema(self) -> Schema:
        schema = guess_roles({name: field.field() for name, field in self._fields.items()})
        for option, own in self._chosen.items():
            field, kind = schema[option], option.removesuffix("_pair")
            if option != "label" and (field.kind != kind or field.depth):
                raise KilnError(f"{option}: {own} is not a single {kind}. Choose another field.")
            if field.role != "mask" or option != "label":
                schema[option] = dataclasses.replace(
                    field, role="target" if option == "label" else "content"
                )
        for name, field in schema.items():
            if field.kind == "image":
                self._surveys[name] = media.ImageSurvey(self._fields[name].feature.mode)
            elif field.kind == "audio":
                self._surveys[name] = media.SoundSurvey(self._fields[name].feature)
        return self._overlays.with_masks(schema)

    def _check_palettes(self, schema: Schema) -> None:
        """Beside a photo, an image with a palette more often holds ids than colours."""
        for name in photos_of(schema)[1:]:
            survey = self._surveys[name]
            may_hold_ids = isinstance(survey, media.ImageSurvey) and survey.has_palettes
            if may_hold_ids and "positions" not in schema[name].meta:
                raise KilnError(
                    f"The images of {name} have palettes, so they may hold ids or colours. Set "
                    f"`positions: {{{name}: mask}}` for ids, or `positions: {{{name}: none}}`."
                )

    def _add_split(self, split: str, schema: Schema) -> int:
        start, unreadable = 0, []

        def reject(where: str, reason: str) -> None:
            unreadable.append(where)
            self._scan.reject(split, where, reason)

        for part, table in self._tables(split, reject):
            self._add(split, start, part, table, schema)
            start += len(table)
        return start + len(unreadable)

    def _add(self, split: str, start: int, part: Part, table: pa.Table, schema: Schema) -> None:
        where = [f"{split} row {start + row}" for row in range(len(table))]
        weights = np.zeros(len(table), np.int64)
        rows: Batch = {"_where": where, "_bytes": weights}
        faults: dict[int, str] = {}
        for name, field in self._fields.items():
            with _explained(field, part):
                values, lengths, bad = field.read(part, table)
            if field.is_file or bad:
                owners = _owners(len(table), lengths)
                faults |= {owners[at]: f"its {name} {reason}" for at, reason in bad.items()}
                if field.is_file:
                    values = self._files(name, part, values, owners, weights, faults)
            rows[name] = field.nest(values, lengths)
        rows |= self._overlays.see(schema, where, rows, faults)
        add_good_rows(self._scan, split, rows, where, faults)

    def _files(
        self,
        name: str,
        part: Part,
        values: Column,
        owners: list[int],
        weights: Array,
        faults: dict[int, str],
    ) -> list[bytes]:
        """The bytes of each file. Its row gains a weight, or a fault."""
        files = []
        for value, row in zip(values, owners, strict=True):
            data = value.get("bytes") or b""
            try:
                if value.get("bytes") is None:
                    data = self._read_file(value["path"] or "", part.base)
                if name in self._surveys:
                    weights[row] += self._surveys[name].add(data)
            except (OSError, ValueError, *media.UNREADABLE) as error:
                file = f" {value['path']}" if value["path"] else ""
                faults[row] = f"its {name}{file}: {media.reason(error)}"
            files.append(data)
        return files


@contextlib.contextmanager
def _explained(field: Joined, part: Part) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise KilnError(
            f"{field.name} in {part.name} has no form that keeps its values: {error}. Correct its "
            "type, in the card if that states one."
        ) from None


def _owners(rows: int, lengths: list[Array]) -> list[int]:
    """The row that each value belongs to."""
    owners = np.arange(rows)
    for level in lengths:
        owners = np.repeat(owners, level)
    return list(owners.tolist())


def _named(fields: list[Joined], chosen: Mapping[str, str]) -> dict[str, Joined]:
    """The fields by their names in the output."""
    known = {field.name: field for field in fields}
    for option, own in chosen.items():
        if own not in known:
            raise KilnError(f"{option}: there is no field {own!r}; {suggest(own, known)}")
    named = {option: known[own] for option, own in chosen.items()}
    for field in fields:
        if (name := field.name) not in chosen.values():
            # A leading _ marks the pipeline's own columns, and a chosen name may be taken.
            while name in named or name.startswith("_"):
                name = f"hf_{name.lstrip('_')}"
            named[name] = field
    return named
