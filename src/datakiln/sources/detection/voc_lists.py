"""Which images of a VOC set make each split: those in a list, or those in a folder."""

import glob
import os
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from datakiln.sources.detection.annotations import read_text
from datakiln.sources.detection.split_names import SPELLINGS, split_named

_SETS = "[Ii]mage[Ss]ets"
_ORDER = ("train", "val", "test")


class Choice(NamedTuple):
    """With neither, a split is all that its `path` holds."""

    list_name: str | None = None
    folder: str | None = None
    """The split after which the folders of its files are named."""


def lists_in(root: str) -> dict[str, str]:
    """The paths of the set's lists, by their names. They lie in the first folder that has any."""
    # Outside ImageSets a text file may be anything, so only a split's name makes it a list.
    for pattern in (f"{_SETS}/[Mm]ain", _SETS, f"{_SETS}/*", ".", "*"):
        names = ["*"] if pattern.startswith(_SETS) else [*SPELLINGS, "trainval"]
        files = [f for n in names for f in sorted(glob.glob(f"{pattern}/{n}.txt", root_dir=root))]
        if files:
            first = [file for file in files if os.path.dirname(file) == os.path.dirname(files[0])]
            return {os.path.basename(file)[:-4]: os.path.join(root, file) for file in first}
    return {}


def usual_splits(root: str) -> dict[str, Choice]:
    lists = lists_in(root)
    found = {split_named(name): Choice(name) for name in sorted(lists, key=len, reverse=True)}
    if "trainval" in lists and not found.keys() & {"train", "val"}:
        found["train"] = Choice("trainval")
    if not found.keys() & set(_ORDER):
        found = {split: Choice(folder=split) for split in _folders_in(root)}
    return {split: found[split] for split in _ORDER if split in found} or {"train": Choice()}


def _folders_in(root: str) -> Iterator[str | None]:
    """The splits after which folders of XML files or of images are named."""
    for word in SPELLINGS:
        patterns = [f"{word}/*.xml", f"{word}/*/*.xml", f"*/{word}/*.xml", f"*[Ii]mages/{word}/*"]
        if any(next(glob.iglob(pattern, root_dir=root), None) for pattern in patterns):
            yield split_named(word)


def ids_in(file: str) -> list[str]:
    """The ids in a list, each once."""
    ids = (unicodedata.normalize("NFC", line.strip()) for line in read_text(file).splitlines())
    return list(dict.fromkeys(filter(None, ids)))


def split_of(name: str) -> str | None:
    """The split after which one of a file's two outer folders is named."""
    return next(filter(None, map(split_named, name.split("/")[:-1][:2])), None)
