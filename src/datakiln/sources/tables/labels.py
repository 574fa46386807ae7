"""Turns labels, as people type them, into class numbers."""

import collections
import re
from collections.abc import Mapping, Sequence

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.schema import UNLABELLED, Array
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources._spellings import NUMBER, Lookup, classes_of, fold, merges
from datakiln.sources.tables.doubts import check_classes


class Labels:
    """Numbers each spelling as it comes. The classes are settled once all have been seen."""

    def __init__(
        self,
        class_names: Sequence[str] | None,
        label_map: Mapping[str, str | None],
        option: str = "label",
    ) -> None:
        self._class_names, self._option = class_names, option
        self._classes = Lookup(class_names or ())
        self._configured = bool(class_names)
        self._keys, self._targets = list(label_map), list(label_map.values())
        self._map = Lookup(self._keys)
        self._unused = dict.fromkeys(self._keys)
        self._numbers: dict[str, int | str] = {}
        self._spellings: list[str] = []
        self._counts: dict[str, collections.Counter[int]] = {}
        self._stored: Sequence[str] = ()
        self._meanings: dict[str, str | None] = {}
        """What each number in a file with stored names stands for, after `label_map`."""
        self.are_folders = False
        """Whether the labels are the names of folders, which someone made to be classes."""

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
                    f"{file} names its classes {abridge(stored)}, unlike the file before it. "
                    "Export the splits together, or set `class_names`."
                )
            names = [name for name in (*meanings, *self._targets) if name is not None]
            self._class_names = list(dict.fromkeys(names))
            self._classes = Lookup(self._class_names)
        self._stored, self._numbers = stored, {}
        self._meanings = {str(number): name for number, name in enumerate(meanings)}
        if self._map.find("-1") is None:
            self._meanings["-1"] = None

    def _maps_numbers(self, stored: Sequence[str]) -> bool:
        """Whether `label_map` speaks of a file's numbers, and not of its names for them."""
        names, numbers = Lookup(stored), {str(number) for number in range(len(stored))}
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
        """Stored names match `class_names` by name. Those that are only numbers name nothing."""
        names = self._class_names or ()
        own = [number for number in range(len(stored)) if number not in mapped]
        if not own or any(self._classes.find(stored[number]) is not None for number in own):
            return meanings
        if any(stored[number] != str(number) for number in own):
            raise KilnError(
                f"{file} calls its classes {abridge(stored)}, and `class_names` has "
                f"{abridge(names)}. "
                f"Say which is which in `label_map`, as in `{{{stored[own[0]]}: ...}}`, or remove "
                "`class_names`."
            )
        renamed = {number: names[number] for number in own if number < len(names)}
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

    def count(self, split: str, numbers: Sequence[int] | Mapping[int, int]) -> None:
        """Note the samples of a split: the number of each, or how many have each number."""
        self._counts.setdefault(split, collections.Counter()).update(numbers)

    def _admit(self, label: str) -> int | str:
        name: str | None = label
        is_stored = fold(label) in self._meanings
        if is_stored:
            name = self._meanings[fold(label)]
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
                f"the label {name[:60]!r} is not in `class_names` ({abridge(self._class_names)}). "
                "Add it there, or translate it in `label_map`"
            )
        self._spellings.append(name)
        return len(self._spellings) - 1

    def _find_class(self, label: str) -> int | None:
        """A label is a class's name or, unless names are numbers too, its position."""
        names = self._class_names or ()
        found = self._classes.find(label)
        if found is None and fold(label) == "-1":
            return UNLABELLED  # `_drop_placeholder` checks that it can mean this
        if found is not None or any(map(NUMBER.fullmatch, names)):
            return found
        position = re.fullmatch(r"\d{1,9}", fold(label), re.ASCII)
        return int(position[0]) if position and int(position[0]) < len(names) else None

    def settle(self) -> tuple[list[str], Array, list[str]]:
        """The class names, the class of each provisional number, and notes for the user."""
        notes = self._drop_placeholder()
        if self._class_names:
            names = list(self._class_names)
            found = list(map(self._find_class, self._spellings))
        else:
            names, found = self._discover()
        classes = [UNLABELLED if number is None else number for number in found]
        pairs = zip(self._spellings, classes, strict=True)
        notes += merges({label: names[n] for label, n in pairs if n != UNLABELLED}, "labels")
        if self._unused:
            notes.append(f"`label_map` has labels that no row has: {abridge(list(self._unused))}.")
        if not self._class_names and not self.are_folders:
            sizes = dict.fromkeys(names, 0)
            for number, count in sum(self._counts.values(), collections.Counter()).items():
                if number != UNLABELLED and classes[number] != UNLABELLED:
                    sizes[names[classes[number]]] += count
            chosen = set(self._targets)
            notes += check_classes(
                {n: s for n, s in sizes.items() if n not in chosen}, self._option
            )
        if self._configured and 0 not in classes and not self._stored:
            self._check_first_position(names)
        return names, np.array(classes, np.int64), notes

    def _check_first_position(self, names: Sequence[str]) -> None:
        """Where no row has the first class, labels that are positions may count from 1."""
        own = [label for label in self._numbers if self._map.find(label) is None]
        positions = [self._find_class(label) for label in own if self._classes.find(label) is None]
        if least := min((at for at in positions if at and at > 0), default=0):
            raise KilnError(
                f"No label is 0, so {least} may be {names[least - 1]!r} or {names[least]!r} of "
                "`class_names`. Name each label in `label_map`."
            )

    def _drop_placeholder(self) -> list[str]:
        """Where -1 fills whole splits and occurs in no other, as in GLUE's test, it is no class."""
        numbers = {at for at, spelling in enumerate(self._spellings) if fold(spelling) == "-1"}
        splits = [split for split, counts in self._counts.items() if numbers & counts.keys()]
        if not splits or self._classes.find("-1") is not None:
            return []
        if all(self._counts[split].keys() <= numbers for split in splits):
            for split in splits:
                self._counts[split].clear()
            return [f"Every label in {abridge(splits)} is -1, which is taken to mean unlabelled."]
        if self._class_names and self._configured:
            raise KilnError(
                f"Some labels in {abridge(splits)} are -1, which is no position in `class_names`. "
                "Name each label in `label_map`, or set `label_map: {-1: null}` if -1 means "
                "unlabelled."
            )
        return []

    def _discover(self) -> tuple[list[str], list[int | None]]:
        """The classes, in numeric order if all are numbers, and that of each provisional number."""
        places = []
        for counts in self._counts.values():
            uses: collections.Counter[str] = collections.Counter()
            for number, count in counts.items():
                if number != UNLABELLED and count:
                    uses[self._spellings[number]] += count
            places.append(uses)
        cure = (
            "List the classes in `class_names`: one spelling merges them, and all keep them apart."
        )
        classes = classes_of(places, cure, deliberate=self.are_folders)
        names = sorted(set(classes.values()))
        names = sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else names
        numbers = {name: number for number, name in enumerate(names)}
        return names, [numbers.get(classes.get(label, "")) for label in self._spellings]
