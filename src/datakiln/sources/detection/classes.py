"""The classes of a set whose splits each name their own."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from datakiln.sources._spellings import Lookup, classes_of, merges
from datakiln.sources.base import Scan
from datakiln.sources.detection.annotations import Annotations

_CURE = "Spell them alike, or list the classes under `class_names`."


class Classes:
    """Numbers the names as they come, and merges their spellings once all splits are read."""

    def __init__(self, given: Sequence[str]) -> None:
        self._given, self._lookup = list(given), Lookup(given)
        self._numbers: dict[str, int | None] = {}

    @property
    def names(self) -> list[str]:
        return self._given or list(self._numbers)

    def number(self, name: str) -> int | None:
        """None if `class_names` lacks it."""
        if name not in self._numbers:
            self._numbers[name] = self._lookup.find(name) if self._given else len(self._numbers)
        return self._numbers[name]

    def settle(
        self, scan: Scan, splits: Iterable[Annotations], places: list[Mapping[str, int]], sort: bool
    ) -> list[str]:
        """The final names, to which the splits' objects are renumbered.

        `places` has each split's names with their counts. Names to `sort` were typed for each
        object, and the others stand in a list that someone chose.
        """
        if self._given:
            return self._given
        merged = classes_of(places, _CURE, deliberate=not sort)
        for message in merges(merged, "classes"):
            scan.warn(message)
        names = list(dict.fromkeys(merged[name] for name in self._numbers if name in merged))
        if sort:
            are_numbers = all(name.isascii() and name.isdigit() for name in names)
            names.sort(key=lambda name: (len(name) if are_numbers else 0, name))
        final = {name: number for number, name in enumerate(names)}
        numbers = np.array([final.get(merged.get(name, ""), 0) for name in self._numbers])
        for split in splits:
            labels = split.table()[:, 1]
            labels[:] = numbers[labels.astype(np.int64)]
        return names
