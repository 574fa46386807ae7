"""Colours for a mask's ids and for keypoints, the same in all tiles, and their legend."""

import colorsys
from collections.abc import Iterable, Sequence

import numpy as np

from datakiln.core.schema import Array, Field
from datakiln.reports.figures import typeset
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, SMALL, paint

_BRIGHT = (
    *("#ff3b30", "#34d058", "#2f7bff", "#ffd60a", "#ff4fd8", "#22e0e0"),
    *("#ff9500", "#9b5cff", "#b8f04a", "#ffb3c1", "#008f7a", "#a8693b"),
)
"""Far from each other, and from the greys of a scan."""
_GOLDEN_TURN = 0.618034
_MOST_IN_LEGEND = 40
_SWATCH = 12


def bright(rank: int) -> str:
    """One of an endless row of colours, of which the first differ most."""
    if rank < len(_BRIGHT):
        return _BRIGHT[rank]
    strength, light = ((0.5, 1), (1, 0.65), (0.8, 0.9))[rank % 3]
    shares = colorsys.hsv_to_rgb(rank * _GOLDEN_TURN % 1, strength, light)
    return "#" + bytes(round(255 * share) for share in shares).hex()


def legend(page: Page, title: str, entries: Sequence[str]) -> None:
    """Take rows of the page for these names, each with the bright colour of its position."""
    row = page.row(SMALL.line, gap=4)
    x = start = page.text(row.x, row.y, title, SMALL, MUTED, row.width / 3).right + 14
    for rank, entry in enumerate(entries[:_MOST_IN_LEGEND]):
        text = typeset.clip(entry, SMALL, 200)
        if x + _SWATCH + 5 + typeset.width_of(text, SMALL) > row.right:
            row, x = page.row(SMALL.line, gap=4), start
        page.rect(Box(x, row.y + 3, _SWATCH, _SWATCH), bright(rank))
        x = page.text(x + _SWATCH + 5, row.y, text, SMALL, INK).right + 16
    if (more := len(entries) - _MOST_IN_LEGEND) > 0:
        page.text(start, page.row(SMALL.line, gap=4).y, f"and {more:,} more", SMALL, MUTED)


class IdColours:
    """Colours go to the ids that occur, so that 1, 11 and 255 differ as much as 1, 2 and 3."""

    def __init__(self, masks: Iterable[Array]) -> None:
        each = [np.unique(mask).astype(np.int64) for mask in masks]
        self.ids = np.setdiff1d(np.concatenate([np.zeros(0, np.int64), *each]), [0])
        self._table = np.array([paint(bright(rank)) for rank in range(len(self.ids) + 1)])

    def of(self, ids: Array) -> Array:
        """uint8 RGB along a new last axis. The background, 0, is dark."""
        colours = self._table[np.searchsorted(self.ids, ids.astype(np.int64))]
        return np.where(ids[..., None] == 0, np.uint8(30), colours)

    def over(self, photo: Array, ids: Array, dim: bool = True) -> Array:
        tinted = (photo * 0.25 + self.of(ids) * 0.75).astype(np.uint8)
        return np.where(ids[..., None] == 0, photo // 2 if dim else photo, tinted)

    def legend(self, page: Page, name: str, field: Field) -> None:
        """Each id with its colour, and its class if the field names them."""
        names = field.class_names or ()
        entries = [names[n] if 0 <= n < len(names) else str(n) for n in self.ids.tolist()]
        legend(page, f"{name} ids" if entries else f"{name} is 0 in these samples", entries)
