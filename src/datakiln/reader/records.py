"""The records of opened splits. `Dataset` and its adapters all stand on this."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_batch
from datakiln.core.errors import KilnError, suggest
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Array, Batch, Column, Field, Json, Record, Schema, class_names_of
from datakiln.core.system.machine import keep_freed_memory
from datakiln.formats.base import EXTENSION
from datakiln.reader import statistics
from datakiln.reader.arguments import check_count
from datakiln.reader.files import LocalSplit
from datakiln.reader.selections import Selection, select
from datakiln.reader.shards import ShardSet

Transform: TypeAlias = Callable[[Record], Any]

_READ_BYTES = 16 << 20


class Records:
    """Records by position, in order or in batches."""

    def __init__(self, shards: ShardSet | Sequence[Path | str]) -> None:
        """Takes the folders of whole splits too."""
        if not isinstance(shards, ShardSet):
            shards = ShardSet([select(LocalSplit(Path(folder))) for folder in shards])
        self._shards, self._unseeded_passes = shards, 0
        first, *others = self.manifests
        for other in others:
            if _as_opened(other.schema) != self.schema:
                raise KilnError(
                    f"{first.split_id} and {other.split_id} differ in their fields, shapes or "
                    f"classes, "
                    "so they cannot be read as one. Open each on its own."
                )

    @property
    def manifests(self) -> list[Manifest]:
        return self._shards.manifests

    @property
    def selections(self) -> Sequence[Selection]:
        return self._shards.selections

    @functools.cached_property
    def schema(self) -> Schema:
        """Each field by name, with its `kind`, `dtype`, `shape`, `role` and `class_names`.

        Examples:
            >>> digits.schema["image"].shape, digits.schema["label"].role
            ((8, 8, 1), 'target')
        """
        return _as_opened(self.manifests[0].schema)

    @property
    def class_names(self) -> list[str] | None:
        """The name of each class, by its number in `label`. None if there are no classes.

        Examples:
            >>> digits.class_names[:3]
            ['0', '1', '2']
        """
        names = class_names_of(self.schema)
        return list(names) if names else None

    @functools.cached_property
    def statistics(self) -> Json:
        """What is known of these samples as a whole.

        The build measures pixels as it writes them. Images that are stored as files are decoded
        on first use instead, 10,000 of them at most, and a slice is read then too.

        Returns:
            For each image field, the `mean` and `std` of each channel in the values that a record
            has, and how many `samples` they are of. Also what steps counted, such as `tokens`.

        Examples:
            >>> [round(digits.statistics["image"][each][0]) for each in ("mean", "std")]
            [5, 6]
        """
        summaries = [each.summary for each in self.selections]
        return statistics.statistics(summaries, self.schema, len(self), self._column)

    @functools.cached_property
    def class_weights(self) -> Array | None:
        """Weights that balance the classes, as scikit-learn's `class_weight="balanced"` does.

        Returns:
            One for each of `class_names`, and 0 for a class that no sample here has. None if the
            samples have no classes.

        Examples:
            >>> digits.class_weights.round(1)[:3].tolist()
            [1.0, 1.0, 1.0]
        """
        if not self.class_names:
            return None
        summaries = [each.summary for each in self.selections]
        return statistics.class_weights(summaries, len(self.class_names), len(self), self._column)

    def _column(self, rows: Array, name: str) -> Iterator[Column]:
        return (batch[name] for batch in self.batches_of(rows, self.rows_at_once(), [name]))

    @functools.cached_property
    def fingerprint(self) -> str:
        """A string for an experiment's log, which names exactly this data.

        It is a digest of the fields, the classes, the slice and the shards' bytes.

        Examples:
            >>> digits.fingerprint == datakiln.open("results/digits", "train[:10%]").fingerprint
            False
        """
        return self._shards.fingerprint()

    def __repr__(self) -> str:
        places = " + ".join(each.name for each in self.selections)
        return f"<datakiln.Dataset {places}: {len(self):,} samples of {', '.join(self.schema)}>"

    def __len__(self) -> int:
        return int(self._shards.starts[-1])

    def __getitem__(self, index: int) -> Record:
        return {name: column[0] for name, column in self.read([operator.index(index)]).items()}

    def __getitems__(self, rows: Sequence[int]) -> list[Record]:
        """What PyTorch's DataLoader calls for a batch."""
        return list(_records(self.read(rows)))

    def __iter__(self) -> Iterator[Record]:
        return self.records_of(np.arange(len(self)))

    def read(
        self, rows: Sequence[int] | Array, fields: Sequence[str] | None = None, decode: bool = True
    ) -> Batch:
        """Read some rows as one batch.

        Args:
            rows: Their positions, in any order, or a boolean mask over all rows.
            fields: The fields to read. The default is all.
            decode: If False, image files may stay bytes.

        Returns:
            A dict with an array for each field, or a list where values are text or vary in shape.

        Examples:
            >>> digits.read([5, 0, -1], fields=["image"])["image"].shape
            (3, 8, 8, 1)
        """
        index, names = self._positions(rows), self._fields(fields)
        if not len(index):
            return columns.part(self.read([0], names, decode), 0, 0)
        batch = self._shards.read(index, names)
        return decode_batch(batch, self.schema) if decode else batch

    def _positions(self, rows: Sequence[int] | Array) -> Array:
        index, count = np.asarray(rows), len(self)
        if index.ndim != 1 or (len(index) and index.dtype.kind not in "biu"):
            raise TypeError(
                "rows must be a list of whole numbers or a boolean mask, not "
                f"{index.dtype} of shape {index.shape}"
            )
        if index.dtype == bool:
            if len(index) != count:
                raise IndexError(f"the mask has {len(index):,} entries for {count:,} samples")
            return np.flatnonzero(index)
        if len(outside := index[(index >= count) | (index < -count)]):
            raise IndexError(f"there is no sample {outside[0]} among {count:,}")
        return index.astype(np.int64) % count

    def batches(
        self,
        batch_size: int,
        shuffle: bool = False,
        seed: int | None = None,
        drop_remainder: bool = False,
        repeat: int | None = 1,
        fields: Sequence[str] | None = None,
    ) -> Iterator[Batch]:
        """Go through the samples in batches.

        Args:
            batch_size: Samples in a batch.
            shuffle: Whether each pass has a new order.
            seed: Gives the same shuffles in every call. Without one, each call goes on to new ones.
            drop_remainder: Leave out the last batch of each pass if it is not full.
            repeat: How many passes to make. None never ends.
            fields: The fields to read. The default is all.

        Returns:
            Dicts with an array for each field, or a list where values are text or vary in shape.

        Examples:
            >>> [len(batch["label"]) for batch in digits.batches(500, shuffle=True)]
            [500, 500, 257]
        """
        check_count("batch_size", batch_size)
        if repeat is not None:
            check_count("repeat", repeat)
        kept = len(self) - (len(self) % batch_size if drop_remainder else 0)
        if not kept and repeat is None:
            raise ValueError(f"{len(self):,} samples do not fill one batch of {batch_size:,}")
        names = self._fields(fields)
        epochs = itertools.count() if repeat is None else range(repeat)
        return itertools.chain.from_iterable(
            self.batches_of(self._next_order(shuffle, seed, epoch)[:kept], batch_size, names)
            for epoch in epochs
        )

    def _next_order(self, shuffle: bool, seed: int | None, epoch: int) -> Array:
        if shuffle and seed is None:
            epoch, self._unseeded_passes = self._unseeded_passes, self._unseeded_passes + 1
        return self.order(shuffle, seed or 0, epoch)

    def _fields(self, fields: Sequence[str] | None) -> list[str]:
        for name in fields or ():
            if name not in self.schema:
                raise KilnError(f"there is no field {name!r}: {suggest(name, self.schema)}")
        return list(fields or self.schema)

    @property
    def shards_at_once(self) -> int:
        return min(self._shards.at_once, len(self._shards.starts) - 1)

    def order(self, shuffle: bool, seed: int, epoch: int) -> Array:
        """One pass. A shuffle mixes as many shards at a time as may be open."""
        if not shuffle:
            return np.arange(len(self))
        random, starts = np.random.RandomState([seed, epoch]), self._shards.starts
        shards = random.permutation(len(starts) - 1)
        windows = np.array_split(shards, -(-len(shards) // self.shards_at_once))
        spans = ([np.arange(starts[k], starts[k + 1]) for k in window] for window in windows)
        return np.concatenate([random.permutation(np.concatenate(each)) for each in spans])

    def stretches(self, rows: Array, size: int) -> Iterator[Array]:
        """Rows that are about to be read, `size` at a time, with their shards fetched ahead."""
        return self._shards.stretches(rows, size)

    @functools.cached_property
    def _stored_size(self) -> int:
        """Of an average row."""
        size = sum(manifest.size for manifest in self.manifests)
        return max(1, size // sum(manifest.samples for manifest in self.manifests))

    def rows_at_once(self) -> int:
        """How many decoded rows fit the budget. Encoded images are taken to grow twentyfold."""
        stored = self._stored_size
        images = any(field.kind == "image" and not field.fixed for field in self.schema.values())
        row = max(sum(f.nbytes for f in self.schema.values()), stored * (20 if images else 1), 1)
        return max(1, min(1024, _READ_BYTES // row))

    def batches_of(self, rows: Array, size: int, fields: Sequence[str]) -> Iterator[Batch]:
        """Reads several batches at once, which spreads the cost of visiting each shard."""
        step = size * max(1, min(8192, _READ_BYTES // self._stored_size) // size)
        for stretch in self.stretches(rows, step):
            chunk = self._shards.read(stretch, fields)
            for first in range(0, columns.count(chunk), size):
                yield decode_batch(columns.part(chunk, first, first + size), self.schema)

    def records_of(self, rows: Array) -> Iterator[Record]:
        for batch in self.batches_of(rows, self.rows_at_once(), list(self.schema)):
            yield from _records(batch)

    def transformed(self, rows: Sequence[int], transform: Transform) -> list[Any]:
        """Decodes a few rows at a time, since a transform often leaves little of a large image."""
        keep_freed_memory()
        stored, size = self.read(rows, decode=False), self.rows_at_once()
        starts = range(0, columns.count(stored), size)
        parts = (decode_batch(columns.part(stored, at, at + size), self.schema) for at in starts)
        return [transform(record) for part in parts for record in _records(part)]


def _as_opened(schema: Schema) -> Schema:
    def without_extension(field: Field) -> Field:
        meta = {key: value for key, value in field.meta.items() if key != EXTENSION}
        return dataclasses.replace(field, meta=meta)

    return {name: without_extension(field) for name, field in schema.items()}


def _records(batch: Batch) -> Iterator[Record]:
    return map(dict, map(zip, itertools.repeat(batch), zip(*batch.values(), strict=True)))
