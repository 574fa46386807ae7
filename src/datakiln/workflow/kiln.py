"""What the Snakefile calls: it gives Snakemake the plan's targets, inputs and job files."""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from datakiln.config import Config, check_config, load_config
from datakiln.core.errors import KilnError, abridge
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system import machine
from datakiln.core.system.store import remove_empty
from datakiln.pipeline.job import STATE
from datakiln.workflow import benchmarks
from datakiln.workflow.adapter import Graph, Snakemake
from datakiln.workflow.folds import DescribeFold
from datakiln.workflow.host import Host
from datakiln.workflow.job_files import JobFiles, date_in_the_past
from datakiln.workflow.jobs import Jobs
from datakiln.workflow.launcher import SCRIPTS, Launcher
from datakiln.workflow.output import Output
from datakiln.workflow.paths import Outline, Paths
from datakiln.workflow.plan import Plan, PlannedJob
from datakiln.workflow.prerequisites import AwaitSplits
from datakiln.workflow.run import Run, summary
from datakiln.workflow.sizes import Machine
from datakiln.workflow.splits import BuildSplit
from datakiln.workflow.targets import Targets
from datakiln.workflow.unchanged import UnchangedSplits
from datakiln.workflow.upkeep import RefuseDataset

_NOT_OURS = ".snakemake/datakiln/no-such-target"
"""An input that nothing makes, with which a rule declines a file that its pattern matches."""
_SIDE_BY_SIDE = 2
"""How many jobs of a group run at a time, unless the user limits the resource `in_group`."""
_MANY_DATASETS = 100
"""Each job costs Snakemake time, even a fresh one. So with a larger config, a run's graph has only
the datasets with something to do."""


