"""A sheet of fixed width that grows downwards as it is filled.

Marks go straight to matplotlib's Agg renderer. Axes and their layout would cost several times
more than the drawing does, and a renderer never takes a `$` for the start of a formula.
"""

import io
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import matplotlib
import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike
from PIL import Image, PngImagePlugin

from datakiln.core.schema import Array
from datakiln.reports.figures import typeset
from datakiln.reports.figures.style import BODY, HEADING, INK, MUTED, RULE, SMALL, Font

WIDTH = 1400
MARGIN = 40
INNER = WIDTH - 2 * MARGIN

Colour: TypeAlias = str | tuple[float, float, float] | tuple[float, float, float, float]

# A user's matplotlibrc must not change the bytes. These are the settings that Agg reads.
_SETTINGS: Any = {
    name: value
    for name, value in matplotlib.rcParamsDefault.items()
    if name.startswith(("font.", "text.", "path.", "agg."))
} | {"text.hinting": "no_hinting"}


class Box(NamedTuple):
    """A rectangle in pixels, from the top left of the page."""

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> complex:
        return complex(self.x + self.width / 2, self.y + self.height / 2)

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> "Box":
        width, height = self.width - left - right, self.height - top - bottom
        return Box(self.x + left, self.y + top, width, height)

    def columns(self, count: int, gap: float = 20) -> list["Box"]:
        width = (self.width - gap * (count - 1)) / count
        return [Box(self.x + i * (width + gap), self.y, width, self.height) for i in range(count)]

    def fit(self, width: float, height: float) -> "Box":
        """The largest box of this aspect in the middle of this one, on whole pixels."""
        scale = min(self.width / width, self.height / height)
        width, height = max(1, int(width * scale + 1e-6)), max(1, int(height * scale + 1e-6))
        x, y = self.x + (self.width - width) / 2, self.y + (self.height - height) / 2
        return Box(round(x), round(y), width, height)

    def place(self, points: Array) -> Array:
        """Points, as complex numbers, moved and scaled to fill the box and keep their shape."""
        x, y = points.real, points.imag
        scale = 1 / (max(np.ptp(x) / self.width, np.ptp(y) / self.height) or 1)
        placed: Array = (points - complex(x.min() + x.max(), y.min() + y.max()) / 2) * scale
        return placed + self.centre


