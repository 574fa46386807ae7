"""Which spellings of a label are one class: `Cat` and `cat` are, and `mW` and `MW` are not."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from datakiln.core.errors import KilnError, abridge

NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?", re.ASCII)

_SHORT_WORDS = ("no", "ok", "up", "on")
_COMMON = 5
"""With fewer samples than this, or under a quarter of its class, a spelling may be a slip."""


def tidy(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip()


def fold(label: str) -> str:
    """What is the same in `Good`, ` good ` and `GOOD.`, or in `1` and `1.0`."""
    return _cased(label).casefold()


def _cased(label: str) -> str:
    spaced = " ".join(unicodedata.normalize("NFKC", label).split())
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)\.$", "", spaced)


def _letters(label: str) -> str:
    return "".join(filter(str.isalpha, label))


def _is_short(label: str) -> bool:
    """One or two letters, as in `Mg` and `mg`, are seldom a word."""
    return len(_letters(label)) <= 2 and fold(label) not in _SHORT_WORDS


def _is_symbol(label: str) -> bool:
    """Nobody types a word as `mW` or `MeV` are typed, so there the case has a meaning."""
    words = re.findall(r"[^\W\d_]+", label)
    return any(len(w) <= 4 and w not in (w.lower(), w.upper(), w.capitalize()) for w in words)


class Lookup:
    """Finds a label among names: as it is spelled, or else however it is spelled."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {tidy(name): at for at, name in enumerate(names)}
        self._alike: dict[str, list[int]] = {}
        for at, name in enumerate(names):
            self._alike.setdefault(fold(name), []).append(at)

    def find(self, label: str) -> int | None:
        if (exact := self._exact.get(tidy(label))) is not None:
            return exact
        alike = self._alike.get(fold(label), [])
        found = [at for at in alike if _cased(self._names[at]) == _cased(label)]
        if not found and not any(map(_is_symbol, [label, *(self._names[at] for at in alike)])):
            found = alike
        return found[0] if len(found) == 1 else None


def classes_of(
    places: Iterable[Mapping[str, int]], cure: str, *, deliberate: bool = False
) -> dict[str, str]:
    """The class of each spelling, which is its commonest one. Raises KilnError where in doubt.

    A place, such as a split, has the samples of each of its spellings. They are `deliberate` if
    someone chose each of them, as the folders that lie side by side, and no row's typist did.
    """
    places = list(places)
    uses: collections.Counter[str] = collections.Counter()
    for place in places:
        for spelling, count in place.items():
            uses[tidy(spelling)] += count
    groups: dict[str, dict[str, list[str]]] = {}
    ranked = sorted(uses, key=lambda name: (uses[name], -len(name), name), reverse=True)
    if deliberate and places:  # so that a class keeps its name as the later splits grow
        ranked.sort(key=lambda name: name not in places[0])
    for spelling in ranked:
        groups.setdefault(fold(spelling), {}).setdefault(_cased(spelling), []).append(spelling)
    beside = _side_by_side(places, deliberate)
    # Two typists may each have their own case for all classes. A design has it for some.
    by_habit = not deliberate and len(groups) > 1 and all(len(g) > 1 for g in groups.values())
    classes: dict[str, str] = {}
    for key, cases in groups.items():
        sizes = {case: sum(uses[each] for each in cases[case]) for case in cases}
        apart = len(cases) > 1 and _are_apart(sizes, key in beside, deliberate, by_habit)
        if apart is None:
            shown = abridge([f"{cases[case][0]!r} ({size:,})" for case, size in sizes.items()])
            raise KilnError(f"{shown} differ only in case, and may be one class or not. {cure}")
        commonest = next(iter(cases.values()))[0]
        for spellings in cases.values():
            classes |= dict.fromkeys(spellings, spellings[0] if apart else commonest)
    return {spelling: classes[tidy(spelling)] for place in places for spelling in place}


def _side_by_side(places: list[Mapping[str, int]], deliberate: bool) -> set[str]:
    """The folded labels of which one place has several cases."""
    found = set()
    for place in places:
        # Nobody chose a name with a stray space.
        cases = {_cased(name) for name in place if not deliberate or name == name.strip()}
        counts = collections.Counter(case.casefold() for case in cases)
        found |= {key for key, count in counts.items() if count > 1}
    return found


def _are_apart(
    sizes: Mapping[str, int], beside: bool, deliberate: bool, by_habit: bool
) -> bool | None:
    """Whether spellings that differ in case are several classes. None if they may be."""
    least, second = min(sizes.values()), sorted(sizes.values())[-2]
    total, short = sum(sizes.values()), _is_short(next(iter(sizes)))
    if any(map(_is_symbol, sizes)):
        return True if beside and (deliberate or 10 * least >= total) else None
    if not beside:
        return False
    if short:
        return True if deliberate else None
    is_common = second >= _COMMON and 4 * second >= total
    return None if deliberate or (is_common and not by_habit) else False


def with_classes(known: Sequence[str], own: Sequence[str]) -> tuple[tuple[str, ...], list[int]]:
    """All classes, and the number of each of `own`. `cat` is `Cat`, unless one list has both."""
    numbers, find = {name: at for at, name in enumerate(known)}, Lookup(known).find
    alike = {name: numbers.get(name, None if _is_short(name) else find(name)) for name in own}
    uses = collections.Counter(alike.values())
    matched = {name: at for name, at in alike.items() if at is not None and uses[at] == 1}
    found = [matched[n] if n in matched else numbers.setdefault(n, len(numbers)) for n in own]
    return tuple(numbers), found


def merges(classes: Mapping[str, str], what: str) -> list[str]:
    """A note for each class that has several spellings."""
    merged = collections.defaultdict(list)
    for spelling, name in classes.items():
        if fold(spelling) == fold(name):
            merged[name].append(repr(spelling))
    return [
        f"The {what} {abridge(sorted(spellings))} were merged as {name!r}."
        for name, spellings in merged.items()
        if len(spellings) > 1
    ]
