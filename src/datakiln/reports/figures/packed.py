"""Packed rows: where each sequence lies, which tokens are trained on, and how full the rows are."""

import itertools

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Record
from datakiln.reports.figures import charts, tokens
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import MUTED, PANEL, RULE, SMALL, TINY, WHITE, colour
from datakiln.reports.figures.subject import Subject

_ROWS = 12
_SEQUENCES = 3


def suits(subject: Subject) -> bool:
    ids = subject.schema.get("input_ids")
    return bool(ids and ids.meta.get("packed")) and "seq_lengths" in subject.schema


def draw(page: Page, subject: Subject) -> None:
    records, length = subject.records(range(_ROWS)), subject.schema["input_ids"].meta["packed"]
    note = f"{len(records)} of {subject.sizes[subject.split]:,} in {subject.split}"
    grey = "grey tokens are not trained on" if "labels" in subject.schema else ""
    page.heading("Rows", "; ".join(filter(None, (note, "a colour for each sequence", grey))))
    for number, record in enumerate(records):
        box = page.row(20, gap=6)
        page.text(box.x + 24, box.y + 2, str(number), TINY, MUTED, align="right")
        _row(page, box.inset(left=32), record, length)
    charts.axis(page, page.row(TINY.line + 2, gap=6).inset(left=32), "0", f"{length:,} tokens")

    first, has_labels = records[0], "labels" in subject.schema
    page.heading("The first sequences of row 0", tokens.LEGEND if has_labels else "")
    bounds = columns.offsets(first["seq_lengths"][:_SEQUENCES]).tolist()
    for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
        box, labels = page.row(0), first["labels"][start:stop] if has_labels else None
        ids, lines = first["input_ids"][start:stop], 12 if has_labels else 4
        height = tokens.flow(page, box.inset(left=16), subject, ids, labels, lines)
        page.rect(Box(box.x, box.y, 4, height), colour(number))
        page.y += height + SMALL.line
    if "token_lengths" in subject.statistics:
        tokens.accounts(page, subject)


def _row(page: Page, box: Box, record: Record, length: int) -> None:
    def part(start: int, stop: int) -> Box:
        return Box(box.x + start * scale, box.y, (stop - start) * scale, box.height)

    scale, bounds = box.width / length, columns.offsets(record["seq_lengths"]).tolist()
    page.rect(box, PANEL)
    for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
        page.rect(part(start, stop), colour(number))
    if "labels" in record:
        edges = np.flatnonzero(np.diff(record["labels"] < 0, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            page.rect(part(start, stop).inset(bottom=4), RULE)
    for start in bounds[1:] if len(bounds) < box.width / 6 else ():
        page.rect(part(start, start)._replace(width=2), WHITE)