class Kiln:
    """Plans in Snakemake's main process. On a cluster's node it only reads the job files."""

    def __init__(self, snakemake: Snakemake, config: Json) -> None:
        """`config` is the Snakefile's global of that name."""
        self._snakemake, self._host = snakemake, Host(snakemake)
        self._nothing = [snakemake.ancient(str(SCRIPTS))]
        """An input for a rule that has none, and that would therefore count as a job."""
        self._plans, self._terminal = snakemake.is_main_process, snakemake.terminal
        if self._terminal:
            self._terminal.has_command = snakemake.has_command
        if self._terminal and snakemake.is_alone:
            self._terminal.wrong_targets = self._wrong_targets
        if snakemake.is_alone:  # the process of a user's workflow is not ours to tune
            gc.freeze()  # looking for garbage among the imports would cost half a second
        given = config if snakemake.is_module else snakemake.config_overrides
        which = digest(repr([given, snakemake.config_files]))
        self._outline_file = STATE / "outlines" / f"{which[:12]}.json"
        try:
            if self._plans or not self._outline_file.exists():
                self._config = self._read_config(given)
                self._outline, self._names = Outline.of(self._config), Targets(self._config)
            else:  # the config may have been edited while the job was waiting
                self._outline = Outline.read(self._outline_file)
            self.paths = Paths(self._outline)
        except (KilnError, OSError) as error:
            self._stop(str(error))
        self._is_large = snakemake.is_alone and len(self._outline.datasets) > _MANY_DATASETS
        self._run = Run(self._outline.folders.output)
        self._files = JobFiles(self.paths.job_files, self._run.folder.name, snakemake.note_new_file)
        self._launcher = Launcher(snakemake.uses_conda)
        self._contents: dict[PlannedJob, Json] = {}
        self.jobs = Jobs(self._job_file, self._command)
        self._forced: set[str] = set()
        self._asked_for: set[str] = set()
        self._not_there: list[Path] = []
        self._stands_for: dict[str, list[str]] = {}
        self._patches = contextlib.ExitStack()
        if self._plans:
            snakemake.at_end(functools.partial(self._finish, os.getcwd()))

    def _stop(self, message: str) -> NoReturn:
        if self._terminal:
            self._terminal.fatal = message
        self._snakemake.fail(message)

    def _read_config(self, given: Json) -> Config:
        """Not through `configfile:`, which hides repeated keys and merges files together."""
        if self._snakemake.is_module:
            return check_config(given, "The module's config") if given else load_config()
        files = [Path(os.path.relpath(path)) for path in self._snakemake.config_files]
        return load_config(files or [Path("config.yaml")], given)

    # Snakemake knows its executor, its targets and the user's rules only after the Snakefile.

    @functools.cached_property
    def _machine(self) -> Machine:
        snakemake = self._snakemake
        if snakemake.on_cluster and snakemake.runs_jobs:
            self._outline.save(self._outline_file)
            self._patches.enter_context(snakemake.patched_executor())
            snakemake.limit_by_default("in_group", _SIDE_BY_SIDE)
        return Machine(min(snakemake.cores, machine.cores()), snakemake.on_cluster)

    @functools.cached_property
    def _targets(self) -> Targets:
        return Targets(self._config, self._machine, self._host.makes)

    @functools.cached_property
    def _plan(self) -> Plan:
        self._snakemake.after_each_graph(self._check_graph)
        return Plan(self._config, self._machine, self._is_forced, self._host.makes)

    def _is_forced(self, output: Output) -> bool:
        file = self.paths.declared(output.file)
        return file in self._forced or self._snakemake.is_forced(file)

    @functools.cached_property
    def _unchanged(self) -> UnchangedSplits:
        splits = UnchangedSplits()
        self._snakemake.skip_jobs_after(splits.is_unchanged)
        return splits

    def _check_graph(self, graph: Graph) -> None:
        """Where a job cannot be planned, Snakemake would make do with its old output."""
        wanted = graph.wanted.union(*(self._stands_for.get(path, ()) for path in graph.wanted))
        missed = set() if self._snakemake.leaves_jobs_out else wanted - graph.made
        paths: dict[str, str] = {}
        for planned_job in self._contents:
            output, file = planned_job.output, self.paths.declared(planned_job.output.file)
            if file in graph.made and not planned_job.refusal:
                paths |= dict.fromkeys(output.sources(), output.dataset)
            elif planned_job.reason and file in missed:
                absent = [each for each in planned_job.sources if not os.path.exists(each)]
                cause = (
                    f"no rule can make {abridge(absent)}" if absent else "its rules form a circle"
                )
                self._stop(
                    f"{output.name} is stale ({planned_job.reason}), and cannot be built: {cause}. "
                    "Check the dataset's paths, and the inputs of the rules that write them."
                )
        try:
            self._host.check_waits(graph.written_by_user_rules, paths)
        except KilnError as error:
            self._stop(str(error))

    # Targets

    def names(self) -> list[str]:
        """Of the target rules that each dataset brings."""
        return self._names.names() if self._plans else []

    def other_targets(self) -> str:
        return self.paths.others(self._names.with_unknown_splits() if self._plans else [])

    def ready(self, target: str) -> Callable[[Any], list[str]]:
        """The files of any target, as the input of a rule."""
        if self._plans and not self._names.is_name(target) and not self._names.outputs(target):
            self._stop(self._names.unknown(target))
        return lambda _: self._files_of(lambda: self._targets.outputs(target)) or self._nothing

    def each_dataset(self, target: str) -> list[Callable[[Any], list[str]]]:
        """The input of `all` or `all_figures`. A dataset at its checkpoint holds back no other."""
        names = [*self._names.regular, ""] if self._plans else []
        return [self._share(target, name) for name in names]

    def _share(self, target: str, name: str) -> Callable[[Any], list[str]]:
        def files(_: Any) -> list[str]:
            lean = self._is_large and self._snakemake.has_executor
            found = self._files_of(lambda: self._targets.share(target, name), lean)
            return found if found or name else self._nothing

        return files

    def not_a_target(self, _: Any) -> NoReturn:
        """The input of `_job`, which each rule that inherits from it replaces."""
        self._stop("_job is no target: it only holds what the other rules share.")

    def path_target(self, wildcards: Any) -> list[str]:
        path = wildcards.path
        if not self._plans:
            return []
        files = self._files_of(lambda: self._targets.outputs(path))
        self._stands_for[path] = files
        if files and not os.path.lexists(path):
            self._not_there.append(Path(path))
        return files or [_NOT_OURS]

    def check_path(self, wildcards: Any, input: Any) -> str:
        """Snakemake asks this as the job starts. It would create an empty file that is absent."""
        path = wildcards.path
        starts = self._plans and self._snakemake.runs_jobs
        if starts and self._targets.is_in_a_split(path) and not os.path.exists(path):
            self._stop(f"There is no target {path}: its split is built, and has no such file.")
        return str(path)

    def _files_of(
        self, outputs: Callable[[], list[Output]], only_if_stale: bool = False
    ) -> list[str]:
        if not self._plans:
            return []
        found = self._once_prepared(outputs)
        files = [self.paths.declared(output.file) for output in found]
        if self._snakemake.forces_targets and not self._snakemake.is_module:
            self._forced.update(files)
        self._asked_for |= {output.dataset for output in found}
        planned_jobs = self._plan.add(found)
        return files if not only_if_stale or any(each.may_run for each in planned_jobs) else []

    def _once_prepared(self, outputs: Callable[[], list[Output]]) -> list[Output]:
        """The outputs, once the sources that show no splits before that are prepared."""
        while waiting := [each for each in outputs() if isinstance(each, AwaitSplits)]:
            self._plan.add(waiting)
            self._snakemake.await_checkpoint(waiting[0].dataset)
            self._targets.look_again(waiting[0].dataset)
        return outputs()

    def _wrong_targets(self) -> str:
        others = [each for each in self._snakemake.targets if not self._snakemake.is_rule(each)]
        wrong = [target for target in others if not self._targets.outputs(target)]
        return "\n".join(map(self._targets.unknown, wrong))

    # Jobs

    def _command(self, rule: str, content: Json) -> list[str]:
        if "run" not in content:
            return self._launcher.command(rule, None)
        is_local = self._plans and self._snakemake.runs_jobs and not self._machine.cluster
        warm = is_local and content["threads"] == 1 and not content["foreign_code"]
        words = self._launcher.command(rule, self._run.folder if warm else None)
        if is_local and content["foreign_code"]:  # a cluster ends a job's processes by itself
            words.append("--own-session")
        return [*words, "--in-build"] if content["in_build"] else words

    def _job_file(self, rule: str, wildcards: Mapping[str, str]) -> Json:
        """The content of a job's file. Planning writes it when Snakemake first asks."""
        if not self._plans:
            path = self._files.path(rule, wildcards)
            return self._files.read(path) or {"inputs": {"job": [path]}}
        planned_job = self._plan.find(rule, wildcards)
        if planned_job is None:
            candidates = self._once_prepared(lambda: self._targets.candidates(rule, wildcards))
            meant = [
                each for each in candidates if (each.rule, each.wildcards) == (rule, wildcards)
            ]
            refusals = [each for each in candidates if isinstance(each, RefuseDataset)]
            if not meant:
                files = [each.output.file for each in self._plan.add(refusals)]
                return {
                    "inputs": {"job": [self._files.changed(rule)], "refusal": files or [_NOT_OURS]}
                }
            (planned_job,) = self._plan.add(meant)
        if planned_job not in self._contents:
            self._contents[planned_job] = self._write_job_file(planned_job)
        return self._contents[planned_job]

    def _write_job_file(self, planned_job: PlannedJob) -> Json:
        output = planned_job.output
        path = self._files.path(output.rule, output.wildcards)
        file = self.paths.declared(output.file)
        is_refusal = isinstance(output, RefuseDataset)
        if planned_job.may_run and self._snakemake.runs_jobs and not is_refusal:
            try:
                self._run.begin()
            except KilnError as error:
                self._plan.refuse(planned_job, "", str(error))
        if planned_job.refusal:
            inputs = {
                "job": [self._files.changed(output.rule)],
                "refusal": [planned_job.refusal.output.file],
            }
            return {"inputs": inputs, "title": planned_job.title}
        named = {
            name: [self.paths.declared(other.output.file) for other in others]
            for name, others in planned_job.inputs.items()
        }
        named |= {"job": [path], "source": list(planned_job.sources)}
        if not planned_job.reason:
            self._forget_old_inputs(path, file, named)
        if not planned_job.may_run:
            self._mark_fresh(path, output)
            return {
                "inputs": {name: [*map(self._snakemake.ancient, named[name])] for name in named}
            }
        content = self._plan.job_file(planned_job, output.rule in self.jobs.grouped_rules) | {
            "inputs": named
        }
        if self._snakemake.runs_jobs:
            content |= self._for_this_run(planned_job, file, content)
            self._files.write(path, content)
        elif not planned_job.reason:
            self._files.is_fresh(path)
        if not planned_job.reason:
            return content | {"inputs": named | {"job": [self._snakemake.ancient(path)]}}
        trigger = path if self._snakemake.runs_jobs else self._files.changed(output.rule)
        return content | {"inputs": named | {"job": [trigger]}}

    def _for_this_run(self, planned_job: PlannedJob, file: str, content: Json) -> Json:
        """Prepare for a job that may start, and return what its job file still lacks."""
        output = planned_job.output
        if isinstance(output, BuildSplit | DescribeFold) and not output.forced:
            self._unchanged.watch(file, keeps_date=not planned_job.sources)
        if output.is_temporary:
            Path(file).unlink(missing_ok=True)
        for each in (
            output,
            *(other.output for one in planned_job.inputs.values() for other in one),
        ):
            date_in_the_past(each.file)
        if content["group"]:
            self._snakemake.submit_as_one(content["group"])
        bars = self._terminal is not None and self._terminal.has_bars
        if self._terminal:
            self._terminal.run_folder = self._run.folder.absolute()
        waits = self._snakemake.waits_for_jobs
        in_build = waits and not isinstance(output, RefuseDataset)  # for which no run begins
        known = {"run": str(self._run.folder), "bars": bars, "in_build": in_build}
        return known if file == output.destination else known | {"path": output.destination}

    def _mark_fresh(self, path: str, output: Output) -> None:
        """Snakemake may still start the job, as after a kill. It must not find an old job file."""
        if not self._files.is_fresh(path) and self._snakemake.runs_jobs:
            with self._run.alone() as alone:
                if alone:
                    self._files.write(path, None)
        if output.destination != output.file and not os.path.exists(output.file):
            os.makedirs(os.path.dirname(output.file), exist_ok=True)
            Path(output.file).touch()

    def _forget_old_inputs(self, path: str, file: str, inputs: Json) -> None:
        """Without our profile, as in a module, Snakemake reruns a job whose inputs differ.

        A fresh split no longer needs its scan, and an upgrade may move the job file.
        """
        if self._snakemake.reruns_for_other_inputs:
            before = self._files.read(path).get("inputs", inputs) if os.path.exists(path) else {}
            if set(chain(*before.values())) != set(chain(*inputs.values())):
                self._snakemake.forget_how_it_was_made(file)

    def _finish(self, working_directory: str) -> None:
        """Tidy up and print the summary. Snakemake may have undone `--directory` by now."""
        self._patches.close()
        if not self._snakemake.runs_jobs:
            return
        with contextlib.chdir(working_directory):
            self._launcher.stop_server()
            for path in self._not_there:  # Snakemake creates a missing log
                if path.is_file() and not path.stat().st_size:
                    path.unlink()
                    remove_empty(path.parent, Path())
            outcomes = self._run.outcomes()
            for job in (job for job in outcomes if "usage" in job):
                benchmarks.correct(self.paths.benchmark_beside(job["rule_log"]), job["usage"])
            interrupted = self._terminal is not None and self._terminal.interrupted
            if not interrupted:
                planned = self._asked_for | {
                    planned_job.output.dataset for planned_job in self._contents
                }
                self._run.tidy(planned - {job["dataset"] for job in outcomes if job["error"]})
        lines = [summary([job for job in outcomes if job["ended"] or not interrupted])]
        if interrupted:
            lines.append("interrupted: what was built is whole, and the same command goes on.")
        elif reasons := self._snakemake.why_not_submitted():
            lines += [f"error: a job was not submitted: {why}" for why in reasons]
        elif self._terminal and not any(job["error"] for job in outcomes):
            lines += [
                f"error: a job did not start.\n  log: {log}" for log in self._terminal.failed_logs
            ]
        if not (self._config.datasets or self._config.tfds_catalog):
            lines.append("The config declares no datasets.")
        if text := "\n".join(filter(None, lines)):
            print(f"\n{text}", file=sys.stderr)
