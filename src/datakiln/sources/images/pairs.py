"""Which mask belongs to which image, by their names alone."""

import collections
import posixpath
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from datakiln.sources.images.files import named_as_image

_MASK = (
    "(?:masks?|seg|segs|segm|segmentations?|labels?|labelids|lbl|gt|groundtruth|ground_truth|"
    "gtfine|annotations?|anno|ann|trimaps?|manual1?|1stho|target)"
)
_IMAGE = "(?:images?|imgs?|photos?|jpegimages|leftimg8bit|rgb|raw|sat|input|training|0000)"
_MASK_AFFIX = re.compile(rf"(?:[-_. ]{_MASK})+$|^{_MASK}[-_. ]?(?=\d)|^{_MASK}[-_. ]", re.I)
_IMAGE_AFFIX = re.compile(rf"(?:[-_. ]{_IMAGE})+$|^{_IMAGE}[-_. ]?(?=\d)|^{_IMAGE}[-_. ]", re.I)
_MASK_FOLDER = re.compile(rf"(?:.*[-_. ])?{_MASK}|{_MASK}[-_. ].*|segmentationclass", re.I)
_KIND_FOLDER = re.compile(f"{_MASK}|{_IMAGE}", re.I)


class File(NamedTuple):
    root: str
    """The last name in the path of its folder or archive, as in `train`."""
    name: str
    """Its path from there."""


class Pairs(NamedTuple):
    masks: dict[int, int]
    """The position of each image's mask, by that of the image."""
    rivals: list[tuple[list[int], list[int]]]
    """Images and masks that all go by one name, so that no pair is certain."""


def named_as_mask(name: str) -> bool:
    """For a folder that holds both kinds, as in `a_mask.png` or `case1/masks/a.png`."""
    folders = name.split("/")[:-1]
    return bool(_MASK_AFFIX.search(_stem(name))) or any(map(is_mask_folder, folders))


def is_mask_folder(name: str) -> bool:
    return bool(_MASK_FOLDER.fullmatch(name))


def pair(images: Sequence[File], masks: Sequence[File]) -> Pairs:
    """Pair files of one stem in like folders. Folders do not count if one side has none."""
    ways: list[tuple[Callable[[File], str], Callable[[File], str]]] = [
        (_folder, _folder),
        (_folder_with_root, _folder),
    ]
    if any(len(set(map(_folder, side))) == 1 for side in (images, masks)):
        ways.append((lambda _: "", lambda _: ""))
    best = Pairs({}, [])
    for of_image, of_mask in ways:
        found = _by_stems(
            [(of_image(each), _stem(each.name)) for each in images],
            [(of_mask(each), _stem(each.name)) for each in masks],
        )
        if not best.masks or len(found.masks) > len(best.masks):
            best = found
        if len(best.masks) == min(len(images), len(masks)):
            break
    return best


def _by_stems(images: list[tuple[str, str]], masks: list[tuple[str, str]]) -> Pairs:
    """Exact stems come first, so that `a_seg.png` stays with `a_seg.jpg` and not with `a.jpg`."""
    found = Pairs({}, [])
    left = [dict(enumerate(images)), dict(enumerate(masks))]
    passes: list[tuple[Callable[[str], str], Callable[[str], str]]]
    passes = [(str, str), (str, _bare_mask), (_bare_image, _folded_mask)]
    for spellings in passes:
        groups: dict[tuple[str, str], tuple[list[int], list[int]]]
        groups = collections.defaultdict(lambda: ([], []))
        for side, spell in enumerate(spellings):
            for at, (folder, stem) in left[side].items():
                groups[folder, spell(stem)][side].append(at)
        for group in filter(all, groups.values()):
            if len(group[0]) == len(group[1]) == 1:
                found.masks[group[0][0]] = group[1][0]
            else:
                found.rivals.append(group)
            for side, members in enumerate(group):
                for at in members:
                    del left[side][at]
    return found


def _stem(name: str) -> str:
    """Some tools add an ending to the image's whole name, as in `a.jpg.png`."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    stem = posixpath.splitext(stem)[0] if named_as_image(stem) else stem
    return unicodedata.normalize("NFC", stem)


def _bare_mask(stem: str) -> str:
    return _MASK_AFFIX.sub("", stem)


def _folded_mask(stem: str) -> str:
    return _bare_image(_bare_mask(stem))


def _bare_image(stem: str) -> str:
    return _IMAGE_AFFIX.sub("", stem).casefold()


def _folder(file: File) -> str:
    """Without the levels that only say which kind it holds, as in `case1/masks`."""
    levels = unicodedata.normalize("NFC", file.name).split("/")[:-1]
    return "/".join(each for each in levels if not _KIND_FOLDER.fullmatch(each))


def _folder_with_root(file: File) -> str:
    return _folder(File("", f"{file.root}/{file.name}"))
