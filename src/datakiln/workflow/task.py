"""The unit of planning."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from datakiln.core.schema import Json


@dataclasses.dataclass(frozen=True)
class Cost:
    """A guess at what a task takes. It sets job resources, and which tasks share a job."""

    seconds: float = 1.0
    memory_mb: int = 300
    threads: int = 1
    """The most threads that the task can use."""
    disk_bytes: int = 0


class Task(abc.ABC):
    """Something that a build can make, and that can tell from the disk whether it has to.

    The plan bundles the stale tasks of one rule and one scope into jobs. A job runs
    `scripts/<rule>.py`, which calls one library function as `function(job, **task.arguments())`
    for each of its tasks, where `job` is a `datakiln.pipeline.job.Job`.
    """

    rule: ClassVar[str]
    sized_by_user: ClassVar[bool] = False
    """Whether a dataset's `resources` replace the estimates."""
    shares_a_job: ClassVar[bool] = True
    environment: str = "base"
    """The file in envs/ that the job runs in."""

    name: str
    """What messages call it, such as `digits/npz/train`. Unique among the rule's tasks."""
    scope: str
    """The name of its dataset, which is then `job.dataset`; or "" if it belongs to none."""

    @abc.abstractmethod
    def why_stale(self) -> str | None:
        """Why the task has to run, as in `missing` or `options changed`; None if it does not.

        This is asked once in a run, and is quick. It accounts for stale prerequisites itself.
        """

    def prerequisites(self) -> Sequence["Task"]:
        """What must be fresh before this runs. Only asked of a stale task."""
        return ()

    def files(self) -> Sequence[Path]:
        """Local files that exist while the task is fresh, and stand for it in Snakemake's graph."""
        return ()

    def arguments(self) -> Json:
        return {}

    def cost(self) -> Cost:
        return Cost()
