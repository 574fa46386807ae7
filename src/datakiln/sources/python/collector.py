"""The scan of a user's function: it learns the schema, and holds each record to it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, suggest
from datakiln.core.overlays.frames import Overlays
from datakiln.core.schema import LABEL, Batch, Json, Record, Schema
from datakiln.core.user_code import USER_ERRORS, UserFunction, explain
from datakiln.core.user_code.field_columns import store
from datakiln.core.user_code.field_types import learn_field
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.values import BadField, PilImage, plain_record, unwrapped
from datakiln.core.user_code.yielded import (
    image_fields,
    names_file,
    paths_in,
    texts_as_paths,
    with_images_read,
)
from datakiln.sources.base import Scan, add_good_rows
from datakiln.sources.python.classes import NAMES, Classes

_BATCH_ROWS = 1000
_BATCH_BYTES = 32 << 20
_FIRST_RECORDS = 16
"""So many show which fields of text hold paths. To try all texts would be slow."""


class RecordCollector:
    def __init__(
        self,
        scan: Scan,
        function: UserFunction,
        given: Mapping[str, FieldOptions],
        overlays: Overlays,
    ) -> None:
        self._scan, self._function, self._given = scan, function, given
        self._overlays = overlays
        self._schema: Schema = {}
        self._classes: dict[str, Classes] = {}
        self._samples = 0
        self._declared = {name for name, field in given.items() if field.kind}
        self._has_paths = False
        self._path_fields: set[str] = set()
        self._images = image_fields(given, {})

    def read(self, split: str, args: Json) -> None:
        names: list[str] = []
        records: list[Record] = []
        digests: list[str] = []
        size = 0
        with self._function.running() as function:
            for number, item in enumerate(self._items(function, split, args)):
                name = f"record {number} of {split}"
                record = self._take(split, name, item)
                if record is None:
                    continue
                path = record.get("path")
                names.append(path if isinstance(path, str) and path else name)
                records.append(record)
                if not self._schema and len(records) <= _FIRST_RECORDS:
                    self._path_fields |= {key for key, value in record.items() if names_file(value)}
                files = paths_in(list(record.values()))
                for key in sorted(self._path_fields) if self._path_fields else ():
                    files += texts_as_paths(record.get(key))
                digests.append(
                    "".join(map(self._function.recorder.note_value, files)) if files else ""
                )
                size += sum(map(_size, record.values()))
                if len(records) == _BATCH_ROWS or size > _BATCH_BYTES:
                    self._add(split, names, records, digests)
                    names, records, digests, size = [], [], [], 0
        if records:
            self._add(split, names, records, digests)

    def finish(self) -> None:
        schema = self._schema | {name: each.field() for name, each in self._classes.items()}
        schema = self._overlays.settle(schema) if schema else schema
        for split in self._scan.splits:
            self._scan.declare(split, schema)
            if LABEL in self._classes and self._classes[LABEL].are_scanned_as_numbers:
                self._scan.relabel(split, self._classes[LABEL].final_numbers())
        count = len(schema[LABEL].class_names or ()) if LABEL in self._classes else 0
        if LABEL not in self._given and count > max(20, self._samples // 2):
            self._scan.warn(
                f"`label` gives {count:,} classes for {self._samples:,} samples. If it holds no "
                "classes, give its kind, as in `fields: {label: text}`; if it does, `label`."
            )

    def _items(self, function: Callable[..., Any], split: str, args: Json) -> Iterator[Any]:
        """What the function gives, with an exception in the place of a record that failed."""
        count = 0
        try:
            found = function(split, **args)
        except USER_ERRORS as error:
            raise KilnError(
                f"{self._function.name}, for {split}, raised {explain(error)}"
            ) from None
        is_indexed = hasattr(found, "__getitem__") and hasattr(found, "__len__")
        is_wrong = isinstance(found, Mapping | str | bytes)
        if not is_wrong and (is_indexed or isinstance(found, Iterable)):
            # The loop that a `Sequence` inherits is a generator, and ends at any IndexError.
            by_index = getattr(type(found), "__iter__", None) in (None, Sequence.__iter__)
            try:
                for item in _indexed(found) if by_index else found:
                    yield item
                    count += 1
                return
            except USER_ERRORS as error:
                raise KilnError(
                    f"{self._function.name}, at record {count} of {split}, raised "
                    f"{explain(error)}\nA generator cannot go on after an exception, so "
                    "`on_error: skip` cannot reach the records after it. To skip a record, catch "
                    "the exception inside the loop and yield it: `except Exception as error: "
                    "yield error`."
                ) from None
        raise KilnError(
            f"{self._function.name} returned a value of type {type(found).__name__} for {split}. "
            "It should yield a dict for each sample."
        )

    def _take(self, split: str, name: str, item: Any) -> Record | None:
        if isinstance(item, dict | Mapping):
            try:
                return with_images_read(plain_record(item), self._images)
            except BadField as error:
                raise self._refusal(name, error) from None
            except Exception as error:  # PIL reads a file only when its pixels are asked for
                item = error
        if not isinstance(item, USER_ERRORS):
            raise self._refusal(name, f"it is of type {type(item).__name__}. Yield a dict")
        self._scan.reject(split, name, f"{self._function.name} raised {explain(item)}")
        return None

    def _refusal(self, name: str, reason: object) -> KilnError:
        return KilnError(f"{self._function.name}, for {name}: {reason}.")

    def _add(self, split: str, names: list[str], records: list[Record], digests: list[str]) -> None:
        rows: Batch = {}
        bad: dict[int, str] = {}
        try:
            if not self._schema:
                self._learn(records)
                self._has_paths = any(digests)
                self._schema = self._overlays.with_masks(self._schema)
            self._check_names(records)
            for name, field in self._schema.items():
                values = [record.get(name) for record in records]
                if name not in self._classes:
                    rows[name], faults = store(name, values, field, name in self._declared)
                    bad |= faults
                elif self._classes[name].are_scanned_as_numbers:
                    classes = self._classes[name]
                    rows[name] = classes.provisional(classes.names_of(values))
                else:
                    rows[NAMES + name] = self._classes[name].names_of(values)
        except BadField as error:
            raise self._refusal(names[error.row], error) from None
        arrays = [name for name, field in self._schema.items() if field.shape]
        given = {name: [unwrapped(each.get(name)) for each in records] for name in arrays}
        rows |= self._overlays.see(self._schema, names, given, bad)
        rows["_where"] = names
        if self._has_paths:  # a step may open such a file, so its content belongs to the row
            rows["_contents"] = digests
        if (group := f"{NAMES}{self._scan.group_by}") in rows:
            rows["_group"] = [str(value) for value in rows[group]]
        if files := [rows[n] for n, f in self._schema.items() if f.encoding and not f.depth]:
            sizes = [sum(len(file or b"") for file in row) for row in zip(*files, strict=True)]
            rows["_file_bytes"] = np.array(sizes, np.int64)
        add_good_rows(self._scan, split, rows, names, bad)
        self._samples += len(records) - len(bad)

    def _learn(self, records: list[Record]) -> None:
        found = dict.fromkeys(name for record in records for name in record)
        if not found:
            raise KilnError(f"{self._function.name} yields empty dicts. Give each a field.")
        for name in found | dict(self._given):
            if name not in found and name != LABEL:
                raise BadField(
                    name, f"is in `fields` but not in the record: {suggest(name, found)}"
                )
            values = [record[name] for record in records if name in record]
            given = self._given.get(name)
            field = self._schema[name] = learn_field(name, values, given, "content")
            if field.kind == "label" and not (given and given.names):
                self._classes[name] = Classes(name, field)

    def _check_names(self, records: list[Record]) -> None:
        """A record may go without its class, as in a test split."""
        known = self._schema.keys()
        is_class = LABEL in known and self._schema[LABEL].kind == "label"
        required = known - {LABEL} if is_class else set(known)
        for row, record in enumerate(records):
            if record.keys() == known:
                continue
            if new := record.keys() - known:
                reason = "is new: the first records did not have it. Give it in every record"
                raise BadField(min(new), reason, row)
            if absent := required - record.keys():
                raise BadField(min(absent), "is absent. Give it in every record", row)


def _indexed(samples: Any) -> Iterator[Any]:
    for index in range(len(samples)):
        try:
            item = samples[index]
        except USER_ERRORS as error:
            item = error
        yield item


def _size(value: Any) -> int:
    """Roughly the memory that a plain value takes, or will take."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, PilImage):
        return 4 * value.image.width * value.image.height
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8
