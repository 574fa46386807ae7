"""A dataset for PyTorch's DataLoader."""

import os
from collections.abc import Iterator

import numpy as np
import torch
import torch.distributed
import torch.utils.data

from datakiln.core.schema import Array, Record
from datakiln.reading.records import Records


class TorchDataset(torch.utils.data.IterableDataset):
    """Gives each rank its share of the samples, and each of its workers a share of that."""

    def __init__(self, dataset: Records, shuffle: bool, seed: int, drop_remainder: bool) -> None:
        self._dataset, self._shuffle, self._seed = dataset, shuffle, seed
        self._drop_remainder = drop_remainder
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # reaches live workers
        self._rank = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle for the next pass, as `DistributedSampler.set_epoch` does."""
        self._epoch.fill_(epoch)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_rank": self._rank_and_world()}  # a spawned worker has no group

    def _rank_and_world(self) -> tuple[int, int]:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._rank

    def _share(self, order: Array) -> Array:
        rank, world = self._rank_and_world()
        if self._drop_remainder:
            order = order[: len(order) - len(order) % world]
        return np.array_split(order, world)[rank]

    def __len__(self) -> int:
        return len(self._share(np.arange(len(self._dataset))))

    def __iter__(self) -> Iterator[Record]:
        rows = self._share(self._dataset.order(self._shuffle, self._seed, int(self._epoch)))
        if (worker := torch.utils.data.get_worker_info()) is not None:
            rows = np.array_split(rows, worker.num_workers)[worker.id]
        return self._dataset.records_of(rows)
