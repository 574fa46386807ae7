"""Whose profile wins, and what a run makes of a cluster's answers. The clusters are stand-ins."""

import os
import re
import subprocess
import sys

import pytest

from datakiln.workflow.profiles import with_profiles
from tests.tools.project import ROOT, Project, tree
from tests.tools.samples import notes, write_notes

QUICKLY = ["--retries", "0", "--seconds-between-status-checks", "1"]
ON_SLURM = [*QUICKLY, "--slurm-init-seconds-before-status-checks", "1"]
PARSE = """
import sys
from snakemake.cli import parse_args
found = parse_args(sys.argv[1:])[1]
print(found.keep_going, found.scheduler, found.latency_wait, found.cores is None)
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def command(project, monkeypatch):
    """Puts a script on the PATH, which logs its arguments."""
    monkeypatch.setenv("PATH", f"{project.root}/bin:{os.environ['PATH']}")

    def command(name, body=""):
        write(project.root / "bin" / name, f'#!/bin/sh\necho "$@" >> "$0.log"\n{body}\n')
        (project.root / "bin" / name).chmod(0o755)

    return command


@pytest.fixture
def slurm(project, command):
    for name in ("sacct", "sacctmgr", "sbatch", "scancel", "squeue", "srun", "sshare"):
        command(name)
    command("scontrol", "echo 'AccountingStorageType = accounting_storage/slurmdbd'")
    command("sinfo", "echo PARTITION; echo 'main*'")
    write(project.root / "site/config.yaml", "executor: slurm\njobs: 100\n")
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes(holdout=dict.fromkeys("abcdef", 2))})


@pytest.mark.parametrize("name", ["slurm", "default"])
@pytest.mark.parametrize("place", [".", "settings/snakemake", "profiles"])
def test_a_profile_of_the_user_s_is_found_before_ours(project, monkeypatch, name, place):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.root / "settings"))
    write(project.root / name / "notes.txt", "no profile")
    assert f"--profile={ROOT}/profiles/{name}" in with_profiles(["--profile", name])
    write(project.root / place / name / "config.yaml", "jobs: 3")
    assert with_profiles([f"--profile={name}", "all"])[1::2] == [
        f"--profile={project.root / place / name}",
        "all",
    ]


def test_a_profile_still_ends_the_list_before_it():
    for option in ("--profile", "--workflow-profile"):
        words = with_profiles(["--profile=x", "--config", "a=1", option, "slurm", "all"])
        assert words[-4:-2] == ["--config", "a=1"] and words[-1] == "all"
        assert words[-2].startswith("--")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["snakemake", "datakiln", "the project's"])
def test_our_defaults_fill_only_what_their_profile_leaves_open(project, how):
    folder = "profiles/default" if how == "the project's" else "theirs"
    write(project.root / folder / "config.yaml", "keep-going: false\nlatency-wait: 7\n")
    words = ["--profile", "theirs"] if folder == "theirs" else []
    words = words if how == "snakemake" else with_profiles(words)
    outcome = project.run([sys.executable, "-c", PARSE, "-s", str(ROOT / "Snakefile"), *words])
    assert outcome.output.splitlines()[-1] == "False greedy 7 False"


@pytest.mark.slow
def test_a_group_fits_a_node_and_its_refusal_shows_slurm_s_reason(project, command, slurm):
    command("sbatch", "echo 'sbatch: error: Invalid qos specification' >&2; exit 1")
    outcome = project.datakiln("build", "results/notes/npz", "--profile", "site", *ON_SLURM)
    assert not outcome.ok and outcome.output.count("Invalid qos specification") == 1, outcome.output
    asked = re.findall(r"--cpus-per-task[= ](\d+)", (project.root / "bin/sbatch.log").read_text())
    assert max(map(int, asked)) == 2


@pytest.mark.slow
def test_a_job_that_someone_cancels_ends_the_run(project, command, slurm):
    command("sbatch", "echo 41")
    command("sacct", "case \"$*\" in *State*) echo '41|CANCELLED by 1000';; esac")
    assert not project.datakiln("build", "notes_train", "--profile", "site", *ON_SLURM).ok
    assert "State" in (project.root / "bin/sacct.log").read_text()


@pytest.mark.slow
def test_cluster_generic_gives_a_local_build_s_bytes(project, command, tmp_path):
    start = 'for job; do :; done; (cd /; exec sh "$OLDPWD/$job") > /dev/null 2>&1 &'
    command("qsub", f"{start} echo $!.server")
    command("qstat", 'kill -0 "${1%.server}"')
    local = Project(tmp_path / "local")
    for each in (project, local):
        write_notes(each.root / "notes.csv")
        each.configure(datasets={"notes": notes()})
    local.build("notes_train")
    words = ["build", "notes_train", "--profile", "cluster-generic", *QUICKLY]
    outcome = project.datakiln(*words, env={"DATAKILN_CLUSTER": "pbs"})
    assert outcome.ok, outcome.output
    assert tree(project.results) == tree(local.results)
    assert re.search(r"ncpus=1:mem=\d+mb", (project.root / "bin/qsub.log").read_text())


@pytest.mark.slow
def test_a_submission_that_succeeds_on_a_retry_is_no_error(project, command):
    refuse_once = "[ -e refused ] || { touch refused; echo 'the queue is full'; exit 1; }"
    command("submit", f'{refuse_once}\nsh "$1" > /dev/null 2>&1; echo 41')
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes()})
    cluster = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "submit", "-j", "1"]
    outcome = project.datakiln("build", "notes_train", *cluster, *QUICKLY, "--retries", "1")
    assert len((project.root / "bin/submit.log").read_text().splitlines()) == 2
    assert outcome.ok and "was not submitted" not in outcome.output, outcome.output


@pytest.mark.parametrize(
    ("cluster", "answer", "asks"),
    [
        ("pbs", "41.server", "-l walltime=600 -l select=1:ncpus=2:mem=3000mb -q short"),
        ("sge", "41", "-l h_rt=600 -l mem_free=1500M -pe smp 2 -q short"),
        ("lsf", "Job <41> is submitted to queue <short>.", "-n 2 -W 10 -R span[hosts=1] rusage"),
    ],
)
def test_the_queue_script_follows_a_job_to_each_end(project, command, cluster, answer, asks):
    def queue(*words):
        script = ["sh", ROOT / "profiles/cluster-generic/queue.sh", cluster, *words]
        settings = os.environ | {"DATAKILN_SUBMIT_OPTIONS": "-q short"}
        return subprocess.check_output(script, text=True, env=settings).strip()

    def submit(body):
        write(project.root / "job.sh", body)
        return queue("submit", "2", "3000", "10", "job.sh")

    submitter = "bsub" if cluster == "lsf" else "qsub"
    command(submitter, f"echo '{answer}'")
    for body, end in [("true", "success"), ("exit 3", "failed"), (None, "failed")]:
        for name in ("qstat", "bjobs"):
            command(name, "echo PEND")
        job = submit(body or "never started")
        assert job.startswith("41") and {queue("status", job) for _ in range(8)} == {"running"}
        for name in ("qstat", "bjobs"):
            command(name, "exit 1")
        if body:
            script = (project.root / ".snakemake/datakiln/cluster" / job).read_text().strip()
            subprocess.run(["sh", script])
        else:
            assert {queue("status", job) for _ in range(6)} == {"running"}
        assert queue("status", job) == end
    assert asks in (project.root / f"bin/{submitter}.log").read_text()
