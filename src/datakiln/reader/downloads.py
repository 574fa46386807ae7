"""Gets the files of a split from a bucket, and passes on none that differs from its manifest."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.reader.buckets import SPARES, BucketPath, Location


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_checked(folder: Location, name: str, sha256: str) -> bytes:
    for place in _places(folder, name, sha256):
        with contextlib.suppress(FileNotFoundError):
            if hashlib.sha256(data := place.read_bytes()).hexdigest() == sha256:
                return data
    raise mismatch(folder / name)


def download_checked(folder: BucketPath, name: str, sha256: str, to: Path) -> None:
    for place in _places(folder, name, sha256):
        assert isinstance(place, BucketPath)
        with contextlib.suppress(FileNotFoundError):
            place.download(to)
            if sha256_of(to) == sha256:
                with to.open("rb") as file:
                    os.fsync(file.fileno())
                return
    to.unlink(missing_ok=True)
    raise mismatch(folder / name)


def _places(folder: Location, name: str, sha256: str) -> Iterator[Location]:
    yield folder / name
    if isinstance(folder, BucketPath):
        yield folder / SPARES / sha256
        yield folder / name  # the harm may have been done on the way


def mismatch(file: Location) -> KilnError:
    return KilnError(
        f"{file} is missing or does not match its manifest. If the dataset was replaced meanwhile, "
        "try again; else it is damaged, so build or copy it again."
    )
