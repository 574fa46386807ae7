"""Resizes every image of a record, and its masks, boxes and points with it."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge
from datakiln.core.images.geometry import LONGEST_SIDE, Fit, Mode, Size, fit, fit_shorter_side
from datakiln.core.images.values import row_of
from datakiln.core.options import Estimate, Options
from datakiln.core.overlays import fields
from datakiln.core.schema import Array, Batch, Column, Field, Json, Schema
from datakiln.core.work import Work
from datakiln.transforms.base import ImageSize, Transform
from datakiln.transforms.resize import annotations
from datakiln.transforms.resize.resizer import Resizer, white_of


class Normalize(Options):
    """Each value becomes (value / 255 - mean) / std."""

    mean: list[pydantic.FiniteFloat] = pydantic.Field(
        default=[0.485, 0.456, 0.406],
        min_length=1,
        description="One for each channel, or one for all.",
    )
    std: list[Annotated[pydantic.FiniteFloat, pydantic.Field(gt=0)]] = pydantic.Field(
        default=[0.229, 0.224, 0.225],
        min_length=1,
        description="One for each channel, or one for all.",
    )

    def for_channels(self, name: str, channels: int) -> Json:
        values = {"mean": self.mean, "std": self.std}
        if any(len(each) not in (1, channels) for each in values.values()):
            raise KilnError(
                f"`normalize` needs one mean and std, or one for each channel, and {name} has "
                f"{channels}. Write, say, `normalize: {{mean: [0.5], std: [0.5]}}`."
            )
        return {key: each * (channels // len(each)) for key, each in values.items()}


class Resize(Transform):
    """Gives all images one size or one shorter side, and adds the `scale` that leads back."""

    version = 2
    acts_on = "image"
    images_as = "pixels"
    key_order = 10

    size: Size | None = pydantic.Field(
        None, description="WIDTHxHEIGHT as in 640x480, [height, width], or one number for a square."
    )
    shorter_side: int | None = pydantic.Field(
        None,
        ge=1,
        le=LONGEST_SIDE,
        description="In place of `size`: each image keeps its aspect, and is antialiased.",
    )
    upscale: bool = pydantic.Field(
        True, description="With `shorter_side`: `false` leaves smaller images as they are."
    )
    mode: Mode = pydantic.Field(
        "letterbox",
        description="`letterbox` pads with zeros at the bottom and right, `stretch` distorts, and "
        "`center_crop` cuts off what does not fit.",
    )
    dtype: Literal["uint8", "float16", "float32"] | None = pydantic.Field(
        None, description="By default the source's own, or float32 with `normalize`."
    )
    normalize: bool | Normalize = pydantic.Field(
        False, description="`true` for ImageNet's mean and std, or `{mean: [...], std: [...]}`."
    )
    antialias: bool = pydantic.Field(
        False, description="Average all the pixels that shrink into one. Slower, and smoother."
    )
    positions: fields.Positions = pydantic.Field({})

    @pydantic.model_validator(mode="after")
    def _normalized_values_are_floats(self) -> Self:
        if self.normalize and self.dtype == "uint8":
            raise ValueError("uint8 cannot hold normalized values: set dtype to float16 or float32")
        return self

    @pydantic.model_validator(mode="after")
    def _size_or_shorter_side(self) -> Self:
        given = self.model_fields_set
        if bool(self.size) == bool(self.shorter_side):
            raise ValueError("give either `size`, as in 640x480, or `shorter_side`")
        if self.size and "upscale" in given:
            raise ValueError("`upscale` goes with `shorter_side`, not with `size`: remove it")
        if self.shorter_side and "mode" in given:
            raise ValueError("`mode` goes with `size`, not with `shorter_side`: remove it")
        if self.shorter_side and "antialias" in given and not self.antialias:
            raise ValueError("`shorter_side` is always antialiased: remove `antialias`")
        return self

    @property
    def _dtype(self) -> str | None:
        return self.dtype or ("float32" if self.normalize else None)

    def estimate(self, before: Estimate) -> Estimate:
        # Grey images take a third of this. Guessing more could refuse a build that fits.
        height, width = self.size or [self.shorter_side or 0] * 2
        values = before.samples * height * width
        size = values * np.dtype(self._dtype or "uint8").itemsize
        seconds = values * 20e-9 + before.stored_bytes / 80e6
        return dataclasses.replace(
            before,
            load_seconds=before.load_seconds + seconds,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def image_size(self, before: ImageSize) -> ImageSize:
        side = self.shorter_side or 0
        height, width = self.size or (side, side * 4 // 3)
        return before._replace(pixels=height * width)

    def output_schema(self, schema: Schema) -> Schema:
        schema = fields.declare(schema, self.positions)
        images = _images(schema)
        if not images:
            raise KilnError(f"`resize` finds no image among {abridge(list(schema))}. Remove it.")
        photos = annotations.photos_under(schema)
        if self._dtype and all(white_of(schema[name]) is None for name in images):
            raise KilnError(
                f"`dtype` and `normalize` are for 8-bit pictures, which {abridge(images)} is not. "
                "Remove them from `resize`."
            )
        resized = {name: self._resized_field(name, schema[name]) for name in images}
        for name in annotations.mask_stacks(schema):
            resized[name] = annotations.resized_stack(schema[name], resized[photos[0]].shape[:2])
        added = {}
        for name in images:
            for key, shape in self._mapping_shapes(name, schema).items():
                field = Field("tensor", "float32", shape, schema[name].depth, role="derived")
                added[_name_of(key, name, schema)] = field
        if taken := [name for name in added if name in schema and schema[name].role != "derived"]:
            raise KilnError(
                f"`resize` adds {abridge(taken)}, which the source has already. Remove it."
            )
        return schema | resized | added

    def _mapping_shapes(self, image: str, schema: Schema) -> dict[str, Any]:
        """The shapes of `scale` and any `offset`. They also hold what an earlier resize did."""
        shapes = {key: schema[name].shape for key, name in _earlier(image, schema).items()}
        if self.mode == "stretch":
            shapes["scale"] = (2,)
        if self.mode == "center_crop":
            shapes["offset"] = (2,)
        return {"scale": ()} | shapes

    def _resized_field(self, name: str, field: Field) -> Field:
        if len(field.shape) not in (2, 3):
            raise KilnError(f"`resize` cannot apply to {name}, of shape {field.shape}. Remove it.")
        channels = [count or 3 for count in field.shape[2:]]
        dtype, meta = field.dtype, dict(field.meta)
        if field.role == "mask":
            meta["mask"] = True
        elif white_of(field) is not None:
            dtype = self._dtype or dtype
            meta.pop("range", None)
            if self.normalize:
                normalize = Normalize() if self.normalize is True else self.normalize
                meta["normalize"] = normalize.for_channels(name, channels[0] if channels else 1)
            elif dtype != "uint8":
                meta["range"] = [0, white_of(field)]
        shape = (*self._sides(field), *channels)
        meta.pop("file_format", None)
        return dataclasses.replace(field, dtype=dtype, shape=shape, encoding=None, meta=meta)

    def _sides(self, field: Field) -> Sequence[int | None]:
        height, width = field.shape[:2]
        if not (self.shorter_side and height and width):
            return self.size or (None, None)
        where = fit_shorter_side((height, width), self.shorter_side, self.upscale)
        return where.rows.scaled, where.columns.scaled

    def _resize(
        self, images: Column, before: Field, after: Field, threads: int
    ) -> tuple[Column, list[Fit | None], dict[int, str]]:
        if not self.shorter_side:
            return Resizer(before, after, self.mode, self.antialias).resize(images, threads)
        from datakiln.transforms.resize.shorter_side import ShorterSide

        return ShorterSide(before, after, self.shorter_side, self.upscale).resize(images, threads)

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        after, result = self.output_schema(schema), dict(batch)
        schema = fields.declare(schema, self.positions)
        fits: dict[str, list[Fit]] = {}
        bad: dict[int, str] = {}
        annotations.refuse_blending_ids(batch, schema)
        for name in _images(schema):
            depth = schema[name].depth
            leaves, lengths = columns.flatten(batch[name], depth) if depth else (batch[name], [])
            images, found, faults = self._resize(leaves, schema[name], after[name], work.threads)
            if not depth:
                annotations.refuse_undeclared(batch, schema, found)
            # A bad image's row is dropped below. Until then any fit will do.
            fits[name] = [each or fit((1, 1), (1, 1), self.mode) for each in found]
            result[name] = _nested(images, lengths)
            mapping = _mapping(fits[name], name, batch, schema)
            for key, shape in self._mapping_shapes(name, schema).items():
                values = mapping[key] if shape else mapping[key][:, 0]
                result[_name_of(key, name, schema)] = _nested(values.astype(np.float32), lengths)
            for leaf, reason in sorted(faults.items()):
                bad.setdefault(row_of(leaf, lengths), reason)
        if self.mode != "stretch":
            bad = _of_unlike_aspect(fits, schema) | bad
        if photos := annotations.photos_under(schema):
            under = fits[photos[0]]
            result, faults = fields.change(
                result, schema, lambda layout, values, row: layout.moved(values, under[row])
            )
            bad = faults | _of_unlike_size({name: fits[name] for name in photos}) | bad
            for name in annotations.mask_stacks(schema):
                result[name], faults = annotations.resize_stacks(
                    name, batch[name], schema[name], under, work.threads
                )
                bad = faults | bad
            result = work.reject(result, bad)
            stacks = annotations.mask_stacks(schema)
            dense = [name for name in stacks if after[name].dense]
            return result | {name: np.array(result[name], after[name].dtype) for name in dense}
        return work.reject(result, bad)


def _images(schema: Schema) -> list[str]:
    stacks = annotations.mask_stacks(schema)
    return [name for name, field in schema.items() if field.kind == "image" and name not in stacks]


def _name_of(key: str, image: str, schema: Schema) -> str:
    """`scale` for the main image, and `<name>_scale` for any other."""
    main = image == "image" or len(_images(schema)) == 1
    return key if main else f"{image}_{key}"


def _earlier(image: str, schema: Schema) -> dict[str, str]:
    """The names of the `scale` and `offset` that an earlier resize gave an image."""
    derived = [name for name, field in schema.items() if field.role == "derived"]
    names = {key: _name_of(key, image, schema) for key in ("scale", "offset")}
    return {key: name for key, name in names.items() if name in derived}


def _mapping(fits: list[Fit], image: str, batch: Batch, schema: Schema) -> dict[str, Array]:
    """Each image's `scale` and `offset` as (y, x), which lead back through every resize so far."""
    before: dict[str, Array | float] = {"scale": 1.0, "offset": 0.0}
    for key, name in _earlier(image, schema).items():
        before[key] = _pairs(columns.flatten(batch[name], schema[name].depth)[0])
    scale, offset = _pairs([each.scale for each in fits]), _pairs([each.offset for each in fits])
    return {"scale": scale * before["scale"], "offset": offset * before["scale"] + before["offset"]}


