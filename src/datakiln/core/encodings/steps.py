"""Arrays that change little from one step, their first axis, to the next.

A value is stored without padding, one cell's history after another, as runs of equal numbers.
All of it is little-endian:

    uint32      the number of steps
    char        the numbers' type: b, h, i, q (signed integers) or f (float32), as in `struct`
    uint8       1 if each number is the index of the 1 along the last axis, else 0
    uint8       the number of further axes
    uint32 ...  their sizes
    runs        each a uint8 count and a number
"""

import collections
import itertools
import math
import struct
from collections.abc import Sequence

import numpy as np

from datakiln.core.schema import Array, Column, Field

_HEAD = struct.Struct("<IcBB")
_STEPS_BYTES = 4
_LONGEST_RUN = 255


def encode(values: Sequence[Array], classes: Sequence[int] | None = None) -> list[bytes]:
    """Pack arrays of at least one step. Reals are rounded to float32.

    With `classes`, `values[k]` holds indices, and stands for one-hot rows of `classes[k]` entries.
    """
    histories = np.concatenate([value.reshape(len(value), -1).T for value in values], axis=None)
    edges = np.cumsum([0] + [value.size for value in values])
    starts, counts = _find_runs(histories, edges[:-1])
    numbers = histories[starts]
    code = _narrowest(numbers)
    runs = np.empty(len(starts), _run_type(code))
    runs["count"], runs["number"] = counts, numbers
    body = runs.tobytes()
    cuts = (np.searchsorted(starts, edges) * runs.itemsize).tolist()
    shapes = [value.shape for value in values]
    if classes is not None:
        shapes = [(*shape, width) for shape, width in zip(shapes, classes, strict=True)]
    heads = {shape: _head(shape, code, one_hot=classes is not None) for shape in set(shapes)}
    return [heads[shape] + body[cuts[k] : cuts[k + 1]] for k, shape in enumerate(shapes)]


def decode(values: Sequence[bytes], field: Field) -> Column:
    """Expand values, padded with zeros to the field's number of steps if it has one."""
    alike = collections.defaultdict(list)
    for row, value in enumerate(values):
        alike[value[_STEPS_BYTES : _HEAD.size + 4 * value[_HEAD.size - 1]]].append(row)
    if len(alike) == 1 and field.fixed:
        return _expand(values, field)[0]
    decoded: dict[int, Array] = {}
    for rows in alike.values():
        arrays, steps = _expand([values[row] for row in rows], field)
        for row, array, count in zip(rows, arrays, steps, strict=True):
            decoded[row] = array[: field.shape[0] or count]
    ordered = [decoded[row] for row in range(len(values))]
    return np.array(ordered, field.dtype) if field.fixed else ordered


def _head(shape: tuple[int, ...], code: str, one_hot: bool) -> bytes:
    steps, *sizes = shape
    start = _HEAD.pack(steps, code.encode(), one_hot, len(sizes))
    return start + struct.pack(f"<{len(sizes)}I", *sizes)


def _run_type(code: str) -> np.dtype[np.void]:
    return np.dtype([("count", "u1"), ("number", f"<{code}")])


def _narrowest(numbers: Array) -> str:
    if numbers.dtype.kind == "f":
        return "f"
    low, high = int(numbers.min()), int(numbers.max())
    return next(code for code in "bhiq" if np.iinfo(code).min <= low and high <= np.iinfo(code).max)


def _find_runs(numbers: Array, breaks: Array) -> tuple[Array, Array]:
    """Where each run starts, and its length. One starts at each of `breaks`."""
    changed = np.empty(len(numbers), bool)
    np.not_equal(numbers[1:], numbers[:-1], out=changed[1:])
    changed[breaks] = True
    # Cutting at regular places keeps every count within a byte.
    changed[::_LONGEST_RUN] = True
    starts = np.flatnonzero(changed)
    return starts, np.diff(starts, append=len(numbers))


def _expand(values: Sequence[bytes], field: Field) -> tuple[Array, list[int]]:
    """Decode values whose heads differ in the number of steps alone, which is returned too."""
    _, code, one_hot, rank = _HEAD.unpack_from(values[0])
    sizes = struct.unpack_from(f"<{rank}I", values[0], _HEAD.size)
    steps = np.frombuffer(b"".join([value[:_STEPS_BYTES] for value in values]), "<u4").tolist()
    skip = _HEAD.size + 4 * rank
    runs = np.frombuffer(b"".join([value[skip:] for value in values]), _run_type(code.decode()))
    histories = np.repeat(runs["number"], runs["count"])
    dense = np.zeros((len(values), field.shape[0] or max(steps), *sizes), field.dtype)
    if one_hot:
        _set_ones(dense, histories, steps)
    else:
        _copy(dense, histories, steps)
    return dense, steps


def _copy(dense: Array, histories: Array, steps: list[int]) -> None:
    cells = math.prod(dense.shape[2:])
    flat = dense.reshape(*dense.shape[:2], cells)
    if min(steps) == max(steps):
        flat[:, : steps[0]] = histories.reshape(len(steps), cells, -1).swapaxes(1, 2)
        return
    for row, (count, stop) in enumerate(zip(steps, itertools.accumulate(steps), strict=True)):
        flat[row, :count] = histories[(stop - count) * cells : stop * cells].reshape(cells, -1).T


def _set_ones(dense: Array, histories: Array, steps: list[int]) -> None:
    samples, longest, *sizes, classes = dense.shape
    cells = math.prod(sizes)
    # Where each one-hot row starts in `dense`, in the order in which the indices are stored.
    rows = np.arange(0, dense.size, classes).reshape(samples, longest, cells).swapaxes(1, 2)
    taken = np.arange(longest) < np.array(steps)[:, None, None]
    dense.reshape(-1)[rows[np.broadcast_to(taken, rows.shape)] + histories] = 1
