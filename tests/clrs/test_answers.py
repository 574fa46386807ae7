"""Outputs against answers that owe nothing to the benchmark's code."""

import functools
import itertools

import numpy as np
import pytest
from scipy.sparse import csgraph
from scipy.spatial import ConvexHull

from datakiln import clrs
from datakiln.clrs import algorithms
from datakiln.clrs.trace import Trace
from tests.clrs.compare import arrays


def runs(algorithm, length=11, **options):
    batch = arrays(next(clrs.sample_batches(algorithm, 25, length, seed=9, hints=False, **options)))
    named = {name.split("_", 1)[-1]: column for name, column in batch.items()}
    return [{name: column[row] for name, column in named.items()} for row in range(25)]


def components(graph):
    return csgraph.connected_components(graph, directed=False)[0]


def tree_distance(graph, pi, node):
    return 0 if pi[node] == node else graph[pi[node], node] + tree_distance(graph, pi, pi[node])


@pytest.mark.parametrize("algorithm", ["insertion_sort", "bubble_sort", "heapsort", "quicksort"])
def test_sorting(algorithm):
    for run in runs(algorithm):
        order = np.argsort(run["key"])
        assert run["pred"][order].tolist() == [order[0], *order[:-1]]


def test_searching():
    for run in runs("minimum"):
        assert run["min"].argmax() == run["key"].argmin()
    for run in runs("quickselect"):
        assert run["key"][run["median"].argmax()] == np.median(run["key"])
    for run in runs("binary_search", 4):
        assert run["return"].argmax() == min(np.searchsorted(run["key"], run["target"]), 3)
    for run in runs("find_maximum_subarray_kadane"):
        spans = itertools.combinations_with_replacement(range(11), 2)
        best = max(spans, key=lambda span: run["key"][span[0] : span[1] + 1].sum())
        assert (run["start"].argmax(), run["end"].argmax()) == best


@pytest.mark.parametrize("algorithm", ["bfs", "bellman_ford", "dijkstra", "dag_shortest_paths"])
def test_shortest_paths(algorithm):
    for run in runs(algorithm):
        graph = run["A"].astype(float)
        expected = csgraph.shortest_path(graph, indices=run["s"].argmax())
        found = [tree_distance(graph, run["pi"], node) for node in range(11)]
        np.testing.assert_allclose(found, np.nan_to_num(expected, posinf=0), rtol=1e-5)


def test_floyd_warshall():
    for run in runs("floyd_warshall"):
        _, expected = csgraph.floyd_warshall(run["A"].astype(float), return_predecessors=True)
        np.testing.assert_array_equal(run["Pi"][expected >= 0], expected[expected >= 0])


def test_spanning_trees():
    for run in runs("mst_kruskal", p=0.5):
        tree = csgraph.minimum_spanning_tree(run["A"]).toarray() > 0
        np.testing.assert_array_equal(run["in_mst"], tree | tree.T)
    for run in runs("mst_prim"):
        tree = csgraph.minimum_spanning_tree(run["A"])
        _, pi = csgraph.breadth_first_order(tree, run["s"].argmax(), directed=False)
        np.testing.assert_array_equal(run["pi"], np.where(pi < 0, np.arange(11), pi))


def test_depth_first_searches():
    for run in runs("dfs", p=0.3):
        order, pi = csgraph.depth_first_order(run["A"], 0)
        np.testing.assert_array_equal(run["pi"][order[1:]], pi[order[1:]])
    for run in runs("topological_sort"):
        order = [run["topo_head"].argmax()]
        for _ in range(10):
            order.append(run["topo"][order[-1]])
        assert sorted(order) == list(range(11))
        assert not np.tril(run["A"][order][:, order]).any()
    for run in runs("strongly_connected_components"):
        _, labels = csgraph.connected_components(run["A"], connection="strong")
        same = np.equal.outer(run["scc_id"], run["scc_id"])
        np.testing.assert_array_equal(same, np.equal.outer(labels, labels))


