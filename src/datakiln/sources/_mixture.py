"""`mix`: how often each sample of several datasets is drawn."""

import zlib
from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from datakiln.core.errors import KilnError
from datakiln.core.options import Options, Seed
from datakiln.core.schema import Array

_MOST_REPEATS = 1000


class Mix(Options):
    """Draws from the datasets of `from` by their weights, split by split."""

    by: Literal["tokens", "samples"] = Field(
        "samples", description="What the weights and `total` count."
    )
    total: PositiveInt | None = Field(
        None,
        description="The size of `train`, for which small datasets repeat. The default, as for all "
        "other splits, is the most that needs no repeats.",
    )
    seed: Seed = Field(0, description="Seeds the draw, and the order.")

    def draw(
        self, split: str, weights: Mapping[str, float], sizes: Mapping[str, Array]
    ) -> dict[str, Array]:
        """How often each sample is taken. None is taken again before all others have been.

        Args:
            sizes: For each dataset that has the split, what each of its samples counts for.
        """
        shares = {name: weights[name] / sum(map(weights.__getitem__, sizes)) for name in sizes}
        has = {name: max(int(each.sum()), 1) for name, each in sizes.items()}
        total = min(has[name] / share for name, share in shares.items())
        if self.total and split == "train":
            total = self.total
        ends = np.round(np.cumsum(list(shares.values())) * total)
        found = {}
        for name, wanted in zip(sizes, np.diff(ends, prepend=0).astype(int).tolist(), strict=True):
            if total != self.total:
                wanted = min(wanted, has[name])
            passes, rest = divmod(wanted, has[name])
            if passes > _MOST_REPEATS:
                raise KilnError(
                    f"mix would repeat {name} {passes:,} times, and {_MOST_REPEATS:,} is the most. "
                    f"Lower `total`, which counts {self.by}."
                )
            seed = [self.seed, zlib.crc32(f"{name}/{split}".encode())]
            order = np.random.RandomState(seed).permutation(len(sizes[name]))
            middles = np.cumsum(sizes[name][order]) - sizes[name][order] / 2
            found[name] = np.full(len(order), passes)
            found[name][order[: max(middles.searchsorted(rest), not passes)]] += 1
        return found
