"""Lists a prepared dataset as light rows, and loads the records of any of them."""

import collections
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from datakiln.core.columns import batched
from datakiln.core.content import content_fields
from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import MEDIA, UNLABELLED, Batch, Column, Field, Schema, class_names_of
from datakiln.core.system.inputs import changed
from datakiln.formats.base import EXTENSION
from datakiln.formats.tfds import shards, wire
from datakiln.formats.tfds.dataset import PreparedDataset
from datakiln.formats.tfds.example import decode_column, read_lists, stored_keys, values_key
from datakiln.sources.base import Scan, add_good_rows

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class _Record:
    number: int
    position: int
    payload: bytes
    example: wire.Lists


class TfdsScanner:
    """Scans one config. `names` gives the dataset's own name for each field of the output."""

    def __init__(
        self, dataset: PreparedDataset, names: Mapping[str, str], schema: Schema, scan: Scan
    ) -> None:
        self._dataset, self._names, self._schema, self._scan = dataset, names, schema, scan
        self._features = {name: dataset.features[own] for name, own in names.items()}
        self._classes = len(class_names_of(self._schema) or ())
        content = {n: stored_keys(names[n], self._features[n]) for n in content_fields(schema)}
        self._content = [key for keys in content.values() for key in keys]
        self._media = {
            name: keys
            for name, keys in content.items()
            if schema[name].kind in MEDIA and len(content) > 1
        }
        self._binary: set[str] = set()
        self._extensions = {n: "png" for n, field in schema.items() if field.kind == "image"}
        self._group = scan.group_by and self._single(scan.group_by)

    def run(self) -> None:
        for split in self._scan.splits:
            for file, expected in self._dataset.parts[split].files.items():
                self._scan_file(split, file, expected)
        for name, feature in self._features.items():
            if feature.loses_lengths:
                self._scan.warn(f"TFDS stored no lengths for {name}, so each record has one row")
        for name in sorted(self._binary):
            field = self._schema[name]
            self._schema[name] = Field(
                "bytes", "bytes", depth=field.depth, meta=field.meta, role=field.role
            )
            self._scan.warn(f"{name} holds data that is not UTF-8, so it is bytes and not text")
        for name, extension in self._extensions.items():
            meta = {**self._schema[name].meta, EXTENSION: extension}
            self._schema[name] = dataclasses.replace(self._schema[name], meta=meta)
        for split in self._scan.splits:
            self._scan.declare(split, self._schema)

    def _single(self, name: str) -> str:
        """The dataset's name for a field that has one value in each record."""
        fields = self._dataset.schema
        own = self._names.get(name, name)
        single = [each for each, field in fields.items() if not field.shape and not field.depth]
        if own not in single:
            raise KilnError(
                f"holdout.group_by: no field {name!r} has one value a record; "
                f"{suggest(name, single)}"
            )
        return own

    def _scan_file(self, split: str, file: str, expected: int | None) -> None:
        path, count = self._dataset.folder / file, 0
        found = enumerate(shards.records(path, self._dataset.container))
        parsed = (_Record(n, position, data, wire.parse(data)) for n, (position, data) in found)
        try:
            for records in batched(parsed, lambda r: len(r.payload), _BATCH_ROWS, _BATCH_BYTES):
                count += len(records)
                self._add(split, file, records)
        except (ValueError, IndexError) as error:
            raise shards.damaged(path, error) from None
        if expected not in (None, count):
            raise shards.damaged(path, f"it has {count:,} records, and should have {expected:,}")

    def _add(self, split: str, file: str, records: list[_Record]) -> None:
        rows: Batch = {
            "_file": [file] * len(records),
            "_position": np.array([each.position for each in records], np.int64),
            "_record": [_digest([each.payload]) for each in records],
            "_digest": [_digest_of(each.example, self._content) for each in records],
            "_bytes": np.array([2 * len(each.payload) for each in records], np.int64),
            "_where": [f"{file} record {each.number}" for each in records],
        }
        for name, keys in self._media.items():
            rows[f"_file/{name}"] = [
                # Records that lack the file have none in common.
                _digest_of(each.example, keys if _has_any(each.example, keys) else self._content)
                for each in records
            ]
        for name in self._extensions:  # TFDS keeps files as given, whatever a feature says
            key = values_key(self._names[name], self._features[name])
            files, _ = read_lists([records[0].example], key, wire.BYTES)
            if any(file.startswith(b"\xff\xd8") for file in files):
                self._extensions[name] = "jpg"
        faults = self._text_faults(records)
        if self._classes:
            labels = rows["label"] = np.asarray(self._column(records, self._names["label"]))
            for row in np.flatnonzero((labels < UNLABELLED) | (labels >= self._classes)).tolist():
                faults[row] = f"its label is {labels[row]}, and there are {self._classes} classes"
        if self._schema.get("path") == Field("text", "str"):
            rows["path"] = self._column(records, self._names["path"])
        if self._group:
            rows["_group"] = [str(value) for value in self._column(records, self._group)]
        add_good_rows(self._scan, split, rows, list(rows["_where"]), faults)

    def _column(self, records: list[_Record], own: str) -> Column:
        examples = [each.example for each in records]
        return decode_column(examples, own, self._dataset.features[own], "backslashreplace")

    def _text_faults(self, records: list[_Record]) -> dict[int, str]:
        """The rows whose text is not UTF-8. In a plain string tensor that is no fault."""
        faults: dict[int, str] = {}
        for name, feature in self._features.items():
            if feature.field.dtype != "str" or name in self._binary:
                continue
            key = values_key(self._names[name], feature)
            values, counts = read_lists([each.example for each in records], key, wire.BYTES)
            rows = np.repeat(np.arange(len(records)), counts).tolist()
            bad = [row for row, value in zip(rows, values, strict=True) if not _is_utf8(value)]
            if feature.surely_text or name in ("text", "text_pair", "path"):
                faults |= dict.fromkeys(bad, f"its {self._names[name]} is not UTF-8 text")
            elif bad:
                self._binary.add(name)
        return faults


def load(dataset: PreparedDataset, names: Mapping[str, str], rows: Batch, schema: Schema) -> Batch:
    """The records of scanned rows, in their order. Each file is read forwards, once."""
    wanted = list(zip(rows["_file"], np.asarray(rows["_position"]).tolist(), strict=True))
    by_file = collections.defaultdict(list)
    for file, position in sorted(set(wanted)):
        by_file[file].append(position)
    payloads = {
        (file, position): payload
        for file, positions in by_file.items()
        for position, payload in shards.records(dataset.folder / file, dataset.container, positions)
    }
    if [_digest([payloads.get(each, b"")]) for each in wanted] != list(rows["_record"]):
        raise changed(str(dataset.folder))
    examples = [wire.parse(payloads[each]) for each in wanted]
    try:
        return {
            name: decode_column(
                examples, own, dataclasses.replace(dataset.features[own], field=schema[name])
            )
            for name, own in names.items()
        }
    except ValueError as error:
        raise shards.damaged(dataset.folder, error) from None


def _has_any(example: wire.Lists, keys: Sequence[str]) -> bool:
    return any(len(example[key][1]) for key in keys if key in example)


def _digest_of(example: wire.Lists, keys: Sequence[str]) -> str:
    bodies = [example[key][1] if key in example else b"" for key in keys]
    return _digest([part for body in bodies for part in (wire.opening(len(body)), body)])


def _digest(parts: Sequence[wire.Buffer]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def _is_utf8(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return False
    return True
