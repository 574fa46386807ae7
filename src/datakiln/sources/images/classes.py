"""The classes that the folders of images stand for."""

import collections
import json
import os
from collections.abc import Collection, Iterable

from datakiln.core.errors import KilnError, some

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}


def in_order(names: Collection[str]) -> list[str]:
    """By number if all are numbers, and otherwise by code point, which no locale changes."""
    if all(name.isascii() and name.isdigit() for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)


def refuse_splits_as_classes(root: str, names: Collection[str]) -> None:
    if len(names) > 1 and all(name.lower() in _SPLITS for name in names):
        mapping = (
            f"{name.lower()}: {json.dumps(os.path.join(root, name))}" for name in sorted(names)
        )
        raise KilnError(
            f"the folders in {root} look like splits, not classes. "
            f"Write `path: {{{', '.join(mapping)}}}`, or set `labels: none`."
        )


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
