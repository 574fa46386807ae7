"""Named locks that hold across threads and machines, and that clear when their process dies."""

import contextlib
import errno
import fcntl
import functools
import hashlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.system.progress import say

RUN = "the run"

_holders: dict[tuple[int, Path, str], int] = {}
"""The thread that has each lock, by process, file and name. The kernel tells only processes apart.

A forked child finds none under its own number, just as it inherits none from the kernel.
"""


class Locks:
    """The locks of one folder: each is a byte range of one empty file."""

    def __init__(self, folder: Path) -> None:
        self._path = Path(os.path.realpath(folder), ".lock")

    def try_acquire(self, name: str, shared: bool = False) -> bool:
        """`shared` is with other processes. Of one process, one thread has it at a time."""
        key, thread = (os.getpid(), self._path, name), threading.get_ident()
        if _holders.setdefault(key, thread) != thread:
            return False
        taken = False
        try:
            taken = self._apply(name, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        finally:
            if not taken:
                del _holders[key]
        return taken

    def release(self, name: str) -> None:
        self._apply(name, fcntl.LOCK_UN)
        _holders.pop((os.getpid(), self._path, name), None)

    @contextlib.contextmanager
    def hold(self, name: str, shared: bool = False, quiet: bool = False) -> Iterator[None]:
        """Wait for a lock. A job of a run that was killed may still have it.

        `quiet` is for a lock that is waited for as a matter of course.
        """
        started = time.monotonic()
        # Not left to the kernel, which sees a deadlock where two processes' threads wait crosswise.
        while not self.try_acquire(name, shared):
            waited = time.monotonic() - started
            if waited > 2 and not quiet:
                say(f"waiting for another job to finish with {name}")
                quiet = True
            time.sleep(min(0.001 + waited / 50, 0.2))
        try:
            yield
        finally:
            self.release(name)

    def _apply(self, name: str, operation: int) -> bool:
        offset = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        try:
            fcntl.lockf(_descriptor(self._path), operation, 1, offset)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise KilnError(
                f"{self._path} cannot be locked ({error.strerror}). Put that folder on a file "
                "system that has POSIX locks; Lustre needs the mount option flock."
            ) from None
        return True


@functools.cache
def _descriptor(path: Path) -> int:
    """Never closed, since closing any descriptor of a file drops all the process's locks on it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise KilnError(
            f"{path.parent} cannot be written ({error.strerror}). Choose a folder that can."
        ) from None
