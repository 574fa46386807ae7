"""Holds annotations against their images. Each image becomes a sample, or is rejected."""

from collections.abc import Callable, Mapping

import numpy as np

from datakiln.core import columns
from datakiln.core.errors import KilnError, abridge
from datakiln.core.overlays.layouts import SWAPS
from datakiln.core.schema import Array, Batch, Field, Json, Schema, text_field
from datakiln.sources._surveys import survey_files
from datakiln.sources.base import Scan
from datakiln.sources.detection import boxes, outlines
from datakiln.sources.detection.annotations import (
    GROUP,
    HAS_MASK,
    KEYPOINTS,
    MASK,
    Annotations,
    Frame,
    note,
    object_type,
)
from datakiln.sources.detection.measures import Measures
from datakiln.sources.images.survey import AS_PIXELS

_ROWS = 5000
_PIXELS_A_BYTE = 150
"""In the file of an object's mask."""


def hand_over(
    scan: Scan,
    splits: Mapping[str, Annotations],
    names: list[str],
    measure: Callable[[str], list[int]],
    boxes_on: Frame | None,
    usual_frame: Frame | None,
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
    schema |= {GROUP + name: field for name, field in objects.items()}
    if count := max((len(each) // 3 for s in splits for each in s.points.values()), default=0):
        meta: Json = {"positions": "REL_YXV"}
        if len(known := {split.point_names for split in splits} - {()}) == 1:
            meta["names"] = list(known.pop())
        schema[KEYPOINTS] = Field("tensor", "float32", (None, count, 3), meta=meta, role="target")
    if any(any(split.shapes) for split in splits):
        shape = (None, None, 1)
        schema[MASK] = Field("image", "uint8", shape, 1, "image", meta={"mask": True}, role="mask")
        if not all(all(split.shapes) for split in splits):
            schema[HAS_MASK] = Field("tensor", "bool", (None,), role="target")
    return schema


def _frame_shown(scan: Scan, parts: list["_Split"], usual: Frame | None) -> Frame:
    """The frame for the turned photos whose size does not tell: that of those whose size does."""
    cure = (
        "Set `boxes_on: upright` if the boxes were drawn on the photos as viewers show them, or "
        "`boxes_on: stored` if on the pixels as they are stored"
    )
    if names := [name for part in parts for name in part.contradictory()]:
        raise KilnError(
            f"EXIF turns {abridge(names, 5)}, whose boxes fit only if the annotated width and "
            f"height "
            f"are swapped. {cure}."
        )
    stored = any((part.fits["stored"] & ~part.fits["upright"]).any() for part in parts)
    upright = any((part.fits["upright"] & ~part.fits["stored"]).any() for part in parts)
    if stored != upright:
        return "stored" if stored else "upright"
    names = [name for part in parts for name in part.doubtful()]
    if names and not usual:
        raise KilnError(
            f"EXIF turns {abridge(names, 5)}, and no size tells about the boxes. {cure}."
        )
    what = (
        f"turned by EXIF, with boxes on the {usual} photo, as this layout has them. If the figure "
        "shows otherwise, set `boxes_on`"
    )
    note(scan, "image", what, names)
    return usual or "upright"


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
        outcomes = survey_files(self._scan, paths, measure)
        measured = []
        for at, image in enumerate(images):
            outcome = outcomes.get(image.digest)
            if isinstance(outcome, str):
                self._bad.setdefault(at, outcome)
            measured.append(Measures() if at in self._bad else outcome)
        table = np.array(measured, np.int64).reshape(-1, len(Measures._fields))
        upright = table[:, :2]
        self._orientations, self._weights, self._file_bytes = table[:, 2:].T
        swapped = np.isin(self._orientations, SWAPS)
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
        self._overshoots = {frame: self._overshooting(size) for frame, size in self._sizes.items()}

    def _overshooting(self, sizes: Array) -> Array:
        """For each image: whether it has a box that is too large for this size."""
        beyond = boxes.overshoot(self._table[:, 2:6], sizes[self._owners]) & self._found.in_pixels
        return np.isin(np.arange(len(sizes)), self._owners[beyond])

    def contradictory(self) -> list[str]:
        """The images whose annotated size fits one frame, while their boxes fit only the other."""
        stored, upright = self._overshoots["stored"], self._overshoots["upright"]
        wrong = self.fits["stored"] & ~self.fits["upright"] & stored & ~upright
        wrong |= self.fits["upright"] & ~self.fits["stored"] & upright & ~stored
        return [self._names[at] for at in np.flatnonzero(wrong).tolist() if at not in self._bad]

    def doubtful(self) -> list[str]:
        unsure = np.flatnonzero(self.fits["stored"] & self.fits["upright"])
        unsure = unsure[np.isin(unsure, self._owners)]
        return [self._names[at] for at in unsure.tolist() if at not in self._bad]

    def add(self, schema: Schema, frame: Frame, is_certain: bool) -> None:
        sizes, turns = self._frames(frame, is_certain)
        units = sizes if self._found.in_pixels else np.ones_like(sizes)
        placed = self._place(units, turns)
        count = schema[KEYPOINTS].shape[1] if KEYPOINTS in schema else 0
        points, beyond = self._place_points(count or 0, units, turns)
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
            ("with a keypoint outside the image, which counts as not labelled", beyond),
        ):
            owners = np.unique(self._owners[which & kept])
            note(self._scan, "image", what, [self._names[at] for at in owners])
        if good and not kept.any() and not self._found.is_unlabelled:
            self._scan.warn(f"no image of {self._split} has an object.")
        objects = self._objects(placed.boxes, points, schema)
        order = np.argsort(self._owners, kind="stable")
        owned = columns.split(order, np.bincount(self._owners, minlength=len(self._names)))
        for start in range(0, len(good), _ROWS):
            chosen = good[start : start + _ROWS]
            own = [objects[owned[at]] for at in chosen]
            rows = self._rows(chosen, schema)
            rows["_objects"] = [each.tobytes() for each in own]
            rows["_classes"] = [each[GROUP + "label"].copy() for each in own]
            if MASK in schema:
                shapes, in_pixels = self._found.shapes, self._found.in_pixels
                rows["_shapes"] = [
                    outlines.pack([shapes[k] for k in owned[at].tolist()], size, in_pixels, turn)
                    for at, size, turn in zip(
                        chosen, sizes[chosen].tolist(), turns[chosen].tolist(), strict=True
                    )
                ]
                weights = sizes[chosen].prod(axis=1) * list(map(len, own)) // _PIXELS_A_BYTE
                rows |= {name: rows[name] + weights for name in ("_bytes", "_file_bytes")}
            self._scan.add(self._split, rows)

    def _frames(self, frame: Frame, is_certain: bool) -> tuple[Array, Array]:
        """For each image: the size on which it was annotated, and the orientation still due."""
        on_stored = np.full(len(self._names), frame == "stored")
        if not is_certain:
            differ = self.fits["stored"] != self.fits["upright"]
            on_stored = np.where(differ, self.fits["stored"], on_stored)
        sizes = np.where(on_stored[:, None], self._sizes["stored"], self._sizes["upright"])
        return sizes, np.where(on_stored, self._orientations, 1)

    def _place(self, units: Array, turns: Array) -> boxes.Placed:
        corners = self._table[:, 2:6]
        placed = boxes.place(corners, units[self._owners], turns[self._owners])
        for row in np.flatnonzero(placed.malformed | placed.outside).tolist():
            at = int(self._owners[row])
            box = "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*corners[row])
            extent = "lies outside the image, which ends at ({}, {})".format(*units[at])
            fault = extent if placed.outside[row] else "has a negative size, or is no box"
            self._bad.setdefault(at, f"{box} {fault}: correct it")
        if self._found.in_pixels:
            small = boxes.in_first_pixel(corners)
            for at in np.setdiff1d(self._owners[small], self._owners[~small]).tolist():
                reason = "its boxes lie within one pixel. If they run from 0 to 1, set `normalized"
                self._bad.setdefault(at, f"{reason}: true`")
        return placed

    def _place_points(self, count: int, units: Array, turns: Array) -> tuple[Array, Array]:
        """A class with fewer keypoints than others has the rest as not labelled."""
        points = np.zeros((len(self._owners), count, 3))
        for row, values in self._found.points.items():
            points[row].flat[: len(values)] = values
        return boxes.place_points(points, units[self._owners], turns[self._owners])

    def _objects(self, placed: Array, points: Array, schema: Schema) -> Array:
        objects = np.zeros(len(placed), object_type(schema))
        names = [GROUP + name for name in ("bbox", "label", *self._found.flag_names)]
        values = dict(zip(names, [placed, self._table[:, 1], *self._table[:, 6:].T], strict=True))
        values |= {KEYPOINTS: points, HAS_MASK: np.array(list(map(bool, self._found.shapes)))}
        for name in objects.dtype.names or ():
            objects[name] = values[name]
        return objects

    def _rows(self, chosen: list[int], schema: Schema) -> Batch:
        images = [self._found.images[at] for at in chosen]
        rows: Batch = {
            "path": [image.name for image in images],
            "_where": [self._names[at] for at in chosen],
            "_split": [self._split] * len(chosen),
            "_digest": [image.digest for image in images],
            "_file_bytes": self._file_bytes[chosen],
        }
        as_files = self._scan.images_as == "files"
        rows["_bytes"] = self._weights[chosen] if as_files else np.full(len(chosen), AS_PIXELS)
        if self._found.ids is not None:
            ids = [self._found.ids[at] for at in chosen]
            is_number = schema["image_id"].dense
            rows["image_id"] = np.array(ids, np.int64) if is_number else [str(n) for n in ids]
        return rows
