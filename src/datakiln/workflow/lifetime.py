"""Ends a job with its build, and the processes that a job starts with the job."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path
from typing import NoReturn

from datakiln.core.system import progress
from datakiln.core.system.locks import Locks

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 2
_PASSED_ON = {
    **{each: each for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)},
    signal.SIGTSTP: signal.SIGSTOP,  # a session without a terminal ignores SIGTSTP
    signal.SIGCONT: signal.SIGCONT,
}


def lock_of_run(folder: str | Path) -> str:
    """Snakemake's process holds it. Unlike a pipe or a process id, a cluster's node can see it."""
    return f"the run {Path(folder).name}"


def end_with_build(output: Path, run: str) -> None:
    """From now on, this process ends as soon as its build has."""
    locks, lock = Locks(output), lock_of_run(run)

    def end_if_alone() -> None:
        if not locks.try_acquire(lock, shared=True):
            return
        progress.say(
            "stopped: the build that started this job has ended. If it has not, this machine "
            f"does not see its lock: put {output} on a file system with POSIX locks across nodes."
        )
        if os.getsid(0) == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def watch() -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            end_if_alone()

    end_if_alone()
    threading.Thread(target=watch, daemon=True).start()


def end_children_with_job() -> None:
    """Move into a session of this job's own, which is emptied however the job ends.

    A small process stays behind in the build's process group. It passes on signals such as Ctrl-C,
    and sees the job's end as that of a pipe.
    """
    job, (reading, writing) = os.getpid(), os.pipe()
    if not (between := os.fork()):
        try:
            if not os.fork():  # twice, so that the user's code finds no child that is not its own
                _guard(job, reading)
        finally:
            os._exit(0)
    os.waitpid(between, 0)
    os.close(reading)
    held = [writing]
    os.register_at_fork(after_in_child=lambda: os.close(held.pop()) if held else None)
    os.setsid()


def _guard(job: int, pipe: int) -> NoReturn:
    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(job, _PASSED_ON[signal.Signals(number)])

    for number in _PASSED_ON:
        signal.signal(number, pass_on)
    os.closerange(0, pipe)
    os.closerange(pipe + 1, pipe + 64)
    os.read(pipe, 1)
    with contextlib.suppress(OSError):  # which says that none is left
        # The resource tracker of multiprocessing outlives SIGTERM, to free shared memory.
        os.killpg(job, signal.SIGTERM)
        for _ in range(_GRACE_SECONDS * 20):
            time.sleep(0.05)
            os.killpg(job, 0)
        os.killpg(job, signal.SIGKILL)
    os._exit(0)
