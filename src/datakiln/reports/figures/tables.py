"""A table: its first rows, and the distribution of each column."""

import collections
from typing import Any, NamedTuple

import numpy as np

from datakiln.core.schema import Field
from datakiln.reports.figures import charts, typeset
from datakiln.reports.figures.page import INNER, Box, Page
from datakiln.reports.figures.style import INK, MUTED, PANEL, SMALL, TINY, Font, colour
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import describe, number

_ROWS = 8
_SHORT_VECTOR = 32
_MOST_CHARTS = 15
_HEADER = Font(SMALL.size, bold=True)


class TableColumn(NamedTuple):
    title: str
    name: str
    part: int | None
    """Which element, if the field is a short vector."""


def columns_of(subject: Subject) -> list[TableColumn]:
    """The fields of single values and the elements of short vectors, with the label first."""
    found = []
    for name in subject.fields("tensor", "label", "text"):
        field = subject.schema[name]
        single = not field.shape and (not field.depth or field.meta.get("optional"))
        if single or (name in subject.label_lists and field.shape == (None,)):
            found.append(TableColumn(name, name, None))
        elif field.fixed and len(field.shape) == 1:
            size = field.shape[0] or 0
            if size <= _SHORT_VECTOR:
                found += [TableColumn(f"{name}[{part}]", name, part) for part in range(size)]
    return sorted(found, key=lambda column: column.name != subject.label)


def suits(subject: Subject) -> bool:
    """Whether most of the fields that hold the data are columns."""
    names = {column.name for column in columns_of(subject)}
    others = [name for name in subject.fields("tensor", "bytes") if name not in names]
    return len(columns_of(subject)) > 1 and (not others or len(names) > 4 * len(others))


def draw(page: Page, subject: Subject) -> None:
    columns = columns_of(subject)
    titles = [column.title.rpartition("/")[2] for column in columns]
    if len(set(titles)) == len(titles):
        columns = [column._replace(title=t) for column, t in zip(columns, titles, strict=True)]
    _rows(page, subject, columns)
    charted = [
        column
        for column in columns
        if column.name != subject.label and None not in subject.schema[column.name].shape
    ][:_MOST_CHARTS]
    if charted:
        _distributions(page, subject, charted)


def _value(value: Any, column: TableColumn) -> Any:
    """One cell, or None where an optional value is absent."""
    if isinstance(value, list):
        return value[0] if value else None
    return value if column.part is None else value[column.part]


def _rows(page: Page, subject: Subject, columns: list[TableColumn]) -> None:
    candidates = columns[:30]
    records = subject.records(subject.varied_rows(_ROWS), [column.name for column in candidates])
    shown: list[tuple[TableColumn, list[str], float]] = []
    for column in candidates:
        values = [_value(record[column.name], column) for record in records]
        cells = ["" if v is None else describe(v, subject.schema[column.name])[:80] for v in values]
        widths = [typeset.width_of(cell, SMALL) for cell in cells]
        width = min(max(typeset.width_of(column.title, _HEADER), *widths), 210) + 22
        if sum(entry[2] for entry in shown) + width > INNER:
            break
        shown.append((column, cells, width))
    cut = f"{len(shown)} of {len(columns):,} columns, " if len(shown) < len(columns) else ""
    page.heading("Rows", f"{cut}from {subject.split}")
    lines = [page.row(26) for _ in range(len(records) + 1)]
    for line in lines[1::2]:
        page.rect(line, PANEL)
    x, stretch = lines[0].x + 8, min(INNER / sum(entry[2] for entry in shown), 3)
    for column, cells, width in shown:
        for index, (line, cell) in enumerate(zip(lines, [column.title, *cells], strict=True)):
            page.text(x, line.y + 3, cell, SMALL if index else _HEADER, INK, width * stretch - 20)
        x += width * stretch
    page.y += 10


def _distributions(page: Page, subject: Subject, columns: list[TableColumn]) -> None:
    data = {name: subject.column(name) for name in {column.name for column in columns}}
    page.heading("Distributions", subject.sample_note(len(data[columns[0].name])))
    across = 5 if len(columns) > 4 else 4
    for cell, column in zip(page.grid(len(columns), across, 115, 26), columns, strict=True):
        field = subject.schema[column.name]
        values = [v for row in data[column.name] if (v := _value(row, column)) is not None]
        if field.kind != "tensor" or field.dtype == "bool":
            _categories(page, cell, column.title, values, field)
            continue
        known = charts.finite(values)
        note = f"median {number(np.median(known))}" if known.size else ""
        if known.size and (missing := len(data[column.name]) - known.size):
            note += f"; {missing:,} missing"
        charts.histogram(page, charts.titled(page, cell, column.title, note), known)
    page.y -= 16


def _categories(page: Page, box: Box, title: str, values: list[Any], field: Field) -> None:
    counts = collections.Counter(values)
    plot = charts.titled(page, box, title, f"{len(counts):,} distinct")
    commonest = counts.most_common(5)
    for index, (value, _) in enumerate(commonest):
        name, y = describe(value, field), plot.y + index * 18 + 1
        page.text(plot.x + 90, y, name, TINY, MUTED, 90, "right")
    if commonest:
        charts.bars(page, plot.inset(left=96), [count for _, count in commonest], colour(2), 18)
