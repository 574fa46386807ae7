"""Named locks that hold across machines, and that clear when their holder dies."""

import contextlib
import errno
import fcntl
import functools
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.system.progress import say

RUN = "the run"


class Locks:
    """The locks of one output folder: each is a byte range of one empty file."""

    def __init__(self, output: Path) -> None:
        self._path = output.absolute() / ".lock"

    def try_acquire(self, name: str, shared: bool = False) -> bool:
        try:
            self._apply(name, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise KilnError(
                f"{self._path} cannot be locked ({error.strerror}). Put that folder on a file "
                "system that has POSIX locks; Lustre needs the mount option flock."
            ) from None
        return True

    def release(self, name: str) -> None:
        self._apply(name, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def hold(self, name: str, shared: bool = False, quiet: bool = False) -> Iterator[None]:
        """Wait for a lock. A job of a run that was killed may still have it.

        `quiet` is for a lock that the jobs of one run wait for as a matter of course.
        """
        worth_saying = time.monotonic() + 2
        while not self.try_acquire(name, shared):
            if time.monotonic() > worth_saying:
                if not quiet:
                    say(f"waiting for another job to finish with {name}")
                self._apply(name, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
                break
            time.sleep(0.02)
        try:
            yield
        finally:
            self.release(name)

    def _apply(self, name: str, operation: int) -> None:
        offset = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        fcntl.lockf(_descriptor(self._path), operation, 1, offset)


@functools.cache
def _descriptor(path: Path) -> int:
    """Never closed, since closing any descriptor of a file drops all the process's locks on it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise KilnError(
            f"{path.parent} cannot be written ({error.strerror}). Give the config a folder "
            "that can."
        ) from None
