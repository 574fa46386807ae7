"""Puts a forked job's own measurements into its `benchmark:` file.

Snakemake measures the process that it starts. For a job with a warm start, that one only waits.
"""

import contextlib
import csv
import resource
import sys
from pathlib import Path

from datakiln.core.schema import Json

_NOT_MEASURED = ("max_vms", "max_uss", "max_pss", "io_in", "io_out")


def is_forked() -> bool:
    """Whether this process is a fork of the server in warm.py, whose command line it then has."""
    return sys.orig_argv[3:4] == ["--serve"]


def usage() -> Json:
    """The peak memory in MiB, and the CPU seconds, of this process and its children."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return {
        "max_rss": max(each.ru_maxrss for each in both) / unit,
        "cpu_time": sum(each.ru_utime + each.ru_stime for each in both),
    }


def correct(file: Path, used: Json) -> None:
    """Does nothing if the rule has no such file, or the job has failed."""
    with contextlib.suppress(OSError):
        with file.open(newline="") as stream:
            (row,) = csv.DictReader(stream, delimiter="\t")
        load = 100 * used["cpu_time"] / max(float(row["s"]), 0.01)
        row |= dict.fromkeys(_NOT_MEASURED, "NA")
        row |= {name: f"{value:.2f}" for name, value in (used | {"mean_load": load}).items()}
        with file.open("w", newline="") as stream:
            csv.writer(stream, delimiter="\t", lineterminator="\n").writerows([row, row.values()])
