"""Graphs, from a list of edges or from an adjacency matrix."""

import re

import numpy as np

from datakiln.core.errors import plural
from datakiln.core.schema import Array, Record
from datakiln.reports.figures import pictures
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import MUTED, PANEL, SMALL, TINY, WHITE, colour
from datakiln.reports.figures.subject import Subject

_MOST_NODES = 150
_HEIGHT = 250
# The names that PyTorch Geometric, Jraph and TFDS give to the parts of a graph.
_EDGES = re.compile("edge_?(index|list)|edges$", re.I)
_ADJACENCY = re.compile("adj|pair_mask", re.I)
_NODES = re.compile("node_?feat|atoms$|nodes$", re.I)


def _edge_fields(subject: Subject) -> list[str]:
    """The field of the edges, or the two of their ends; none if this is no graph."""
    tensors = {n: f for n, f in subject.schema.items() if f.kind == "tensor" and not f.depth}
    for name, field in tensors.items():
        shape, whole = field.shape, np.dtype(field.dtype).kind in "iu"
        if _EDGES.search(name) and whole and len(shape) == 2 and 2 in shape:
            return [name]
        if _ADJACENCY.search(name) and len(shape) == 2 and shape[0] == shape[1]:
            return [name]
        if "senders" in name and whole and len(shape) == 1:
            ends = [n for n in tensors if "receivers" in n and tensors[n].shape == shape]
            if ends:
                return [name, ends[0]]
    return []


def suits(subject: Subject) -> bool:
    return bool(_edge_fields(subject))


def draw(page: Page, subject: Subject) -> None:
    names, captions = _edge_fields(subject), pictures.caption_fields(subject, 1)
    features = [name for name in subject.fields("tensor") if _NODES.search(name)]
    features = [name for name in features if len(subject.schema[name].shape) == 2][:1]
    records = subject.records(subject.varied_rows(8), names + captions + features)
    note = f"nodes coloured by {features[0]}, " if features else ""
    page.heading("Graphs", f"{note}from {subject.split}")
    cells = page.grid(len(records), 4, _HEIGHT + len(captions) * SMALL.line, gap=14)
    for cell, record in zip(cells, records, strict=True):
        kinds = _node_kinds(record[features[0]]) if features else np.zeros(0, np.int64)
        _graph(page, cell._replace(height=_HEIGHT), edges_of(record, names), kinds)
        pictures.caption(page, cell.inset(top=_HEIGHT), record, captions, subject)


def edges_of(record: Record, names: list[str]) -> Array:
    """Pairs of node numbers, each once, without loops or padding."""
    value = np.asarray(record[names[0]])
    if len(names) == 2:
        pairs = np.array(list(zip(value, record[names[1]], strict=False))).reshape(-1, 2)
    elif _ADJACENCY.search(names[0]):
        pairs = np.argwhere(value)
    else:
        pairs = value if value.shape[1] == 2 else value.T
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
    points = layout(len(nodes), ends)
    area = box.inset(14, 28, 14, 14).fit(*np.maximum(np.ptp(points, axis=0), 0.1))
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 0.1)
    xs, ys = area.x + points[:, 0] * area.width, area.y + points[:, 1] * area.height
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
