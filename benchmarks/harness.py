"""What the benchmarks share: measuring a command, making a project, and the result type."""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from tests.tools.fashion_mnist import lay_out

ROOT = Path(__file__).resolve().parent.parent


@dataclasses.dataclass(frozen=True)
class Result:
    """One row of the table in docs/benchmarks.md."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclasses.dataclass(frozen=True)
class Usage:
    cpu: float
    """User and system seconds of the command and all its children."""
    wall: float
    peak_mb: float
    """Of the largest single process."""
    output: str
    private_mb: float
    """The same for anonymous memory, which leaves mapped files out."""


def measure(command: Sequence[object], cwd: Path | None = None, **env: str) -> Usage:
    """Run a command that must succeed."""
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder, "usage")
        started = time.perf_counter()
        # A child starts with its parent's peak memory, so a small process has to stand between.
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _MEASURE, usage, *map(str, command)],
            cwd=cwd,
            env=os.environ | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        wall = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout[-4000:]}")
        cpu, peak_kb, private_kb = map(float, usage.read_text().split())
    return Usage(cpu, wall, peak_kb / 1024, done.stdout, private_kb / 1024)


_MEASURE = """
import glob, os, sys, threading, time

def private_kb(process):
    try:
        own = open(f"/proc/{process}/status").read().partition("RssAnon:")[2].split()[:1]
        lists = glob.glob(f"/proc/{process}/task/*/children")
        children = [child for each in lists for child in open(each).read().split()]
    except OSError:
        return 0
    return max([0, *map(int, own), *map(private_kb, children)])

def watch():
    while True:
        seen.append(private_kb(command))
        time.sleep(0.05)

command, seen = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), [0]
threading.Thread(target=watch, daemon=True).start()
_, status, used = os.wait4(command, 0)
with open(sys.argv[1], "w") as file:
    print(used.ru_utime + used.ru_stime, used.ru_maxrss, max(seen), file=file)
sys.exit(status != 0)
"""


def project(folder: Path, config: dict[str, Any]) -> Path:
    """Make `folder` a working directory with this config."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return folder


def snakemake(folder: Path, *arguments: object, cores: int = 2) -> Usage:
    """Measure a whole run of the workflow."""
    command = [sys.executable, "-m", "snakemake", *arguments, "-s", ROOT / "Snakefile"]
    return measure([*command, "--cores", cores], folder)


def fashion_mnist(scratch: Path) -> Path:
    """A folder that holds the real Fashion-MNIST, under `torchvision` and `archives`."""
    return lay_out(scratch / "fashion-mnist")
