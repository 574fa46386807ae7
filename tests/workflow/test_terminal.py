"""What a run prints."""

import os
import pty
import re
import signal
import subprocess
import termios

import pytest

from datakiln.core.system.locks import Locks
from tests.tools.samples import notes, write_notes


@pytest.mark.slow
def test_a_line_for_each_job_and_the_cause_of_a_failure_once(project):
    write_notes(project.root / "notes.csv")
    wrong = notes(text="txet", holdout={"val": 0.2})
    project.configure(datasets={"notes": notes(), "wrong": wrong})
    output = project.snakemake("notes_train", "wrong").output
    assert re.search(r"^\[\d/\d\] build_split: notes/train as npz \(missing\)$", output, re.M)
    assert output.count("txet") == 1 and len(output.splitlines()) <= 11, output
    assert "RuleException" not in output and "--job" not in output
    assert "RuleException" in project.snakemake("wrong", "--verbose").output


@pytest.mark.slow
def test_ctrl_c_says_interrupted(built):
    write_notes(built.root / "notes.csv", word="new")
    # A shell has its background jobs ignore Ctrl-C, and their children inherit that.
    with Locks(built.results).hold("build_split: notes/train as npz"):
        process = subprocess.Popen(
            built.command("notes_train"),
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while "waiting for another job" not in process.stderr.readline():
            assert process.poll() is None
        os.killpg(process.pid, signal.SIGINT)
        rest = process.communicate()[1]
    assert process.returncode != 0
    assert rest.strip().startswith("interrupted") and len(rest.strip().splitlines()) == 1, rest
    assert len(built.open("notes")) == 30


@pytest.mark.slow
def test_a_terminal_gets_a_bar(project):
    write_notes(project.root / "notes.csv")
    project.configure(datasets={"notes": notes()})
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(project.command("notes_train"), stderr=theirs, check=True)
    assert b"of 1 jobs |" in os.read(ours, 1 << 16)
