"""The classes that the folders of images stand for."""

import collections
from collections.abc import Collection, Iterable, Mapping

from datakiln.core.errors import KilnError, some, suggest
from datakiln.sources._class_folders import Tree, check_class_folders


def settle(
    splits: Mapping[str, list[Tree]], explicit: bool, given: list[str] | None
) -> tuple[list[str], list[str]]:
    """The classes in the order of their numbers, and warnings."""
    trees = [tree for each in splits.values() for tree in each]
    found = {name for tree in trees for name in tree.folders}
    unknown = sorted(found - set(given)) if given else []
    settled = explicit or (given and not unknown)
    warnings = [] if settled else check_class_folders(splits)
    if (explicit or given) and not found:
        cure = "remove `class_names`" if given else "set `labels: none`"
        raise KilnError(
            f"{some([tree.root for tree in trees])} has no class folders. Put each class's images "
            f"in a folder of its name, or {cure}."
        )
    if given and unknown:
        raise KilnError(
            f"`class_names` lacks the folders {some(unknown)}. Add them, or rename them "
            f"({unknown[0]}: {suggest(unknown[0], given)})"
        )
    if absent := [name for name in given or () if name not in found]:
        warnings.append(f"the classes {some(absent)} of `class_names` have no images.")
    names = given or _in_order(found)
    return names, warnings + _lookalikes(names)


def _in_order(names: Collection[str]) -> list[str]:
    """By number if all are numbers, and otherwise by code point, which no locale changes."""
    if all(name.isascii() and name.isdigit() for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def _lookalikes(names: Iterable[str]) -> list[str]:
    """A warning for each set of classes that were probably meant to be one."""
    alike = collections.defaultdict(list)
    for name in names:
        alike[name.strip().casefold()].append(repr(name))
    return [
        f"the classes {some(group)} differ only in case or spaces: rename them if they are one."
        for group in alike.values()
        if len(group) > 1
    ]
