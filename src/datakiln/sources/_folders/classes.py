"""The classes that the folders of samples stand for."""

from collections.abc import Collection, Mapping

from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.sources._class_folders import Tree, check_class_folders, check_splits_within
from datakiln.sources._spellings import Lookup, classes_of, merges

_CURE = (
    "List the classes in `class_names`: one spelling merges the folders, and all keep them apart."
)


def settle(
    splits: Mapping[str, list[Tree]], explicit: bool, given: list[str] | None, noun: str
) -> tuple[list[str], dict[str, int], list[str]]:
    """The classes in the order of their numbers, the number of each folder, and warnings."""
    trees = [tree for each in splits.values() for tree in each]
    found = sorted({name for tree in trees for name in tree.folders})
    find, listed = Lookup(given or ()).find, set(given or ())
    unknown = [name for name in found if given and name not in listed and find(name) is None]
    settled = explicit or (given and not unknown)
    warnings = [] if settled else check_class_folders(splits)
    check_splits_within(splits, labelled=splits)
    if (explicit or given) and not found:
        cure = "remove `class_names`" if given else "set `labels: none`"
        raise KilnError(
            f"{abridge([tree.root for tree in trees])} has no class folders. Put each class's "
            f"{noun} in a folder of its name, or {cure}."
        )
    if given and unknown:
        raise KilnError(
            f"`class_names` lacks the folders {abridge(unknown)}. Add them, or rename them "
            f"({unknown[0]}: {suggest(unknown[0], given)})"
        )
    if given:
        classes = {name: name if name in listed else given[find(name) or 0] for name in found}
    else:
        classes = _discovered(splits)
    names = given or in_order(set(classes.values()))
    if absent := sorted(set(names) - set(classes.values())):
        warnings.append(f"the classes {abridge(absent)} of `class_names` have no {noun}.")
    numbers = {name: number for number, name in enumerate(names)}
    by_folder = {folder: numbers[name] for folder, name in classes.items()}
    return names, by_folder, warnings + merges(classes, "folders")


def _discovered(splits: Mapping[str, list[Tree]]) -> dict[str, str]:
    """The class of each folder."""
    places = [
        {name: len(inner.samples) for name, inner in tree.folders.items()}
        for trees in splits.values()
        for tree in trees
    ]
    return classes_of(places, _CURE, deliberate=True)


def in_order(names: Collection[str]) -> list[str]:
    """By number if all are numbers, and otherwise by code point, which no locale changes."""
    if all(name.isascii() and name.isdigit() for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)
