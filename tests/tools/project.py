"""A working directory, and two ways to build in it: real Snakemake, or the same jobs in process."""

import contextlib
import dataclasses
import hashlib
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
from datakiln.core.system.store import WORK, remove_tree
from datakiln.pipeline import job
from datakiln.workflow.machine import Machine
from datakiln.workflow.schedule import Schedule
from datakiln.workflow.targets import ResumePlan, Targets

ROOT = Path(__file__).resolve().parents[2]
STARTED = re.compile(f"^(?:{'|'.join(RULES)}): .*", re.MULTILINE)


def need(present, what):
    """Skip a test for a missing tool, except in CI, which has to have them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def tree(folder):
    """The digest of each file below a folder, and None for each folder."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        if path.is_file()
        else None
        for path in Path(folder).rglob("*")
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
        return set((self.root / job.STATE / "runs").glob("*"))

    def build(self, *targets, cores=1):
        """Run the plan's jobs in this process, which is quick. Raises KilnError if one fails."""
        with contextlib.chdir(self.root):
            config, machine = load_config(), Machine(cores)
            plan, schedule = Targets(config, machine), Schedule(config, machine)
            schedule.add([task for target in targets or ["all"] for task in plan.tasks(target)])
            seen, failed, jobs, notes, errors = set(), set(), [], [], []
            while ready := [j for j in schedule.jobs if j not in seen and seen.issuperset(j.after)]:
                seen.add(planned := ready[0])
                if failed.intersection(planned.after):
                    failed.add(planned)
                elif planned.rule == ResumePlan.rule:
                    schedule.add(planned.tasks[0].then())
                else:
                    order = json.loads(json.dumps(planned.order))
                    outcome = job.run(_function(planned.rule), order, order["threads"])
                    jobs += [f"{task['rule']}: {task['name']}" for task in order["tasks"]]
                    notes += outcome["notes"]
                    errors += outcome["errors"]
                    failed.update([planned] if outcome["errors"] else [])
            if errors:
                raise KilnError("\n".join(errors))
            for name in config.datasets:
                remove_tree(config.folders.output / name / WORK)
        return Outcome(True, "\n".join(notes), sorted(jobs))


def _function(rule):
    with mock.patch.object(job, "main") as main:
        runpy.run_path(str(ROOT / "scripts" / f"{rule}.py"), run_name="__main__")
    return main.call_args.args[0]
