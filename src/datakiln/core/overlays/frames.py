"""Turns what was drawn on a photo's stored pixels, as EXIF turns the photo.

The scan finds out on which of the two frames a set was drawn, and `load` does the turning.
"""

import contextlib
import dataclasses
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from datakiln.core import columns
from datakiln.core.encodings.image import decode_image, encode_png
from datakiln.core.errors import KilnError, abridge
from datakiln.core.images import jpeg, photo, png
from datakiln.core.images.errors import BadImage
from datakiln.core.overlays import fields, masks
from datakiln.core.overlays.layouts import SWAPS, Layout
from datakiln.core.schema import Array, Batch, Field, Json, Schema

EXIF = "_exif"
"""The scanned column with each photo's upright height and width, its orientation, and whether its
mask has an orientation of its own, and so is upright once it is read."""
_START_BYTES = 1 << 17


class Overlays:
    """Watches a scan's photos and masks, and settles the fields that lie on the photos."""

    def __init__(
        self, positions: Mapping[str, str], drawn_on: str | None, colours: list[str] | str | None
    ) -> None:
        self._positions, self._drawn_on, self._colours = positions, drawn_on, colours
        self._frames: set[str] = set()
        """Those that the size of some mask has shown."""
        self._turned: str | None = None
        """The first row whose photo EXIF turns."""
        self._open: dict[str, str] = {}
        """By mask, the first such row in which its size does not tell."""
        self._covering: dict[str, None] = {}
        """Arrays that have the size of such a photo, and are not known as masks."""
        self._palettes: dict[str, masks.Palettes] = {}
        self._lossy: dict[str, str] = {}

    def with_masks(self, schema: Schema) -> Schema:
        """The schema with just its mask images as declared, for a scan that reads those."""
        declared = self._declared(schema)
        return schema | {name: field for name, field in declared.items() if field.kind == "image"}

    def _declared(self, schema: Schema) -> Schema:
        schema = fields.declare(schema, self._positions)
        for name in fields.masks_of(schema):
            if isinstance(self._colours, list) and (field := schema[name]).kind == "image":
                meta, shape = {**field.meta, "colours": self._colours}, (*field.shape[:2], 1)
                schema[name] = dataclasses.replace(field, dtype="uint8", shape=shape, meta=meta)
        return schema

    def see(
        self,
        schema: Schema,
        where: Sequence[str],
        values: Mapping[str, Any],
        faults: dict[int, str],
    ) -> Batch:
        """Look at a batch, and give the columns to add to it. A mask that is bad adds a fault.

        An image in `values` is a file's bytes or path, a picture, an array, or a survey that has
        its `size` and `orientation`.
        """
        schema = self._declared(schema)
        main = _photo_of(schema)
        over = [name for name in fields.masks_of(schema) if name in values]
        arrays = [name for name in fields.grids(schema) if name in values]
        if not (over or (main and (arrays or fields.groups_of(schema) or fields.doubtful(schema)))):
            return {}
        exif = np.zeros((len(where), 4), np.int64)
        for row, place in enumerate(where):
            if row in faults:
                continue
            under = _look_at_photo(values[main][row]) if main and main in values else None
            if under:
                exif[row, :3] = *under["size"][::-1], under["orientation"]
            try:
                for name in over:
                    for leaf in _leaves(values[name][row], schema[name]):
                        self._see_mask(name, schema[name], leaf, place, exif[row], main)
            except BadImage as error:
                faults[row] = str(error)
            if exif[row, 2] > 1 and row not in faults:
                self._turned, size = self._turned or place, tuple(exif[row, :2])
                for name in arrays:
                    if any(fields.covers(values[name][row], each) for each in (size, size[::-1])):
                        self._covering[name] = None
        return {EXIF: exif}

    def _see_mask(
        self, name: str, field: Field, value: Any, where: str, exif: Array, main: str | None
    ) -> None:
        if not (found := _look_at_mask(value, field)):
            return
        if isinstance(value, dict) and "colours" not in value:
            raise KilnError(f"{name} is read as a photo. In `columns`, give it `kind: mask`.")
        size, upright, orientation = found["size"][::-1], exif[:2].tolist(), int(exif[2])
        stored = upright[::-1] if orientation in SWAPS else upright
        # Files that a table names have to agree exactly: another size is another photo's mask.
        if isinstance(value, dict) and orientation and size not in (upright, stored):
            raise BadImage(
                f"the {name} is {size[1]}x{size[0]}, and its {main} is {upright[1]}x{upright[0]} "
                "when upright"
            )
        self._palettes.setdefault(name, masks.Palettes()).add(where, found)
        if found.get("lossy"):
            self._lossy.setdefault(name, where)
        if orientation < 2:
            return
        if found["orientation"] != 1:
            exif[3] = True
        elif frame := _frame_by_size(size, upright, orientation):
            self._frames.add(frame)
        else:
            self._open.setdefault(name, where)

    def settle(self, schema: Schema) -> Schema:
        """The schema to declare. Raises KilnError where the files leave doubt."""
        schema = self._declared(schema)
        self._check_ids()
        if not (self._turned and (main := _photo_of(schema))):
            return schema
        frame = self._drawn_on or (min(self._frames) if len(self._frames) == 1 else None)
        if frame != "upright" and (names := list(self._doubts(schema))):
            raise KilnError(
                f"EXIF turns the {main} of {self._turned}, and {abridge(names)} may lie on it. If "
                "that is the upright photo, set `drawn_on: upright`. Otherwise give "
                f"{fields.ask_for_kinds(names, schema)}."
            )
        placed = [name for group in fields.groups_of(schema) for name in group.names]
        if not frame and (placed or self._open):
            where = next(iter(self._open.values()), self._turned)
            raise KilnError(
                f"EXIF turns the {main} of {where}, and nothing tells how "
                f"{abridge([*self._open, *placed])} was drawn. Set `drawn_on: upright` for the "
                f"photo "
                "as viewers show it, or `drawn_on: stored` for its pixels as they are stored."
            )
        if frame == "stored":
            meta = {**schema[main].meta, "drawn_on": frame}
            schema[main] = dataclasses.replace(schema[main], meta=meta)
        for name in fields.masks_of(schema) if "stored" in (frame, *self._frames) else ():
            shape, axis = schema[name].shape, fields.rows_axis(schema[name])
            shape = (*shape[:axis], None, None, *shape[axis + 2 :])
            schema[name] = dataclasses.replace(schema[name], shape=shape)
        return schema

    def _doubts(self, schema: Schema) -> dict[str, None]:
        """A second picture is left out: it is turned by its own EXIF."""
        names = [name for name in fields.doubtful(schema) if schema[name].kind != "image"]
        return dict.fromkeys(names) | self._covering

    def _check_ids(self) -> None:
        if isinstance(self._colours, list):
            return
        for name, where in self._lossy.items():
            raise KilnError(
                f"the {name} of {where} is a JPEG or a lossy WebP, which blurs the ids at every "
                "edge. Give PNG files, or have each pixel take the nearest of `mask_colours: "
                f'["#000000", "#ffffff"]`. If it is no mask, set `positions: {{{name}: none}}`.'
            )
        for name, palettes in self._palettes.items():
            if palettes.conflict and not self._colours:
                raise KilnError(
                    f"the palettes of {name} disagree: {palettes.conflict}. If the colours are "
                    "right, list them in the order of their ids, as in `mask_colours: "
                    f"{json.dumps(palettes.colours[:32])}`. If the ids are, set `mask_colours: "
                    "ignore`."
                )


