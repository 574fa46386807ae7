"""Learns a map's schema from sketches of its first results.

A rebuild has the sketches of old samples, so it finds the schema of a build from nothing without
calling the function for them.
"""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, suggest
from datakiln.core.schema import Field, Json, Record, Schema
from datakiln.core.user_code.field_types import as_stored, learn_field
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.records import is_packed
from datakiln.core.user_code.sketches import sketch, stand_in
from datakiln.core.user_code.values import BadField, plain
from datakiln.transforms.map.calls import Calls, Result


def first_results(
    calls: Calls, given: Mapping[str, FieldOptions]
) -> tuple[list[Result], dict[int, Json]]:
    """The results, and for each row the sketches of its values `before` and of its `new` ones."""

    def sketched(name: str, value: Any) -> Any:
        return sketch(name, value, given.get(name), calls.schema.get(name))

    def watch(row: int, record: Record) -> None:
        before[row] = {name: sketched(name, plain(value)) for name, value in record.items()}

    before: dict[int, Json] = {}
    results: list[Result] = []
    sketches = {}
    calls.watch = watch
    with contextlib.closing(calls.results()) as found:
        for rows, columns in found:
            for at, row in enumerate(rows):
                new, kept = {}, {}
                for name, column in columns.items():
                    is_old = name in calls.schema and calls.is_old(name, row, column[at])
                    if not is_old:
                        new[name] = sketched(name, column[at])
                    # A function that returns its whole record would fill the memory with pixels.
                    if not (is_old and is_packed(calls.schema[name])):
                        kept[name] = [column[at]]
                results.append(([row], kept))
                sketches[row] = {"before": before[row], "new": new}
    return results, sketches


def learn_schema(
    function: str, schema: Schema, sketches: Sequence[Json], given: Mapping[str, FieldOptions]
) -> Schema:
    after = dict(schema)
    returned = dict.fromkeys(name for each in sketches for name in each["new"])
    rows = [each["before"] | each["new"] for each in sketches]
    for name in returned | dict(given):
        before = schema.get(name)
        if before is None and name not in returned:
            advice = suggest(name, [*returned, *schema])
            raise KilnError(f"`fields` names {name}, which {function} does not give: {advice}")
        values = [stand_in(row[name]) for row in rows if name in row]
        try:
            field = learn_field(name, values, given.get(name), "derived", before)
        except BadField as error:
            raise KilnError(f"{function}: {error}.") from None
        if before and not (name in given and given[name].shape is not None):
            olds = [stand_in(each["before"][name]) for each in sketches]
            sizes = {old.shape for old in olds if isinstance(old, np.ndarray)}
            field = _as_loose_as(before, field, sizes)
        after[name] = field
    return after


def _as_loose_as(before: Field, field: Field, sizes: set[tuple[int, ...]]) -> Field:
    """Where sizes may differ but the first inputs agree, results that agree prove nothing."""
    if len(sizes) > 1 or len(before.shape) != len(field.shape):
        return field
    shape = tuple(was and size for was, size in zip(before.shape, field.shape, strict=True))
    if field.kind == "image":
        return as_stored(dataclasses.replace(field, shape=(*shape[:2], field.shape[2])))
    return dataclasses.replace(field, shape=shape)
