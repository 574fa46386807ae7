"""The spec of each algorithm: its sampler, inputs, outputs and hints."""

import math
import types
from collections.abc import Mapping

from datakiln.clrs import samplers
from datakiln.clrs.kinds import (
    EDGE_MASK,
    EDGE_POINTERS,
    EDGE_SCALARS,
    FLAG,
    MASK,
    NODE,
    PERMUTATION,
    POINTERS,
    SCALAR,
    SCALARS,
    ClrsProblem,
    Kind,
    each,
)


def _phase(count: int) -> dict[str, Kind]:
    return {"phase": Kind("graph", "categorical", count)}


_KEYS = each(SCALARS, "pos key")
_POINTS = each(SCALARS, "pos x y")
_STRINGS = {"string": MASK, "pos": SCALARS, "key": Kind("node", "categorical", samplers.ALPHABET)}
_WEIGHTED = {"pos": SCALARS, "A": EDGE_SCALARS, "adj": EDGE_MASK}
_UNWEIGHTED = _WEIGHTED | {"A": EDGE_SCALARS.int64}
_SOURCE = {"pos": SCALARS, "s": NODE}

_SORTED = {"pred": PERMUTATION.int64}
_TREE = {"pi": POINTERS.int64}
_ARROWS = Kind("edge", "categorical", 4, written_out=True)

_ORDER = {"pred_h": POINTERS}
_COLOR = {"color": Kind("node", "categorical", 3)}
_TIMES = _COLOR | each(SCALARS, "d f")
_STACK = {"s_prev": POINTERS} | each(NODE, "s u v s_last")
_TOPOLOGICAL = {"topo_h": POINTERS, "topo_head_h": NODE} | _COLOR
_QUEUE = each(MASK, "mark in_queue") | {"u": NODE}

