"""How large jobs should be where they will run."""

import dataclasses
import math
import os

from datakiln.workflow.task import Cost

_CLUSTER_JOB_SECONDS = 300
"""A submission takes tens of seconds to start, so a job should be worth minutes."""
_LOCAL_JOB_SECONDS = 3
"""A process takes a few tenths of a second to start."""
_CLUSTER_THREADS = 2
"""Any node has that many. A big split gets more cores through more jobs."""


@dataclasses.dataclass(frozen=True)
class Machine:
    cores: int = 1
    cluster: bool = False
    conda: bool = False
    """Whether each job runs in an environment from envs/."""

    @property
    def threads(self) -> int:
        """The most that one job asks for."""
        return _CLUSTER_THREADS if self.cluster else self.cores

    def threads_among(self, jobs: int) -> int:
        return self.threads if self.cluster else max(1, self.cores // jobs)

    def parts(self, cost: Cost, shards: int) -> int:
        """How many jobs should share a split's shards."""
        if self.cluster:
            return max(1, min(shards, int(cost.seconds / _CLUSTER_JOB_SECONDS), 500))
        parts = min(shards, int(cost.seconds / _LOCAL_JOB_SECONDS))
        if parts < self.cores or self.cores == 1:  # one job's threads then serve as well
            return 1 if cost.threads >= self.cores else max(1, parts)
        return self.cores * min(parts // self.cores, 2)

    def jobs_for(self, seconds: float) -> int:
        """How many jobs should share small tasks that take this long together."""
        if self.cluster:
            return max(1, math.ceil(seconds / _CLUSTER_JOB_SECONDS))
        return max(1, min(2 * self.cores, math.ceil(seconds / _LOCAL_JOB_SECONDS)))

    def prefers_one_job(self, in_turn: float, side_by_side: float) -> bool:
        """Whether steps that take this many seconds either way should share a process."""
        if self.cluster:
            return in_turn <= _CLUSTER_JOB_SECONDS
        return in_turn <= 60 and in_turn - side_by_side <= 2 * _LOCAL_JOB_SECONDS

    @property
    def memory_mb(self) -> float:
        """What a job may have at most. On a cluster, the scheduler knows and says."""
        if self.cluster:
            return math.inf
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e6
