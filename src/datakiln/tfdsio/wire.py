"""The protobuf bytes of `tf.train.Example`, with numbers packed a whole column at a time.

The protobuf library boxes each number on its way in and out, which large tensors cannot afford.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from datakiln.schema import Array

BYTES, FLOATS, INTEGERS = 0x0A, 0x12, 0x1A
"""The tags of the three lists that a feature can be."""
_FIRST, _SECOND = 0x0A, 0x12

Buffer: TypeAlias = bytes | memoryview
Lists: TypeAlias = dict[str, tuple[int, memoryview]]
"""An example's features by key, as the list's tag and its body."""


def varint(number: int) -> bytes:
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return bytes(data)


@functools.lru_cache(maxsize=4096)
def opening(size: int, tag: int = _FIRST) -> bytes:
    """What precedes a message or a string of `size` bytes."""
    return bytes([tag]) + varint(size)


@functools.lru_cache(maxsize=16384)
def feature_opening(key: str, tag: int, size: int) -> bytes:
    """What precedes `size` bytes of packed numbers, or of strings that each have their opening."""
    head = opening(size) if size and tag != BYTES else b""
    head = opening(len(head) + size, tag) + head
    head = opening(len(head) + size, _SECOND) + head
    name = key.encode()
    head = opening(len(name)) + name + head
    return opening(len(head) + size) + head


def pack_integers(values: Array) -> tuple[Array, Array | None]:
    """The varints of a flat array, and where each one starts; None if each is one byte."""
    if not values.size or (values.min() >= 0 and values.max() < 0x80):
        return values.astype(np.uint8), None
    rest = values.astype(np.int64).view(np.uint64)
    sizes = np.ones(len(rest), np.int64)
    for bits in range(7, int(rest.max()).bit_length(), 7):
        sizes += rest >= np.uint64(1 << bits)
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    data = np.empty(bounds[-1], np.uint8)
    places = bounds[:-1]
    while rest.size:
        more = rest > 0x7F
        data[places] = rest.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7
        rest, places = rest[more] >> np.uint64(7), places[more] + 1
    return data, bounds


def unpack_integers(packed: Sequence[Buffer]) -> tuple[Array, Array]:
    """All the numbers in several runs of varints, and how many each run has."""
    data = np.frombuffer(b"".join(packed), np.uint8)
    sizes = np.array([len(run) for run in packed], np.int64)
    ends = np.flatnonzero(data < 0x80)
    if len(ends) == len(data):
        return data.astype(np.int64), sizes
    if data[-1] >= 0x80:
        raise ValueError("a number is cut short")
    starts = np.concatenate([[0], ends[:-1] + 1])
    values = (data[starts] & 0x7F).astype(np.uint64)
    longer = np.arange(len(starts))
    for step in range(1, 10):
        longer = longer[starts[longer] + step <= ends[longer]]
        values[longer] |= (data[starts[longer] + step] & 0x7F).astype(np.uint64) << (7 * step)
    return values.view(np.int64), np.diff(np.searchsorted(ends, np.cumsum(sizes)), prepend=0)


def parse(payload: bytes) -> Lists:
    """Find each feature of an example, and copy none."""
    lists = {}
    try:
        for _, features in fields(memoryview(payload)):
            for _, entry in fields(features):
                parts = dict(fields(entry))
                value = fields(parts.get(_SECOND, entry[:0]))
                lists[str(parts[_FIRST], "utf-8")] = next(value, (0, entry[:0]))
    except (IndexError, KeyError, UnicodeDecodeError):
        raise ValueError("a record is not a tf.train.Example") from None
    return lists


def fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The tag and the bytes of each field of a message."""
    place, end = 0, len(message)
    while place < end:
        tag, start = message[place], place + 1
        if tag & 7 == 5:
            place = start + 4
        else:
            number, place = message[start], start + 1
            if number > 0x7F:
                number, place = _long_varint(message, start)
            if tag & 7 == 2:
                start, place = place, place + number
        if place > end:
            raise IndexError
        yield tag, message[start:place]


def _long_varint(message: memoryview, place: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = message[place]
        number, place = number | (byte & 0x7F) << shift, place + 1
        if byte < 0x80:
            return number, place
    raise IndexError


def numbers(body: memoryview) -> Buffer:
    """A list's numbers as one packed run, however its writer stored them."""
    runs = [run for _, run in fields(body)]
    return runs[0] if len(runs) == 1 else b"".join(runs)
