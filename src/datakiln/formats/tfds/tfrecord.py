"""The TFRecord container: each payload between its length and a checksum of either."""

import functools
import os
import struct
from collections.abc import Iterator

import google_crc32c

HEADER, FOOTER = 12, 4


def _checksum(data: bytes) -> bytes:
    crc: int = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@functools.lru_cache(maxsize=4096)
def _header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + _checksum(length)


def frame(payload: bytes) -> bytes:
    return b"".join([_header(len(payload)), payload, _checksum(payload)])


def offsets(descriptor: int, offset: int = 0) -> Iterator[int]:
    """Where each record of an open file starts, from the one at `offset` on."""
    end = os.fstat(descriptor).st_size
    while offset < end:
        following = offset + HEADER + _size(descriptor, offset) + FOOTER
        if following > end:
            raise ValueError(f"it ends within the record at byte {offset:,}")
        yield offset
        offset = following


def read(descriptor: int, offset: int) -> bytes:
    """The payload of the record at `offset`. The file's position is neither used nor moved."""
    size = _size(descriptor, offset)
    payload = os.pread(descriptor, size, offset + HEADER)
    if os.pread(descriptor, FOOTER, offset + HEADER + size) != _checksum(payload):
        raise ValueError(f"the record at byte {offset:,} fails its checksum")
    return payload


def _size(descriptor: int, offset: int) -> int:
    header = os.pread(descriptor, HEADER, offset)
    size = int.from_bytes(header[:8], "little")
    if header != _header(size):
        raise ValueError(f"there is no TFRecord header at byte {offset:,}")
    return size
