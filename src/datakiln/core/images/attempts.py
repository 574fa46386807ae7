"""Works through the images of a batch on a job's threads, and accounts for those that fail."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from datakiln.core.images.errors import BadImage

T = TypeVar("T")
R = TypeVar("R")


def attempt_each(
    function: Callable[[T], R], items: Sequence[T], threads: int
) -> tuple[list[R | None], dict[int, str]]:
    """The result for each item, or None and, by its position, why it is a bad image."""
    results: list[R | None] = [None] * len(items)
    bad: dict[int, str] = {}
    waiting = iter(range(len(items)))

    def drain() -> None:
        for position in waiting:
            try:
                results[position] = function(items[position])
            except BadImage as error:
                bad[position] = str(error)

    with ThreadPoolExecutor(threads) as pool:
        helpers = [pool.submit(drain) for _ in range(min(threads, len(items)) - 1)]
        drain()
        for helper in helpers:
            helper.result()
    return results, bad
