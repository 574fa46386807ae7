"""Text: examples of each class, pairs side by side, and how long the texts are."""

import numpy as np

from datakiln.core.schema import Kind, Record
from datakiln.reports.figures import charts, pictures, tables, typeset
from datakiln.reports.figures.page import INNER, MARGIN, Box, Page
from datakiln.reports.figures.style import ALERT, BODY, MUTED, RULE, SMALL, STRONG, colour
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import describe, number

_MOST_CLASSES = 20
_MOST_FIELDS = 6
_PROSE = 60
"""Characters in a value, on average, from which a column of a table is rather a text."""
_CELL = 30
"""Characters, on average, up to which a text is rather a cell of a table."""
_GUTTER = 170


def _mean_lengths(subject: Subject) -> dict[str, float]:
    """Of each field that holds words, and not an identifier or a binary file."""
    names = [name for name in subject.fields("text") if subject.schema[name].role != "identifier"]
    records, main = subject.records(range(20), names), subject.parts("text", "text")
    texts = {name: [describe(r[name], subject.schema[name]) for r in records] for name in names}
    return {
        name: float(np.mean([len(text) for text in values]))
        for name, values in texts.items()
        if name in main or not all("\0" in text for text in values)
    }


def _is_table(subject: Subject, lengths: dict[str, float]) -> bool:
    """Whether there are many columns, or more of plain numbers than of sentences."""
    names = [column.name for column in tables.columns_of(subject)]
    fields = [subject.schema[name] for name in names if name not in subject.label_lists]
    numbers = [field for field in fields if field.kind != "text" and field.role != "derived"]
    if len(numbers) >= 4:
        return True
    short = sum(length <= _CELL for length in lengths.values())
    cells = short + sum(field.role == "content" for field in numbers)
    plain = sum(field.kind == "tensor" and field.role != "identifier" for field in numbers)
    return tables.suits(subject) and (cells >= 3 or plain > len(lengths) - short)


def suits(subject: Subject) -> bool:
    """In a table, only a long text or the sample's `text` makes the words the thing to show."""
    lengths = _mean_lengths(subject)
    is_table = _is_table(subject, lengths)
    main = subject.parts("text", "text") + subject.supervised[:1]
    return any(not is_table or length > _PROSE or name in main for name, length in lengths.items())


def _shown_fields(subject: Subject, lengths: dict[str, float]) -> list[str]:
    """The texts that supervision names, the main ones and the longest, with the targets last."""
    main, targets = subject.parts("text", "text"), _targets(subject, "text")
    names = sorted(lengths, key=lambda n: (n not in subject.supervised, n not in main, -lengths[n]))
    shown = [name for name in lengths if name in names[:_MOST_FIELDS]]
    return sorted(shown, key=lambda name: name in targets)


def _targets(subject: Subject, kind: Kind) -> list[str]:
    names = subject.fields(kind)
    return [n for n in names if subject.schema[n].role == "target" or n in subject.supervised[1:]]


