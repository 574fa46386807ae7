"""One image in each sample: a strip for each class, or else a grid with captions."""

import math

from datakiln.reports.figures import pictures
from datakiln.reports.figures.page import INNER, Page
from datakiln.reports.figures.style import STRONG
from datakiln.reports.figures.subject import Subject

_EVERY_CLASS = 60
_SUBSET = 40
_SMALL_SIDE = 64
_GAP = 4

# For up to so many classes: the strips in a row, and the small or the large images in a strip.
_LAYOUTS = {4: (1, 14, 7), 14: (2, 8, 5), 30: (3, 6, 4), _EVERY_CLASS: (5, 4, 2)}


def suits(subject: Subject) -> bool:
    names = pictures.image_fields(subject)
    return len(names) == 1 and not subject.schema[names[0]].depth


def draw(page: Page, subject: Subject) -> None:
    (name,) = pictures.image_fields(subject)
    first = subject.records([0], [name])[0][name]
    # A file's name needs the room of a large tile.
    small = max(pictures.size_of(first)) <= _SMALL_SIDE and not subject.file_fields
    most = pictures.affordable(first)
    present = int((subject.class_counts > 0).sum())
    if present:
        classes = subject.classes(_SUBSET if present > _EVERY_CLASS else present)
        _by_class(page, subject, name, classes, small, most)
    else:
        columns = 10 if small and not _has_words(subject) else 5
        _grid(page, subject, name, columns, rows=min(max(most // columns, 1), 3))


def _has_words(subject: Subject) -> bool:
    """Whether a caption is a text that needs a wide cell."""
    fields = [subject.schema[name] for name in pictures.caption_fields(subject)]
    return any(field.kind == "text" and field.role != "identifier" for field in fields)


def _by_class(
    page: Page, subject: Subject, name: str, classes: list[int], small: bool, most: int
) -> None:
    page.heading("Examples", subject.class_note(len(classes)))
    across, of_small, of_large = _LAYOUTS[min(limit for limit in _LAYOUTS if len(classes) <= limit)]
    each = of_small if small else of_large
    found = subject.rows_by_class(classes, min(each, math.ceil(most / len(classes))))
    if (longest := max(map(len, found.values()))) < each:  # so few that more strips fit in a row
        across, each = min(across * each // longest, 8), longest
    side = ((INNER - 24 * (across - 1)) / across - _GAP * (each - 1)) // each
    named = subject.file_fields
    cells = page.grid(len(classes), across, STRONG.line + 2 + side, gap=24 + 8 * len(named))
    for cell, (label, rows) in zip(cells, found.items(), strict=True):
        page.text(cell.x, cell.y, subject.class_names[label], STRONG, width=cell.width)
        for index, record in enumerate(subject.records(rows, [name, *named])):
            x, y = round(cell.x + index * (side + _GAP)), cell.bottom - side
            tile = cell._replace(x=x, y=y, width=side, height=side)
            pictures.show(page, tile, record[name], name, subject.schema[name])
            for field in named:
                pictures.file_name(page, tile, record[field])
    page.y -= 14


def _grid(page: Page, subject: Subject, name: str, columns: int, rows: int) -> None:
    about = pictures.caption_fields(subject)
    records = subject.records(range(rows * columns), [name, *about])
    page.heading("Examples", subject.sample_note(len(records)))
    captions = pictures.captions_of(records, about, subject)
    cells = pictures.captioned(page, captions, columns, INNER / columns - 12)
    for cell, record in zip(cells, records, strict=True):
        pictures.show(page, cell, record[name], name, subject.schema[name])
