"""Text: examples of each class, pairs side by side, and how long the texts are."""

import re
from typing import Any

import numpy as np

from datakiln.core.schema import Record
from datakiln.reports.figures import charts, lettering, pictures, tables
from datakiln.reports.figures.page import INNER, MARGIN, Box, Page
from datakiln.reports.figures.style import ALERT, BODY, MUTED, RULE, SMALL, STRONG, colour
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import describe, number

_MOST_CLASSES = 20
_MOST_FIELDS = 6
_PROSE = 60
"""Characters in a value, on average, from which a column of a table is rather a text."""
_GUTTER = 170
_IDENTIFIER = re.compile(r"(\b|_)(id|idx|uid|guid|url|path|file_?name)s?$", re.I)
_TELLING = re.compile(r"(\b|_)(text|sentence|body|documents?|question)(\b|_)")
_OTHER = 3
_READING_ORDER = {
    0: "title",
    1: "context|passage|premise|article|document|source|^text$|input",
    2: "question|query|hypothesis",
    4: "answer|target|summary|highlights|output",
}


def _mean_lengths(subject: Subject) -> dict[str, float]:
    """Of each field that holds words, and not an identifier or a binary file."""
    names = [name for name in subject.fields("text") if not _IDENTIFIER.search(name)]
    records = subject.records(range(20), names)
    texts = {name: [describe(r[name], subject.schema[name]) for r in records] for name in names}
    return {
        name: float(np.mean([len(text) for text in values]))
        for name, values in texts.items()
        if name == "text" or not all("\0" in text for text in values)
    }


def suits(subject: Subject) -> bool:
    """Among many columns of numbers, only long texts or a telling name make this no table."""
    lengths = _mean_lengths(subject)
    numbers = [c for c in tables.columns_of(subject) if subject.schema[c.name].kind != "text"]
    inputs = (subject.about.get("supervised_keys") or [])[:1]
    return any(
        len(numbers) < 4 or length > _PROSE or name in inputs or _TELLING.search(name)
        for name, length in lengths.items()
    )


def _place(name: str) -> int:
    matches = [place for place, words in _READING_ORDER.items() if re.search(words, name, re.I)]
    return max(matches, default=_OTHER)


def _shown_fields(subject: Subject) -> list[str]:
    """The longest texts and those that supervision names, in the order in which one reads them."""
    lengths = _mean_lengths(subject)
    names = list(lengths)
    keys = [key for key in subject.about.get("supervised_keys") or [] if key in names]
    names.sort(key=lambda name: (name not in keys, _place(name) == _OTHER, -lengths[name]))
    order = list(subject.schema)
    return sorted(
        names[:_MOST_FIELDS],
        key=lambda name: (name in keys[1:], _place(name), name not in keys, order.index(name)),
    )


