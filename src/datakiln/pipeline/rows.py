"""The scanned rows of one of a source's splits, in parts that can be read in any order."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from datakiln.core import arrow, columns
from datakiln.core.hashes import mix
from datakiln.core.keys import sample_keys
from datakiln.core.parts import Part
from datakiln.core.schema import LABEL, Array, Batch, Column, Json, Schema, schema_from_json
from datakiln.pipeline.index import ENTRY, LISTED, column_or_nulls, named_hashes
from datakiln.pipeline.samples import Names

_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 14
_OPEN_SEGMENTS = 8192
"""Linux allows a process 65,530 mappings."""


def runs(weights: Array) -> Iterator[slice]:
    """Cut rows of these sizes into batches of bounded size. A huge row is a batch of its own."""
    ends, start = np.cumsum(weights), 0
    while start < len(weights):
        fit = int(np.searchsorted(ends, ends[start] - weights[start] + _BATCH_BYTES, side="right"))
        stop = min(max(fit, start + 1), start + _BATCH_ROWS)
        yield slice(start, stop)
        start = stop


def slices(count: int, size: int = 1 << 16) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


class Rows:
    """`description` has the `schema` of the records, and the `parts` with their `where` and their
    `added` columns. A finished scan adds the rows' `columns`, the `held` fields among those, the
    `keyed` columns, and `labelled`: whether the index has the classes.
    """

    def __init__(self, folder: Path, description: Json) -> None:
        self.folder, self.description = folder, description
        self.name: str = description["name"]
        self.schema: Schema = schema_from_json(description["schema"])
        """In the source's own numbering of classes."""
        parts = description["parts"]
        self._parts = [Part(folder / each["file"]) for each in parts]
        self._segments = [
            (at, k) for at, each in enumerate(parts) for k in range(len(each["rows"]))
        ]
        self._starts = columns.offsets([count for each in parts for count in each["rows"]])
        self._part_of_segment = np.array([at for at, _ in self._segments])
        self._name_patterns = [f"{each['where']}\0" for each in parts]
        self.count = int(self._starts[-1])
        self.segment = functools.lru_cache(_OPEN_SEGMENTS)(self._open)

    @property
    def columns(self) -> list[str]:
        return list(self.description["columns"])

    def holds(self, field: str) -> bool:
        """Whether the rows hold a field itself, and not the name of a file or nothing at all."""
        return field in self.description["held"]

    @property
    def is_from_readers(self) -> bool:
        """Whether all parts have Arrow's own types, and none what Python code handed over."""
        return all(each["where"] is not None for each in self.description["parts"])

    @property
    def labelled(self) -> bool:
        return bool(self.description["labelled"])

    @property
    def index_file(self) -> Path:
        return self.folder / "index"

    @functools.cached_property
    def index(self) -> Array:
        return np.asarray(np.memmap(self.index_file, ENTRY, "r"))

    def keys(self, rows: Array) -> Array:
        """The first half of each, which is all that a lock file and a list of samples keep."""
        return np.asarray(self.index["key"][:, 0][rows])

    def whole_keys(self, rows: Array) -> Array:
        return np.asarray(self.index["key"][rows]).view("S16")[:, 0]

    def labels(self, rows: Array) -> Array:
        return np.asarray(self.index["label"][rows])

    def sizes(self, rows: Array) -> Array:
        return np.asarray(self.index["size"][rows], np.int64)

    def loaded_sizes(self, rows: Array, schemas: Sequence[Schema]) -> Array:
        """The memory that each row takes at most, on its way through these schemas."""
        decoded = max(sum(field.nbytes for field in schema.values()) for schema in schemas)
        sizes: Array = np.maximum(self.sizes(rows), decoded)
        return sizes + self.column("_bytes", rows) if "_bytes" in self.columns else sizes

    def fingerprints(self, rows: Array, but: Collection[str] = ()) -> Array:
        """Of all that decides each row's record, apart from these of the `LISTED` fields."""
        entries = self.index.take(rows)
        rest = entries["rest"].copy()
        for name in LISTED:
            if name == LABEL and self.labelled and name not in but:
                rest += mix(entries["label"].astype(np.uint64))
            elif name in self.columns and name not in but:
                rest += self.compute(rows, [name], lambda s, n=name: named_hashes(s.column(0), n))
        return np.asarray(entries["key"] + mix(rest)[:, None]).view("S16")[:, 0]

    def hashes(self, rows: Array, names: Sequence[str], exact: bool = True) -> Array:
        """64 bits for each row's values in these columns. Unless `exact`, 1.1 equals "1.10"."""

        def of(segment: pa.RecordBatch) -> Array:
            keys, spellings = sample_keys(segment.columns)
            return np.asarray(keys[:, 0] + spellings if exact else keys[:, 0])

        stored = [name for name in names if not (name == LABEL and self.labelled)]
        found = np.zeros(len(rows), np.uint64)
        for run in runs(self.sizes(rows)) if stored else ():
            found[run] = self.compute(rows[run], stored, of)
        return found if stored == list(names) else found + mix(self.labels(rows).astype(np.uint64))

    def compute(self, rows: Array, names: Sequence[str], function: Callable[..., Array]) -> Array:
        """A number for each row, from a function of record batches that have these columns."""
        found = np.zeros(len(rows), np.uint64)
        pieces, order = self._gather(rows, names)
        if pieces:
            found[order] = np.concatenate([function(piece) for piece, _ in pieces])
        return found

    def column(self, name: str, rows: Array) -> Column:
        return self.batch(rows, [name])[name]

    def batch(self, rows: Array, names: Sequence[str] | None = None, texts: bool = True) -> Batch:
        """By default all columns that `load` gets. Without `texts`, a reader's stay in Arrow."""
        wanted = [n for n in self.columns if n != "_line"] if names is None else names
        stored = [name for name in wanted if not (name == LABEL and self.labelled)]
        pieces, order = self._gather(rows, stored) if stored else ([], slice(None))
        back = None if isinstance(order, slice) else np.argsort(order)
        batch: Batch = {name: [] for name in stored}
        if len(pieces) == 1:
            piece, is_typed = pieces[0]
            batch = self._decoded(
                piece if back is None else arrow.take(piece, back), is_typed, texts
            )
        elif pieces:
            batch = columns.concat([self._decoded(*piece, texts=True) for piece in pieces])
            batch = batch if back is None else columns.take(batch, back)
        if len(stored) < len(wanted):
            batch[LABEL] = self.labels(rows).astype(np.int64)
        if names is None and "_line" in self.columns:
            batch["_where"] = cast(Column, self.short_names(rows))
        return batch

    def _decoded(self, piece: pa.RecordBatch, is_typed: bool, texts: bool) -> Batch:
        batch: Batch = {}
        for stored, array in zip(piece.schema, piece.columns, strict=True):
            field = self.schema.get(stored.name) if is_typed and self.holds(stored.name) else None
            is_text = field is not None and field.dtype == "str" and not field.depth
            stays = not texts and is_text and arrow.is_string(array.type) and not array.null_count
            is_own = not is_typed and self.holds(stored.name) and arrow.is_text(stored)
            if not texts and is_own and self.schema[stored.name].dtype == "str":
                with contextlib.suppress(pa.ArrowInvalid):  # a file's name may be no UTF-8
                    array, stays = array.cast(pa.large_string()), not array.null_count
            batch[stored.name] = array if stays else arrow.to_column(array, stored, field)
        return batch

    def names(self, rows: Array) -> list[str]:
        """What a message calls each row."""
        return self.short_names(rows).spelled()

    def short_names(self, rows: Array) -> Names:
        if "_line" in self.columns:
            lines = self.compute(rows, ["_line"], lambda s: arrow.numbers(s.column(0)).astype("u8"))
            parts = self._part_of_segment[self._segments_of(rows)]
            return Names(self._name_patterns, parts, lines)
        for name in ("_where", "path"):
            if name in self.columns:
                return Names([str(value) for value in self.column(name, rows)])
        return Names([f"sample \0 of the source's {self.name}"], np.zeros(len(rows), int), rows)

    def _segments_of(self, rows: Array) -> Array:
        return np.searchsorted(self._starts, rows, side="right") - 1

    def _gather(
        self, rows: Array, names: Sequence[str]
    ) -> tuple[list[tuple[pa.RecordBatch, bool]], Array | slice]:
        """Pieces, each with whether a reader typed it, and where among `rows` their rows belong."""
        order: Array | slice = slice(None) if (np.diff(rows) >= 0).all() else np.argsort(rows)
        rows = rows[order]
        numbers = self._segments_of(rows)
        bounds = [*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(rows)]
        alike: list[tuple[list[pa.RecordBatch], bool]] = []
        for start, stop in itertools.pairwise(bounds):
            number = int(numbers[start])
            segment = _select(self.segment(number), names)
            piece = arrow.take(segment, rows[start:stop] - self._starts[number])
            is_typed = self.description["parts"][self._segments[number][0]]["where"] is not None
            if (
                alike
                and alike[-1][1] == is_typed
                and alike[-1][0][0].schema.equals(piece.schema, True)
            ):
                alike[-1][0].append(piece)
            else:
                alike.append(([piece], is_typed))
        return [(arrow.concat(pieces), is_typed) for pieces, is_typed in alike], order

    def segments(self) -> Iterator[tuple[int, int, pa.RecordBatch]]:
        """Each with the number of its part, and its own number in that."""
        return ((*place, self._open(number)) for number, place in enumerate(self._segments))

    @functools.cached_property
    def _added(self) -> Array:
        return np.memmap(self.folder / "added", np.uint8, "r")

    def _open(self, number: int) -> pa.RecordBatch:
        at, own = self._segments[number]
        segment, first = (
            self._parts[at].segment(own),
            self._starts[number] - self._starts[number - own],
        )
        for name, (dtype, shape, offset) in self.description["parts"][at]["added"].items():
            whole: Any = np.ndarray(shape, dtype, self._added, offset)
            added = arrow.to_arrow({name: whole[first : first + len(segment)]})
            segment = segment.select([each for each in segment.schema.names if each != name])
            segment = segment.append_column(added.field(0), added.column(0))
        return segment


def _select(segment: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    try:
        return segment.select(names)
    except KeyError:
        arrays = [column_or_nulls(segment, name) for name in names]
        known = {field.name: field for field in segment.schema}
        fields = [known.get(name, pa.field(name, pa.null())) for name in names]
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))
