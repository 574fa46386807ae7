"""Passes over a dataset that are divided among ranks, and can be stopped and resumed."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Json
from datakiln.reader.epochs import CELLS, Epochs
from datakiln.reader.records import Records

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
        """A rank's part of the order. It is one run, so that the rank needs few of the shards.

        A rank with a batch more than the others would wait for them for ever. So in a shuffle,
        which is for training, one that is a sample short takes the next rank's first as well.
        """
        total = len(self.dataset)
        if self.drop_remainder:
            total -= total % (world * self.batch_size)
        size, larger = divmod(total, world)
        start = rank * size + min(rank, larger)
        has_one_more = rank < larger or (self.shuffle and larger > 0)
        return range(start, start + size + has_one_more)

    def rows(self, epoch: int, rank: int, world: int) -> Array:
        span, order = self.span(rank, world), self.dataset.order(self.shuffle, self.seed, epoch)
        return order.take(np.arange(span.start, span.stop), mode="wrap")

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


@dataclasses.dataclass(frozen=True)
class Shares(Generic[T]):
    """A rank's epoch, as divided among its workers."""

    rest: Callable[[int, int, int], Iterator[T]]
    """What is still to come, given the epoch, the share, and how much of it is done."""
    lengths: Sequence[int]
    settings: Json
    in_turns: bool = False
    """Whether the loader takes one item from each worker in turn."""


class Pass(Generic[T]):
    """An iterator that can say how far it is."""

    def __init__(self, shares: Shares[T], epochs: Epochs, number: int, worker: int = 0) -> None:
        self._shares, self._epochs, self._number, self._worker = shares, epochs, number, worker
        self._epoch, self._share, self._done = epochs.of(number), worker, 0
        self._items: Iterator[T] | None = None
        self._is_loaded = self._counts_at_end = False

    @property
    def has_begun(self) -> bool:
        return self._items is not None

    def __iter__(self) -> "Pass[T]":
        return self

    def __next__(self) -> T:
        if self._items is None:
            if self._is_loaded:
                self._resume()
            self._items = self._shares.rest(self._epoch, self._share, self._done)
        try:
            item = next(self._items)
        except StopIteration:
            if self._counts_at_end and self._epochs.latest == self._number:
                self._epochs.set(self._number, self._epoch)
            raise
        self._done += 1
        return item

    def state_dict(self) -> dict[str, Any]:
        position = {"epoch": self._epoch, "share": self._share, "done": self._done}
        return position | self._shares.settings

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_state(state, self._shares.settings)
        self._epoch, self._done = state["epoch"], state["done"]
        self._share, self._items, self._is_loaded = state.get("share", self._worker), None, True
        self._epochs.report(self._worker, self._done >= self._shares.lengths[self._share])
        chosen = self._epochs.chosen(self._number)
        self._epochs.set(self._number, max(self._epoch, (chosen or 0) - 1))
        if len(self._shares.lengths) == 1 and chosen is not None and chosen > self._epoch:
            self._epochs.expect(chosen)

    def _resume(self) -> None:
        """Go on to a later epoch if that is due. By now all workers have loaded their states."""
        lengths, chosen = self._shares.lengths, self._epochs.chosen(self._number)
        self._epochs.expect(None)
        is_over = self._epochs.all_finished(len(lengths))
        if chosen is None and is_over:
            epoch, self._counts_at_end = self._epoch + 1, True
        elif chosen is not None and chosen > self._epoch:
            epoch = chosen
        else:
            return
        # The epoch is not counted as used yet: given a state from after its loop, torchdata's
        # loader begins this pass only to drop it, and takes the next.
        self._epoch, self._done = epoch, 0
        if is_over and self._shares.in_turns:  # it asks the worker first whose turn would be next
            self._share = (self._share - sum(lengths)) % len(lengths)


def check_state(state: Json, settings: Json) -> None:
    if changed := [key for key, value in settings.items() if state.get(key) != value]:
        raise KilnError(
            f"The epoch cannot be resumed, since this changed: {', '.join(changed)}. Put it "
            "back, or start a new epoch without loading the loader's state."
        )


class Sampler:
    """The positions of this rank's samples, for a DataLoader. Each pass is the next epoch."""

    def __init__(self, division: Division) -> None:
        self._division, self._cells = division, np.zeros(CELLS, np.int64)
        self._pass: Pass[int] | None = None
        self._saved: Json | None = None

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle for the next pass, as `DistributedSampler.set_epoch` does."""
        Epochs(self._cells).choose(int(epoch))
        self._pass = None
        if self._saved and self._saved["epoch"] != epoch:
            self._saved = None

    def __len__(self) -> int:
        return len(self._division.span(*rank_and_world()))

    def __iter__(self) -> Iterator[int]:
        self._pass = self._next_pass()
        if self._saved:
            self._pass.load_state_dict(self._saved)
            self._saved = None
        return self._pass

    def state_dict(self) -> dict[str, Any]:
        if self._saved:
            return dict(self._saved)
        self._pass = self._pass or self._next_pass()
        return self._pass.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next pass is the rest of the one that was saved, or if none is left, the next."""
        check_state(state, self._division.settings(rank_and_world()[1]))
        self._saved = dict(state)

    def _next_pass(self) -> Pass[int]:
        """A DataLoader asks for several iterators, and uses the last. The others do not count."""
        if self._pass and not self._pass.has_begun:
            return self._pass
        division, (rank, world) = self._division, rank_and_world()

        def rest(epoch: int, share: int, done: int) -> Iterator[int]:
            for rows in division.dataset.stretches(division.rows(epoch, rank, world)[done:], 256):
                yield from rows.tolist()

        epochs = Epochs(self._cells)
        return Pass(Shares(rest, [len(self)], division.settings(world)), epochs, epochs.join())
