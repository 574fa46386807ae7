"""Spreads work on many small items over a job's cores."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_CHUNK = 256


def process_map(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    """`map`, in order, over processes where the items are many enough to pay for them."""
    if workers < 2 or len(items) < 8 * _CHUNK:
        yield from map(function, items)
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, initializer=_end_with_parent) as pool:
        yield from pool.map(function, items, chunksize=_CHUNK)


def _end_with_parent() -> None:
    """A worker would wait on its queue for ever after its job is killed."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
