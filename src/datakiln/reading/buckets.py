"""Files in a bucket, through fsspec."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from datakiln.core.errors import KilnError, require_bucket
from datakiln.core.manifest import META

PAUSES = (0.5, 1, 2, 4, 8, 16)
"""The seconds before each retry."""

SPARES = f"{META}/replaced"
"""In a split's folder: by SHA-256, the files that an unfinished copy has written over."""

_LASTING = (FileNotFoundError, PermissionError, KilnError, ValueError, NotImplementedError)


@dataclasses.dataclass(frozen=True)
class BucketPath:
    """A URL with the few methods of `Path` that reading needs.

    A file that is absent raises FileNotFoundError, and any other failure KilnError.
    """

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "BucketPath":
        return BucketPath(f"{self.url}/{name}") if name else self

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.url.split("/"))

    @property
    def parent(self) -> "BucketPath":
        return BucketPath(self.url.rpartition("/")[0])

    def sizes(self) -> dict[str, int]:
        """Of every file below this folder. As the first contact, it fails at once."""
        with self._explained("list"):
            files, path = self._locate()
            try:
                found = files.find(path, detail=True)
            except FileNotFoundError:
                return {}
        below = f"{path.rstrip('/')}/"
        return {
            name.removeprefix(below): info["size"]
            for name, info in found.items()
            if name.startswith(below)
        }

    def modified(self) -> float:
        return float(self._retried("read", lambda files, path: files.modified(path)).timestamp())

    def read_bytes(self) -> bytes:
        """By way of a file, since s3fs's `cat_file` spends a request on asking for the size."""
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "file")
            self._retried("read", lambda files, path: files.get_file(path, str(file)))
            return file.read_bytes()

    def download(self, to: Path) -> None:
        self._retried("download", lambda files, path: files.get_file(path, str(to)))

    def write_bytes(self, data: bytes) -> None:
        self._retried("write", lambda files, path: files.pipe_file(path, data))

    def upload(self, file: Path) -> None:
        self._retried("write", lambda files, path: files.put_file(str(file), path))

    def copy_from(self, other: "BucketPath") -> None:
        """Within one store, so that the bytes do not travel."""
        self._retried("write", lambda files, path: files.cp_file(other._locate()[1], path))

    def unlink(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._retried("delete", lambda files, path: files.rm_file(path))

    def _locate(self) -> tuple[Any, str]:
        """fsspec keeps one client for each process, so none is held here across a fork."""
        import fsspec

        scheme = self.url.partition("://")[0]
        require_bucket(scheme, f"{scheme}://")
        files, path = fsspec.url_to_fs(self.url, use_listings_cache=False)
        return files, path

    def _retried(self, verb: str, action: Any) -> Any:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(len(PAUSES) + 1),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES)),
            reraise=True,
        )
        with self._explained(verb):
            return retrying(action, *self._locate())

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store's library has errors of its own
            absent = isinstance(error, FileNotFoundError) and verb != "write"
            if absent or isinstance(error, KilnError):
                raise
            raise KilnError(
                f"Cannot {verb} {self}: {str(error).rstrip('.') or type(error).__name__}. Check "
                "the address, your connection and your credentials."
            ) from None


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, _LASTING)


Location: TypeAlias = Path | BucketPath


def locate(path: str | os.PathLike[str]) -> Location:
    """What a user gave as a path or a URL."""
    text = os.fspath(path).removeprefix("file://")
    return BucketPath(text.rstrip("/")) if "://" in text else Path(text).expanduser()
