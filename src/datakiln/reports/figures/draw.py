"""Puts a figure together: a title, the part that suits the data, the classes and the fields."""

from types import ModuleType

from datakiln.core.errors import plural
from datakiln.reports.figures import (
    arrays,
    audio,
    balance,
    boxes,
    card,
    chats,
    clrs,
    episodes,
    files,
    gallery,
    graphs,
    images,
    packed,
    tables,
    text,
    typeset,
    video,
    volumes,
)
from datakiln.reports.figures.page import Page
from datakiln.reports.figures.style import BODY, MUTED, SMALL, TITLE
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import type_text

_MOST_SPLITS = 8
_MOST_FIELDS = 18

KINDS = [
    clrs,
    packed,
    episodes,
    video,
    audio,
    graphs,
    boxes,
    volumes,
    images,
    gallery,
    chats,
    text,
    tables,
    arrays,
]
"""Each has `suits(subject)` and `draw(page, subject)`. The first that suits the data draws it."""


def kind_of(subject: Subject) -> ModuleType:
    return next((kind for kind in KINDS if subject.readable and kind.suits(subject)), card)


def write(subject: Subject, path: str, fingerprint: str) -> None:
    kind = kind_of(subject).__name__.rpartition(".")[2]
    files.save(path, compose(subject).png(files.png_text(fingerprint, kind)))


def compose(subject: Subject) -> Page:
    page, kind = Page(), kind_of(subject)
    _title(page, subject)
    kind.draw(page, subject)
    balance.draw(page, subject)
    if kind is not card:
        _fields(page, subject)
    if not all(typeset.drawable(line) for line, _ in page.texts):
        note = "Boxes stand for characters that no installed font has. The Noto fonts have them."
        page.paragraph(page.row(SMALL.line), note, SMALL, MUTED)
    return page


def _title(page: Page, subject: Subject) -> None:
    page.paragraph(page.row(TITLE.line), subject.title, TITLE, lines=1)
    splits = [f"{split} {size:,}" for split, size in subject.sizes.items()]
    if len(splits) > _MOST_SPLITS:
        splits[_MOST_SPLITS:] = [f"and {plural(len(splits) - _MOST_SPLITS, 'more split')}"]
    facts = [plural(sum(subject.sizes.values()), "sample"), *splits]
    if len(splits) == 1:
        facts = [f"{facts[0]} in {subject.split}"]
    if subject.class_names:
        facts.append(plural(len(subject.class_names), "class"))
    page.paragraph(page.row(BODY.line, gap=6), " · ".join(facts), BODY, MUTED, lines=1)


def _fields(page: Page, subject: Subject) -> None:
    names = list(subject.schema)[:_MOST_FIELDS]
    cut = len(names) < len(subject.schema)
    page.heading("Fields", f"the first {len(names)} of {len(subject.schema):,}" if cut else "")
    for row in range(0, len(names), 3):
        for name, cell in zip(names[row : row + 3], page.row(22).columns(3), strict=False):
            left = page.text(cell.x, cell.y, name, SMALL, width=cell.width * 0.65).right + 8
            kind = type_text(subject.schema[name])
            page.text(left, cell.y, kind, SMALL, MUTED, cell.right - left)
