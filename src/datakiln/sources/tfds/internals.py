"""Every use of TFDS's private names. pyproject.toml caps its version for their sake."""

import contextlib
import inspect
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import download_manager
from tensorflow_datasets.core.download import resource as resources
from tensorflow_datasets.core.utils import gcs_utils

from datakiln.core.errors import KilnError
from datakiln.core.system.store import write_file


def stay_off_gcs() -> None:
    """A builder would look for its metadata in Google's bucket."""
    gcs_utils._is_gcs_disabled = True


def run_downloads(builder: Any, settings: dict[str, Any]) -> None:
    """A builder downloads as it lists its splits, and generates nothing until it is asked to."""
    arguments = {}
    if "pipeline" in inspect.signature(builder._split_generators).parameters:
        arguments["pipeline"] = tfds.core.lazy_imports.apache_beam.Pipeline()  # never run
    builder._split_generators(builder._make_download_manager(**settings), **arguments)


def has_a_telling_name(path: Path) -> bool:
    """Whether the file is named like an archive, or has another name noted already."""
    is_archive = resources.guess_extract_method(path.name) != resources.ExtractMethod.NO_EXTRACT
    return bool(is_archive or resources.get_info_path(path).exists())


def note_name(path: Path, name: str) -> None:
    """Have TFDS unpack a file as if it had this name."""
    note = resources.get_info_path(path)
    write_file(note, json.dumps({"original_fname": name}).encode())


class _Promise:
    """What TFDS uses of a promise. Those of its library can miss a result from another thread."""

    def __init__(self, future: Future[Any], pool: ThreadPoolExecutor) -> None:
        self.get, self._pool = future.result, pool

    def then(self, unpack: Callable[[Any], Any]) -> "_Promise":
        return _Promise(self._pool.submit(lambda: unpack(self.get()).get()), self._pool)


@contextlib.contextmanager
def downloads_by(get: Callable[[str, Any, Path], Future[Any]]) -> Iterator[None]:
    """Have TFDS call `get` with each file's URL, its UrlInfo or None, and its subfolder."""

    def download(manager: Any, resource: Any) -> Any:
        known = manager._url_infos.get(resource.url)
        path = get(str(resource.url), known, resource.relative_download_dir)
        if known:
            manager._recorded_url_infos[resource.url] = known
        return _Promise(path, unpacking)

    unpacking = ThreadPoolExecutor()
    original = download_manager.DownloadManager._download
    download_manager.DownloadManager._download = download
    try:
        yield
    except download_manager.NonMatchingChecksumError as error:
        found = str(error).partition("\nTo debug")[0].replace("downloaded to", "found at")
        raise KilnError(
            f"{found}\nReplace that file, or delete it to have it downloaded."
        ) from None
    finally:
        unpacking.shutdown(wait=False, cancel_futures=True)
        download_manager.DownloadManager._download = original
