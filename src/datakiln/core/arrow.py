"""Columns as Arrow holds them, and back.

Numbers, texts and lists from a file's reader have Arrow's own types. What Python code hands over
is a column of bytes, and the column's metadata says what those are. Arrays are made from buffers
here, since `pyarrow.array` imports pandas.
"""

import io
import itertools
import json
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Column, Field

_HOLDS = b"datakiln"
_TEXT, _BYTES, _NESTED = b"text", b"bytes", b"nested"


def to_arrow(batch: Batch) -> pa.RecordBatch:
    rows, fields, arrays = columns.count(batch), [], []
    for name, column in batch.items():
        if len(column) != rows:
            raise ValueError(f"the column {name} does not line up with the others")
        array, holds = _encoded(column)
        fields.append(pa.field(name, array.type, metadata={_HOLDS: holds} if holds else None))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _encoded(column: Column) -> tuple[pa.Array, bytes | None]:
    if isinstance(column, np.ndarray) and column.dtype.kind not in "OSU":
        if column.ndim == 1 and column.dtype.kind in "biuf" and column.itemsize <= 8:
            return from_numpy(column), None
        data = np.ascontiguousarray(column).tobytes()
        sizes = np.full(len(column), len(data) // len(column))
        return _binary(data, sizes), json.dumps([column.dtype.str, column.shape[1:]]).encode()
    kinds = set(map(type, column))
    if all(issubclass(kind, str) for kind in kinds):
        if all(map(str.isascii, column)):
            return _binary("".join(column).encode(), _lengths(column)), _TEXT
        # A file's name can hold lone surrogates, which Arrow's strings cannot.
        values, holds = [text.encode("utf-8", "surrogatepass") for text in column], _TEXT
    elif all(issubclass(kind, bytes) for kind in kinds):
        values, holds = list(column), _BYTES
    else:
        values, holds = [_pack(value) for value in column], _NESTED
    return _binary(b"".join(values), _lengths(values)), holds


def _lengths(values: Any) -> Array:
    return np.fromiter(map(len, values), np.int64, len(values))


def _binary(data: bytes, sizes: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(columns.offsets(sizes)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(sizes), buffers)


def short_offsets(lengths: Sequence[int] | Array) -> Array:
    bounds = columns.offsets(lengths)
    if bounds[-1] >= 2**31:
        raise KilnError("a sample is larger than the 2 GB that Parquet holds. Use another format.")
    return bounds.astype(np.int32)


def from_bytes(values: Any) -> pa.Array:
    buffers = [None, pa.py_buffer(short_offsets(_lengths(values))), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def from_texts(values: Any) -> pa.Array:
    if not all(map(str.isascii, values)):
        return from_bytes([text.encode() for text in values]).view(pa.string())
    parts = short_offsets(_lengths(values)), "".join(values).encode()
    return pa.Array.from_buffers(pa.string(), len(values), [None, *map(pa.py_buffer, parts)])


def characters(texts: pa.Array) -> Array:
    """The length of each text, as Python counts it."""
    import pyarrow.compute as pc

    return numbers(pc.utf8_length(texts)).astype(np.int64)


def from_numpy(values: Array) -> pa.Array:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def is_text(field: pa.Field) -> bool:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return is_string(kind) or (field.metadata or {}).get(_HOLDS) == _TEXT


def plain(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def nulls(array: pa.Array) -> Array:
    if not array.null_count or array.null_count == len(array):
        return np.full(len(array), bool(array.null_count))
    return ~_bits(array.buffers()[0], array)


def _bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    start, stop = array.offset, array.offset + len(array)
    bits = np.unpackbits(
        np.frombuffer(buffer, np.uint8)[start // 8 : stop // 8 + 1], None, None, "little"
    )
    return bits[start % 8 :][: len(array)].view(bool)


def numbers(array: pa.Array) -> Array:
    """A view of an array of numbers, with any value where it has a null."""
    kind = array.type
    if kind == pa.bool_():
        return _bits(array.buffers()[1], array) if len(array) else np.zeros(0, bool)
    letter = "f" if pa.types.is_floating(kind) else "ui"[pa.types.is_signed_integer(kind)]
    values = np.frombuffer(array.buffers()[1] or b"", np.uint8)[array.offset * kind.byte_width :]
    return values[: len(array) * kind.byte_width].view(f"{letter}{kind.byte_width}")


def spans(array: pa.Array) -> tuple[Array, memoryview]:
    """Of an array of texts or bytes: where each value starts and the last ends, and their bytes."""
    _, offsets, data = array.buffers()
    dtype = np.int32 if array.type in (pa.string(), pa.binary()) else np.int64
    if not len(array):
        return np.zeros(1, dtype), memoryview(b"")
    bounds = np.frombuffer(offsets, dtype, array.offset + len(array) + 1)[array.offset :]
    return bounds, memoryview(data or b"").cast("B")


def byte_strings(array: pa.Array) -> list[bytes]:
    """Each value of an array of texts or bytes. A null is empty."""
    bounds, data = spans(array)
    whole = data[bounds[0] : bounds[-1]].tobytes()
    values = [whole[a:b] for a, b in itertools.pairwise((bounds - bounds[0]).tolist())]
    for row in np.flatnonzero(nulls(array)).tolist():
        values[row] = b""
    return values


def _texts(array: pa.Array) -> list[str]:
    bounds, data = spans(array)
    if np.frombuffer(data[bounds[0] : bounds[-1]], np.uint8).max(initial=0) < 128:
        whole = str(data[bounds[0] : bounds[-1]], "ascii")
        texts = [whole[a:b] for a, b in itertools.pairwise((bounds - bounds[0]).tolist())]
    else:
        pairs = itertools.pairwise(bounds.tolist())
        texts = [str(data[a:b], "utf-8", "surrogatepass") for a, b in pairs]
    for row in np.flatnonzero(nulls(array)).tolist():
        texts[row] = ""
    return texts


def items(array: pa.Array) -> tuple[pa.Array, Array]:
    """The items of an array of lists, and the length of each list. A null is an empty list."""
    lengths = np.where(nulls(array), 0, numbers(array.value_lengths()))
    return plain(array.flatten()), lengths.astype(np.int64)


def row_sizes(array: pa.Array) -> Array:
    """About how many bytes each value takes."""
    array = plain(array)
    if is_list(array.type):
        inner, lengths = items(array)
        return np.diff(columns.offsets(row_sizes(inner))[columns.offsets(lengths)])
    if array.type == pa.null():
        return np.zeros(len(array), np.int64)
    if is_number(array.type):
        return np.full(len(array), max(array.type.bit_width // 8, 1))
    return np.diff(spans(array)[0]).astype(np.int64)


def to_column(array: pa.Array, stored: pa.Field, field: Field | None = None) -> Column:
    """`stored` is the array's entry in its schema. A reader's values take the form of `field`."""
    holds = (stored.metadata or {}).get(_HOLDS)
    if holds is None:
        return _typed(plain(array), field)
    if holds == _TEXT:
        return _texts(array)
    if holds == _BYTES:
        return byte_strings(array)
    if holds == _NESTED:
        return [_unpack(value) for value in byte_strings(array)]
    (dtype, shape), (bounds, data) = json.loads(holds), spans(array)
    values = np.frombuffer(data[bounds[0] : bounds[-1]], dtype)
    return values.reshape(len(array), *shape).copy()


def _typed(array: pa.Array, field: Field | None) -> Column:
    levels: list[Array] = []
    while is_list(array.type):
        array, lengths = items(array)
        levels.append(lengths)
    shape = field.shape if field else ()
    while field and array.type == pa.null() and len(levels) < field.depth + len(shape):
        levels.append(np.zeros(len(array), np.int64))
        array = pa.nulls(0)
    values: Any = _leaves(array, field)
    for size, lengths in itertools.zip_longest(reversed(shape[-len(levels) :]), reversed(levels)):
        if lengths is not None:
            is_axis = isinstance(values, np.ndarray) and (lengths == size).all()
            values = columns.group(values, lengths, size if is_axis else None)
    column: Column = values
    return column


def _leaves(array: pa.Array, field: Field | None) -> Column:
    dtype = field.dtype if field else None
    if array.type == pa.null():
        if dtype in ("str", "bytes", None):
            return [b"" if dtype == "bytes" else ""] * len(array)
        return np.full(len(array), math.nan).astype(dtype if not len(array) else np.float64)
    if not is_number(array.type):
        return _texts(array) if is_string(array.type) else byte_strings(array)
    values = numbers(array)
    if array.null_count:
        return np.where(nulls(array), math.nan, values)
    if dtype not in ("str", "bytes", None) and np.can_cast(values.dtype, dtype):
        return values.astype(dtype)
    return values.copy()  # `conform` checks any cast that could change a value


def take(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    first = int(rows[0])
    if int(rows[-1]) - first == len(rows) - 1 and (np.diff(rows) == 1).all():
        return batch.slice(first, len(rows))
    return batch.take(from_numpy(rows))


def concat(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Of batches that have one schema, and at least one row among them."""
    if len(batches) == 1:
        return batches[0]
    each = [
        pa.concat_arrays(list(arrays)) for arrays in zip(*(b.columns for b in batches), strict=True)
    ]
    return pa.RecordBatch.from_arrays(each, schema=batches[0].schema)


def _pack(value: Any) -> bytes:
    if isinstance(value, list | tuple):
        parts = [_pack(item) for item in value]
        sizes = struct.pack(f"<{len(parts) + 1}q", len(parts), *map(len, parts))
        return b"".join([b"l", sizes, *parts])
    if isinstance(value, str):
        return b"s" + value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return b"b" + value
    file = io.BytesIO()
    np.save(file, np.asarray(value, order="C"), allow_pickle=False)
    return b"a" + file.getvalue()


def _unpack(data: bytes) -> Any:
    tag, body = data[:1], data[1:]
    if tag == b"l":
        (count,) = struct.unpack_from("<q", body)
        sizes = struct.unpack_from(f"<{count}q", body, 8)
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=8 * (count + 1)))
        return [_unpack(body[start:stop]) for start, stop in bounds]
    if tag == b"a":
        return np.load(io.BytesIO(body))[()]
    return body.decode(errors="surrogatepass") if tag == b"s" else body
