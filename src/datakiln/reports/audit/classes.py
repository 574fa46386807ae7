"""Finds classes that are rare in a split, or that only other splits have."""

import collections
from collections.abc import Iterator, Mapping

from datakiln.core.schema import LABEL, Json, Schema
from datakiln.reader.dataset import Dataset
from datakiln.reports.audit.signatures import Signer, shards_of

_IMBALANCE = 4
"""The largest class has at least this many times the samples of the smallest."""
_ENOUGH = 10
"""Where even the largest class has fewer samples, the ratio says nothing."""
_MOST_LISTED = 1000


def list_labels(schema: Schema) -> list[str]:
    """The fields that give a sample several classes, as `objects/label` does for its boxes."""
    labels = {name: f for name, f in schema.items() if f.kind == "label" and f.class_names}
    return [name for name, f in labels.items() if f.role == "target" and (f.shape or f.depth)]


def check_classes(splits: Mapping[str, Dataset], signer: Signer) -> Iterator[Json]:
    """For the splits of one config."""
    counts = {split: _count(data, signer) for split, data in splits.items()}
    used: dict[str, set[str]] = collections.defaultdict(set)
    for fields in counts.values():
        for field, sizes in fields.items():
            used[field].update(name for name, size in sizes if size)
    for split, fields in counts.items():
        for field, sizes in fields.items():
            about = {"splits": [split]} | ({} if field == LABEL else {"field": field})
            # A class that has gone from the data keeps its number, and no split lacks it.
            yield from _check([each for each in sizes if each[0] in used[field]], about)


def _count(data: Dataset, signer: Signer) -> dict[str, list[tuple[str, int]]]:
    """For each field of labels, each class with the number of samples that have it."""
    manifest, counts = data.manifests[0], {}
    if manifest.class_names:
        counts[LABEL] = list(zip(manifest.class_names, manifest.class_counts, strict=True))
    for field in list_labels(data.schema):
        shards = [signer.class_counts(shard, field).tolist() for shard in shards_of(data)]
        sizes = map(sum, zip(*shards, strict=True))
        counts[field] = list(zip(data.schema[field].class_names or (), sizes, strict=False))
    return counts


def _check(counts: list[tuple[str, int]], about: Json) -> Iterator[Json]:
    if not (present := sorted((each for each in counts if each[1]), key=lambda each: each[1])):
        return
    if missing := [name for name, count in counts if not count]:
        classes: Json = {"count": len(missing), "classes": missing[:_MOST_LISTED]}
        yield {"check": "missing_classes"} | about | classes
    (smallest, few), (largest, many) = present[0], present[-1]
    if many >= max(_IMBALANCE * few, _ENOUGH):
        classes = {"classes": [largest, smallest], "counts": [many, few]}
        yield {"check": "imbalance"} | about | classes
