"""Learns a field from its first plain values, and from what `fields` says of it."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.conform import Mismatch
from datakiln.core.encodings.image import fits_png
from datakiln.core.guessed_roles import picture_is_mask
from datakiln.core.images.errors import BadImage
from datakiln.core.overlays.fields import rows_axis
from datakiln.core.schema import LABEL, Field, Role
from datakiln.core.user_code import pictures
from datakiln.core.user_code.fields import FieldOptions
from datakiln.core.user_code.values import NUMBERS, BadField, PilImage, leaves_of

Shape = tuple[int | None, ...]

_UNDECLARED = FieldOptions.model_validate({})


def learn_field(
    name: str,
    values: Sequence[Any],
    given: FieldOptions | None,
    role: Role,
    before: Field | None = None,
) -> Field:
    """`role` is for a field that tells nothing itself, and `before` is the one that it replaces.

    Values that fit no field are passed over here, and refused when they are stored.
    """
    _check_name(name)
    given = given or _UNDECLARED
    if given.kind in ("image", "mask") or (before and before.kind == "image" and before.depth):
        values = [list(value) if getattr(value, "ndim", 0) == 4 else value for value in values]
    if given.kind == "mask" and given.shape is None and any(map(_is_stack, values)):
        values = [list(value) if getattr(value, "ndim", 0) == 3 else value for value in values]
    nested = [leaves_of(value) for value in values]
    leaves = [leaf for found, _ in nested for leaf in found]
    depth = max((depth for found, depth in nested if found), default=0)
    is_list = any(depth for _, depth in nested)
    kind = given.kind or ("label" if given.names else _kind_shown(name, leaves, before))
    if kind is None and not leaves:
        cure = f"Give its kind, as in `fields: {{{name}: float32}}`"
        raise BadField(name, f"has no value in the first records. {cure}")
    if kind in ("text", "bytes"):
        dtype = "str" if kind == "text" else "bytes"
        field = Field(kind, dtype, depth=depth or int(is_list), role=role)  # type: ignore[arg-type]
        if name == "path" and kind == "text" and not is_list:
            field = dataclasses.replace(field, role="identifier")
    elif kind in ("image", "mask"):
        field = _image(leaves, depth or int(is_list and not leaves), given, kind)
    elif kind in ("label", "labels"):
        several = kind == "labels" or is_list or any(isinstance(v, np.ndarray) for v in leaves)
        names = _class_names(leaves, before)
        shape: Shape = (None,) if several else ()
        field = Field("label", "int64", shape, class_names=names, role="target")
    elif kind == "boxes":
        field = Field("boxes", "float32", (None, 4), meta={"format": "REL_YXYX"}, role="target")
        if leaves and all(np.shape(leaf) == (4,) for leaf in leaves) and not is_list:
            field = dataclasses.replace(field, shape=(4,))
    else:
        field = _numbers(values, depth, kind, "target" if name == LABEL else role)
    if given.sample_rate:
        meta = {"sample_rate": given.sample_rate}
        field = dataclasses.replace(field, meta=meta, role="content")
    if before and before.kind == field.kind:
        keeps_meta = not given.sample_rate and (before.dtype == field.dtype or kind != "image")
        meta_before = dict(before.meta) if keeps_meta else {}
        meta_before.pop("file_format", None)  # new pixels are stored as PNG
        field = dataclasses.replace(field, role=before.role, meta={**field.meta, **meta_before})
    if kind == "mask":
        names = before.class_names if before else None
        field = dataclasses.replace(field, role="mask", class_names=names)
    if given.shape is not None and field.kind not in ("text", "bytes", "image"):
        field = dataclasses.replace(field, shape=tuple(given.shape))
    return dataclasses.replace(
        field, role=given.role or field.role, class_names=given.names or field.class_names
    )


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """By number if all are numbers, and otherwise by code point."""
    found = sorted(names)
    numbers = all(name.isascii() and name.isdigit() and len(name) < 100 for name in found)
    return tuple(sorted(found, key=int) if numbers else found)


def _check_name(name: str) -> None:
    if name.startswith("_") or not name.isprintable() or not all(name.split("/")):
        raise BadField(repr(name), "needs another name: a plain one that does not start with _")


def is_mask_picture(name: str, picture: PilImage) -> bool:
    return picture_is_mask(name, picture.image.mode.partition(";")[0] in ("1", "L", "P", "I"))


def _is_stack(value: Any) -> bool:
    """Whether it is masks as (count, height, width), and not one mask with channels."""
    if not isinstance(value, np.ndarray) or value.ndim != 3:
        return False
    return not len(value) or rows_axis(Field("tensor", "uint8", value.shape)) == 1


def _kind_shown(name: str, leaves: list[Any], before: Field | None) -> str | None:
    """None for plain numbers."""
    first = leaves[0] if leaves else None
    dtype = np.asarray(first).dtype if isinstance(first, (*NUMBERS, np.ndarray)) else None
    is_pixels = isinstance(first, np.ndarray) and first.ndim in (2, 3) and first.size > 0
    was = before.kind if before else None
    if isinstance(first, PilImage) or (was == "image" and (is_pixels or dtype is None)):
        if before:
            return "mask" if before.role == "mask" else "image"
        return "mask" if isinstance(first, PilImage) and is_mask_picture(name, first) else "image"
    may_be_photo = isinstance(first, bytes | Path) or (is_pixels and dtype == np.uint8)
    if name == "image" and may_be_photo and not before:
        return "image"
    if was == "label" or (name == LABEL and not before):
        whole = dtype is not None and all(_is_whole(leaf) for leaf in leaves)
        if isinstance(first, str) or whole or first is None:
            return "label"
    if first is not None and dtype is None:
        return "bytes" if isinstance(first, bytes) else "text"
    if first is None and was in ("text", "bytes"):
        return was
    if was in ("boxes", "audio"):
        return was
    return before.dtype if before and first is None else None


def _is_whole(value: Any) -> bool:
    """One class number, or several in a row."""
    array = np.asarray(value if isinstance(value, (*NUMBERS, np.ndarray)) else 0)
    return array.dtype.kind in "iu" and array.ndim < 2


def _class_names(leaves: list[Any], before: Field | None) -> tuple[str, ...] | None:
    seen = {leaf for leaf in leaves if isinstance(leaf, str)}
    if before and before.class_names and seen <= set(before.class_names):
        return before.class_names
    return in_order(seen) or None


def _numbers(values: Sequence[Any], depth: int, kind: str | None, role: Role) -> Field:
    """An empty list tells only that lengths differ."""
    arrays = [
        np.asarray(leaf)
        for value in values
        for leaf in _at_depth(value, depth)
        if isinstance(leaf, (*NUMBERS, np.ndarray))
    ]
    shape = _common_shape([array.shape for array in arrays])
    if any(
        leaf == [] for value in values for leaf in _at_depth(value, depth) if type(leaf) is list
    ):
        shape = (None, *shape[1:])
    dtypes = {array.dtype for array in arrays if array.size} or {array.dtype for array in arrays}
    real = [dtype for dtype in dtypes if dtype.kind in "biuf"] or [np.dtype("float32")]
    if kind == "audio":
        return Field("audio", np.result_type(*real).name, (None, *shape[1:]), depth)
    return Field("tensor", kind or np.result_type(*real).name, shape, depth, role=role)


def _at_depth(value: Any, depth: int) -> list[Any]:
    if not depth:
        return [value]
    items = value if isinstance(value, list | np.ndarray) else []
    return [leaf for item in items for leaf in _at_depth(item, depth - 1)]


def _common_shape(shapes: list[tuple[int, ...]]) -> Shape:
    alike = {shape for shape in shapes if len(shape) == len(shapes[0])}
    axes = (set(sizes) for sizes in zip(*alike, strict=True))
    return tuple(max(sizes) or None if len(sizes) == 1 else None for sizes in axes)


def _image(leaves: list[Any], depth: int, given: FieldOptions, kind: str) -> Field:
    """Only arrays of one size make a field of that size. Any other is stored as image files."""
    shapes, dtypes = [], set()
    for leaf in leaves:
        if isinstance(leaf, pictures.FILES) and kind == "image":
            shapes.append((0, 0, 3))
            dtypes.add(np.dtype("uint8"))
            continue
        with contextlib.suppress(Mismatch, BadImage):
            pixels = pictures.pixels_of(leaf, kind == "mask")
            is_array = isinstance(leaf, np.ndarray)
            shapes.append(pixels.shape if is_array else (0, 0, pixels.shape[2]))
            dtypes.add(pixels.dtype)
    channels = max((shape[2] for shape in shapes), default=1 if kind == "mask" else 3)
    size = _common_shape([shape[:2] for shape in shapes])
    shape = (*size, channels) if size and None not in size else (None, None, channels)
    dtype = np.result_type(*dtypes or ["uint8"]).name
    meta = {"mask": True} if kind == "mask" else {}
    return as_stored(Field("image", dtype, tuple(given.shape or shape), depth, meta=meta))


def as_stored(image: Field) -> Field:
    encoded = None in image.shape and fits_png(image)
    return dataclasses.replace(image, encoding="image" if encoded else None)
