"""Gets the files that a builder asks for, several at a time."""

import collections
import hashlib
import tarfile
import threading
import urllib.parse
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from datakiln.core.errors import KilnError
from datakiln.core.system.download import Remote, download
from datakiln.core.system.progress import Progress
from datakiln.sources.tfds import internals
from datakiln.sources.tfds.request import TfdsRequest

_AT_ONCE = 16
_NO_FILE_TYPE = ("", ".php", ".asp", ".aspx", ".cgi")
_SIGNATURES = {b"PK\x03\x04": ".zip", b"\x1f\x8b": ".gz", b"BZh": ".bz2"}


class Downloads:
    """`from_mirror` has the files with no checksum that a mirror gave, by their names there."""

    def __init__(self, builder: Any, request: TfdsRequest, from_mirror: dict[str, Path]) -> None:
        self._request, self._from_mirror = request, from_mirror
        self._folder: Path = request.downloads / builder.name
        self._names = collections.Counter(i.filename for i in (builder.url_infos or {}).values())
        self._started: dict[Path, Future[Any]] = {}
        self._pool, self._stop = ThreadPoolExecutor(_AT_ONCE), threading.Event()
        self._progress = Progress(f"downloading {builder.name}", unit="files")

    @property
    def paths(self) -> list[Path]:
        return list(self._started)

    def start(self, url: str, known: Any, subfolder: Path) -> Future[Any]:
        """The path of a file, once it is there. `known` is its UrlInfo, if TFDS has one."""
        if "://" not in url and known is None:  # a copy of a local file would go stale
            return self._pool.submit(tfds.core.Path, url)
        remote = _remote(url, known)
        name = remote.name
        # Files of one name from several addresses, or with no checksum to tell them apart.
        if self._names[name] != 1 or known is None or self._request.script:
            name = hashlib.sha256(f"{url} {remote.checksum}".encode()).hexdigest()[:8] + f"-{name}"
        path = self._folder / subfolder / name
        if path not in self._started:
            self._started[path] = self._pool.submit(self._get, remote, path)
        return self._started[path]

    def close(self) -> None:
        """Call off what is still under way. Its partial files stay."""
        self._stop.set()
        self._pool.shutdown()

    def _get(self, remote: Remote, path: Path) -> Any:
        served, mirrored = download(remote, path, self._request.mirror, self._stop)
        if mirrored and not remote.checksum:
            self._refuse_shared(mirrored, path)
        if not internals.has_a_telling_name(path):
            if served and Path(served).suffix not in (*_NO_FILE_TYPE, path.suffix):
                internals.note_name(path, served)
            elif path.suffix in _NO_FILE_TYPE and (suffix := _archive_suffix(path)):
                internals.note_name(path, path.name + suffix)
        self._progress.advance()
        return tfds.core.Path(path)

    def _refuse_shared(self, name: str, path: Path) -> None:
        other = self._from_mirror.setdefault(name, path)
        if other.name != path.name:
            path.unlink()
            other.unlink(missing_ok=True)
            raise KilnError(
                f"{self._request} has several files named {name}, and nothing tells which of them "
                f"the mirror's is. Name them {other.name} and {path.name} there."
            )


def _remote(url: str, known: Any) -> Remote:
    path = urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    name = Path((known and known.filename) or path).name or "download"
    if known is None:
        return Remote(name, (url,))
    return Remote(name, (url,), known.checksum, size=int(known.size))


def _archive_suffix(path: Path) -> str | None:
    """For a file that came with no name: from Google Drive, from a mirror or by hand."""
    with open(path, "rb") as file:
        start = file.read(4)
    suffix = next((each for mark, each in _SIGNATURES.items() if start.startswith(mark)), None)
    if start.strip(b"\0") and tarfile.is_tarfile(path):  # zeros would pass for an empty tar
        return ".tar.gz" if suffix == ".gz" else ".tar"
    return suffix
