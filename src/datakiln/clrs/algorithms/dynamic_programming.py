"""Tables that fill in rounds. In a round, every cell is computed from the table before it."""

import numpy as np

from datakiln.clrs.trace import Outputs, Trace, chain
from datakiln.core.schema import Array

DIAGONAL, UP, LEFT = range(3)


def matrix_chain_order(trace: Trace, sizes: list[float]) -> Outputs:
    """Matrix i is p[i - 1] by p[i]. m[i, j] is the cost of multiplying matrices i to j."""
    p, n = np.array(sizes), len(sizes)
    m, s = np.zeros((n, n)), np.zeros((n, n), np.int32)
    known = np.diag(np.arange(n) > 0)
    trace.watch(pred_h=chain(n), m=m, s_h=s, msk=known)
    # Indexed [i, j, k]: the cost of the last product when the chain is split after matrix k.
    joining = (np.roll(p, 1)[:, None] * p[:-1])[:, None, :] * p[:, None]
    split = np.empty_like(joining)
    while True:
        trace.step()
        before, cost = m.copy(), np.where(known, m, np.inf)
        np.add(cost[:, None, :-1], cost[1:].T.copy(), out=split)
        split += joining
        k = split.argmin(axis=2)
        best = np.take_along_axis(split, k[:, :, None], axis=2)[:, :, 0]
        better = best < cost
        m[better], s[better], known[better] = best[better], k[better], True
        if np.array_equal(m, before):
            return {"s": s}


def lcs_length(trace: Trace, x: list[int], y: list[int]) -> Outputs:
    """c[i, j] is the length for x[:i + 1] and y[:j + 1], and b[i, j] says where it came from."""
    n = len(x) + len(y)
    # The tables lie on the edges from x to y. On all others, a fourth class is masked with -1.
    lengths, arrows = np.zeros((n, n), np.int32), np.zeros((n, n, 4), np.int8)
    arrows[:, :, 3] = -1
    c, b_one_hot = lengths[: len(x), len(x) :], arrows[: len(x), len(x) :]
    one_hot = np.eye(4, dtype=np.int8)
    trace.watch(pred_h=chain(len(x), len(y)), b_h=arrows, c=lengths)

    match = np.equal.outer(x, y)
    b = np.full(match.shape, DIAGONAL)
    c[:, 0], c[0] = np.maximum.accumulate(match[:, 0]), np.maximum.accumulate(match[0])
    b[:, 0] = np.where(match[:, 0], DIAGONAL, UP)
    b[0] = np.where(match[0], DIAGONAL, np.where(c[0], LEFT, UP))
    b_one_hot[:] = one_hot[b]
    while True:
        trace.step()
        before = c.copy()
        diagonal, up, left = before[:-1, :-1], before[:-1, 1:], before[1:, :-1]
        c[1:, 1:] = np.where(match[1:, 1:], diagonal + 1, np.maximum(up, left))
        b[1:, 1:] = np.where(match[1:, 1:], DIAGONAL, np.where(up >= left, UP, LEFT))
        b_one_hot[:] = one_hot[b]
        if np.array_equal(c, before):
            return {"b": arrows}


def optimal_bst(trace: Trace, p: Array, q: Array) -> Outputs:
    """e[i, j] is the expected cost of a search in the best tree over keys i to j - 1."""
    n = len(q)
    e, w = np.diag(q), np.diag(q)
    root, known = np.zeros((n, n), np.int32), np.eye(n, dtype=bool)
    trace.watch(pred_h=chain(n), root_h=root, e=e, w=w, msk=known)
    trace.step()
    # The costs again, as [number of keys, i] and as [number of keys, j], so that slices will do.
    by_start, by_end, weights, starts = np.empty((n, n)), np.empty((n, n)), q, np.arange(n)
    by_start[0] = by_end[0] = q
    all_e, all_w, all_root, all_known = e.ravel(), w.ravel(), root.ravel(), known.ravel()
    for size in range(1, n):
        i, diagonal = starts[:-size], slice(size, (n - size) * n, n + 1)
        all_w[diagonal] = weights = weights[:-1] + p[size - 1 :] + q[size:]
        cost = by_start[:size, :-size] + by_end[size - 1 :: -1, size:] + weights
        best = cost.argmin(axis=0)
        all_e[diagonal] = by_start[size, :-size] = by_end[size, size:] = cost[best, i]
        all_root[diagonal], all_known[diagonal] = i + best, True
        trace.step()
    return {"root": root}
