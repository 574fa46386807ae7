"""What a source's `load` and a transform's `apply` may use while one shard is made."""

import collections
import dataclasses
from typing import Literal, TypeAlias

from datakiln.core.options import Folders
from datakiln.core.schema import Json

ImageForm: TypeAlias = Literal["files", "pixels"]
"""As `files`, an image is the bytes of a JPEG or PNG. As `pixels` it may also be an array, or a
function that gives one, so that only a few are in memory at a time."""


@dataclasses.dataclass
class Work:
    folders: Folders
    config: str | None
    threads: int = 1
    images_as: ImageForm = "files"
    """How the steps want images from `load`."""
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """Tallies, which are summed over the split and handed to each transform's `report`."""
    rejected: list[Json] = dataclasses.field(default_factory=list)

    def reject(self, name: str, reason: str) -> None:
        """Account for a row that the step leaves out of the batch that it returns."""
        self.rejected.append({"input": name, "reason": reason})