def test_cuts_disconnect_the_graph():
    for run in runs("articulation_points", p=0.45):
        for node in range(11):
            rest = np.delete(np.delete(run["A"], node, 0), node, 1)
            assert run["is_cut"][node] == (components(rest) > components(run["A"]))
    for run in runs("bridges", p=0.45):
        for u, v in np.argwhere(run["A"]):
            rest = run["A"].copy()
            rest[u, v] = rest[v, u] = 0
            assert run["is_bridge"][u, v] == (components(rest) > components(run["A"]))


@pytest.mark.parametrize("algorithm", ["graham_scan", "jarvis_march"])
def test_hulls(algorithm):
    for run in runs(algorithm, 20):
        hull = ConvexHull(np.column_stack([run["x"], run["y"]]))
        assert set(np.flatnonzero(run["in_hull"])) == set(hull.vertices)


def test_segments():
    for run in runs("segments_intersect"):
        a, b, c, d = np.column_stack([run["x"], run["y"]])
        along = np.linalg.solve(np.column_stack([b - a, c - d]), c - a)
        assert run["intersect"] == ((along >= 0) & (along <= 1)).all()


def strings_of(run):
    letters = run["key"].argmax(axis=1)
    return ["".join(map(str, letters[run["string"] == which])) for which in (0, 1)]


@pytest.mark.parametrize("algorithm", ["naive_string_matcher", "kmp_matcher"])
def test_substring_search(algorithm):
    for run in runs(algorithm, 30, chars=2):
        text, pattern = strings_of(run)
        assert run["match"].argmax() == text.index(pattern)


def test_longest_common_subsequence():
    def subsequences(text):
        return {part for k in range(len(text) + 1) for part in itertools.combinations(text, k)}

    for run in runs("lcs_length"):
        x, y = strings_of(run)
        arrows, i, j, found = run["b"][: len(x), len(x) :].argmax(axis=2), len(x), len(y), ()
        while i and j:
            arrow = arrows[i - 1, j - 1]
            found = (x[i - 1], *found) if arrow == 0 else found
            i, j = i - (arrow != 2), j - (arrow != 1)
        common = subsequences(x) & subsequences(y)
        assert found in common
        assert len(found) == max(map(len, common))


def best_split(p, i, j):
    @functools.cache
    def best(i, j):
        costs = [
            (best(i, k)[0] + best(k + 1, j)[0] + p[i - 1] * p[k] * p[j], k) for k in range(i, j)
        ]
        return min(costs, default=(0, 0))

    return best(i, j)[1]


def best_root(p, q):
    @functools.cache
    def best(i, j):
        weight = sum(p[i:j]) + sum(q[i : j + 1])
        costs = [(best(i, r)[0] + best(r + 1, j)[0] + weight, r) for r in range(i, j)]
        return min(costs, default=(q[i], 0))

    return best(0, len(q) - 1)[1]


def test_tables_against_recursion():
    for run in runs("matrix_chain_order"):
        assert run["s"][1, 10] == best_split(run["p"].tolist(), 1, 10)
    for run in runs("optimal_bst"):
        assert run["root"][0, 11] == best_root(run["p"].tolist(), run["q"].tolist())


def test_activities_are_as_many_as_can_be():
    def compatible(run, chosen):
        pairs = itertools.combinations(chosen, 2)
        return all(run["f"][a] <= run["s"][b] or run["f"][b] <= run["s"][a] for a, b in pairs)

    for run in runs("activity_selector"):
        chosen = np.flatnonzero(run["selected"])
        assert compatible(run, chosen)
        larger = itertools.combinations(range(11), len(chosen) + 1)
        assert not any(compatible(run, other) for other in larger)


def test_tasks_meet_their_deadlines_but_are_not_optimal():
    for run in runs("task_scheduling"):
        deadlines = np.sort(run["d"][run["selected"] > 0])
        assert (deadlines > np.arange(len(deadlines))).all()
    outputs = algorithms.named("task_scheduling")(Trace(), [2, 1], [0.9, 0.5])
    assert list(outputs["selected"]) == [1, 0]
