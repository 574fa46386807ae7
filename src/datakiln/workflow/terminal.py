"""What a run shows: a line for each job, and progress. Snakemake's log file still gets all."""

import contextlib
import functools
import json
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from datakiln.core.errors import without_controls
from datakiln.workflow.launcher import SCRIPTS

INTERRUPTED = "Terminating processes on user request"
NOTHING_TO_DO = "Nothing to be done"
REPEATS = (
    "At least one job did not complete",
    "Cannot restore ",
    "Exiting because a job execution failed",
    "Restored previous version",
)
"""Warnings and errors that only say again that a job has failed."""
NEW_OUTPUT = "the following output files of rule "
"""A warning that is expected of `build_split`, which also publishes the rest of its pool."""
_SILENT = ("workflow_started", "resources_info", "job_started", "job_finished", "group_info")
_NO_SUCH_FILE = ("MissingRuleException", "MissingInputException")


class Terminal:
    """Behind the logger plugin. It goes by a message's event and level.

    Only the messages above, which have no event, are known by their text.
    """

    def __init__(
        self,
        stream: TextIO,
        format: Callable[[logging.LogRecord], str],
        dry_run: bool,
        verbose: bool,
    ) -> None:
        self._stream, self._format, self._dry_run, self._verbose = stream, format, dry_run, verbose
        self.has_command: Callable[[str], bool] = lambda rule: True
        self.wrong_targets: Callable[[], str] = lambda: ""
        """Explains the targets of the command that do not exist."""
        self._events: set[str] = set()
        self._held: list[logging.LogRecord] = []
        self.run_folder = Path(os.devnull)
        """Where jobs write their progress."""
        self.has_bars: bool = stream.isatty() and not verbose
        self.fatal: str | None = None
        """Shown in place of the error with which Snakemake is about to end."""
        self.interrupted = False
        self.failed_logs: list[str] = []
        self._titles: dict[int, str] = {}
        self._total = 0
        self._bar: Any = functools.partial(tqdm, file=stream, leave=False)
        self._jobs: Any = None
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._show_progress, daemon=True)

    def notice(self, record: logging.LogRecord) -> None:
        """Call this with every message, before `show`."""
        self._events.add(_event(record))
        self.interrupted |= record.getMessage().startswith(INTERRUPTED)

    def show(self, record: logging.LogRecord) -> None:
        if self._verbose or self._passes(record):
            self._write(record)

    def _write(self, record: logging.LogRecord) -> None:
        if (text := self._format(record)) not in (None, "", "None"):
            tqdm.write(text, self._stream)

    def _passes(self, record: logging.LogRecord) -> bool:
        """Whether to show the message as Snakemake words it."""
        facts, text, event = vars(record), record.getMessage(), _event(record)
        if not event and record.levelno == logging.INFO:
            return self._is_news(record)
        if event == "run_info":
            return self._begin(facts["stats"])
        if event == "job_info":
            return self._job_starts(facts)
        if event in ("job_error", "group_error"):
            return self._job_failed(facts)
        if event == "progress":
            self._advance(facts["done"])
            return False
        if facts.get("exception") in _NO_SUCH_FILE:
            self.fatal = self.wrong_targets()
        if event == "error" and self.fatal:
            self._say(self.fatal)
            return False
        of_our_job = event == "error" and str(SCRIPTS) in text
        is_expected = f"{NEW_OUTPUT}build_split " in text or any(each in text for each in REPEATS)
        return not (event in _SILENT or of_our_job or is_expected)

    def _is_news(self, record: logging.LogRecord) -> bool:
        """Most plain notes of a run only tell Snakemake's steps. Other commands answer in them."""
        if "workflow_started" not in self._events:
            self._held.append(record)
            return False
        lists_jobs = self._dry_run and "run_info" in self._events
        is_slow = record.module == "conda"
        return lists_jobs or is_slow or record.getMessage().startswith(NOTHING_TO_DO)

    def _say(self, line: str) -> None:
        tqdm.write(without_controls(line), self._stream)

    def _begin(self, jobs: dict[str, int]) -> bool:
        if self._dry_run:
            return not self._titles
        self._total = sum(
            count for rule, count in jobs.items() if rule != "total" and self.has_command(rule)
        )
        if self.has_bars:
            shape = "{n_fmt} of {total_fmt} jobs |{bar}| {elapsed}"
            self._jobs = self._bar(total=self._total, bar_format=shape)
            self._watcher.start()
        return False

    def _job_starts(self, job: dict[str, Any]) -> bool:
        if not self.has_command(job["rule_name"]):
            return False
        title = job["rule_msg"] or f"{job['rule_name']}: {', '.join(job['output'])}"
        again = job["jobid"] in self._titles
        self._titles[job["jobid"]] = title
        count = len(self._titles)
        mark = "[again] " if again else f"[{count}/{max(count, self._total)}] "
        self._say(title if self._dry_run else mark + title)
        return False

    def _job_failed(self, job: dict[str, Any]) -> bool:
        failed = job.get("job_error_info") or [job]
        if not all(str(SCRIPTS) in str(each["shellcmd"]) for each in failed):
            return True
        if "jobid" in job and not self.interrupted:
            self.failed_logs += job["log"]
            self._say(f"failed: {self._titles.get(job['jobid'], job['rule_name'])}")
        return False

    def _advance(self, done: int) -> None:
        if self._jobs is not None:
            self._jobs.total = max(self._total, len(self._titles))
            self._jobs.update(min(done, self._jobs.total) - self._jobs.n)

    def _show_progress(self) -> None:
        """A bar for each job that has written how far it is. See `progress.Progress`."""
        bars: dict[Path, Any] = {}
        while not self._closed.wait(0.5):
            current = set(self.run_folder.glob("*/*.progress"))
            for path in bars.keys() - current:
                bars.pop(path).close()
            for path in sorted(current):
                with contextlib.suppress(OSError, ValueError):
                    label, done, total, unit = json.loads(path.read_bytes())
                    if path in bars and bars[path].desc != label:
                        bars.pop(path).close()
                    if path not in bars:
                        bars[path] = self._bar(
                            desc=label, total=total, initial=done, unit=f" {unit}"
                        )
                    bars[path].update(done - bars[path].n)
            self._jobs.refresh()
        for bar in (*bars.values(), self._jobs):
            bar.close()

    def close(self) -> None:
        self._closed.set()
        if self._watcher.is_alive():
            self._watcher.join()
        while self._held and not self._events & {"workflow_started", "error"}:
            self._write(self._held.pop(0))


def _event(record: logging.LogRecord) -> str:
    """A `LogEvent` of the plugin interface, or ""."""
    return str(vars(record).get("event") or "")
