"""Values and fields as short text."""

from typing import Any

import numpy as np

from datakiln.core.errors import human_size, plural
from datakiln.core.schema import Field

_ITEMS = 48


def number(value: Any) -> str:
    """A number with no more digits than a reader takes in."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if isinstance(value, int | np.integer) or 1000 <= abs(float(value)) < 1e9:
        return f"{round(value):,}" if abs(float(value)) >= 10_000 else str(round(value))
    return f"{value:.4g}"


def class_name(label: Any, field: Field) -> str:
    names = field.class_names or ()
    if label < 0:
        return "unlabelled"
    return names[int(label)] if label < len(names) else str(label)


def describe(value: Any, field: Field) -> str:
    """Any value on one line; the start of it, if it is long."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return human_size(len(value))
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.size > 12:
        return f"{shape_text(value.shape)}: {describe(value.reshape(-1)[: _ITEMS + 1], field)}"
    if isinstance(value, list) or np.ndim(value):
        items = [describe(item, field)[:300] for item in value[:_ITEMS]]
        more = ["…"] if len(value) > _ITEMS else []
        if len(value) and isinstance(value[0], str):
            words = len(items) > 5 and not any(" " in item for item in items)
            return (" " if words else " | ").join(items + more)
        return f"[{', '.join(items + more)}]"
    scalar = np.asarray(value)[()]
    return class_name(scalar, field) if field.kind == "label" else number(scalar)


def shape_text(shape: tuple[int | None, ...]) -> str:
    return "×".join("?" if size is None else str(size) for size in shape)


def type_text(field: Field) -> str:
    """A field's type, as in `list of str` or `int64, 10 classes`."""
    lists = "list of " * field.depth
    shape = f"[{shape_text(field.shape)}]" if field.shape else ""
    named = field.kind == "label" and field.class_names
    classes = f", {plural(len(field.class_names or ()), 'class')}" if named else ""
    return f"{lists}{field.dtype}{shape}{classes}"
