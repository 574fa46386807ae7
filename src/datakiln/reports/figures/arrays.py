"""Time series as lines, point clouds as points, and other arrays as heat maps."""

import re
from typing import Any

import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures import charts, pictures
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import ACCENT, MUTED, PANEL, SMALL
from datakiln.reports.figures.subject import Subject, spread
from datakiln.reports.figures.values import shape_text

_MOST_FIELDS = 4
_MOST_LINES = 8
_MOST_POINTS = 4000
_CLOUD = re.compile(r"(\b|_)(pc|points?|positions?|cloud|xyz|vertices)(\b|_)", re.I)
"""Only a name tells points in space from three series over time."""


def _arrays(subject: Subject) -> list[str]:
    """The fields of many numbers, those of varying or of greater size first."""
    schema = subject.schema
    names = [name for name in subject.fields("tensor") if schema[name].shape or schema[name].depth]
    names.sort(key=lambda name: (not _CLOUD.search(name), -(schema[name].nbytes or 1000)))
    return names[:_MOST_FIELDS]


def suits(subject: Subject) -> bool:
    return bool(_arrays(subject))


def draw(page: Page, subject: Subject) -> None:
    names, captions = _arrays(subject), pictures.caption_fields(subject, 1)
    abreast = 3 if len(names) == 1 else 1
    records = subject.records(subject.varied_rows(9 if abreast > 1 else 4), names + captions)
    page.heading("Examples", f"from {subject.split}")
    top = len(captions) * (SMALL.line + 6)
    height = 240 if _CLOUD.search(names[0]) else 150
    cells = page.grid(len(records), abreast, top + height)
    for cell, record in zip(cells, records, strict=True):
        pictures.caption(page, cell, record, captions, subject)
        for box, name in zip(cell.inset(top=top).columns(len(names)), names, strict=True):
            field, value = subject.schema[name], record[name]
            if field.depth and field.depth + len(field.shape) == 3 and len(value):
                _first_matrix(page, box, name, value)
            else:
                plot(page, box, name, stack(value))


def _first_matrix(page: Page, box: Box, name: str, matrices: list[Any]) -> None:
    matrix = np.atleast_2d(stack(matrices[0]))
    area = charts.titled(page, box, name, f"1 of {len(matrices):,}, {shape_text(matrix.shape)}")
    if matrix.size:
        charts.heatmap(page, area, matrix, stretch=False)


def stack(value: Any) -> Array:
    """Lists of arrays as one array of floats, with NaN after the shorter ones."""
    if not isinstance(value, list):
        return charts.as_floats(value)
    parts = [stack(item) for item in value[:2000]]
    if len({part.shape for part in parts}) <= 1:
        return np.array(parts)
    rows = np.full((len(parts), max(part.size for part in parts)), np.nan)
    for row, part in zip(rows, parts, strict=True):
        row[: part.size] = part.ravel()
    return rows


def plot(page: Page, box: Box, name: str, values: Array, unit: str = "") -> None:
    """An array in the way that suits its shape. Its first axis runs to the right."""
    area = charts.titled(page, box, name, shape_text(values.shape))
    if not values.size:
        page.text(area.x, area.y, "empty", SMALL, MUTED)
        return
    rows = values.reshape(len(values) if values.ndim else 1, -1)
    if _CLOUD.search(name) and rows.shape[1] == 3 and not unit:
        _cloud(page, area, rows)
    elif rows.shape[1] <= _MOST_LINES:
        charts.lines(page, area, rows, unit)
    else:
        shown = rows[spread(len(rows), 1000)][:, spread(rows.shape[1], 300)]
        area = charts.axis(page, area, "0", f"{len(rows) - 1:,}", unit)
        charts.heatmap(page, area, shown.T)


def _cloud(page: Page, box: Box, points: Array) -> None:
    """Seen from above a corner, with z up."""
    page.rect(box, PANEL)
    points = points[spread(len(points), _MOST_POINTS)]
    flat = points[~np.isnan(points).any(axis=1)] @ np.array([[0.8, 0.25], [-0.6, 0.35], [0, -0.9]])
    if len(flat):
        flat -= (flat.min(axis=0) + flat.max(axis=0)) / 2
        flat *= (min(box.width, box.height) / 2 - 8) / (np.abs(flat).max() or 1)
        xs, ys = box.centre.real + flat[:, 0], box.centre.imag + flat[:, 1]
        page.dots(xs, ys, 1.1 if len(flat) > 200 else 3, ACCENT)
