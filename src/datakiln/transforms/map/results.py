"""Puts what a map's function gave into the batch."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.audio.rates import doubt_about_rate
from datakiln.core.schema import IMAGE, Batch, Column, Field, Schema
from datakiln.core.user_code.field_columns import Stored, store
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.values import BadField
from datakiln.core.work import Work
from datakiln.transforms.map.calls import Calls, Given, Result
from datakiln.transforms.map.classes import check_kept_numbers, count_renumbered


def merge(
    calls: Calls,
    results: Iterable[Result],
    after: Schema,
    options: Mapping[str, FieldOptions],
    work: Work,
) -> Batch:
    """The batch in the schema `after`, less the rows that failed."""
    given = _gather(calls, results, after)
    rows = [row for row in range(columns.count(calls.batch)) if row not in calls.bad]
    _check_objects(calls, given, rows)
    _check_moved_together(calls, given, rows)
    _check_rates(calls, given, rows, options)
    changed: Batch = {}
    for name, field in after.items():
        values = given[name]
        if values or field != calls.schema.get(name):
            if list(values) != rows:
                values = {row: _value(calls, name, field, values, row) for row in rows}
            declared = name in options and bool(options[name].kind)
            changed[name] = _store(calls, name, values, field, declared) if rows else []
    changed |= count_renumbered(calls, changed, after, given, rows)
    check_kept_numbers(calls, changed, after, given, rows, options)
    work.changed = set(changed)
    good = [at for at, row in enumerate(rows) if row not in calls.bad]
    if len(good) < len(rows):
        changed = columns.take(changed, good)
    return work.reject(calls.batch, calls.bad) | changed


def _gather(calls: Calls, results: Iterable[Result], after: Schema) -> Given:
    given: Given = {name: {} for name in after}
    for rows, found in results:
        for name, values in found.items():
            field = after.get(name)
            if field is None:
                reason = "is new: the first records did not have it. Give it for every sample"
                raise calls.refusal(rows[0], BadField(name, reason))
            if not field.encoding:
                given[name].update(zip(rows, values, strict=True))
                continue
            for row, value in zip(rows, values, strict=True):
                if field == calls.schema.get(name) and calls.is_old(name, row, value):
                    continue
                if field.kind == "image":  # now, since pixels take far more memory
                    value = _marked(_store(calls, name, {row: value}, field, False)[0])
                given[name][row] = value
    return given


def _beside_boxes(schema: Schema) -> list[tuple[str, str]]:
    """Each list of boxes with each list of its group, as `objects/label` is for `objects/bbox`."""
    lists = [name for name, field in schema.items() if field.depth or field.shape[:1] == (None,)]
    return [
        (boxes, name)
        for boxes in lists
        if schema[boxes].kind == "boxes" and (group := boxes.rpartition("/")[0])
        for name in lists
        if name.rpartition("/")[0] == group and (schema[name].depth or not schema[name].encoding)
    ]


def _check_objects(calls: Calls, given: Given, rows: list[int]) -> None:
    """A list that had a value for each box has to keep that, or boxes get others' values."""
    for (boxes, name), row in itertools.product(_beside_boxes(calls.schema), rows):
        old = calls.batch[boxes][row], calls.batch[name][row]
        new = given[boxes].get(row, old[0]), given[name].get(row, old[1])
        if len(old[0]) != len(old[1]) or not all(map(_is_list, new)):
            continue
        if len(new[0]) != len(new[1]):
            reason = (
                f"has {len(new[1])} values, and {boxes} has {len(new[0])}. Give one for each box"
            )
            raise calls.refusal(row, BadField(name, reason))


def _check_rates(
    calls: Calls, given: Given, rows: list[int], options: Mapping[str, FieldOptions]
) -> None:
    """A clip that may have been resampled must not keep its old rate in the schema."""
    for name, field in calls.schema.items():
        if field.kind == "audio" and not (name in options and options[name].kind):
            for row in sorted(given[name].keys() & set(rows)):
                result = {key: values[row] for key, values in given.items() if row in values}
                if reason := doubt_about_rate(name, field, calls.batch[name][row], result):
                    raise calls.refusal(row, BadField(name, reason))


def _check_moved_together(calls: Calls, given: Given, rows: list[int]) -> None:
    """A function that moves the image and its boxes has to move their masks and points too."""

    def changed(name: str, row: int) -> bool:
        if row not in given.get(name, ()):
            return False
        return bool(calls.schema[name].encoding) or not calls.is_old(name, row, given[name][row])

    for boxes, name in _beside_boxes(calls.schema):
        field = calls.schema[name]
        if field.role == "mask" or field.meta.get("positions", "NONE") != "NONE":
            moved = [row for row in rows if changed(IMAGE, row) and changed(boxes, row)]
            # One symmetric mask may well stay as it is, but not all of them.
            if moved and not any(changed(name, row) for row in moved):
                reason = (
                    f"stays, though {IMAGE} and {boxes} have moved. Give it too, or do without "
                    "masks by `masks: false`"
                )
                raise calls.refusal(moved[0], BadField(name, reason))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def _value(calls: Calls, name: str, field: Field, given: dict[int, Any], row: int) -> Any:
    if row in given:
        return given[row]
    if name not in calls.schema:
        raise calls.refusal(row, BadField(name, "is absent. Give it for every sample"))
    if field.encoding and field == calls.schema[name]:
        return _marked(calls.batch[name][row])
    return calls.old(name, row)


def _store(calls: Calls, name: str, values: dict[int, Any], field: Field, declared: bool) -> Column:
    rows = list(values)
    try:
        column, bad = store(name, list(values.values()), field, declared)
    except BadField as error:
        raise calls.refusal(rows[error.row], error) from None
    calls.bad |= {rows[at]: reason for at, reason in bad.items()}
    return column


def _marked(value: Any) -> Any:
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return Stored(value) if isinstance(value, bytes) else value
