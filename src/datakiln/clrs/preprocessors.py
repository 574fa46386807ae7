"""What dm-clrs's training script does to batches before a model gets them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from datakiln.clrs.feedback import DataPoint, Features, Feedback
from datakiln.clrs.specs import Spec

_ORDER = "should_be_permutation"


def process_random_pos(
    sample_iterator: Iterable[Feedback], rng: np.random.RandomState | np.random.Generator
) -> Iterator[Feedback]:
    """Replace the evenly spaced input `pos` by random numbers that rise as it does.

    Where the nodes are two strings, each string's positions rise on their own.

    Args:
        sample_iterator: Batches that are not chunked yet.
        rng: The source of the random numbers.

    Returns:
        The batches with their new `pos`.

    Examples:
        >>> import numpy as np
        >>> batches = clrs.sample_batches("minimum", 1, length=3)
        >>> batch = next(clrs.process_random_pos(batches, np.random.RandomState(0)))
        >>> key, pos = batch.features.inputs
        >>> pos.data.round(2).tolist()
        [[0.55, 0.6, 0.72]]
    """

    def scatter(point: DataPoint) -> list[DataPoint]:
        if point.name != "pos":
            return [point]
        drawn = rng.uniform(size=point.data.shape)
        string = np.cumsum(point.data == 0, axis=1)
        rising = np.take_along_axis(drawn, np.lexsort([drawn, string]), axis=1)
        return [dataclasses.replace(point, data=rising)]

    return (_replace_points(_unchunked(batch), scatter) for batch in sample_iterator)


def process_permutations(
    spec: Spec, sample_iterator: Iterable[Feedback], enforce_permutations: bool
) -> tuple[Spec, Iterator[Feedback]]:
    """Give each `should_be_permutation`, such as a sort's output, a type that a model knows.

    Args:
        spec: The algorithm's spec.
        sample_iterator: Its batches.
        enforce_permutations: If true, the feature becomes a permutation matrix in which the first
            node points to the last, and `<name>_mask` marks the first. If not, a plain pointer.

    Returns:
        The new spec, and the batches to match.

    Examples:
        >>> batches = clrs.sample_batches("quicksort", 4, length=5)
        >>> spec, batches = clrs.process_permutations(clrs.SPECS["quicksort"], batches, True)
        >>> [output.type_ for output in next(batches).outputs]
        ['permutation_pointer', 'mask_one']
    """
    new_spec = {}
    for name, (stage, location, type_) in spec.items():
        if type_ == _ORDER and enforce_permutations:
            new_spec[name] = stage, location, "permutation_pointer"
            new_spec[f"{name}_mask"] = stage, location, "mask_one"
        else:
            new_spec[name] = stage, location, "pointer" if type_ == _ORDER else type_

    def retype(point: DataPoint) -> list[DataPoint]:
        if point.type_ != _ORDER:
            return [point]
        if enforce_permutations:
            return _close_ring(point)
        return [dataclasses.replace(point, type_="pointer")]

    return new_spec, (_replace_points(batch, retype) for batch in sample_iterator)


def _close_ring(point: DataPoint) -> list[DataPoint]:
    before = np.asarray(point.data).astype(int)
    nodes = np.arange(before.shape[-1])
    is_first = nodes == (before == nodes).argmax(axis=-1, keepdims=True)
    last = (before[..., None] == nodes).any(axis=-2).argmin(axis=-1, keepdims=True)
    ring = np.where(is_first, last, before)[..., None] == nodes
    return [
        DataPoint(point.name, point.location, "permutation_pointer", ring.astype(np.float32)),
        DataPoint(f"{point.name}_mask", point.location, "mask_one", is_first.astype(np.float32)),
    ]


def process_pred_as_input(
    spec: Spec, sample_iterator: Iterable[Feedback]
) -> tuple[Spec, Iterator[Feedback]]:
    """Turn the hint `pred_h` into the input `pred`.

    That suits the algorithms that never rearrange their nodes. Any other's batch raises ValueError.

    Args:
        spec: The algorithm's spec.
        sample_iterator: Its batches, not chunked yet.

    Returns:
        The new spec, and the batches to match.

    Examples:
        >>> batches = clrs.sample_batches("minimum", 4, length=5)
        >>> spec, batches = clrs.process_pred_as_input(clrs.SPECS["minimum"], batches)
        >>> [point.name for point in next(batches).features.inputs]
        ['key', 'pos', 'pred']
    """
    new_spec = {}
    for name, (stage, location, type_) in spec.items():
        if name == "pred_h":
            name, stage = "pred", "input"
        new_spec[name] = stage, location, type_
    return new_spec, (_move_pred(batch) for batch in sample_iterator)


def _move_pred(batch: Feedback) -> Feedback:
    inputs, hints, lengths = _unchunked(batch).features
    order = next((hint for hint in hints if hint.name == "pred_h"), None)
    if order is None:
        return batch
    running = np.arange(len(order.data))[:, None] < lengths
    if (order.data != order.data[0])[running].any():
        raise ValueError(
            "pred_h changes while this algorithm runs, so it cannot be an input: "
            "leave process_pred_as_input out for the sorts and quickselect"
        )
    pred = dataclasses.replace(order, name="pred", data=order.data[0])
    others = tuple(hint for hint in hints if hint is not order)
    return Feedback(Features((*inputs, pred), others, lengths), batch.outputs)


def _replace_points(batch: Feedback, change: Callable[[DataPoint], list[DataPoint]]) -> Feedback:
    inputs, hints, outputs = (
        tuple(new for point in points for new in change(point))
        for points in (batch.features.inputs, batch.features.hints, batch.outputs)
    )
    return Feedback(batch.features._replace(inputs=inputs, hints=hints), outputs)


def _unchunked(batch: Feedback) -> Feedback:
    if not hasattr(batch.features, "lengths"):
        raise ValueError("these are chunks: process the batches first, and then chunkify them")
    return batch
