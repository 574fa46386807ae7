"""Sorting, and selection by partitioning. Hints name a key by where it stood in the input."""

from collections.abc import Iterator

from datakiln.clrs.trace import Outputs, Trace, chain, pointers


class Row:
    """Keys that are being rearranged, each of which remembers its node."""

    def __init__(self, trace: Trace, keys: list[float]) -> None:
        self.key = list(keys)
        self.node = list(range(len(keys)))
        self.pred = chain(len(keys))
        trace.watch(pred_h=self.pred)

    def swap(self, i: int, j: int) -> None:
        key, node = self.key, self.node
        key[i], key[j] = key[j], key[i]
        node[i], node[j] = node[j], node[i]
        for k in (i, i + 1, j, j + 1):
            if k < len(node):
                self.pred[node[k]] = node[k - 1 if k else 0]


class Heap(Row):
    """A row whose first `size` keys form a binary tree."""

    def __init__(self, trace: Trace, keys: list[float]) -> None:
        super().__init__(trace, keys)
        self.size = len(keys)
        self.parent = pointers(len(keys))
        self._link(*range(len(keys)))
        trace.watch(parent=self.parent)

    def swap(self, i: int, j: int) -> None:
        super().swap(i, j)
        self._link(i, 2 * i + 1, 2 * i + 2, j, 2 * j + 1, 2 * j + 2)

    def _link(self, *places: int) -> None:
        node = self.node
        for k in places:
            if k < len(node):
                self.parent[node[k]] = node[(k - 1) // 2 if 0 < k < self.size else k]


def insertion_sort(trace: Trace, keys: list[float]) -> Outputs:
    row = Row(trace, keys)
    trace.step(i=0, j=0)
    for j in range(1, len(keys)):
        i = j
        while i > 0 and row.key[i - 1] > row.key[i]:
            row.swap(i - 1, i)
            i -= 1
        trace.step(i=row.node[min(i + 1, j)], j=j)
    return {"pred": row.pred}


def bubble_sort(trace: Trace, keys: list[float]) -> Outputs:
    row = Row(trace, keys)
    trace.step(i=0, j=0)
    for i in range(len(keys) - 1):
        for j in range(len(keys) - 1, i, -1):
            if row.key[j] < row.key[j - 1]:
                row.swap(j - 1, j)
            trace.step(i=row.node[i], j=row.node[j])
    return {"pred": row.pred}


def heapsort(trace: Trace, keys: list[float]) -> Outputs:
    heap = Heap(trace, keys)
    key, node, last = heap.key, heap.node, len(keys) - 1

    def max_heapify(j: int, i: int) -> None:
        largest = j
        for child in (2 * j + 1, 2 * j + 2):
            if child < heap.size and key[child] > key[largest]:
                largest = child
        if largest != j:
            heap.swap(j, largest)
        trace.step(i=node[i], j=node[j], largest=node[largest], heap_size=node[heap.size - 1])
        if largest != j:
            max_heapify(largest, i)

    trace.step(i=last, j=last, largest=last, heap_size=last, phase=0)
    for i in range(last, -1, -1):
        max_heapify(i, i)
    for i in range(last, 0, -1):
        heap.size -= 1
        heap.swap(0, i)
        trace.step(i=node[0], j=node[i], largest=0, heap_size=node[heap.size - 1], phase=1)
        trace.set(phase=2)
        max_heapify(0, i)
    return {"pred": heap.pred}


def _partition(row: Row, p: int, r: int) -> Iterator[tuple[int, int]]:
    """Partition places p to r around the key at r. Yields (i, j) after each place j.

    The keys before i are at most the pivot. In the end j is r, and the pivot stands at i.
    """
    key, i = row.key, p
    for j in range(p, r):
        if key[j] <= key[r]:
            row.swap(i, j)
            i += 1
        yield i, j
    row.swap(i, r)
    yield i, r


def quicksort(trace: Trace, keys: list[float]) -> Outputs:
    row = Row(trace, keys)
    node = row.node

    def sort(p: int, r: int) -> None:
        if p < r:
            for i, j in _partition(row, p, r):
                trace.step(p=node[p], r=node[r], i=node[i], j=node[j])
            sort(p, i - 1)
            sort(i + 1, r)

    sort(0, len(keys) - 1)
    return {"pred": row.pred}


def quickselect(trace: Trace, keys: list[float]) -> Outputs:
    row = Row(trace, keys)
    node, n = row.node, len(keys)
    p, r, median = 0, n - 1, n // 2
    while True:
        trace.set(target=(median - p) / n)
        for i, j in _partition(row, p, r):
            pivot, rank = (r, i) if j < r else (i, i - p)
            trace.step(
                p=node[p], r=node[r], i=node[i], j=node[j], pivot=node[pivot], i_rank=rank / n
            )
        if i == median:
            return {"median": node[i]}
        p, r = (p, i - 1) if median < i else (i + 1, r)
