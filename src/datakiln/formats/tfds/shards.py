"""Reads the records of a shard, in each container that TFDS writes."""

import contextlib
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError, require
from datakiln.formats.tfds import tfrecord

_Records = Iterator[tuple[int, bytes]]


def records(path: Path, container: str, positions: Sequence[int] | None = None) -> _Records:
    """The position and payload of each record, or of those at the given, ascending positions."""
    if container not in _READERS:
        raise KilnError(f"{path} is in the {container} format. Prepare the dataset as tfrecord.")
    try:
        yield from _READERS[container](path, positions)
    except FileNotFoundError:
        raise KilnError(f"{path} is missing. Restore it, or prepare the dataset again.") from None
    except (ValueError, RuntimeError, IndexError, OSError) as error:
        raise damaged(path, error) from None


def damaged(path: Path, reason: object) -> KilnError:
    return KilnError(f"{path} is damaged: {reason}. Restore it, or prepare the dataset again.")


def _tfrecord(path: Path, positions: Sequence[int] | None) -> _Records:
    with open(path, "rb", buffering=0) as file:
        for offset in tfrecord.offsets(file.fileno()) if positions is None else positions:
            yield offset, tfrecord.read(file.fileno(), offset)


def _array_record(path: Path, positions: Sequence[int] | None) -> _Records:
    require("array_record", "tfds", "Reading an ArrayRecord file")
    from array_record.python.array_record_module import ArrayRecordReader

    os.stat(path)
    options = "readahead_buffer_size:0,max_parallelism:0"
    reader = ArrayRecordReader(str(path.absolute()), options, file_reader_buffer_size=1 << 15)
    if not reader.ok():
        raise ValueError("it is not a whole ArrayRecord file")
    with contextlib.closing(reader):
        for position in range(reader.num_records()) if positions is None else positions:
            yield position, reader.read([position])[0]


def _parquet(path: Path, positions: Sequence[int] | None) -> _Records:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        start = 0
        for group in range(file.num_row_groups):
            stop = start + file.metadata.row_group(group).num_rows
            wanted: Iterable[int] = range(start, stop)
            if positions is not None:
                wanted = positions[bisect_left(positions, start) : bisect_left(positions, stop)]
            if wanted:
                data: Any = file.read_row_group(group)["data"]
                yield from ((position, data[position - start].as_py()) for position in wanted)
            start = stop


_READERS = {"tfrecord": _tfrecord, "array_record": _array_record, "parquet": _parquet}