def _pairs(values: list[Any]) -> Array:
    """Rows of (y, x), from such pairs or from numbers that stand for both."""
    array = np.array(values, np.float64)
    return array if array.ndim == 2 else np.column_stack([array, array])


def _nested(values: Any, lengths: list[list[int]]) -> Column:
    return columns.unflatten(values, lengths) if lengths else values


def _of_unlike_aspect(fits: dict[str, list[Fit]], schema: Schema) -> dict[int, str]:
    """The rows whose mask would be padded or cropped otherwise than any of their photos."""
    single = [name for name in fits if not schema[name].depth]
    photos = [name for name in single if schema[name].role != "mask"]
    bad = {}
    for name in [name for name in single if photos and name not in photos]:
        for row, mask in enumerate(fits[name]):
            sizes = [fits[photo][row].original for photo in photos]
            if not any(fields.has_aspect(mask.original, size) for size in sizes):
                bad[row] = annotations.misfit(name, mask.original, sizes[0])
    return bad


def _of_unlike_size(fits: dict[str, list[Fit]]) -> dict[int, str]:
    """The rows whose boxes or points would move differently with each of their images."""
    reason = f"its {abridge(list(fits))} differ in size, and what lies on them can follow only one"
    rows = enumerate(zip(*fits.values(), strict=True))
    return {row: reason for row, each in rows if len(set(each)) > 1}


TRANSFORM = Resize
