"""Keeps the numbers of classes as a dataset grows."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from datakiln.core import columns
from datakiln.core.schema import UNLABELLED, Array, Column, Field


def extended(
    field: Field, known: Sequence[str], respelled: Callable[[str], int | None] = lambda _: None
) -> tuple[Field, Array | None]:
    """The field with the `known` classes first, and its own classes' new numbers if any differ.

    `respelled` finds a name among the known ones where its spelling differs. Classes that share no
    name with the known ones are other classes altogether.
    """
    own = field.class_names or ()
    if own[: len(known)] == tuple(known):
        return field, None
    waiting: dict[str, list[int]] = {}
    for number, name in enumerate(known):  # ImageNet has two classes called crane
        waiting.setdefault(name, []).append(number)
    found = [waiting[name].pop(0) if waiting.get(name) else None for name in own]
    taken = set(found)
    for at, name in enumerate(own):
        if found[at] is None and (other := respelled(name)) not in taken:
            found[at] = other
            taken.add(other)
    if taken <= {None}:
        return field, None
    names, numbers = list(known), []
    for name, place in zip(own, found, strict=True):
        numbers.append(len(names) if place is None else place)
        names += [name] if place is None else []
    is_same = numbers == list(range(len(own)))
    return dataclasses.replace(field, class_names=tuple(names)), None if is_same else np.array(
        numbers
    )


def renumbered(column: Column, field: Field, numbers: Sequence[int]) -> Column:
    table = np.append(numbers, UNLABELLED).astype(field.dtype)  # so that -1 indexes to itself
    if isinstance(column, np.ndarray):
        return table.take(column)
    return columns.map_leaves(table.take, column, field.depth)


def extends(old: Field, new: Field) -> bool:
    """Whether all that was stored as `old` means the same as `new`."""
    before, now = old.class_names or (), new.class_names or ()
    return (
        now[: len(before)] == before
        and dataclasses.replace(old, class_names=new.class_names) == new
    )
