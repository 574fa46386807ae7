"""Progress of long work, as plain lines that suit both a terminal and a cluster's log."""

import sys
import time

_INTERVAL = 5.0


class Progress:
    """Says how far the work is every few seconds, and nothing if it is quick."""

    def __init__(self, label: str, total: int | None = None, unit: str = "samples") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = 0
        self._next = time.monotonic() + _INTERVAL

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if time.monotonic() < self._next:
            return
        self._next = time.monotonic() + _INTERVAL
        of = f" of {self._total:,}" if self._total else ""
        print(f"{self._label}: {self._done:,}{of} {self._unit}", file=sys.stderr, flush=True)
