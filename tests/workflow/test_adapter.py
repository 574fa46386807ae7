"""Each thing that datakiln assumes of Snakemake has a case here, which fails by its name."""

import ast
import importlib
import inspect
import json
import operator
import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from datakiln.workflow import terminal
from tests.tools.project import ROOT

ADAPTER = ROOT / "src/datakiln/workflow/adapter.py"
USED = re.compile(r"(?:self\._)?((?:workflow|dag|job|rule|pattern)(?:\.\w+)+)")
NAMES = sorted(
    {
        found[1]
        for node in ast.walk(ast.parse(ADAPTER.read_text()))
        if isinstance(node, ast.Attribute) and (found := USED.fullmatch(ast.unparse(node)))
    }
    | {"reason.updated_input_run", "resource.value"}
)
HOOKS = ["the graph is postprocessed", "a job is finished", "the end is reached", "a file's record"]
SNAKEFILE = """
import json, operator, types
from datakiln.workflow.adapter import Snakemake

adapter, found = Snakemake(workflow, checkpoints), {}

def look_up(graph):
    found["the graph is postprocessed"] = graph.made == {"a.txt"}
    (job,) = workflow.dag.jobs
    objects = types.SimpleNamespace(
        workflow=workflow, dag=workflow.dag, job=job, rule=job.rule, pattern=job.rule.output[0],
        reason=workflow.dag.reason(job), resource=workflow.global_resources.get("in_group"),
    )
    for name in NAMES:
        try:
            operator.attrgetter(name)(objects)
            found[name] = True
        except AttributeError:
            pass

def finished(file):
    found["a job is finished"] = file == "a.txt"
    adapter.forget_how_it_was_made(file)
    found["a file's record"] = not workflow.persistence.has_metadata(*workflow.dag.jobs)

def hook(wildcards):
    adapter.after_each_graph(look_up)
    adapter.skip_jobs_after(finished)
    return []

adapter.at_end(lambda: print(json.dumps(found | {"the end is reached": True})))

rule a:
    input: hook
    output: "a.txt"
    shell: "touch {output}"
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """What a real run of Snakemake has."""
    folder = tmp_path_factory.mktemp("adapter")
    (folder / "Snakefile").write_text(f"NAMES = {NAMES!r}\n{SNAKEFILE}")
    command = [sys.executable, "-m", "snakemake", "--cores", "1"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "{}")


@pytest.mark.parametrize("name", [*NAMES, *HOOKS])
def test_snakemake_has(found, name):
    assert found.get(name)


@pytest.mark.parametrize(
    "text",
    [terminal.INTERRUPTED, terminal.NOTHING_TO_DO, terminal.NEW_OUTPUT, *terminal.REPEATS],
)
def test_snakemake_says(text):
    package = Path(metadata.distribution("snakemake").locate_file("snakemake"))
    assert any(text in path.read_text() for path in package.rglob("*.py"))


@pytest.mark.parametrize(
    ("module", "name", "parameters"),
    [
        (
            "snakemake_interface_executor_plugins.executors.base",
            "AbstractExecutor.report_job_error",
            "self job_info msg",
        ),
        (
            "snakemake_interface_executor_plugins.executors.base",
            "SubmittedJobInfo",
            "job external_jobid",
        ),
        pytest.param(
            "snakemake_executor_plugin_slurm", "query_job_status", "command", marks=pytest.mark.slow
        ),
        ("snakemake.cli", "get_profile_dir", "profile"),
        ("snakemake.profiles", "ProfileConfigFileParser.parse", "self stream"),
    ],
)
def test_the_executors_and_profiles_have(module, name, parameters):
    if "slurm" in module:
        pytest.importorskip(module)
    function = operator.attrgetter(name)(importlib.import_module(module))
    assert " ".join(inspect.signature(function).parameters).startswith(parameters)


def test_no_other_module_uses_snakemake_s_objects():
    others = [path for path in (ROOT / "src").rglob("*.py") if path != ADAPTER]
    assert not [path for path in others if "._workflow" in path.read_text()]


def test_the_version_is_capped_at_the_one_that_is_tested():
    major, minor = map(int, metadata.version("snakemake").split(".")[:2])
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert any(re.fullmatch(rf"snakemake>=.*,<{major}\.{minor + 1}", each) for each in needs)
