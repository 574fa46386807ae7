"""Runs one job of the workflow: a few tasks, in one process."""

import argparse
import contextlib
import dataclasses
import errno
import gc
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system import progress
from datakiln.core.system.locks import Locks

if TYPE_CHECKING:
    from datakiln.config import DatasetSpec

STATE = Path(".snakemake/datakiln")
"""Logs and caches. Deleting it costs time, and rebuilds nothing."""


@dataclasses.dataclass
class Job:
    """What a task's function may use."""

    folders: Folders
    spec: "DatasetSpec | None" = None
    threads: int = 1
    force: bool = False
    """Whether the user asked to redo even what is fresh."""
    state: Path = STATE
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def dataset(self) -> "DatasetSpec":
        assert self.spec is not None, "this job belongs to no dataset"
        return self.spec

    @property
    def locks(self) -> Locks:
        return Locks(self.folders.output)

    def note(self, message: str) -> None:
        """Add a line to the run's summary."""
        self.notes.append(message)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")


def run(function: Callable[..., None], order: Json, threads: int) -> Json:
    """Run the tasks of a job's order, but none that waits for a failed one. Gives the outcome."""
    folders = order["folders"]
    job = Job(
        Folders(Path(folders[0]), Path(folders[1]), folders[2]), None, threads, order["force"]
    )
    if order["dataset"] is not None:
        from datakiln.config.check import parse_dataset

        job.spec = parse_dataset(order["scope"], order["dataset"])
    errors: list[str] = []
    failed: set[tuple[str, ...]] = set()
    done = progress.Progress(order["scope"] or "tasks", len(order["tasks"]), "tasks")
    for task in order["tasks"]:
        rule, name = task["rule"], task["name"]
        if failed.intersection(map(tuple, task["after"])):
            failed.add((rule, name))
            continue
        try:
            print(f"{rule}: {name}", flush=True)
            arguments = task["arguments"].get("arguments", task["arguments"])
            if "basis" in arguments:
                splits = [Manifest.read(Path(each)).fingerprint for each in arguments["folders"]]
                arguments["fingerprint"] = digest([arguments.pop("basis"), splits])
            # The shared lock keeps another run from tidying the dataset's work folder away.
            with job.locks.hold(order["scope"], shared=True), job.locks.hold(f"{rule} {name}"):
                function(job, **task["arguments"])
        except Exception as error:
            failed.add((rule, name))
            errors.append(f"{name}: {_cause(error)}")
        done.advance()
    return {"notes": job.notes, "errors": errors}


def _cause(error: Exception) -> str:
    if isinstance(error, KilnError):
        return str(error)
    with contextlib.suppress(OSError):
        traceback.print_exception(error)
    if isinstance(error, MemoryError):
        return "out of memory. Lower shard_size, or raise mem_mb under resources."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"the disk is full ({error.strerror}). What was built before is untouched. Free some "
            "space or move output_dir, and run the same command again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Mend that, and run the same command again."
    return f"{type(error).__name__}: {error} (unexpected: the job's log has the details)"


def collect_garbage_rarely() -> None:
    """Big imports and big plans make many objects and little garbage; searching them is slow."""
    gc.freeze()
    gc.set_threshold(100_000)


def main(function: Callable[..., None]) -> None:
    """The entry point of each script in scripts/."""
    parser = argparse.ArgumentParser(description=function.__doc__)
    parser.add_argument("receipt", type=Path, help="written on success; the order lies beside it")
    parser.add_argument("log")
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    collect_garbage_rarely()
    os.environ["RAYON_NUM_THREADS"] = str(arguments.threads)
    progress.log_to(arguments.log)
    receipt = arguments.receipt
    receipt.with_suffix(".outcome").unlink(missing_ok=True)  # of an earlier attempt
    outcome = run(function, json.loads(receipt.with_suffix(".json").read_text()), arguments.threads)
    with contextlib.suppress(OSError):
        for line in (*outcome["notes"], *outcome["errors"]):
            print(line, flush=True)
    try:
        receipt.with_suffix(".outcome").write_text(json.dumps(outcome))
    except OSError:  # the summary will not have them
        outcome["errors"] = [error.replace("\n", " ") for error in outcome["errors"]]
    for error in outcome["errors"]:
        progress.say(f"error: {error.splitlines()[0]}")
    if outcome["errors"]:
        sys.exit(1)
    receipt.touch()
    os._exit(0)  # all is written, and taking torch or TensorFlow apart takes most of a second
