"""The structures in which dm-clrs hands batches to a model."""

import dataclasses
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from datakiln.clrs.specs import Spec
from datakiln.core.schema import Array, Batch


@dataclasses.dataclass
class DataPoint:
    """One feature of a batch. To JAX, if that is in use, it is a tree whose one leaf is `data`.

    Attributes:
        name: The feature's name in the spec.
        location: `node`, `edge` or `graph`.
        type_: Such as `scalar`, `mask` or `pointer`.
        data: Its values for the whole batch.

    Examples:
        >>> (point,) = next(clrs.sample_batches("bfs", 4, length=5)).outputs
        >>> point.name, point.location, point.type_, point.data.shape
        ('pi', 'node', 'pointer', (4, 5))
    """

    name: str
    location: str
    type_: str
    data: Array

    def __post_init__(self) -> None:
        if "jax" in sys.modules:
            _register_with_jax()

    def __repr__(self) -> str:
        shape = getattr(self.data, "shape", self.data)
        return f"DataPoint({self.name}, {self.location}, {self.type_}, {shape})"


@functools.cache
def _register_with_jax() -> None:
    sys.modules["jax"].tree_util.register_dataclass(
        DataPoint, data_fields=["data"], meta_fields=["name", "location", "type_"]
    )


class Features(NamedTuple):
    """What a model sees of a batch.

    Attributes:
        inputs: Sorted by name, each `[batch, ...]`.
        hints: Sorted by name, each `[time, batch, ...]` and padded with zeros.
        lengths: Each sample's number of steps.

    Examples:
        >>> inputs, hints, lengths = next(clrs.sample_batches("bfs", 4)).features
        >>> [hint.name for hint in hints]
        ['pi_h', 'reach_h']
    """

    inputs: tuple[DataPoint, ...]
    hints: tuple[DataPoint, ...]
    lengths: Array


class FeaturesChunked(NamedTuple):
    """What a model sees of a chunk. All arrays are `[chunk_length, batch, ...]`.

    Attributes:
        inputs: Sorted by name, and repeated along time.
        hints: Sorted by name, with no padding.
        is_first: 1 at the step where a sample begins.
        is_last: 1 at the step where a sample ends.

    Examples:
        >>> chunk = next(clrs.chunkify(clrs.sample_batches("bfs", 4), 10))
        >>> chunk.features.is_first[0].tolist()
        [1, 1, 1, 1]
    """

    inputs: tuple[DataPoint, ...]
    hints: tuple[DataPoint, ...]
    is_first: Array
    is_last: Array


class Feedback(NamedTuple):
    """A batch or a chunk.

    Attributes:
        features: `Features`, or `FeaturesChunked` in a chunk.
        outputs: What the model should answer, sorted by name.

    Examples:
        >>> features, outputs = next(clrs.sample_batches("bfs", 4))
        >>> [output.name for output in outputs]
        ['pi']
    """

    features: Any
    """`Features`, or `FeaturesChunked` in a chunk."""
    outputs: tuple[DataPoint, ...]


def to_feedback(spec: Spec, batch: Batch) -> Feedback:
    """Arrange decoded records that have one size. Hints become time-major."""
    points: dict[str, list[DataPoint]] = {"input": [], "hint": [], "output": []}
    for name, (stage, location, type_) in sorted(spec.items()):
        if stage == "hint" and f"hint_{name}" not in batch:
            continue
        data = np.asarray(batch[f"{stage}_{name}"])
        points[stage].append(
            DataPoint(name, location, type_, data.swapaxes(0, 1) if stage == "hint" else data)
        )
    inputs, hints, outputs = map(tuple, points.values())
    return Feedback(Features(inputs, hints, np.asarray(batch["lengths"])), outputs)
