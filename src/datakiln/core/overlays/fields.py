"""Which fields of a schema lie on its image, and the option `positions`, which says so."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.guessed_roles import is_named_as_mask, may_hold_positions
from datakiln.core.overlays.layouts import LAYOUTS, Layout, LayoutName
from datakiln.core.schema import IMAGE, Array, Batch, Field, Schema

Positions = Annotated[
    dict[str, Literal[LayoutName, "mask", "none"]],
    pydantic.Field(
        description="What fields hold that lie on the image, as in `{bbox: xywh, depth: mask, "
        'color: none}`. Fields of one number each share a key, as in `"x, y": xy`.'
    ),
]

_NONE = "NONE"
_BOX_FORMATS = ("REL_YXYX", "REL_XYXY", "YXYX", "XYXY", "XYWH")
"""Those that TFDS knows, and so those of the kind `boxes`."""
_MOST_CHANNELS = 4
_MOST_CLASSES = 256


class Group(NamedTuple):
    """The fields of one set of boxes or points: one field, or one for each number."""

    names: tuple[str, ...]
    layout: Layout


def declare(schema: Schema, positions: Mapping[str, str]) -> Schema:
    """The schema with what `positions` says of its fields. `convert` makes the values fit."""
    result = dict(schema)
    for key, kind in positions.items():
        names = [key] if key in schema else [name.strip() for name in key.split(",")]
        for name in names:
            if name not in schema:
                raise KilnError(f"`positions` names {name!r}, no field: {suggest(name, schema)}")
            result[name] = _declared(name, schema[name], kind, names)
    return result


def _declared(name: str, field: Field, kind: str, names: list[str]) -> Field:
    meta = {k: v for k, v in field.meta.items() if k not in ("positions", "together", "mask")}
    if kind == "none":
        role = "target" if field.role == "mask" else field.role
        return dataclasses.replace(field, role=role, meta=meta | {"positions": _NONE})
    if kind == "mask":
        if field.kind == "tensor" and len(field.shape) < 2:  # JSON and Arrow give lists of rows
            field = dataclasses.replace(field, shape=(None,) * field.depth + field.shape, depth=0)
        if field.kind not in ("image", "tensor") or len(field.shape) < 2:
            raise KilnError(f"`positions`: {name} has no value for each pixel, so it is no mask.")
        return dataclasses.replace(field, role="mask", meta=meta | {"mask": True})
    width = Layout.named(kind).width
    if field.kind == "text" and len(names) == 1:
        field = dataclasses.replace(field, shape=(None, width))
    elif field.kind not in ("tensor", "boxes") or field.encoding:
        raise KilnError(f"`positions`: {name} holds no plain numbers. Remove it, or write `none`.")
    count = len(names) if len(names) > 1 else field.shape[-1] if field.shape else 1
    if count and count % width:
        raise KilnError(
            f"`positions`: {kind} takes {width} numbers, and {abridge(names)} gives {count}. "
            f"Fields "
            'of one number each share a key, as in `"xmin, ymin, xmax, ymax": xyxy`.'
        )
    role = "target" if field.role == "mask" else field.role
    dtype = "float64" if field.dtype == "float64" else "float32"
    meta.pop("format", None)
    if len(names) == 1 and kind.upper() in _BOX_FORMATS and field.shape[-1] == 4:
        meta["format"] = kind.upper()
        return dataclasses.replace(field, kind="boxes", dtype=dtype, meta=meta, role=role)
    meta |= {"positions": kind.upper()} | ({"together": names} if len(names) > 1 else {})
    return dataclasses.replace(field, kind="tensor", dtype=dtype, meta=meta, role=role)


def groups_of(schema: Schema) -> list[Group]:
    found: dict[Group, None] = {}
    for name, field in schema.items():
        usual = field.meta.get("format", "REL_YXYX") if field.kind == "boxes" else _NONE
        if (layout := str(field.meta.get("positions", usual))) == _NONE:
            continue
        names = tuple(field.meta.get("together", [name]))
        if layout.lower() not in LAYOUTS or not field.dtype.startswith("float"):
            raise KilnError(f"{name} is not floats in a known layout. Give it under `positions`.")
        if lacking := [each for each in names if each not in schema]:
            raise KilnError(
                f"{name} cannot follow its image without {abridge(lacking)}. Keep them."
            )
        found[Group(names, Layout.named(layout))] = None
    return list(found)


def convert(batch: Batch, schema: Schema) -> tuple[Batch, dict[int, str]]:
    """The batch with its positions as floats, and by position why any row is bad."""
    return change(batch, schema, lambda layout, values, row: values)


def change(
    batch: Batch, schema: Schema, how: Callable[[Layout, Array, int], Array]
) -> tuple[Batch, dict[int, str]]:
    """As `convert`, with `how` applied to each array of positions. It also gets the row."""
    result, bad = dict(batch), {}
    for names, layout in groups_of(schema):
        changed: list[list[Any]] = [[] for _ in names]
        for row in range(columns.count(batch)):
            found = [columns.flatten([batch[name][row]], schema[name].depth) for name in names]
            leaves = [each for each, _ in found]
            try:
                joined = [_joined(values, layout) for values in zip(*leaves, strict=True)]
                moved = [how(layout, values, row) for values in joined]
                leaves = [moved]
                if len(names) > 1:
                    leaves = [[each[..., at] for each in moved] for at in range(len(names))]
            except ValueError as error:
                bad[row] = f"its {abridge(names)} {error}"
                leaves = [[_blank(schema[names[at]])] * len(old) for at, old in enumerate(leaves)]
            for name, column, new, (_, lengths) in zip(names, changed, leaves, found, strict=True):
                column += columns.unflatten([v.astype(schema[name].dtype) for v in new], lengths)
        for name, column in zip(names, changed, strict=True):
            result[name] = columns.to_column(column, schema[name])
    return result, bad


def _blank(field: Field) -> Array:
    return np.zeros([size or 0 for size in field.shape])


def _joined(values: Sequence[Any], layout: Layout) -> Array:
    """One array, from one of each field of a group. Raises ValueError."""
    if isinstance(values[0], str):
        try:
            numbers = np.array(re.findall(r"[^\s,;()\[\]]+", values[0]), np.float64)
            return numbers.reshape(-1, layout.width)
        except ValueError:
            reason = f"is not {layout.width} numbers for each {layout.order}"
            raise ValueError(f"{values[0][:60]!r} {reason}") from None
    if len({np.shape(each) for each in values}) > 1:
        raise ValueError("differ in length")
    return np.asarray(np.stack(values, axis=-1) if len(values) > 1 else values[0], np.float64)


def photos_of(schema: Schema) -> list[str]:
    """The images that are no masks, with the main one first."""
    names = [n for n, field in schema.items() if field.kind == "image" and field.role != "mask"]
    return sorted(names, key=lambda name: (bool(schema[name].depth), name != IMAGE))


def masks_of(schema: Schema) -> list[str]:
    """The images and arrays that have a value for each pixel of another image."""
    return [
        name
        for name, field in schema.items()
        if field.kind in ("image", "tensor") and "positions" not in field.meta
        if field.role == "mask" or (field.kind == "tensor" and is_named_as_mask(name, field))
        if field.kind == "image" or not _holds_outlines(field)
    ]


def _holds_outlines(field: Field) -> bool:
    """COCO's `segmentation` is an array of lists of numbers, as a mask is."""
    return len(field.shape) == 2 and (field.shape[0] == 1 or field.shape[1] == 2)


