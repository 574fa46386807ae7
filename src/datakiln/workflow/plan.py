"""Finds the outputs whose jobs have to run, and what each job has to be told."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from datakiln.config import Config, DatasetSpec
from datakiln.config.models import Resources
from datakiln.core.errors import KilnError
from datakiln.core.schema import Json
from datakiln.formats import get_format
from datakiln.workflow import ownership, sizes
from datakiln.workflow.derived import Derived
from datakiln.workflow.output import Output
from datakiln.workflow.prerequisites import FetchInput
from datakiln.workflow.upkeep import RefuseDataset

FORCED = "forced"


@dataclasses.dataclass(eq=False)
class PlannedJob:
    """One output, and whether and why its job runs."""

    output: Output
    reason: str | None = None
    """Why its job has to run."""
    may_run: bool = False
    """Whether it is stale, or is made from something that a job may write during this run."""
    inputs: Mapping[str, Sequence["PlannedJob"]] = dataclasses.field(default_factory=dict)
    sources: Sequence[str] = ()
    """Those of the user's paths that a rule makes."""
    refusal: "PlannedJob | None" = None
    """The job that fails in its place."""

    @property
    def title(self) -> str:
        if isinstance(self.output, RefuseDataset):
            return self.output.name
        return f"{self.output.name} ({self.reason or 'its input changes'})"


