"""Gets a published file. Nothing but the whole, right file ever appears under its name."""

import contextlib
import dataclasses
import hashlib
import os
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import pydantic

from datakiln.core.errors import KilnError, human_size, require
from datakiln.core.system.locks import Locks
from datakiln.core.system.progress import Progress

PAUSES = (0.5, 1.0, 2.0, 4.0)
"""Seconds before each retry. An attempt that gets further than any before it is not counted."""
_CONNECT_SECONDS = 6.0
_TIMEOUT = (_CONNECT_SECONDS, 60.0)
_DRIVE = "drive.google.com"
_CHUNK = 1 << 16
_BUSY = (408, 429, 500, 502, 503, 504)
_PAGE = re.compile(rb"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html|head|body)", re.S)


def _check_mirror(mirror: str) -> str:
    if "://" not in mirror and mirror.strip():
        return os.path.expanduser(mirror)
    address = urllib.parse.urlsplit(mirror)
    if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
        raise ValueError("give an http or https address, or the path of a folder")
    return mirror


Mirror = Annotated[str, pydantic.AfterValidator(_check_mirror)]
"""An address or a local folder that holds published files under their own names."""


@dataclasses.dataclass(frozen=True)
class Remote:
    """A published file."""

    name: str
    addresses: tuple[str, ...]
    checksum: str | None = None
    algorithm: str = "sha256"
    size: int | None = None

    def expectation(self) -> str:
        facts = [f"{self.size:,} bytes"] if self.size else []
        facts += [f"{self.algorithm} {self.checksum}"] if self.checksum else []
        return self.name + (f" with {' and '.join(facts)}" if facts else "")

    def fault(self, file: BinaryIO) -> str | None:
        """What the file is instead, if it is not this one."""
        size = file.seek(0, os.SEEK_END)
        found = ""
        if self.checksum:
            file.seek(0)
            hasher = hashlib.new(self.algorithm, usedforsecurity=False)
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
            digest = hasher.hexdigest()
            if digest == self.checksum:
                return None
            found = f"a wrong checksum: {size:,} bytes with {self.algorithm} {digest}"
        if _is_page(file) and (self.checksum or not self.name.endswith((".html", ".htm"))):
            return "a web page in place of the file"
        return found or (None if size else "an empty file")


class AddressFailed(Exception):
    """This address does not give the file."""


class _Dropped(AddressFailed):
    """The transfer stopped, and may work if it is tried again."""


def download(remote: Remote, path: Path, mirror: str | None = None) -> None:
    """See that `path` holds the file, from the mirror if there is one."""
    if not path.exists():
        with exclusive(path):
            if not path.exists():
                return _download(remote, path, mirror)
    with open(path, "rb") as file:
        fault = remote.fault(file)
    if fault:
        raise KilnError(
            f"{path} is not the published file: found {fault}.\nExpected {remote.expectation()}, "
            f"from {remote.addresses[0]}.\nReplace it, or delete it to have it downloaded."
        )


def _download(remote: Remote, path: Path, mirror: str | None) -> None:
    addresses = (_mirrored(mirror, remote.name),) if mirror else remote.addresses
    part, failures = path.with_name(f".{path.name}.part"), []
    with open(part, "a+b") as file:
        for address in addresses:
            try:
                _obtain(remote, address, file)
            except AddressFailed as failure:
                failures.append(f"  {_without_login(address)}: {failure}")
            else:
                os.fsync(file.fileno())
                return os.replace(part, path)
    part.unlink()
    tried = "\n".join(failures)
    raise KilnError(
        f"Could not download {remote.name}.\n{tried}\nExpected {remote.expectation()}.\n"
        f"Put that file at {path} by hand, or set `mirror` to an address or folder that has it."
    )


def exclusive(path: Path) -> contextlib.AbstractContextManager[None]:
    """Hold the lock for a file that is about to be made."""
    return Locks(path.parent).hold(path.name)


def reach(address: str) -> None:
    """Fail soon with no network, for a client that would retry for minutes."""
    import requests

    try:
        requests.head(address, timeout=_CONNECT_SECONDS)
    except requests.RequestException:
        raise _unreachable(address) from None


def _unreachable(address: str) -> AddressFailed:
    host = urllib.parse.urlsplit(address).hostname
    return AddressFailed(f"cannot reach {host}. Is there a network?")


