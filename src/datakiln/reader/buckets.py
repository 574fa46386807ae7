"""Files in a bucket, through fsspec."""

import calendar
import contextlib
import dataclasses
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from datakiln.core.errors import KilnError, require_bucket
from datakiln.core.manifest import META
from datakiln.core.schema import Json
from datakiln.core.system import urls

PAUSES = (0.5, 1, 2, 4, 8, 16)
"""The seconds before each retry."""

SPARES = f"{META}/replaced"
"""In a split's folder: by SHA-256, the files that an unfinished copy has written over."""

_IN_AN_ARCHIVE = threading.Lock()
"""All reads of a tar move one position in its file."""
_LASTING = (FileNotFoundError, PermissionError, KilnError, ValueError, NotImplementedError)


@dataclasses.dataclass(frozen=True)
class BucketPath:
    """A URL with the few methods of `Path` that reading needs.

    A file that is absent raises FileNotFoundError, and any other failure KilnError.
    """

    url: str
    within: str = ""
    """The rest of a chained URL, as `::s3://lab/a.zip` is after `zip://photos`."""

    def __str__(self) -> str:
        return self.url + self.within

    def __truediv__(self, name: str) -> "BucketPath":
        if not name:
            return self
        return BucketPath(self.url + ("" if self.url.endswith("://") else "/") + name, self.within)

    @property
    def parts(self) -> tuple[str, ...]:
        scheme, _, path = self.url.partition("://")
        return (f"{scheme}://{self.within}", *(path.split("/") if path else ()))

    @property
    def parent(self) -> "BucketPath":
        scheme, _, path = self.url.partition("://")
        return BucketPath(f"{scheme}://{path.rpartition('/')[0]}", self.within)

    def sizes(self) -> dict[str, int]:
        return {name: entry["size"] for name, entry in self.listing().items()}

    def listing(self) -> dict[str, Json]:
        """The facts of each file below this folder. As the first contact, it fails at once."""
        with self._explained("list"):
            try:
                files, path = self._locate()  # which opens the archive of a chained URL
                found = files.find(path, detail=True)
            except FileNotFoundError:
                return {}
        below = f"{path.rstrip('/')}/" if path else ""
        return {
            name.removeprefix(below): info for name, info in found.items() if name.startswith(below)
        }

    def modified(self) -> float:
        if self.within:  # an archive: only a zip or a tar has times, each in its own way
            entry = self._retried("read", lambda files, path: files.info(path))
            stamp = entry.get("date_time")
            return float(calendar.timegm(stamp) if stamp else entry.get("mtime", 0))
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

        for scheme in urls.schemes(str(self)):
            require_bucket(scheme, f"{scheme}://")
        files, path = fsspec.url_to_fs(str(self), use_listings_cache=False)
        return files, path

    def _retried(self, verb: str, action: Any) -> Any:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_attempt(len(PAUSES) + 1),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES)),
            reraise=True,
        )
        with self._explained(verb), _IN_AN_ARCHIVE if self.within else contextlib.nullcontext():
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
    text = urls.without_caches(os.fspath(path))
    if text.startswith("file://") or "://" not in text:
        return Path(text.removeprefix("file://")).expanduser()
    first, chain, rest = text.partition("::") if len(urls.links(text)) > 1 else (text, "", "")
    scheme, _, inner = first.partition("://")
    return BucketPath(f"{scheme}://{inner.rstrip('/')}", chain + rest)
