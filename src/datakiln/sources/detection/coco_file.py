"""Reads a COCO file."""

import collections
import contextlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from datakiln.core.errors import KilnError, abridge
from datakiln.core.system.charsets import UNDECODED
from datakiln.sources.base import Scan
from datakiln.sources.detection import outlines
from datakiln.sources.detection.annotations import (
    AnnotatedImage,
    Annotations,
    class_name,
    read_hashed,
)
from datakiln.sources.detection.classes import Classes
from datakiln.sources.detection.coco_images import FileNames

_MOST_BYTES = 8 * 10**9
_CROWD = {None: 0, 0: 0, 1: 1, "0": 0, "1": 1}
_MOST_KEYPOINTS = 10_000
_MALFORMED = (KeyError, TypeError, ValueError, OverflowError)
_TWO_CORNERS = "has two corners as its bbox, by its area or bbox_mode: give width and height"


class _Fault(Exception):
    """What is wrong with an annotation. The message follows its place."""


class CocoReader:
    """Reads the files of all splits, whose categories it merges by name."""

    def __init__(self, scan: Scan, class_names: list[str], in_pixels: bool, masks: bool) -> None:
        self._in_pixels, self._masks = in_pixels, masks
        self._scan, self._classes = scan, Classes(class_names)
        self._places: list[Mapping[str, int]] = []

    def settle_classes(self, splits: list[Annotations]) -> list[str]:
        return self._classes.settle(self._scan, splits, self._places, sort=False)

    def read(self, path: str, digest: str, files: Mapping[str, tuple[str, str]]) -> Annotations:
        """`files` has the path and digest of each file in the folder of images."""
        content, shown = _parse(path, digest), os.path.basename(path)
        categories = self._categories(_entries(content, "categories", "name", path), shown)
        images = _entries(content, "images", "file_name", path)
        found = Annotations(("is_crowd",), self._in_pixels, ids=[image["id"] for image in images])
        found.point_names = _point_names(content["categories"])
        found.is_unlabelled = "annotations" not in content
        _add_images(found, images, files)
        annotations = content.get("annotations", [])
        if not isinstance(annotations, list):
            raise KilnError(f"{path}: `annotations` is not a list. Is this a COCO file?")
        positions = {image["id"]: at for at, image in enumerate(images)}
        numbers = {
            key: n for key in categories if (n := self._classes.number(categories[key])) is not None
        }
        for index, each in enumerate(annotations):
            try:
                at, label = positions[each["image_id"]], numbers[each["category_id"]]
                corners, shape = self._extent(each)
                row = (at, label, *corners, _CROWD[each.get("iscrowd")])
                found.add(row, shape if self._masks else b"", _points(each))
            except _Fault as fault:
                found.bad.setdefault(at, f"annotations[{index}] of {shown} {fault}")
            except _MALFORMED:
                place = f"annotations[{index}] of {shown}"
                self._explain(found, place, each, positions, categories)
        return found

    def _extent(self, annotation: dict[str, Any]) -> tuple[outlines.Corners, bytes]:
        """An object's box and its shape. A rotated box is a shape, with a box around it."""
        shape = annotation.get("segmentation", b"")
        if isinstance(shape, Exception):
            if self._masks:
                raise _Fault("has a segmentation that is no list of polygons, nor a sound RLE")
            shape = b""
        if shape and not annotation.get("bbox"):
            return outlines.box_around(shape), shape
        x, y, width, height = map(float, annotation["bbox"])
        if annotation.get("bbox_mode", 1) != 1:  # Detectron2's, in which 1 is COCO's layout
            raise _Fault(_TWO_CORNERS)
        corners = x, y, x + width, y + height
        attributes = annotation.get("attributes")
        if isinstance(attributes, dict) and (degrees := _degrees(attributes.get("rotation"))):
            if not self._in_pixels:
                raise _Fault("is rotated, which needs its box in pixels")
            shape = shape or outlines.of_rotated(corners, degrees)
            return outlines.box_around(shape), shape
        if not shape:
            _check_plain_box(annotation, x, y, width, height)
        return corners, shape

    def _categories(self, entries: list[Any], file: str) -> dict[Any, str]:
        ordered = sorted(entries, key=lambda entry: (isinstance(entry["id"], str), entry["id"]))
        names: dict[Any, str] = {}
        for entry in ordered:
            try:
                name = class_name(entry["name"])
            except ValueError as error:
                raise KilnError(f"{file}: {error}. Correct the category.") from None
            if names.setdefault(entry["id"], name) != name:
                raise KilnError(f"{file} gives two categories the id {entry['id']!r}. Change one.")
        if twice := [name for name, n in collections.Counter(names.values()).items() if n > 1]:
            self._scan.warn(f"categories of {file} with one name are one class: {abridge(twice)}")
        self._places.append(dict.fromkeys(names.values(), 1))
        return names

    def _explain(
        self,
        found: Annotations,
        place: str,
        annotation: Any,
        positions: Mapping[Any, int],
        categories: Mapping[Any, str],
    ) -> None:
        given = annotation if isinstance(annotation, dict) else {}
        image, category = given.get("image_id"), given.get("category_id")
        if not _is_id(image) or image not in positions:
            found.orphans[place] = f"no image has its image_id, {_shown(image)}"
            return
        if "bbox" not in given:
            reason = "has no bbox. Only files of instances can be read"
        elif not _is_id(category) or category not in categories:
            reason = f"has the category_id {_shown(category)}, which is not among the categories"
        elif self._classes.number(categories[category]) is None:
            reason = f"has the class {_shown(categories[category])}, which is not in `class_names`"
        elif given.get("iscrowd") not in list(_CROWD):
            reason = f"has iscrowd {_shown(given['iscrowd'])}, not 0 or 1"
        else:
            reason = f"has the bbox {_shown(given['bbox'])}, not [x, y, width, height]"
        found.bad.setdefault(positions[image], f"{place} {reason}")