def _mirrored(mirror: str, name: str) -> str:
    if "://" not in mirror:
        return os.path.join(mirror, name)
    return f"{mirror.rstrip('/')}/{urllib.parse.quote(name)}"


def _without_login(address: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", address, count=1)


def _is_page(file: BinaryIO) -> bool:
    file.seek(0)
    return bool(_PAGE.match(file.read(2048).removeprefix(b"\xef\xbb\xbf").lower()))


def _obtain(remote: Remote, address: str, file: BinaryIO) -> None:
    # What a killed run left is worth keeping only if a checksum will judge the result.
    resumed = bool(remote.checksum) and file.seek(0, os.SEEK_END) > 0
    if not resumed:
        file.truncate(0)
    _transfer(remote, address, file)
    if fault := remote.fault(file):
        file.truncate(0)
        if not resumed:
            raise AddressFailed(f"it gave {fault}")
        _obtain(remote, address, file)


def _transfer(remote: Remote, address: str, file: BinaryIO) -> None:
    """Complete the file, through dropped connections."""
    import tenacity

    sizes: list[int] = []
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_Dropped),
        after=lambda _: sizes.append(file.seek(0, os.SEEK_END)),
        stop=lambda _: len(sizes) - sizes.index(max(sizes)) > len(PAUSES),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES)),
        reraise=True,
    )
    try:
        retrying(_attempt, remote, address, file)
    except _Dropped as drop:
        raise AddressFailed(f"{drop}, also after {len(PAUSES)} retries") from None


def _attempt(remote: Remote, address: str, file: BinaryIO) -> None:
    over_http = address.startswith(("http://", "https://"))
    if over_http and urllib.parse.urlsplit(address).hostname == _DRIVE:
        _from_drive(address, file)
    else:
        progress = Progress(remote.name, remote.size, "bytes")
        for chunk in _over_http(remote, address, file) if over_http else _plainly(address, file):
            file.write(chunk)
            progress.advance(len(chunk))
    file.flush()


def _from_drive(address: str, file: BinaryIO) -> None:
    require("gdown", "tfds", "A download from Google Drive")
    import gdown
    import requests

    file.truncate(0)
    try:
        # Its cookies would be kept in the home folder.
        gdown.download(address, file, quiet=True, use_cookies=False, timeout=_TIMEOUT)
    except (gdown.exceptions.DownloadError, requests.RequestException) as error:
        failure = _Dropped if file.seek(0, os.SEEK_END) else AddressFailed
        raise failure(" ".join(str(error).split())) from None


def _over_http(remote: Remote, address: str, file: BinaryIO) -> Iterator[bytes]:
    """The bytes that the file lacks. It is emptied if the server cannot resume."""
    import requests
    import urllib3

    have = file.seek(0, os.SEEK_END)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with requests.get(address, headers=headers, stream=True, timeout=_TIMEOUT) as response:
            status = f"HTTP {response.status_code} {response.reason}"
            if response.status_code in (200, 416):
                file.truncate(0)
            if response.status_code in (*_BUSY, 416):
                raise _Dropped(status)
            if response.status_code not in (200, 206):
                raise AddressFailed(status)
            # Servers often label a .gz file as compressed in transit, but it must stay packed.
            unpack = not remote.name.endswith("gz")
            yield from response.raw.stream(_CHUNK, decode_content=unpack)
    except requests.exceptions.SSLError as error:
        raise AddressFailed(f"no secure connection ({error})") from None
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        # requests wraps a connection that could not be opened in this error.
        if not have and isinstance(error.__context__, urllib3.exceptions.MaxRetryError):
            raise _unreachable(address) from None
        got = human_size(file.seek(0, os.SEEK_END))
        raise _Dropped(f"the connection dropped at {got}") from None
    except requests.RequestException as error:
        raise AddressFailed(str(error)) from None


def _plainly(address: str, file: BinaryIO) -> Iterator[bytes]:
    """The bytes of a local file, or of one on an FTP server. These start from the beginning."""
    import urllib.request

    file.truncate(0)
    url = address if "://" in address else Path(address).absolute().as_uri()
    try:
        with urllib.request.urlopen(url, timeout=_CONNECT_SECONDS) as source:
            while chunk := source.read(_CHUNK):
                yield chunk
    except (ConnectionResetError, TimeoutError):
        raise _Dropped("the connection dropped") from None
    except OSError as error:
        reason = getattr(error, "reason", error)
        raise AddressFailed(getattr(reason, "strerror", None) or str(reason)) from None
