"""Breadth-first search, shortest paths and spanning trees. A weight of 0 means no edge."""

from collections.abc import Callable

import numpy as np

from datakiln.clrs.samplers import adjacency
from datakiln.clrs.trace import Outputs, Trace, mask, pointers, reals
from datakiln.core.schema import Array


def bfs(trace: Trace, graph: Array, source: int) -> Outputs:
    pi = np.arange(len(graph))
    reached = pi == source
    trace.watch(reach_h=reached, pi_h=pi)
    while True:
        trace.step()
        outward = (graph != 0) & reached[:, None] & ~reached
        found = outward.any(axis=0)
        if not found.any():
            return {"pi": pi}
        pi[found] = outward.argmax(axis=0)[found]
        reached |= found


def bellman_ford(trace: Trace, graph: Array, source: int) -> Outputs:
    pi, d = np.arange(len(graph)), np.zeros(len(graph))
    reached = pi == source
    trace.watch(pi_h=pi, d=d, msk=reached)
    weight = np.where(graph != 0, graph, np.inf)
    while True:
        trace.step()
        distance = np.where(reached, d, np.inf)
        through = distance[:, None] + weight
        best = through.min(axis=0)
        better = best < distance
        if not better.any():
            return {"pi": pi}
        d[better], pi[better], reached[better] = best[better], through.argmin(axis=0)[better], True


def floyd_warshall(trace: Trace, graph: Array) -> Outputs:
    n = len(graph)
    d, known = graph.copy(), adjacency(graph)
    pi = np.arange(n, dtype=np.int32).repeat(n).reshape(n, n)
    trace.watch(Pi_h=pi, D=d, msk=known)
    for k in range(n):
        trace.step(k=k)
        through = d[:, k, None] + d[k]
        better = known[:, k, None] & known[k] & (~known | (through < d))
        np.copyto(d, through, where=better)
        np.copyto(pi, pi[k], where=better)
        known |= better
    return {"Pi": pi}


def _grow_tree(
    trace: Trace, graph: Array, source: int, hint: str, rank: Callable[[float, float], float]
) -> Outputs:
    """Keep adding the queued node of least key. `rank(key of u, weight)` is an edge's offer."""
    n = len(graph)
    pi, key, done, queued = pointers(n), reals(n), mask(n), mask(n)
    trace.watch(pi_h=pi, mark=done, in_queue=queued, **{hint: key})
    queued[source] = True
    trace.step(u=source)
    while queue := [v for v in range(n) if queued[v]]:
        u = min(queue, key=key.__getitem__)
        done[u], queued[u] = True, False
        for v, weight in enumerate(graph[u].tolist()):
            if weight and not done[v]:
                offer = rank(key[u], weight)
                if not queued[v] or offer < key[v]:
                    pi[v], key[v], queued[v] = u, offer, True
        trace.step(u=u)
    return {"pi": pi}


def dijkstra(trace: Trace, graph: Array, source: int) -> Outputs:
    return _grow_tree(trace, graph, source, "d", lambda distance, weight: distance + weight)


def mst_prim(trace: Trace, graph: Array, source: int) -> Outputs:
    return _grow_tree(trace, graph, source, "key", lambda _, weight: weight)


def mst_kruskal(trace: Trace, graph: Array) -> Outputs:
    n = len(graph)
    in_tree, pi, path_u, path_v = np.zeros((n, n), bool), pointers(n), mask(n), mask(n)
    trace.watch(in_mst_h=in_tree, pi=pi, mask_u=path_u, mask_v=path_v)

    def find_set(root: int, on_path: bytearray, hint: str, phase: int) -> int:
        """Climb to the root, and point the whole path so far at each node on the way."""
        path = [root]
        while pi[root] != root:
            root = pi[root]
            for node in path:
                pi[node] = root
            path.append(root)
            on_path[root] = True
            trace.step(phase=phase, **{hint: root})
        return root

    trace.step(u=0, v=0, root_u=0, root_v=0, phase=0)
    edges = np.argwhere(np.triu(graph, 1))
    for u, v in edges[graph[*edges.T].argsort(kind="stable")].tolist():
        path_u[:] = path_v[:] = mask(n)
        path_u[u] = path_v[v] = True
        trace.step(u=u, v=v, root_u=u, root_v=v, phase=1)
        roots = find_set(u, path_u, "root_u", 1), find_set(v, path_v, "root_v", 2)
        if roots[0] != roots[1]:
            in_tree[u, v] = in_tree[v, u] = True
            pi[min(roots)] = max(roots)
        trace.step(phase=0)
    return {"in_mst": in_tree}
