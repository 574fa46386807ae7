"""How many samples each class has, by split."""

import numpy as np

from datakiln.core.errors import plural
from datakiln.reports.figures import charts, typeset
from datakiln.reports.figures.page import Page
from datakiln.reports.figures.style import INK, MUTED, SMALL, colour
from datakiln.reports.figures.subject import Subject

Names = tuple[str, ...]

_MOST_NAMED = 24
_MOST_SPLITS = 6
_PITCH = 21


def draw(page: Page, subject: Subject) -> None:
    _of_samples(page, subject)
    if subject.label_lists and subject.readable:
        _of_lists(page, subject, subject.label_lists[0])


def _of_samples(page: Page, subject: Subject) -> None:
    if any(sum(counts) for counts in subject.balance.values()):
        balance = dict(list(subject.balance.items())[:_MOST_SPLITS])
        note = "samples of each class, by split"
        if len(balance) < len(subject.balance):
            note += f" (the first {len(balance)} of {len(subject.balance)})"
    elif subject.class_counts.any():
        balance = {subject.split: subject.class_counts.tolist()}
        note = f"{subject.label}, in {subject.sample_note(int(subject.class_counts.sum()))}"
    else:
        return
    page.heading("Class balance", note)
    _chart(page, subject, subject.class_names, balance)


def _of_lists(page: Page, subject: Subject, name: str) -> None:
    names, column = subject.schema[name].class_names or (), subject.column(name)
    labels = np.concatenate([np.asarray(row, np.int64) for row in column])
    counts = np.bincount(labels[(labels >= 0) & (labels < len(names))], minlength=len(names))
    if counts.any():
        page.heading(
            f"Classes in {name}", f"how often each occurs in {subject.sample_note(len(column))}"
        )
        _chart(page, subject, names, {subject.split: counts.tolist()})


def _chart(page: Page, subject: Subject, names: Names, balance: dict[str, list[int]]) -> None:
    if len(names) > _MOST_NAMED:
        _many(page, subject, names, balance)
        return
    box = page.row(SMALL.line + 4 + _PITCH * len(names), gap=10)
    left = min(max(typeset.width_of(name[:80], SMALL) for name in names), 260) + 12
    cells = box.inset(left=left).columns(max(len(balance), 2), gap=28)
    for index, name in enumerate(names):
        y = box.y + SMALL.line + 5 + index * _PITCH
        page.text(box.x + left - 10, y, name, SMALL, INK, left - 10, "right")
    for index, (split, counts) in enumerate(balance.items()):
        plot = charts.titled(page, cells[index], split)
        if sum(counts):
            charts.bars(page, plot, counts, colour(index), _PITCH)
        else:
            page.text(plot.x, plot.y, _why_none(subject, split), SMALL, MUTED, plot.width)


def _many(page: Page, subject: Subject, names: Names, balance: dict[str, list[int]]) -> None:
    cells = page.grid(len(balance), min(len(balance), 3), 130)
    for index, (split, counts) in enumerate(balance.items()):
        if not sum(counts):
            charts.titled(page, cells[index], split, _why_none(subject, split))
            continue
        note = f"{min(counts):,} to {max(counts):,} each, median {np.median(counts):,.0f}"
        if min(counts) == max(counts):
            note = f"{counts[0]:,} each"
        if absent := counts.count(0):
            note += f"; {plural(absent, 'class')} absent"
        area = charts.titled(page, cells[index], split, note)
        plot = charts.axis(page, area, names[0], names[-1])
        charts.columns(page, plot, counts, colour(index))


def _why_none(subject: Subject, split: str) -> str:
    return "unlabelled" if subject.sizes.get(split) else "empty"
