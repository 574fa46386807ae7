"""Finds classes that are rare or absent, from a split's manifest."""

from collections.abc import Iterator

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json

_IMBALANCE = 4
"""The largest class has at least this many times the samples of the smallest."""
_ENOUGH = 10
"""Where even the largest class has fewer samples, the ratio says nothing."""
_MOST_LISTED = 1000


def check_classes(manifest: Manifest) -> Iterator[Json]:
    if not manifest.class_names or not any(sizes := manifest.class_counts):
        return
    counts = list(zip(manifest.class_names, sizes, strict=True))
    splits = [manifest.place.split]
    if missing := [name for name, count in counts if not count]:
        classes: Json = {"count": len(missing), "classes": missing[:_MOST_LISTED]}
        yield {"check": "missing_classes", "splits": splits} | classes
    present = sorted((each for each in counts if each[1]), key=lambda each: each[1])
    (smallest, few), (largest, many) = present[0], present[-1]
    if many >= max(_IMBALANCE * few, _ENOUGH):
        classes = {"classes": [largest, smallest], "counts": [many, few]}
        yield {"check": "imbalance", "splits": splits} | classes
