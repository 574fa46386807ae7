"""Several or nested images in each sample, side by side."""

import collections
import itertools
from typing import Any

from datakiln.core.schema import Record
from datakiln.reports.figures import pictures
from datakiln.reports.figures.masks import IdColours
from datakiln.reports.figures.page import INNER, Page
from datakiln.reports.figures.style import MUTED, TINY
from datakiln.reports.figures.subject import Subject, spread

_ACROSS = 8
_ROWS = 4


def suits(subject: Subject) -> bool:
    return bool(pictures.image_fields(subject))


def draw(page: Page, subject: Subject) -> None:
    names = pictures.image_fields(subject)[:_ACROSS]
    about = pictures.caption_fields(subject)
    nested = any(subject.schema[name].depth for name in names)
    abreast = 1 if nested else max(6 // len(names), 1)
    records = subject.records(subject.varied_rows(_ROWS * abreast), [*names, *about])
    tiles = [_tiles(record, names, subject) for record in records]
    each = max(*map(len, tiles), 5 if abreast == 1 else 1)
    side = (INNER - 24 * (abreast - 1)) / abreast / each - 6
    page.heading("Examples", f"from {subject.split}")
    captions = pictures.captions_of(records, about, subject)
    cells = pictures.captioned(page, captions, abreast, TINY.line + side, gap=24)
    colours = {
        name: IdColours(
            pictures.pixels_of(value, 2**31)
            for shown in tiles
            for _, own, value in shown
            if own == name
        )
        for name in names
        if pictures.holds_ids(subject.schema[name])
    }
    for cell, shown in zip(cells, tiles, strict=True):
        for box, (title, name, value) in zip(cell.columns(each, 6), shown, strict=False):
            page.text(box.x, box.y, title, TINY, MUTED, box.width)
            tile = box.inset(top=TINY.line)
            pictures.show(page, tile, value, name, subject.schema[name], colours.get(name))
    for name, own in colours.items():
        own.legend(page, name, subject.schema[name])


def _tiles(record: Record, names: list[str], subject: Subject) -> list[tuple[str, str, Any]]:
    """The title, field and value of each image to show. The fields share the row evenly."""
    found = {name: pictures.leaves(record[name], subject.schema[name].depth) for name in names}
    turns = itertools.product(range(_ACROSS), names)
    filled = [name for turn, name in turns if turn < len(found[name])]
    shares = collections.Counter(filled[:_ACROSS])
    return [
        (_title(name, index, len(found[name])), name, found[name][index])
        for name in names
        for index in spread(len(found[name]), shares[name])
    ]


def _title(name: str, index: int, count: int) -> str:
    short = "/".join(name.split("/")[-2:])
    return f"{short} {index + 1}/{count}" if count > 1 else short
