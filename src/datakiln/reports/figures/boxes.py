"""Boxes, points and masks, over the image that they annotate."""

from typing import Any

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.overlays.fields import Group, groups_of
from datakiln.core.overlays.layouts import Layout
from datakiln.core.schema import IMAGE, LABEL, Array, Record, Schema
from datakiln.reports.figures import pictures, typeset
from datakiln.reports.figures.masks import IdColours, bright, legend
from datakiln.reports.figures.page import Box, Page
from datakiln.reports.figures.style import INK, PANEL, TINY, WHITE, colour
from datakiln.reports.figures.subject import Subject
from datakiln.reports.figures.values import class_name

_HEIGHT = 250
_MOST_BOXES = 60
_MOST_POINTS = 2000
_MOST_TAGS = 12
_MOST_MASKS = 3


def _annotations(subject: Subject) -> tuple[str | None, list[Group], list[str]]:
    """The image field, and the fields of boxes or points, and of masks."""
    schema, names = subject.schema, pictures.image_fields(subject)
    masks = [name for name in names if pictures.holds_ids(schema[name])]
    photos = [name for name in names if name not in masks and not schema[name].depth]
    boxes = _groups(schema)
    # With several views, only the gallery avoids laying a mask over the wrong one.
    clear = len(photos) == 1 or bool(boxes) or IMAGE in photos
    return photos[0] if photos and clear else None, boxes, masks[:_MOST_MASKS]


def _groups(schema: Schema) -> list[Group]:
    try:
        return groups_of(schema)
    except KilnError:  # a layout that is not known must not cost a dataset its figure
        return []


def suits(subject: Subject) -> bool:
    image, boxes, masks = _annotations(subject)
    return image is not None and bool(boxes or masks)