def draw(page: Page, subject: Subject) -> None:
    names = _shown_fields(subject)
    classes = subject.classes(_MOST_CLASSES)
    extras = [] if classes else _targets(subject)
    count = {1: 8, 2: 6}.get(len(names) + min(len(extras), 2), 4)
    if classes:
        total = len(subject.class_names)
        which = "each class" if len(classes) == total else f"{len(classes)} of {total:,} classes"
        page.heading("Examples", f"{which}, from {subject.split}")
        groups = subject.rows_by_class(classes, max(count // len(classes), 1))
    else:
        page.heading("Examples", subject.sample_note(min(count, subject.readable)))
        groups = {row: [row] for row in range(min(count, subject.readable))}
    lines = 2 if len(groups) > count else 3
    for index, (key, rows) in enumerate(groups.items()):
        top, left = page.y, _GUTTER if classes else 16
        for record in subject.records(rows, names + extras):
            _example(page, left, _entries(record, names + extras, subject), lines)
        if classes:
            gutter = Box(MARGIN + 14, top, _GUTTER - 26, 0)
            tall = page.paragraph(gutter, subject.class_names[key], STRONG, colour(index), 2)
            page.y = max(page.y, top + tall + 10)
        page.rect(Box(MARGIN, top, 4, page.y - top - 10), colour(index) if classes else RULE)
        page.y += 8
    _lengths(page, subject, names)


def _targets(subject: Subject) -> list[str]:
    """What stands in for a class: a rating, a tag for each word, or a flag for each class."""
    wanted = ["label", "score", *(subject.about.get("supervised_keys") or [])[1:]]
    scores = [name for name in subject.fields("tensor") if name in wanted][:1]
    return scores + subject.fields("label")[:3] + _flags(subject)


def _flags(subject: Subject) -> list[str]:
    schema = subject.schema
    return [name for name, field in schema.items() if field.dtype == "bool" and field.nbytes == 1]


def _entries(record: Record, names: list[str], subject: Subject) -> list[tuple[str, str]]:
    """Each field's name and text. Translations into several languages go by their language."""
    if {name.rpartition("/")[2] for name in names} >= {"language", "translation"}:
        languages, texts = (
            next(record[name] for name in names if name.rpartition("/")[2] == part)
            for part in ("language", "translation")
        )
        if isinstance(languages, list) and languages:
            return list(zip(languages, texts, strict=False))[:_MOST_FIELDS]
    flags = [name for name in _flags(subject) if name in names]
    entries = [(n, describe(record[n], subject.schema[n])) for n in names if n not in flags]
    raised = ", ".join(name for name in flags if record[name])
    return [*entries, ("flags", raised or "none")] if flags else entries


def _example(page: Page, left: float, entries: list[tuple[str, str]], lines: int) -> None:
    box = Box(MARGIN + left, page.y, INNER - left, 0)
    if len(entries) == 1:
        page.y += _body(page, box, entries[0][1], lines)
    elif len(entries) == 2:
        halves = zip(box.columns(2, gap=30), entries, strict=True)
        page.y += max(
            _entry(page, half, *entry, _indent(entry[0]), lines + 1) for half, entry in halves
        )
    else:
        indent = max(_indent(name) for name, _ in entries)
        for name, text in entries:
            page.y += _entry(page, box._replace(y=page.y), name, text, indent, lines) + 2
    page.y += 10


def _indent(name: str) -> float:
    return min(max(lettering.width_of(name, SMALL), 20), 220) + 14


def _entry(page: Page, box: Box, name: str, text: str, indent: float, lines: int) -> float:
    page.text(box.x, box.y + 2, name, SMALL, MUTED, indent - 8)
    return _body(page, box.inset(left=indent), text, lines)


def _body(page: Page, box: Box, text: str, lines: int) -> float:
    return page.paragraph(box, text, BODY, lines=lines) or page.paragraph(
        box, "(empty)", BODY, MUTED
    )


def _lengths(page: Page, subject: Subject, names: list[str]) -> None:
    tokenized = "attention_mask" in subject.schema and subject.schema["attention_mask"].dense
    longest = sorted(names, key=_mean_lengths(subject).__getitem__)[tokenized - 3 :]
    columns = {name: subject.column(name) for name in names if name in longest}
    page.heading("Lengths", subject.sample_note(len(columns[longest[0]])))
    cells = iter(page.row(140, gap=10).columns(max(len(columns) + tokenized, 2), gap=40))
    if tokenized:
        _tokens(page, next(cells), subject)
    for name, column in columns.items():
        lengths = [_length(value, subject.schema[name].depth) for value in column]
        note = f"median {number(np.median(lengths))}"
        plot = charts.titled(page, next(cells), f"characters in {name}", note)
        charts.histogram(page, plot, lengths, span=(0, max(lengths)))


def _length(value: Any, depth: int) -> int:
    return sum(map(len, pictures.leaves(value, depth)))


def _tokens(page: Page, box: Box, subject: Subject) -> None:
    mask = np.asarray(subject.column("attention_mask"))
    lengths, limit = mask.sum(axis=-1), mask.shape[-1]
    note = f"median {number(np.median(lengths))}"
    if (share := subject.statistics.get("truncated_share")) is not None:
        note += f"; {share:.1%} of {subject.split} truncated"
    plot = charts.histogram(
        page, charts.titled(page, box, "tokens", note), lengths, span=(0, limit)
    )
    page.rect(Box(plot.right, plot.y, 2, plot.height), ALERT)
    page.text(plot.right - 20, plot.y, f"limit {limit:,}", SMALL, ALERT, align="right")