def undeclared(schema: Schema) -> list[str]:
    """The fields beside an image of which nothing says whether they lie on it."""
    masks = masks_of(schema)
    return [
        name
        for name, field in schema.items()
        if field.kind != "boxes" and "positions" not in field.meta and name not in masks
    ]


def grids(schema: Schema) -> list[str]:
    """Those of them that are arrays with rows and columns."""
    tensors = {name: schema[name] for name in undeclared(schema) if schema[name].kind == "tensor"}
    return [name for name, field in tensors.items() if len(field.shape) + field.depth > 1]


def doubtful(schema: Schema) -> list[str]:
    """The undeclared fields that may lie on the image, by their names or shapes."""
    return may_hold_positions({name: schema[name] for name in undeclared(schema)})


def covers(value: Any, size: tuple[int, int]) -> bool:
    """Whether an array has a value for each pixel of an image of this height and width."""
    shape: tuple[int, ...] = ()
    while isinstance(value, list) and value:
        shape, value = (*shape, len(value)), value[0]
    shape += getattr(value, "shape", ())
    return any(shape[at : at + 2] == size for at in range(len(shape) - 1))


def rows_axis(field: Field) -> int:
    """The axis of a mask that runs down the image. Masks may be stacked before it."""
    if field.kind == "image" or len(field.shape) == 2:
        return 0
    first, second, last = field.shape[-3:]
    if first and second and last:
        has_channels = last < first and last != second
    else:
        has_channels = bool(last and last <= _MOST_CLASSES and not second)
    return len(field.shape) - (3 if has_channels or (last and last <= _MOST_CHANNELS) else 2)


def has_aspect(mask: Sequence[int], photo: Sequence[int]) -> bool:
    """Whether a mask of this size is the photo at some scale, to within a pixel."""
    return abs(mask[0] * photo[1] - mask[1] * photo[0]) < max(photo)


def ask_for_kinds(names: Sequence[str], schema: Schema) -> str:
    """The entry of `positions` that these fields need, and the kinds to choose from."""
    single = [name for name in names if schema[name].kind == "tensor" and not schema[name].shape]
    keys = [name for name in names if name not in single][:5]
    keys += [f'"{", ".join(single[:8])}"'] if single else []
    return (
        f"`positions: {{{', '.join(f'{key}: KIND' for key in keys)}}}`. KIND is xyxy, xywh or "
        "cxcywh for boxes and xy or xyv for points, in pixels or as in rel_xyxy from 0 to 1; mask "
        "for a value at each pixel; or none for what does not lie on the image"
    )