def _parse(path: str, digest: str) -> dict[str, Any]:
    try:
        content = json.loads(read_hashed(path, digest, _MOST_BYTES), object_hook=_with_packed_shape)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise KilnError(f"{path}, {place}: not JSON ({error.msg}). Export it again.") from None
    except UnicodeError:
        raise KilnError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise KilnError(f"{path} is nested too deeply. Is this a COCO file?") from None
    except ValueError as error:
        raise KilnError(f"{path}: {error}.") from None
    if not isinstance(content, dict):
        raise KilnError(f"{path} has no `images`. Give a file of annotations, not of results.")
    return content


def _with_packed_shape(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a real file, and as Python's numbers would take gigabytes."""
    if "segmentation" in entry:
        try:
            entry["segmentation"] = outlines.of_coco(entry["segmentation"])
        except _MALFORMED as error:
            entry["segmentation"] = error.with_traceback(None)
    return entry


def _degrees(rotation: Any) -> float:
    """CVAT's angle. An attribute of that name that is no number is the user's own."""
    try:
        return float(rotation) % 360 if math.isfinite(float(rotation)) else 0
    except _MALFORMED:
        return 0


def _check_plain_box(
    annotation: Mapping[str, Any], x: float, y: float, width: float, height: float
) -> None:
    """Refuse a box of which other keys show that it is not what COCO's boxes are."""
    for key in ("rotation", "angle"):
        if _degrees(annotation.get(key)):
            raise _Fault(
                f"is rotated by its `{key}`, in no known unit: give its corners as `segmentation`"
            )
    area, between = annotation.get("area"), max(width - x, 0) * max(height - y, 0)
    by_area = isinstance(area, int | float) and 0 < between < width * height - 1
    if by_area and math.isclose(area or 0, between):
        raise _Fault(_TWO_CORNERS)


def _points(annotation: Mapping[str, Any]) -> list[float]:
    if not (given := annotation.get("keypoints")):
        return []
    with contextlib.suppress(*_MALFORMED):
        points = np.array(given, np.float64)
        is_whole = points.size % 3 == 0 and points.shape[1:] in ((), (3,))
        if is_whole and points.size < 3 * _MOST_KEYPOINTS and np.isfinite(points).all():
            visibility = points.ravel()[2::3]
            if ((visibility >= 0) & (visibility <= 3)).all():
                return list(points.ravel().tolist())
    raise _Fault(f"has the keypoints {_shown(given)}, not x, y and a visibility for each")


def _point_names(categories: list[Any]) -> tuple[str, ...]:
    """The names of the keypoints, if all classes that have any agree."""
    lists = [each["keypoints"] for each in categories if isinstance(each.get("keypoints"), list)]
    names = {tuple(map(str, each)) for each in lists if each}
    return names.pop() if len(names) == 1 and not UNDECODED.search("".join(*names)) else ()


def _entries(content: Mapping[str, Any], key: str, text: str, path: str) -> list[Any]:
    """The images or the categories, each of which has an id and a text."""
    entries = content.get(key)
    if not isinstance(entries, list):
        raise KilnError(f"{path} has no list of `{key}`. Give a COCO file of instances.")
    for index, entry in enumerate(entries):
        if isinstance(entry, dict) and type(entry.get(text)) is int:
            entry[text] = str(entry[text])
        is_whole = isinstance(entry, dict) and _is_id(entry.get("id"))
        if is_whole and isinstance(entry["id"], float) and entry["id"].is_integer():
            entry["id"] = int(entry["id"])
        if not is_whole or not isinstance(entry.get(text), str) or UNDECODED.search(entry[text]):
            raise KilnError(f"{path}: {key}[{index}] needs an `id` and a `{text}`. Add them.")
    return entries


def _add_images(
    found: Annotations, images: list[Any], files: Mapping[str, tuple[str, str]]
) -> None:
    finder = FileNames(files)
    matches = [finder.find(image["file_name"]) for image in images]
    uses = collections.Counter(image["id"] for image in images)
    spellings = collections.defaultdict(set)
    for image, match in zip(images, matches, strict=True):
        spellings[tuple(match)].add(image["file_name"])
    for at, (image, match) in enumerate(zip(images, matches, strict=True)):
        name = match[0] if len(match) == 1 else image["file_name"]
        size = None
        try:
            size = (float(image.get("width") or 0), float(image.get("height") or 0))
        except (TypeError, ValueError, OverflowError):
            found.bad[at] = "its width or height is not a number"
        if not match:
            found.bad[at] = "the annotations name it, but `path` holds no such image"
        elif len(match) > 1:
            found.bad[at] = f"it may be {abridge(match, 3)}: give file_name from `path` on"
        elif len(others := spellings[tuple(match)]) > 1 and name != image["file_name"]:
            found.bad[at] = f"it may be {abridge(sorted(others), 3)}: give file_name from `path` on"
        if uses[image["id"]] > 1:
            found.bad[at] = f"another image has its id, {_shown(image['id'])}: change one"
        found.images.append(AnnotatedImage(name, *files.get(name, ("", "")), size))


def _is_id(value: Any) -> bool:
    return isinstance(value, int | float | str)


def _shown(value: Any) -> str:
    return json.dumps(value, default=str)[:60]
