"""What each script in scripts/ does around its library function."""

import argparse
import contextlib
import errno
import gc
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from datakiln.config import DatasetSpec
from datakiln.config.check import parse_dataset
from datakiln.core.errors import KilnError, without_controls
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system import progress
from datakiln.core.system.machine import keep_freed_memory
from datakiln.core.system.store import link_or_copy
from datakiln.core.user_code.function import as_a_script
from datakiln.formats import get_format
from datakiln.pipeline.job import Job
from datakiln.sources.base import UpstreamSplit
from datakiln.workflow import benchmarks, lifetime
from datakiln.workflow.ownership import claim

FRESH = b'{"fresh": true}\n'
"""The content of a job file whose output is up to date."""
_KILLED = (
    "its job was killed, or ran out of memory, time or disk. Run the command again; `resources` in "
    "the config can give it more."
)


def main(function: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser(description=function.__doc__)
    parser.add_argument("--job", type=Path, required=True, help="the job file, the rule's input")
    parser.add_argument("--output", help="the file to write")
    parser.add_argument("--log", help="default: the terminal")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--in-build", action="store_true", help="end when the job's build does")
    parser.add_argument("--own-session", action="store_true", help="leave no process behind")
    arguments = parser.parse_args()
    if arguments.job.read_bytes() == FRESH:
        return
    content = json.loads(arguments.job.read_bytes())
    if arguments.own_session:
        lifetime.end_children_with_job()
    gc.set_threshold(100_000)  # big imports make many objects and little garbage
    keep_freed_memory()
    os.environ["RAYON_NUM_THREADS"] = str(arguments.threads)
    kept = Path(content["run"], content["rule"], arguments.job.name)
    if arguments.log:
        progress.log_to(arguments.log, kept.with_suffix(".progress") if content["bars"] else None)
        _keep(kept, arguments.log, _outcome(content, None, _KILLED))
    if arguments.in_build:
        lifetime.end_with_build(Path(content["folders"][0]), content["run"])
    try:
        with as_a_script():
            outcome = run(function, content, arguments.output, arguments.threads)
    except KeyboardInterrupt:
        sys.exit(130)
    if arguments.log and benchmarks.is_forked():
        outcome |= {"usage": benchmarks.usage(), "rule_log": arguments.log}
    said = [*outcome["notes"], *outcome["changes"], *outcome["warnings"]]
    with contextlib.suppress(OSError):
        print(without_controls("\n".join([*said, outcome["error"] or "done"])), flush=True)
    if arguments.log and not _keep(kept, arguments.log, outcome) and outcome["error"]:
        progress.say(f"error: {content['name']}: {outcome['error']}")
    sys.exit(1 if outcome["error"] else 0)


def refuse(job: Job, reason: str) -> None:
    """Fail for a reason that planning found."""
    raise KilnError(reason)


def import_what_it_names(job_file: str) -> None:
    """For the warm start: the modules of a job's source, steps and formats."""
    content = json.loads(Path(job_file).read_bytes())
    if content["dataset"]:
        for name in _spec(content).formats:
            form = get_format(name)
            if content["rule"] in ("build_split", "write_shards"):
                form.warm_up()


def _spec(content: Json) -> DatasetSpec:
    return parse_dataset(content["dataset"], content["config"]).with_variant(content["variant"])


def _keep(kept: Path, log: str, outcome: Json) -> bool:
    """Put a job's log and outcome into its run's folder. False if the disk does not take them."""
    try:
        kept.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".log", ".progress"):
            kept.with_suffix(suffix).unlink(missing_ok=True)
        if os.path.exists(log):
            link_or_copy(Path(log), kept.with_suffix(".log"))
        kept.with_suffix(".outcome").write_text(json.dumps(outcome))
    except OSError:
        return False
    return True


def run(function: Callable[..., None], content: Json, output: str | None, threads: int) -> Json:
    """Call a rule's function as its job file says, and return the outcome."""
    results, downloads, figures = content["folders"]
    job = Job(Folders(Path(results), Path(downloads), figures), None, threads, content["force"])
    job.run = content.get("run", "")
    task = f"{content['rule']}: {content['name']}"
    try:
        print(task, flush=True)
        if content["dataset"]:
            job.spec = _spec(content)
            job.spec.source.upstream[:] = [UpstreamSplit(*each) for each in content["upstream"]]
            if job.spec.decontaminate:
                job.spec.decontaminate.upstream[:] = map(UpstreamSplit._make, content["exams"])
        if content["claims"]:
            claim(job.folders.output / content["dataset"], content["record"], job.spec is not None)
        # The shared lock keeps another run from tidying the dataset's work folder away.
        with job.locks.hold(content["dataset"], shared=True), job.locks.hold(task):
            function(job, **_arguments(function, content, output))
    except Exception as error:
        return _outcome(content, job, _cause(error))
    return _outcome(content, job, None)


def _arguments(function: Callable[..., None], content: Json, output: str | None) -> Json:
    arguments = dict(content["arguments"])
    if output and "path" not in arguments and "path" in inspect.signature(function).parameters:
        arguments["path"] = content.get("path", output)
    if "made_with" in content:  # see `derived.Derived`
        built = [Manifest.read(Path(folder)).fingerprint for folder in arguments["folders"]]
        arguments["fingerprint"] = digest([content["made_with"], built])
    return arguments


def _outcome(content: Json, job: Job | None, error: str | None) -> Json:
    known = {key: content[key] for key in ("rule", "name", "dataset")}
    said = {key: getattr(job, key, []) for key in ("notes", "changes", "warnings")}
    return known | said | {"error": error, "ended": job is not None}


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
        return f"{error.filename}: {error.strerror}. Fix that, and run the same command again."
    return f"{type(error).__name__}: {error} (unexpected: the job's log has the details)"
