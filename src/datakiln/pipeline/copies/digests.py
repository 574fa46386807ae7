"""64 bits for each value of a column."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from datakiln.core import hashes
from datakiln.core.schema import Array, Column


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def digest_column(column: Column) -> Array:
    """64 bits for each value. Equal values get the same whether they come in an array or a list."""
    if not isinstance(column, np.ndarray):
        return _digest_all(map(_serialize, column))
    if column.ndim == 1 and column.itemsize <= 8:
        return np.ascontiguousarray(column).view(f"u{column.itemsize}").astype(np.uint64)
    header, data = _header(column[0]), column.tobytes()
    size = len(data) // len(column)
    return _digest_all(header + data[k * size : (k + 1) * size] for k in range(len(column)))


def _digest_all(values: Iterable[bytes]) -> Array:
    return np.frombuffer(b"".join([hashlib.sha256(v).digest() for v in values]), "<u8")[::4]


def _serialize(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return utf8(value)
    if isinstance(value, list):
        return _digest_all(map(_serialize, value)).tobytes()
    array = np.asarray(value)
    return _header(array) + array.tobytes()


def _header(value: Array) -> bytes:
    return f"{value.dtype}{value.shape}".encode()


def mix(state: Array, digests: Array) -> Array:
    """Fold one field into the digest of those before it, with the finalizer of SplitMix64."""
    return hashes.mix(state + digests)
