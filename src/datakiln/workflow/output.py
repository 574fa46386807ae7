"""A file that a rule makes."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeAlias

from datakiln.core.schema import Json
from datakiln.reports.figures.files import in_bucket

MISSING = "missing"
NOT_PREPARED = "not prepared"

Inputs: TypeAlias = Mapping[str, Sequence["Output"]]
"""Under any names, but `datasets` for the outputs of other datasets. See rules/common.smk."""


@dataclasses.dataclass(frozen=True)
class Cost:
    """A guess at what a job takes. It sets the job's resources, and never changes its bytes."""

    seconds: float = 1.0
    memory_mb: int = 300
    threads: int = 1
    """The most threads that the job can use."""
    disk_bytes: int = 0


class Output(abc.ABC):
    """Knows from the disk whether it is stale, and what its job needs.

    The job runs `scripts/<rule>.py`, which calls one library function with `arguments()`.
    """

    rule: ClassVar[str]
    sized_by_user: ClassVar[bool] = False
    """Whether a dataset's `resources` replace the estimates."""

    is_temporary: ClassVar[bool] = False
    """Whether the file only says that a job has run, and goes when the run is done."""

    name: str
    """What messages call it, such as `digits/train as npz`."""
    dataset: str
    """The name of its dataset, or "" if it belongs to none."""
    variant: str | None = None
    """The one of the dataset's `configs` whose options its job gets."""
    wildcards: Mapping[str, str]
    file: str
    """The rule's `output`, with the wildcards filled in."""
    path: str | None = None
    """What users know it by: the file, a split's folder, or an address in a bucket."""
    environment: str = "base"
    """The file in envs/ that the job runs in."""

    forced: bool = False
    """Whether the user asked for its job. The plan sets this before it calls `why_stale`."""
    replaces_a_file: ClassVar[bool] = False
    """Whether a user may have a file of their own in its place. See `ownership`."""

    def has_our_mark(self) -> bool:
        """For a file outside its dataset's folder. Deleting that folder deletes its record."""
        return False

    @property
    def destination(self) -> str:
        """Where the job writes: `file`, unless that stands in for an object in a bucket."""
        return self.path if self.path and in_bucket(self.path) else self.file

    @abc.abstractmethod
    def why_stale(self) -> str | None:
        """Why the job has to run, as in `options changed: holdout`; None if it does not."""

    def inputs(self) -> Inputs:
        """The outputs that it is made from, and that stay after the run."""
        return {}

    def preparation(self) -> Inputs:
        """What has to be done first, but only if the job runs."""
        return {}

    def reuses_work_of(self) -> Sequence["Output"]:
        """Outputs whose work it can take over, if this run makes them anyway."""
        return ()

    def sources(self) -> Sequence[str]:
        """The user's own paths that it is made from. A rule of the user's may write them."""
        return ()

    def arguments(self) -> Json:
        return {}

    def cost(self) -> Cost:
        return Cost()
