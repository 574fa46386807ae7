"""Time series as lines, point clouds as points, and other arrays as heat maps."""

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


def _arrays(subject: Subject) -> list[str]:
    """The fields of many numbers, points and then those of varying or of greater size first."""
    schema, clouds = subject.schema, subject.parts("tensor", "points")
    names = [name for name in subject.fields("tensor") if schema[name].shape or schema[name].depth]
    names = [name for name in names if schema[name].role != "identifier"]
    names.sort(key=lambda name: (name not in clouds, -(schema[name].nbytes or 1000)))
    return names[:_MOST_FIELDS]


def suits(subject: Subject) -> bool:
    return bool(_arrays(subject))


def draw(page: Page, subject: Subject) -> None:
    names, about = _arrays(subject), pictures.caption_fields(subject, 1)
    abreast = 3 if len(names) == 1 else 1
    records = subject.records(subject.varied_rows(9 if abreast > 1 else 4), names + about)
    page.heading("Examples", f"from {subject.split}")
    clouds = subject.parts("tensor", "points")  # no shape tells them from three series over time
    height = 240 if names[0] in clouds else 150
    captions = pictures.captions_of(records, about, subject)
    cells = pictures.captioned(page, captions, abreast, height, gap=30)
    for cell, record in zip(cells, records, strict=True):
        for box, name in zip(cell.columns(len(names)), names, strict=True):
            field, value = subject.schema[name], record[name]
            if field.depth and field.depth + len(field.shape) == 3 and len(value):
                _first_matrix(page, box, name, value)
            else:
                plot(page, box, name, stack(value), is_cloud=name in clouds)


def _first_matrix(page: Page, box: Box, name: str, matrices: list[Any]) -> None:
    matrix = np.atleast_2d(stack(matrices[0]))
    area = charts.titled(page, box, name, f"1 of {len(matrices):,}, {shape_text(matrix.shape)}")
    if matrix.size:
        page.image(area, charts.shade(matrix))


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


def plot(
    page: Page, box: Box, name: str, values: Array, unit: str = "", is_cloud: bool = False
) -> None:
    """An array in the way that suits its shape. Its first axis runs to the right."""
    area = charts.titled(page, box, name, shape_text(values.shape) if values.ndim > 1 else "")
    if not values.size:
        page.text(area.x, area.y, "empty", SMALL, MUTED)
        return
    rows = values.reshape(len(values) if values.ndim else 1, -1)
    if is_cloud and rows.shape[1] == 3:
        _cloud(page, area, rows)
    elif rows.shape[1] <= _MOST_LINES:
        charts.lines(page, area, rows, unit)
    else:
        shown = rows[spread(len(rows), 1000)][:, spread(rows.shape[1], 300)]
        area = charts.axis(page, area, "0", f"{len(rows) - 1:,}", unit)
        page.image(area, charts.shade(shown.T), stretch=True)


def _cloud(page: Page, box: Box, points: Array) -> None:
    """Seen from above a corner, with z up."""
    page.rect(box, PANEL)
    points = points[spread(len(points), _MOST_POINTS)]
    flat = points[~np.isnan(points).any(axis=1)] @ np.array([0.8 + 0.25j, -0.6 + 0.35j, -0.9j])
    if len(flat):
        places = box.inset(8, 8, 8, 8).place(flat)
        page.dots(places.real, places.imag, 1.1 if len(flat) > 200 else 3, ACCENT)
