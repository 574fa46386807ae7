"""Panels for the CLRS algorithms whose nodes stand in a row: keys, tasks and strings."""

from collections.abc import Sequence

import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures import typeset
from datakiln.reports.figures.clrs.state import (
    CHOSEN,
    NAME,
    State,
    follow,
    write_centred,
    write_stacked,
)
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import BODY, INK, MUTED, PANEL, RULE, SMALL, TINY

LETTERS = "ACGT"
_LETTER_COLOURS = "#b8e0c2", "#b9d3ee", "#fbdca3", "#f3bfc0"
_ANSWERS = {
    "binary_search": "where the target belongs",
    "find_maximum_subarray_kadane": "largest sum so far",
    "minimum": "least so far",
    "quickselect": "median",
}
_RANGES = ("p", "r"), ("low", "high"), ("best_low", "best_high")


def bars(
    page: Page,
    box: Box,
    heights: Array,
    colours: Sequence[str],
    below: Sequence[object],
    above: dict[int, list[str]] | None = None,
    level: float | None = None,
) -> None:
    """Bars from zero, with labels below, names above some, and a line across at `level`."""
    plot, pitch = box.inset(top=58, bottom=TINY.line + 6), box.width / len(heights)
    low, high = min(heights.min(), level or 0, 0), max(heights.max(), level or 0, 0)

    def y_of(value: float) -> float:
        return float(plot.bottom - (value - low) / (high - low or 1) * plot.height)

    page.rect(Box(plot.x, y_of(0), plot.width, 1), RULE)
    for place, height in enumerate(heights):
        top, bottom = sorted([y_of(height), y_of(0)])
        x = plot.x + (place + 0.5) * pitch
        page.rect(Box(x - 0.42 * pitch, top, 0.84 * pitch, max(bottom - top, 3)), colours[place])
        if below:
            page.text(x, plot.bottom + 6, str(below[place]), TINY, MUTED, align="center")
    if level is not None:
        page.line([plot.x, plot.right], [y_of(level)] * 2, INK, 1)
    taken: list[Box] = []
    for place, names in (above or {}).items():
        x, width = plot.x + (place + 0.5) * pitch, max(typeset.width_of(n, NAME) for n in names)
        bottom = y_of(max(heights[place], 0)) - 2
        for other in sorted(taken, key=lambda other: -other.y):  # rise above the names in the way
            beside = x + width / 2 < other.x or other.right < x - width / 2
            if not beside and other.y < bottom < other.bottom + 14 * len(names):
                bottom = other.y
        write_stacked(page, complex(x, bottom), names)
        taken.append(Box(x - width / 2, bottom - 14 * len(names), width, 14 * len(names)))


def _node_bars(
    page: Page, box: Box, state: State, field: str, order: list[int], colours: list[str]
) -> None:
    labels, meaning = np.arange(state.nodes), "place in the input"
    if field == "w":
        labels, meaning = state.input("d"), "deadline"
    if state.roomy:
        state.key.text(str(labels[order[0]]), TINY, MUTED, meaning)
    bars(
        page,
        box,
        state.input(field)[order],
        [colours[node] for node in order],
        below=labels[order].tolist() if state.roomy else (),
        above={order.index(node): names for node, names in state.variables().items()},
        level=state.record.get("input_target"),
    )


def keys(page: Page, box: Box, state: State) -> None:
    """A bar for each key, in the order of the moment."""
    order = follow(state.pointers("pred_h")) if "pred_h" in state.values else [*range(state.nodes)]
    chosen = state.mask("median_h") | state.mask("return_h") | state.mask("min_h")
    if state.final and "pred_h" in state.values:
        chosen[:] = True
    for ends in _RANGES:
        if ends[0] in state.values:
            low, high = sorted(order.index(state.node(end) or 0) for end in ends)
            pitch = box.width / state.nodes
            span = box.inset(left=low * pitch, right=box.width - (high + 1) * pitch)
            page.rect(span, state.key.mark("square", PANEL, f"from {ends[0]} to {ends[1]}"))
            if ends[0] == "best_low":
                chosen[low : high + 1] = True
    if "input_target" in state.record:
        state.key.mark("line", INK, "target")
    colours = state.colours(chosen, "square", _ANSWERS.get(state.algorithm, "sorted"))
    _node_bars(page, box, state, "key", order, colours)


