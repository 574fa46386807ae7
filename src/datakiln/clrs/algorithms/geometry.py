"""Points in the plane."""

import math

from datakiln.clrs.trace import Outputs, Trace, chain, mask, pointers, reals


def _turn(x: list[float], y: list[float], i: int, j: int, k: int) -> float:
    """Positive if the way from i through j to k bends left, and zero if it is straight."""
    return (x[j] - x[i]) * (y[k] - y[i]) - (y[j] - y[i]) * (x[k] - x[i])


def _lowest(x: list[float], y: list[float]) -> int:
    return min(range(len(x)), key=lambda i: (y[i], x[i]))


def segments_intersect(trace: Trace, x: list[float], y: list[float]) -> Outputs:
    """Whether the segment from point 0 to 1 meets that from 2 to 3."""
    direction, in_box = reals(4), mask(4)
    trace.watch(dir=direction, on_seg=in_box)
    trace.step(i=0, j=0, k=0)
    for i, j, k in (2, 3, 0), (2, 3, 1), (0, 1, 2), (0, 1, 3):
        direction[k] = _turn(x, y, i, k, j)
        in_box[k] = all(min(z[i], z[j]) <= z[k] <= max(z[i], z[j]) for z in (x, y))
        trace.step(i=i, j=j, k=k)
    straddle = all(min(ends) < 0 < max(ends) for ends in (direction[:2], direction[2:]))
    touch = any(direction[k] == 0 and in_box[k] for k in range(4))
    return {"intersect": straddle or touch}


def graham_scan(trace: Trace, x: list[float], y: list[float]) -> Outputs:
    n = len(x)
    angle, in_hull, below = reals(n), mask(n), pointers(n)  # `below` links the stack
    trace.watch(atans=angle, in_hull_h=in_hull, stack_prev=below)
    trace.step(best=0, last_stack=0, i=0, phase=0)

    top = best = _lowest(x, y)
    in_hull[best] = True
    trace.step(best=best, last_stack=top, i=best, phase=1)

    others = [i for i in range(n) if i != best]
    for i in others:
        angle[i] = math.atan2(y[i] - y[best], x[i] - x[best])
    trace.step(phase=2)

    for seen, i in enumerate(sorted(others, key=angle.__getitem__)):
        while seen >= 2 and top != best and _turn(x, y, below[top], top, i) <= 0:
            in_hull[top] = False
            below[top], top = top, below[top]
            trace.step(last_stack=top, i=i, phase=3)
        in_hull[i], below[i], top = True, top, i
        trace.step(last_stack=top, i=i, phase=4)
    return {"in_hull": in_hull}


def jarvis_march(trace: Trace, x: list[float], y: list[float]) -> Outputs:
    n = len(x)
    in_hull = mask(n)
    trace.watch(pred_h=chain(n), in_hull_h=in_hull)
    trace.step(best=0, last_point=0, endpoint=0, i=0, phase=0)

    last = _lowest(x, y)
    trace.set(best=last, phase=1)
    while not in_hull[last]:
        in_hull[last], end = True, 0
        trace.step(last_point=last, endpoint=end, i=0)
        for i in range(n):
            if end == last or (i not in (last, end) and _turn(x, y, last, end, i) <= 0):
                end = i
            trace.step(endpoint=end, i=i)
        last = end
    return {"in_hull": in_hull}
