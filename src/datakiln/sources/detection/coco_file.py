"""Reads a COCO file."""

import collections
import json
import os
import posixpath
import unicodedata
from collections.abc import Mapping
from typing import Any

from datakiln.core.errors import KilnError, some
from datakiln.core.system.decoding import UNDECODED
from datakiln.sources.base import Scan
from datakiln.sources.detection.annotations import (
    AnnotatedImage,
    Annotations,
    class_name,
    read_hashed,
)

_MOST_BYTES = 8 * 10**9
_CROWD = {None: 0, 0: 0, 1: 1, "0": 0, "1": 1}


class CocoReader:
    """Reads the files of all splits, whose categories it merges by name."""

    def __init__(self, scan: Scan, class_names: list[str]) -> None:
        self._scan, self._is_closed = scan, bool(class_names)
        self.classes = {name: number for number, name in enumerate(class_names)}

    def read(self, path: str, digest: str, files: Mapping[str, tuple[str, str]]) -> Annotations:
        """`files` has the path and digest of each file in the folder of images."""
        content, shown = _parse(path, digest), os.path.basename(path)
        categories = self._categories(_entries(content, "categories", "name", path), shown)
        images = _entries(content, "images", "file_name", path)
        found = Annotations(("is_crowd",), ids=[image["id"] for image in images])
        _add_images(found, images, files)
        annotations = content.get("annotations", [])
        if not isinstance(annotations, list):
            raise KilnError(f"{path}: `annotations` is not a list. Is this a COCO file?")
        positions = {image["id"]: at for at, image in enumerate(images)}
        numbers = {key: self.classes[n] for key, n in categories.items() if n in self.classes}
        add = found.objects.extend
        for index, each in enumerate(annotations):
            try:
                x, y, width, height = map(float, each["bbox"])
                at, label = positions[each["image_id"]], numbers[each["category_id"]]
                add((at, label, x, y, x + width, y + height, _CROWD[each.get("iscrowd")]))
            except (KeyError, TypeError, ValueError, OverflowError):
                self._explain(
                    found, f"annotations[{index}] of {shown}", each, positions, categories
                )
        return found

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
            self._scan.warn(f"categories of {file} with one name are one class: {some(twice)}")
        new = [name for name in dict.fromkeys(names.values()) if name not in self.classes]
        if new and not self._is_closed:
            if self.classes:
                self._scan.warn(f"{file} adds classes that the file before it lacks: {some(new)}")
            self.classes |= {name: len(self.classes) + at for at, name in enumerate(new)}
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
        elif categories[category] not in self.classes:
            reason = f"has the class {_shown(categories[category])}, which is not in `class_names`"
        elif given.get("iscrowd") not in list(_CROWD):
            reason = f"has iscrowd {_shown(given['iscrowd'])}, not 0 or 1"
        else:
            reason = f"has the bbox {_shown(given['bbox'])}, not [x, y, width, height]"
        found.bad.setdefault(positions[image], f"{place} {reason}")


def _parse(path: str, digest: str) -> dict[str, Any]:
    try:
        content = json.loads(read_hashed(path, digest, _MOST_BYTES), object_hook=_without_outline)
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


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a real file, and would take gigabytes."""
    entry.pop("segmentation", None)
    return entry


def _entries(content: Mapping[str, Any], key: str, text: str, path: str) -> list[Any]:
    """The images or the categories, each of which has an id and a text."""
    entries = content.get(key)
    if not isinstance(entries, list):
        raise KilnError(f"{path} has no list of `{key}`. Give a COCO file of instances.")
    for index, entry in enumerate(entries):
        if isinstance(entry, dict) and type(entry.get(text)) is int:
            entry[text] = str(entry[text])
        is_whole = isinstance(entry, dict) and _is_id(entry.get("id"))
        if not is_whole or not isinstance(entry.get(text), str) or UNDECODED.search(entry[text]):
            raise KilnError(f"{path}: {key}[{index}] needs an `id` and a `{text}`. Add them.")
    return entries


def _add_images(
    found: Annotations, images: list[Any], files: Mapping[str, tuple[str, str]]
) -> None:
    spelt = {unicodedata.normalize("NFC", name): name for name in files if not name.isascii()}
    uses = collections.Counter(image["id"] for image in images)
    for at, image in enumerate(images):
        name = image["file_name"]
        if name not in files:
            name = posixpath.normpath(name.replace("\\", "/"))
            name = spelt.get(unicodedata.normalize("NFC", name), name)
        size = None
        try:
            size = (float(image.get("width") or 0), float(image.get("height") or 0))
        except (TypeError, ValueError, OverflowError):
            found.bad[at] = "its width or height is not a number"
        if name not in files:
            found.bad[at] = "the annotations name it, but `path` holds no such image"
            if posixpath.basename(name) in files:
                found.bad[at] += ". `path` is the folder at which each file_name starts"
        if uses[image["id"]] > 1:
            found.bad[at] = f"another image has its id, {_shown(image['id'])}: change one"
        found.images.append(AnnotatedImage(name, *files.get(name, ("", "")), size))


def _is_id(value: Any) -> bool:
    return isinstance(value, int | float | str)


def _shown(value: Any) -> str:
    return json.dumps(value)[:60]
