"""The rows that `datakiln.open` takes of a split, and what their build has measured of them."""

import dataclasses
import functools

import numpy as np

from datakiln.core import moments
from datakiln.core.errors import KilnError
from datakiln.core.folds import FOLDS, Folds
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Array, Json
from datakiln.reader.downloads import read_checked
from datakiln.reader.files import OpenedSplit
from datakiln.reader.slices import Slice

FOLD_SPLITS = ("train", "val")
"""With `fold=`, both are parts of the built train."""


@dataclasses.dataclass(frozen=True)
class Summary:
    class_counts: list[int]
    moments: dict[str, moments.Moments]
    statistics: Json
    """What the steps measured."""

    @classmethod
    def of(cls, manifest: Manifest) -> "Summary":
        found = moments.of_shards([shard.moments for shard in manifest.shards])
        others = {name: each for name, each in manifest.statistics.items() if name not in found}
        return cls(manifest.class_counts, found, others)


@dataclasses.dataclass(frozen=True)
class Selection:
    split: OpenedSplit
    rows: range | Array
    """They ascend."""
    name: str
    of_folds: Summary | None = None

    @functools.cached_property
    def summary(self) -> Summary | None:
        """None for a slice, of which only its samples can tell."""
        manifest = self.split.manifest
        return Summary.of(manifest) if len(self.rows) == manifest.samples else self.of_folds


def select(split: OpenedSplit, part: Slice | None = None, fold: int | None = None) -> Selection:
    """All of a split, or a slice of it. With a `fold`, the slice may name a side of that."""
    manifest = split.manifest
    if fold is None or part is None or part.split not in FOLD_SPLITS:
        whole = range(manifest.samples)
        return Selection(split, part.rows(manifest) if part else whole, str(manifest.split_id))
    folds = read_folds(split)
    own = [each for each in range(folds.count) if (each == fold) == (part.split == "val")]
    rows = np.flatnonzero(np.isin(folds.samples, own))
    ends = np.searchsorted(rows, np.cumsum([shard.samples for shard in manifest.shards]))
    shards = [
        dataclasses.replace(shard, samples=count)
        for shard, count in zip(manifest.shards, np.diff(ends, prepend=0).tolist(), strict=True)
    ]
    name = dataclasses.replace(manifest.split_id, split=f"{part.split} of fold {fold}")
    wanted = part.rows(dataclasses.replace(manifest, split_id=name, shards=shards))
    if len(wanted) < len(rows):
        return Selection(split, rows[wanted.start : wanted.stop], str(name))
    summary = Summary(
        np.sum([folds.class_counts[each] for each in own], axis=0).tolist(),
        moments.of_shards([shard.moments for shard in manifest.shards], own),
        folds.statistics[fold][part.split],
    )
    return Selection(split, rows, str(name), summary)


def read_folds(split: OpenedSplit) -> Folds:
    return Folds.parse(read_checked(split.folder, FOLDS, split.manifest.extras[FOLDS]["sha256"]))


def check_fold(train: Manifest, fold: int) -> None:
    if FOLDS not in train.extras:
        raise KilnError(
            f"{train.split_id} has no folds. Set `folds: 5` in its config and build it, or leave "
            "out fold=."
        )
    if not 0 <= fold < (count := train.recipe["folds"]):
        raise KilnError(f"{train.split_id} has no fold {fold}: they are 0 to {count - 1}.")
