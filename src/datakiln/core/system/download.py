"""Gets a published file. Nothing but the whole, right file ever appears under its name."""

import contextlib
import dataclasses
import fcntl
import hashlib
import os
import re
import socket
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import pydantic

from datakiln.core.errors import KilnError, human_size
from datakiln.core.system.progress import Progress

PAUSES = (0.5, 1.0, 2.0, 4.0)
"""Seconds before each retry. A resumed attempt that gets further starts the count again."""
REACH_SECONDS = 6.0
_SILENCE_SECONDS = 60.0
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
    follow: Callable[[str], str] | None = None
    """For a host that answers with a page: finds the file's real address in that page."""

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
            digest = hashlib.new(self.algorithm, usedforsecurity=False)
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            if digest.hexdigest() == self.checksum:
                return None
            found = f"a wrong checksum: {size:,} bytes with {self.algorithm} {digest.hexdigest()}"
        if _is_page(file) and (self.checksum or not self.name.endswith((".html", ".htm"))):
            return "a web page in place of the file"
        return found or (None if size else "an empty file")


class AddressFailed(Exception):
    """This address does not give the file."""


class _Dropped(AddressFailed):
    """The transfer stopped, and may work if it is tried again."""


def download(remote: Remote, path: Path, mirror: str | None = None) -> None:
    """See that `path` holds the file, from the mirror if there is one."""
    if path.exists():
        return check(remote, path)
    addresses = (_mirrored(mirror, remote.name),) if mirror else remote.addresses
    failures = []
    with exclusive(path.with_name(f".{path.name}.part")) as file:
        if path.exists():
            return check(remote, path)
        for address in addresses:
            try:
                _obtain(remote, address, file)
            except AddressFailed as failure:
                failures.append(f"  {_without_login(address)}: {failure}")
            else:
                os.fsync(file.fileno())
                os.replace(file.name, path)
                return None
    tried = "\n".join(failures)
    raise KilnError(
        f"Could not download {remote.name}.\n{tried}\nExpected {remote.expectation()}.\n"
        f"Put that file at {path} by hand, or set `mirror` to an address or folder that has it."
    )


def check(remote: Remote, path: Path) -> None:
    """Refuse a file that was placed by hand and is not the published one. It is left in place."""
    with open(path, "rb") as file:
        fault = remote.fault(file)
    if fault:
        raise KilnError(
            f"{path} is not the published file: found {fault}.\nExpected {remote.expectation()}, "
            f"from {remote.addresses[0]}.\nReplace it, or delete it to have it downloaded."
        )


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[BinaryIO]:
    """A scratch file that one process has at a time, and that is gone unless it was renamed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with open(path, "a+b") as file:
            # Some cluster file systems have no locks. The checksum still guards the result.
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            if not _still_named(file):
                continue
            try:
                yield file
            finally:
                if _still_named(file):
                    path.unlink()
            return


def _still_named(file: BinaryIO) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except FileNotFoundError:
        return False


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
    reach(address)
    # What a killed run left is worth keeping only if a checksum will judge the result.
    resumed = bool(remote.checksum) and file.seek(0, os.SEEK_END) > 0
    if not resumed:
        file.truncate(0)
    _transfer(remote, address, file)
    if remote.follow and _is_page(file):
        file.seek(0)
        address = remote.follow(file.read().decode(errors="replace"))
        file.truncate(0)
        _transfer(remote, address, file)
    if fault := remote.fault(file):
        file.truncate(0)
        if not resumed:
            raise AddressFailed(f"it gave {fault}")
        _obtain(remote, address, file)


def reach(address: str) -> None:
    """Fail soon with no network. Name look-ups have no time-out, hence the thread."""
    import requests.utils

    if not address.startswith(("http://", "https://")):
        return
    proxy = requests.utils.select_proxy(address, requests.utils.get_environ_proxies(address))
    host = urllib.parse.urlsplit(
        requests.utils.prepend_scheme_if_needed(proxy, "http") if proxy else address
    )
    port = host.port or (443 if host.scheme == "https" else 80)
    outcome = [f"no answer in {REACH_SECONDS:g} s"]

    def connect() -> None:
        try:
            socket.create_connection((host.hostname, port), REACH_SECONDS / 2).close()
            outcome.append("")
        except OSError as error:
            outcome.append(error.strerror or str(error))

    thread = threading.Thread(target=connect, daemon=True)
    thread.start()
    thread.join(REACH_SECONDS)
    if outcome[-1]:
        raise AddressFailed(f"cannot reach {host.hostname} ({outcome[-1]}). Is there a network?")


def _transfer(remote: Remote, address: str, file: BinaryIO) -> None:
    """Complete the file, through dropped connections."""
    pauses, furthest = iter(PAUSES), 0
    while True:
        try:
            if address.startswith(("http://", "https://")):
                return _append(remote, _over_http(remote, address, file), file)
            file.truncate(0)
            return _append(remote, _plainly(address), file)
        except _Dropped as drop:
            size = file.seek(0, os.SEEK_END)
            if size > furthest:
                pauses, furthest = iter(PAUSES), size
            if (pause := next(pauses, None)) is None:
                raise AddressFailed(f"{drop}, also after {len(PAUSES)} retries") from None
            time.sleep(pause)


def _append(remote: Remote, chunks: Iterator[bytes], file: BinaryIO) -> None:
    progress = Progress(remote.name, remote.size, "bytes")
    for chunk in chunks:
        file.write(chunk)
        progress.advance(len(chunk))
    file.flush()


def _over_http(remote: Remote, address: str, file: BinaryIO) -> Iterator[bytes]:
    """The bytes that the file lacks. It is emptied if the server cannot resume."""
    import requests
    import urllib3

    have = file.seek(0, os.SEEK_END)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    timeout = (REACH_SECONDS, _SILENCE_SECONDS)
    try:
        with requests.get(address, headers=headers, stream=True, timeout=timeout) as response:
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
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError):
        got = human_size(file.seek(0, os.SEEK_END))
        raise _Dropped(f"the connection dropped at {got}") from None
    except requests.RequestException as error:
        raise AddressFailed(str(error)) from None


def _plainly(address: str) -> Iterator[bytes]:
    """The bytes of a local file, or of one on an FTP server."""
    import urllib.request

    url = address if "://" in address else Path(address).absolute().as_uri()
    try:
        with urllib.request.urlopen(url, timeout=REACH_SECONDS) as source:
            while chunk := source.read(_CHUNK):
                yield chunk
    except (ConnectionResetError, TimeoutError):
        raise _Dropped("the connection dropped") from None
    except OSError as error:
        reason = getattr(error, "reason", error)
        raise AddressFailed(getattr(reason, "strerror", None) or str(reason)) from None
