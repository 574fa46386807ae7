"""Volumes, such as scans and stacks, as the middle slice along each axis."""

import numpy as np

from datakiln.core.schema import Array, Field
from datakiln.reports.figures import charts, masks, pictures
from datakiln.reports.figures.page import INNER, Page
from datakiln.reports.figures.style import MUTED, PANEL, TINY
from datakiln.reports.figures.subject import Subject

_THINNEST = 5
"""A shorter axis holds channels or coordinates."""
_MOST_BYTES = 400_000_000
_SAMPLES = 6


def _is_thick(size: int | None) -> bool:
    return size is None or size >= _THINNEST


def _has_three_axes(field: Field) -> bool:
    return field.kind == "tensor" and not field.depth and sum(map(_is_thick, field.shape)) == 3


def _volumes(subject: Subject) -> list[str]:
    """Scans come before their masks."""
    names = [name for name, field in subject.schema.items() if _has_three_axes(field)]
    return sorted(names, key=lambda name: _holds_ids(name, subject.schema[name]))


def _holds_ids(name: str, field: Field) -> bool:
    is_named_so = name.rpartition("/")[2] in ("mask", "label", "labels", "seg", "segmentation")
    return np.dtype(field.dtype).kind in "biu" and (field.role == "mask" or is_named_so)


def suits(subject: Subject) -> bool:
    return bool(_volumes(subject)) and not subject.fields("image")


def draw(page: Page, subject: Subject) -> None:
    name, *others = _volumes(subject)
    over = [each for each in others if _holds_ids(each, subject.schema[each])][:1]
    about = pictures.caption_fields(subject)
    size = sum(np.asarray(each).nbytes for each in subject.records([0], [name, *over])[0].values())
    rows = subject.varied_rows(min(max(_MOST_BYTES // (size + 1), 1), _SAMPLES))
    records = subject.records(rows, [name, *over, *about])
    shown = " with ".join([name, *over])
    page.heading("Examples", f"the middle slices of {shown}, from {subject.split}")
    captions = pictures.captions_of(records, about, subject)
    cells = pictures.captioned(page, captions, 2, TINY.line + INNER / 6 - 10, gap=24)
    slices = [[_middle_slices(record[each], subject.schema[each]) for each in (name, *over)]
              for record in records]  # fmt: skip
    colours = masks.IdColours([ids for each in slices for own in each[1:] for ids in own.values()])
    for cell, (scan, *ids) in zip(cells, slices, strict=True):
        known = charts.finite(np.concatenate([np.zeros(0), *map(np.ravel, scan.values())]))
        low, high = np.percentile(known, [0.1, 99.9]) if known.size else (0, 1)
        for box, (title, values) in zip(cell.columns(3, 6), scan.items(), strict=False):
            shares = np.nan_to_num(charts.scaled(charts.as_floats(values), low, high)).clip(0, 1)
            pixels = (shares * 255).astype(np.uint8)[..., None].repeat(3, axis=2)
            if ids and title in ids[0] and ids[0][title].shape == values.shape:
                pixels = colours.over(pixels, ids[0][title], dim=False)
            page.text(box.x, box.y, title, TINY, MUTED, box.width)
            page.rect(box.inset(top=TINY.line), PANEL)
            page.image(box.inset(top=TINY.line), pixels)
    for each in over:
        colours.legend(page, each, subject.schema[each])


def _middle_slices(value: Array, field: Field) -> dict[str, Array]:
    """By their index as NumPy writes it. Of several channels, the first is shown."""
    volume = value[tuple(slice(None) if _is_thick(size) else 0 for size in field.shape)]
    found = {}
    for axis, size in enumerate(volume.shape if volume.size else ()):
        index = ", ".join(str(size // 2) if at == axis else ":" for at in range(3))
        found[f"[{index}]"] = volume.take(size // 2, axis)
    return found
