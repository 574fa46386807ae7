"""How large jobs should be where they will run."""

import dataclasses
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from datakiln.config.models import Resources
from datakiln.core.errors import human_size
from datakiln.core.system import machine
from datakiln.core.system.store import WORK
from datakiln.workflow.output import Cost, Output

SUBMISSION_SECONDS = 300
"""A cluster takes tens of seconds to start a job, so a submission should be worth minutes."""
_LOCAL_JOB_SECONDS = 3
"""A process takes a few tenths of a second to start."""
_CLUSTER_THREADS = 2
"""Any node has that many. A big split gets more cores through more jobs."""
_OVERHEAD_MB = 600
"""On a cluster, each job also runs Snakemake twice."""


@dataclasses.dataclass(frozen=True)
class Machine:
    cores: int = 1
    cluster: bool = False

    @property
    def threads(self) -> int:
        """The most that one job asks for."""
        return _CLUSTER_THREADS if self.cluster else self.cores

    def threads_among(self, jobs: int) -> int:
        return self.threads if self.cluster else max(1, self.cores // jobs)

    def ranges(self, cost: Cost, shards: int) -> int:
        """How many jobs should share a split's shards."""
        if self.cluster:
            return max(1, min(shards, int(cost.seconds / SUBMISSION_SECONDS), 500))
        count = min(shards, int(cost.seconds / _LOCAL_JOB_SECONDS))
        if count < self.cores or self.cores == 1:  # one job's threads then serve as well
            return 1 if cost.threads >= self.cores else max(1, count)
        return self.cores * min(count // self.cores, 2)

    def is_worth_a_job(self, cost: Cost) -> bool:
        return cost.seconds > (SUBMISSION_SECONDS / 5 if self.cluster else _LOCAL_JOB_SECONDS)


def resources(output: Output, given: Resources, where: Machine, grouped: bool) -> dict[str, int]:
    """A job's threads, memory and minutes. The minutes of a group's jobs add up."""
    cost = output.cost()
    estimated = {
        "threads": 1 if grouped else min(cost.threads, where.threads),
        "mem_mb": math.ceil(1.5 * cost.memory_mb) + _OVERHEAD_MB,
        "runtime": (1 if grouped else 10) + math.ceil(3 * cost.seconds / 60),
    }
    chosen = {key: value for key in estimated if (value := getattr(given, key))}
    if output.sized_by_user:
        return estimated | chosen
    # Another job, such as the audit, can be given more this way, but never less.
    return estimated | {k: max(v, estimated[k]) for k, v in chosen.items() if k != "threads"}


def why_too_large(
    outputs: Sequence[Output], folder: Path, given: Resources, where: Machine
) -> str | None:
    """Why these outputs of the dataset in `folder` cannot be built here."""
    disk = sum(output.cost().disk_bytes for output in outputs)
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    free = shutil.disk_usage(existing).free
    if disk > free and disk > free + _bytes_in(folder / WORK):  # an earlier run may have done some
        return (
            f"it needs about {human_size(disk)} of disk, and {folder.parent} has "
            f"{human_size(free)} free. Ask for less, or move output_dir."
        )
    largest = max(outputs, key=lambda output: output.cost().memory_mb)
    needed = largest.cost().memory_mb * 1e6
    if not where.cluster and min((given.mem_mb or math.inf) * 1e6, needed) > machine.memory():
        return (
            f"{largest.name} needs about {human_size(needed)} of memory, and this machine has "
            f"{human_size(machine.memory())}. Ask for smaller samples."
        )
    return None


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
