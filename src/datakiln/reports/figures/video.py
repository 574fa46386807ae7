"""Video, as a strip of frames for each sample."""

from collections.abc import Sequence
from typing import Any

from datakiln.core.schema import Field
from datakiln.reports.figures import pictures
from datakiln.reports.figures.page import INNER, Page
from datakiln.reports.figures.style import MUTED, SMALL, TINY
from datakiln.reports.figures.subject import Subject, spread

_FRAMES = 8
_STRIPS = 5


def _videos(subject: Subject) -> list[str]:
    """Some datasets declare a video as an array with four axes."""

    def moves(field: Field) -> bool:
        if field.kind == "tensor":
            return field.dtype == "uint8" and field.shape[3:] in ((1,), (3,))
        return field.kind == "video" and field.depth > 0

    names = [name for name, field in subject.schema.items() if moves(field)]
    return sorted(names, key=lambda name: subject.schema[name].shape[-1] != 3)


def suits(subject: Subject) -> bool:
    return bool(_videos(subject))


def draw(page: Page, subject: Subject) -> None:
    names, about = _videos(subject)[:2], pictures.caption_fields(subject)
    page.heading("Examples", f"frames from first to last, from {subject.split}")
    records = subject.records(subject.varied_rows(_STRIPS // len(names)), names + about)
    for record, caption in zip(records, pictures.captions_of(records, about, subject), strict=True):
        if caption:
            page.paragraph(page.row(SMALL.line + 2), " · ".join(caption), SMALL, lines=1)
        for name in names:
            field = subject.schema[name]
            depth = field.depth + 1 if len(field.shape) == 4 else field.depth
            strip(page, pictures.leaves(record[name], depth), name, field)
        page.y += 6


def strip(page: Page, frames: Sequence[Any], name: str, field: Field) -> None:
    """A row of evenly spaced frames, each with its number."""
    if not frames:
        page.paragraph(page.row(SMALL.line), f"{name} has no frames", SMALL, MUTED)
        return
    width, height = pictures.size_of(frames[0])
    tall = round((INNER / _FRAMES - 4) * min(max(height / max(width, 1), 0.3), 1))
    page.paragraph(page.row(TINY.line), name, TINY, MUTED, lines=1)
    cells = page.row(tall + TINY.line, gap=8).columns(_FRAMES, 4)
    for cell, index in zip(cells, spread(len(frames), _FRAMES), strict=False):
        pictures.show(page, cell._replace(height=tall), frames[index], name, field)
        page.text(cell.x, cell.y + tall, str(index), TINY, MUTED)