def draw(page: Page, subject: Subject) -> None:
    lengths = _mean_lengths(subject)
    names = _shown_fields(subject, lengths)
    classes = subject.classes(_MOST_CLASSES)
    extras = [] if classes else _ratings(subject)
    metas = [subject.schema[name].meta for name in names]
    languages = [meta["languages_in"] for meta in metas if "languages_in" in meta]
    names = [name for name in names if name not in languages]
    count = {1: 8, 2: 6}.get(len(names) + min(len(extras), 2), 4)
    if classes:
        page.heading("Examples", subject.class_note(len(classes)))
        groups = subject.rows_by_class(classes, max(count // len(classes), 1))
    else:
        page.heading("Examples", subject.sample_note(min(count, subject.readable)))
        groups = {row: [row] for row in range(min(count, subject.readable))}
    lines = 2 if len(groups) > count else 3
    for index, (label, rows) in enumerate(groups.items()):
        top, left = page.y, _GUTTER if classes else 16
        for record in subject.records(rows, names + extras + languages):
            _example(page, left, _entries(record, names + extras, subject), lines)
            del record  # it may be a book, which `_lengths` reads again
        if classes:
            gutter = Box(MARGIN + 14, top, _GUTTER - 26, 0)
            tall = page.paragraph(gutter, subject.class_names[label], STRONG, colour(index), 2)
            page.y = max(page.y, top + tall + 10)
        page.rect(Box(MARGIN, top, 4, page.y - top - 10), colour(index) if classes else RULE)
        page.y += 8
    _lengths(page, subject, {name: lengths[name] for name in names})


def _ratings(subject: Subject) -> list[str]:
    """What stands in for a class: a rating, a tag for each word, or a flag for each class."""
    return _targets(subject, "tensor")[:1] + subject.fields("label")[:3] + _flags(subject)


def _flags(subject: Subject) -> list[str]:
    return [n for n, field in subject.schema.items() if field.dtype == "bool" and field.nbytes == 1]


def _entries(record: Record, names: list[str], subject: Subject) -> list[tuple[str, str]]:
    """Each field's name and text. Translations into several languages go by their language."""
    flags, entries = [name for name in _flags(subject) if name in names], []
    for name in names:
        if languages := subject.schema[name].meta.get("languages_in"):
            group = "".join(name.rpartition("/")[:2])
            pairs = zip(record[languages][:_MOST_FIELDS], record[name], strict=False)
            entries += [(group + language, text) for language, text in pairs]
        elif name not in flags:
            entries.append((name, describe(record[name], subject.schema[name])))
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
        indent = max((_indent(name) for name, _ in entries), default=0)
        for name, text in entries:
            page.y += _entry(page, box._replace(y=page.y), name, text, indent, lines) + 2
    page.y += 10


def _indent(name: str) -> float:
    return min(max(typeset.width_of(name, SMALL), 20), 220) + 14


def _entry(page: Page, box: Box, name: str, text: str, indent: float, lines: int) -> float:
    page.text(box.x, box.y + 2, name, SMALL, MUTED, indent - 8)
    return _body(page, box.inset(left=indent), text, lines)


def _body(page: Page, box: Box, text: str, lines: int) -> float:
    if not text.strip():
        return page.paragraph(box, "(empty)", BODY, MUTED)
    return page.paragraph(box, text, BODY, lines=lines)


def _lengths(page: Page, subject: Subject, means: dict[str, float]) -> None:
    """Up to three charts: of the tokens, if there are any, and of the longest texts."""
    masks = [name for name, field in subject.schema.items() if field.meta.get("token_mask")]
    longest = sorted(means, key=lambda name: -means[name])[: 3 - len(masks)]
    columns = {name: subject.column(name) for name in means if name in longest}
    page.heading("Lengths", subject.sample_note(len(columns[longest[0]])))
    cells = iter(page.row(140, gap=10).columns(max(len(columns) + len(masks), 2), gap=40))
    for name in masks:
        _tokens(page, next(cells), subject, name)
    for name, column in columns.items():
        depth = subject.schema[name].depth
        lengths = [sum(map(len, pictures.leaves(value, depth))) for value in column]
        note = f"median {number(np.median(lengths))}"
        plot = charts.titled(page, next(cells), f"characters in {name}", note)
        charts.histogram(page, plot, lengths, span=(0, max(lengths)))


def _tokens(page: Page, box: Box, subject: Subject, name: str) -> None:
    field, masks = subject.schema[name], subject.column(name)
    lengths = np.concatenate([np.ravel(np.atleast_1d(mask).sum(axis=-1)) for mask in masks])
    limit = field.meta.get("max_length") or (field.shape or [None])[-1]
    note = f"median {number(np.median(lengths))}"
    if (share := subject.statistics.get("truncated_share")) is not None:
        note += f"; {share:.1%} of {subject.split} truncated"
    # Without padding, a limit may lie so far off that the texts would fill one bar.
    near = limit and (field.fixed or limit <= 4 * lengths.max())
    if limit and not near:
        note += f"; limit {limit:,}"
    span = 0, limit if limit and near else lengths.max()
    plot = charts.histogram(page, charts.titled(page, box, "tokens", note), lengths, span)
    if near:
        page.rect(Box(plot.right, plot.y, 2, plot.height), ALERT)
        page.text(plot.right - 20, plot.y, f"limit {limit:,}", SMALL, ALERT, align="right")
