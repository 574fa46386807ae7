"""The protobuf bytes of `tf.train.Example`, with numbers packed a whole column at a time.

The protobuf library boxes each number on its way in and out, which large tensors cannot afford.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from datakiln.core.schema import Array

BYTES, FLOATS, INTEGERS = 0x0A, 0x12, 0x1A
"""The tags of the three lists that a feature can be."""
_FIRST, _SECOND, _ONE_FLOAT = 0x0A, 0x12, 0x0D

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
    for step in range(1, min(10, int((ends - starts).max()) + 1)):
        longer = longer[starts[longer] + step <= ends[longer]]
        values[longer] |= (data[starts[longer] + step] & 0x7F).astype(np.uint64) << (7 * step)
    return values.view(np.int64), np.diff(np.searchsorted(ends, np.cumsum(sizes)), prepend=0)


def parse(payload: bytes) -> Lists:
    """Find each feature of an example, and copy none."""
    view, lists = memoryview(payload), {}
    try:
        place, end = _span(payload, 0) if payload else (0, 0)
        while place < end:
            entry, place = _span(payload, place)
            key, tag, body = "", 0, view[:0]
            while entry < place:
                is_key = payload[entry] == _FIRST
                start, entry = _span(payload, entry)
                if is_key:
                    key = payload[start:entry].decode()
                elif start < entry:
                    tag, body = payload[start], view[_span(payload, start)[0] : entry]
            lists[key] = tag, body
        if place != len(payload):
            raise IndexError
    except (IndexError, UnicodeDecodeError):
        raise ValueError("a record is not a tf.train.Example") from None
    return lists


def _span(message: Buffer, place: int) -> tuple[int, int]:
    """Where the content starts and stops, of the message or string whose tag is at `place`."""
    size, start = message[place + 1], place + 2
    if size > 0x7F:
        size, start = _long_varint(message, place + 1)
    return start, start + size


def strings(body: memoryview) -> list[bytes]:
    """The values of a list of bytes."""
    place, values = 0, []
    while place < len(body):
        start, place = _span(body, place)
        values.append(bytes(body[start:place]))
    if place > len(body):
        raise ValueError("a string is cut short")
    return values


def numbers(body: memoryview) -> Buffer:
    """A list's numbers as one packed run, however its writer stored them."""
    place, runs = 0, []
    while place < len(body):
        if body[place] == _FIRST:
            start, place = _span(body, place)
        elif body[place] == _ONE_FLOAT:
            start, place = place + 1, place + 5
        else:
            start, place = place + 1, _long_varint(body, place + 1)[1]
        runs.append(body[start:place])
    return runs[0] if len(runs) == 1 else b"".join(runs)


def _long_varint(message: Buffer, place: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte = message[place]
        number, place = number | (byte & 0x7F) << shift, place + 1
        if byte < 0x80:
            return number, place
    raise ValueError("a number is too long")
