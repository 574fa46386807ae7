"""The sums from which each channel's mean and standard deviation follow.

A field's *moments* are three lists with a number for each channel: how many values there are, their
sum, and the sum of their squares. They add up, and do not depend on how samples come in batches.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.schema import Array, Batch, Column, Field, Json, Schema

Moments: TypeAlias = list[list[float]]

_IN_OPENCV = frozenset({"uint8", "uint16", "int16", "float32", "float64"})
_DIGITS = 12
"""Of a sum that is no whole number. Processors differ in the last bits."""


def measurable_fields(schema: Schema) -> Schema:
    """The images that have a fixed number of channels. A mask's ids have no mean."""
    return {
        name: field
        for name, field in schema.items()
        if field.kind == "image" and field.role != "mask"
        if len(field.shape) == 2 or (len(field.shape) == 3 and field.shape[_channel_axis(field)])
    }


def _channel_axis(field: Field) -> int:
    """The last, unless a `map` has put the few channels first, as PyTorch wants them."""
    first, last = (0 < (size or 0) <= 4 for size in (field.shape[0], field.shape[-1]))
    return -3 if len(field.shape) == 3 and first and not last else -1


class Accumulator:
    """Gathers the moments of one image field."""

    def __init__(self, field: Field) -> None:
        self._field, self._axis = field, _channel_axis(field)
        self._channels = (field.shape[self._axis] or 0) if len(field.shape) == 3 else 1
        self._parts = [np.zeros((3, self._channels))]

    def add(self, column: Column) -> None:
        """Files are decoded."""
        images = decode_column(column, self._field)
        if isinstance(images, np.ndarray) and images.dtype == np.uint8:
            images = [images]  # their sums are exact, so one call serves for all
        elif self._field.depth:
            images = columns.flatten(images, self._field.depth)[0]
        turned = (np.moveaxis(image, self._axis, -1) for image in images if image.size)
        self._parts += [_measure(image, self._channels) for image in turned]

    def total(self) -> Moments:
        return add_up(self._parts)


class ShardMoments:
    """Gathers the moments of the pixels that go into one shard, fold by fold.

    Images that are stored as files are passed over, since decoding them takes longer than all else.
    """

    def __init__(self, schema: Schema, folds: Array | None, count: int | None) -> None:
        """`folds` has the fold of each of the shard's rows, of `count` folds in all."""
        self._folds, count = folds, 1 if folds is None else count or 1
        self._accumulators = {
            name: [Accumulator(field) for _ in range(count)]
            for name, field in measurable_fields(schema).items()
            if field.encoding is None
        }
        has_any = folds is not None and self._accumulators
        self.grouping = b"%d" % count + np.asarray(folds).tobytes() if has_any else b""
        """What the totals depend on, beyond the records."""

    def add(self, batch: Batch, places: Array) -> None:
        """`places` are those of the batch's records among the shard's rows."""
        for name, by_fold in self._accumulators.items():
            if self._folds is None:
                by_fold[0].add(batch[name])
                continue
            for fold in np.unique(folds := self._folds[places]).tolist():
                own = np.flatnonzero(folds == fold)
                by_fold[fold].add(columns.take({name: batch[name]}, own)[name])

    def totals(self) -> dict[str, list[Moments]]:
        return {name: [one.total() for one in each] for name, each in self._accumulators.items()}


def add_up(parts: Sequence[Moments | Array]) -> Moments:
    """The moments of all parts together, whatever their order."""
    terms = np.asarray(parts, np.float64).transpose(1, 2, 0).tolist()
    return [[_rounded(math.fsum(channel)) for channel in row] for row in terms]


def mean_and_std(moments: Moments) -> Json:
    """Each by channel, as NumPy's `mean` and `std` give them. None where there is no value."""
    found: Json = {"mean": [], "std": []}
    for count, total, squares in zip(*moments, strict=True):
        mean = total / (count or 1)
        found["mean"].append(mean if count else None)
        found["std"].append(math.sqrt(max(squares / count - mean * mean, 0)) if count else None)
    return found


def of_shards(
    shards: Sequence[dict[str, list[Moments]]], folds: Iterable[int] | None = None
) -> dict[str, Moments]:
    """From each shard's `moments`, those of the fields that all have: in these folds, or in all."""
    wanted = None if folds is None else set(folds)
    return {
        name: add_up(
            [
                moments
                for shard in shards
                for fold, moments in enumerate(shard[name])
                if wanted is None or fold in wanted
            ]
        )
        for name in (shards[0] if shards else ())
        if all(name in shard for shard in shards)
    }


def _rounded(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.{_DIGITS}g}")


def _measure(image: Array, channels: int) -> Array:
    """OpenCV is ten times as quick as NumPy here. Values that are not finite are left out."""
    import cv2

    if image.dtype == np.float16:
        image = image.astype(np.float32)
    if image.dtype.name in _IN_OPENCV and channels <= 4:
        pixels = np.ascontiguousarray(image).reshape(1, -1, channels)
        mean, std = (each[:, 0] for each in cv2.meanStdDev(pixels))
        found = pixels.shape[1] * np.array([np.ones(channels), mean, std * std + mean * mean])
        if np.isfinite(found).all():
            return np.asarray(found if image.dtype.kind == "f" else found.round())
    values = image.reshape(-1, channels).T.astype(np.float64, order="C")
    is_finite = np.isfinite(values)
    values[~is_finite] = 0
    return np.array([is_finite.sum(1), values.sum(1), np.square(values).sum(1)])
