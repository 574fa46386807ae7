"""Watches what a map does to class numbers, whose meaning depends on the list of classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.classes import extended
from datakiln.core.schema import Batch, Field, Schema
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.values import BadField, leaves_of
from datakiln.core.work import COUNT
from datakiln.transforms.map.calls import Calls, Given


def renumbered(function: str) -> str:
    """The count of samples whose class number a function changed."""
    return f"renumbered by {function}"


def count_renumbered(
    calls: Calls, changed: Batch, after: Schema, given: Given, rows: list[int]
) -> Batch:
    """A number that changes under the same names is a correction, or else a silent mistake."""
    key, counts = COUNT + renumbered(calls.name), np.zeros(len(rows), np.int64)
    labels = [
        name
        for name, field in after.items()
        if field.kind == "label" and field.class_names and field.dense and not field.shape
        if field == calls.schema.get(name)
    ]
    for name in set(labels) & set(changed):
        as_number = np.array([isinstance(given[name].get(r), int | np.integer) for r in rows], bool)
        counts |= as_number & (np.asarray(changed[name]) != np.asarray(calls.batch[name])[rows])
    return {key: counts} if labels else {}


def with_known_classes(
    after: Schema,
    before: Schema,
    options: Mapping[str, FieldOptions],
    known: Mapping[str, Sequence[str]],
) -> Schema:
    """Classes that the function names keep the numbers that the lock file has for them."""
    result = dict(after)
    for name, field in after.items():
        is_own = field.class_names and field != before.get(name)
        if is_own and not (name in options and options[name].names):
            result[name] = extended(field, known.get(name, ()))[0]
    return result


def check_kept_numbers(
    calls: Calls,
    changed: Batch,
    after: Schema,
    given: Given,
    rows: list[int],
    options: Mapping[str, FieldOptions],
) -> None:
    """Under another list of classes, a number that was left alone may mean something else."""
    for name, was in calls.schema.items():
        now = after[name]
        if not (name in changed and was.class_names and was.kind == now.kind == "label"):
            continue
        lost = _lost_classes(was, now, name in options and bool(options[name].names))
        for at, row in enumerate(rows if lost else ()):
            numbers = _numbers(changed[name][at], now)
            is_kept = numbers == _numbers(calls.batch[name][row], was)
            is_kept = is_kept and not _has_names(given[name].get(row))
            if is_kept and (wrong := [lost[number] for number in numbers if number in lost]):
                cure = "Give each sample's class by name, or list the old classes first in"
                reason = f"{wrong[0]}. {cure} `fields: {{{name}: {{class_names: [...]}}}}`"
                raise calls.refusal(row, BadField(name, reason))


def _lost_classes(was: Field, now: Field, are_declared: bool) -> dict[int, str]:
    """A complaint for each number that means another class now. A declared list may rename."""
    names = set(now.class_names or ())
    pairs = zip(was.class_names or (), now.class_names or (), strict=False)
    return {
        number: f"keeps the number {number}, which was the class {old!r} and would be {new!r}"
        for number, (old, new) in enumerate(pairs)
        if old != new and (not are_declared or (old in names and old != str(number)))
    }


def _numbers(value: Any, field: Field) -> list[int]:
    leaves, _ = columns.flatten([value], field.depth)
    return [number for leaf in leaves for number in np.ravel(leaf).tolist()]


def _has_names(value: Any) -> bool:
    return any(isinstance(leaf, str) for leaf in leaves_of(value)[0])
