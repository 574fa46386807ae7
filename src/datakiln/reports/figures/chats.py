"""Chats as their turns, and tokenized ones with the trained tokens highlighted."""

import itertools

import numpy as np

from datakiln.core import chats
from datakiln.core.schema import Record
from datakiln.reports.figures import charts, tokens
from datakiln.reports.figures.page import INNER, MARGIN, Box, Page
from datakiln.reports.figures.style import BODY, MUTED, RULE, SMALL, STRONG, colour
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import number

_EXAMPLES = 3
_MOST_TURNS = 7
_GUTTER = 110
_COLOURS = {"user": colour(0), "assistant": colour(2), "chosen": colour(2), "rejected": colour(7)}


def suits(subject: Subject) -> bool:
    return bool(chats.conversations_in(subject.schema) or _tokenized(subject))


def _tokenized(subject: Subject) -> list[str]:
    """What comes before `input_ids` and `labels` in the names of each such pair of fields."""
    names = [name for name, field in subject.schema.items() if field.meta.get("tokens")]
    prefixes = [name.removesuffix("input_ids") for name in names]
    return [prefix for prefix in prefixes if f"{prefix}labels" in subject.schema]


def draw(page: Page, subject: Subject) -> None:
    records, prefixes = subject.records(range(_EXAMPLES)), _tokenized(subject)
    note = subject.sample_note(len(records))
    page.heading("Chats", f"{note}; {tokens.LEGEND}" if prefixes else note)
    has_turns = bool(chats.conversations_in(subject.schema))
    for record in records:
        top, box = page.y, Box(MARGIN + 16, page.y, INNER - 16, 0)
        cells = iter(box.columns(has_turns + bool(prefixes), gap=30))
        heights = [_turns(page, next(cells), record, subject) if has_turns else 0.0, 0.0]
        for cell, prefix in itertools.product(cells, prefixes):
            ids, labels = record[f"{prefix}input_ids"], record[f"{prefix}labels"]
            note = f"{prefix.rstrip('_')} {len(ids):,} tokens, {(labels >= 0).sum():,} trained"
            heights[1] += page.text(cell.x, top + heights[1], note, SMALL, MUTED).height
            below = cell._replace(y=top + heights[1])
            heights[1] += tokens.flow(page, below, subject, ids, labels, 18 // len(prefixes)) + 6
        page.rect(Box(MARGIN, top, 4, max(heights)), RULE)
        page.y = top + max(heights) + 22
    if "token_lengths" in subject.statistics:
        tokens.accounts(page, subject)
    elif has_turns:
        _lengths(page, subject)


def _turns(page: Page, box: Box, record: Record, subject: Subject) -> float:
    turns = []
    for group in chats.conversations_in(subject.schema):
        calls = record.get(f"{group}/tool_calls", itertools.repeat(""))
        each = zip(record[f"{group}/role"], record[f"{group}/content"], calls, strict=False)
        is_answer = group in chats.PAIR[1:]
        turns += [(group if is_answer else role, f"{text} {call}") for role, text, call in each]
    if (hidden := len(turns) - _MOST_TURNS) > 0:
        turns[_MOST_TURNS - 3 : -2] = [("", f"… {hidden + 1:,} more turns")]
    height = 0.0
    for role, text in turns:
        ink, y = _COLOURS.get(role, MUTED), box.y + height
        page.text(box.x, y, role, STRONG, ink, _GUTTER - 8)
        height += max(page.paragraph(box._replace(y=y).inset(left=_GUTTER), text), BODY.line) + 4
    return height


def _lengths(page: Page, subject: Subject) -> None:
    each = [subject.column(f"{group}/content") for group in chats.conversations_in(subject.schema)]
    texts = [list(itertools.chain(*row)) for row in zip(*each, strict=True)]
    found = {"turns": list(map(len, texts)), "characters": [sum(map(len, t)) for t in texts]}
    page.heading("Lengths", subject.sample_note(len(texts)))
    for cell, (name, sizes) in zip(page.row(140, 10).columns(2, 40), found.items(), strict=True):
        plot = charts.titled(page, cell, name, f"median {number(np.median(sizes))}")
        charts.histogram(page, plot, sizes, span=(0, max(sizes)))