class Page:
    def __init__(self) -> None:
        self.y: float = MARGIN - 10
        """Where the free space starts."""
        self.texts: list[tuple[str, Box]] = []
        self.images: list[Box] = []
        self._marks: list[Callable[[RendererAgg], None]] = []

    def row(self, height: float, gap: float = 0) -> Box:
        """Take the next strip of the page, and leave a gap below it."""
        box = Box(MARGIN, round(self.y), INNER, height)
        self.y = box.bottom + gap
        return box

    def grid(self, count: int, columns: int, height: float, gap: float = 20) -> list[Box]:
        """Take rows of cells, in reading order."""
        rows = [self.row(height, gap) for _ in range(math.ceil(count / columns))]
        return [cell for row in rows for cell in row.columns(columns, gap)][:count]

    def heading(self, title: str, note: str = "") -> None:
        """Start a section."""
        self.y += 12
        box = self.row(HEADING.line + 6, gap=14)
        left = self.text(box.x, box.y, title, HEADING, width=INNER / 2).right + 14
        self.text(left, box.y + 4, note, SMALL, MUTED, width=box.right - left)
        self.rect(Box(box.x, box.bottom, box.width, 1), RULE)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        font: Font = BODY,
        colour: Colour = INK,
        width: float = INNER,
        align: Literal["left", "center", "right"] = "left",
    ) -> Box:
        """One line, whose top is at `y`, cut to `width`. Gives the space that it takes."""
        text = typeset.clip(text, font, width)
        length = typeset.width_of(text, font)
        box = Box(x - length * {"left": 0, "center": 0.5, "right": 1}[align], y, length, font.line)

        def mark(renderer: RendererAgg) -> None:
            face = typeset.properties(text, font)
            baseline = round(y + font.size * 1.08)
            renderer.draw_text(_pen(renderer, colour), round(box.x), baseline, text, face, 0)

        if text:
            self.texts.append((text, box))
            self._marks.append(mark)
        return box

    def paragraph(
        self, box: Box, text: str, font: Font = BODY, colour: Colour = INK, lines: int = 3
    ) -> float:
        """Wrapped text from the top of a box. Gives its height."""
        wrapped = typeset.wrap(text, font, box.width, lines)
        for index, line in enumerate(wrapped):
            self.text(box.x, box.y + index * font.line, line, font, colour, box.width)
        return len(wrapped) * font.line

    def rect(
        self, box: Box, fill: Colour | None = None, edge: Colour | None = None, width: float = 1
    ) -> None:
        xs, ys = [box.x, box.right, box.right, box.x], [box.y, box.y, box.bottom, box.bottom]
        self.polygon(xs, ys, fill, edge, width)

    def polygon(
        self,
        xs: ArrayLike,
        ys: ArrayLike,
        fill: Colour | None,
        edge: Colour | None = None,
        width: float = 1,
    ) -> None:
        points = np.column_stack([xs, ys])
        self._path(Path(np.vstack([points, points[:1]]), closed=True), fill, edge, width)

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: Colour, width: float) -> None:
        """A line through the points, with a break at each NaN."""
        self._path(Path(np.column_stack([xs, ys])), None, colour, width)

    def arrow(self, tail: complex, tip: complex, colour: Colour, width: float) -> None:
        if tail == tip:
            return
        along = (tip - tail) / abs(tip - tail) * (5 + 2 * width)
        shaft = np.array([tail, tip - along])
        head = np.array([tip, tip - along * (1 + 0.45j), tip - along * (1 - 0.45j)])
        self.line(shaft.real, shaft.imag, colour, width)
        self.polygon(head.real, head.imag, colour)

    def dots(
        self, xs: ArrayLike, ys: ArrayLike, radius: float, fill: Colour, edge: Colour | None = None
    ) -> None:
        centres, size = Path(np.column_stack([xs, ys])), Affine2D().scale(radius)

        def mark(renderer: RendererAgg) -> None:
            pen = _pen(renderer, edge or fill, 1.2 if edge else 0)
            pen.set_snap(False)
            circle = Path.unit_circle()
            renderer.draw_markers(pen, circle, size, centres, _flip(renderer), to_rgba(fill))

        self._marks.append(mark)

    def image(self, box: Box, pixels: Array, stretch: bool = False) -> Box:
        """Fit uint8 RGB pixels into a box, or fill it. Gives the space that they take."""
        height, width = pixels.shape[:2]
        place = box.fit(box.width, box.height) if stretch else box.fit(width, height)
        # Small images keep their square pixels, which are what a model sees.
        blocky = place.width >= 2 * width or place.height >= 2 * height
        method = Image.Resampling.NEAREST if blocky else Image.Resampling.BILINEAR
        resized = Image.fromarray(pixels).resize((int(place.width), int(place.height)), method)
        rgba = np.asarray(resized.convert("RGBA"))[::-1]
        self.images.append(place)
        self._marks.append(
            lambda agg: agg.draw_image(agg.new_gc(), place.x, agg.height - place.bottom, rgba)
        )
        return place

    def _path(self, path: Path, fill: Colour | None, edge: Colour | None, width: float) -> None:
        def mark(renderer: RendererAgg) -> None:
            pen = _pen(renderer, edge or INK, width if edge else 0)
            renderer.draw_path(pen, path, _flip(renderer), to_rgba(fill) if fill else None)

        self._marks.append(mark)

    def png(self, text: Mapping[str, str] | None = None) -> bytes:
        """The file, with `text` in its header."""
        height = round(self.y) + MARGIN - 10
        with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            renderer = RendererAgg(WIDTH, height, 72)
            np.asarray(renderer.buffer_rgba()).fill(255)
            for mark in self._marks:
                mark(renderer)
        file, info = io.BytesIO(), PngImagePlugin.PngInfo()
        for keyword, value in (text or {}).items():
            info.add_text(keyword, value)
        image = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
        image.save(file, "PNG", compress_level=3, pnginfo=info)
        return file.getvalue()


def _pen(renderer: RendererAgg, colour: Colour, width: float = 0) -> GraphicsContextBase:
    pen = renderer.new_gc()
    pen.set_foreground(to_rgba(colour), isRGBA=True)
    pen.set_linewidth(width)
    return pen


def _flip(renderer: RendererAgg) -> Affine2D:
    """From the page's coordinates to Agg's, in which y points up."""
    return Affine2D.from_values(1, 0, 0, -1, 0, renderer.height)
