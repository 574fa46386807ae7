"""What changed between two builds of a config. A sample is known by its content."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from datakiln.core.errors import abridge
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Array
from datakiln.pipeline.samples import SampleList

_Split = tuple[Manifest, SampleList]
Build = Mapping[str, _Split]
"""By split."""


class _Sample(NamedTuple):
    split: str
    label: str | None
    checksum: int
    position: int


_Columns = dict[str, Array]
_ByContent = dict[int, list[_Sample]]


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
                lines.append(f"{kind}: {names[sample.split][sample.position]}")
                if was and now and was.label != now.label:
                    lines[-1] += f" ({was.label} to {now.label})"
        return lines


def compare(old: Build, new: Build) -> Changes:
    shared = old.keys() & new.keys()
    same_recipe = all(old[s][1].facts["recipe"] == new[s][1].facts["recipe"] for s in shared)
    before, after = _unsettled(old, new, same_recipe)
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


def _unsettled(old: Build, new: Build, with_checksums: bool) -> tuple[_ByContent, _ByContent]:
    """The samples that may have changed, and all copies. Most are neither, and cost no loop."""
    were, are = ({name: _columns(b[name], with_checksums) for name in b} for b in (old, new))
    repeated = np.concatenate([_repeated(were), _repeated(are)])
    for name in were.keys() & are.keys():
        a, b = were[name], are[name]
        both, was, now = np.intersect1d(a["content"], b["content"], return_indices=True)
        same = (a["label"][was] == b["label"][now]) & (a["checksum"][was] == b["checksum"][now])
        same &= ~np.isin(both, repeated)
        were[name] = {key: np.delete(column, was[same]) for key, column in a.items()}
        are[name] = {key: np.delete(column, now[same]) for key, column in b.items()}
    return _by_content(were), _by_content(are)


def _columns(split: _Split, with_checksums: bool) -> _Columns:
    manifest, samples = split
    results, names = samples.results, np.array([*(manifest.class_names or ()), None], object)
    kept, count = results.kept, results.kept.sum()
    return {
        "content": samples.contents[kept],
        "label": names[results.labels[kept]],
        "checksum": results.checksums[kept] if with_checksums else np.zeros(count, np.uint32),
        "position": np.arange(count),
    }


def _repeated(splits: Mapping[str, _Columns]) -> Array:
    each = [columns["content"] for columns in splits.values()]
    contents = np.sort(np.concatenate([np.zeros(0, np.uint64), *each]))
    return np.asarray(contents[1:][contents[1:] == contents[:-1]])


def _by_content(splits: Mapping[str, _Columns]) -> _ByContent:
    found = collections.defaultdict(list)
    for name, columns in splits.items():
        for content, *facts in zip(*(column.tolist() for column in columns.values()), strict=True):
            found[content].append(_Sample(name, *facts))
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
    return f"class numbers changed: {abridge(changes.renumbered)}"
