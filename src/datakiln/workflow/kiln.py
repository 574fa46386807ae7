"""What the Snakefile and the rules call. It is all that knows Snakemake's objects."""

import atexit
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from datakiln.config import Config, check_config, load_config
from datakiln.config.names import GENERAL_TARGETS
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.packaged import WORKFLOW, import_folder
from datakiln.core.schema import Json
from datakiln.pipeline.job import STATE, collect_garbage_rarely
from datakiln.workflow.machine import Machine
from datakiln.workflow.run import Run, job_file
from datakiln.workflow.schedule import PlannedJob, Schedule
from datakiln.workflow.targets import ResumePlan, Targets
from datakiln.workflow.task import Task

READY = STATE / "ready"
_MOST_RULES = 300
"""Each rule slows down every job's start, so a large config gets only the rules that are named."""


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except KilnError as error:
        _stop(str(error))
    except OSError as error:
        _stop(f"{error.filename or 'Planning'}: {error.strerror}. Mend that, and run this again.")


def _stop(message: str) -> NoReturn:
    """Snakemake would wrap any exception from a Snakefile, SystemExit too, in a traceback."""
    print(message, file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(1)


class Kiln:
    """Plans in the main process. On a cluster's node, it only reads the plan's orders."""

    def __init__(self, workflow: Any, config: Json, checkpoints: Any) -> None:
        collect_garbage_rarely()
        self._workflow, self._checkpoints = workflow, checkpoints
        self._is_module = not workflow.modifier.is_main_snakefile()
        methods = workflow.deployment_settings.deployment_method
        self._conda = any(method.name == "CONDA" for method in methods)
        self._plans = bool(workflow.is_main_process)
        self._jobs: dict[tuple[str, str], PlannedJob] = {}
        self._inputs: dict[str, list[str]] = {}
        self._asked_for: set[str] = set()
        self._markers: dict[str, str] = {}
        if self._plans:
            with _plain_errors():
                self._config = self._read_config(config)
            self._names, self._run = Targets(self._config), Run(self._config)
            atexit.register(self._finish)

    def _read_config(self, given: Json) -> Config:
        """Not through `configfile:`, which hides repeated keys and merges files together."""
        if self._is_module:
            return check_config(given, "The module's config") if given else load_config()
        settings = self._workflow.config_settings
        files = [Path(os.path.relpath(path)) for path in settings.configfiles]
        return load_config(files or [Path("config.yaml")], dict(settings.config))

    @functools.cached_property
    def _targets(self) -> Targets:
        return Targets(self._config, self._machine)

    @functools.cached_property
    def _machine(self) -> Machine:
        """Snakemake knows its executor only after it has read the Snakefile."""
        cores = self._workflow.resource_settings.cores or 1
        return Machine(min(cores, os.cpu_count() or 1), self._workflow.non_local_exec, self._conda)

    @functools.cached_property
    def _schedule(self) -> Schedule:
        settings = self._workflow.dag_settings
        force = settings.forceall or (settings.forcetargets and not self._is_module)
        return Schedule(self._config, self._machine, force)

    @property
    def _executes(self) -> bool:
        workflow = self._workflow
        return workflow.executor_plugin is not None and not (workflow.dryrun or workflow.touch)

    def targets(self) -> list[str]:
        """The names of the target rules.

        A path is a target through a rule of that name, since Snakemake would delete a declared
        output before its job. Snakemake tells its targets too late, so the command line is read.
        """
        if not self._plans:
            return []
        with _plain_errors():
            names = self._names.names()
            if self._is_module:
                return names
            if len(names) > _MOST_RULES:
                names = list(GENERAL_TARGETS)
            words = [word for word in sys.argv[1:] if word[:1] not in "-"]
            return list(dict.fromkeys([*names, *filter(self._names.knows, words)]))

    def target(self, name: str) -> Callable[[Any], list[str]]:
        """The input function of a target rule."""
        # A rule with no input at all would count as a job.
        return lambda _: self._target_inputs(name) or [__file__]

    def _target_inputs(self, name: str) -> list[str]:
        if name not in self._inputs:
            with _plain_errors():
                self._inputs[name] = self._paths_for(self._targets.tasks(name))
        return self._inputs[name]

    def _paths_for(self, tasks: list[Task]) -> list[str]:
        """The receipts of the jobs that these tasks need, and the files of those that need none."""
        self._asked_for |= {task.scope for task in tasks}
        jobs, files = self._schedule.add(tasks)
        new = self._schedule.jobs[len(self._jobs) :]
        for job in new:
            job.order["after"] = [str(self._run.file(other, "done")) for other in job.after]
            self._jobs[job.rule, job.id] = job
        if self._executes:
            self._run.start(new)
        return [*(str(self._run.file(job, "done")) for job in jobs), *map(str, files)]

    def _finish(self) -> None:
        if self._executes and (summary := self._run.finish(self._asked_for)):
            print(f"\n{summary}", file=sys.stderr)
        if self._executes and not (self._config.datasets or self._config.tfds_catalog):
            print("The config declares no datasets.", file=sys.stderr)
        if self._workflow.dag_settings and not self._is_module:
            for target in self._workflow.dag_settings.targets:
                if not self._workflow.is_rule(target):
                    print(self._names.unknown(target), file=sys.stderr)

    # What the rules use. Each rule has the wildcards `run` and `job`.

    def receipt(self, rule: str) -> str:
        return job_file("{run}", rule, "{job}", "done")

    def log(self, rule: str) -> str:
        return job_file("{run}", rule, "{job}", "log")

    def _order(self, rule: str, wildcards: Any) -> Json:
        if self._plans:
            return self._jobs[rule, wildcards.job].order
        order: Json = json.loads(
            Path(job_file(wildcards.run, rule, wildcards.job, "json")).read_text()
        )
        return order

    def value(self, rule: str, key: str) -> Callable[[Any], Any]:
        """A function of the wildcards that gives one entry of a job's order."""
        return lambda wildcards: self._order(rule, wildcards)[key]

    def growing(self, rule: str, key: str) -> Callable[[Any, int], int]:
        """A resource that doubles with each retry."""
        return lambda wildcards, attempt: self._order(rule, wildcards)[key] * 2 ** (attempt - 1)

    def environment(self, rule: str) -> Callable[[Any], str]:
        folder = WORKFLOW / "envs"
        return lambda wildcards: f"{folder}/{self._order(rule, wildcards)['environment']}.yaml"

    def command(self, rule: str) -> list[str]:
        """The words that start a rule's script, in Snakemake's environment or the rule's own."""
        script = str(WORKFLOW / "scripts" / f"{rule}.py")
        if not self._conda:
            return [sys.executable, script]
        return ["env", f"PYTHONPATH={import_folder(STATE)}", "python", "-s", script]

    def resumed(self, wildcards: Any) -> list[str]:
        """Plans the rest of a target once a source has been prepared."""
        self._checkpoints.await_splits.get(**wildcards)
        (task,) = self._jobs[ResumePlan.rule, wildcards.job].tasks
        assert isinstance(task, ResumePlan)
        if task.name not in self._inputs:
            with _plain_errors():
                self._inputs[task.name] = self._paths_for(task.then())
        return self._inputs[task.name]

    # What another workflow uses.

    def ready(self, target: str) -> Callable[[Any], str]:
        """An input for another workflow's rule: a file that is renewed whenever `target` is."""
        marker = READY / f"{digest(target)[:12]}.ready"
        self._markers[marker.stem] = target

        def prepare(_: Any) -> str:
            if self._plans:
                with _plain_errors():
                    self._date(marker, self._target_inputs(target))
            return str(marker)

        return prepare

    def _is_stale(self, inputs: list[str]) -> bool:
        return any(self._run.id in path for path in inputs)

    def _date(self, marker: Path, inputs: list[str]) -> None:
        marker.parent.mkdir(parents=True, exist_ok=True)
        if self._is_stale(inputs):
            marker.with_suffix(".stale").touch()  # newer than all that was made from the old data
            return
        newest = max((os.stat(path).st_mtime_ns for path in inputs), default=0)
        marker.touch()
        os.utime(marker, ns=(newest, newest))

    def marker_inputs(self, wildcards: Any) -> list[str]:
        if self._plans:
            inputs = self._target_inputs(self._markers[wildcards.marker])
            if self._is_stale(inputs):
                return [*inputs, f"{READY}/{wildcards.marker}.stale"]
        # Snakemake takes a file as it is when the input of its rule cannot be made.
        return [f"{READY}/{wildcards.marker}.never"]
