"""What else in a record is tied to an image's pixels: boxes, points and masks."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge
from datakiln.core.guessed_roles import names_something_else
from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.images.geometry import Fit
from datakiln.core.images.values import pixels_of
from datakiln.core.overlays import fields
from datakiln.core.schema import Array, Batch, Column, Field, Schema
from datakiln.transforms.resize import interpolation

_MOST_IDS = 32


def mask_stacks(schema: Schema) -> list[str]:
    """The masks that are not resized as images are: arrays, and lists of files over one photo."""
    has_one = any(not schema[name].depth for name in fields.photos_of(schema))
    return [
        name
        for name in fields.masks_of(schema)
        if schema[name].kind == "tensor"
        or (has_one and schema[name].depth and _is_png(schema[name]))
    ]


def _is_png(field: Field) -> bool:
    return field.encoding == "image" and field.dtype == "uint8" and field.shape[2:] == (1,)


def photos_under(schema: Schema) -> list[str]:
    """The images on which positions and stacks may lie. Raises KilnError if those cannot follow."""
    for name in fields.undeclared(schema):
        if schema[name].meta.get("flow"):
            raise _refusal(f"{name} is a tensor, and would no longer line up with its image")
    if names := fields.doubtful(schema):
        raise question(names, schema)
    names = [name for group in fields.groups_of(schema) for name in group.names]
    if not (names := names + mask_stacks(schema)):
        return []
    if any(field.kind == "video" for field in schema.values()):
        raise _refusal(f"{abridge(names)} may belong to a video, which is not resized")
    photos = fields.photos_of(schema) or [n for n, f in schema.items() if f.kind == "image"]
    if any(schema[name].depth for name in photos):
        raise _refusal(f"it cannot tell to which image of a sequence {abridge(names)} belongs")
    return photos


def question(names: Sequence[str], schema: Schema) -> KilnError:
    return KilnError(
        f"{abridge(names)} may lie on the image, and would have to move with it. Give `resize` "
        f"{fields.ask_for_kinds(names, schema)}."
    )


def refuse_undeclared(batch: Batch, schema: Schema, fits: Sequence[Fit | None]) -> None:
    """Ask about the fields whose values look as if they lie on the image, whatever their names."""
    for name in fields.grids(schema):
        for value, fit in zip(batch[name], fits, strict=True):
            if fit and fields.covers(value, fit.original):
                raise question([name], schema)
    for name in fields.undeclared(schema):
        field = schema[name]
        if field.kind != "tensor" or not field.shape or field.encoding:
            continue
        if field.dtype != "bool" and not names_something_else(name, field):
            for value, fit in zip(batch[name], fits, strict=True):
                leaves = columns.flatten([value], field.depth)[0]
                if fit and any(_like_pixel_positions(np.asarray(each), fit) for each in leaves):
                    raise question([name], schema)


def _like_pixel_positions(values: Array, fit: Fit) -> bool:
    """Rows of x, y, x, y within the image. Scores end at 1, and embeddings have a sign."""
    if not values.size or values.shape[-1] % 2:
        return False
    return bool(values.min() >= 0 and 1 < values.max() <= max(fit.original))


def refuse_blending_ids(batch: Batch, schema: Schema) -> None:
    """A second picture with one channel and only a few levels may be a mask."""
    for name in sorted({*fields.photos_of(schema)[1:]} & {*fields.undeclared(schema)}):
        field = schema[name]
        if field.shape[2:] not in ((), (1,)) or field.dtype.startswith("float"):
            continue
        for image in columns.flatten(batch[name], field.depth)[0]:
            with contextlib.suppress(BadImage):  # resizing it says what is wrong
                pixels = pixels_of(image, field)
                most = min(_MOST_IDS, pixels.size // 16)
                # One row is enough to tell most photos.
                is_plain = len(np.unique(pixels[len(pixels) // 2])) <= most
                if is_plain and 1 < len(np.unique(pixels)) <= most:
                    raise question([name], schema)


def misfit(name: str, mask: tuple[int, ...], photo: tuple[int, ...]) -> str:
    return (
        f"its {name} is {mask[1]}x{mask[0]}, and cannot lie on an image of {photo[1]}x{photo[0]}. "
        f"If it is no mask, give `resize` `positions: {{{name}: none}}`"
    )


def resized_stack(field: Field, sides: Sequence[int | None]) -> Field:
    axis = fields.rows_axis(field)
    shape = (*field.shape[:axis], *sides, *field.shape[axis + 2 :])
    encoding = field.encoding if field.kind == "image" else None
    return dataclasses.replace(field, shape=shape, role="mask", encoding=encoding)


def resize_stacks(
    name: str,
    column: Column,
    field: Field,
    fits: Sequence[Fit],
    threads: int,
) -> tuple[list[Any], dict[int, str]]:
    """Each row's masks in the frame of its photo, and by position why any is bad."""
    from datakiln.core.encodings import decode_column
    from datakiln.core.encodings.image import encode_png

    def resize(value: Any, fit: Fit) -> Any:
        if field.kind == "tensor":
            return _sampled(name, np.asarray(value), fields.rows_axis(field), fit)
        # One at a time and back into a file, since a photo may have hundreds.
        return encode_png(_sampled(name, np.atleast_3d(pixels_of(value, field)), 0, fit))

    def each(row: int) -> Any:
        values = [column[row]] if field.kind == "image" else decode_column([column[row]], field)
        return columns.map_leaves(lambda value: resize(value, fits[row]), values, field.depth)[0]

    return attempt_each(each, range(len(fits)), threads)


def _sampled(name: str, masks: Array, axis: int, fit: Fit) -> Array:
    before, size, after = masks.shape[:axis], masks.shape[axis : axis + 2], masks.shape[axis + 2 :]
    result = np.zeros((*before, fit.rows.frame, fit.columns.frame, *after), masks.dtype)
    if not result.size:
        return result
    if not masks.size or not fields.has_aspect(size, fit.original):
        raise BadImage(misfit(name, size, fit.original))
    rows = dataclasses.replace(fit.rows, original=size[0])
    own = Fit(rows, dataclasses.replace(fit.columns, original=size[1]), fit.scale)
    count = int(np.prod(before))
    frames = result.reshape(count, fit.rows.frame, fit.columns.frame, -1)
    kept = frames[:, : fit.rows.kept, : fit.columns.kept]
    interpolation.nearest(masks.reshape(count, *size, -1), own, kept)
    return result


def _refusal(reason: str) -> KilnError:
    return KilnError(
        f"`resize` cannot apply: {reason}. Remove `resize`, and resize while training."
    )
