"""What a source's `load` and a transform's `apply` may use while one shard is made."""

import collections
import dataclasses

from datakiln.core.options import Folders
from datakiln.core.schema import Json


@dataclasses.dataclass
class Work:
    folders: Folders
    config: str | None
    threads: int = 1
    transforms: tuple[str, ...] = ()
    """The names of the transforms that follow `load`."""
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """Tallies, which are summed over the split and handed to each transform's `report`."""
    rejected: list[Json] = dataclasses.field(default_factory=list)

    def reject(self, name: str, reason: str) -> None:
        """Account for a row that the step leaves out of the batch that it returns."""
        self.rejected.append({"input": name, "reason": reason})
