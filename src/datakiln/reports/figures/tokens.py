"""What the figures of chats and of packed rows share: tokens as text, and their counts."""

import re

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import Array
from datakiln.reports.figures import charts, typeset
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import ACCENT, INK, MUTED, SMALL
from datakiln.reports.figures.subject import Subject

LEGEND = "the tokens that are trained on are green"
_TRAINED = "#bdebcf"
_LONGEST_RUN = 64
"""Tokens. Of a longer run only the ends are shown, where a wrong mask would show."""
_WORD = re.compile(r"\n|[^\S\n]*\S{1,40}|[^\S\n]+")

_Word = tuple[str, bool]


def _words(subject: Subject, ids: Array, labels: Array | None) -> list[_Word]:
    decode = subject.decode or (lambda some: "".join(f" {each}" for each in some))
    trained = np.zeros(len(ids), bool) if labels is None else labels >= 0
    starts = np.flatnonzero(np.diff(trained, prepend=~trained[:1]))
    runs = columns.split(ids.tolist(), np.diff(starts, append=len(ids)))
    words, half = [], _LONGEST_RUN // 2
    for start, run in zip(starts, runs, strict=True):
        text = (
            decode(run)
            if len(run) <= _LONGEST_RUN
            else f"{decode(run[:half])} … {decode(run[-half:])}"
        )
        words += [(word, bool(trained[start])) for word in _WORD.findall(text)]
    return words


def flow(
    page: Page, box: Box, subject: Subject, ids: Array, labels: Array | None, most_lines: int
) -> float:
    """Write tokens as the model sees them, from the top of a box. Gives their height."""
    space = typeset.width_of(" ", SMALL)
    lines: list[list[_Word]] = [[]]
    used, words = 0.0, _words(subject, ids, labels)
    for at, (word, trained) in enumerate(words):
        shown = "↵" if word == "\n" else word
        width = typeset.width_of(typeset.one_line(shown), SMALL) + space * shown[0].isspace()
        # A turn starts on a new line, with its special token.
        is_turn = at > 0 and words[at - 1][0] == "\n" and word[0] in "<["
        if lines[-1] and (is_turn or used + width > box.width):
            lines.append([])
            used = 0
        used += width
        if lines[-1] and lines[-1][-1][1] == trained:
            shown = lines[-1].pop()[0] + shown
        lines[-1].append((shown, trained))
    if len(lines) > most_lines:
        lines[most_lines - 3 : -2] = [[("…", False)]]
    pitch = SMALL.line + 2
    for number, line in enumerate(lines):
        x, y = box.x, box.y + number * pitch
        for text, trained in line:
            lead = space * text[0].isspace()
            width = lead + typeset.width_of(typeset.one_line(text), SMALL)
            width += space * (text[-1].isspace() and not text.isspace())
            if trained:
                page.rect(Box(x, y, width, SMALL.line), _TRAINED)
            page.text(x + lead, y, text, SMALL, INK if trained or labels is None else MUTED)
            x += width
    return len(lines) * pitch


def accounts(page: Page, subject: Subject) -> None:
    """The histogram of the samples' lengths, and what became of their tokens."""
    lengths, counts = (subject.statistics[key] for key in ("token_lengths", "token_counts"))
    page.heading("Tokens", f"all of {subject.split}")
    left, right = page.row(140, gap=10).columns(2, gap=40)
    note = f"median {lengths['median']:,}; longest {lengths['longest']:,}"
    plot = charts.titled(page, left, "tokens in a sample", note)
    last = lengths["step"] * len(lengths["counts"])
    charts.columns(page, charts.axis(page, plot, "0", f"{last:,}"), lengths["counts"])
    packed = subject.statistics.get("packed")
    note = f"the rows are {packed['filled']:.1%} full" if packed else ""
    plot = charts.titled(page, right, f"{subject.statistics['tokens']:,} tokens", note)
    for number, name in enumerate(counts):
        page.text(plot.x, plot.y + 22 * number + 1, name.replace("_", " "), SMALL, MUTED)
    charts.bars(page, plot.inset(left=80), list(counts.values()), ACCENT, 22)