PROBLEMS = {
    "insertion_sort": ClrsProblem(
        samplers.Keys, _KEYS, _SORTED, hints=_ORDER | each(NODE, "i j"), steps=lambda n, _: n
    ),
    "bubble_sort": ClrsProblem(
        samplers.Keys,
        _KEYS,
        _SORTED,
        hints=_ORDER | each(NODE, "i j"),
        steps=lambda n, _: n * (n - 1) / 2 + 1,
    ),
    "heapsort": ClrsProblem(
        samplers.Keys,
        _KEYS,
        _SORTED,
        hints=_ORDER | {"parent": POINTERS} | each(NODE, "i j largest heap_size") | _phase(3),
        steps=lambda n, _: n * (math.log2(n) + 1.5),
    ),
    "quicksort": ClrsProblem(
        samplers.Keys,
        _KEYS,
        _SORTED,
        hints=_ORDER | each(NODE, "p r i j"),
        steps=lambda n, _: 1.6 * n * math.log2(n),
    ),
    "quickselect": ClrsProblem(
        samplers.Keys,
        _KEYS,
        outputs={"median": NODE},
        hints=_ORDER | each(NODE, "p r i j") | each(SCALAR, "i_rank target") | {"pivot": NODE},
        steps=lambda n, _: 7.5 * n,
        multiplier=64,
    ),
    "minimum": ClrsProblem(
        samplers.Keys,
        _KEYS,
        outputs={"min": NODE},
        hints=_ORDER | each(NODE, "min_h i"),
        steps=lambda n, _: n,
        multiplier=64,
    ),
    "binary_search": ClrsProblem(
        samplers.SortedKeys,
        _KEYS | {"target": SCALAR},
        outputs={"return": NODE},
        hints=_ORDER | each(NODE, "low high mid"),
        steps=lambda n, _: math.log2(n) + 1,
        multiplier=64,
    ),
    "find_maximum_subarray_kadane": ClrsProblem(
        samplers.SignedKeys,
        _KEYS,
        outputs=each(NODE, "start end"),
        hints=_ORDER
        | each(NODE, "best_low best_high")
        | {"best_sum": SCALAR, "i": NODE, "j": NODE, "sum": SCALAR},
        steps=lambda n, _: n,
        multiplier=32,
    ),
    "matrix_chain_order": ClrsProblem(
        samplers.Keys,
        each(SCALARS, "pos p"),
        outputs={"s": EDGE_POINTERS},
        hints=_ORDER | {"m": EDGE_SCALARS, "s_h": EDGE_POINTERS, "msk": EDGE_MASK},
        steps=lambda n, _: n,
        scratch_bytes=lambda n: 16 * n**3,
    ),
    "lcs_length": ClrsProblem(
        samplers.StringPair,
        _STRINGS,
        outputs={"b": _ARROWS},
        hints=_ORDER | {"b_h": _ARROWS, "c": EDGE_SCALARS},
        steps=lambda n, _: 0.75 * n,
    ),
    "optimal_bst": ClrsProblem(
        samplers.KeyFrequencies,
        each(SCALARS, "pos p q"),
        outputs={"root": EDGE_POINTERS},
        hints=_ORDER | {"root_h": EDGE_POINTERS} | each(EDGE_SCALARS, "e w") | {"msk": EDGE_MASK},
        steps=lambda n, _: n,
    ),
    "activity_selector": ClrsProblem(
        samplers.Activities,
        each(SCALARS, "pos s f"),
        outputs={"selected": MASK},
        hints=_ORDER | {"selected_h": MASK} | each(NODE, "m k"),
        steps=lambda n, _: n + 1,
    ),
    "task_scheduling": ClrsProblem(
        samplers.Tasks,
        {"pos": SCALARS, "d": SCALARS.int64, "w": SCALARS},
        outputs={"selected": MASK},
        hints=_ORDER | {"selected_h": MASK, "i": NODE, "t": SCALAR},
        steps=lambda n, _: n + 1,
    ),
    "dfs": ClrsProblem(
        samplers.Directed,
        _UNWEIGHTED,
        _TREE,
        hints={"pi_h": POINTERS} | _TIMES | _STACK | {"time": SCALAR},
        steps=lambda n, _: 3 * n,
    ),
    "topological_sort": ClrsProblem(
        samplers.Acyclic,
        _UNWEIGHTED,
        outputs={"topo": POINTERS.int64, "topo_head": NODE},
        hints=_TOPOLOGICAL | _STACK,
        steps=lambda n, _: 2.5 * n,
    ),
    "strongly_connected_components": ClrsProblem(
        samplers.Communities,
        _WEIGHTED,
        outputs={"scc_id": POINTERS.int64},
        hints={"scc_id_h": POINTERS, "A_t": EDGE_MASK}
        | _TIMES
        | _STACK
        | {"time": SCALAR, "phase": FLAG},
        steps=lambda n, _: 5.5 * n,
    ),
    "articulation_points": ClrsProblem(
        samplers.Sparse,
        _UNWEIGHTED,
        outputs={"is_cut": MASK},
        hints={"is_cut_h": MASK, "pi_h": POINTERS}
        | _TIMES
        | each(SCALARS, "low child_cnt")
        | _STACK
        | {"time": SCALAR},
        steps=lambda n, edges: 3 * n + 1.4 * edges,
    ),
    "bridges": ClrsProblem(
        samplers.Sparse,
        _UNWEIGHTED,
        outputs={"is_bridge": EDGE_MASK},
        hints={"is_bridge_h": EDGE_MASK, "pi_h": POINTERS}
        | _TIMES
        | {"low": SCALARS}
        | _STACK
        | {"time": SCALAR},
        steps=lambda n, edges: 3 * n + 1.4 * edges,
    ),
    "bfs": ClrsProblem(
        samplers.Rooted,
        _SOURCE | _UNWEIGHTED,
        _TREE,
        hints={"reach_h": MASK, "pi_h": POINTERS},
        steps=lambda n, _: math.log2(n) + 1,
    ),
    "mst_kruskal": ClrsProblem(
        samplers.SparseWeighted,
        _WEIGHTED,
        outputs={"in_mst": EDGE_MASK},
        hints={"in_mst_h": EDGE_MASK, "pi": POINTERS}
        | each(NODE, "u v root_u root_v")
        | each(MASK, "mask_u mask_v")
        | _phase(3),
        steps=lambda n, edges: n + 2 * edges,
    ),
    "mst_prim": ClrsProblem(
        samplers.RootedWeighted,
        _SOURCE | _WEIGHTED,
        _TREE,
        hints={"pi_h": POINTERS, "key": SCALARS} | _QUEUE,
        steps=lambda n, _: n + 1,
    ),
    "bellman_ford": ClrsProblem(
        samplers.RootedWeighted,
        _SOURCE | _WEIGHTED,
        _TREE,
        hints={"pi_h": POINTERS, "d": SCALARS, "msk": MASK},
        steps=lambda n, _: 2 * math.log2(n),
    ),
    "dag_shortest_paths": ClrsProblem(
        samplers.RootedAcyclic,
        _SOURCE | _WEIGHTED,
        _TREE,
        hints={"pi_h": POINTERS, "d": SCALARS, "mark": MASK}
        | _TOPOLOGICAL
        | {"s_prev": POINTERS}
        | each(NODE, "u v s_last")
        | {"phase": FLAG},
        steps=lambda n, _: 3 * n,
    ),
    "dijkstra": ClrsProblem(
        samplers.RootedWeighted,
        _SOURCE | _WEIGHTED,
        _TREE,
        hints={"pi_h": POINTERS, "d": SCALARS} | _QUEUE,
        steps=lambda n, _: n + 1,
    ),
    "floyd_warshall": ClrsProblem(
        samplers.Weighted,
        _WEIGHTED,
        outputs={"Pi": EDGE_POINTERS},
        hints={"Pi_h": EDGE_POINTERS, "D": EDGE_SCALARS, "msk": EDGE_MASK, "k": NODE},
        steps=lambda n, _: n,
    ),
    "naive_string_matcher": ClrsProblem(
        samplers.TextAndPattern,
        _STRINGS,
        outputs={"match": NODE},
        hints=_ORDER | each(NODE, "s i j"),
        steps=lambda n, _: 1.25 * n,
        multiplier=64,
    ),
    "kmp_matcher": ClrsProblem(
        samplers.TextAndPattern,
        _STRINGS,
        outputs={"match": NODE},
        hints=_ORDER
        | {"pi": POINTERS, "is_reset": MASK, "k": NODE, "k_reset": FLAG, "q": NODE, "q_reset": FLAG}
        | {"s": NODE, "i": NODE, "phase": FLAG},
        steps=lambda n, _: 1.3 * n,
        multiplier=64,
    ),
    "segments_intersect": ClrsProblem(
        samplers.Segments,
        _POINTS,
        outputs={"intersect": FLAG.int64},
        hints=each(NODE, "i j k") | {"dir": SCALARS, "on_seg": MASK},
        steps=lambda n, _: 5,
        multiplier=64,
    ),
    "graham_scan": ClrsProblem(
        samplers.Points,
        _POINTS,
        outputs={"in_hull": MASK},
        hints={"best": NODE, "atans": SCALARS, "in_hull_h": MASK, "stack_prev": POINTERS}
        | each(NODE, "last_stack i")
        | _phase(5),
        steps=lambda n, _: 2 * n,
        scratch_bytes=lambda n: 24 * n**2,
    ),
    "jarvis_march": ClrsProblem(
        samplers.Points,
        _POINTS,
        outputs={"in_hull": MASK},
        hints=_ORDER | {"in_hull_h": MASK} | each(NODE, "best last_point endpoint i") | _phase(2),
        steps=lambda n, _: 4.2 * n ** (4 / 3),
        scratch_bytes=lambda n: 24 * n**2,
    ),
}

Spec = dict[str, tuple[str, str, str]]

SPECS: Mapping[str, Spec] = types.MappingProxyType(
    {
        algorithm: {
            name: (stage, kind.location, kind.type_) for stage, name, kind in problem.features()
        }
        for algorithm, problem in PROBLEMS.items()
    }
)
"""For each algorithm, the (stage, location, type) of each feature."""
