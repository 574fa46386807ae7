"""Holds annotations against their images. Each image becomes a sample, or is rejected."""

from collections.abc import Callable, Mapping

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError
from datakiln.core.schema import Array, Batch, Field, Schema, text_field
from datakiln.sources._surveys import survey_files
from datakiln.sources.base import Scan
from datakiln.sources.detection import boxes
from datakiln.sources.detection.annotations import GROUP, Annotations, Frame, note, object_type
from datakiln.sources.detection.measuring import Measures
from datakiln.sources.images.survey import AS_PIXELS

_ROWS = 20_000


def hand_over(
    scan: Scan,
    splits: Mapping[str, Annotations],
    names: list[str],
    measure: Callable[[str], list[int]],
    boxes_on: Frame | None,
    usual_frame: Frame,
) -> None:
    """Give the scan its schema, rows, rejections and notes."""
    parts = [_Split(scan, split, found, len(splits) > 1) for split, found in splits.items()]
    for part in parts:
        part.measure(measure)
    frame = boxes_on or _frame_shown(scan, parts, usual_frame)
    schema = _schema(list(splits.values()), names)
    for part in parts:
        part.add(schema, frame, is_certain=boxes_on is not None)
    if not names and all(found.images and not found.bad for found in splits.values()):
        raise KilnError("the annotations name no class. For images alone, use `source: images`.")


def _schema(splits: list[Annotations], names: list[str]) -> Schema:
    schema = {
        "image": Field("image", "uint8", (None, None, 3), encoding="image"),
        "path": text_field("identifier"),
    }
    if splits[0].ids is not None:
        ids = (each for split in splits for each in split.ids or ())
        whole = all(type(each) is int and abs(each) < 2**63 for each in ids)
        number = Field("tensor", "int64", role="identifier")
        schema["image_id"] = number if whole else text_field("identifier")
    layout = {"format": "REL_YXYX"}
    objects = {
        "bbox": Field("boxes", "float32", (None, 4), meta=layout, role="target"),
        "label": Field("label", "int64", (None,), class_names=tuple(names), role="target"),
        **dict.fromkeys(splits[0].flag_names, Field("tensor", "bool", (None,), role="target")),
    }
    return schema | {GROUP + name: field for name, field in objects.items()}


def _frame_shown(scan: Scan, parts: list["_Split"], usual: Frame) -> Frame:
    """The frame for the turned photos whose size does not tell: that of those whose size does."""
    stored = any((part.fits["stored"] & ~part.fits["upright"]).any() for part in parts)
    upright = any((part.fits["upright"] & ~part.fits["stored"]).any() for part in parts)
    if stored != upright:
        return "stored" if stored else "upright"
    other = "stored" if usual == "upright" else "upright"
    what = (
        f"turned by EXIF, with boxes taken as drawn on the {usual} pixels. Look at the figure, "
        f"and set `boxes_on: {usual}` or `{other}`"
    )
    note(scan, "image", what, [name for part in parts for name in part.doubtful()])
    return usual


