"""Panels for the CLRS algorithms on graphs. Places are complex numbers."""

from typing import Literal

import numpy as np

from datakiln.core.schema import Array
from datakiln.reports.figures import typeset
from datakiln.reports.figures.clrs.state import (
    ACTIVE,
    CHOSEN,
    DONE,
    NAME,
    PLAIN,
    State,
    arrows,
    follow,
    lines,
    write_centred,
)
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, MUTED, TINY, WHITE, Font, colour

_FAINT = "#b9c1ca"
_DISTANCE = colour(4)
_MOST_HEADS = 400
_MOST_WEIGHTS = 45
_PATHS = {"bellman_ford", "dag_shortest_paths", "dijkstra"}
_WEIGHTED = {*_PATHS, "mst_kruskal", "mst_prim"}
_TREES = {"mst_prim": "spanning tree"} | dict.fromkeys([*_PATHS, "bfs"], "shortest paths")
_MARKED = {"dijkstra": "distance is final", "mst_prim": "in the tree"}


def graph(page: Page, box: Box, state: State) -> None:
    """The nodes on a ring, with the edges that the algorithm has chosen drawn over the others."""
    ring, size = _ring(state), 11 if state.roomy else 4
    places = box.centre + (box.height / 2 - 36) * ring
    edges = _all_edges(page, state, places, size + 1)
    chosen = _chosen_edges(page, state, places, size + 1)
    if state.algorithm in _WEIGHTED and state.roomy:
        labelled = chosen if state.values or len(edges) > _MOST_WEIGHTS else edges
        _weights(page, state, places, labelled)
    for node, (place, fill) in enumerate(zip(places, _node_colours(state), strict=True)):
        page.dots([place.real], [place.imag], size, fill, INK)
        if state.roomy:
            write_centred(page, place, str(node), TINY, INK if fill in (WHITE, PLAIN) else WHITE)
    for node, labels in _labels(state).items():
        _write_outside(page, places[node] + ring[node] * (size + 5), ring[node], labels)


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


def _node_colours(state: State) -> list[str]:
    """Where a node is several things at once, the last of them shows."""
    layers, values = [], state.values
    if "color" in values and not ("mark" in values and values["phase"]):
        _, is_open, finished = values["color"].T > 0
        layers += [(is_open, PLAIN, "being searched"), (finished, DONE, "finished")]
    layers += [
        (state.mask("in_queue"), PLAIN, "in the queue"),
        (state.mask("mask_u") | state.mask("mask_v"), PLAIN, "on the way to its set's root"),
        (state.mask("reach_h") | state.mask("msk"), DONE, "reached"),
        (state.mask("mark"), DONE, _MARKED.get(state.algorithm, "reached, in phase 1")),
        (state.mask("is_cut_h"), CHOSEN, "articulation point"),
    ]
    if "scc_id_h" in values and (state.final or values["phase"]):
        assigned = np.ones(state.nodes, bool) if state.final else finished
        roots, sizes = np.unique(state.record["output_scc_id"], return_counts=True)
        layers.append((assigned, MUTED, "a component by itself"))
        for number, root in enumerate(roots[sizes > 1]):
            members = assigned & (state.pointers("scc_id_h") == root)
            layers.append((members, colour(2 + number % 7), "larger components"))
    if "input_s" in state.record:
        layers.append((state.input("s") > 0, ACTIVE, "source"))
    looks = {node: look for nodes, *look in layers for node in np.flatnonzero(nodes).tolist()}
    return [
        state.key.mark("dot", *looks[node]) if node in looks else WHITE
        for node in range(state.nodes)
    ]


def _links(state: State, name: str) -> Array:
    """The (target, node) pairs of a pointer hint, less the nodes that point to themselves."""
    pairs = np.column_stack([state.pointers(name), np.arange(state.nodes)])
    apart: Array = pairs[pairs[:, 0] != pairs[:, 1]]
    return apart


def _all_edges(page: Page, state: State, places: Array, gap: float) -> Array:
    """Draws the input's edges, and gives their ends."""
    weights = state.input("A") * ~np.eye(state.nodes, dtype=bool)
    directed = (weights != weights.T).any()
    pairs = np.argwhere(weights if directed else np.triu(weights))
    ink, widths = _FAINT if state.values else MUTED, np.full(len(pairs), 0.7 if directed else 1.2)
    if state.algorithm in _WEIGHTED and len(pairs):
        values = weights[*pairs.T]
        shares = (values - min(values.min(), 0)) / (values.max() - min(values.min(), 0) or 1)
        widths = np.maximum(np.ceil(4 * shares), 1) * (0.4 if directed else 0.6)
        state.key.mark("line", MUTED, "edge, wider if heavier")
    for width in np.unique(widths):
        ends, thinned = places[pairs[widths == width]], width * (1 if state.roomy else 0.3)
        if directed and len(pairs) <= _MOST_HEADS:
            arrows(page, ends, ink, thinned, gap)
        else:
            lines(page, ends, ink, thinned)
    return pairs


