"""Gets a published file. Nothing but the whole, right file ever appears under its name."""

import dataclasses
import hashlib
import os
import re
import threading
import urllib.parse
from pathlib import Path
from typing import Annotated, BinaryIO, NamedTuple

import pydantic

from datakiln.core.errors import KilnError, human_size
from datakiln.core.system.locks import Locks
from datakiln.core.system.transfer import AddressFailed, PartialFile, Transfer

_BUCKETS = "https://storage.googleapis.com"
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
        elif self.size and size != self.size:
            found = f"a wrong size: {size:,} bytes"
        if _is_page(file) and (self.checksum or not self.name.endswith((".html", ".htm"))):
            return "a web page in place of the file"
        return found or (None if size else "an empty file")


class Downloaded(NamedTuple):
    served_name: str | None
    """What the server called the file, if it said."""
    mirror_name: str | None
    """The name under which the mirror had it."""


def download(
    remote: Remote, path: Path, mirror: str | None = None, stop: threading.Event | None = None
) -> Downloaded:
    """See that `path` holds the file, from the mirror if there is one. `stop` calls it off."""
    if not path.exists():
        with Locks(path.parent).hold(path.name):
            if not path.exists():
                return _download(remote, path, mirror, stop or threading.Event())
    with open(path, "rb") as file:
        fault = remote.fault(file)
    if fault:
        raise KilnError(
            f"{path} is not the published file: found {fault}.\nExpected {remote.expectation()}, "
            f"from {remote.addresses[0]}.\nReplace it, or delete it to have it downloaded."
        )
    return Downloaded(None, None)


def _download(remote: Remote, path: Path, mirror: str | None, stop: threading.Event) -> Downloaded:
    addresses: dict[str, str | None] = dict.fromkeys(map(_over_https, remote.addresses))
    if mirror:
        # The name that the file has here is its own even where the published one is not.
        addresses = {_mirrored(mirror, name): name for name in (path.name, remote.name)}
    failures = []
    with PartialFile(path, stop) as part:
        for address, mirror_name in addresses.items():
            try:
                served_name = _obtain(remote, address, part)
            except AddressFailed as failure:
                failures.append(f"  {_without_login(address)}: {failure}")
            else:
                os.fsync(part.file.fileno())
                os.replace(part.path, path)
                return Downloaded(served_name, mirror_name)
        if part.size and (remote.checksum or part.tag):
            failures.append(f"The first {human_size(part.size)} are kept for the next run.")
        else:
            part.restart()
    tried = "\n".join(failures)
    raise KilnError(
        f"Could not download {remote.name}.\n{tried}\nExpected {remote.expectation()}.\n"
        f"Put that file at {path} by hand, or set `mirror` to an address or folder that has it."
    )


def _over_https(address: str) -> str:
    """Google serves the files of a public bucket to anyone, with no client of its own."""
    if not address.startswith("gs://"):
        return address
    return f"{_BUCKETS}/{urllib.parse.quote(address.removeprefix('gs://'))}"


def _mirrored(mirror: str, name: str) -> str:
    if "://" not in mirror:
        return os.path.join(mirror, name)
    return f"{mirror.rstrip('/')}/{urllib.parse.quote(name)}"


def _without_login(address: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", address, count=1)


def _is_page(file: BinaryIO) -> bool:
    file.seek(0)
    return bool(_PAGE.match(file.read(2048).removeprefix(b"\xef\xbb\xbf").lower()))


def _obtain(remote: Remote, address: str, part: PartialFile) -> str | None:
    """Complete the file, and give the server's name for it."""
    resumed = bool(remote.checksum and part.size)
    if resumed and remote.size in (None, part.size) and not remote.fault(part.file):
        return None
    transfer = Transfer(address, part, remote.name, remote.size, bool(remote.checksum))
    transfer.run()
    if fault := remote.fault(part.file):
        part.restart()
        if not resumed:
            raise AddressFailed(f"it gave {fault}")
        return _obtain(remote, address, part)
    return transfer.served_name
