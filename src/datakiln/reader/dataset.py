"""Reads built datasets, whatever their format."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from datakiln.core.errors import require
from datakiln.reader.arguments import check_count
from datakiln.reader.buckets import BucketPath, locate
from datakiln.reader.cache import DEFAULT_SIZE, Cache
from datakiln.reader.feed import Feed
from datakiln.reader.files import BucketSplit, LocalSplit
from datakiln.reader.loaders import Loader
from datakiln.reader.records import Records, Transform
from datakiln.reader.samplers import Division, Sampler
from datakiln.reader.search import choose
from datakiln.reader.shards import ShardSet
from datakiln.reader.slices import parse_slices
from datakiln.reader.supervised import Names, Pairs

if TYPE_CHECKING:
    import tensorflow as tf

    from datakiln.reader.for_torch import TorchDataset


def open(
    path: str | os.PathLike[str],
    split: str | Sequence[str] | None = None,
    *,
    config: str | None = None,
    format: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int = DEFAULT_SIZE,
) -> "Dataset":
    """Open a built split, `train` by default, or a list of splits as one dataset.

    `path` is a dataset's folder, such as `results/digits`, or a format's or split's folder in it.
    A split may be sliced, as in `train[:10%]`. With a bucket's URL as `path`, up to `cache_size`
    bytes of shards are kept in `cache_dir`.
    """
    splits = [split] if isinstance(split, str) else split
    if splits is not None and not splits:
        raise ValueError("split is an empty list: name at least one split")
    check_count("cache_size", cache_size)
    slices = [each for text in splits or () for each in parse_slices(text)]
    opened = [
        BucketSplit(folder, manifest, Cache.at(cache_dir, cache_size))
        if isinstance(folder, BucketPath)
        else LocalSplit(folder)
        for folder, manifest in choose(locate(path), [s.split for s in slices], config, format)
    ]
    if slices:
        parts = [(s, each.rows(s.manifest)) for s, each in zip(opened, slices, strict=True)]
        return Dataset(ShardSet(parts))
    return Dataset(ShardSet([(each, range(each.manifest.samples)) for each in opened]))


class Dataset(Records):
    """Records, with an adapter for each way to consume them. `datakiln.open` makes one."""

    def with_transform(self, transform: Transform) -> "Transformed":
        """For a DataLoader: `transform(record)` in place of each record."""
        return Transformed(self, transform)

    def sampler(
        self,
        seed: int = 0,
        shuffle: bool = True,
        drop_remainder: bool = False,
        *,
        batch_size: int = 1,
    ) -> Sampler:
        """For a DataLoader: this rank's samples, in a new order in each pass.

        In a shuffle all ranks get the same number: a few samples come twice, or with
        `drop_remainder` a few are left out. Without either, each sample comes exactly once.
        Given the loader's `batch_size`, `drop_remainder` leaves only full batches.
        """
        check_count("batch_size", batch_size)
        return Sampler(Division(self, shuffle, seed, drop_remainder, batch_size))

    def as_tf(
        self,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_remainder: bool = False,
        cache: bool = False,
        *,
        supervised: bool | tuple[Names, Names] = False,
    ) -> "tf.data.Dataset":
        """A prefetching `tf.data.Dataset` of records, or of batches if given their size.

        `supervised` gives `(inputs, targets)`: the fields of those roles, or those that it names.
        """
        if batch_size is not None:
            check_count("batch_size", batch_size)
        pairs = Pairs.of(self, supervised) if supervised else None
        fields = pairs.fields if pairs else list(self.schema)
        require("tensorflow", "tfds", "as_tf")
        from datakiln.reader.for_tensorflow import to_tf

        data = to_tf(self, fields, shuffle and not cache, seed)
        if cache:
            data = data.cache().shuffle(len(self), seed) if shuffle else data.cache()
        if batch_size is not None:
            varies = any(self.schema[f].depth or None in self.schema[f].shape for f in fields)
            batch = data.ragged_batch if varies else data.batch
            data = batch(batch_size, drop_remainder)
        return (data.map(pairs.take) if pairs else data).prefetch(-1)

    def as_torch(
        self,
        shuffle: bool = False,
        seed: int = 0,
        drop_remainder: bool = False,
        *,
        batch_size: int | None = None,
        transform: Transform | None = None,
    ) -> "TorchDataset":
        """An `IterableDataset`. It divides each pass among ranks as `sampler` does, and workers.

        With `batch_size` it gives whole batches, for a DataLoader whose `batch_size` is None.
        `drop_remainder` leaves out the last few samples so that all ranks get the same number,
        and all batches are full.
        """
        if batch_size is not None:
            check_count("batch_size", batch_size)
        require("torch", "torchvision", "as_torch")
        from datakiln.reader.for_torch import TorchDataset

        division = Division(self, shuffle, seed, drop_remainder, batch_size or 1)
        return TorchDataset(division, batch_size is not None, transform)

    def feed(self, batch_size: int, **options: Any) -> Feed:
        """Batches of images for inference. See `datakiln.reader.feed.Feed` for the options."""
        return Feed(self, batch_size, **options)

    def loader(self, batch_size: int) -> Loader:
        """Tokenized text as `(inputs, labels)` batches, for calibration and evaluation."""
        return Loader(self, batch_size)


class Transformed:
    """What a function makes of each record of a dataset, by position or in order."""

    def __init__(self, dataset: Dataset, transform: Transform) -> None:
        self._dataset, self._transform = dataset, transform
        self.sampler = dataset.sampler

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        return self._transform(self._dataset[index])

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        return self._dataset.transformed(rows, self._transform)

    def __iter__(self) -> Iterator[Any]:
        return map(self._transform, self._dataset)
