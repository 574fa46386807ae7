"""Searches in a row of keys that stay where they are."""

from datakiln.clrs.trace import Outputs, Trace, chain


def minimum(trace: Trace, keys: list[float]) -> Outputs:
    trace.watch(pred_h=chain(len(keys)))
    least = 0
    for i, key in enumerate(keys):
        if key < keys[least]:
            least = i
        trace.step(min_h=least, i=i)
    return {"min": least}


def binary_search(trace: Trace, keys: list[float], target: float) -> Outputs:
    trace.watch(pred_h=chain(len(keys)))
    low, high = 0, len(keys) - 1
    while True:
        mid = (low + high) // 2
        trace.step(low=low, high=high, mid=mid)
        if low == high:
            return {"return": high}
        if target <= keys[mid]:
            high = mid
        else:
            low = mid + 1


def find_maximum_subarray_kadane(trace: Trace, keys: list[float]) -> Outputs:
    trace.watch(pred_h=chain(len(keys)))
    best_low, best_high, best_sum = 0, 0, keys[0]
    i, total = 0, 0.0
    for j, key in enumerate(keys):
        if total + key >= key:
            total += key
        else:
            i, total = j, key
        if total > best_sum:
            best_low, best_high, best_sum = i, j, total
        trace.step(best_low=best_low, best_high=best_high, best_sum=best_sum, i=i, j=j, sum=total)
    return {"start": best_low, "end": best_high}
