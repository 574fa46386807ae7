"""For data of no known kind: each field with its type and some of its values."""

from datakiln.reports.figures.page import Page
from datakiln.reports.figures.style import MUTED, PANEL, SMALL
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import describe, type_text

_MOST_FIELDS = 40


def draw(page: Page, subject: Subject) -> None:
    names = list(subject.schema)[:_MOST_FIELDS]
    records = subject.records(range(3), names)
    note = f"with the values of {subject.sample_note(len(records))}" if records else "no samples"
    if len(names) < len(subject.schema):
        note = f"the first {len(names)} of {len(subject.schema):,}, {note}"
    page.heading("Fields", note)
    for index, name in enumerate(names):
        line, field = page.row(28), subject.schema[name]
        if index % 2 == 0:
            page.rect(line, PANEL)
        cells = line.inset(left=8, top=4).columns(5, gap=12)
        page.text(cells[0].x, cells[0].y, name, SMALL, width=cells[0].width)
        page.text(cells[1].x, cells[1].y, type_text(field), SMALL, MUTED, cells[1].width)
        for cell, record in zip(cells[2:], records, strict=False):
            page.text(cell.x, cell.y, describe(record[name], field), SMALL, width=cell.width)
