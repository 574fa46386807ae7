"""Progress of long work, as plain lines that suit both a terminal and a cluster's log."""

import contextlib
import os
import sys
import time

_INTERVAL = 5.0
_terminal: int | None = None


def log_to(path: str) -> None:
    """Send all that this process prints to a log. Only `say` still reaches the terminal."""
    global _terminal
    _terminal = os.dup(2)
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def say(message: str) -> None:
    # Neither a full disk nor a terminal that has gone is a reason to stop.
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr, flush=True)
    if _terminal is not None:
        with contextlib.suppress(OSError):
            os.write(_terminal, f"{message}\n".encode(errors="backslashreplace"))


class Progress:
    """Says how far the work is every few seconds, and nothing if it is quick."""

    def __init__(self, label: str, total: int | None = None, unit: str = "samples") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = 0
        self._next = time.monotonic() + _INTERVAL

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if time.monotonic() < self._next or self._done == self._total:
            return
        self._next = time.monotonic() + _INTERVAL
        of = f" of {self._total:,}" if self._total else ""
        say(f"{self._label}: {self._done:,}{of} {self._unit}")
