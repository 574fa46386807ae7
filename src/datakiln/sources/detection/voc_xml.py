"""Reads Pascal VOC's XML files."""

import collections
import posixpath
import unicodedata
from collections.abc import Iterable, Mapping
from xml.etree import ElementTree

import numpy as np

from datakiln.core.errors import some
from datakiln.sources.base import Scan
from datakiln.sources.detection.annotations import (
    AnnotatedImage,
    Annotations,
    class_name,
    read_hashed,
)
from datakiln.sources.detection.voc_files import VocFolder

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"is_difficult": "difficult", "is_truncated": "truncated"}
_TRUTHS = {"": 0, "0": 0, "1": 1, "false": 0, "true": 1, "unspecified": 0}


class VocReader:
    """Numbers classes as they come, and sorts them once all splits are read."""

    def __init__(self, scan: Scan, digests: Mapping[str, str], class_names: list[str]) -> None:
        self._scan, self._digests, self._is_closed = scan, digests, bool(class_names)
        self._classes = {name: number for number, name in enumerate(class_names)}

    def read(self, folder: VocFolder, ids: Iterable[str]) -> Annotations:
        found = Annotations(tuple(_FLAGS))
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
                    found.objects.extend((at, *self._object(element)))
            except ValueError as error:
                found.bad[at] = f"{xml}: {error}"
            digest = self._digests[folder.input_name(name)]
            found.images.append(AnnotatedImage(name, folder.paths[name], digest, size))
        return found

    def _parse(self, folder: VocFolder, name: str) -> ElementTree.Element:
        digest = self._digests[folder.input_name(name)]
        data = read_hashed(folder.paths[name], digest)
        try:
            root = ElementTree.fromstring(data)  # Expat refuses entities that grow without bound
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise ValueError(f"it is not XML in UTF-8 ({error})") from None
        if root.tag != "annotation":
            raise ValueError(f"it starts with <{root.tag[:60]}>, not with <annotation>")
        if sum(1 for _ in root.iter("object")) > len(root.findall("object")):
            raise ValueError("an <object> does not lie directly in <annotation>")
        return root

    def _object(self, element: ElementTree.Element) -> list[float]:
        name = class_name(_text(element, "name"))
        if self._is_closed and name not in self._classes:
            raise ValueError(f"the class {name[:60]!r} is not in `class_names`")
        boxes = element.findall("bndbox")
        if len(boxes) != 1:
            raise ValueError(f"an <object> has {len(boxes)} of <bndbox>, not one")
        corners = [_number(boxes[0], tag) for tag in _CORNERS]
        flags = [_TRUTHS.get(_text(element, tag).lower(), -1) for tag in _FLAGS.values()]
        if -1 in flags:
            raise ValueError("<difficult> or <truncated> is neither 0 nor 1")
        return [self._classes.setdefault(name, len(self._classes)), *corners, *flags]

    def settle_classes(self, splits: list[Annotations]) -> list[str]:
        if self._is_closed:
            return list(self._classes)
        names = sorted(self._classes)
        if all(name.isascii() and name.isdigit() for name in names):
            names.sort(key=len)
        final = {name: number for number, name in enumerate(names)}
        numbers = np.array([final[name] for name in self._classes])
        for split in splits:
            labels = split.table()[:, 1]
            labels[:] = numbers[labels.astype(np.int64)]
        folded = collections.Counter(name.casefold() for name in names)
        if alike := [name for name in names if folded[name.casefold()] > 1]:
            self._scan.warn(f"the classes {some(alike)} differ only in case. Are some the same?")
        return names


def _choose(images: list[str], root: ElementTree.Element) -> str:
    """<filename> is often out of date, so it only decides between images of one id."""
    named = [name for name in images if posixpath.basename(name) == _text(root, "filename")]
    if len(named or images) > 1:
        raise ValueError(f"it may belong to {some(images)}: remove all but one")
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
