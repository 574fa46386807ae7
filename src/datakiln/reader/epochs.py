"""Which epoch each pass over a dataset is. A DataLoader's workers agree on it through memory."""

import zlib

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.schema import Array

MOST_WORKERS = 1024
CELLS = 4 + 2 * MOST_WORKERS
_OFFSET, _CHOSEN_PASS, _CHOSEN_EPOCH, _DUE = range(4)
_NUMBER = (1 << 32) - 1


class Epochs:
    """Passes are numbered from 1 as they begin, and each is the epoch after the one before.

    Workers need no lock: each writes to cells of its own, or else the same value as all others.
    """

    def __init__(self, cells: Array) -> None:
        """`cells` are `CELLS` of int64, at first all 0."""
        self._cells = cells
        self._tickets, self._unfinished = cells[4:].reshape(2, MOST_WORKERS)

    @property
    def latest(self) -> int:
        return int((self._tickets & _NUMBER).max())

    def join(self, worker: int = 0, token: object = None) -> int:
        """The number of a worker's new pass. All workers of one pass give the same `token`."""
        mark, tickets = zlib.crc32(repr(token).encode()) >> 1, self._tickets.copy()
        alike = np.where(tickets >> 32 == mark, tickets & _NUMBER, 0)
        has_begun = alike.max() > alike[worker]
        number = int(alike.max() if has_begun else (tickets & _NUMBER).max() + 1)
        self._tickets[worker] = mark << 32 | number
        self.expect(None)
        return number

    def choose(self, epoch: int) -> None:
        """What `set_epoch` does."""
        if 0 < (due := int(self._cells[_DUE])) < epoch:
            raise KilnError(
                f"The loader gave nothing in epoch {due}: without workers, torchdata's stays at "
                f"its end if it was saved at a short last batch. Start epoch {due} without loading "
                "the loader's state, which loses nothing. `as_torch(batch_size=...)` avoids this."
            )
        number = self.latest + 1
        self._cells[_CHOSEN_PASS], self._cells[_CHOSEN_EPOCH] = number, epoch
        self.set(number, epoch)

    def expect(self, epoch: int | None) -> None:
        """The epoch that a resumed pass has yet to begin, so that it is not skipped unnoticed."""
        self._cells[_DUE] = epoch or 0

    def chosen(self, number: int) -> int | None:
        return int(self._cells[_CHOSEN_EPOCH]) if self._cells[_CHOSEN_PASS] == number else None

    def of(self, number: int) -> int:
        return int(self._cells[_OFFSET]) + number - 1

    def set(self, number: int, epoch: int) -> None:
        """Later passes count on from this one."""
        self._cells[_OFFSET] = epoch - number + 1

    def report(self, worker: int, finished: bool) -> None:
        """Whether a worker had given all its samples when its state was saved."""
        self._unfinished[worker] = not finished

    def all_finished(self, workers: int) -> bool:
        return not self._unfinished[:workers].any()
