"""Panels for a user's own algorithm, of which only the spec is known."""

import numpy as np

from datakiln.clrs.specs import Spec
from datakiln.core.schema import Array
from datakiln.reports.figures import typeset
from datakiln.reports.figures.clrs.state import ACTIVE, CHOSEN, State, write_centred
from datakiln.reports.figures.clrs.tables import table
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, PANEL, SMALL, TINY, WHITE, paint

_MOST = {"graph": 4, "node": 10, "edge": 2}
_ROW = 26
_TABLE = 220
_NAMES = 70


def _names(spec: Spec, stage: str, location: str) -> list[str]:
    """What a panel of this stage shows at a location. The nodes' inputs stay in view."""
    stages = ("input", stage) if location == "node" else (stage,)
    found = [n for n, entry in spec.items() if entry[0] in stages and entry[1] == location]
    found.sort(key=lambda name: spec[name][0] != "input")
    return [name for name in found if name != "pos"]


def height(spec: Spec) -> int:
    def needed(stage: str) -> int:
        graph, node, edge = (min(len(_names(spec, stage, at)), most) for at, most in _MOST.items())
        return _ROW * (graph + node + 1) + (_TABLE if edge else 0)

    return max(map(needed, ("input", "hint", "output"))) + 2 * SMALL.line


def features(page: Page, box: Box, state: State) -> None:
    """A line for each feature of the graph, a row for each of the nodes, and tables for edges."""
    stage = "output" if state.final else "hint" if state.values else "input"
    found = {location: _names(state.spec, stage, location) for location in _MOST}
    graph, node, edge = (found[location][:most] for location, most in _MOST.items())
    if node and state.roomy:
        for number, cell in enumerate(_cells(box, state)):
            write_centred(page, cell.centre, str(number), TINY, MUTED)
    rest = box.inset(top=_ROW if node else 0)
    for name in node + graph:
        page.text(rest.x, rest.y + 3, name, SMALL, INK, _NAMES - 4)
        if name in node:
            _row(page, rest, state, name)
        else:
            page.text(rest.x + _NAMES, rest.y + 3, f"{_value(state, name):.4g}", SMALL)
        rest = rest.inset(top=_ROW)
    for name, cell in zip(edge, rest._replace(height=_TABLE).columns(2, 10), strict=False):
        page.text(cell.x + 20, cell.y + 3, name, SMALL, INK, cell.width - 20)
        table(page, cell._replace(height=cell.width + 6).inset(top=6), _pixels(state, name))
    if left_out := sum(map(len, found.values())) - len(graph + node + edge):
        page.text(box.x, box.bottom - TINY.line, f"and {left_out} more", TINY, MUTED)


def _value(state: State, name: str, whole_run: bool = False) -> Array:
    stage, _, type_ = state.spec[name]
    during = stage == "hint" and not whole_run
    value = np.asarray(state.values[name] if during else state.record[f"{stage}_{name}"])
    return value.argmax(axis=-1) if type_ == "categorical" else value


def _pixels(state: State, name: str) -> Array:
    stage, _, type_ = state.spec[name]
    value = np.atleast_2d(_value(state, name))
    if type_ not in ("mask", "mask_one"):
        every = _value(state, name, whole_run=True)
        return state.key.shades(value, (every.min(), every.max()), "Blues", name)
    ink, meaning = (CHOSEN, "set in an output") if stage == "output" else (ACTIVE, "set")
    if (value > 0).any():
        state.key.mark("square", ink, meaning)
    return np.where((value > 0)[..., None], paint(ink), paint(PANEL))


def _cells(box: Box, state: State) -> list[Box]:
    return box._replace(height=_ROW - 3).inset(left=_NAMES).columns(state.nodes, gap=0)


def _row(page: Page, box: Box, state: State, name: str) -> None:
    pixels, cells = _pixels(state, name), _cells(box, state)
    page.image(box._replace(height=_ROW - 3).inset(left=_NAMES), pixels, stretch=True)
    if state.spec[name][2] in ("mask", "mask_one"):
        return
    texts = [f"{value:.2f}" if value % 1 else f"{value:.0f}" for value in _value(state, name)]
    texts = [text.replace("0.", ".") if abs(float(text)) < 1 else text for text in texts]
    if max(typeset.width_of(text, TINY) for text in texts) < cells[0].width:
        for cell, text, fill in zip(cells, texts, pixels[0], strict=True):
            write_centred(page, cell.centre, text, TINY, WHITE if fill.mean() < 150 else INK)