def draw(page: Page, subject: Subject) -> None:
    image, groups, masks = _annotations(subject)
    boxes = [name for group in groups for name in group.names]
    assert image is not None
    views = 1 + len(masks)
    across = 3 if views == 3 else 4
    records = subject.records(subject.varied_rows(max(3 * across // views, 3)))
    page.heading("Examples", f"{image} with {', '.join(boxes + masks)}, from {subject.split}")
    captions = []
    for caption in pictures.captions_of(records, _caption_fields(subject, boxes), subject):
        captions += [caption, *([mask] for mask in masks)]
    frames = iter(pictures.captioned(page, captions, across, _HEIGHT))
    photos = [
        pictures.to_rgb(r[image], image, subject.schema[image], 1.5 * _HEIGHT) for r in records
    ]
    numbers = {
        mask: [
            _numbers(record[mask], subject.schema[mask].depth, photo.shape[:2])
            for record, photo in zip(records, photos, strict=True)
        ]
        for mask in masks
    }
    colours = {mask: IdColours(numbers[mask]) for mask in masks}
    for row, (record, photo) in enumerate(zip(records, photos, strict=True)):
        frame = next(frames)
        page.rect(frame, PANEL)
        place = page.image(frame, photo)
        for shade, group in enumerate(groups, 1):
            values, size = _values(record, group, subject), pictures.size_of(record[image])
            if group.layout.is_box:
                corners = corners_of(values, group.layout, size)
                tags = _tags(record, group.names[0], subject, len(corners))
                _boxes(page, place, corners, tags, shade)
            else:
                _points(page, place, values, group.layout, size, len(_point_names(group, subject)))
        for mask in masks:
            frame = next(frames)
            page.rect(frame, PANEL)
            page.image(frame, colours[mask].over(photo, numbers[mask][row]))
    for mask in masks:
        if not subject.schema[mask].depth:
            colours[mask].legend(page, mask, subject.schema[mask])
    for group in groups:
        if names := _point_names(group, subject):
            legend(page, group.names[0], names)


def _point_names(group: Group, subject: Subject) -> list[str]:
    """Of keypoints, of which each object has the same. Other points have no names."""
    field = subject.schema[group.names[0]]
    shape = (None,) * field.depth + field.shape
    if group.layout.is_box or len(shape) < 2 or shape[-1] != group.layout.width or not shape[-2]:
        return []
    return list(field.meta.get("names") or map(str, range(shape[-2])))


def _caption_fields(subject: Subject, boxes: list[str]) -> list[str]:
    """One field that speaks of the whole image. What belongs to the boxes is shown on them."""
    names = [n for n in pictures.caption_fields(subject, len(subject.schema)) if n not in boxes]
    if boxes:
        groups = tuple(f"{name.rpartition('/')[0]}/" for name in boxes)
        names = [n for n in names if not n.startswith(groups) and n not in subject.label_lists]
    return list(dict.fromkeys([*names[:1], *subject.file_fields]))


def _numbers(value: Any, depth: int, shape: tuple[int, ...]) -> Array:
    """A mask at the photograph's size. In a list of masks, each is one object."""
    merged = np.zeros(shape, np.int64)
    for index, leaf in enumerate(pictures.leaves(value, depth)[:_MOST_BOXES]):
        mask = pictures.pixels_of(leaf, max(shape))[..., 0]
        rows = np.arange(shape[0]) * mask.shape[0] // shape[0]
        columns = np.arange(shape[1]) * mask.shape[1] // shape[1]
        mask = mask[rows][:, columns]
        merged = np.where(mask != 0, index + 1 if depth else mask, merged)
    return merged


def _values(record: Record, group: Group, subject: Subject) -> Array:
    """A row for each box or point."""
    columns = []
    for name in group.names:
        leaves = pictures.leaves(record[name], subject.schema[name].depth)
        columns.append(np.concatenate([np.zeros(0), *map(np.ravel, leaves)]))
    count, width = min(map(len, columns)), group.layout.width
    numbers = np.column_stack([column[:count] for column in columns]).ravel()
    return numbers[: len(numbers) // width * width].reshape(-1, width)


def _shares(values: Array, layout: Layout, size: tuple[int, int]) -> Array:
    """As `Layout.points`, with x first, in shares of an image of this width and height."""
    points = np.nan_to_num(layout.points(values)[..., ::-1])
    return np.asarray(points if layout.relative else points / size)


def _points(
    page: Page, place: Box, values: Array, layout: Layout, size: tuple[int, int], kinds: int
) -> None:
    """Each of an object's `kinds` of keypoint has a colour. Other points are white."""
    shares = _shares(values, layout, size)[:, 0]
    shown = ((shares >= 0) & (shares <= 1)).all(axis=1)
    if layout.width == 3:
        shown &= values[:, 2] > 0
    rows = np.flatnonzero(shown)[:_MOST_POINTS]
    for kind in np.unique(rows % (kinds or 1)).tolist():
        across, down = shares[rows[rows % (kinds or 1) == kind]].T
        xs, ys = place.x + across * place.width, place.y + down * place.height
        page.dots(xs, ys, 4, bright(kind) if kinds else WHITE, INK)


def _boxes(page: Page, place: Box, corners: Array, tags: list[tuple[int, str]], usual: int) -> None:
    outlines = []
    for index, (left, top, right, bottom) in enumerate(corners[:_MOST_BOXES]):
        x, y = place.x + left * place.width, place.y + top * place.height
        shade = tags[index][0] if tags else usual
        outlines.append(Box(x, y, (right - left) * place.width, (bottom - top) * place.height))
        page.rect(outlines[-1], edge=colour(shade), width=2)
    # The tags come last, so that no outline strikes one through.
    for (x, y, _, _), (shade, tag) in zip(outlines, tags[:_MOST_TAGS], strict=False):
        if tag:
            width = typeset.width_of(typeset.clip(tag, TINY, 140), TINY) + 6
            x, y = max(min(x - 1, place.right - width), place.x), max(y - TINY.line, place.y)
            page.rect(Box(x, y, width, TINY.line), colour(shade))
            page.text(x + 3, y, tag, TINY, WHITE, 140)


def corners_of(boxes: Array, layout: Layout, size: tuple[int, int]) -> Array:
    """Left, top, right and bottom, as shares of an image of this width and height."""
    return _shares(boxes, layout, size).reshape(-1, 4).clip(0, 1)


def _tags(record: Record, name: str, subject: Subject, count: int) -> list[tuple[int, str]]:
    """The class of each box, from a label field in the same group."""
    group = name.rpartition("/")[0]
    for other in subject.parts("label", LABEL) + subject.fields("label"):
        field = subject.schema[other]
        is_sibling = other.rpartition("/")[0] == group and not field.depth
        if is_sibling and len(labels := np.ravel(record[other])) == count:
            return [(int(label), class_name(label, field)) for label in labels]
    return []
