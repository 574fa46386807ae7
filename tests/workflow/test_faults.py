"""Failures, full disks, kills and second runs never cost the last good output."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from datakiln.core.system.locks import Locks
from tests.tools.faults import Rebuild
from tests.tools.project import ROOT, tree
from tests.tools.samples import notes, write_notes

pytestmark = pytest.mark.slow


def test_kills_at_random_moments(project):
    rebuild = Rebuild(project, 3000, ["notes_train"], resources={"jobs": 2})
    trials = list(rebuild.kill_at_random(trials=3, seed=1))
    assert any(in_time for in_time, _ in trials)


@pytest.mark.parametrize("swap", ["one step", "two steps"])
def test_a_kill_before_each_change_to_the_disk(tmp_path, swap):
    command = [sys.executable, "-m", "tests.tools.every_step", tmp_path, swap]
    steps, states = map(int, subprocess.check_output(command, cwd=ROOT).split()[-2:])
    assert steps > 50
    assert states == 4  # none, one, two and all three formats new


def test_a_failed_rebuild_keeps_the_last_good_output(built):
    before, source = tree(built.results), built.root / "notes.csv"
    source.write_text(source.read_text() + "no label here\n")
    outcome = built.snakemake()
    assert not outcome.ok
    assert "line 42" in outcome.output
    assert before.items() <= tree(built.results).items()
    write_notes(source)
    assert built.snakemake().ok
    assert tree(built.results) == before


def test_a_full_disk_keeps_the_last_good_output(project):
    rebuild = Rebuild(project, 3000, ["notes_train"])
    rebuild.reset()

    def limit():  # the tar shards alone are larger
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    outcome = project.snakemake("notes_train", preexec_fn=limit)
    assert not outcome.ok
    assert "the disk is full" in outcome.output
    assert "Traceback" not in outcome.output
    assert rebuild.versions_open() == (1, 0, 1)
    assert project.snakemake("notes_train").ran("build_split") == ["notes/train as webdataset"]
    assert tree(project.results) == rebuild.undisturbed


def test_a_second_run_is_refused_while_the_first_goes_on(project):
    rebuild = Rebuild(project, 300, ["notes_train"])
    rebuild.reset()
    first = rebuild.start()
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        second = project.snakemake("notes_train")
    finally:
        os.killpg(first.pid, signal.SIGCONT)
    assert not second.ok
    assert "Another run is building in results" in second.output
    assert first.wait() == 0
    assert tree(project.results) == rebuild.undisturbed


def test_after_a_failure_only_the_missing_ranges_are_written(project):
    rows = [f"{'long ' * 30_000 if k == 29 else 'short'} {k},a" for k in range(30)]
    (project.root / "notes.csv").write_text("\n".join(["text,label", *rows]))
    options = notes(formats=["webdataset"], shard_size=10, resources={"jobs": 3})
    project.configure(datasets={"notes": options})

    def limit():  # the scanned rows fit, and the last shard does not
        resource.setrlimit(resource.RLIMIT_FSIZE, (160_000, 160_000))

    assert not project.snakemake("notes_train", preexec_fn=limit).ok
    assert not (project.results / "notes/webdataset").exists()
    assert project.snakemake("notes_train").jobs == [
        "build_split: notes/train as webdataset",
        "write_shards: notes/train as webdataset, range 3 of 3",
    ]
    assert len(project.open("notes")) == 30


def test_a_range_that_an_orphaned_job_finished_is_no_obstacle(project):
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes(shard_size=10, resources={"jobs": 2})})
    with Locks(project.results).hold("write_shards: notes/train as npz, range 2 of 2"):
        first = subprocess.Popen(project.command("notes_train"), stderr=subprocess.PIPE, text=True)
        while "waiting for another job" not in first.stderr.readline():
            assert first.poll() is None
        first.kill()
    first.communicate()  # until its jobs have ended too
    outcome = project.snakemake("notes_train")
    assert outcome.ok, outcome.output
    assert len(project.open("notes")) == 40
