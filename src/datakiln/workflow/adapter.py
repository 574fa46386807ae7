"""The only module that uses Snakemake's objects, most of which are not a public interface.

tests/workflow/test_adapter.py finds each attribute that is read here from `workflow`, `dag`, `job`,
`rule` and `pattern`, and looks it up in a real Snakemake. So keep to those names.
"""

import contextlib
import dataclasses
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from snakemake.exceptions import WorkflowError
from snakemake.io import IOFile, ancient, glob_wildcards
from snakemake.logging import logger

from datakiln.core.packaged import WORKFLOW
from datakiln.core.schema import Json
from datakiln.workflow.terminal import Terminal

_SLURM = "snakemake_executor_plugin_slurm"


class Pattern:
    """A file of a rule, which may have wildcards."""

    def __init__(self, pattern: Any) -> None:
        self._pattern, self.text = pattern, str(pattern)
        self.wildcards: set[str] = pattern.get_wildcard_names()

    def matches(self, path: str) -> bool:
        return bool(self._pattern.match(path))

    def one_for_each(self, other: "Pattern") -> list[str]:
        """This pattern, filled in with the wildcards of each existing file of the other."""
        found = glob_wildcards(other.text)._asdict()
        rows = (dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True))
        return [str(self._pattern.apply_wildcards(row)) for row in rows]


@dataclasses.dataclass(frozen=True)
class UserRule:
    name: str
    inputs: list[Pattern]
    """Without its input functions."""
    outputs: list[Pattern]


@dataclasses.dataclass(frozen=True)
class Graph:
    """The files of Snakemake's graph of jobs."""

    made: set[str]
    wanted: set[str]
    written_by_user_rules: dict[str, str]
    """The rule of each file that a job of the user's will write in this run."""