def tasks(page: Page, box: Box, state: State) -> None:
    """A bar for each task's weight, heaviest first once the run has begun."""
    order = np.argsort(-state.input("w")).tolist() if state.values else [*range(state.nodes)]
    colours = state.colours(state.mask("selected_h"), "square", "selected")
    _node_bars(page, box, state, "w", order, colours)


def activities(page: Page, box: Box, state: State) -> None:
    """An interval for each activity, earliest finish first once the run has begun."""
    start, finish = state.input("s"), state.input("f")
    order = finish.argsort().tolist() if state.values else range(state.nodes)
    colours = state.colours(state.mask("selected_h"), "square", "selected")
    plot = box.inset(left=24, right=34)
    pitch, scale = plot.height / state.nodes, plot.width / (finish.max() - start.min() or 1)
    for row, node in enumerate(order):
        x, y = plot.x + (start[node] - start.min()) * scale, plot.y + (row + 0.5) * pitch
        bar = Box(x, y - 0.4 * pitch, max((finish[node] - start[node]) * scale, 2), 0.8 * pitch)
        page.rect(bar, colours[node])
        names = " ".join(state.variables().get(node, []))
        page.text(bar.right + 4, y - NAME.line / 2, names, NAME)
        if state.roomy:
            write_centred(page, complex(box.x + 8, y), str(node), TINY, MUTED)


def _shift(state: State, text_length: int) -> int:
    """Where the pattern lies along the text."""
    if "q" not in state.values or not state.values["phase"]:
        return state.node("s") or 0
    matched = 0 if state.values["q_reset"] else (state.node("q") or 0) - text_length + 1
    return (state.node("i") or 0) - matched


def strings(page: Page, box: Box, state: State) -> None:
    """The text, and under it the pattern at its present shift."""
    letters = state.input("key").argmax(axis=1)
    text_length = int((state.input("string") == 0).sum())
    shift, pitch, middle = _shift(state, text_length), box.width / state.nodes, box.y + 70
    for node, letter in enumerate(letters):
        in_text = node < text_length
        column = node if in_text else shift + node - text_length
        cell = Box(box.x + column * pitch, middle - 32 if in_text else middle + 2, 0.92 * pitch, 30)
        page.rect(cell, _LETTER_COLOURS[letter])
        if state.roomy:
            write_centred(page, cell.centre, LETTERS[letter], BODY)
        else:
            state.key.mark("square", _LETTER_COLOURS[letter], LETTERS[letter])
        names = state.variables().get(node, [])
        write_stacked(page, cell.centre + (-17j if in_text else 17j), names, upwards=in_text)
    if state.final:
        width = (state.nodes - text_length) * pitch
        match = Box(box.x + shift * pitch - 2, middle - 35, width + 2, 70)
        page.rect(match, None, state.key.mark("frame", CHOSEN, "the first match"), 2.5)
    elif "is_reset" in state.values:
        _prefix_table(page, box.inset(top=148), state, letters, text_length)


def _prefix_table(page: Page, box: Box, state: State, letters: Array, first: int) -> None:
    """For each start of the pattern, the length of the longest shorter one that it ends with."""
    lengths = np.where(state.mask("is_reset"), 0, state.pointers("pi") - first + 1)
    known = state.mask("is_reset") | (state.pointers("pi") != np.arange(state.nodes))
    left = page.text(box.x, box.y + 24, "prefix table", SMALL, MUTED).right + 10
    pitch = min((box.right - left) / (state.nodes - first), 26)
    for column, node in enumerate(range(first, state.nodes)):
        cell = Box(left + column * pitch, box.y, 0.92 * pitch, 22)
        page.rect(cell, _LETTER_COLOURS[letters[node]])
        page.rect(cell._replace(y=cell.bottom), None, RULE)
        if pitch >= 14:
            write_centred(page, cell.centre, LETTERS[letters[node]], SMALL)
            write_centred(page, cell.centre + 22j, str(lengths[node]) if known[node] else "", SMALL)
