"""One run of the workflow: its lock, its folder of logs, and its summary."""

import contextlib
import os
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from datakiln.core.errors import KilnError, without_controls
from datakiln.core.schema import Json
from datakiln.core.system import locks
from datakiln.core.system.store import WORK, read_json, remove_empty, remove_tree, restore
from datakiln.pipeline.job import STATE
from datakiln.workflow.lifetime import lock_of_run

RUNS = STATE / "runs"
_RUNS_KEPT = 10
_LISTED = 6


class Run:
    def __init__(self, output: Path) -> None:
        self.folder = RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        self._output, self._locks = output, locks.Locks(output)
        self._has_lock = False

    def begin(self) -> None:
        """Raises KilnError if another run is building in the same folder."""
        if self._has_lock:
            return
        if not self._locks.try_acquire(locks.RUN):
            raise KilnError(
                f"Another run is building in {self._output}. Wait for it to finish, and run this "
                "command again."
            )
        self._has_lock = True
        self._locks.try_acquire(lock_of_run(self.folder))
        for old in sorted(RUNS.glob("*"), key=lambda run: run.name)[: 1 - _RUNS_KEPT]:
            with contextlib.suppress(OSError):
                remove_tree(old)
        self.folder.mkdir(parents=True, exist_ok=True)

    @contextlib.contextmanager
    def alone(self) -> Iterator[bool]:
        """Whether no other run is building, which then holds until the block ends."""
        borrowed = False
        with contextlib.suppress(KilnError):
            borrowed = not self._has_lock and self._locks.try_acquire(locks.RUN)
        try:
            yield self._has_lock or borrowed
        finally:
            if borrowed:
                self._locks.release(locks.RUN)

    def tidy(self, datasets: Iterable[str]) -> None:
        """Remove the work folders of datasets that are done."""
        untidy = [name for name in datasets if name and (self._output / name / WORK).exists()]
        for name in untidy:
            with contextlib.suppress(OSError), self.alone() as alone:
                # A job of a killed run may still hold the dataset's lock.
                if alone and self._locks.try_acquire(name):
                    _remove_work(self._output / name)
                    self._locks.release(name)

    def outcomes(self) -> list[Json]:
        """The outcome of each job that started. See `script.main`."""
        said = {path: read_json(path) for path in sorted(self.folder.glob("*/*.outcome"))}
        return [each | {"log": path.with_suffix(".log")} for path, each in said.items() if each]


def _remove_work(dataset: Path) -> None:
    before = dataset.stat()
    restore(dataset)
    remove_tree(dataset / WORK)
    # A rule that has this folder as its input must not take the tidying for new data.
    os.utime(dataset, ns=(before.st_atime_ns, before.st_mtime_ns))
    remove_empty(dataset, dataset.parent)


def summary(outcomes: list[Json]) -> str:
    """What was made, then the warnings, then each cause of failure once."""
    made: dict[tuple[str, str], list[str]] = defaultdict(list)
    errors: dict[tuple[str, str], str] = {}
    for job in outcomes:
        made[job["rule"], job["dataset"]] += job["notes"]
        if job["error"]:
            text = f"error: {job['dataset'] or job['name']}: {job['error']}\n  log: {job['log']}"
            errors.setdefault((job["dataset"], job["error"]), text)
    notes = [line for key in sorted(made) for line in _abridged(sorted(made[key]))]
    notes += _abridged(sorted({line for job in outcomes for line in job["changes"]}))
    warnings = [f"warning: {line}" for job in outcomes for line in job["warnings"]]
    return without_controls("\n".join([*notes, *dict.fromkeys(warnings), *errors.values()]))


def _abridged(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _LISTED else [lines[0], f"  and {len(lines) - 1:,} more"]
