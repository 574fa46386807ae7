"""Panels for the CLRS algorithms on points. Places are complex numbers."""

import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures.clrs.state import (
    ACTIVE,
    CHOSEN,
    DONE,
    State,
    lines,
    write_stacked,
)
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, PANEL, SMALL


def _places(page: Page, box: Box, state: State) -> Array:
    """The input's points on a panel, at one scale along both axes, and with y upwards."""
    page.rect(box, PANEL)
    return box.inset(40, 44, 40, 28).place(state.input("x") - 1j * state.input("y"))


def _points(page: Page, state: State, places: Array, chosen: Array, meaning: str) -> None:
    named = state.variables()
    for place, fill in zip(places, state.colours(chosen, "dot", meaning), strict=True):
        page.dots([place.real], [place.imag], 6 if state.roomy else 4, fill, INK)
    for node, names in named.items():
        write_stacked(page, places[node] - 7j, names)


def hull(page: Page, box: Box, state: State) -> None:
    """The points, and the way around those that are on the hull so far."""
    places, on_hull = _places(page, box, state), state.mask("in_hull_h")
    if on_hull.any():
        corners = places[on_hull]
        around = corners - corners[corners.imag.argmax()]
        corners = corners[np.lexsort([abs(around), abs(np.angle(around))])]
        way = np.append(corners, corners[0]) if state.final else corners
        page.line(way.real, way.imag, CHOSEN, 2)
    trial = [state.node("last_point") or 0, state.node("endpoint") or 0]
    if trial[0] != trial[1]:
        lines(page, places[None, trial], state.key.mark("line", ACTIVE, "best next edge so far"), 2)
    _points(page, state, places, on_hull, "on the hull so far")


def segments(page: Page, box: Box, state: State) -> None:
    """Two segments, and the turn from i through j to k that is being tested."""
    places, crossing = _places(page, box, state), bool(state.values.get("intersect_h"))
    ink, meaning = (CHOSEN, "they intersect") if crossing else (DONE, "the segments")
    lines(page, places.reshape(2, 2), state.key.mark("line", ink, meaning), 2.5)
    note = ""
    if state.final:
        note = "they intersect" if crossing else "they do not intersect"
    elif state.values:
        j, k = state.node("j") or 0, state.node("k") or 0
        lines(page, places[None, [j, k]], state.key.mark("line", ACTIVE, "the turn"), 1.5)
        note = f"dir {state.values['dir'][k]:+.2g}"
    page.text(box.x + 8, box.bottom - SMALL.line - 2, note, SMALL)
    _points(page, state, places, np.full(4, crossing), meaning)
