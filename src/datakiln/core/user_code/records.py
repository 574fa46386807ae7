"""A batch's samples as a user's function gets them: decoded, and its own to change."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.images import photo
from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Batch, Field, Record, Schema


def records(
    batch: Batch, schema: Schema, bad: dict[int, str], first: int = 0
) -> Iterator[tuple[int, Record]]:
    """Each row's number and record. A row whose image is damaged is noted in `bad` instead.

    A record is decoded only when its turn comes, so few large images are in memory at a time.
    """
    late = {name: field for name, field in schema.items() if is_packed(field)}
    values = [batch[name] if name in late else copied(batch[name]) for name in schema]
    for row, each in enumerate(zip(*values, strict=True), first):
        record = dict(zip(schema, each, strict=True))
        try:
            for name, field in late.items():
                record[name] = decoded(record[name], field)
        except BadImage as error:
            bad[row] = str(error)
        else:
            yield row, record


def decoded(value: Any, field: Field) -> Any:
    single = dataclasses.replace(field, depth=0)

    def leaf(data: Any) -> Any:
        if not isinstance(data, bytes):
            return np.array(data)
        if field.kind == "image":
            return np.require(photo.decode_as_stored(data, single), requirements=["C", "W"])
        return copied(decode_column([data], single)[0])

    return columns.map_leaves(leaf, [value], field.depth)[0]


def is_packed(field: Field) -> bool:
    return field.kind == "image" or field.encoding is not None


def copied(value: Any) -> Any:
    if isinstance(value, list):
        return [item if type(item) is str else copied(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value
