"""Masks: image files whose values are ids, and so are never blended or scaled."""

import functools
from collections.abc import Mapping
from typing import Any

from datakiln.core.overlays import masks
from datakiln.core.schema import Field
from datakiln.sources.base import Scan
from datakiln.sources.tables.fields import ColumnOptions
from datakiln.sources.tables.kinds.named_files import NamedFiles, Root


class Masks(NamedFiles):
    def __init__(
        self, name: str, roots: Mapping[str, Root], options: ColumnOptions, scan: Scan
    ) -> None:
        survey = functools.partial(masks.survey, options.max_pixels)
        super().__init__(name, roots, options.suffix, scan, survey)
        self._field = masks.field_for([])

    def field_of(self, surveys: Mapping[str, Any]) -> Field:
        self._field = masks.field_for(surveys.values())
        return self._field

    def misfit(self, survey: Any) -> str | None:
        return masks.misfit(survey, self._field)
