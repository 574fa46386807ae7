"""Batches of images for inference, with what is needed to map results back to the originals."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge, require
from datakiln.core.schema import Array, Batch, Field
from datakiln.reader.arguments import check_count
from datakiln.reader.records import Records

if TYPE_CHECKING:
    import tensorflow as tf

_CACHE_BYTES = 1 << 30


class Feed:
    """Repeats the samples, batches them, repeats the batches and reads ahead, in that order.

    A batch holds the dataset's fields, a `scale` of 1 if it has none, and each sample's `index`
    into `scales` and `originals`. `batch_repeats=None` never ends. `originals` is the folder or
    file that a resized dataset was built from.
    """

    def __init__(
        self,
        dataset: Records,
        batch_size: int,
        *,
        sample_repeats: int = 1,
        batch_repeats: int | None = 1,
        drop_remainder: bool = False,
        prefetch: int = 2,
        originals: str | os.PathLike[str] | None = None,
    ) -> None:
        check_count("batch_size", batch_size)
        check_count("sample_repeats", sample_repeats)
        if batch_repeats is not None:
            check_count("batch_repeats", batch_repeats)
        if prefetch != 0:
            check_count("prefetch", prefetch)
        if "image" not in dataset.schema:
            raise KilnError(
                f"a feed needs a field `image`, and this has {abridge(list(dataset.schema))}."
            )
        self.batch_size = batch_size
        self._dataset, self._repeats, self._prefetch = dataset, batch_repeats, prefetch
        samples = len(dataset) * sample_repeats
        self._samples = samples - (samples % batch_size if drop_remainder else 0)
        if not self._samples:
            raise ValueError(
                f"{samples:,} samples do not fill one batch of {batch_size:,}: raise "
                "sample_repeats, or keep the remainder"
            )
        self._repeated = sample_repeats > 1 or batch_repeats != 1
        self._originals = None if originals is None else os.path.expanduser(originals)
        if self._originals is not None and not os.path.exists(self._originals):
            raise KilnError(f"originals: there is no folder or file {self._originals}.")

    def __len__(self) -> int:
        """The number of batches."""
        if self._repeats is None:
            raise TypeError("a feed with batch_repeats=None has no length")
        return -(-self._samples // self.batch_size) * self._repeats

    def __iter__(self) -> Iterator[Batch]:
        return _ahead(self._batches(), self._prefetch)

    @functools.cached_property
    def scales(self) -> Array:
        """For each sample, what takes a length in its image back to the original."""
        if "scale" not in self._dataset.schema:
            return np.ones(len(self._dataset), np.float32)
        return np.asarray(self._dataset.read(np.arange(len(self._dataset)), ["scale"])["scale"])

    @functools.cached_property
    def originals(self) -> Sequence[Array]:
        """Each sample's image before `resize`, upright. It is read when it is asked for."""
        return _Originals(len(self._dataset), self._original)

    def as_tf(self) -> "tf.data.Dataset":
        """The same batches as a `tf.data.Dataset`."""
        require("tensorflow", "tfds", "as_tf")
        from datakiln.reader.for_tensorflow import batches_to_tf

        schema = {"scale": Field("tensor", "float32")} | self._dataset.schema
        schema["index"] = Field("tensor", "int64")
        size = None if self._samples % self.batch_size else self.batch_size
        data = batches_to_tf(self._batches, schema, size, len(self) if self._repeats else None)
        return data.prefetch(self._prefetch) if self._prefetch else data

    def _batches(self) -> Iterator[Batch]:
        for _ in itertools.count() if self._repeats is None else range(self._repeats):
            yield from map(self._batch, range(0, self._samples, self.batch_size))

    def _batch(self, start: int) -> Batch:
        index = np.arange(start, min(start + self.batch_size, self._samples)) % len(self._dataset)
        cache = self._cache
        batch = self._dataset.read(index) if cache is None else columns.take(cache, index)
        batch.setdefault("scale", np.ones(len(index), np.float32))
        return batch | {"index": index}

    @functools.cached_property
    def _cache(self) -> Batch | None:
        """All the samples, if they are needed more than once and are known to be few."""
        schema, count = self._dataset.schema, len(self._dataset)
        size = count * sum(field.nbytes for field in schema.values())
        small = schema["image"].fixed and size <= _CACHE_BYTES
        return self._dataset.read(np.arange(count)) if self._repeated and small else None

    def _original(self, index: int) -> Array:
        schema, row = self._dataset.schema, np.array([index])
        if "scale" not in schema:
            return np.asarray(self._dataset.read(row, ["image"])["image"][0])
        if "background" not in schema["image"].meta:
            raise KilnError("only `source: images` has originals. Build a twin without `resize`.")
        if self._originals is None:
            raise KilnError('say where the originals are, as in feed(..., originals="photos").')
        from datakiln.core.images.stored import read_original

        name = str(self._dataset.read(row, ["path"])["path"][0])
        options = self._dataset.manifests[0].recipe["options"]
        has_pages = options.get("pages") == "all"
        page = int(self._dataset.read(row, ["page"])["page"][0]) if has_pages else 0
        background = tuple(schema["image"].meta["background"])
        return read_original(self._originals, name, background, options.get("range"), page)


class _Originals(Sequence[Array]):
    def __init__(self, count: int, read: Callable[[int], Array]) -> None:
        self._rows, self._read = range(count), read

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._read(row) for row in self._rows[index]]
        return self._read(self._rows[index])


def _ahead(batches: Iterator[Batch], depth: int) -> Iterator[Batch]:
    """The same batches, with up to `depth` of them made on another thread meanwhile."""
    if not depth:
        yield from batches
        return
    with ThreadPoolExecutor(1) as pool:
        coming = collections.deque(pool.submit(next, batches, None) for _ in range(depth))
        while (batch := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, batches, None))
            yield batch
