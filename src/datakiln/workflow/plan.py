"""Finds the outputs whose jobs have to run, and gives each job its recipe."""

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
from datakiln.workflow.needs import FetchInput
from datakiln.workflow.output import Output
from datakiln.workflow.upkeep import RefuseDataset

FORCED = "forced"


@dataclasses.dataclass(eq=False)
class Verdict:
    """What this run thinks of one output."""

    output: Output
    reason: str | None = None
    """Why its job has to run."""
    may_run: bool = False
    """Whether it is stale, or is made from something that a job may write during this run."""
    inputs: Mapping[str, Sequence["Verdict"]] = dataclasses.field(default_factory=dict)
    sources: Sequence[str] = ()
    """Those of the user's paths that a rule makes."""
    refusal: "Verdict | None" = None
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
        self._verdicts: dict[tuple[str, ...], Verdict] = {}
        self._new: list[Verdict] = []
        self._grouped_seconds: collections.Counter[str] = collections.Counter()

    def find(self, rule: str, wildcards: Mapping[str, str]) -> Verdict | None:
        return self._verdicts.get(_key(rule, wildcards))

    def add(self, outputs: Iterable[Output]) -> list[Verdict]:
        """Judge these outputs, and all that they are made from."""
        verdicts = [self._judge(output) for output in outputs]
        by_dataset = collections.defaultdict(list)
        for verdict in self._new:
            if verdict.may_run and not isinstance(verdict.output, RefuseDataset | FetchInput):
                by_dataset[verdict.output.dataset].append(verdict)
        self._new = []
        for name, running in by_dataset.items():
            outputs = [verdict.output for verdict in running if not verdict.refusal]
            folder, given = self._config.folders.output / name, self._given(name)
            if not (name and outputs):
                continue
            if why := sizes.why_too_large(outputs, folder, given, self._machine):
                for verdict in running:
                    self.refuse(verdict, name, why)
        return verdicts

    def refuse(self, verdict: Verdict, dataset: str, reason: str) -> None:
        verdict.reason, verdict.may_run, verdict.inputs = reason, True, {}
        verdict.refusal = self._judge(RefuseDataset(dataset, reason))

    def _judge(self, output: Output) -> Verdict:
        key = _key(output.rule, output.wildcards)
        if key not in self._verdicts:
            verdict = self._verdicts[key] = Verdict(output)
            self._new.append(verdict)
            try:
                self._examine(verdict)
            except KilnError as error:
                self.refuse(verdict, output.dataset, str(error))
            except OSError as error:
                cause = f"{error.filename}: {error.strerror}. Fix that, and run this again."
                self.refuse(verdict, output.dataset, cause)
        return self._verdicts[key]

    def _examine(self, verdict: Verdict) -> None:
        output = verdict.output
        inputs = {name: [*map(self._judge, each)] for name, each in output.inputs().items()}
        output.forced = self._is_forced(output)
        verdict.sources = [made for path in output.sources() for made in self._made(path)]
        verdict.reason = output.why_stale() or (FORCED if output.forced else None)
        if output.is_temporary and verdict.sources and not output.forced:
            verdict.reason = None  # it runs if the user's rule does, or if a stale split needs it
        upstream = any(other.may_run for each in inputs.values() for other in each)
        verdict.may_run = bool(verdict.reason or verdict.sources or upstream)
        if verdict.may_run:
            inputs |= {n: [*map(self._judge, each)] for n, each in output.preparation().items()}
            self._check_ownership(output)
            planned = (self.find(each.rule, each.wildcards) for each in output.better_after())
            running = [each for each in planned if each and each.reason and not each.refusal]
            inputs["first_format"] = running if verdict.reason else []
            before = [other for each in inputs.values() for other in each]
            refusals = [other.refusal for other in before if other.refusal]
            if refusals:
                verdict.reason, verdict.refusal = refusals[0].reason, refusals[0]
                return
            output.cost()  # an input that cannot even be measured is refused here
        verdict.inputs = inputs

    def _record(self, output: Output) -> Path | None:
        folder = self._config.folders.output / output.dataset
        return ownership.record_of(output.file, folder) if output.replaces_a_file else None

    def _check_ownership(self, output: Output) -> None:
        if output.dataset and not isinstance(output, RefuseDataset):
            ownership.check_project(self._config.folders.output / output.dataset)
        record = self._record(output)
        unrecorded = record and os.path.exists(output.file) and not record.exists()
        if unrecorded and not output.looks_like_ours():
            raise KilnError(
                f"{output.file} is in the way, and no build wrote it. Move or delete it."
            )

    def _given(self, dataset: str) -> Resources:
        return self._config.datasets[dataset].resources if dataset else Resources()

    def recipe(self, verdict: Verdict) -> Json:
        """All that a job's process, and Snakemake on a cluster's node, need to know. Ask once."""
        output, folders = verdict.output, self._config.folders
        given, record = self._given(output.dataset), self._record(output)
        spec = self._config.datasets.get(output.dataset)
        group = None if verdict.inputs.get("first_format") else self._group(output)
        return {
            "rule": output.rule,
            "name": output.name,
            "title": verdict.title,
            "dataset": output.dataset,
            "config": spec.raw if spec else None,
            "upstream": spec.source.upstream if spec else [],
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
        cost, chosen = output.cost(), self._given(output.dataset).model_fields_set
        if not self._machine.cluster or chosen or self._machine.is_worth_a_job(cost):
            return None
        name = f"{output.rule}-{output.dataset}"
        self._grouped_seconds[name] += round(cost.seconds + 1)
        return f"{name}-{self._grouped_seconds[name] // sizes.SUBMISSION_SECONDS}"


def _runs_foreign_code(spec: DatasetSpec, output: Output) -> bool:
    """Every job of a dataset imports its plugins, but only some call the user's functions."""
    parts = [*spec.components.values(), *map(get_format, spec.formats)]
    if not all(type(each).__module__.startswith("datakiln.") for each in parts):
        return True
    return output.sized_by_user and any(c.runs_foreign_code for c in spec.components.values())


def _key(rule: str, wildcards: Mapping[str, str]) -> tuple[str, ...]:
    return rule, *(wildcards[name] for name in sorted(wildcards))
