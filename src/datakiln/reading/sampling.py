"""Passes over a dataset that are divided among ranks, and can be stopped and resumed."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Json
from datakiln.reading.records import Records

T = TypeVar("T")


def rank_and_world(otherwise: tuple[int, int] | None = None) -> tuple[int, int]:
    """Of torch's process group, or else as `torchrun` sets them. This does not import torch."""
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return otherwise or (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


@dataclasses.dataclass(frozen=True)
class Division:
    """How each epoch is ordered and shared out."""

    dataset: Records
    shuffle: bool
    seed: int
    drop_remainder: bool
    batch_size: int = 1

    def span(self, rank: int, world: int) -> range:
        """A rank's part of the order. It is one run, so that the rank needs few of the shards."""
        total = len(self.dataset)
        if self.drop_remainder:
            total -= total % (world * self.batch_size)
        size, larger = divmod(total, world)
        start = rank * size + min(rank, larger)
        return range(start, start + (size + 1 if rank < larger else size))

    def rows(self, epoch: int, rank: int, world: int) -> Array:
        span = self.span(rank, world)
        return np.array(self.dataset.order(self.shuffle, self.seed, epoch)[span.start : span.stop])

    def settings(self, world: int) -> Json:
        """All that has to be the same for a position in an epoch to mean the same."""
        return {
            "data": self.dataset.fingerprint,
            "shuffle": bool(self.shuffle),
            "seed": int(self.seed),
            "drop_remainder": bool(self.drop_remainder),
            "batch_size": int(self.batch_size),
            "number of ranks": world,
            "number of shards mixed": self.dataset.shards_at_once if self.shuffle else 1,
        }


class Pass(Generic[T]):
    """An iterator that can say how far it is. `rest(epoch, done)` gives what is still to come."""

    def __init__(self, rest: Callable[[int, int], Iterator[T]], epoch: int, settings: Json) -> None:
        self._rest, self._settings = rest, settings
        self.epoch, self._done = epoch, 0
        self._items: Iterator[T] | None = None

    def __iter__(self) -> "Pass[T]":
        return self

    def __next__(self) -> T:
        if self._items is None:
            self._items = self._rest(self.epoch, self._done)
        item = next(self._items)
        self._done += 1
        return item

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "done": self._done, **self._settings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if changed := [key for key, value in self._settings.items() if state.get(key) != value]:
            raise KilnError(
                f"The epoch cannot be resumed, since this changed: {', '.join(changed)}. Put it "
                "back, or start a new epoch without loading the loader's state."
            )
        self.epoch, self._done, self._items = state["epoch"], state["done"], None


class Sampler:
    """The positions of this rank's samples, for a DataLoader."""

    def __init__(self, division: Division) -> None:
        self._division, self._epoch = division, 0
        self._pass: Pass[int] | None = None
        self._resuming = False

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle for the next pass, as `DistributedSampler.set_epoch` does."""
        self._epoch = int(epoch)
        if self._pass and self._pass.epoch != epoch:
            self._pass, self._resuming = None, False

    def __len__(self) -> int:
        return len(self._division.span(*rank_and_world()))

    def __iter__(self) -> Iterator[int]:
        if not (self._pass and self._resuming):
            self._pass = self._new_pass()
        self._resuming = False
        return self._pass

    def state_dict(self) -> dict[str, Any]:
        return (self._pass or self._new_pass()).state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next pass is the rest of the one that was saved."""
        resumed = self._new_pass()
        resumed.load_state_dict(state)
        self._pass, self._resuming = resumed, True

    def _new_pass(self) -> Pass[int]:
        division, (rank, world) = self._division, rank_and_world()

        def rest(epoch: int, done: int) -> Iterator[int]:
            for rows in division.dataset.stretches(division.rows(epoch, rank, world)[done:], 256):
                yield from rows.tolist()

        return Pass(rest, self._epoch, division.settings(world))
