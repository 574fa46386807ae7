"""Reads Pascal VOC's XML files."""

import collections
import contextlib
import math
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from xml.etree import ElementTree

from datakiln.core.errors import abridge
from datakiln.sources.base import Scan
from datakiln.sources.detection import outlines
from datakiln.sources.detection.annotations import (
    AnnotatedImage,
    Annotations,
    class_name,
    read_hashed,
)
from datakiln.sources.detection.classes import Classes
from datakiln.sources.detection.voc_files import VocFolder

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATED = ("cx", "cy", "w", "h", "angle")
_FLAGS = {"is_difficult": "difficult", "is_truncated": "truncated"}
_ENCODING = re.compile(rb"<\?xml[^>]*encoding *= *[\"']([\w-]+)")
_TRUTHS = {"": 0, "0": 0, "1": 1, "false": 0, "true": 1, "unspecified": 0}


class VocReader:
    def __init__(
        self,
        scan: Scan,
        digests: Mapping[str, str],
        class_names: list[str],
        in_pixels: bool,
        masks: bool,
    ) -> None:
        self._in_pixels, self._masks = in_pixels, masks
        self._scan, self._digests, self._classes = scan, digests, Classes(class_names)

    def read(self, folder: VocFolder, ids: Iterable[str]) -> Annotations:
        found = Annotations(tuple(_FLAGS), self._in_pixels)
        for key in ids:
            xml, images = folder.xml_files.get(key), folder.images.get(key)
            if not xml or not images:
                lacking = "image" if xml else "XML file" if images else "image or XML file"
                found.orphans[xml or key[:200]] = f"there is no {lacking} of this name"
                continue
            at, name, size = len(found.images), images[0], None
            try:
                root = self._parse(folder, xml)
                name, size = _choose(images, root), _size(root)
                for element in root.iterfind("object"):
                    row, shape = self._object(element)
                    found.add((at, *row), shape if self._masks else b"")
            except ValueError as error:
                found.bad[at] = f"{xml}: {error}"
            digest = self._digests[folder.input_name(name)]
            found.images.append(AnnotatedImage(name, folder.paths[name], digest, size))
        return found

    def _parse(self, folder: VocFolder, name: str) -> ElementTree.Element:
        digest = self._digests[folder.input_name(name)]
        data = read_hashed(folder.paths[name], digest)
        try:
            root = _root(data)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise ValueError(f"it is not XML in UTF-8 ({error})") from None
        if root.tag != "annotation":
            raise ValueError(f"it starts with <{root.tag[:60]}>, not with <annotation>")
        if sum(1 for _ in root.iter("object")) > len(root.findall("object")):
            raise ValueError("an <object> does not lie directly in <annotation>")
        return root

    def _object(self, element: ElementTree.Element) -> tuple[list[float], bytes]:
        name = class_name(_text(element, "name"))
        if (number := self._classes.number(name)) is None:
            raise ValueError(f"the class {name[:60]!r} is not in `class_names`")
        corners, shape = self._extent(element)
        flags = [_TRUTHS.get(_text(element, tag).lower(), -1) for tag in _FLAGS.values()]
        if -1 in flags:
            raise ValueError("<difficult> or <truncated> is neither 0 nor 1")
        return [number, *corners, *flags], shape

    def _extent(self, element: ElementTree.Element) -> tuple[outlines.Corners, bytes]:
        """An object's box and its shape. A rotated box is a shape, with a box around it."""
        shape = outlines.of_polygons([_polygon(each) for each in element.iterfind("polygon")])
        if (rotated := element.find("robndbox")) is not None:  # roLabelImg's, in radians
            x, y, width, height, angle = (_number(rotated, tag) for tag in _ROTATED)
            box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            return self._rotated(box, math.degrees(angle))
        boxes = element.findall("bndbox")
        if shape and not boxes:
            return outlines.box_around(shape), shape
        if len(boxes) != 1:
            raise ValueError(f"an <object> has {len(boxes)} of <bndbox>, not one")
        left, top, right, bottom = (_number(boxes[0], tag) for tag in _CORNERS)
        for each in element.iterfind("attributes/attribute[name='rotation']"):  # CVAT's
            if degrees := _number(each, "value") % 360:
                return self._rotated((left, top, right, bottom), degrees)
        for tag in ("angle", "rotation", "bndbox/angle", "bndbox/rotation"):
            if _text(element, tag) and _number(element, tag) and not shape:
                raise ValueError(f"a box is rotated by <{tag}>, in no known unit: give a <polygon>")
        return (left, top, right, bottom), shape

    def _rotated(self, box: outlines.Corners, degrees: float) -> tuple[outlines.Corners, bytes]:
        if not self._in_pixels:
            raise ValueError("a box is rotated, which needs it in pixels")
        shape = outlines.of_rotated(box, degrees)
        return outlines.box_around(shape), shape

    def settle_classes(self, splits: list[Annotations]) -> list[str]:
        names = self._classes.names
        places: list[Mapping[str, int]] = [
            collections.Counter(names[int(number)] for number in split.table()[:, 1])
            for split in splits
        ]
        return self._classes.settle(self._scan, splits, places, sort=True)


def _root(data: bytes) -> ElementTree.Element:
    """Expat refuses entities that grow without bound."""
    try:
        return ElementTree.fromstring(data)
    except ValueError:  # it has none of the encodings of East Asia
        if not (stated := _ENCODING.match(data)):
            raise
        return ElementTree.fromstring(data.decode(stated[1].decode()))
    except ElementTree.ParseError:
        # LabelImg on Windows writes <path> in the local code page. Only classes have to be read.
        with contextlib.suppress(ElementTree.ParseError):
            root = ElementTree.fromstring(data.decode("latin-1"))
            if all(_text(each, "name").isascii() for each in root.iter("object")):
                return root
        raise


def _polygon(element: ElementTree.Element) -> list[float]:
    """Roboflow writes <x1>, <y1>, <x2> and so on, and LabelMe a <pt> with <x> and <y> for each."""
    across, down = (
        [_number(each, ".") for each in element.iter() if each.tag.rstrip("0123456789") == axis]
        for axis in "xy"
    )
    if len(across) != len(down):
        raise ValueError("a <polygon> has not as many x as y")
    return [value for point in zip(across, down, strict=True) for value in point]


def _choose(images: list[str], root: ElementTree.Element) -> str:
    """<filename> is often out of date, so it only decides between images of one id."""
    named = [name for name in images if posixpath.basename(name) == _text(root, "filename")]
    if len(named or images) > 1:
        raise ValueError(f"it may belong to {abridge(images)}: remove all but one")
    return (named or images)[0]


def _size(root: ElementTree.Element) -> tuple[float, float] | None:
    if not (_text(root, "size/width") and _text(root, "size/height")):
        return None
    return _number(root, "size/width"), _number(root, "size/height")


def _text(element: ElementTree.Element, tag: str) -> str:
    return unicodedata.normalize("NFC", element.findtext(tag, "").strip())


def _number(element: ElementTree.Element, tag: str) -> float:
    try:
        return float(_text(element, tag))
    except ValueError:
        raise ValueError(f"<{tag}> holds {_text(element, tag)[:30]!r}, not a number") from None
