"""Progress of long work: a bar on a terminal, and lines in a log."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from datakiln.core.errors import without_controls

_LINE_INTERVAL = 5.0
_BAR_INTERVAL = 0.5
_terminal: int | None = None
_bar_file: Path | None = None


def log_to(path: str, bar_file: Path | None) -> None:
    """Send all that a job's process prints to its log. Only `say` still reaches the terminal.

    Jobs share the terminal, so Snakemake's process draws their bars, each from its `bar_file`.
    """
    global _terminal, _bar_file
    _terminal, _bar_file = os.dup(2), bar_file
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def say(message: str) -> None:
    message = without_controls(message)
    # Neither a full disk nor a terminal that has gone is a reason to stop.
    with contextlib.suppress(OSError):
        print(message, file=sys.stderr, flush=True)
    if _terminal is not None:
        clear_bar = "\r\x1b[K" if _bar_file else ""
        with contextlib.suppress(OSError):
            os.write(_terminal, f"{clear_bar}{message}\n".encode(errors="backslashreplace"))


class Progress:
    """Shows how far the work is, and nothing if it is quick."""

    def __init__(self, label: str, total: int | None = None, unit: str = "samples") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = 0
        self._next_line = time.monotonic() + _LINE_INTERVAL
        self._next_bar = time.monotonic() + _BAR_INTERVAL
        self._bar: Any = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc=label, total=total, unit=f" {unit}", leave=False, delay=1)

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
            return
        now = time.monotonic()
        if _bar_file and now > self._next_bar:
            self._next_bar = now + _BAR_INTERVAL
            with contextlib.suppress(OSError):
                _bar_file.write_text(json.dumps([self._label, self._done, self._total, self._unit]))
        if now > self._next_line and self._done != self._total:
            self._next_line = now + _LINE_INTERVAL
            of = f" of {self._total:,}" if self._total else ""
            line = f"{self._label}: {self._done:,}{of} {self._unit}"
            if _bar_file:
                with contextlib.suppress(OSError):
                    print(line, flush=True)
            else:
                say(line)
