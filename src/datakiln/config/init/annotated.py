"""Recognises the layouts of detection sets."""

import collections
import json
import mmap
import os
import posixpath
import re

from datakiln.config.init.contents import Contents, Guess, by_split, one_or_each, split_in
from datakiln.core.errors import KilnError, abridge, plural
from datakiln.sources.detection.coco_images import FileNames
from datakiln.sources.detection.voc_files import VocFolder
from datakiln.sources.detection.voc_lists import usual_splits
from datakiln.sources.detection.yolo_data import DataFile

_MOST_FILES = 40
"""So many files of a kind are looked into."""
_FILE_NAME = re.compile(rb'"file_name"\s*:\s*("(?:[^"\\]|\\.){1,4096}")')
_COCO_KEYS = (b'"categories"', b'"images"', b'"category_id"')
_HINT = "formats: [yolo, coco]"


def yolo(contents: Contents) -> Guess | None:
    found: dict[str, DataFile] = {}
    for endings in ((".yaml", ".yml"), (".data",), ("classes.txt",)):
        for name in contents.ending_in(*endings)[:_MOST_FILES] if not found else ():
            try:
                data = DataFile(contents.path(name), contents.folders)
            except KilnError:
                continue
            if contents.is_file or (contents.images and len(contents.ending_in(".txt")) > 1):
                found[name] = data
    outermost = [name for name in found if name.count("/") == next(iter(found)).count("/")]
    chosen = [name for name in outermost if posixpath.basename(name) == "data.yaml"] or outermost
    if len(chosen) > 1:
        raise KilnError(
            f"each of {abridge(chosen, 5)} describes a YOLO set. Give `init` one of them."
        )
    if not chosen:
        return None
    data, options = found[chosen[0]], {"source": "yolo", "path": contents.path(chosen[0])}
    splits = [*data.splits, *data.others]
    what = f"a YOLO set with {plural(len(data.names), 'class')}"
    return Guess(what, options | ({"splits": splits} if data.others else {}), splits == ["train"])


def coco(contents: Contents) -> Guess | None:
    names = contents.ending_in(".json")[:_MOST_FILES]
    found = {name: images for name in names if (images := _images_of_coco(contents.files[name]))}
    if not found:
        return None
    if contents.is_file:
        contents, found = _with_images_around(contents, *found.values())
    paths, files = {}, {}
    for split, each in by_split(found).items():
        if len(each := [name for name in each if "instances" in name] or each) > 1:
            raise KilnError(
                f"each of {abridge(each, 5)} is a COCO file for {split}. Give `init` one of them."
            )
        files[split] = contents.path(each[0])
        paths[split] = contents.path(_folder_of_images(contents, each[0], found[each[0]]))
    options = {"source": "coco", "path": one_or_each(paths), "annotations": one_or_each(files)}
    return Guess("a COCO set", options, len(files) == 1, [_HINT])


def _images_of_coco(path: str) -> list[str]:
    """The first images that a COCO file of objects names. Such a file may have gigabytes."""
    if not os.path.getsize(path):
        return []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if any(data.find(key) < 0 for key in _COCO_KEYS):
            return []
        names: list[bytes] = []
        at = 0
        while len(names) < _MOST_FILES and (match := _FILE_NAME.search(data, at)):
            names.append(match[1])
            at = match.end()
    try:
        return [json.loads(name) for name in names]
    except ValueError:
        return []


def _with_images_around(file: Contents, images: list[str]) -> tuple[Contents, dict[str, list[str]]]:
    """For a COCO file on its own: its folder, or the one around a folder of annotations."""
    folder, name = os.path.split(file.given)
    if "annot" in os.path.basename(os.path.abspath(folder)).lower():
        name = f"{os.path.basename(os.path.abspath(folder))}/{name}"
        folder = os.path.normpath(os.path.join(folder, ".."))
    return Contents(folder or ".", file.folders), {name: images}


def _folder_of_images(contents: Contents, file: str, images: list[str]) -> str:
    """The one that has most of these. Splits often number their images alike."""
    finder = FileNames({name: (name, "") for name in contents.images})
    counts: collections.Counter[str] = collections.Counter()
    for image in images:
        found = finder.find(image) or finder.find(re.split(r"[/\\]", image)[-1])
        counts.update(
            {
                name.removesuffix(image) if f"/{name}".endswith(f"/{image}") else _folder(name)
                for name in found
            }
        )
    if not counts:
        raise KilnError(
            f"the images that the COCO file {file} names, such as {images[0]}, are not there. "
            "Write `source: coco`, with that file as `annotations` and their folder as `path`."
        )

    def rank(folder: str) -> tuple[int, bool, bool]:
        return counts[folder], split_in(folder) == split_in(file), folder.startswith(_folder(file))

    return max(sorted(counts), key=rank)


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def voc(contents: Contents) -> Guess | None:
    names = contents.ending_in(".xml")
    if not contents.images or not any(_is_voc(contents.files[n]) for n in names[:_MOST_FILES]):
        return None
    tops = {name.partition("Annotations/")[0] for name in names if "/Annotations/" in name}
    roots = sorted(top for top in tops if not split_in(top)) or [""]
    if len(roots) > 1:
        raise KilnError(f"each of {abridge(roots, 5)} is a VOC set. Give `init` one of them.")
    path = contents.path(roots[0])
    splits = usual_splits(VocFolder(path, "train", contents.folders).root)
    options = {"source": "voc", "path": path}
    return Guess("a Pascal VOC set", options, list(splits) == ["train"], [_HINT])


def _is_voc(path: str) -> bool:
    with open(path, "rb") as file:
        return bool(re.search(rb"<annotation[\s>]", file.read(4096).replace(b"\0", b"")))
