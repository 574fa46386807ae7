"""The user's code runs as in a script of its own, and no process outlives its build."""

import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.tools.samples import notes, write_notes

pytestmark = pytest.mark.slow

SCRIPT = """
import argparse, atexit, multiprocessing, os, pickle, signal, time
from concurrent.futures import ProcessPoolExecutor
import numpy as np

argparse.ArgumentParser().parse_args()
LOG = open("seen.log", "a")

class Cache(dict):
    pass

def records(split):
    return [{"number": number} for number in range(4)]

def square(number):
    return number * number

def noisy(record):
    print(record["number"], file=LOG)
    atexit.register(lambda: pickle.dump(Cache(), open(f"{os.getpid()}.cache", "wb")))
    return {"noise": np.random.random()}

def spawned(split):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    return [{"number": each} for each in pool.map(square, range(4))]

def waits(split):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with open("pids.part", "w") as file:
        print(os.getpid(), pool.submit(os.getpid).result(), file=file)
    os.rename("pids.part", "pids")
    time.sleep(600)
"""


def python(function, **options):
    return {"source": "python", "function": f"prep.py:{function}", **options}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_buffers_exit_handlers_pools_and_random_numbers_are_a_script_s(project):
    (project.root / "prep.py").write_text(SCRIPT)
    write_notes(project.root / "notes.csv")
    noisy = python("records", steps=[{"map": "prep.py:noisy"}])
    project.configure(datasets={"a": noisy, "b": noisy, "c": python("spawned"), "d": notes()})
    outcome = project.snakemake(*(f"{name}_train" for name in "abcd"), "-c1", "--verbose", "-p")
    assert outcome.ok, outcome.output
    assert len({float(record["noise"]) for name in "ab" for record in project.open(name)}) == 8
    assert sorted((project.root / "seen.log").read_text().split()) == sorted("0123" * 2)
    assert [file.stat().st_size > 0 for file in project.root.glob("*.cache")] == [True, True]
    assert [record["number"] for record in project.open("c")] == [0, 1, 4, 9]
    warm = {line for line in outcome.output.splitlines() if "warm.py" in line}
    assert warm and all("/d-" in line for line in warm)
    logs = project.root.glob(".snakemake/datakiln/logs/**/*.log")
    assert not any("Traceback" in log.read_text() for log in logs)


@pytest.mark.parametrize("end", ["kill the job", "kill the build", "kill its group", "Ctrl-C"])
def test_a_job_and_its_workers_end_together_with_the_build(project, end):
    (project.root / "prep.py").write_text(SCRIPT)
    project.configure(datasets={"data": python("waits")})
    build = subprocess.Popen(
        project.command("data_train"),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until((project.root / "pids").exists)
        job, worker = map(int, (project.root / "pids").read_text().split())
        if end in ("kill the job", "kill the build"):
            os.kill(job if end == "kill the job" else build.pid, signal.SIGKILL)
        else:
            os.killpg(build.pid, signal.SIGINT if end == "Ctrl-C" else signal.SIGKILL)
        assert build.wait(120) != 0
        wait_until(lambda: has_ended(job) and has_ended(worker))
    finally:
        build.kill()
    assert not (project.results / "data/npz").exists()