class Snakemake:
    """One Snakemake process, as seen from the Snakefile that it is reading."""

    def __init__(self, workflow: Any, checkpoints: Any) -> None:
        self._workflow, self._checkpoints = workflow, checkpoints
        self.is_main_process = bool(workflow.is_main_process)
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.is_alone = not self.is_module and len(workflow.included_stack) == 1
        """Whether there are no rules but ours."""
        self.config_overrides: Json = dict(workflow.config_settings.config)
        self.config_files = [os.path.abspath(f) for f in workflow.config_settings.configfiles]
        methods = workflow.deployment_settings.deployment_method
        self.uses_conda = any(method.name == "CONDA" for method in methods)
        ours = (getattr(h, "terminal", None) for h in workflow.logger_manager.get_log_handlers())
        self.terminal = next((each for each in ours if isinstance(each, Terminal)), None)
        """None unless the command or its profile has `--logger datakiln`."""
        self._refused: dict[Any, str] = {}

    # The command. Snakemake knows these only once it has read the Snakefile.

    @property
    def has_executor(self) -> bool:
        """True for a dry run too, but not for a view such as `--dag`."""
        return self._workflow.executor_plugin is not None

    @property
    def runs_jobs(self) -> bool:
        return self.has_executor and not (self._workflow.dryrun or self._workflow.touch)

    @property
    def on_cluster(self) -> bool:
        return bool(self._workflow.non_local_exec)

    @property
    def waits_for_jobs(self) -> bool:
        return not self._workflow.remote_execution_settings.immediate_submit

    @property
    def cores(self) -> int:
        return int(self._workflow.resource_settings.cores or 1)

    @property
    def targets(self) -> list[str]:
        return sorted(map(str, self._workflow.dag_settings.targets))

    @property
    def forces_targets(self) -> bool:
        return bool(self._workflow.dag_settings.forcetargets)

    @property
    def leaves_jobs_out(self) -> bool:
        workflow = self._workflow
        limits = workflow.dag_settings.until or workflow.dag_settings.omit_from
        return bool(limits or workflow.dag_settings.batch)

    @property
    def reruns_for_other_inputs(self) -> bool:
        return any(trigger.name == "INPUT" for trigger in self._workflow.rerun_triggers)

    def is_forced(self, file: str) -> bool:
        dag = self._workflow.dag
        if self._workflow.dag_settings.forceall or file in dag.forcefiles:
            return True
        return any(rule.is_producer(file) for rule in dag.forcerules if rule.output)

    # Rules and files

    def is_rule(self, name: str) -> bool:
        return bool(self._workflow.is_rule(name))

    def has_command(self, name: str) -> bool:
        rule = self._workflow.get_rule(name)
        return not rule.norun

    def user_rules(self) -> list[UserRule]:
        return [
            UserRule(rule.name, _patterns(rule.input), _patterns(rule.output))
            for rule in self._workflow.rules
            if not _is_ours(rule)
        ]

    def await_checkpoint(self, dataset: str) -> None:
        """Raises until the checkpoint has run. Snakemake then calls the input function again."""
        self._checkpoints.await_splits.get(dataset=dataset)

    def ancient(self, path: str) -> str:
        """An input whose date does not count."""
        marked: str = ancient(path)
        return marked

    def fail(self, message: str) -> NoReturn:
        raise WorkflowError(message) from None

    def note_new_file(self, file: str) -> None:
        """Snakemake lists the folders of a target's inputs once, and may have listed this one."""
        self._workflow.iocache.exists_local[file] = True

    def forget_how_it_was_made(self, file: str) -> None:
        """As `--cleanup-metadata` does."""
        self._workflow.persistence.cleanup_metadata(IOFile(file))

    def submit_as_one(self, group: str) -> None:
        """As `--group-components` does, for a group whose name only the plan knows."""
        components = self._workflow.group_settings.group_components
        self._workflow.group_settings.group_components = {**components, group: 10**6}

    def limit_by_default(self, resource: str, limit: int) -> None:
        if self._workflow.global_resources.get(resource).value is None:
            self._workflow.register_resource(resource, limit)

    # Hooks

    def at_end(self, call: Callable[[], None]) -> None:
        """However the run ends. `onsuccess` misses a module, and a run with nothing to do."""
        logger.addHandler(_OnClose(call))

    def after_each_graph(self, check: Callable[[Graph], None]) -> None:
        """Before the first job, and after each checkpoint."""
        dag = self._workflow.dag
        original = dag.postprocess

        async def postprocess(*arguments: Any, **options: Any) -> None:
            await original(*arguments, **options)
            theirs = (job for job in dag.needrun_jobs() if not _is_ours(job.rule))
            made = {str(file) for job in dag.jobs for file in job.output}
            wanted = {str(file) for job in dag.jobs for file in job.input}
            written = {str(file): job.rule.name for job in theirs for file in job.output}
            check(Graph(made, wanted.union(map(str, dag.targetfiles)), written))

        dag.postprocess = postprocess

    def skip_jobs_after(self, is_unchanged: Callable[[str], bool]) -> None:
        """When a job leaves a file unchanged, judge the user's jobs that wait for it again."""
        dag = self._workflow.dag
        original = dag.finish

        async def finish(job: Any, *arguments: Any, **options: Any) -> Any:
            result = await original(job, *arguments, **options)
            same = [job for job in _members(job) if any(is_unchanged(str(f)) for f in job.output)]
            later = dag.bfs(dag.depending, *same)
            theirs = [job for job in later if not (_is_ours(job.rule) and job.output)]
            waiting = [job for job in theirs if dag.needrun(job) and not dag.finished(job)]
            # A group is submitted whole.
            if any(not job.rule.norun for job in waiting) and not any(job.group for job in waiting):
                for each in waiting:
                    dag.reason(each).updated_input_run.clear()
                await dag.update_needrun()
                dag.update_ready()
            return result

        dag.finish = finish

    @contextlib.contextmanager
    def patched_executor(self) -> Iterator[None]:
        """Works around two faults of the cluster executors, for the time of one run."""
        executor = self._workflow.executor_plugin.executor
        report = executor.report_job_error

        def report_job_error(this: Any, submitted: Any, msg: str | None = None, **more: Any) -> Any:
            # Snakemake drops the message of a group of jobs, which says why sbatch refused it.
            if msg and submitted.external_jobid is None:
                self._refused[submitted.job] = msg.partition("sbatch call:")[0].strip()
            return report(this, submitted, msg, **more)

        with contextlib.ExitStack() as stack:
            stack.enter_context(_replaced(executor, "report_job_error", report_job_error))
            if executor.__module__ == _SLURM:
                plugin = sys.modules[_SLURM]
                query = _with_plain_states(plugin.query_job_status)
                stack.enter_context(_replaced(plugin, "query_job_status", query))
            yield

    def why_not_submitted(self) -> list[str]:
        """The cluster's reasons for refusing jobs, but for those that it took on a retry."""
        left = (
            why
            for job, why in self._refused.items()
            if not all(map(self._workflow.dag.finished, _members(job)))
        )
        return list(dict.fromkeys(left))


class _OnClose(logging.NullHandler):
    """Snakemake closes the handlers of its logger last of all, also after an error or Ctrl-C."""

    def __init__(self, call: Callable[[], None]) -> None:
        super().__init__()
        self._calls = [call]

    def close(self) -> None:
        super().close()
        try:
            while self._calls:
                self._calls.pop()()
        except Exception:  # which Snakemake would swallow
            sys.excepthook(*sys.exc_info())


def _is_ours(rule: Any) -> bool:
    return f"{WORKFLOW}/rules/" in str(rule.snakefile)


def _patterns(files: Sequence[Any]) -> list[Pattern]:
    paths = (pattern for pattern in files if not (callable(pattern) or pattern.is_callable()))
    return [Pattern(pattern) for pattern in paths]


def _members(job: Any) -> list[Any]:
    return list(job) if job.is_group() else [job]


def _with_plain_states(query: Any) -> Any:
    """The SLURM executor knows CANCELLED, and would wait for ever on `CANCELLED by 1000`."""

    async def query_job_status(*arguments: Any, **more: Any) -> Any:
        states, seconds = await query(*arguments, **more)
        return states and {key: each.partition(" ")[0] for key, each in states.items()}, seconds

    return query_job_status


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
