"""Each record as an image file and its objects, in that image's pixels."""

import io
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from datakiln.core import columns
from datakiln.core.encodings import decode_column
from datakiln.core.encodings.image import encode_png
from datakiln.core.errors import KilnError
from datakiln.core.images import jpeg, photo
from datakiln.core.overlays.fields import Group
from datakiln.core.schema import Array, Batch, Field, Record, Schema
from datakiln.formats._detection.fields import ObjectFields

_ENDINGS = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png", "WEBP": "webp"}
_NOT_IN_NAMES = re.compile(r'[\x00-\x1f\x7f\\/:*?"<>|]+')
"""What some disk refuses."""
_LONGEST_STEM = 200
"""In bytes, which leaves room for a number and an ending."""


class Object(NamedTuple):
    label: int
    box: Array
    """Left, top, right and bottom."""
    mask: Array | None
    """Booleans over the whole image."""
    points: Array | None
    """Rows of x, y and COCO's visibility."""
    is_crowd: bool


class Scene(NamedTuple):
    stem: str
    ending: str
    file: bytes
    width: int
    height: int
    objects: Iterator[Object]
    """One at a time, since the masks of a large photo would fill the memory."""
    record: Record


def scenes(schema: Schema, batches: Iterable[Batch], with_masks: bool = True) -> Iterator[Scene]:
    """No two have one stem, even on a disk that ignores case."""
    fields, stems = ObjectFields.of(schema), _Stems()
    fields = fields if with_masks else fields._replace(masks=None)
    for batch in batches:
        for row in range(columns.count(batch)):
            record = {name: column[row] for name, column in batch.items()}
            stem = stems.take(record.get("path"))
            file, ending, size = _image_file(record[fields.image], schema[fields.image])
            objects = _objects(record, schema, fields, size, str(record.get("path", stem)))
            yield Scene(stem, ending, file, *size, objects, record)


class _Stems:
    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def take(self, path: Any) -> str:
        name = posixpath.splitext(posixpath.basename(path))[0] if isinstance(path, str) else ""
        safe = _NOT_IN_NAMES.sub("_", name).lstrip(". ").encode(errors="ignore")[:_LONGEST_STEM]
        stem = wanted = safe.decode(errors="ignore") or f"{len(self._uses):06}"
        while _on_disk(stem) in self._uses:
            self._uses[_on_disk(wanted)] += 1
            stem = f"{wanted}-{self._uses[_on_disk(wanted)]}"
        self._uses[_on_disk(stem)] = 1
        return stem


def _on_disk(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()


def _image_file(value: Any, field: Field) -> tuple[bytes, str, tuple[int, int]]:
    """The file, its ending, and its width and height."""
    if isinstance(value, bytes):
        with Image.open(io.BytesIO(value)) as image:
            ending, size = _ENDINGS.get(image.format or ""), image.size
        # The boxes lie on the pixels as datakiln reads them, and a trainer would turn those.
        if ending == "jpg" and photo.jpeg_orientation(value) != 1:
            value = jpeg.without_exif(value)
        if ending:
            return value, ending, size
        value = decode_column([value], field)[0]
    pixels = np.atleast_3d(value)
    return encode_png(pixels), "png", (pixels.shape[1], pixels.shape[0])


def _objects(
    record: Record, schema: Schema, fields: ObjectFields, size: tuple[int, int], name: str
) -> Iterator[Object]:
    boxes = _in_pixels(_values(record, fields.boxes, schema), fields.boxes, size)
    boxes = boxes.clip(0, size).reshape(-1, 4)
    labels = np.ravel(decode_column([record[fields.label]], schema[fields.label])[0])
    crowds = np.ravel(record[fields.crowd]) if fields.crowd else np.zeros(len(boxes))
    masks = record[fields.masks] if fields.masks else [None] * len(boxes)
    points: Any = [None] * len(boxes)
    if fields.points:
        points = _keypoints(_values(record, fields.points, schema), fields.points, size)
        points = points.reshape(-1, fields.point_count, 3)
    if not len(boxes) == len(labels) == len(crowds) == len(masks) == len(points):
        raise KilnError(f"{name} has not one label, mask and set of keypoints for each box.")
    for at, box in enumerate(boxes):
        if (box[2:] == 0).any() or (box[:2] == size).any():
            continue  # a crop has cut it off, or it only pads the list
        if not (0 <= labels[at] < len(fields.class_names) and np.isfinite(box).all()):
            raise KilnError(f"{name} has a box with no class or no place. Correct or filter it.")
        mask = _mask(masks[at], schema[fields.masks], size) if fields.masks else None
        yield Object(int(labels[at]), box, mask, points[at], bool(crowds[at]))


def _values(record: Record, group: Group, schema: Schema) -> Array:
    """A row for each box or point."""
    each = [np.ravel(decode_column([record[name]], schema[name])[0]) for name in group.names]
    return np.column_stack(each).reshape(-1, group.layout.width)


def _in_pixels(values: Array, group: Group, size: tuple[int, int]) -> Array:
    points = group.layout.points(values)[..., ::-1]
    return np.asarray(points * size if group.layout.relative else points)


def _keypoints(values: Array, group: Group, size: tuple[int, int]) -> Array:
    places = _in_pixels(values, group, size)[:, 0]
    visibility = values[:, 2] if group.layout.width == 3 else np.full(len(values), 2)
    inside = ((places >= 0) & (places <= np.add(size, 0.01))).all(axis=1)
    points = np.column_stack([places.clip(0, size), visibility])
    return np.where((inside & (visibility > 0))[:, None], points, 0)


def _mask(value: Any, field: Field, size: tuple[int, int]) -> Array | None:
    """None for an object that has no outline."""
    if isinstance(value, bytes):
        value = columns.flatten(decode_column([[value]], field), 1)[0][0]
    mask = np.atleast_3d(value)[..., 0] != 0
    if not mask.any():
        return None
    if mask.shape != size[::-1]:
        mask = np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST))
    return np.asarray(mask)
