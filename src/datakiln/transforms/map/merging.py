"""Puts what a map's function gave into the batch, and learns the schema from the first of it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import Batch, Column, Field, Record, Schema
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.learning import as_stored, learn_field
from datakiln.core.user_code.showing import decoded, is_packed
from datakiln.core.user_code.storing import Stored, store
from datakiln.core.user_code.values import BadField, plain
from datakiln.core.work import COUNT, Work, name_of
from datakiln.transforms.map.calling import Calls, Result


def renumbered(function: str) -> str:
    """The count of samples whose class number a function changed."""
    return f"renumbered by {function}"


def learn_schema(
    calls: Calls, results: Sequence[Result], given: Mapping[str, FieldOptions]
) -> Schema:
    if not results:
        row, reason = min(calls.bad.items())
        raise KilnError(
            f"{calls.name} failed for each of the first samples, so its fields are unknown.\n"
            f"  {name_of(calls.batch, row)}: {reason}"
        )
    after = dict(calls.schema)
    returned = dict.fromkeys(name for _, result in results for name in result)
    for name in returned | dict(given):
        before = calls.schema.get(name)
        if before is None and name not in returned:
            advice = suggest(name, [*returned, *calls.schema])
            raise KilnError(f"`fields` names {name}, which {calls.name} does not give: {advice}")
        values = [result[name] for _, result in results if name in result]
        sizes: set[tuple[int, ...]] = set()
        if before:
            values, sizes, is_same = _compared(calls, name, results)
            if is_same and name not in given:
                continue
        try:
            field = learn_field(name, values, given.get(name), "derived", before)
        except BadField as error:
            raise calls.refusal(results[0][0], error) from None
        if before and not (name in given and given[name].shape is not None):
            field = _as_loose_as(before, field, sizes)
        after[name] = field
    return after


def _compared(
    calls: Calls, name: str, results: Sequence[Result]
) -> tuple[list[Any], set[tuple[int, ...]], bool]:
    """A replaced field's values from now on, the shapes of its old ones, and if none changed."""
    values, sizes, is_same = [], set(), True
    for row, result in results:
        old = _old(calls, name, row)
        is_same = is_same and _same(result.get(name, old), old)
        if isinstance(old, np.ndarray):
            sizes.add(old.shape)
            old = np.broadcast_to(np.zeros((), old.dtype), old.shape)  # only its form counts
        values.append(result.get(name, old))
    return values, sizes, is_same


def without_unchanged_files(calls: Calls, results: Iterable[Result]) -> list[Result]:
    """So that a function which returns its whole record does not fill the memory with pixels."""
    packed = {name for name, field in calls.schema.items() if field.encoding}
    kept = []
    for row, result in results:
        for name in packed & result.keys():
            if _same(result[name], _old(calls, name, row)):
                del result[name]
        kept.append((row, result))
    return kept


def _as_loose_as(before: Field, field: Field, sizes: set[tuple[int, ...]]) -> Field:
    """Where sizes may differ but the first inputs agree, results that agree prove nothing."""
    if len(sizes) > 1 or len(before.shape) != len(field.shape):
        return field
    shape = tuple(was and size for was, size in zip(before.shape, field.shape, strict=True))
    if field.kind == "image":
        return as_stored(dataclasses.replace(field, shape=(*shape[:2], field.shape[2])))
    return dataclasses.replace(field, shape=shape)


def merge(calls: Calls, results: Iterable[Result], after: Schema, work: Work) -> Batch:
    """The batch in the schema `after`, less the rows that failed."""
    given: dict[str, dict[int, Any]] = {name: {} for name in after}
    images = {name for name, field in after.items() if field.kind == "image"}
    kept = {name for name, field in calls.schema.items() if field.encoding and after[name] == field}
    beside_boxes = _beside_boxes(calls.schema)
    for row, result in results:
        _check_objects(calls, beside_boxes, row, result)
        for name, value in result.items():
            if name not in after:
                reason = "is new: the first records did not have it. Give it for every sample"
                raise calls.refusal(row, BadField(name, reason))
            if name in kept and _same(value, _old(calls, name, row)):
                continue
            if name in images and after[name].encoding:  # now, since pixels take far more memory
                value = _marked(_store(calls, name, {row: value}, after[name])[0])
            given[name][row] = value
    rows = [row for row in range(columns.count(calls.batch)) if row not in calls.bad]
    changed: Batch = {}
    for name, field in after.items():
        if given[name] or field != calls.schema.get(name):
            values = {row: _value(calls, name, field, given[name], row) for row in rows}
            changed[name] = _store(calls, name, values, field) if rows else []
    changed |= _count_renumbered(calls, changed, after, given, rows)
    good = [at for at, row in enumerate(rows) if row not in calls.bad]
    if len(good) < len(rows):
        changed = columns.take(changed, good)
    return work.reject(calls.batch, calls.bad) | changed


def _beside_boxes(schema: Schema) -> list[tuple[str, str]]:
    """Each list of boxes with each list of its group, as `objects/label` is for `objects/bbox`."""
    lists = [name for name, field in schema.items() if field.depth or field.shape[:1] == (None,)]
    return [
        (boxes, name)
        for boxes in lists
        if schema[boxes].kind == "boxes" and (group := boxes.rpartition("/")[0])
        for name in lists
        if name.rpartition("/")[0] == group and not schema[name].encoding
    ]


def _check_objects(calls: Calls, pairs: list[tuple[str, str]], row: int, result: Record) -> None:
    """A list that had a value for each box has to keep that, or boxes get others' values."""
    for boxes, name in pairs:
        old = calls.batch[boxes][row], calls.batch[name][row]
        new = result.get(boxes, old[0]), result.get(name, old[1])
        if len(old[0]) != len(old[1]) or not all(map(_is_list, new)):
            continue
        if len(new[0]) != len(new[1]):
            reason = (
                f"has {len(new[1])} values, and {boxes} has {len(new[0])}. Give one for each box"
            )
            raise calls.refusal(row, BadField(name, reason))


def _is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray)


def _value(calls: Calls, name: str, field: Field, given: dict[int, Any], row: int) -> Any:
    if row in given:
        return given[row]
    if name not in calls.schema:
        raise calls.refusal(row, BadField(name, "is absent. Give it for every sample"))
    if field.encoding and field == calls.schema[name]:
        return _marked(calls.batch[name][row])
    return _old(calls, name, row)


def _store(calls: Calls, name: str, values: dict[int, Any], field: Field) -> Column:
    rows = list(values)
    try:
        column, bad = store(name, list(values.values()), field)
    except BadField as error:
        raise calls.refusal(rows[error.row], error) from None
    calls.bad |= {rows[at]: reason for at, reason in bad.items()}
    return column


def _marked(value: Any) -> Any:
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return Stored(value) if isinstance(value, bytes) else value


def _old(calls: Calls, name: str, row: int) -> Any:
    """A row's value before the step, as a plain value."""
    value, field = calls.batch[name][row], calls.schema[name]
    return plain(decoded(value, field) if is_packed(field) else value)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, list) or isinstance(other, list):
        alike = type(one) is type(other) and len(one) == len(other)
        return alike and all(map(_same, one, other))
    if isinstance(other, np.ndarray | np.generic):
        alike = getattr(one, "dtype", None) == other.dtype and one.shape == other.shape
        return bool(alike and one.tobytes() == other.tobytes())
    return type(one) is type(other) and bool(one == other)


def _count_renumbered(
    calls: Calls, changed: Batch, after: Schema, given: dict[str, dict[int, Any]], rows: list[int]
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
