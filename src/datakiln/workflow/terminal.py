"""What a run shows: a line for each job, and progress. Snakemake's log file still gets all."""

import contextlib
import functools
import json
import logging
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from datakiln.core.errors import without_controls
from datakiln.workflow.launcher import SCRIPTS

_CHATTER = re.compile(
    "|".join(
        [
            "Assuming unrestricted shared filesystem",
            "At least one job did not complete",
            "Building DAG of jobs",
            "Cannot restore ",
            "Complete log",
            "Conda environments: ignored",
            "DAG of jobs will be updated",
            "Elapsed time",
            "Exiting because a job execution failed",
            "Group jobs: inactive",
            "Job failed, going on",
            "Job \\d+ has been submitted",
            "Processed \\d+ potential jobs",
            "Removing (temporary output|output files of failed job)",
            "Restored previous version",
            "Select jobs to execute",
            "Shutting down",
            "Touching output file",
            "Updating checkpoint dependencies",
            "Using (shell|profile|workflow specific profile)",
            "Warning: the following output files of rule build_split were not present",
            "WorkflowError:\\s+At least one job did not complete",
        ]
    )
)
"""What Snakemake says in a run that goes as planned, or that has a failure which we report."""
_SILENT = ("workflow_started", "resources_info", "job_started", "job_finished", "group_info")
_NO_SUCH_FILE = ("MissingRuleException", "MissingInputException")


class Terminal(logging.Filter):
    """Filters Snakemake's messages. What it does not know, it lets through."""

    def __init__(self, stream: Any, workflow: Any, wrong_targets: Callable[[], str]) -> None:
        super().__init__()
        self._stream, self._workflow, self._wrong_targets = stream, workflow, wrong_targets
        self.run_folder = Path(os.devnull)
        """Where jobs write their progress."""
        self.has_bars: bool = stream.isatty()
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

    def filter(self, record: logging.LogRecord) -> bool:
        facts, text = vars(record), str(record.msg)
        event = str(facts.get("event") or "").rpartition(".")[2].lower()
        if event == "run_info":
            return self._begin(facts["stats"])
        if event == "job_info":
            return self._job_starts(facts)
        if event in ("job_error", "group_error"):
            return self._job_failed(facts)
        if event == "progress":
            self._advance(facts["done"])
            return False
        if text.startswith("Terminating processes on user request"):
            self.interrupted = True
            return False
        if facts.get("exception") in _NO_SUCH_FILE:
            self.fatal = self._wrong_targets()
        if event == "error" and self.fatal:
            self._say(self.fatal)
            return False
        of_our_job = event == "error" and str(SCRIPTS) in text
        return not (event in _SILENT or of_our_job or _CHATTER.match(text))

    def _say(self, line: str) -> None:
        tqdm.write(without_controls(line), self._stream)

    def _begin(self, jobs: dict[str, int]) -> bool:
        if self._workflow.dryrun:
            return not self._titles
        rules = (rule for rule in self._workflow.rules if not rule.norun)
        self._total = sum(jobs.get(rule.name, 0) for rule in rules)
        if self.has_bars:
            shape = "{n_fmt} of {total_fmt} jobs |{bar}| {elapsed}"
            self._jobs = self._bar(total=self._total, bar_format=shape)
            self._watcher.start()
        return False

    def _job_starts(self, job: dict[str, Any]) -> bool:
        if self._workflow.get_rule(job["rule_name"]).norun:
            return False
        title = job["rule_msg"] or f"{job['rule_name']}: {', '.join(job['output'])}"
        again = job["jobid"] in self._titles
        self._titles[job["jobid"]] = title
        count = len(self._titles)
        mark = "[again] " if again else f"[{count}/{max(count, self._total)}] "
        self._say(title if self._workflow.dryrun else mark + title)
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
