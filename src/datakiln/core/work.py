"""What a source's `load` and a step's `apply` may use while one shard is made."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from datakiln.core import columns
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.options import Folders
from datakiln.core.schema import Batch, Json, Schema

ImageForm: TypeAlias = Literal["files", "pixels"]
"""As `files`, an image is the bytes of a JPEG or PNG. As `pixels` it may also be an array, or a
function that gives one, so that only a few are in memory at a time."""

COUNT = "_count/"
"""A column of whole numbers whose name starts so is summed over the split, for a step's `report`.
It is a column because a rebuild takes over samples one by one."""
PIECES = "_pieces"
"""The column in which a step that `divides` gives each row's pieces: a list of their number, as
text, and then a pair of a name and a column for each field that they add or replace."""
ROW = "_row"
"""The column with each record's place in the scan."""


class Dropped(NamedTuple):
    row: int
    name: str
    reason: str
    is_error: bool


@dataclasses.dataclass
class Work:
    """What a build hands to a source's `load` and a step's `apply`, to drop rows with."""

    folders: Folders
    config: str | None
    threads: int = 1
    images_as: ImageForm = "files"
    """How the steps want images from `load`."""
    after: Schema = dataclasses.field(default_factory=dict)
    """During a step's `apply`: the schema that its result must have."""
    sketches: dict[int, Json] = dataclasses.field(default_factory=dict)
    """During a step's `learn`: what each first row shows of the schema, by `ROW`. The step adds
    those of its batch to those that a rebuild has kept."""
    known_classes: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    """During a step's `learn`: the classes that its fields had before, by the lock file."""
    changed: set[str] = dataclasses.field(default_factory=set)
    """The columns that a step which `keeps_results` has just added or replaced."""
    dropped: list[Dropped] = dataclasses.field(default_factory=list)
    checked: CheckedPhotos | None = None
    """Is there if anything will look for copies."""
    takes_any_rate: bool = False
    """Whether `load` may leave clips at their own rates, which it then gives under `RATE`."""

    def reject(self, batch: Batch, reasons: Mapping[int, str]) -> Batch:
        """Drop bad rows. They fail the build, unless `on_error` is `skip`.

        Args:
            batch: The batch that has them.
            reasons: What is wrong with each, by its position in the batch.

        Returns:
            The batch without those rows.

        Examples:
            >>> work.reject({"text": ["ACGT", "AC?T"]}, {1: "? is no base"})
            {'text': ['ACGT']}
        """
        return self._without(batch, reasons, is_error=True)

    def leave_out(self, batch: Batch, reasons: Mapping[int, str]) -> Batch:
        """Drop rows that the user does not want. They are counted and listed.

        Args:
            batch: The batch that has them.
            reasons: Why each is left out, by its position in the batch.

        Returns:
            The batch without those rows.

        Examples:
            >>> work.leave_out({"text": ["A", "ACGT"]}, {0: "too short"})
            {'text': ['ACGT']}
        """
        return self._without(batch, reasons, is_error=False)

    @property
    def rejected(self) -> list[Json]:
        return [{"input": row.name, "reason": row.reason} for row in self.dropped if row.is_error]

    def _without(self, batch: Batch, reasons: Mapping[int, str], is_error: bool) -> Batch:
        for row in sorted(reasons):
            scanned = int(batch[ROW][row]) if ROW in batch else row
            self.dropped.append(Dropped(scanned, name_of(batch, row), reasons[row], is_error))
        return columns.without(batch, reasons)


def name_of(batch: Batch, row: int) -> str:
    """What a message calls a row."""
    names = batch.get("_where", batch.get("path"))
    if names is None:
        return f"sample {batch[ROW][row] if ROW in batch else row}"
    return str(names[row])