def _chosen_edges(page: Page, state: State, places: Array, gap: float) -> Array:
    """Draws what the algorithm has linked, and gives the ends of its tree's edges."""
    tree = _links(state, "pi_h")
    # With `low`, the search tree is only a means, and green is kept for the answer.
    tree_ink = DONE if "low" in state.values else CHOSEN
    for pairs, ink, meaning in (
        (_links(state, "topo_h")[:, ::-1], DONE, "topological order"),
        (tree, tree_ink, _TREES.get(state.algorithm, "search tree")),
        (_links(state, "s_prev"), ACTIVE, "stack"),
    ):
        if len(pairs):
            ink = state.key.mark("arrow", ink, meaning)
            arrows(page, places[pairs], ink, 1.5 if ink == DONE else 2, gap)
    for name, meaning in ("in_mst_h", "spanning forest"), ("is_bridge_h", "bridge"):
        if state.mask(name).any():
            tree = np.argwhere(np.triu(state.mask(name)))
            lines(page, places[tree], state.key.mark("line", CHOSEN, meaning), 4)
    return tree


def _weights(page: Page, state: State, places: Array, pairs: Array) -> None:
    """Each edge's weight, at the point along it that is freest of other labels."""
    taken, centre = list(places), places.mean()
    shares = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74, 0.18, 0.82])
    for start, end in pairs[np.argsort(abs(np.diff(places[pairs])).ravel().round(), kind="stable")]:
        spots = places[start] + shares * (places[end] - places[start])
        if abs(places[end] - places[start]) < 80:  # a label would hide so short an edge
            spots = spots[:1] + (centre - spots[0]) / abs(centre - spots[0]) * 18
        apart = spots[:, None] - np.array(taken)
        room = np.maximum(abs(apart.real) / 32, abs(apart.imag) / 17).min(axis=1)
        spot = spots[np.minimum(room, 1).round(2).argmax()]
        taken.append(spot)
        text = _short(state.input("A")[start, end])
        width = typeset.width_of(text, TINY) + 3
        page.rect(Box(spot.real - width / 2, spot.imag - 6, width, 12), WHITE)
        write_centred(page, spot, text, TINY)
        state.key.text(text, TINY, INK, "weight")


def _short(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 10 else f"{value:.3g}"


def _distances(state: State) -> dict[int, float]:
    """Of the nodes that have one: the hint during a run, and in the end the length of its path."""
    if not state.final:
        known = state.mask("mark") | state.mask("in_queue") | state.mask("msk")
        hint = state.values.get("d", state.values.get("key"))
        return {} if hint is None else {node: hint[node] for node in np.flatnonzero(known).tolist()}
    if state.algorithm not in _PATHS:
        return {}
    found, waiting = {}, [(int(state.input("s").argmax()), 0.0)]
    links = _links(state, "pi_h")
    while waiting:
        node, distance = waiting.pop()
        found[node] = distance
        for child in links[links[:, 0] == node, 1].tolist():
            if child not in found:
                waiting.append((child, distance + state.input("A")[node, child]))
    return found


def _labels(state: State) -> dict[int, list[tuple[str, Font, str]]]:
    """What stands beside each node: its distance, and the hints that name it."""
    labels: dict[int, list[tuple[str, Font, str]]] = {}
    if state.algorithm in _WEIGHTED and state.roomy:
        meaning = "distance from the source" if state.algorithm in _PATHS else "key"
        for node, distance in _distances(state).items():
            labels[node] = [(_short(distance), NAME, _DISTANCE)]
            state.key.text(_short(distance), NAME, _DISTANCE, meaning)
    for node, names in state.variables().items():
        labels.setdefault(node, []).extend((name, NAME, INK) for name in names)
    return labels


def _write_outside(
    page: Page, at: complex, outward: complex, labels: list[tuple[str, Font, str]]
) -> None:
    """Above and below the ring the labels stand in a line, and elsewhere in a column."""
    if abs(outward.real) < 0.3:
        x = at.real - sum(typeset.width_of(text, font) + 5 for text, font, _ in labels) / 2 + 2
        for text, font, ink in labels:
            x = page.text(x, at.imag + 6 * outward.imag - font.line / 2, text, font, ink).right + 5
        return
    top = at.imag - 7 * len(labels) * (1 - outward.imag) - 2
    for line, (text, font, ink) in enumerate(labels):
        side: Literal["left", "right"] = "left" if outward.real > 0 else "right"
        page.text(at.real, top + 14 * line, text, font, ink, align=side)
