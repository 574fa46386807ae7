"""Figures on disk or in a bucket, each with a stamp inside that says what it was drawn from."""

import contextlib
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError, require
from datakiln.core.system.store import write_file

FOREIGN = "foreign"
"""In place of a stamp, for an object in a bucket that datakiln did not draw, and leaves be."""

_KEY = b"tEXtdatakiln\0"
_HEADER = 33
"""The size of a PNG's signature and first chunk, which the stamp's chunk follows."""
_PLUGINS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs")}


def in_bucket(path: str) -> bool:
    return "://" in path


def save(path: str, png: bytes, stamp: str) -> None:
    """Put a figure in place in one step."""
    body = _KEY + f"{stamp} {zlib.crc32(png):08x}".encode()
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    data = png[:_HEADER] + chunk + png[_HEADER:]
    if not in_bucket(path):
        write_file(Path(path), data)
        return
    with _bucket(path, "write") as bucket:
        bucket.pipe_file(path, data)


def fingerprints(paths: Sequence[str]) -> dict[str, str | None]:
    """The stamp of each figure in one place; None for one that is absent or damaged."""
    if not paths or not in_bucket(paths[0]):
        return {path: _local_stamp(path) for path in paths}
    # An upload is whole or absent, so the first bytes tell all.
    with _bucket(paths[0].rpartition("/")[0], "read") as bucket:
        heads = bucket.cat_ranges(list(paths), 0, 256, on_error="return")
        return {path: _remote_stamp(head) for path, head in zip(paths, heads, strict=True)}


def _split(data: bytes) -> tuple[str, str, int] | None:
    """The stamp, the checksum of the picture, and where the stamp's chunk ends."""
    end = _HEADER + 8 + int.from_bytes(data[_HEADER : _HEADER + 4])
    body = data[_HEADER + 4 : end]
    if not body.startswith(_KEY) or data[end : end + 4] != struct.pack(">I", zlib.crc32(body)):
        return None
    stamp, _, checksum = body.removeprefix(_KEY).decode("latin-1").partition(" ")
    return stamp, checksum, end + 4


def _local_stamp(path: str) -> str | None:
    try:
        data = Path(path).read_bytes()
    except OSError:
        return None
    if (parts := _split(data)) is None:
        return None
    stamp, checksum, end = parts
    return (
        stamp if checksum == f"{zlib.crc32(data[end:], zlib.crc32(data[:_HEADER])):08x}" else None
    )


def _remote_stamp(head: bytes | Exception) -> str | None:
    if isinstance(head, FileNotFoundError):
        return None
    if isinstance(head, Exception):
        if "range" in str(head).lower():  # an empty object has no first bytes
            return None
        raise head
    return parts[0] if (parts := _split(head)) else FOREIGN


@contextlib.contextmanager
def _bucket(url: str, verb: str) -> Iterator[Any]:
    import fsspec

    scheme = url.partition("://")[0]
    if scheme in _PLUGINS:
        require(*_PLUGINS[scheme], f"figures_dir on {scheme}://")
    try:
        yield fsspec.filesystem(scheme, **({"auto_mkdir": True} if scheme == "file" else {}))
    except Exception as error:  # each store's library has errors of its own
        raise KilnError(
            f"Cannot {verb} {url}: {str(error).rstrip('.') or type(error).__name__}. Check "
            "figures_dir, that the bucket exists, and your credentials."
        ) from None


def keep_font_cache_in(folder: Path) -> None:
    """Call before matplotlib is imported, or it writes its list of fonts to the home folder."""
    os.environ.setdefault("MPLCONFIGDIR", str(folder.absolute() / "matplotlib"))
