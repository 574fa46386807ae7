"""The classes that the folders of images stand for."""

import collections
from collections.abc import Collection, Iterable

from datakiln.core.errors import some


def in_order(names: Collection[str]) -> list[str]:
    """By number if all are numbers, and otherwise by code point, which no locale changes."""
    if all(name.isascii() and name.isdigit() for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def lookalikes(names: Iterable[str]) -> list[str]:
    """A warning for each set of classes that were probably meant to be one."""
    alike = collections.defaultdict(list)
    for name in names:
        alike[name.strip().casefold()].append(repr(name))
    return [
        f"the classes {some(group)} differ only in case or spaces: rename them if they are one."
        for group in alike.values()
        if len(group) > 1
    ]
