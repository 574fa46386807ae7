"""A working directory, and two ways to build in it: real Snakemake, or the same jobs in process."""

import contextlib
import dataclasses
import hashlib
import inspect
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

import datakiln
from datakiln.config import load_config
from datakiln.config.names import RULES
from datakiln.core.errors import KilnError
from datakiln.pipeline.job import CACHE
from datakiln.workflow import script
from datakiln.workflow.plan import Plan
from datakiln.workflow.prerequisites import AwaitSplits
from datakiln.workflow.run import RUNS, Run, summary
from datakiln.workflow.sizes import Machine
from datakiln.workflow.targets import Targets

ROOT = Path(__file__).resolve().parents[2]
STARTED = re.compile(f"^(?:{'|'.join(RULES)}): .*", re.MULTILINE)


def need(present, what):
    """Skip a test for a missing tool, except in CI, which has to have them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def tree(folder):
    """The digest of each file below a folder, and None for each folder. Caches are left out."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        if path.is_file()
        else None
        for path in Path(folder).rglob("*")
        if CACHE not in path.relative_to(folder).parts
    }


@dataclasses.dataclass
class Outcome:
    ok: bool
    output: str
    jobs: list[str]
    """Each task that ran, as `rule: name`."""

    def ran(self, rule):
        return sorted(name.split(": ", 1)[1] for name in self.jobs if name.startswith(f"{rule}: "))


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.results = self.root / "results"

    def configure(self, **config):
        (self.root / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return self

    def open(self, name, split=None, **options):
        return datakiln.open(self.results / name, split, **options)

    def command(self, *arguments):
        snakefile = ROOT / "Snakefile"
        return [sys.executable, "-m", "snakemake", "-s", str(snakefile), *map(str, arguments)]

    def snakemake(self, *arguments, **options):
        """A real run of the workflow."""
        return self.run(self.command(*arguments), **options)

    def datakiln(self, *arguments, **options):
        return self.run([sys.executable, "-m", "datakiln", *map(str, arguments)], **options)

    def run(self, command, env=None, **options):
        before = self._runs()
        done = subprocess.run(
            command,
            cwd=self.root,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=900,
            **options,
        )
        # By run, since a job that outlived a killed run may write its log during this one.
        paths = [log for run in self._runs() - before for log in run.glob("*/*.log")]
        logs = [path.read_text(errors="replace") for path in paths]
        jobs = sorted(task for log in logs for task in STARTED.findall(log))
        assert jobs == [] or not re.search("^Nothing to be done", done.stdout, re.MULTILINE)
        return Outcome(done.returncode == 0, done.stdout, jobs)

    def _runs(self):
        return set((self.root / RUNS).glob("*"))

    def build(self, *names, cores=1):
        """Call the scripts' functions in this process, which is quick. Raises KilnError."""
        outcomes = {}

        def make(planned_job):
            if planned_job.may_run and planned_job not in outcomes:
                before = [other for each in planned_job.inputs.values() for other in each]
                made = [
                    make(other)
                    for other in ([planned_job.refusal] if planned_job.refusal else before)
                ]
                ready = all(made)
                outcomes[planned_job] = (
                    _call(plan.job_file(planned_job), planned_job.output) if ready else None
                )
            return not planned_job.may_run or bool(
                outcomes[planned_job] and not outcomes[planned_job]["error"]
            )

        with contextlib.chdir(self.root):
            config = load_config()
            targets, plan = Targets(config, Machine(cores)), Plan(config, Machine(cores))
            for name in names or ["all"]:
                for planned_job in plan.add(
                    w for w in targets.outputs(name) if isinstance(w, AwaitSplits)
                ):
                    if make(planned_job):
                        targets.look_again(planned_job.output.dataset)
                if not targets.outputs(name) and not targets.is_name(name):
                    raise KilnError(targets.unknown(name))
                for planned_job in plan.add(targets.outputs(name)):
                    make(planned_job)
            done = [outcome | {"log": "none"} for outcome in outcomes.values() if outcome]
            if any(outcome["error"] for outcome in done):
                raise KilnError(summary([outcome for outcome in done if outcome["error"]]))
            Run(config.folders.output).tidy(config.datasets)
        return Outcome(True, summary(done), sorted(f"{o['rule']}: {o['name']}" for o in done))


def _call(recipe, output):
    if isinstance(output, AwaitSplits):
        return {**recipe, "notes": [], "changes": [], "warnings": [], "error": None}
    function = _function(output.rule)
    writes = "path" in inspect.signature(function).parameters and "path" not in recipe["arguments"]
    recipe = json.loads(json.dumps(recipe))
    outcome = script.run(function, recipe, writes and output.destination, recipe["threads"])
    if not (writes or outcome["error"] or output.is_temporary):
        Path(output.file).touch()
    return outcome


def _function(rule):
    with mock.patch.object(script, "main") as main:
        runpy.run_path(str(ROOT / "scripts" / f"{rule}.py"), run_name="__main__")
    return main.call_args.args[0]
