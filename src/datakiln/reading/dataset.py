"""Reads built datasets, whatever their format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datakiln.core.errors import require
from datakiln.reading.arguments import check_count
from datakiln.reading.feed import Feed
from datakiln.reading.loaders import Loader
from datakiln.reading.records import Records
from datakiln.reading.search import choose

if TYPE_CHECKING:
    import tensorflow as tf

    from datakiln.reading.for_torch import TorchDataset


def open(
    path: str | os.PathLike[str],
    split: str | Sequence[str] | None = None,
    *,
    config: str | None = None,
    format: str | None = None,
) -> "Dataset":
    """Open a built split, `train` by default, or a list of splits as one dataset.

    `path` is a dataset's folder, such as `results/digits`, or a format's or split's folder in it.
    """
    splits = [split] if isinstance(split, str) else split
    if splits is not None and not splits:
        raise ValueError("split is an empty list: name at least one split")
    return Dataset(choose(Path(path).expanduser(), splits, config, format))


class Dataset(Records):
    """Records, with an adapter for each way to consume them. `datakiln.open` makes one."""

    def as_tf(
        self,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_remainder: bool = False,
        cache: bool = False,
    ) -> "tf.data.Dataset":
        """A prefetching `tf.data.Dataset` of records, or of batches if given their size."""
        if batch_size is not None:
            check_count("batch_size", batch_size)
        require("tensorflow", "tfds", "as_tf")
        from datakiln.reading.for_tensorflow import to_tf

        data = to_tf(self, shuffle and not cache, seed)
        if cache:
            data = data.cache().shuffle(len(self), seed) if shuffle else data.cache()
        if batch_size is not None:
            varies = any(field.depth or None in field.shape for field in self.schema.values())
            batch = data.ragged_batch if varies else data.batch
            data = batch(batch_size, drop_remainder)
        return data.prefetch(-1)

    def as_torch(
        self, shuffle: bool = False, seed: int = 0, drop_remainder: bool = False
    ) -> "TorchDataset":
        """An `IterableDataset`. Across all workers and ranks, each sample comes once in a pass.

        `drop_remainder` leaves out the last few samples so that all ranks get the same number.
        """
        require("torch", "torchvision", "as_torch")
        from datakiln.reading.for_torch import TorchDataset

        return TorchDataset(self, shuffle, seed, drop_remainder)

    def feed(self, batch_size: int, **options: Any) -> Feed:
        """Batches of images for inference. See `datakiln.reading.feed.Feed` for the options."""
        return Feed(self, batch_size, **options)

    def loader(self, batch_size: int) -> Loader:
        """Tokenized text as `(inputs, labels)` batches, for calibration and evaluation."""
        return Loader(self, batch_size)
