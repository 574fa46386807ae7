"""The colours and type sizes that all figures share."""

from typing import NamedTuple

import numpy as np

from datakiln.core.schema import Array

INK = "#1f2933"
MUTED = "#66727f"
RULE = "#d5dae0"
PANEL = "#f3f5f7"
WHITE = "#ffffff"
ACCENT = "#2b6cb0"
ALERT = "#c2410c"

PALETTE = (
    *(ACCENT, "#dd7a1e", "#1a9372", "#c2417a", "#7655b8"),
    *("#1596b5", "#9a7b12", "#cc4436", "#5f8f22", "#7b6658"),
)
"""Each is dark enough to carry white text, and to be read as text on white."""


class Font(NamedTuple):
    size: int
    """In pixels."""
    bold: bool = False

    @property
    def line(self) -> int:
        """The height of a line."""
        return round(self.size * 1.45)


TITLE = Font(30, bold=True)
HEADING = Font(17, bold=True)
BODY = Font(15)
STRONG = Font(14, bold=True)
SMALL = Font(13)
TINY = Font(11)


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def paint(ink: str) -> Array:
    """A colour as uint8 RGB."""
    return np.array(list(bytes.fromhex(ink.removeprefix("#"))), np.uint8)
