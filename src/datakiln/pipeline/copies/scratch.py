"""Arrays with an entry for each sample, kept in files so that memory does not grow with them."""

import dataclasses
import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from datakiln.core.schema import Array

_KEPT_IN_MEMORY = 1 << 20
"""Bytes in an array that is not worth a file."""


def chunks(count: int, size: int = 1 << 16) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@dataclasses.dataclass(frozen=True)
class Scratch:
    """Its files have no names, so they go with their arrays, also when the job is killed."""

    folder: Path | None = None
    """Without one, all arrays are in memory."""

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self.folder is None or size <= _KEPT_IN_MEMORY:
            return np.zeros(shape, dtype)
        # Written out, since a full disk would kill the process that touched a hole in a mapping.
        blocks = (np.zeros(part.stop - part.start, np.uint8) for part in chunks(size, 1 << 20))
        return self.joined(blocks, np.uint8).view(dtype).reshape(shape)

    def arange(self, count: int) -> Array:
        return self.joined((np.arange(part.start, part.stop) for part in chunks(count)), np.int64)

    def joined(self, parts: Iterable[Array], dtype: DTypeLike) -> Array:
        """One-dimensional arrays of this type, end to end."""
        rest, held = iter(parts), bytearray()
        for part in rest:
            held += np.ascontiguousarray(part).view(np.uint8).data
            if self.folder is not None and len(held) > _KEPT_IN_MEMORY:
                self.folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryFile(dir=self.folder) as file:
                    file.write(held)
                    file.writelines(np.ascontiguousarray(each).view(np.uint8).data for each in rest)
                    file.flush()
                    return np.asarray(np.memmap(file, dtype, "r+"))
        return np.frombuffer(held, dtype)
