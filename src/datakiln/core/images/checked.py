"""The thumbnails that the check for damage leaves, so that no JPEG is decoded a second time."""

import contextlib
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from datakiln.core.images.thumbnails import THUMBNAIL
from datakiln.core.schema import Array

_RECORD = np.dtype([("digest", "<u8"), ("thumbnail", THUMBNAIL)])


class CheckedPhotos:
    """Files that were found whole, by the first 64 bits of their SHA-256.

    This is a cache: each thumbnail is the one that `thumbnails` makes of the same file.
    """

    def __init__(self, folder: Path, recall: bool = True) -> None:
        """Without `recall`, what other jobs saved is not read."""
        self._folder, self._recall = folder, recall
        self._latest: Mapping[int, Array] = {}

    def thumbnail(self, digest: int) -> Array | None:
        if digest in self._latest or not self._recall:
            return self._latest.get(digest)
        digests, rows, records = self._saved
        place = digests.searchsorted(np.uint64(digest))
        if place == len(digests) or digests[place] != digest:
            return None
        return np.asarray(records["thumbnail"][rows[place]])

    def add(self, thumbnails: Mapping[int, Array]) -> None:
        self._latest = thumbnails
        if thumbnails:
            self._save(np.array(list(thumbnails.items()), _RECORD))

    def merge(self, samples: int) -> None:
        """Make one file of those that each batch left, or none if most of the photos have gone."""
        if len(files := set(self._folder.glob("*"))) > 1:
            _, rows, records = self._saved
            if len(rows) <= 2 * samples:
                files.discard(self._save(records[rows]))
            for file in files:
                file.unlink(missing_ok=True)

    def _save(self, records: Array) -> Path:
        """A file is named by its digest, which shows a write that was cut short."""
        file = self._folder / hashlib.sha256(records.data).hexdigest()
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            file.write_bytes(records.data)
        return file

    @functools.cached_property
    def _saved(self) -> tuple[Array, Array, Array]:
        """The digests in order, the row of each, and the records."""
        intact = bytearray()
        for file in self._folder.glob("*"):
            with contextlib.suppress(OSError):
                if hashlib.sha256(data := file.read_bytes()).hexdigest() == file.name:
                    intact += data
        records = np.frombuffer(intact, _RECORD)
        return *np.unique(records["digest"], return_index=True), records