def _leaves(value: Any, field: Field) -> list[Any]:
    if field.kind == "tensor" and not field.depth:
        try:
            return [np.asarray(value)]
        except ValueError:
            raise BadImage("a mask has rows of different lengths") from None
    return columns.flatten([value], field.depth)[0]


def _photo_of(schema: Schema) -> str | None:
    return next((name for name in fields.photos_of(schema) if not schema[name].depth), None)


def _frame_by_size(mask: Sequence[int], upright: Sequence[int], orientation: int) -> str | None:
    """Only a quarter turn of a photo that is no square shows in its size."""
    if orientation not in SWAPS or upright[0] == upright[1]:
        return None
    sizes = {"upright": tuple(upright), "stored": tuple(upright[::-1])}
    fitting = [frame for frame, size in sizes.items() if size == tuple(mask)]
    fitting = fitting or [frame for frame, size in sizes.items() if fields.has_aspect(mask, size)]
    return fitting[0] if len(fitting) == 1 else None


def _look_at_photo(value: Any) -> Json | None:
    """None for pixels, which nothing turns, and for a file that is bad: reading it says why."""
    if not isinstance(value, bytes | str | Path):
        return value if isinstance(value, dict) else None
    with contextlib.suppress(OSError, ValueError, BadImage):
        with io.BytesIO(value) if isinstance(value, bytes) else open(value, "rb") as file:
            width, height, orientation = photo_geometry(file)
        return {"size": [width, height], "orientation": orientation}
    return None


