"""Stores images as JPEG, PNG or WebP files."""

import dataclasses
import functools
import io
from typing import Any, Literal, Self

import numpy as np
import pydantic

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge
from datakiln.core.images.attempts import attempt_each
from datakiln.core.images.errors import BadImage
from datakiln.core.images.values import pixels_of, row_of
from datakiln.core.options import Estimate
from datakiln.core.schema import Array, Batch, Field, Schema
from datakiln.core.work import Work
from datakiln.transforms.base import ImageSize, Transform

_CHANNELS = {"jpeg": (1, 3), "png": (1, 2, 3, 4), "webp": (1, 3, 4)}
_LONGEST_SIDE = {"jpeg": 65_500, "png": 2**31 - 1, "webp": 16_383}


class Encode(Transform):
    """Stores each 8-bit image as a file of one format. Masks become PNG, which keeps their ids."""

    version = 1
    acts_on = "image"
    images_as = "pixels"
    key_order = 20

    format: Literal["jpeg", "png", "webp"] = pydantic.Field(
        "jpeg", description="Only `png` keeps every value."
    )
    quality: int = pydantic.Field(90, ge=1, le=100, description="For `jpeg` and `webp`.")

    @pydantic.model_validator(mode="after")
    def _png_loses_nothing(self) -> Self:
        if self.format == "png" and "quality" in self.model_fields_set:
            raise ValueError("PNG loses nothing, so it has no `quality`: remove it")
        return self

    def estimate(self, before: Estimate) -> Estimate:
        size = before.stored_bytes // (2 if self.format == "png" else 10)
        seconds = before.stored_bytes / (200e6 if self.format == "jpeg" else 15e6)
        return dataclasses.replace(
            before,
            load_seconds=before.load_seconds + seconds,
            stored_bytes=size,
            decoded_bytes=size,
        )

    def image_size(self, before: ImageSize) -> ImageSize:
        bits = 16 if self.format == "png" else 8 if self.quality > 90 else 4
        return before._replace(file_bytes=before.pixels * bits // 8)

    def _formats(self, schema: Schema) -> dict[str, str]:
        """The format of each field that is encoded."""
        return {
            name: "png" if field.role == "mask" else self.format
            for name, field in schema.items()
            if field.kind == "image" and field.dtype == "uint8" and len(field.shape) in (2, 3)
        }

    def output_schema(self, schema: Schema) -> Schema:
        formats = self._formats(schema)
        images = [name for name, field in schema.items() if field.kind == "image"]
        pictures = [name for name in images if schema[name].role != "mask"] or images
        if not formats.keys() & pictures:
            found = abridge([f"{name} is {schema[name].dtype}" for name in pictures])
            raise KilnError(
                f"`encode` is for 8-bit images, and {found or 'there is no image'}. Remove it, or "
                "the `dtype` or `normalize` before it."
            )
        encoded = {}
        for name, format in formats.items():
            field = schema[name]
            channels = field.shape[2] if len(field.shape) == 3 else 1
            if channels is not None and channels not in _CHANNELS[format]:
                raise KilnError(f"`encode` cannot apply to {name}: {_no_room(format, channels)}.")
            meta = {**field.meta, "file_format": format}
            encoded[name] = dataclasses.replace(field, encoding="image", meta=meta)
        return schema | encoded

    def apply(self, batch: Batch, schema: Schema, work: Work) -> Batch:
        result = dict(batch)
        bad: dict[int, str] = {}
        for name, format in self._formats(schema).items():
            images, lengths = columns.flatten(batch[name], schema[name].depth)
            encode = functools.partial(self._encode, schema[name], format)
            files, faults = attempt_each(encode, images, work.threads)
            result[name] = columns.unflatten(files, lengths)
            for leaf, reason in sorted(faults.items()):
                bad.setdefault(row_of(leaf, lengths), reason)
        return work.reject(result, bad)

    def _encode(self, field: Field, format: str, image: Any) -> bytes:
        from datakiln.core.encodings.image import encode_png

        pixels = np.ascontiguousarray(np.atleast_3d(pixels_of(image, field)))
        if pixels.shape[2] not in _CHANNELS[format]:
            raise BadImage(_no_room(format, pixels.shape[2]))
        if max(pixels.shape) > _LONGEST_SIDE[format]:
            raise BadImage(
                f"{format} holds no side of over {_LONGEST_SIDE[format]:,} pixels: resize it, or "
                "set `format: png`"
            )
        if format == "png":
            return encode_png(pixels)
        return (_jpeg if format == "jpeg" else _webp)(pixels, self.quality)


def _no_room(format: str, channels: int) -> str:
    cure = "set `format: png`" if channels in _CHANNELS["png"] else "remove `encode`"
    return f"{format} cannot hold {channels} channels, so {cure}"


def _jpeg(pixels: Array, quality: int) -> bytes:
    import simplejpeg

    colours, sampling = ("GRAY", "Gray") if pixels.shape[2] == 1 else ("RGB", "420")
    return bytes(simplejpeg.encode_jpeg(pixels, quality, colours, sampling, fastdct=False))


def _webp(pixels: Array, quality: int) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file, "WEBP", quality=quality, exact=True)
    return file.getvalue()


TRANSFORM = Encode
