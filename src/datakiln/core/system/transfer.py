"""Brings the bytes at one address into a partial file, through dropped connections."""

import contextlib
import email.message
import os
import threading
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datakiln.core.errors import human_size, require
from datakiln.core.system.progress import Progress, say

PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
"""Seconds before each retry. An attempt that gets further than any before it is not counted."""
_LONGEST_PAUSE = 600
"""A server that asks for more seconds than this is given up."""
_CONNECT_SECONDS, _SILENT_SECONDS = 6.0, 60.0
_TIMEOUT = (_CONNECT_SECONDS, _SILENT_SECONDS)
_DRIVE = "drive.google.com"
_CHUNK = 1 << 16
_BUSY = (408, 429, 500, 502, 503, 504)


class AddressFailed(Exception):
    """This address does not give the file."""


class Stopped(Exception):
    """Another thread has called the transfer off."""


class _Dropped(AddressFailed):
    """The transfer stopped, and may work if it is tried again."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


class PartialFile:
    """The hidden file in which a download grows. It outlives a failure, unless it is empty."""

    def __init__(self, target: Path, stop: threading.Event) -> None:
        self.path = target.with_name(f".{target.name}.part")
        self.stop = stop
        self._tag_file = target.with_name(f".{target.name}.tag")

    def __enter__(self) -> "PartialFile":
        self.file = open(self.path, "a+b")
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
        if not (self.path.exists() and self.path.stat().st_size):
            self.path.unlink(missing_ok=True)
            self._tag_file.unlink(missing_ok=True)

    @property
    def size(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    @property
    def tag(self) -> str:
        """How the server named the version of the file that these bytes are from, if it did."""
        return self._tag_file.read_text("utf-8") if self._tag_file.exists() else ""

    def restart(self, tag: str = "") -> None:
        self.file.truncate(0)
        self._tag_file.unlink(missing_ok=True)
        if tag:
            self._tag_file.write_text(tag, "utf-8")

    def write(self, chunk: bytes) -> None:
        if self.stop.is_set():
            raise Stopped
        self.file.write(chunk)

    def flush(self) -> None:
        self.file.flush()


class Transfer:
    """If `checked`, a checksum will judge the result, so any earlier bytes are worth a try."""

    def __init__(self, address: str, part: PartialFile, name: str, size: int | None, checked: bool):
        self._address, self._part, self._name, self._size = address, part, name, size
        self._checked = checked
        self._answered = False
        self._longest = -1
        """The size of the longest answer whose end nothing confirmed."""
        self.served_name: str | None = None
        """What the server calls the file."""

    def run(self) -> None:
        import tenacity

        sizes: list[int] = []

        def setbacks() -> int:
            return len(sizes) - sizes.index(max(sizes))

        def pause(state: Any) -> float:
            asked: float = state.outcome.exception().pause
            if asked > max(PAUSES):
                say(f"{self._name}: waiting {asked:.0f} s, as the server asks")
            return max(asked, PAUSES[min(setbacks(), len(PAUSES)) - 1])

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Dropped),
            after=lambda _: sizes.append(self._part.size),
            stop=lambda _: setbacks() > len(PAUSES),
            wait=pause,
            sleep=tenacity.sleep_using_event(self._part.stop),
            reraise=True,
        )
        try:
            retrying(self._attempt)
        except _Dropped as drop:
            raise AddressFailed(f"{drop}, also after {len(PAUSES)} retries") from None

    def _attempt(self) -> None:
        if self._part.stop.is_set():
            raise Stopped
        url = urllib.parse.urlsplit(self._address)
        if url.scheme in ("http", "https") and url.hostname == _DRIVE:
            self._from_drive()
        else:
            ways = {"http": self._over_http, "https": self._over_http, "ftp": self._over_ftp}
            if url.scheme == "ftp" and _has_ftp_proxy(self._address):
                ways["ftp"] = self._over_http
            progress = Progress(self._name, self._size, "bytes")
            for chunk in ways.get(url.scheme, self._from_disk)():
                self._part.write(chunk)
                progress.advance(len(chunk))
        self._part.flush()

    def _dropped(self) -> _Dropped:
        return _Dropped(f"the connection dropped at {human_size(self._part.size)}")

    def _unreachable(self) -> AddressFailed:
        host = urllib.parse.urlsplit(self._address).hostname
        return AddressFailed(f"cannot reach {host}. Is there a network?")

    def _from_drive(self) -> None:
        require("gdown", "tfds", "A download from Google Drive")
        import gdown
        import requests

        self._part.restart()
        output: Any = self._part
        try:
            # Its cookies would be kept in the home folder.
            gdown.download(self._address, output, quiet=True, use_cookies=False, timeout=_TIMEOUT)
        except (gdown.exceptions.DownloadError, requests.RequestException) as error:
            failure = _Dropped if self._part.size else AddressFailed
            raise failure(" ".join(str(error).split())) from None

    def _over_http(self) -> Iterator[bytes]:
        """The bytes that the file lacks. It is emptied if the server cannot resume."""
        import requests
        import urllib3

        headers, tag = {"Accept-Encoding": "identity"}, self._part.tag
        if self._part.size and (self._checked or tag):
            headers["Range"] = f"bytes={self._part.size}-"
            headers |= {"If-Range": tag} if tag else {}
        try:
            with (
                _session(self._address) as session,
                session.get(
                    self._address, headers=headers, stream=True, timeout=_TIMEOUT
                ) as response,
            ):
                self._answered = True
                if self._has_more(response):
                    self.served_name = _served_name(response)
                    # Servers often label a .gz file as compressed in transit. It must stay packed.
                    unpack = not (self._name.endswith("gz") or self.served_name.endswith("gz"))
                    if unpack and self._part.size and _is_compressed(response.headers):
                        self._part.restart()  # the middle of a stream cannot be unpacked
                        raise self._dropped()
                    yield from response.raw.stream(_CHUNK, decode_content=unpack)
                    self._check_end(response.headers)
        except requests.exceptions.SSLError as error:
            raise AddressFailed(f"no secure connection ({error})") from None
        except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
            # requests wraps a connection that could not be opened in this error.
            unopened = isinstance(error.__context__, urllib3.exceptions.MaxRetryError)
            if unopened and not self._answered:
                raise self._unreachable() from None
            raise self._dropped() from None
        except requests.RequestException as error:
            raise AddressFailed(str(error)) from None

    def _has_more(self, response: Any) -> bool:
        """Make the file ready for an answer's body. False if it is whole already."""
        code, headers, part = response.status_code, response.headers, self._part
        status = f"HTTP {code} {response.reason}"
        if code == 416:
            if headers.get("Content-Range") == f"bytes */{part.size}":
                return False
            part.restart()
            raise _Dropped(status)
        if code in _BUSY:
            if (pause := _asked_pause(headers.get("Retry-After", "0"))) > _LONGEST_PAUSE:
                raise AddressFailed(f"{status}, and it asks to wait {pause / 60:,.0f} minutes")
            raise _Dropped(status, pause)
        if code == 200:
            # A parked domain or a sign-in page must not cost the bytes that are here.
            is_page = headers.get("Content-Type", "").startswith("text/html")
            if is_page and 0 < int(headers.get("Content-Length", 1)) < part.size and self._checked:
                raise AddressFailed("it gave a web page in place of the file")
            part.restart("" if self._checked else _version_tag(headers))
        elif code != 206:
            raise AddressFailed(status)
        elif part.tag and _version_tag(headers) not in ("", part.tag):  # it ignored If-Range
            part.restart()
            raise _Dropped("the file changed on the server")
        return True

    def _check_end(self, headers: Any) -> None:
        """With neither a length nor chunks, a dropped connection looks like the answer's end."""
        total = headers.get("Content-Range", "").rpartition("/")[2]
        size = int(total) if total.isdecimal() else None
        if "Content-Length" not in headers and "Transfer-Encoding" not in headers:
            size = size or self._size
            if not size and not self._checked:
                # A connection does not drop at the same byte twice.
                longest, self._longest = self._longest, max(self._longest, self._part.size)
                if self._part.size != longest:
                    raise _Dropped("the server gives no length, and no two answers agree in theirs")
        if size and self._part.size < size:
            raise self._dropped()

    def _over_ftp(self) -> Iterator[bytes]:
        """All bytes. urllib would not do: it ignores the reply that tells of a failed transfer."""
        import ftplib

        url, unquote = urllib.parse.urlsplit(self._address), urllib.parse.unquote
        try:
            with contextlib.closing(ftplib.FTP(timeout=_CONNECT_SECONDS)) as server:
                server.connect(url.hostname or "", url.port or ftplib.FTP_PORT)
                self._answered = True
                server.login(unquote(url.username or ""), unquote(url.password or ""))
                server.voidcmd("TYPE I")
                path = unquote(url.path[1:].partition(";type=")[0])
                connection, size = server.ntransfercmd(f"RETR {path}")
                self._part.restart()
                with connection:
                    connection.settimeout(_SILENT_SECONDS)
                    while chunk := connection.recv(_CHUNK):
                        yield chunk
                # Routers cut the idle line during a long transfer, so a whole file needs no reply.
                if self._part.size not in (size, self._size):
                    server.voidresp()
        except ftplib.error_perm as error:
            raise AddressFailed(f"FTP {error}") from None
        except (ftplib.Error, OSError, EOFError):
            raise (self._dropped() if self._answered else self._unreachable()) from None
        if size and self._part.size < size:
            raise self._dropped()

    def _from_disk(self) -> Iterator[bytes]:
        """All bytes of a path, or of a `file:` address."""
        import urllib.request

        url = self._address if "://" in self._address else Path(self._address).absolute().as_uri()
        try:
            with urllib.request.urlopen(url) as source:
                self._part.restart()
                while chunk := source.read(_CHUNK):
                    yield chunk
        except OSError as error:
            reason = getattr(error, "reason", error)
            raise AddressFailed(getattr(reason, "strerror", None) or str(reason)) from None


def _has_ftp_proxy(address: str) -> bool:
    import requests

    return "ftp" in requests.utils.get_environ_proxies(address)


def _session(address: str) -> Any:
    import requests

    session = requests.Session()
    if address.startswith("ftp:"):  # its proxy speaks HTTP
        session.mount("ftp://", requests.adapters.HTTPAdapter())
    return session


def _is_compressed(headers: Any) -> bool:
    return bool(headers.get("Content-Encoding", "identity") != "identity")


def _asked_pause(retry_after: str) -> float:
    import urllib3

    with contextlib.suppress(urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(retry_after)
    return 0


def _version_tag(headers: Any) -> str:
    """What `If-Range` takes: a strong ETag, or else a date."""
    if _is_compressed(headers):  # a range would count other bytes than the file's
        return ""
    etag: str = headers.get("ETag", "")
    return etag if etag.startswith('"') else headers.get("Last-Modified", "")


def _served_name(response: Any) -> str:
    header = email.message.Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    path = urllib.parse.unquote(urllib.parse.urlsplit(response.url).path)
    return os.path.basename(header.get_filename() or path)
