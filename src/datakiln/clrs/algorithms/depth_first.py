"""Depth-first search, and the algorithms that are built on it."""

import enum
from collections.abc import Iterable, Iterator

import numpy as np

from datakiln.clrs.samplers import adjacency
from datakiln.clrs.trace import Integers, Outputs, Trace, mask, pointers, reals
from datakiln.core.schema import Array

WHITE, GRAY, BLACK = range(3)
TICK = 0.01
"""Times and counts go up by this much, which keeps them small enough for a network."""


class Event(enum.Enum):
    START = "u is the root of a new tree, and still white"
    DISCOVER = "the search arrives at u"
    DESCEND = "v is white, and becomes a child of u"
    REVISIT = "v is a neighbour of u, and not white"
    FINISH = "u has no white neighbour left"


START, DISCOVER, DESCEND, REVISIT, FINISH = Event


def search(
    trace: Trace, graph: Array, roots: Iterable[int], revisits: bool = False
) -> Iterator[tuple[Event, int, int]]:
    """Yield (event, u, v) and keep the search's own hints. The caller records the steps."""
    n = len(graph)
    neighbours = [[v for v, edge in enumerate(row) if edge] for row in graph.tolist()]
    color, below = bytearray(n), pointers(n)  # `below` links the stack, whose top is `s_last`
    trace.watch(color=color, s_prev=below)
    for s in roots:
        if color[s] != WHITE:
            continue
        u = s
        trace.set(s=s, u=s, v=s, s_last=s)
        yield START, s, s
        color[s] = GRAY
        yield DISCOVER, s, s
        while color[s] != BLACK:
            # Back at u, the benchmark looks through its neighbours from the first again.
            for v in neighbours[u]:
                if color[v] == WHITE:
                    color[v], below[v] = GRAY, u
                    trace.set(u=u, v=v, s_last=v)
                    yield DESCEND, u, v
                    u = v
                    trace.set(u=u)
                    yield DISCOVER, u, u
                    break
                if revisits:
                    trace.set(u=u, v=v, s_last=u)
                    yield REVISIT, u, v
            else:
                color[u] = BLACK
                trace.set(u=u, v=n - 1, s_last=u)
                yield FINISH, u, u
                below[u], u = u, below[u]


class Clock:
    """When each node was discovered (d) and finished (f)."""

    def __init__(self, trace: Trace, n: int) -> None:
        self.trace, self.time, self.d, self.f = trace, 0.0, reals(n), reals(n)
        trace.watch(d=self.d, f=self.f)
        trace.set(time=self.time)

    def note(self, event: Event, u: int) -> None:
        if event is DISCOVER or event is FINISH:
            self.time += TICK
            (self.d if event is DISCOVER else self.f)[u] = self.time
            self.trace.set(time=self.time)


def dfs(trace: Trace, graph: Array) -> Outputs:
    n = len(graph)
    pi, clock = pointers(n), Clock(trace, n)
    trace.watch(pi_h=pi)
    for event, u, v in search(trace, graph, range(n)):
        clock.note(event, u)
        if event is DESCEND:
            pi[v] = u
        trace.step()
    return {"pi": pi}


def _sort_topologically(trace: Trace, graph: Array, roots: Iterable[int]) -> tuple[Integers, int]:
    """Put each node at the head of a linked list as it finishes. Returns the links and the head."""
    following, head = pointers(len(graph)), None
    trace.watch(topo_h=following)
    trace.set(topo_head_h=0)
    for event, u, _ in search(trace, graph, roots):
        if event is START:
            root = u
        elif event is FINISH:
            following[u], head = u if head is None else head, u
            trace.set(topo_head_h=u)
        if event is not DISCOVER or u == root:
            trace.step()
    return following, root


def topological_sort(trace: Trace, graph: Array) -> Outputs:
    following, head = _sort_topologically(trace, graph, range(len(graph)))
    return {"topo": following, "topo_head": head}


def dag_shortest_paths(trace: Trace, graph: Array, source: int) -> Outputs:
    n = len(graph)
    pi, d, reached = pointers(n), reals(n), mask(n)
    trace.watch(pi_h=pi, d=d, mark=reached)
    trace.set(phase=0)
    following, u = _sort_topologically(trace, graph, [source])
    reached[source] = True
    while True:
        trace.step(topo_head_h=u, phase=1)
        if following[u] == u:
            return {"pi": pi}
        for v, weight in enumerate(graph[u].tolist()):
            if weight and (not reached[v] or d[u] + weight < d[v]):
                d[v], pi[v], reached[v] = d[u] + weight, u, True
        u = following[u]


def strongly_connected_components(trace: Trace, graph: Array) -> Outputs:
    """Kosaraju's algorithm: search the transposed graph, from the last node to finish."""
    n = len(graph)
    component, clock = pointers(n), Clock(trace, n)
    trace.watch(scc_id_h=component, A_t=adjacency(graph.T.copy()))
    for event, u, _ in search(trace, graph, range(n)):
        clock.note(event, u)
        trace.step(phase=0)
    latest_first = sorted(range(n), key=clock.f.__getitem__, reverse=True)
    for event, u, _ in search(trace, graph.T, latest_first):
        if event is START:
            root = u
        component[u] = root
        if event is not DISCOVER or u == root:
            clock.note(event, u)
            trace.step(phase=1)
    return {"scc_id": component}


class LowLinks:
    """A search that finds `low`: the earliest discovery that each node's subtree has an edge to."""

    def __init__(self, trace: Trace, graph: Array) -> None:
        n = len(graph)
        self.trace, self.graph, self.clock = trace, graph, Clock(trace, n)
        self.pi, self.low, self.d = pointers(n), reals(n), self.clock.d
        self.children: list[list[int]] = [[] for _ in range(n)]
        trace.watch(pi_h=self.pi, low=self.low)

    def events(self) -> Iterator[tuple[Event, int]]:
        pi, low, d = self.pi, self.low, self.d
        for event, u, v in search(self.trace, self.graph, range(len(pi)), revisits=True):
            self.clock.note(event, u)
            if event is DISCOVER:
                low[u] = d[u]
            elif event is DESCEND:
                pi[v] = u
                self.children[u].append(v)
            elif event is REVISIT:
                if v == pi[u]:
                    continue
                low[u] = min(low[u], d[v])
            elif event is FINISH:
                for child in self.children[u]:
                    low[u] = min(low[u], low[child])
            yield event, u


def articulation_points(trace: Trace, graph: Array) -> Outputs:
    tree = LowLinks(trace, graph)
    is_cut, child_count = mask(len(graph)), reals(len(graph))
    trace.watch(is_cut_h=is_cut, child_cnt=child_count)
    for event, u in tree.events():
        if event is DESCEND:
            child_count[u] += TICK
        elif event is FINISH and tree.pi[u] == u:
            is_cut[u] = len(tree.children[u]) > 1
        elif event is FINISH:
            is_cut[u] = any(tree.low[v] >= tree.d[u] for v in tree.children[u])
        trace.step()
    return {"is_cut": is_cut}


def bridges(trace: Trace, graph: Array) -> Outputs:
    tree = LowLinks(trace, graph)
    is_bridge = adjacency(graph).astype(np.int8) - 1  # -1 masks the pairs that are not edges
    trace.watch(is_bridge_h=is_bridge)
    for event, u in tree.events():
        if event is FINISH:
            for v in tree.children[u]:
                if tree.low[v] > tree.d[u]:
                    is_bridge[u, v] = is_bridge[v, u] = 1
        trace.step()
    return {"is_bridge": is_bridge}
