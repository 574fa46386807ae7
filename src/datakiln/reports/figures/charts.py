"""Small charts, each drawn into a box of a page."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from numpy.typing import ArrayLike

from datakiln.core.schema import Array
from datakiln.reports.figures.page import Box, Colour, Page
from datakiln.reports.figures.style import ACCENT, INK, MUTED, PANEL, RULE, SMALL, TINY, colour
from datakiln.reports.figures.subject import spread
from datakiln.reports.figures.values import number

_AXIS = TINY.line + 2


def titled(page: Page, box: Box, title: str, note: str = "") -> Box:
    """Write a title at the top of a box, and give the rest of it."""
    end = page.text(box.x, box.y, title, SMALL, INK, box.width).right + 12
    if box.right - end > 40:
        page.text(box.right, box.y + 2, note, TINY, MUTED, box.right - end, "right")
    return box.inset(top=SMALL.line + 4)


def axis(page: Page, box: Box, first: str, last: str, middle: str = "") -> Box:
    """Label the bottom edge of a box, and give the space above the labels."""
    plot = box.inset(bottom=_AXIS)
    y, width = plot.bottom + 2, plot.width / (3 if middle else 2) - 4
    page.rect(Box(plot.x, plot.bottom, plot.width, 1), RULE)
    page.text(plot.x, y, first, TINY, MUTED, width)
    page.text(plot.x + plot.width / 2, y, middle, TINY, MUTED, width, "center")
    page.text(plot.right, y, last, TINY, MUTED, width, "right")
    return plot


def columns(page: Page, box: Box, heights: ArrayLike, fill: Colour = ACCENT) -> None:
    """Upright bars side by side, the tallest of which fills the box."""
    values = np.asarray(heights, dtype=np.float64)
    if len(values) > box.width:  # the tallest of each pixel's bars stands for them all
        values = np.maximum.reduceat(values, spread(len(values), int(box.width)))
    tall = np.where(values > 0, np.maximum(values / (values.max() or 1) * box.height, 1), 0)
    edges = np.linspace(box.x, box.right, len(values) + 1).round()
    gap = 1 if box.width / len(values) >= 5 else 0
    xs = np.column_stack([edges[:-1], edges[:-1], edges[1:] - gap, edges[1:] - gap])
    ys = box.bottom - np.outer(tall.round(), [0, 1, 1, 0])
    page.polygon(xs.ravel(), ys.ravel(), fill)


def histogram(
    page: Page, box: Box, values: ArrayLike, span: tuple[float, float] | None = None
) -> Box:
    """The distribution of the finite values. Gives the space of the bars."""
    data = finite(values)
    if not data.size:
        page.text(box.x, box.y, "no finite values", SMALL, MUTED, box.width)
        return box
    low, high = span or (data.min(), data.max())
    bins, extent = max(int(box.width / 12), 1), high / 2 - low / 2
    if extent < 1e9 and (data == data.round()).all():  # each bar stands for as many whole numbers
        step = np.ceil((high - low + 1) / bins)
        index = (data - low) // step
        bins = int((high - low) // step) + 1
    else:
        index = (data / 2 - low / 2) / extent * bins if extent else data * 0
    counts = np.bincount(index.clip(0, bins - 1).astype(np.int64), minlength=bins)
    plot = axis(page, box, number(low), number(high))
    columns(page, plot if bins > 1 else plot.columns(9, 0)[4], counts)
    return plot


def bars(page: Page, box: Box, counts: Sequence[int], fill: Colour, pitch: float) -> None:
    """Level bars from the top of a box down, each with its count."""
    room = box.width - 12 - 7 * len(f"{max(counts):,}")
    for index, count in enumerate(counts):
        y = box.y + index * pitch
        length = max(count / max(counts) * room, 1) if count else 0
        page.rect(Box(box.x, y + 3, length, pitch - 6), fill)
        page.text(box.x + length + 5, y + (pitch - TINY.line) / 2, f"{count:,}", TINY, MUTED)


def lines(page: Page, box: Box, values: ArrayLike, unit: str = "") -> None:
    """Each column of `values` against the row number."""
    data = as_floats(values)
    if not (known := finite(data)).size:
        page.text(box.x, box.y, "no finite values", SMALL, MUTED, box.width)
        return
    data = data.reshape(len(data), -1)
    low, high = known.min(), known.max()
    plot = axis(page, box.inset(left=52), "0", f"{len(data) - 1:,}", unit)
    page.rect(plot, PANEL)
    page.text(plot.x - 5, plot.y, number(high), TINY, MUTED, 56, "right")
    page.text(plot.x - 5, plot.bottom - TINY.line, number(low), TINY, MUTED, 56, "right")
    rows = _extremes(data, int(plot.width))
    xs = plot.x + 3 + rows / max(len(data) - 1, 1) * (plot.width - 6)
    ys = plot.bottom - 4 - scaled(data[rows], low, high) * (plot.height - 8)
    for index, series in enumerate(ys.T):
        page.line(xs, series, colour(index), 1.3)
        if len(rows) < 3:
            page.dots(xs, series, 2.5, colour(index))


def _extremes(data: Array, buckets: int) -> Array:
    """Few enough rows to draw, among which are the peaks of the first column."""
    if len(data) <= 2 * buckets:
        return np.arange(len(data))
    step = len(data) // buckets
    blocks = np.nan_to_num(data[: len(data) // step * step, 0]).reshape(-1, step)
    starts = np.arange(len(blocks)) * step
    return np.unique([starts + blocks.argmin(axis=1), starts + blocks.argmax(axis=1)])


def shade(values: ArrayLike, colours: str = "viridis") -> Array:
    """Numbers as uint8 RGB, by a matplotlib colour map. What is not finite is black."""
    data = as_floats(values)
    known = finite(data)
    shares = scaled(data, known.min(), known.max()) if known.size else data
    return np.ascontiguousarray(matplotlib.colormaps[colours](shares, bytes=True)[..., :3])


def scaled(data: Array, low: float, high: float) -> Array:
    """From 0 at `low` to 1 at `high`. The halves keep the widest floats from overflowing."""
    return (data / 2 - low / 2) / (high / 2 - low / 2) if high > low else data * 0 + 0.5


def as_floats(values: ArrayLike) -> Array:
    """float64, with NaN in place of each infinity."""
    data = np.asarray(values)
    data = (np.abs(data) if data.dtype.kind == "c" else data).astype(np.float64)
    return np.where(np.isfinite(data), data, np.nan)


def finite(values: ArrayLike) -> Array:
    data = as_floats(values).ravel()
    return data[~np.isnan(data)]
