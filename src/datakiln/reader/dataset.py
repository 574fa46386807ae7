"""Reads built datasets, whatever their format."""

import itertools
import operator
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
from datakiln.reader.selections import FOLD_SPLITS, check_fold, select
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
    fold: int | None = None,
    format: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int = DEFAULT_SIZE,
) -> "Dataset":
    """Open a built split, or several as one dataset.

    Args:
        path: A dataset's folder, such as `results/digits`, or a format's or split's folder in it.
            It may be a bucket's URL.
        split: A split's name, a slice such as `train[:10%]`, or a list of those. The default is
            `train`.
        config: Which config to read, if the dataset has several.
        fold: Of a dataset with `folds`: `val` is then the fold of this number, from 0, and
            `train` is the others.
        format: Which format to read. The default is the quickest that was built.
        cache_dir: Where shards from a bucket are kept. The default is `datakiln` in the user's
            cache folder.
        cache_size: How many bytes of shards to keep there.

    Returns:
        The samples, which are read only when you ask for them.

    Raises:
        KilnError: If the split is not there, or the splits cannot be read as one.

    Examples:
        >>> len(datakiln.open("results/digits", "val"))
        270
        >>> len(datakiln.open("results/digits", ["val", "test[:30]"]))
        300
    """
    splits = [split] if isinstance(split, str) else split
    if splits is not None and not splits:
        raise ValueError("split is an empty list: name at least one split")
    check_count("cache_size", cache_size)
    slices = [each for text in splits or () for each in parse_slices(text)]
    wanted = [each.split for each in slices]
    if fold is not None:
        fold, slices = operator.index(fold), slices or parse_slices("train")
        # The last one is there to check the fold, whichever splits are asked for.
        wanted = [*("train" if s.split in FOLD_SPLITS else s.split for s in slices), "train"]
    opened = [
        BucketSplit(folder, manifest, Cache.at(cache_dir, cache_size))
        if isinstance(folder, BucketPath)
        else LocalSplit(folder)
        for folder, manifest in choose(locate(path), wanted, config, format)
    ]
    if fold is not None:
        check_fold(opened.pop().manifest, fold)
    parts = itertools.zip_longest(opened, slices)
    return Dataset(ShardSet([select(each, part, fold) for each, part in parts]))


class Dataset(Records):
    """The samples of one or more splits. `datakiln.open` makes one.

    It works like a list of records, which are dicts of NumPy values and `str`.

    Examples:
        >>> len(digits)
        1257
        >>> digits[7]["image"].shape
        (8, 8, 1)
        >>> len({record["label"] for record in digits})
        10
    """

    def with_transform(self, transform: Transform) -> "Transformed":
        """Apply a function to each record as it is read, as for a PyTorch `DataLoader`.

        Args:
            transform: Takes a record, and returns anything that the loader can collate.

        Returns:
            A sequence of the function's results, with this dataset's length and `sampler`.

        Examples:
            >>> flat = digits.with_transform(lambda record: record["image"].flatten())
            >>> flat[0].shape
            (64,)
        """
        return Transformed(self, transform)

    def sampler(
        self,
        seed: int = 0,
        shuffle: bool = True,
        drop_remainder: bool = False,
        *,
        batch_size: int = 1,
    ) -> Sampler:
        """Make a sampler for a `DataLoader`, which gives each rank its share of the samples.

        In a shuffle all ranks get the same number, so a few samples may come twice. With neither
        `shuffle` nor `drop_remainder`, each sample comes exactly once.

        Args:
            seed: Decides the shuffles. All ranks need the same one.
            shuffle: Whether each pass has a new order.
            drop_remainder: Make the shares equal by leaving a few samples out.
            batch_size: The loader's batch size. `drop_remainder` then leaves only full batches.

        Returns:
            An iterable of positions. Each pass is the next epoch, and `set_epoch` picks another.

        Examples:
            >>> len(digits.sampler(drop_remainder=True, batch_size=100))
            1200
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
        """Make a prefetching `tf.data.Dataset`. This needs TensorFlow.

        Args:
            batch_size: Samples in a batch. Without it, the elements are single records.
            shuffle: Whether each pass has a new order.
            seed: Decides the shuffles.
            drop_remainder: Leave out the last batch if it is not full.
            cache: Keep the records in memory after the first pass.
            supervised: Give `(inputs, targets)`, as Keras wants. `True` picks the fields by their
                roles, and a pair of names, or of lists of names, picks those.

        Returns:
            A dataset of dicts, or of pairs. Values that vary in size come in ragged batches.

        Examples:
            >>> images, labels = next(iter(digits.as_tf(32, supervised=True)))
            >>> tuple(images.shape)
            (32, 8, 8, 1)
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
        """Make an `IterableDataset` that divides each pass among ranks and workers.

        This needs PyTorch. Ranks get the same shares as from `sampler`.

        Args:
            shuffle: Whether each pass has a new order.
            seed: Decides the shuffles. All ranks need the same one.
            drop_remainder: Leave out the last few samples, so that all ranks get the same number
                and all batches are full.
            batch_size: Give whole batches, for a `DataLoader` whose own `batch_size` is None.
            transform: A function to apply to each record.

        Returns:
            An iterable of records, or of batches.

        Examples:
            >>> from torch.utils.data import DataLoader
            >>> loader = DataLoader(digits.as_torch(shuffle=True, batch_size=32), batch_size=None)
            >>> next(iter(loader))["image"].shape
            torch.Size([32, 8, 8, 1])
        """
        if batch_size is not None:
            check_count("batch_size", batch_size)
        require("torch", "torchvision", "as_torch")
        from datakiln.reader.for_torch import TorchDataset

        division = Division(self, shuffle, seed, drop_remainder, batch_size or 1)
        return TorchDataset(division, batch_size is not None, transform)

    def feed(self, batch_size: int, **options: Any) -> Feed:
        """Make batches of images for inference, read ahead on another thread.

        Args:
            batch_size: Images in a batch.
            **options: `sample_repeats` (1) and `batch_repeats` (1; None never ends) count passes
                over the samples and the batches. `drop_remainder` (False) leaves out a short last
                batch. `prefetch` (2) is how many batches are read ahead. `originals` is the folder
                that a resized dataset was built from.

        Returns:
            An iterable of batches, which also have each sample's `scale` and `index`. The index
                leads into the feed's `scales` and `originals`.

        Examples:
            >>> batch = next(iter(digits.feed(4)))
            >>> batch["image"].shape, batch["index"].tolist()
            ((4, 8, 8, 1), [0, 1, 2, 3])
        """
        return Feed(self, batch_size, **options)

    def loader(self, batch_size: int) -> Loader:
        """Make a loader of tokenized text, for calibration and evaluation.

        Args:
            batch_size: Texts in a batch. The last batch may be short.

        Returns:
            An iterable of `(inputs, labels)` with every row in order, which can be used again.

        Examples:
            Here `reviews` is a dataset with `tokenize: {max_length: 32, ...}`.

            >>> inputs, labels = next(iter(datakiln.open("results/reviews").loader(16)))
            >>> inputs["input_ids"].shape, labels.shape
            ((16, 32), (16,))
        """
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
