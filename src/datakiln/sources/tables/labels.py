"""Turns labels, as people type them, into class numbers."""

import collections
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from datakiln.core.errors import KilnError, some
from datakiln.core.schema import UNLABELLED, Array
from datakiln.core.system.decoding import UNDECODED
from datakiln.sources.tables.doubts import NUMBER, doubts


def _tidy(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip()


def _fold(label: str) -> str:
    """What is the same in `Good`, ` good ` and `GOOD.`, or in `1` and `1.0`."""
    folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", folded)


class _Lookup:
    """Finds a label among names: as it is spelled, or else however it is spelled."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {_tidy(name): at for at, name in enumerate(names)}
        folds = collections.Counter(map(_fold, names))
        self._folded = {_fold(name): at for at, name in enumerate(names) if folds[_fold(name)] == 1}

    def find(self, label: str) -> int | None:
        return self._exact.get(_tidy(label), self._folded.get(_fold(label)))


class Labels:
    """Numbers each spelling as it comes. The classes are settled once all have been seen."""

    def __init__(
        self,
        class_names: Sequence[str] | None,
        label_map: Mapping[str, str | None],
        option: str = "label",
    ) -> None:
        self._class_names, self._option = class_names, option
        self._classes = _Lookup(class_names or ())
        self._configured = bool(class_names)
        self._keys, self._targets = list(label_map), list(label_map.values())
        self._map = _Lookup(self._keys)
        self._unused = dict.fromkeys(self._keys)
        self._numbers: dict[str, int | str] = {}
        self._spellings: list[str] = []
        self._counts: dict[str, collections.Counter[int]] = {}
        self._stored: Sequence[str] = ()
        self._meanings: dict[str, str | None] = {}
        """What each number in a file with stored names stands for, after `label_map`."""
        self._notes: list[str] = []

    def adopt(self, stored: Sequence[str], file: str) -> None:
        """Read the numbers in this file and those after it as the classes that it names."""
        if stored == self._stored:
            return
        meanings, mapped = self._translate(stored)
        if self._configured:
            meanings = self._among_class_names(stored, meanings, mapped, file)
        elif len(mapped) < len(stored) or not self._maps_numbers(stored):
            if self._numbers:
                raise KilnError(
                    f"{file} names its classes {some(stored)}, unlike the file before it. "
                    "Export the splits together, or set `class_names`."
                )
            names = [name for name in (*meanings, *self._targets) if name is not None]
            self._class_names = list(dict.fromkeys(names))
            self._classes = _Lookup(self._class_names)
        self._stored, self._numbers = stored, {}
        self._meanings = {str(number): name for number, name in enumerate(meanings)}
        if self._map.find("-1") is None:
            self._meanings["-1"] = None

    def _maps_numbers(self, stored: Sequence[str]) -> bool:
        """Whether `label_map` speaks of a file's numbers, and not of its names for them."""
        names, numbers = _Lookup(stored), {str(number) for number in range(len(stored))}
        return any(key in numbers and names.find(key) is None for key in self._keys)

    def _translate(self, stored: Sequence[str]) -> tuple[list[str | None], set[int]]:
        """Each stored class after `label_map`, and the numbers of those that it mentions."""
        by_number = self._maps_numbers(stored)
        meanings: list[str | None] = list(stored)
        mapped = set()
        for number, name in enumerate(stored):
            entry = self._map.find(str(number)) if by_number else None
            if entry is None and not (by_number and NUMBER.fullmatch(name)):
                entry = self._map.find(name)
            if entry is not None:
                self._unused.pop(self._keys[entry], None)
                meanings[number] = self._targets[entry]
                mapped.add(number)
        return meanings, mapped

    def _among_class_names(
        self, stored: Sequence[str], meanings: list[str | None], mapped: set[int], file: str
    ) -> list[str | None]:
        """Stored names match `class_names` by name. Only if none does, they go by position."""
        names = self._class_names or ()
        own = [number for number in range(len(stored)) if number not in mapped]
        if not own or any(self._classes.find(stored[number]) is not None for number in own):
            return meanings
        renamed = {number: names[number] for number in own if number < len(names)}
        pairs = [f"{stored[number]!r} became {name!r}" for number, name in renamed.items()]
        self._notes.append(
            f"{file} has other names than `class_names`, so they were matched in order: "
            f"{some(pairs)}. Say which is which in `label_map`."
        )
        return [renamed.get(number, name) for number, name in enumerate(meanings)]

    def number(self, label: str) -> int | str:
        """A label's provisional number, or the reason why it has none."""
        found = self._numbers.get(label)
        if found is None:
            found = self._numbers[label] = self._admit(label)
        return found

    def numbers(self, labels: Sequence[str], faults: dict[int, str]) -> list[int]:
        """The provisional number of each label. A bad row's reason is added to `faults`."""
        found = {label: self.number(label) for label in dict.fromkeys(labels)}
        if reasons := {label: why for label, why in found.items() if isinstance(why, str)}:
            for row, label in enumerate(labels):
                if label in reasons:
                    faults.setdefault(row, reasons[label])
        numbers = {label: UNLABELLED if isinstance(n, str) else n for label, n in found.items()}
        return [numbers[label] for label in labels]

    def count(self, split: str, numbers: Sequence[int]) -> None:
        self._counts.setdefault(split, collections.Counter()).update(numbers)

    def _admit(self, label: str) -> int | str:
        name: str | None = label
        is_stored = _fold(label) in self._meanings
        if is_stored:
            name = self._meanings[_fold(label)]
        elif (entry := self._map.find(label)) is not None:
            self._unused.pop(self._keys[entry], None)
            name = self._targets[entry]
        if name is None:
            return UNLABELLED
        if not name.strip():
            return "the label is empty"
        if UNDECODED.search(name):
            return "the label has bytes that are no characters. Check `encoding`"
        find = self._classes.find if is_stored else self._find_class
        if self._class_names and find(name) is None:
            return (
                f"the label {name[:60]!r} is not in `class_names` ({some(self._class_names)}). "
                "Add it there, or translate it in `label_map`"
            )
        self._spellings.append(name)
        return len(self._spellings) - 1

    def _find_class(self, label: str) -> int | None:
        """A label is a class's name or, unless names are numbers too, its position."""
        names = self._class_names or ()
        found = self._classes.find(label)
        if found is None and _fold(label) == "-1":
            return UNLABELLED  # `_drop_placeholder` checks that it can mean this
        if found is not None or any(map(NUMBER.fullmatch, names)):
            return found
        position = re.fullmatch(r"\d{1,9}", _fold(label), re.ASCII)
        return int(position[0]) if position and int(position[0]) < len(names) else None

    def settle(self) -> tuple[list[str], Array, list[str]]:
        """The class names, the class of each provisional number, and notes for the user."""
        notes = self._notes + self._drop_placeholder()
        counts = sum(self._counts.values(), collections.Counter())
        names = list(self._class_names or self._discover(counts))
        find = self._find_class if self._class_names else _Lookup(names).find
        found = map(find, self._spellings)
        classes = [UNLABELLED if number is None else number for number in found]
        notes += self._merges(names, classes)
        if self._unused:
            notes.append(f"`label_map` has labels that no row has: {some(list(self._unused))}.")
        if not self._class_names:
            sizes = dict.fromkeys(names, 0)
            for spelling, number in enumerate(classes):
                if number != UNLABELLED:
                    sizes[names[number]] += counts[spelling]
            notes += doubts(sizes, self._option)
        by_position = "1" in self._spellings and self._classes.find("1") is None
        if self._class_names and by_position and 0 not in classes:
            notes.append(
                f"No label is 0, and 1 was taken for {names[1]!r}, the second of `class_names`. "
                "If the labels count from 1, name them in `label_map`."
            )
        return names, np.array(classes, np.int64), notes

    def _merges(self, names: list[str], classes: list[int]) -> list[str]:
        merged = collections.defaultdict(set)
        for spelling, number in zip(self._spellings, classes, strict=True):
            if number != UNLABELLED and _fold(spelling) == _fold(names[number]):
                merged[names[number]].add(repr(spelling))
        return [
            f"The labels {some(sorted(spellings))} were merged as {name!r}."
            for name, spellings in merged.items()
            if len(spellings) > 1
        ]

    def _drop_placeholder(self) -> list[str]:
        """Where -1 fills whole splits and occurs in no other, as in GLUE's test, it is no class."""
        numbers = {at for at, spelling in enumerate(self._spellings) if _fold(spelling) == "-1"}
        splits = [split for split, counts in self._counts.items() if numbers & counts.keys()]
        if not splits or self._classes.find("-1") is not None:
            return []
        if all(self._counts[split].keys() <= numbers for split in splits):
            for split in splits:
                self._counts[split].clear()
            return [f"Every label in {some(splits)} is -1, which is taken to mean unlabelled."]
        if self._class_names and self._configured:
            raise KilnError(
                f"Some labels in {some(splits)} are -1, which is no position in `class_names`. "
                "Name each label in `label_map`, or set `label_map: {-1: null}` if -1 means "
                "unlabelled."
            )
        return []

    def _discover(self, counts: Mapping[int, int]) -> list[str]:
        """Each class in its commonest spelling, in numeric order if all are numbers."""
        uses: collections.Counter[str] = collections.Counter()
        for number, spelling in enumerate(self._spellings):
            uses[_tidy(spelling)] += counts[number]
        used = [name for name, count in uses.items() if count]
        by_use = sorted(used, key=lambda name: (uses[name], -len(name), name))
        names = sorted({_fold(name): name for name in by_use}.values())
        return sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else names
