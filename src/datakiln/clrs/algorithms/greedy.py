"""Greedy choices."""

import math

from datakiln.clrs.trace import Outputs, Trace, chain, mask


def activity_selector(trace: Trace, start: list[float], finish: list[float]) -> Outputs:
    n = len(start)
    selected = mask(n)
    trace.watch(pred_h=chain(n), selected_h=selected)
    trace.step(m=0, k=0)
    free_from = -math.inf
    for m in sorted(range(n), key=finish.__getitem__):
        if start[m] >= free_from:
            selected[m] = True
            free_from = finish[m]
            trace.set(k=m)
        trace.step(m=m)
    return {"selected": selected}


def task_scheduling(trace: Trace, deadline: list[int], weight: list[float]) -> Outputs:
    """The benchmark gives each task the next free slot, never an earlier one: not optimal."""
    n = len(deadline)
    selected = mask(n)
    trace.watch(pred_h=chain(n), selected_h=selected)
    t = 0
    trace.step(i=0, t=t)
    for i in sorted(range(n), key=weight.__getitem__, reverse=True):
        if t < deadline[i]:
            selected[i] = True
            t += 1
        trace.step(i=i, t=t)
    return {"selected": selected}
