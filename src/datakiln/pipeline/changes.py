"""What changed between two builds of a config. A sample is known by its content."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from datakiln.core.errors import some
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Array
from datakiln.pipeline.samples import Samples

_Split = tuple[Manifest, Samples]
Build = Mapping[str, _Split]
"""By split."""
_NONE = np.zeros(0, np.uint64)


class _Sample(NamedTuple):
    split: str
    label: str | None
    checksum: int
    position: int


@dataclasses.dataclass
class Changes:
    by_kind: dict[str, list[tuple[_Sample | None, _Sample | None]]]
    """The samples as they were and as they are, under words such as `moved from val to train`."""
    into_train: int
    """How many held-out samples are now in train."""
    renumbered: list[str]
    same_recipe: bool
    """Whether options, steps and versions agree, so that the samples' values can be compared."""

    def __str__(self) -> str:
        return ", ".join(f"{len(found):,} {kind}" for kind, found in sorted(self.by_kind.items()))

    def lines(self, old: Build, new: Build) -> list[str]:
        """One for each sample that changed, with its name."""
        before, after = ({split: each[1].names for split, each in b.items()} for b in (old, new))
        lines = []
        for kind, pairs in sorted(self.by_kind.items()):
            for was, now in pairs:
                sample, names = (now, after) if now else (was, before)
                assert sample is not None
                labels = (
                    f" ({was.label} to {now.label})"
                    if was and now and was.label != now.label
                    else ""
                )
                lines.append(f"{kind}: {names[sample.split][sample.position]}{labels}")
        return lines


def compare(old: Build, new: Build) -> Changes:
    shared = old.keys() & new.keys()
    same_recipe = all(old[s][1].facts["recipe"] == new[s][1].facts["recipe"] for s in shared)
    settled = np.concatenate([_NONE, *(_settled(old[s], new[s], same_recipe) for s in shared)])
    # A sample that has copies is matched up with them below.
    settled = np.setdiff1d(settled, np.concatenate([_repeated(old), _repeated(new)]))
    before, after = (_by_content(build, settled, same_recipe) for build in (old, new))
    changes = Changes(collections.defaultdict(list), 0, _renumbered(old, new), same_recipe)
    for content in sorted(before.keys() | after.keys()):
        for was, now in _pairs(before.get(content, []), after.get(content, [])):
            if now and not was:
                changes.by_kind[f"added to {now.split}"].append((was, now))
            if was and not now:
                changes.by_kind[f"removed from {was.split}"].append((was, now))
            if was and now and was.label != now.label:
                changes.by_kind["relabelled"].append((was, now))
            elif was and now and was.checksum != now.checksum:
                changes.by_kind["with other values"].append((was, now))
            if was and now and was.split != now.split:
                changes.by_kind[f"moved from {was.split} to {now.split}"].append((was, now))
                changes.into_train += now.split == "train"
    return changes


def _columns(split: _Split, with_checksums: bool) -> tuple[Array, Array, Array]:
    """The content, the class name and the checksum of each sample."""
    manifest, samples = split
    results, names = samples.results, np.array([*(manifest.class_names or ()), None], object)
    kept = results.kept
    checksums = results.checksums[kept] if with_checksums else np.zeros(kept.sum(), np.uint32)
    return samples.contents[kept], names[results.labels[kept]], checksums


def _settled(old: _Split, new: _Split, with_checksums: bool) -> Array:
    """The contents that are in a split as they were. Most are, so this looks at all at once."""
    were, are = _columns(old, with_checksums), _columns(new, with_checksums)
    both, was, now = np.intersect1d(were[0], are[0], return_indices=True)
    return np.asarray(both[(were[1][was] == are[1][now]) & (were[2][was] == are[2][now])])


def _repeated(build: Build) -> Array:
    contents = [samples.contents[samples.results.kept] for _, samples in build.values()]
    distinct, counts = np.unique(np.concatenate([_NONE, *contents]), return_counts=True)
    return np.asarray(distinct[counts > 1])


def _by_content(build: Build, settled: Array, with_checksums: bool) -> dict[int, list[_Sample]]:
    found = collections.defaultdict(list)
    for name, split in build.items():
        columns = _columns(split, with_checksums)
        positions = np.flatnonzero(~np.isin(columns[0], settled))
        rows = zip(*(column[positions].tolist() for column in columns), strict=True)
        for position, (content, label, checksum) in zip(positions.tolist(), rows, strict=True):
            found[content].append(_Sample(name, label, checksum, position))
    return found


def _pairs(were: list[_Sample], are: list[_Sample]) -> list[tuple[_Sample | None, _Sample | None]]:
    """Match up copies: first those that are the same, then those in the same split, then any."""
    if len(were) == len(are) == 1:
        return [(were[0], are[0])]
    pairs: list[tuple[_Sample | None, _Sample | None]] = []
    for compared in (3, 2, 1, 0):
        waiting = collections.defaultdict(list)
        for sample in were:
            waiting[sample[:compared]].append(sample)
        unmatched = []
        for sample in are:
            if twins := waiting[sample[:compared]]:
                pairs.append((twins.pop(), sample))
            else:
                unmatched.append(sample)
        were, are = [sample for twins in waiting.values() for sample in twins], unmatched
    return [*pairs, *((sample, None) for sample in were), *((None, sample) for sample in are)]


def _renumbered(old: Build, new: Build) -> list[str]:
    if not old or not new:
        return []
    before, after = (next(iter(build.values()))[0].class_names or () for build in (old, new))
    numbers = {name: number for number, name in enumerate(after)}
    return [
        f"{name!r} from {number} to {numbers[name]}"
        for number, name in enumerate(before)
        if numbers.get(name, number) != number
    ]


def renumbering(changes: Changes) -> str:
    return f"class numbers changed: {some(changes.renumbered)}"
