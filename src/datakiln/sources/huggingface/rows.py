"""Copies the rows of `datasets` into a scan, so that the jobs after it need no such library."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from datakiln.core.errors import KilnError, some, suggest
from datakiln.core.guessed_roles import guess_roles
from datakiln.core.schema import UNLABELLED, Array, Batch, Column, Schema
from datakiln.sources.base import Scan, add_good_rows
from datakiln.sources.huggingface import media
from datakiln.sources.huggingface.leaves import Leaf, leaves_of

_BATCH_BYTES = 16 << 20
_BATCH_ROWS, _BATCH_ROWS_WITH_FILES = 8192, 64
_POSITIONS = re.compile("box|point|polygon|landmark|segmentation|[xy]_?(min|max)", re.I)


class ArrowScanner:
    """`chosen` gives the fields that become `image`, `text`, `text_pair` and `label`."""

    def __init__(
        self,
        splits: Mapping[str, Any],
        read_file: Callable[[str], bytes],
        chosen: Mapping[str, str],
        scan: Scan,
    ) -> None:
        self._splits, self._read_file, self._chosen, self._scan = splits, read_file, chosen, scan
        self._leaves = _named(leaves_of(_shared_features(splits)), chosen)
        self._surveys: dict[str, media.ImageSurvey | media.SoundSurvey] = {}

    def run(self) -> None:
        for split in self._splits:
            for _, table in self._tables(split):
                for leaf in self._leaves.values():
                    leaf.note_gaps(table)
        schema = self._schema()
        for split in self._splits:
            for start, table in self._tables(split):
                self._add(split, start, table, schema)
        notes = [leaf.gap_note() for leaf in self._leaves.values()]
        for name, survey in self._surveys.items():
            schema[name], note = survey.settle(schema[name])
            notes.append(note and f"{name} {note}")
        notes.append(_note_on_positions(schema))
        for note in filter(None, notes):
            self._scan.warn(note)
        for split in self._splits:
            self._scan.declare(split, schema)

    def _tables(self, split: str) -> Iterator[tuple[int, pa.Table]]:
        data = self._splits[split].with_format("arrow")
        has_files = any(leaf.is_file for leaf in self._leaves.values())
        fitting = _BATCH_BYTES * len(data) // max(data.data.nbytes, 1)
        rows = max(1, min(fitting, _BATCH_ROWS_WITH_FILES if has_files else _BATCH_ROWS))
        for start in range(0, len(data), rows):
            yield start, data[start : start + rows]

    def _schema(self) -> Schema:
        schema = guess_roles({name: leaf.field() for name, leaf in self._leaves.items()})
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
                self._surveys[name] = media.ImageSurvey()
            elif field.kind == "audio":
                self._surveys[name] = media.SoundSurvey(self._leaves[name].feature)
        return schema

    def _add(self, split: str, start: int, table: pa.Table, schema: Schema) -> None:
        where = [f"{split} row {start + row}" for row in range(len(table))]
        weights = np.zeros(len(table), np.int64)
        rows: Batch = {"_where": where, "_bytes": weights}
        faults: dict[int, str] = {}
        for name, leaf in self._leaves.items():
            try:
                values, lengths = leaf.read(table)
            except pa.ArrowException as error:
                raise KilnError(
                    f"{leaf.name} in {split} has no form that keeps its values: {error}. Cast it "
                    "or remove it with `datasets`, and save the dataset again."
                ) from None
            if leaf.is_file:
                values = self._files(name, values, _owners(len(table), lengths), weights, faults)
            elif classes := len(schema[name].class_names or ()):
                labels, owners = np.asarray(values), _owners(len(table), lengths)
                for k in np.flatnonzero((labels < UNLABELLED) | (labels >= classes)):
                    faults[owners[k]] = (
                        f"its {name} is {labels[k]}, and there are {classes} classes"
                    )
            rows[name] = leaf.nest(values, lengths)
        add_good_rows(self._scan, split, rows, where, faults)

    def _files(
        self, name: str, values: Column, owners: list[int], weights: Array, faults: dict[int, str]
    ) -> list[bytes]:
        """The bytes of each file. Its row gains a weight, or a fault."""
        files = []
        for value, row in zip(values, owners, strict=True):
            data = value["bytes"] or b""
            try:
                if value["bytes"] is None:
                    data = self._read_file(value["path"] or "")
                if name in self._surveys:
                    weights[row] += self._surveys[name].add(data)
            except (OSError, ValueError, *media.UNREADABLE) as error:
                file = f" {value['path']}" if value["path"] else ""
                faults[row] = f"its {name}{file}: {media.reason(error)}"
            files.append(data)
        return files


def _note_on_positions(schema: Schema) -> str | None:
    """`datasets` has no feature for boxes or points, so only a name can tell of them."""
    names = [n for n, field in schema.items() if field.kind == "tensor" and _POSITIONS.search(n)]
    if not names or not any(field.kind == "image" for field in schema.values()):
        return None
    return (
        f"`resize` does not move positions in {some(names)}, since `datasets` does not record "
        "their layout. If you resize, move them by each record's `scale` and `offset`."
    )


def _owners(rows: int, lengths: list[Array]) -> list[int]:
    """The row that each value belongs to."""
    owners = np.arange(rows)
    for level in lengths:
        owners = np.repeat(owners, level)
    return list(owners.tolist())


def _shared_features(splits: Mapping[str, Any]) -> Any:
    (first, data), *others = splits.items()
    for split, other in others:
        for name in [*data.features, *other.features]:
            if data.features.get(name) != other.features.get(name):
                raise KilnError(
                    f"The splits {first} and {split} differ in the column {name}. Make a dataset "
                    "of each, with `splits`."
                )
    return data.features


def _named(leaves: list[Leaf], chosen: Mapping[str, str]) -> dict[str, Leaf]:
    """The leaves by their names in the output."""
    known = {leaf.name: leaf for leaf in leaves}
    for option, own in chosen.items():
        if own not in known:
            raise KilnError(f"{option}: there is no field {own!r}; {suggest(own, known)}")
    named = {option: dataclasses.replace(known[own]) for option, own in chosen.items()}
    for leaf in leaves:
        if (name := leaf.name) not in chosen.values():
            # A leading _ marks the pipeline's own columns, and a chosen name may be taken.
            while name in named or name.startswith("_"):
                name = f"hf_{name.lstrip('_')}"
            named[name] = leaf
    return named
