"""The options of a source whose records may have boxes, points or masks beside an image."""

from typing import TYPE_CHECKING, Annotated, Literal

import pydantic

from datakiln.core.overlays.fields import Positions
from datakiln.core.schema import Batch, Schema
from datakiln.core.work import Work
from datakiln.sources.base import Source

if TYPE_CHECKING:
    from datakiln.core.overlays.frames import Overlays


def _each_once(colours: list[str]) -> list[str]:
    if len({colour.lower() for colour in colours}) < len(colours):
        raise ValueError("a colour is given twice: remove one")
    return [colour.lower() for colour in colours]


_Colours = Annotated[
    list[Annotated[str, pydantic.Field(pattern="^#[0-9a-fA-F]{6}$")]],
    pydantic.Field(min_length=1, max_length=256),
    pydantic.AfterValidator(_each_once),
]


class Overlaid(Source):
    """Its scan shows each batch to `overlays()`, and its `load` ends with `upright`."""

    positions: Positions = pydantic.Field({})
    drawn_on: Literal["stored", "upright"] | None = pydantic.Field(
        None,
        description="For photos that EXIF turns: whether masks, boxes and points were drawn on "
        "the pixels as stored, or on the upright photo. By default the masks' sizes tell.",
    )
    mask_colours: _Colours | Literal["ignore"] | None = pydantic.Field(
        None,
        description='The colour of each id from 0, as in `["#000000", "#ff0000"]`; or `ignore` '
        "to take the files' values though their palettes disagree.",
    )

    def overlays(self) -> "Overlays":
        from datakiln.core.overlays.frames import Overlays

        return Overlays(self.positions, self.drawn_on, self.mask_colours)

    def upright(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        """The records, with all that was drawn on stored pixels turned as its photo is."""
        if not any(field.kind == "image" for field in schema.values()) and not self.positions:
            return batch
        from datakiln.core.overlays.frames import upright

        return work.reject(*upright(batch, schema))
