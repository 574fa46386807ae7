"""Builds on a real two-node SLURM, which tests/tools/local-slurm starts."""

import re
import signal
import subprocess
import sys
import time

import pytest

from datakiln.config import load_config
from datakiln.core.system.locks import Locks
from datakiln.workflow.plan import Plan
from datakiln.workflow.sizes import Machine
from datakiln.workflow.targets import Targets
from tests.tools.project import ROOT, Project, need, tree
from tests.tools.samples import notes, write_notes

ON_CLUSTER = [str(ROOT / "tests/tools/local-slurm"), "run"]
PROFILE = ["--profile", "slurm", "--seconds-between-status-checks", "1"]
PROFILE += ["--slurm-init-seconds-before-status-checks", "1"]
BUILD = [*ON_CLUSTER, sys.executable, "-m", "datakiln", "build"]


@pytest.fixture
def cluster():
    up = subprocess.run([*ON_CLUSTER, "sinfo"], capture_output=True).returncode == 0
    need(up, "no test cluster is running: tests/tools/local-slurm start")


def jobs_of(project, columns="%i|%T|%N"):
    """The id, state and node of each job that was submitted from this project."""
    listing = [*ON_CLUSTER, "squeue", "--noheader", "--states=all", f"--format=%Z|{columns}"]
    rows = [line.split("|") for line in subprocess.check_output(listing, text=True).splitlines()]
    return [row[1:] for row in rows if row[0] == str(project.root)]


def wait_until(condition):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def twins(project, tmp_path, **datasets):
    """The project, and what a local build of its dataset `notes` gives."""
    local = Project(tmp_path / "local")
    for each in (project, local):
        write_notes(each.root / "notes.csv", 90)
        each.configure(datasets=datasets)
    local.build("notes_train")
    return tree(local.results)


@pytest.mark.slow
def test_both_nodes_give_a_local_build_s_bytes_while_a_failing_dataset_says_why(
    cluster, project, tmp_path
):
    resources = {"jobs": 2, "threads": 2}  # each job fills a node
    good = notes(shard_size=10, formats=["webdataset"], resources=resources)
    expected = twins(project, tmp_path, notes=good, wrong=notes(text="txet"))
    command = [*BUILD, "notes_train", "wrong_train", *PROFILE, "--retries", "0"]
    outcome = project.run(command, env={"SBATCH_PARTITION": "main"})
    assert not outcome.ok
    assert re.search(r"^error: wrong: .*txet", outcome.output, re.MULTILINE), outcome.output
    found = tree(project.results)
    assert {name: found[name] for name in found if not name.startswith("wrong")} == expected
    assert {node for _, _, node in jobs_of(project)} == {"n1", "n2"}


@pytest.mark.slow
def test_one_dataset_is_scanned_and_signed_on_both_nodes(cluster, project, tmp_path):
    options = notes(path="data", audit=True, holdout={"val": 0.2}, shards=2)
    local = Project(tmp_path / "local")
    # With that memory, each job fills a node.
    for each, resources in ((local, {}), (project, {"jobs": 2, "mem_mb": 3000})):
        (each.root / "data").mkdir()
        for number in range(4):
            write_notes(each.root / f"data/{number}.csv", 20, f"file {number} note")
        each.configure(datasets={"notes": options | {"resources": resources}})
    local.build(target := "results/notes/audit.json")
    outcome = project.run([*BUILD, target, *PROFILE])
    assert outcome.ok, outcome.output
    assert tree(project.results) == tree(local.results)
    for rule in ("scan_part", "sign_shards"):
        assert {node for _, node, comment in jobs_of(project, "%i|%N|%k") if rule in comment} == {
            "n1",
            "n2",
        }


@pytest.mark.slow
def test_a_cancelled_job_is_retried_and_a_killed_snakemake_s_job_ends(cluster, project, tmp_path):
    expected = twins(project, tmp_path, notes=notes(shard_size=10, resources={"mem_mb": 700}))

    def waiting():
        logs = project.root.glob(".snakemake/datakiln/runs/*/*/*.log")
        return sum("waiting for another job" in log.read_text() for log in logs)

    def start():
        return subprocess.Popen([*BUILD, "notes_train", *PROFILE], cwd=project.root)

    # Each job stops midway at this lock, for as long as the test likes.
    with Locks(project.results).hold("build_split: notes/train as npz"):
        first = start()
        wait_until(waiting)
        first.send_signal(signal.SIGKILL)
        first.wait()
        ((orphan, _, _),) = jobs_of(project)
        wait_until(lambda: jobs_of(project)[0][1] == "FAILED")
        second = start()
        wait_until(lambda: waiting() == 2)
        (cancelled,) = (job for job, _, _ in jobs_of(project) if job != orphan)
        (project.root / "config.yaml").write_text("half: [edited")  # which no node may read
        subprocess.run([*ON_CLUSTER, "scancel", cancelled], check=True)
        wait_until(lambda: len(jobs_of(project)) == 3)
        retry = max(int(job) for job, _, _ in jobs_of(project))
        shown = subprocess.check_output([*ON_CLUSTER, "scontrol", "show", "job", str(retry)])
        assert b"MinMemoryNode=1400M" in shown
    assert second.wait(timeout=600) == 0
    assert tree(project.results) == expected


@pytest.mark.slow
def test_small_splits_are_one_submission(cluster, project):
    algorithms = ["bfs", "dfs", "minimum", "quicksort"]
    splits = {"train": {"samples": 4, "length": 4, "seed": 1}}
    project.configure(
        datasets={"clrs": {"source": "clrs", "algorithms": algorithms, "splits": splits}}
    )
    outcome = project.run([*BUILD, "clrs_train", *PROFILE])
    assert outcome.ok, outcome.output
    assert len(outcome.ran("build_split")) == 4
    assert len(jobs_of(project)) == 1


def test_the_shipped_clrs_train_is_a_few_groups(project):
    config, machine = load_config([ROOT / "config.yaml"]), Machine(cluster=True)
    plan = Plan(config, machine)
    planned_jobs = plan.add(Targets(config, machine).outputs("clrs_train"))
    groups = [plan.job_file(planned_job, may_group=True)["group"] for planned_job in planned_jobs]
    assert len(groups) == 60 and None not in groups and len(set(groups)) <= 5
    assert not any(planned_job.inputs.get("scan") for planned_job in planned_jobs)
