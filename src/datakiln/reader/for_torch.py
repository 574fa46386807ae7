"""A dataset for PyTorch's DataLoader."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data

from datakiln.core.schema import Array
from datakiln.reader.epochs import CELLS, Epochs
from datakiln.reader.records import Transform
from datakiln.reader.samplers import Division, Pass, Shares, rank_and_world


class TorchDataset(torch.utils.data.IterableDataset):
    """Gives each rank its share of the samples, and each of its workers a share of that.

    Each pass is the next epoch.
    """

    def __init__(self, division: Division, batched: bool, transform: Transform | None) -> None:
        self._division, self._batched, self._transform = division, batched, transform
        self._cells = torch.zeros(CELLS, dtype=torch.int64).share_memory_()  # reaches live workers
        self._passes = 0
        """How many this copy has made as a worker, which is more than one if it persists."""
        self._rank = rank_and_world()

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle for the next pass, as `DistributedSampler.set_epoch` does."""
        Epochs(self._cells.numpy()).choose(int(epoch))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_rank": rank_and_world(self._rank)}  # a spawned worker has no group

    def __len__(self) -> int:
        samples = len(self._division.span(*rank_and_world(self._rank)))
        return -(-samples // self._division.batch_size)

    def __iter__(self) -> Iterator[Any]:
        rank, world = rank_and_world(self._rank)
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        size = self._division.batch_size

        def rest(epoch: int, share: int, done: int) -> Iterator[Any]:
            rows = self._division.rows(epoch, rank, world)
            if not self._batched:
                return self._records(np.array_split(rows, workers)[share][done:])
            # In turns, as the loader collects them, so that no number of workers changes the order.
            own = np.arange(len(rows)) // size % workers == share
            return self._batches(rows[own][done * size :], size)

        lengths = [len(range(share, len(self), workers)) for share in range(workers)]
        settings = self._division.settings(world) | {"number of workers": workers}
        self._passes += bool(info)
        # A loader draws one seed for each set of workers that it starts.
        token = info and (info.seed - worker, workers, self._passes)
        epochs = Epochs(self._cells.numpy())
        shares = Shares(rest, lengths, settings, in_turns=self._batched)
        return Pass(shares, epochs, epochs.join(worker, token), worker)

    def _records(self, rows: Array) -> Iterator[Any]:
        records = self._division.dataset.records_of(rows)
        return map(self._transform, records) if self._transform else records

    def _batches(self, rows: Array, size: int) -> Iterator[Any]:
        dataset = self._division.dataset
        if self._transform is None:
            batches = dataset.batches_of(rows, size, list(dataset.schema))
            yield from map(torch.utils.data.default_convert, batches)
            return
        records = self._records(rows)
        while batch := list(itertools.islice(records, size)):
            yield torch.utils.data.default_collate(batch)
