"""Graphs, from a list of edges or from an adjacency matrix."""

import numpy as np

from datakiln.core.errors import plural
from datakiln.core.schema import Array
from datakiln.reports.figures import pictures
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import MUTED, PANEL, TINY, WHITE, colour
from datakiln.reports.figures.subject import Subject

_MOST_NODES = 150
_HEIGHT = 250
_ADJACENCY = ("adjacency", "adjacency_matrix", "adj")


def _arrays(subject: Subject, axes: int, *parts: str) -> list[str]:
    fields = {name: subject.schema[name] for name in subject.parts("tensor", *parts)}
    return [name for name, field in fields.items() if len(field.shape) == axes and not field.depth]


def _edge_fields(subject: Subject) -> list[str]:
    """The field of the edges, or the two of their ends; none if this is no graph."""
    schema = subject.schema
    pairs = [name for name in _arrays(subject, 2, "edge_index") if 2 in schema[name].shape]
    ends = _arrays(subject, 1, "senders")[:1] + _arrays(subject, 1, "receivers")[:1]
    names = pairs[:1] or (ends if len(ends) == 2 else [])
    if names and all(np.dtype(schema[name].dtype).kind in "iu" for name in names):
        return names
    return [n for n in _arrays(subject, 2, *_ADJACENCY) if len(set(schema[n].shape)) == 1][:1]


def suits(subject: Subject) -> bool:
    return bool(_edge_fields(subject))


def draw(page: Page, subject: Subject) -> None:
    names, about = _edge_fields(subject), pictures.caption_fields(subject, 1)
    features = _arrays(subject, 2, "node_feat")[:1]
    is_matrix = names[0] in _arrays(subject, 2, *_ADJACENCY)
    records = subject.records(subject.varied_rows(8), names + about + features)
    note = f"nodes coloured by {features[0]}, " if features else ""
    page.heading("Graphs", f"{note}from {subject.split}")
    cells = pictures.captioned(page, pictures.captions_of(records, about, subject), 4, _HEIGHT)
    for cell, record in zip(cells, records, strict=True):
        kinds = _node_kinds(record[features[0]]) if features else np.zeros(0, np.int64)
        _graph(page, cell, _edges([record[name] for name in names], is_matrix), kinds)


def _edges(values: list[Array], is_matrix: bool) -> Array:
    """Pairs of node numbers, each once, without loops or padding."""
    if len(values) == 2:
        pairs = np.array(list(zip(*values, strict=False))).reshape(-1, 2)
    elif is_matrix:
        pairs = np.argwhere(values[0])
    else:
        pairs = values[0] if values[0].shape[1] == 2 else values[0].T
    pairs = np.sort(pairs.astype(np.int64), axis=1)
    return np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] != pairs[:, 1])], axis=0)


def _node_kinds(features: Array) -> Array:
    """A number for each node: its first feature, or the first that is set if they are flags."""
    values = np.nan_to_num(np.asarray(features, np.float64), posinf=0, neginf=0)
    if not values.size:
        return np.zeros(0, np.int64)
    flags = np.isin(values, (0, 1)).all()
    kinds: Array = values.argmax(axis=1) if flags else np.abs(values[:, 0]) % 1000
    return kinds.astype(np.int64)


def _graph(page: Page, box: Box, edges: Array, kinds: Array) -> None:
    page.rect(box, PANEL)
    nodes, ends = np.unique(edges, return_inverse=True)
    note = f"{plural(len(nodes), 'linked node')}, {plural(len(edges), 'edge')}"
    if len(nodes) > _MOST_NODES:
        note += f"; {_MOST_NODES} drawn"
    page.text(box.x + 6, box.y + 3, note, TINY, MUTED, box.width - 12)
    if not len(nodes):
        return
    nodes, ends = nodes[:_MOST_NODES], ends.reshape(-1, 2)
    ends = ends[ends.max(axis=1) < _MOST_NODES]
    places = box.inset(14, 28, 14, 14).place(layout(len(nodes), ends) @ np.array([1, 1j]))
    xs, ys = places.real, places.imag
    breaks = np.full((len(ends), 1), np.nan)
    across, down = (np.hstack([axis[ends], breaks]).ravel() for axis in (xs, ys))
    page.line(across, down, MUTED, 1.2)
    shades = np.array([kinds[node] if node < len(kinds) else 0 for node in nodes])
    for shade in np.unique(shades):
        chosen = shades == shade
        page.dots(xs[chosen], ys[chosen], 6 if len(nodes) < 50 else 4, colour(shade), WHITE)


def layout(count: int, edges: Array) -> Array:
    """Points whose distances are near to those in the graph."""
    import networkx  # slow to import, and no other kind of figure needs it

    graph = networkx.empty_graph(count)
    graph.add_edges_from(edges.tolist())
    hops = networkx.floyd_warshall_numpy(graph)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1  # or separate parts would overlap
    distances = {node: dict(enumerate(row)) for node, row in enumerate(hops)}
    return np.array(list(networkx.kamada_kawai_layout(graph, distances).values()))