class _Split:
    def __init__(self, scan: Scan, split: str, found: Annotations, one_of_many: bool) -> None:
        self._scan, self._split, self._found = scan, split, found
        prefix = f"{split}/" if one_of_many else ""
        self._names = [prefix + image.name for image in found.images]
        self._bad = found.bad
        self._table = found.table()
        self._owners = self._table[:, 0].astype(np.int64)
        self.fits: dict[Frame, Array] = {}
        """For each image: whether EXIF turns it, and its annotated size fits that frame."""

    def measure(self, measure: Callable[[str], list[int]]) -> None:
        images = self._found.images
        paths = {image.digest: image.file for at, image in enumerate(images) if at not in self._bad}
        verdicts = survey_files(self._scan, paths, measure)
        measured = []
        for at, image in enumerate(images):
            verdict = verdicts.get(image.digest)
            if isinstance(verdict, str):
                self._bad.setdefault(at, verdict)
            measured.append(Measures() if at in self._bad else verdict)
        table = np.array(measured, np.int64).reshape(-1, len(Measures._fields))
        upright = table[:, :2]
        self._orientations, self._weights, self._file_bytes, dark = table[:, 2:].T
        what = "of 16 bits that will be nearly black. Set `range`, as in `[0, 4095]`"
        note(self._scan, "image", what, [self._names[at] for at in np.flatnonzero(dark)])
        swapped = np.isin(self._orientations, boxes.SWAPS)
        stored = np.where(swapped[:, None], upright[:, ::-1], upright)
        self._sizes = {"upright": upright, "stored": stored}
        said = np.array([image.size or (0, 0) for image in images]).reshape(-1, 2)
        unsaid = (said == 0).any(axis=1)
        as_stored, as_upright = (unsaid | (said == each).all(axis=1) for each in (stored, upright))
        for at in np.flatnonzero(~as_stored & ~as_upright).tolist():
            sizes = "{:g}x{:g}, but it has {}x{}".format(*said[at], *upright[at])
            self._bad.setdefault(at, f"it was annotated at {sizes} pixels: correct either")
        turned = self._orientations != 1
        self.fits = {"stored": as_stored & turned, "upright": as_upright & turned}

    def doubtful(self) -> list[str]:
        unsure = np.flatnonzero(self.fits["stored"] & self.fits["upright"])
        return [self._names[at] for at in unsure[np.isin(unsure, self._owners)]]

    def add(self, schema: Schema, frame: Frame, is_certain: bool) -> None:
        placed = self._place(frame, is_certain)
        self._scan.declare(self._split, schema)
        for at, reason in sorted(self._bad.items()):
            self._scan.reject(self._split, self._names[at], reason)
        for name, reason in self._found.orphans.items():
            self._scan.reject(self._split, name, reason)
        good = [at for at in range(len(self._names)) if at not in self._bad]
        kept = np.isin(self._owners, good)
        for what, which in (
            ("with a box that was clipped to the image", placed.clipped),
            ("with a box that has no area", placed.empty),
        ):
            owners = np.unique(self._owners[which & kept])
            note(self._scan, "image", what, [self._names[at] for at in owners])
        if good and not kept.any():
            self._scan.warn(f"no image of {self._split} has an object.")
        packed = self._pack(placed.boxes, schema)
        for start in range(0, len(good), _ROWS):
            self._scan.add(self._split, self._rows(good[start : start + _ROWS], packed, schema))

    def _place(self, frame: Frame, is_certain: bool) -> boxes.Placed:
        on_stored = np.full(len(self._names), frame == "stored")
        if not is_certain:
            differ = self.fits["stored"] != self.fits["upright"]
            on_stored = np.where(differ, self.fits["stored"], on_stored)
        sizes = np.where(on_stored[:, None], self._sizes["stored"], self._sizes["upright"])
        units = sizes if self._found.in_pixels else np.ones_like(sizes)
        turns = np.where(on_stored, self._orientations, 1)
        corners = self._table[:, 2:6]
        placed = boxes.place(corners, units[self._owners], turns[self._owners])
        for row in np.flatnonzero(placed.malformed | placed.outside).tolist():
            at = int(self._owners[row])
            box = "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*corners[row])
            extent = "lies outside the image, which ends at ({}, {})".format(*units[at])
            fault = extent if placed.outside[row] else "has a negative size, or is no box"
            self._bad.setdefault(at, f"{box} {fault}: correct it")
        return placed

    def _pack(self, placed: Array, schema: Schema) -> list[bytes]:
        dtype = object_type(schema)
        objects = np.zeros(len(placed), dtype)
        values = [placed, self._table[:, 1], *self._table[:, 6:].T]
        for name, column in zip(dtype.names or (), values, strict=True):
            objects[name] = column
        data = objects[np.argsort(self._owners, kind="stable")].tobytes()
        counts = np.bincount(self._owners, minlength=len(self._names))
        return columns.split(data, counts * dtype.itemsize)

    def _rows(self, chosen: list[int], packed: list[bytes], schema: Schema) -> Batch:
        images = [self._found.images[at] for at in chosen]
        rows: Batch = {
            "path": [image.name for image in images],
            "_where": [self._names[at] for at in chosen],
            "_split": [self._split] * len(chosen),
            "_digest": [image.digest for image in images],
            "_objects": [packed[at] for at in chosen],
            "_file_bytes": self._file_bytes[chosen],
        }
        as_files = self._scan.images_as == "files"
        rows["_bytes"] = self._weights[chosen] if as_files else np.full(len(chosen), AS_PIXELS)
        if self._found.ids is not None:
            ids = [self._found.ids[at] for at in chosen]
            is_number = schema["image_id"].dense
            rows["image_id"] = np.array(ids, np.int64) if is_number else [str(n) for n in ids]
        return rows
