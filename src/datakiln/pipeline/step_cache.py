"""What one step made of each row, kept by the row's fingerprint."""

import contextlib
import functools
import json
import secrets
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from datakiln.core import arrow, columns
from datakiln.core.classes import extends
from datakiln.core.hashes import ABSENT, Lookup
from datakiln.core.parts import SUFFIX, Part, PartWriter
from datakiln.core.schema import Array, Batch, Column, Field, Json
from datakiln.core.system.store import read_json, write_file

REASON = "_left out"
"""The only column of rows that the step left out."""
_HALVES = ("_fingerprint 0", "_fingerprint 1")


def still_holds(old: Json, new: Json) -> bool:
    """Whether results that were made under some fields, by name, are valid under others."""
    return old.keys() == new.keys() and all(
        extends(Field.from_json(old[name]), Field.from_json(new[name])) for name in old
    )


def _halves(fingerprints: Array) -> Array:
    return np.ascontiguousarray(fingerprints).view("<u8").reshape(-1, 2)


def _are_vectors(column: Column) -> bool:
    """Such as tokens. As Arrow's lists they are stored and read many times faster."""
    return isinstance(column, list) and all(
        type(each) is np.ndarray and each.ndim == 1 and each.dtype == np.int32 for each in column
    )


class StepCache:
    def __init__(self, folder: Path, fields: Json) -> None:
        """`fields` are those with classes that the step sees, and those that it makes."""
        self._folder, self._fields = folder, fields
        self._writers: dict[bool, PartWriter] = {}

    @functools.cached_property
    def _parts(self) -> list[Part]:
        return [p for p in map(Part, sorted(self._folder.glob(f"*{SUFFIX}"))) if self._is_valid(p)]

    def _is_valid(self, part: Part) -> bool:
        return still_holds(part.facts, self._fields)

    @functools.cached_property
    def _segments(self) -> list[pa.RecordBatch]:
        return [segment for part in self._parts for segment in part.segments()]

    @functools.cached_property
    def _index(self) -> tuple[Lookup, Array]:
        halves = [arrow.numbers(segment.column(_HALVES[0])) for segment in self._segments]
        return Lookup(np.concatenate(halves)), columns.offsets(list(map(len, halves)))

    def find(self, fingerprints: Array, values: bool = True) -> Iterator[tuple[Array, Batch]]:
        """Positions among these, each with its results. Without `values`, only `REASON`."""
        if not self._segments:
            return
        (lookup, starts), halves = self._index, _halves(fingerprints)
        found = lookup.find(halves[:, 0])
        ours = np.flatnonzero(found != ABSENT)
        ours = ours[np.argsort(found[ours], kind="stable")]
        numbers = np.searchsorted(starts, found[ours], side="right") - 1
        for some in np.split(np.arange(len(ours)), np.flatnonzero(np.diff(numbers)) + 1):
            if not len(some):
                continue
            segment, at = self._segments[numbers[some[0]]], ours[some]
            theirs = found[at] - starts[numbers[some[0]]]
            same = arrow.numbers(segment.column(_HALVES[1]))[theirs] == halves[at, 1]
            names = [
                n for n in segment.schema.names if n == REASON or (values and n not in _HALVES)
            ]
            if same.any():
                piece = arrow.take(segment.select(names), theirs[same])
                stored = zip(piece.schema, piece.columns, strict=True)
                yield at[same], {each.name: arrow.to_column(array, each) for each, array in stored}

    def add(self, fingerprints: Array, results: Batch) -> None:
        """Rows that were left out go to a part of their own, so that segments stay long."""
        if len(fingerprints):
            kind = REASON in results
            if kind not in self._writers:
                self._writers[kind] = PartWriter(self._folder, segment_bytes=16 << 20)
            lists = {name: column for name, column in results.items() if _are_vectors(column)}
            others = {name: column for name, column in results.items() if name not in lists}
            batch = arrow.to_arrow(
                dict(zip(_HALVES, _halves(fingerprints).T, strict=True)) | others
            )
            for name, column in lists.items():
                bounds = arrow.from_numpy(columns.offsets(list(map(len, column))))
                values = arrow.from_numpy(np.concatenate(column))
                batch = batch.append_column(name, pa.LargeListArray.from_arrays(bounds, values))
            self._writers[kind].add(batch)

    def save(self, use: bool = False) -> None:
        """To `use` them is to find them from now on, which costs a new index."""
        while self._writers:
            with self._writers.popitem()[1] as writer:
                writer.finish(secrets.token_hex(12), self._fields)
        for name in ("_parts", "_segments", "_index") if use else ():
            self.__dict__.pop(name, None)

    def tidy(self, fingerprints: Lookup) -> None:
        """Remove parts that are outdated, or that have none of these first halves."""
        for part in map(Part, self._folder.glob(f"*{SUFFIX}")):
            halves = (arrow.numbers(segment.column(_HALVES[0])) for segment in part.segments())
            if not self._is_valid(part) or all(
                (fingerprints.find(h) == ABSENT).all() for h in halves
            ):
                part.path.unlink()


def remove_damaged(folder: Path) -> None:
    """From the caches of all steps. Unfinished parts go too."""
    for path in [*folder.glob(f"*/*{SUFFIX}"), *folder.glob("*/*.partial")]:
        if path.suffix != SUFFIX or not Part(path).is_intact:
            path.unlink()


def read_sketches(folder: Path) -> Json:
    """What each of the first rows showed of the step's fields, by its fingerprint."""
    return read_json(folder / "sketches.json")


def write_sketches(folder: Path, sketches: Json) -> None:
    with contextlib.suppress(OSError):
        write_file(folder / "sketches.json", json.dumps(sketches).encode())
