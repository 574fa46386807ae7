"""Figures on disk or in a bucket. Each PNG holds its fingerprint, its kind and their versions."""

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError, require_bucket
from datakiln.core.system.store import write_file
from datakiln.reports import versions

FOREIGN = "foreign"
"""In place of a fingerprint, for an object in a bucket that datakiln did not draw, and keeps."""
OUTDATED = "outdated"
"""In place of a fingerprint, for a figure whose kind has another version now."""

_KEYWORD = "datakiln"
_TYPE_ARGUMENTS = {"s3": "ContentType", "gs": "content_type", "gcs": "content_type"}
"""With no content type, a browser downloads a figure and does not show it."""


def in_bucket(path: str) -> bool:
    return "://" in path


def png_text(fingerprint: str, kind: str) -> dict[str, str]:
    """What a figure's file says of itself."""
    return {_KEYWORD: f"{fingerprint} {_version(kind)}"}


def _version(kind: str) -> str:
    return f"{kind} {versions.ALL_FIGURES}.{versions.FIGURES[kind]}"


def save(path: str, data: bytes) -> None:
    """Put a figure in place in one step."""
    if not in_bucket(path):
        write_file(Path(path), data)
        return
    argument = _TYPE_ARGUMENTS.get(path.partition("://")[0])
    with _bucket(path, "write") as bucket:
        bucket.pipe_file(path, data, **({argument: "image/png"} if argument else {}))


def fingerprints(paths: Sequence[str]) -> dict[str, str | None]:
    """The fingerprint of each figure in one place; None for one that is absent or damaged."""
    if not paths or not in_bucket(paths[0]):
        return {path: _local(path) for path in paths}
    # An upload is whole or absent, so the first bytes tell all.
    with _bucket(paths[0].rpartition("/")[0], "read") as bucket:
        heads = bucket.cat_ranges(list(paths), 0, 256, on_error="return")
        return {path: _remote(bucket, path, head) for path, head in zip(paths, heads, strict=True)}


def _local(path: str) -> str | None:
    try:
        data = Path(path).read_bytes()
    except OSError:
        return None
    from datakiln.core.encodings.image import PNG_END

    # Pillow's `verify` does not check the last bytes.
    return _fingerprint(data, verify=True) if data.endswith(PNG_END) else None


def _remote(bucket: Any, path: str, head: bytes | Exception) -> str | None:
    if isinstance(head, bytes):
        return _fingerprint(head, verify=False) or FOREIGN
    # Asking for the first bytes of an empty object is an error too.
    if isinstance(head, FileNotFoundError) or bucket.size(path) == 0:
        return None
    raise head


def _fingerprint(data: bytes, verify: bool) -> str | None:
    from PIL.PngImagePlugin import PngImageFile

    try:
        image = PngImageFile(io.BytesIO(data))
        if verify:
            image.verify()
    except (OSError, SyntaxError, ValueError):
        return None
    if _KEYWORD not in image.info:
        return None
    fingerprint, _, version = str(image.info[_KEYWORD]).partition(" ")
    return fingerprint if version in map(_version, versions.FIGURES) else OUTDATED


@contextlib.contextmanager
def _bucket(url: str, verb: str) -> Iterator[Any]:
    import fsspec

    scheme = url.partition("://")[0]
    require_bucket(scheme, f"figures_dir on {scheme}://")
    options = {"auto_mkdir": True} if scheme == "file" else {}
    try:
        yield fsspec.filesystem(scheme, **options)
    except Exception as error:  # each store's library has errors of its own
        raise KilnError(
            f"Cannot {verb} {url}: {str(error).rstrip('.') or type(error).__name__}. Check "
            "figures_dir, that the bucket exists, and your credentials."
        ) from None


def keep_font_cache_in(folder: Path) -> None:
    """A job calls this before it imports matplotlib, which else writes to the home folder."""
    os.environ.setdefault("MPLCONFIGDIR", str(folder.absolute() / "matplotlib"))
