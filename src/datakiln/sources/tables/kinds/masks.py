"""Masks: image files whose values are ids, and so are never blended or scaled."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from datakiln.core.images.attempts import attempt_each
from datakiln.core.overlays import masks
from datakiln.core.schema import Field
from datakiln.core.system.inputs import read_as_hashed
from datakiln.core.work import Work
from datakiln.sources.base import Scan
from datakiln.sources.tables.fields import ColumnOptions
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root


class Masks(NamedFiles):
    def __init__(
        self, name: str, roots: Mapping[str, Root], options: ColumnOptions, scan: Scan
    ) -> None:
        survey = functools.partial(masks.survey, options.max_pixels)
        super().__init__(name, roots, options.suffix, scan, survey)
        self._channels = 1

    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        counts = collections.Counter(each["channels"] for each in surveys.values())
        if counts[3] + counts[4] > counts[1]:
            self._channels = max(counts)
        deep = self._channels == 1 and any(each["deep"] for each in surveys.values())
        shape, dtype = (None, None, self._channels), "uint16" if deep else "uint8"
        return Field("image", dtype, shape, encoding="image", meta={"mask": True}, role="mask")

    def misfit(self, survey: Any) -> str | None:
        if (survey["channels"] == 1) == (self._channels == 1):
            return None
        own, usual = ("colours", "ids") if self._channels == 1 else ("ids", "colours")
        return f"it holds {own}, and the other masks hold {usual}. Save them all alike"


def load(
    files: Sequence[tuple[str, str]], field: Field, work: Work
) -> tuple[list[Any], dict[int, str]]:
    """The PNG of each file, given by path and digest, and by position why any is bad."""
    return attempt_each(
        lambda file: masks.stored(read_as_hashed(*file), field), files, work.threads
    )