class Plan:
    def __init__(
        self,
        config: Config,
        machine: sizes.Machine,
        is_forced: Callable[[Output], bool] = lambda _: False,
        made_by_rules: Callable[[str], list[str]] = lambda _: [],
    ) -> None:
        self._config, self._machine = config, machine
        self._is_forced, self._made = is_forced, made_by_rules
        self._planned_jobs: dict[tuple[str, ...], PlannedJob] = {}
        self._new: list[PlannedJob] = []
        self._grouped_seconds: collections.Counter[str] = collections.Counter()

    def find(self, rule: str, wildcards: Mapping[str, str]) -> PlannedJob | None:
        return self._planned_jobs.get(_key(rule, wildcards))

    def add(self, outputs: Iterable[Output]) -> list[PlannedJob]:
        """Plan these outputs, and all that they are made from."""
        planned_jobs = [self._plan_once(output) for output in outputs]
        by_dataset = collections.defaultdict(list)
        for planned_job in self._new:
            if planned_job.may_run and not isinstance(
                planned_job.output, RefuseDataset | FetchInput
            ):
                by_dataset[planned_job.output.dataset].append(planned_job)
        self._new = []
        for name, running in by_dataset.items():
            outputs = [planned_job.output for planned_job in running if not planned_job.refusal]
            folder, given = self._config.folders.output / name, self._user_resources(name)
            if not (name and outputs):
                continue
            if why := sizes.why_too_large(outputs, folder, given, self._machine):
                for planned_job in running:
                    self.refuse(planned_job, name, why)
        return planned_jobs

    def refuse(self, planned_job: PlannedJob, dataset: str, reason: str) -> None:
        planned_job.reason, planned_job.may_run, planned_job.inputs = reason, True, {}
        planned_job.refusal = self._plan_once(RefuseDataset(dataset, reason))

    def _plan_once(self, output: Output) -> PlannedJob:
        key = _key(output.rule, output.wildcards)
        if key not in self._planned_jobs:
            planned_job = self._planned_jobs[key] = PlannedJob(output)
            self._new.append(planned_job)
            try:
                self._examine(planned_job)
            except KilnError as error:
                self.refuse(planned_job, output.dataset, str(error))
            except OSError as error:
                cause = f"{error.filename}: {error.strerror}. Fix that, and run this again."
                self.refuse(planned_job, output.dataset, cause)
        return self._planned_jobs[key]

    def _examine(self, planned_job: PlannedJob) -> None:
        output = planned_job.output
        inputs = {name: [*map(self._plan_once, each)] for name, each in output.inputs().items()}
        output.forced = self._is_forced(output)
        planned_job.sources = [made for path in output.sources() for made in self._made(path)]
        planned_job.reason = output.why_stale() or (FORCED if output.forced else None)
        if output.is_temporary and planned_job.sources and not output.forced:
            planned_job.reason = (
                None  # it runs if the user's rule does, or if a stale split needs it
            )
        upstream = any(other.may_run for each in inputs.values() for other in each)
        planned_job.may_run = bool(planned_job.reason or planned_job.sources or upstream)
        if planned_job.may_run:
            inputs |= {n: [*map(self._plan_once, each)] for n, each in output.preparation().items()}
            self._check_ownership(output)
            planned = (self.find(each.rule, each.wildcards) for each in output.reuses_work_of())
            running = [each for each in planned if each and each.reason and not each.refusal]
            inputs["first_format"] = running if planned_job.reason else []
            before = [other for each in inputs.values() for other in each]
            refusals = [other.refusal for other in before if other.refusal]
            if refusals:
                planned_job.reason, planned_job.refusal = refusals[0].reason, refusals[0]
                return
            output.cost()  # an input that cannot even be measured is refused here
        planned_job.inputs = inputs

    def _ownership_record(self, output: Output) -> Path | None:
        folder = self._config.folders.output / output.dataset
        return ownership.record_of(output.file, folder) if output.replaces_a_file else None

    def _check_ownership(self, output: Output) -> None:
        if output.dataset and not isinstance(output, RefuseDataset):
            ownership.check_project(self._config.folders.output / output.dataset)
        record = self._ownership_record(output)
        unrecorded = record and os.path.exists(output.file) and not record.exists()
        if unrecorded and not output.has_our_mark():
            raise KilnError(
                f"{output.file} is in the way, and no build wrote it. Move or delete it."
            )

    def _user_resources(self, dataset: str) -> Resources:
        return self._config.datasets[dataset].resources if dataset else Resources()

    def job_file(self, planned_job: PlannedJob, may_group: bool = False) -> Json:
        """All that a job's process, and Snakemake on a cluster's node, need to know.

        Ask once for each job, since it fills the groups.
        """
        output, folders = planned_job.output, self._config.folders
        given, record = self._user_resources(output.dataset), self._ownership_record(output)
        spec = self._config.datasets.get(output.dataset)
        may_group = may_group and not planned_job.inputs.get("first_format")
        group = self._group(output) if may_group else None
        return {
            "rule": output.rule,
            "name": output.name,
            "title": planned_job.title,
            "dataset": output.dataset,
            "config": spec.raw if spec else None,
            "variant": output.variant,
            "upstream": spec.source.upstream if spec else [],
            "exams": spec.decontaminate.upstream if spec and spec.decontaminate else [],
            "record": str(record) if record else None,
            "claims": not output.is_temporary,
            "folders": [str(folders.output), str(folders.downloads), folders.figures],
            "force": output.forced,
            "arguments": output.arguments(),
            **({"made_with": output.options} if isinstance(output, Derived) else {}),
            "environment": output.environment,
            "group": group,
            "foreign_code": spec is not None and _runs_foreign_code(spec, output),
            **sizes.resources(output, given, self._machine, grouped=bool(group)),
        }

    def _group(self, output: Output) -> str | None:
        """On a cluster, small jobs of one rule and one dataset share a submission."""
        cost, chosen = output.cost(), self._user_resources(output.dataset).model_fields_set
        if not self._machine.cluster or chosen or self._machine.is_worth_a_job(cost):
            return None
        name = f"{output.rule}-{output.dataset}"
        self._grouped_seconds[name] += round(cost.seconds + 1)
        return f"{name}-{self._grouped_seconds[name] // sizes.SUBMISSION_SECONDS}"


def _runs_foreign_code(spec: DatasetSpec, output: Output) -> bool:
    """Every job of a dataset imports its plugins, but only some call the user's functions."""
    spec = spec.with_variant(output.variant)
    parts = [*spec.components.values(), *map(get_format, spec.formats)]
    if not all(type(each).__module__.startswith("datakiln.") for each in parts):
        return True
    return output.sized_by_user and any(c.runs_foreign_code for c in spec.components.values())


def _key(rule: str, wildcards: Mapping[str, str]) -> tuple[str, ...]:
    return rule, *(wildcards[name] for name in sorted(wildcards))
