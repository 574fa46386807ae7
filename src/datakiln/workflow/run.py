"""One run of the workflow: its lock, its jobs' files, and its last words."""

import contextlib
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from datakiln.config import Config
from datakiln.core.errors import KilnError
from datakiln.core.schema import Json
from datakiln.core.system import locks
from datakiln.core.system.store import WORK, remove_empty, remove_tree, restore
from datakiln.pipeline.job import STATE
from datakiln.workflow.schedule import PlannedJob

RUNS = STATE / "runs"
_RUNS_KEPT = 10
_ROUTINE = ("built", "drew", "removed")
"""Notes that start so are abridged where a dataset has many."""
_LISTED = 6


def job_file(run: str, rule: str, job: str, suffix: str) -> str:
    return f"{RUNS}/{run}/{rule}/{job}.{suffix}"


class Run:
    """Each run has receipts of its own, so nothing that an earlier run left can mislead it."""

    def __init__(self, config: Config) -> None:
        self.id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        self._config, self._locks = config, locks.Locks(config.folders.output)
        self._jobs: list[PlannedJob] = []

    def file(self, job: PlannedJob, suffix: str) -> Path:
        return Path(job_file(self.id, job.rule, job.id, suffix))

    def start(self, jobs: Iterable[PlannedJob]) -> None:
        """Write these jobs' orders."""
        for job in jobs:
            if not self._jobs:
                self._begin()
            self._jobs.append(job)
            path = self.file(job, "json")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(job.order))

    def _begin(self) -> None:
        if not self._locks.try_acquire(locks.RUN):
            raise KilnError(
                f"Another run is building in {self._config.folders.output}. Wait for it to "
                "finish, and run this command again."
            )
        for old in sorted(RUNS.glob("*"), key=lambda run: run.name)[: 1 - _RUNS_KEPT]:
            with contextlib.suppress(OSError):
                remove_tree(old)

    def finish(self, datasets: Iterable[str]) -> str:
        """Tidy up after the datasets that were asked for and are done. Gives the summary."""
        unfinished = [job for job in self._jobs if not self.file(job, "done").exists()]
        unfinished = [job for job in unfinished if job.rule != "resume_plan"]
        self._tidy(set(datasets) - {job.order["scope"] for job in unfinished})
        return self._summary()

    def _tidy(self, names: set[str]) -> None:
        output = self._config.folders.output
        littered = [name for name in names if name and (output / name / WORK).exists()]
        with contextlib.suppress(OSError, KilnError):
            if not littered or not self._locks.try_acquire(locks.RUN):
                return
            for name in littered:
                if self._locks.try_acquire(name):  # else a job of a killed run is still at work
                    restore(output / name)
                    remove_tree(output / name / WORK)
                    remove_empty(output / name, output)
                    self._locks.release(name)

    def _summary(self) -> str:
        made: dict[tuple[str, str], list[str]] = defaultdict(list)
        notes: list[str] = []
        errors: list[str] = []
        for job in self._jobs:
            outcome, log = self._outcome(job), self.file(job, "log")
            for note in outcome["notes"]:
                verb = note.partition(" ")[0]
                (made[verb, job.order["scope"]] if verb in _ROUTINE else notes).append(note)
            errors += [f"error: {error}\n  log: {log}" for error in outcome["errors"]]
        routine = [line for key in sorted(made) for line in _abridged(sorted(made[key]))]
        return "\n".join([*routine, *dict.fromkeys(notes), *errors])

    def _outcome(self, job: PlannedJob) -> Json:
        try:
            outcome: Json = json.loads(self.file(job, "outcome").read_text())
        except (OSError, ValueError):
            died = self.file(job, "log").exists() and not self.file(job, "done").exists()
            cause = (
                f"{job.order['title']}: the job was killed or ran out of memory, time or disk. "
                "Run the command again; `resources` in the config can give it more."
            )
            return {"notes": [], "errors": [cause] if died else []}
        return outcome


def _abridged(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _LISTED else [lines[0], f"  and {len(lines) - 1:,} more"]
