"""Samples that were built before, from which a rebuild takes all that it can."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from datakiln.core.manifest import Manifest, SplitId
from datakiln.core.schema import Array, Batch
from datakiln.core.system import machine
from datakiln.core.system.store import find_split_folders
from datakiln.formats import as_written, get_format
from datakiln.pipeline.samples import Results, read_samples
from datakiln.pipeline.step_cache import still_holds
from datakiln.pipeline.steps import Steps
from datakiln.reader import integrity
from datakiln.reader.dataset import Dataset

_ROW_GROUP_BYTES = 1 << 19
_KEPT_BY_A_READER = 32 << 20


@dataclasses.dataclass
class PreviousBuild:
    """Scanned rows by their fingerprints, with what became of them."""

    fingerprints: Array
    results: Results
    shards: "_Shards"

    @functools.cached_property
    def _order(self) -> Array:
        """A row that failed gets another try."""
        failed = [row for row, (_, is_error) in self.results.dropped.items() if is_error]
        order = np.argsort(self.fingerprints)
        usable: Array = order[~np.isin(order, failed)]
        return usable

    @functools.cached_property
    def _sorted(self) -> Array:
        return np.asarray(self.fingerprints[self._order])

    @functools.cached_property
    def _positions(self) -> Array:
        return np.asarray(np.cumsum(self.results.kept) - 1)

    def find(self, fingerprints: Array) -> tuple[Array, Array]:
        """Which of these it has, and in which of its own rows. Those ascend, as in its files."""
        if not len(self._order):
            return np.arange(0), np.arange(0)
        places = np.searchsorted(self._sorted, fingerprints).clip(max=len(self._order) - 1)
        found = np.flatnonzero(self._sorted[places] == fingerprints)
        rows = self._order[places[found]]
        if len(rows) and self.shards.are_too_far_apart(self._positions[rows]):
            return np.arange(0), np.arange(0)
        return found[np.argsort(rows)], np.sort(rows)

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        return self.shards.read(self._positions[rows], fields)


def previous_builds(dataset: Path, split_id: SplitId, steps: Steps) -> Iterator[PreviousBuild]:
    """The config's built splits that went through these steps, the quickest to read first."""
    manifests = {folder: integrity.read_or_none(folder) for folder in find_split_folders(dataset)}
    built = [(f, m) for f, m in manifests.items() if m and m.split_id.config == split_id.config]
    built.sort(
        key=lambda each: (each[1].split_id != split_id, get_format(each[1].format).read_rank)
    )
    recipe, fields = steps.recipe(), steps.fields()
    for folder, manifest in built:
        if not steps.dependencies.gave(folder, manifest, steps_only=True):
            continue
        samples = read_samples(folder, manifest)
        whole = all(map(get_format(manifest.format).gives_back, manifest.schema.values()))
        if not (whole and samples and len(samples.fingerprints)):
            continue
        if samples.facts["recipe"] == recipe and still_holds(samples.facts["learnt"], fields):
            yield PreviousBuild(samples.fingerprints, samples.results, _Shards(folder, manifest))


class _Shards:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self._ends = np.cumsum([shard.samples for shard in manifest.shards])
        self._visited: set[int] = set()

    @functools.cached_property
    def _dataset(self) -> Dataset:
        return Dataset([self._folder])

    def are_too_far_apart(self, rows: Array) -> bool:
        """Whether reading them would unpack most of a large split, as after a new shuffle."""
        manifest = self._manifest
        if not get_format(manifest.format).has_row_groups or manifest.size < _KEPT_BY_A_READER:
            return False
        groups = np.unique(rows * manifest.size // manifest.samples // _ROW_GROUP_BYTES)
        in_each = max(_ROW_GROUP_BYTES * manifest.samples // manifest.size, 1)
        return bool(len(groups) * in_each > 32 * len(rows) and len(groups) > 4)

    def read(self, rows: Array, fields: Sequence[str]) -> Batch:
        for number in set(np.searchsorted(self._ends, rows, "right").tolist()) - self._visited:
            self._visited.add(number)
            if self._manifest.size < machine.memory() / 2:
                _read_through(self._folder / self._manifest.shards[number].name)
        return as_written(self._dataset.read(rows, fields, decode=False), self._manifest.schema)


def _read_through(path: Path) -> None:
    """Brings a file into the system's cache, many times faster than its scattered samples would."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 18):
            pass
