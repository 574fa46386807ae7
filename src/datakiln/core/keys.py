"""A sample's key: 16 bytes that follow from its content alone.

Texts, bytes and arrays go through SHA-256, each after its length. Numbers are mixed in a whole
column at a time. A number counts by its value, so 20, 20.0 and "20" give one key, and a sample
keeps its key when a new row changes the type of a column. Its *spelling* tells those apart.

Keys decide `method: hash` and `stable`, and lock files hold them. They must never change.
"""

import functools
import hashlib
import itertools
import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import xxhash

from datakiln.core import arrow, columns
from datakiln.core.hashes import mix
from datakiln.core.schema import Array

_LONGEST_NUMBER = 40
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)")
_MISSING = frozenset(b"na n/a #n/a <na> nan -nan null none ?".split()) | {b""}
_NAN = np.array(math.nan).view(np.uint64)[()]
_LANES = np.array([[0x243F6A8885A308D3], [0x13198A2E03707344]], np.uint64)
_WHOLE = np.uint64(0xA4093822299F31D0)


def sample_keys(arrays: Sequence[pa.Array]) -> tuple[Array, Array]:
    """Each row's key, as two numbers, and its spelling."""
    rows = len(arrays[0])
    lanes, spellings = np.zeros((2, rows), np.uint64), np.zeros(rows, np.uint64)
    texts = []
    for position, array in enumerate(map(arrow.plain, arrays)):
        salts = mix(_LANES + np.uint64(position))
        if arrow.is_list(array.type):
            inner, lengths = arrow.items(array)
            keys, spelled = sample_keys([inner])
            whole = np.where(lengths, _in_order(keys.T, lengths), _NAN)
            lanes += mix(whole + salts)
            spellings += _in_order(spelled[None], lengths)[0] * (salts[0] | np.uint64(1))
        elif arrow.is_number(array.type) or array.type == pa.null():
            lanes += mix(_values(array) + salts)
        else:
            at, cells = _numbers_among(array)
            lanes[:, at] += mix(np.fromiter(map(_value, cells), np.uint64, len(at)) + salts)
            spellings[at] += mix(_xxh3(cells) + salts[0])
            texts.append((array, np.isin(np.arange(rows), at, invert=True)))
    if texts:
        lanes += _sha256(texts, rows).T
    return np.ascontiguousarray(lanes.T, "<u8"), spellings


def _sha256(texts: list[tuple[pa.Array, Array]], rows: int) -> Array:
    """Of each row's cells that count, each after its length; zeros where none does."""
    each = []
    for array, counts in texts:
        bounds, data = arrow.spans(array)
        lengths = np.diff(bounds).astype(">u8").view("V8").tolist()
        cells = zip(
            counts.tolist(), lengths, bounds[:-1].tolist(), bounds[1:].tolist(), strict=True
        )
        each.append([length + data[a:b] if counts else b"" for counts, length, a, b in cells])
    sha256 = hashlib.sha256
    joined = each[0] if len(each) == 1 else map(b"".join, zip(*each, strict=True))
    found = np.frombuffer(b"".join([sha256(row).digest() for row in joined]), "<u8")
    has_any = np.any([counts for _, counts in texts], axis=0)
    return np.asarray(found.reshape(rows, 4)[:, :2] * has_any[:, None])


def exact_hashes(array: pa.Array) -> Array:
    """64 bits for each value, which differ wherever the records would."""
    array = arrow.plain(array)
    if arrow.is_list(array.type):
        inner, lengths = arrow.items(array)
        return np.asarray(_in_order(exact_hashes(inner)[None], lengths)[0])
    if arrow.is_number(array.type) or array.type == pa.null():
        return mix(_values(array))
    return _xxh3(arrow.byte_strings(array))


def _xxh3(values: Sequence[bytes]) -> Array:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, values), np.uint64, len(values))


def _in_order(hashes: Array, lengths: Array) -> Array:
    """Of each list, given those of all items."""
    bounds = columns.offsets(lengths)
    positions = (np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)).astype(np.uint64)
    sums = np.zeros((len(hashes), bounds[-1] + 1), np.uint64)
    np.cumsum(mix(hashes + mix(positions)), axis=1, out=sums[:, 1:])
    return np.diff(sums[:, bounds])


def _values(array: pa.Array) -> Array:
    """The bits of each number as a float64. Whole numbers that it would round keep their own."""
    if array.type == pa.null():
        return np.full(len(array), _NAN)
    numbers = arrow.numbers(array)
    floats = numbers.astype(np.float64)
    bits = floats.view(np.uint64)
    if numbers.dtype.kind == "f":
        bits[np.isnan(floats)] = _NAN
    elif len(large := np.flatnonzero(np.abs(floats) >= 2.0**53)):
        bits[large] = mix(numbers[large].astype(np.uint64) + _WHOLE)
    if array.null_count:
        bits[arrow.nulls(array)] = _NAN
    return bits


def _numbers_among(array: pa.Array) -> tuple[Array, list[bytes]]:
    """The cells that would be numbers, or missing, in a column of numbers, and where they are."""
    short = np.flatnonzero((arrow.row_sizes(array) <= _LONGEST_NUMBER) | arrow.nulls(array))
    if not len(short):
        return short, []
    cells = arrow.byte_strings(
        array if len(short) == len(array) else array.take(arrow.from_numpy(short))
    )
    known = {cell for cell in set(cells) if _value(cell) is not None}
    is_number = list(map(known.__contains__, cells))
    return short[is_number], list(itertools.compress(cells, is_number))


@functools.lru_cache(1 << 12)
def _value(cell: bytes) -> int | None:
    cell = cell.strip().lower()
    if cell in _MISSING:
        return int(_NAN)
    cell = {b"true": b"1", b"false": b"0"}.get(cell, cell).replace(b",", b".")
    if not _NUMBER.fullmatch(cell):
        return None
    if cell.lstrip(b"+-").isdigit() and 2**53 <= abs(whole := int(cell)) < 2**64:
        return int(mix(np.array([whole % 2**64], np.uint64) + _WHOLE)[0])
    return int(np.float64(float(cell)).view(np.uint64))
