"""Any image value as a small 8-bit RGB picture, and the caption that goes under it."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image

from datakiln.core.schema import IMAGE, Array, Field, Record
from datakiln.reports.figures import charts, typeset
from datakiln.reports.figures.masks import IdColours
from datakiln.reports.figures.page import INNER, Box, Page
from datakiln.reports.figures.style import INK, MUTED, PANEL, SMALL, TINY
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import describe

_CROSS: Array = np.full((96, 96, 3), 235, np.uint8)
"""Stands for an image file that cannot be decoded."""
_CROSS[range(96), range(96)] = _CROSS[range(96), range(95, -1, -1)] = (200, 30, 30)
_CAPTION_LINES = 4
"""The most lines that one field takes under an image."""


def image_fields(subject: Subject) -> list[str]:
    """The fields that can be shown as images, photographs before masks and depth maps."""
    sizes = {subject.schema[name].shape[:2] for name in subject.fields("image")}
    names = [name for name, field in subject.schema.items() if _has_pixels(name, field, sizes)]

    def rank(name: str) -> tuple[bool, ...]:
        field = subject.schema[name]
        return field.role == "mask", field.depth > 0, name != IMAGE, field.shape[-1] != 3

    return sorted(names, key=rank)


def _has_pixels(name: str, field: Field, image_sizes: set[tuple[int | None, ...]]) -> bool:
    """An array of numbers counts if it has an image's shape, as a depth map beside a photo has."""
    if field.kind in ("image", "video"):
        return field.dtype != "bytes" and len(field.shape) > 1
    if field.kind != "tensor" or any(size is not None and size < 8 for size in field.shape[:2]):
        return False
    is_like_image = name == IMAGE or field.shape[:2] in image_sizes
    if len(field.shape) == 2:
        return is_like_image and not field.meta.get("episode")
    if field.shape[2:] not in ((1,), (3,), (4,)):
        return False
    is_square = field.fixed and field.shape[0] == field.shape[1]
    return is_like_image or is_square or field.dtype == "uint8" or field.role == "mask"


def holds_ids(field: Field) -> bool:
    """Whether the field is a mask of numbers, and not one that is in colours already."""
    whole = field.shape[2:] in ((), (1,)) and np.dtype(field.dtype).kind in "biu"
    return field.role == "mask" and whole


def leaves(value: Any, depth: int) -> list[Any]:
    """The values beneath `depth` levels of lists."""
    return [leaf for item in value for leaf in leaves(item, depth - 1)] if depth else [value]


def size_of(value: Any) -> tuple[int, int]:
    """Width and height."""
    if not isinstance(value, bytes):
        return value.shape[1], value.shape[0]
    try:
        return Image.open(io.BytesIO(value)).size
    except OSError:
        return _CROSS.shape[:2]


def _decode(data: bytes, side: float) -> Array:
    image = Image.open(io.BytesIO(data))
    image.draft(None, (int(side), int(side)))  # a JPEG decodes at a half, quarter or eighth
    step = _step(image.size, side)
    size = math.ceil(image.width / step), math.ceil(image.height / step)
    small = image.resize(size, Image.Resampling.NEAREST)
    return np.asarray(small.convert("RGB") if small.mode in ("CMYK", "YCbCr", "P") else small)


def pixels_of(value: Any, side: float) -> Array:
    """The pixels, with an axis of channels, shrunk towards `side`."""
    if isinstance(value, bytes):
        try:
            return np.atleast_3d(_decode(value, side))
        except OSError:  # TFDS stores files unchecked, and one must not cost a dataset its figure
            return _CROSS
    pixels, step = np.atleast_3d(value), _step(value.shape[:2], side)
    return pixels[::step, ::step] if pixels.size else np.zeros((1, 1, 1), np.uint8)


def _step(size: tuple[int, ...], side: float) -> int:
    """Dropping pixels keeps a mask's numbers. Enough stay for the page to smooth the rest."""
    return max(int(max(size) / side / 2), 1)


def affordable(value: Any) -> int:
    """How many images like this one a figure can decode in about a second."""
    width, height = size_of(value)
    jpeg = isinstance(value, bytes) and value.startswith(b"\xff\xd8")
    return max(int((250e6 if jpeg else 60e6) / max(width * height, 1)), 1)


