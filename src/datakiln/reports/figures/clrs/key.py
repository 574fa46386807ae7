"""The key of a CLRS figure. Panels enter what they draw, so it lists that and nothing else."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import matplotlib
import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures import typeset
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, RULE, SMALL, TINY, Font

Shape = Literal["dot", "square", "frame", "line", "arrow"]

_SWATCH = 26
_SCALE = 120


class _Meaning(NamedTuple):
    width: float
    draw: Callable[[Page, Box], object]


class Key:
    def __init__(self) -> None:
        self._entries: dict[str, dict[str, _Meaning]] = {}
        """By meaning, then by look."""

    def _add(self, meaning: str, look: str, entry: _Meaning) -> None:
        self._entries.setdefault(meaning, {}).setdefault(look, entry)

    def mark(self, shape: Shape, ink: str, meaning: str) -> str:
        """Enter a mark in a colour, and give that colour."""
        width = _SWATCH if shape in ("line", "arrow") else 16
        self._add(
            meaning, f"{shape} {ink}", _Meaning(width, functools.partial(_swatch, shape, ink))
        )
        return ink

    def text(self, sample: str, font: Font, ink: str, meaning: str) -> None:
        """Enter a kind of label, by the first of its kind."""

        def draw(page: Page, box: Box) -> None:
            page.text(box.x, box.y + (box.height - font.line) / 2, sample, font, ink)

        self._add(meaning, "text", _Meaning(typeset.width_of(sample, font), draw))

    def shades(
        self,
        values: Array,
        span: tuple[float, float],
        colours: str,
        meaning: str,
        open_end: bool = False,
    ) -> Array:
        """Enter a colour bar, and give the values as its uint8 RGB. Some may pass an `open_end`."""
        low, high = span
        ends = f"{low:.3g}", f"{high:.3g}+" if open_end else f"{high:.3g}"
        left, right = (typeset.width_of(end, TINY) + 5 for end in ends)

        def draw(page: Page, box: Box) -> None:
            bar = Box(round(box.x + left), box.y + 3, _SCALE, box.height - 6)
            ramp = np.tile(np.linspace(0, 1, _SCALE), (2, 1))
            page.image(bar, _shaded(ramp, colours), stretch=True)
            page.text(box.x, box.y + 2, ends[0], TINY, MUTED)
            page.text(bar.right + 5, box.y + 2, ends[1], TINY, MUTED)

        self._add(meaning, colours, _Meaning(left + _SCALE + right, draw))
        return _shaded((values - low) / (high - low or 1), colours)

    def draw(self, page: Page) -> None:
        row = Box(0, 0, 0, 0)
        for meaning, looks in self._entries.items():
            entries = looks.values()
            width = sum(entry.width + 4 for entry in entries) + typeset.width_of(meaning, SMALL)
            if width > row.width:
                row = page.row(SMALL.line, gap=8)
            for entry in entries:
                entry.draw(page, row._replace(width=entry.width))
                row = row.inset(left=entry.width + 4)
            row = row.inset(left=page.text(row.x + 3, row.y, meaning, SMALL).width + 30)


def _shaded(shares: Array, colours: str) -> Array:
    pixels = matplotlib.colormaps[colours](0.1 + 0.85 * shares.clip(0, 1), bytes=True)
    return np.ascontiguousarray(pixels[..., :3])


def _swatch(shape: Shape, ink: str, page: Page, box: Box) -> None:
    y, square = box.y + box.height / 2, box.inset(1, 3, 1, 2)
    match shape:
        case "dot":
            page.dots([box.x + 8], [y], 7, ink, INK)
        case "square":
            page.rect(square, ink, RULE)
        case "frame":
            page.rect(square, None, ink, 2)
        case "line":
            page.line([box.x, box.right], [y, y], ink, 2.5)
        case "arrow":
            page.arrow(complex(box.x, y), complex(box.right, y), ink, 2)
