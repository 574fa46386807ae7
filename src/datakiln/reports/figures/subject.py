"""What a figure is drawn from."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.manifest import Shard
from datakiln.core.schema import LABEL, Array, Batch, Column, Json, Kind, Record, Schema

SAMPLE = 2000
"""The most rows that a distribution is estimated from."""
_FILE_NAMES = ("path", "file_name", "filename")
_SAMPLE_BYTES = 64_000_000


@dataclasses.dataclass
class Subject:
    """One split whose records can be read, and what is known of the others."""

    title: str
    split: str
    schema: Schema
    sizes: dict[str, int]
    """The number of samples in each split."""
    readable: int
    """How many of the split's first rows `read` can give."""
    read: Callable[[Sequence[int], Sequence[str]], Batch]
    """Gives some fields of some rows, decoded or not."""
    config: str | None = None
    about: Json = dataclasses.field(default_factory=dict)
    statistics: Json = dataclasses.field(default_factory=dict)
    balance: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    """The samples of each class of `label` in each split, where they were counted."""
    shards: Sequence[Shard] = ()
    """If given, their class counts spare a search the shards that lack a class."""
    decode: Callable[[list[int]], str] | None = None
    """Gives the text of some token ids."""

    @classmethod
    def of_batch(cls, title: str, schema: Schema, batch: Batch, **facts: Any) -> "Subject":
        """A split whose first rows are in memory. `facts` are any other attributes."""

        def read(rows: Sequence[int], fields: Sequence[str]) -> Batch:
            return columns.take({name: batch[name] for name in fields}, rows)

        size = columns.count(batch) if batch else 0
        facts = {"split": "train", "sizes": {facts.get("split", "train"): size}} | facts
        return cls(title, schema=schema, readable=size, read=read, **facts)

    def fields(self, *kinds: Kind) -> list[str]:
        return [name for name, field in self.schema.items() if field.kind in kinds]

    def parts(self, kind: Kind, *names: str) -> list[str]:
        """The fields that have one of these fixed names, in any group, or that stand for one."""
        return [
            name
            for name in self.fields(kind)
            if self.schema[name].meta.get("part", name.rpartition("/")[2]) in names
        ]

    def records(self, rows: Iterable[int], fields: Iterable[str] | None = None) -> list[Record]:
        """Those of the rows that exist. Images may be left encoded, for `pictures` to shrink."""
        wanted = [row for row in rows if row < self.readable]
        names = list(dict.fromkeys(self.schema if fields is None else fields))
        if not wanted or not names:
            return [{} for _ in wanted]
        stored = self.read(wanted, names)
        batch = {name: self._decode(name, stored[name]) for name in names}
        return [{name: batch[name][i] for name in batch} for i in range(len(wanted))]

    def column(self, name: str) -> Column:
        """One field of the first rows; of fewer, where each is as long as a book."""
        stored = sum(shard.size for shard in self.shards) if name != self.label else 0
        count = min(SAMPLE, self.readable, _SAMPLE_BYTES * self.readable // (stored or 1) + 1)
        return self._decode(name, self.read(range(count), [name])[name])

    def _decode(self, name: str, column: Column) -> Column:
        field = self.schema[name]
        return column if field.encoding == "image" else decode_column(column, field)

    def sample_note(self, count: int) -> str:
        """Says how much of the split an estimate rests on."""
        which = "all" if count >= self.sizes[self.split] else "the first"
        return f"{which} {count:,} samples of {self.split}" if count > 1 else "one sample"

    def class_note(self, count: int) -> str:
        """Says how many of the classes are shown."""
        total = len(self.class_names)
        which = "each class" if count == total else f"{count} of {total:,} classes"
        return f"{which}, from {self.split}"

    @property
    def supervised(self) -> list[str]:
        """The input and the target, if the source names them."""
        return list(self.about.get("supervised_keys") or [])

    @functools.cached_property
    def label(self) -> str | None:
        """The field that gives each sample one class."""
        single = [
            name
            for name in self.fields("label")
            if (field := self.schema[name]).class_names and not field.shape and not field.depth
        ]
        preferred = (LABEL, *self.supervised[-1:], *single)
        return next((name for name in preferred if name in single), None)

    @functools.cached_property
    def label_lists(self) -> list[str]:
        """The fields that give each sample any number of classes, such as those of its boxes."""
        names = self.parts("label", LABEL) + self.fields("label")
        fields = {name: self.schema[name] for name in names}
        return [n for n, f in fields.items() if f.class_names and len(f.shape) + f.depth == 1]

    @functools.cached_property
    def file_fields(self) -> list[str]:
        """The field that names each sample's file, if there is one."""
        names = [name for name in self.fields("text") if not self.schema[name].depth]
        return [name for name in names if name.rpartition("/")[2] in _FILE_NAMES][:1]

    @property
    def class_names(self) -> tuple[str, ...]:
        return (self.schema[self.label].class_names or ()) if self.label else ()

    @functools.cached_property
    def class_counts(self) -> Array:
        """The samples of each class in this split, or else in its first rows."""
        if self.label is None:
            return np.zeros(0, np.int64)
        if self.balance.get(self.split):
            return np.array(self.balance[self.split])
        labels = np.asarray(self.column(self.label)) if self.readable else np.zeros(0, np.int64)
        known = labels[(labels >= 0) & (labels < len(self.class_names))]
        return np.bincount(known, minlength=len(self.class_names))

    def classes(self, limit: int) -> list[int]:
        """The classes that have samples; an even spread of them if there are too many."""
        present = np.flatnonzero(self.class_counts)
        return [int(present[index]) for index in spread(len(present), limit)]

    def rows_by_class(self, classes: Sequence[int], each: int) -> dict[int, list[int]]:
        """The first rows of each class."""
        found: dict[int, list[int]] = {label: [] for label in classes}
        runs = [(shard.samples, shard.class_counts) for shard in self.shards if self.balance]
        if not runs:
            runs = [(min(self.readable, SAMPLE), dict(enumerate(self.class_counts)))]
        start = 0
        for size, counts in runs:
            short = [label for label in classes if counts.get(label) and len(found[label]) < each]
            if short and self.label:
                labels = np.asarray(self.read(range(start, start + size), [self.label])[self.label])
                for label in short:
                    rows = np.flatnonzero(labels == label)[: each - len(found[label])]
                    found[label] += (start + rows).tolist()
            start += size
        return found

    def varied_rows(self, count: int) -> list[int]:
        """Rows that take the classes in turn, or else the first rows."""
        classes = self.classes(count)
        if not classes:
            return list(range(min(count, self.readable)))
        by_class = self.rows_by_class(classes, math.ceil(count / len(classes))).values()
        in_turn = [r for turn in itertools.zip_longest(*by_class) for r in turn if r is not None]
        chosen = set(in_turn[:count])
        return [row for rows in by_class for row in rows if row in chosen]


def spread(total: int, count: int) -> list[int]:
    """Up to `count` indices below `total`, evenly spaced from the first to the last."""
    return [round(index) for index in np.linspace(0, total - 1, min(total, count))]
