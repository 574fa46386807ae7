"""Panels for the CLRS algorithms on graphs and on points. Places are complex numbers."""

import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures.clrs.state import (
    ACTIVE,
    CHOSEN,
    DONE,
    NAME,
    PLAIN,
    State,
    follow,
    write_centred,
    write_stacked,
)
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, PANEL, SMALL, TINY, WHITE, colour

_NODE_MASKS = {
    PLAIN: ("in_queue", "mask_u", "mask_v"),
    DONE: ("reach_h", "msk", "mark"),
    CHOSEN: ("is_cut_h",),
}
_FAINT = "#b9c1ca"
_MOST_ARROWS = 400
_MOST_LINES = 2000


def _lines(page: Page, ends: Array, ink: str, width: float) -> None:
    """A line between each pair of places, or a share of them if they would fill the panel."""
    if len(ends):
        ends = ends[:: 1 + len(ends) // _MOST_LINES]
        path = np.column_stack([ends, np.full(len(ends), complex(np.nan, np.nan))]).ravel()
        page.line(path.real, path.imag, ink, width)


def _arrows(page: Page, ends: Array, ink: str, width: float, gap: float) -> None:
    """Arrows that stop `gap` short of their targets. In a crowd, heads would only blur."""
    if len(ends) > _MOST_ARROWS:
        _lines(page, ends, ink, width / 3)
        return
    for start, end in ends:
        tip = end - (end - start) * min(gap / abs(end - start), 0.5)
        page.arrow((start.real, start.imag), (tip.real, tip.imag), ink, width)


def _ring(state: State) -> Array:
    """Places on the unit circle, in an order that keeps related nodes together."""
    edges, record = state.input("A") != 0, state.record
    if "output_topo" in record:
        order = follow(record["output_topo"])[::-1]
    elif "output_scc_id" in record:
        order = np.argsort(record["output_scc_id"], kind="stable").tolist()
    else:
        order, stack = [], list(reversed(range(state.nodes)))
        unseen = np.ones(state.nodes, bool)
        while stack:
            if unseen[node := stack.pop()]:
                order.append(node)
                unseen[node] = False
                stack += np.flatnonzero(edges[node] & unseen)[::-1].tolist()
    places: Array = -1j * np.exp(2j * np.pi * np.argsort(order) / state.nodes)
    return places


def _node_colours(state: State) -> Array:
    colours = np.full(state.nodes, WHITE)
    if "color" in state.values and not ("mark" in state.values and state.values["phase"]):
        colours = np.array([WHITE, PLAIN, DONE])[state.values["color"].argmax(axis=1)]
    for fill, names in _NODE_MASKS.items():
        for name in names:
            colours[state.mask(name)] = fill
    if "scc_id_h" in state.values and (state.final or state.values["phase"]):
        roots = np.unique(state.record["output_scc_id"])
        fills = [colour(2 + k) for k in np.searchsorted(roots, state.pointers("scc_id_h"))]
        colours = np.where(state.final | (colours == DONE), fills, colours)
    if "input_s" in state.record:
        colours[state.input("s") > 0] = ACTIVE
    return colours


def _links(state: State, name: str) -> Array:
    """The (node, target) pairs of a pointer hint, less the nodes that point to themselves."""
    pairs = np.column_stack([np.arange(state.nodes), state.pointers(name)])
    apart: Array = pairs[pairs[:, 0] != pairs[:, 1]]
    return apart


def _edges(page: Page, state: State, places: Array, gap: float) -> None:
    weights = state.input("A")
    edges = (weights != 0) & ~np.eye(state.nodes, dtype=bool)
    ink = _FAINT if state.values else MUTED
    if (edges != edges.T).any():
        _arrows(page, places[np.argwhere(edges)], ink, 0.7, gap)
    else:
        pairs = np.argwhere(np.triu(edges))
        weight = np.ceil(4 * weights[*pairs.T] / (weights.max() or 1))
        unit = (0.6 if weights.dtype.kind == "f" else 0.3) * (1 if state.roomy else 0.3)
        for level in np.unique(weight):
            _lines(page, places[pairs[weight == level]], ink, unit * level)

    _arrows(page, places[_links(state, "topo_h")], DONE, 1.5, gap)
    # With `low`, the search tree is only a means, and green is kept for the answer.
    ink, width = (DONE, 1.5) if "low" in state.values else (CHOSEN, 2)
    _arrows(page, places[_links(state, "pi_h")[:, ::-1]], ink, width, gap)
    _arrows(page, places[_links(state, "s_prev")[:, ::-1]], ACTIVE, 2, gap)
    for name in {"in_mst_h", "is_bridge_h"} & state.values.keys():
        _lines(page, places[np.argwhere(np.triu(state.mask(name)))], CHOSEN, 4)


def graph(page: Page, box: Box, state: State) -> None:
    """The nodes on a ring, with the edges that the algorithm has chosen drawn over the others."""
    ring, size = _ring(state), 11 if state.roomy else 4
    centre, radius = complex(box.x + box.width / 2, box.y + box.height / 2), box.height / 2 - 32
    places = centre + radius * ring
    _edges(page, state, places, size + 1)
    for node, (place, fill) in enumerate(zip(places, _node_colours(state).tolist(), strict=True)):
        page.dots([place.real], [place.imag], size, fill, INK)
        if state.roomy:
            write_centred(page, place, str(node), TINY, INK if fill in (WHITE, PLAIN) else WHITE)
    for node, names in state.variables().items():
        outward = ring[node]
        if abs(outward.real) < 0.3:
            write_centred(page, places[node] + outward * (size + 10), " ".join(names), NAME)
            continue
        at = places[node] + outward * (size + 6) - 7j * len(names) * (1 - outward.imag) - 2j
        for line, name in enumerate(names):
            y = at.imag + 14 * line
            page.text(at.real, y, name, NAME, align="left" if outward.real > 0 else "right")


def _places(page: Page, box: Box, state: State) -> Array:
    """The input's points on a panel, at one scale along both axes, and with y upwards."""
    page.rect(box, PANEL)
    x, y, plot = state.input("x"), -state.input("y"), box.inset(40, 44, 40, 28)
    scale = min(plot.width / (np.ptp(x) or 1), plot.height / (np.ptp(y) or 1))
    centred = x - (x.min() + x.max()) / 2 + 1j * (y - (y.min() + y.max()) / 2)
    places: Array = complex(plot.x + plot.width / 2, plot.y + plot.height / 2) + scale * centred
    return places


def _points(page: Page, state: State, places: Array, chosen: Array) -> None:
    named = state.variables()
    for node, place in enumerate(places):
        fill = CHOSEN if chosen[node] else ACTIVE if node in named else PLAIN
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
    if "endpoint" in state.values:
        trial = [state.node("last_point") or 0, state.node("endpoint") or 0]
        _lines(page, places[None, trial], ACTIVE, 2)
    _points(page, state, places, on_hull)


def segments(page: Page, box: Box, state: State) -> None:
    """Two segments, and the turn from i through j to k that is being tested."""
    places, crossing = _places(page, box, state), bool(state.values.get("intersect_h"))
    _lines(page, places.reshape(2, 2), CHOSEN if crossing else DONE, 2.5)
    note = ""
    if state.final:
        note = "they intersect" if crossing else "they do not intersect"
    elif state.values:
        k = state.node("k") or 0
        _lines(page, places[None, [state.node("j") or 0, k]], ACTIVE, 1.5)
        note = f"dir {state.values['dir'][k]:+.2g}"
    page.text(box.x + 8, box.bottom - SMALL.line - 2, note, SMALL)
    _points(page, state, places, np.full(4, crossing))