def photo_geometry(file: BinaryIO) -> tuple[int, int, int]:
    """The upright width and height of an open file, and the orientation that leads there."""
    start = file.read(_START_BYTES)
    if (header := jpeg.header(start)) and not jpeg.may_have_exif(start):
        return header.width, header.height, 1
    is_unturned = False
    if start.startswith(png.START):  # Pillow would decode it to find no EXIF
        data = png.without_huge_metadata(start + file.read())
        file, is_unturned = io.BytesIO(data), not png.may_have_exif(data)
    with photo.opened(file) as image:
        size, orientation = image.size, 1 if is_unturned else photo.orientation(image)
        # Pillow gives a TIFF's size upright already.
        swaps = orientation in SWAPS and image.format != "TIFF"
    return (size[1], size[0], orientation) if swaps else (*size, orientation)


def _look_at_mask(value: Any, field: Field) -> Json | None:
    if isinstance(value, np.ndarray):
        axis = fields.rows_axis(field)
        size = list(value.shape[axis : axis + 2])
        return {"size": size[::-1], "orientation": 1} if len(size) == 2 else None
    if isinstance(value, Image.Image):
        return masks.describe(value)
    if not isinstance(value, bytes | str | Path):
        return value if isinstance(value, dict) else None
    with contextlib.suppress(OSError, ValueError, BadImage):
        data = value if isinstance(value, bytes) else Path(value).read_bytes()
        with photo.opened(io.BytesIO(data)) as image:
            return masks.describe(image, data)
    return None


def upright(batch: Batch, schema: Schema) -> tuple[Batch, dict[int, str]]:
    """The batch with its masks and positions on the upright photos, and why any row is bad."""
    main = _photo_of(schema)
    if not (main and EXIF in batch):
        return fields.convert(batch, schema)
    exif = np.asarray(batch[EXIF]).tolist()
    usual = schema[main].meta.get("drawn_on", "upright")

    def turn(layout: Layout, values: Array, row: int) -> Array:
        height, width, orientation, _ = exif[row]
        is_turned = usual == "stored" and orientation > 1
        return layout.turned(values, orientation, (height, width)) if is_turned else values

    result, bad = fields.change(batch, schema, turn)
    turned = [row for row, each in enumerate(exif) if each[2] > 1 and not each[3]]
    for name in fields.masks_of(schema) if turned else ():
        field, column = schema[name], list(batch[name])
        for row in turned:
            leaves, lengths = columns.flatten([column[row]], field.depth)
            leaves = [_upright_mask(leaf, field, exif[row], usual) for leaf in leaves]
            [column[row]] = columns.unflatten(leaves, lengths)
        result[name] = column
    return result, bad


def _upright_mask(value: Any, field: Field, exif: list[int], usual: str) -> Any:
    pixels = decode_image(value, field) if isinstance(value, bytes) else np.asarray(value)
    axes = [axis := fields.rows_axis(field), axis + 1]
    frame = _frame_by_size(pixels.shape[axis : axis + 2], exif[:2], exif[2]) or usual
    if frame == "upright":
        return value
    pixels = np.moveaxis(photo.turn(np.moveaxis(pixels, axes, [0, 1]), exif[2]), [0, 1], axes)
    pixels = np.ascontiguousarray(pixels)
    return encode_png(np.atleast_3d(pixels)) if isinstance(value, bytes) else pixels