def to_rgb(
    value: Any, name: str, field: Field, side: float, colours: IdColours | None = None
) -> Array:
    pixels = pixels_of(value, side)
    if holds_ids(field):
        return (colours or IdColours([pixels])).of(pixels[..., 0])
    if pixels.dtype != np.uint8:
        if pixels.shape[2] < 3 and name != IMAGE:
            return charts.shade(pixels[..., 0])
        pixels = _to_bytes(charts.as_floats(pixels), field)
    elif white := field.meta.get("white"):
        pixels = (pixels * (255 / white)).clip(0, 255).astype(np.uint8)
    elif pixels.shape[2] == 1 and pixels.max() == 1:  # black and white, stored as 0 and 1
        pixels = pixels * 255
    return _three_channels(pixels)


def _to_bytes(data: Array, field: Field) -> Array:
    """Floats may run to 1 or to 255, be normalised, or have a range of their own."""
    known = charts.finite(data)
    low, high = (min(known.min(), 0), known.max()) if known.size else (0, 1)
    if normalize := field.meta.get("normalize"):
        data, low, high = data * normalize["std"] + normalize["mean"], 0, 1
    elif "range" in field.meta:
        low, high = field.meta["range"]
    elif low == 0 and data.shape[2] >= 3 and high <= 255:
        high = 1 if high <= 1 else 255
    shares: Array = np.nan_to_num(charts.scaled(data, low, high)).clip(0, 1)
    return (shares * 255).round().astype(np.uint8)


def _three_channels(pixels: Array) -> Array:
    channels = pixels.shape[2]
    rgb = pixels[..., :3] if channels >= 3 else pixels[..., :1].repeat(3, axis=2)
    if channels in (2, 4) and pixels[..., -1].any():
        alpha = pixels[..., -1:] / 255
        rgb = (rgb * alpha + 255 * (1 - alpha)).astype(np.uint8)
    return np.ascontiguousarray(rgb)


def show(
    page: Page, box: Box, value: Any, name: str, field: Field, colours: IdColours | None = None
) -> Box:
    """Draw one image in a box. Gives the space that it takes."""
    page.rect(box, PANEL)
    return page.image(box, to_rgb(value, name, field, max(box.width, box.height), colours))


def file_name(page: Page, tile: Box, path: str) -> None:
    """Write under a tile as much of a path's end as fits, since names differ most at their ends."""
    name = path.rpartition("/")[2][-80:]
    ends = [name, *(f"…{name[start:]}" for start in range(1, len(name)))]
    fitting = (each for each in ends if typeset.width_of(each, TINY) <= tile.width)
    page.text(tile.x, tile.bottom + 1, next(fitting, ""), TINY, MUTED, tile.width)


def caption_fields(subject: Subject, limit: int = 2) -> list[str]:
    """The fields that say most about a sample in few words, and then the name of its file."""

    def rank(name: str) -> tuple[bool, ...]:
        field = subject.schema[name]
        names_it = field.role == "identifier"
        return name != subject.label, names_it, field.kind == "tensor", bool(field.depth)

    names = subject.fields("label", "text")
    names += [name for name in subject.fields("tensor") if not subject.schema[name].shape]
    names = [
        n for n in names if subject.schema[n].role != "derived" and n not in subject.file_fields
    ]
    names.sort(key=rank)
    telling = [name for name in names if subject.schema[name].role != "identifier"]
    return [*telling[:limit], *subject.file_fields] if subject.file_fields else names[:limit]


def captions_of(records: list[Record], names: list[str], subject: Subject) -> list[list[str]]:
    def text(record: Record, name: str) -> str:
        field = subject.schema[name]
        plain = name == subject.label or (field.kind == "text" and not field.depth)
        return ("" if plain else f"{name}: ") + describe(record[name], field)

    return [[text(record, name) for name in names] for record in records]


def captioned(
    page: Page, captions: list[list[str]], across: int, height: float, gap: float = 14
) -> list[Box]:
    """Take a grid of boxes of this height, and write a caption under each."""
    width = (INNER - gap * (across - 1)) / across
    lines = [
        sum(len(typeset.wrap(text, SMALL, width, _CAPTION_LINES)) for text in caption)
        for caption in captions
    ]
    cells = page.grid(len(captions), across, height + SMALL.line * max(lines), gap)
    for cell, caption in zip(cells, captions, strict=True):
        rest = cell.inset(top=height + 3)
        for index, text in enumerate(caption):
            ink = MUTED if index else INK
            rest = rest.inset(top=page.paragraph(rest, text, SMALL, ink, _CAPTION_LINES))
    return [cell._replace(height=height) for cell in cells]
