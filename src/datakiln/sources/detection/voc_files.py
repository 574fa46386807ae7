"""Pairs the images and XML files of a VOC folder by their names."""

import collections
import functools
import itertools
import os
import posixpath
import unicodedata

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.system.archives import unpack
from datakiln.core.system.walk import walk
from datakiln.sources.detection.split_names import split_named
from datakiln.sources.detection.voc_lists import lists_in, split_of
from datakiln.sources.images.files import named_as_image

_HOLDERS = ("annotations", "jpegimages", "images")
_NOT_READ = ("imagesets", "segmentationclass", "segmentationobject")


def _patterns(key: str) -> tuple[list[str], list[str]]:
    """What it shares with ids that differ in one folder, and with those that only end alike."""
    parts = key.split("/")
    near = ["/".join(parts[:at] + parts[at + 1 :]) for at in range(len(parts) - 1)]
    return [key, *near], [f"/{parts[-1]}"]


class VocFolder:
    """An id is a file's name without its ending, and without `Annotations/` or `JPEGImages/`."""

    def __init__(self, given: str, owner: str, folders: Folders) -> None:
        """`owner` is the first split that reads the folder, and names its inputs."""
        self.root, self._given, self._owner = unpack(given, folders), given, owner
        if os.path.isfile(self.root):
            raise KilnError(f"{given} is a file. `path` takes a folder, or a zip or tar archive.")
        self.paths: dict[str, str] = {}
        self.images: dict[str, list[str]] = {}
        self.xml_files: dict[str, str] = {}
        listing = walk(self.root, folders)
        self.masks = [name for name in listing.top_folders if name.lower() in _NOT_READ[1:]]
        for name, path in (listing.files | dict.fromkeys(listing.problems, "")).items():
            top, _, rest = name.partition("/")
            if rest and top.lower() in _NOT_READ:
                continue
            stem, ending = posixpath.splitext(rest if rest and top.lower() in _HOLDERS else name)
            key = unicodedata.normalize("NFC", stem)
            if ending.lower() == ".xml":
                self._refuse_wrapper(name)
                if self.xml_files.setdefault(key, name) != name:
                    raise KilnError(f"{given} has both {self.xml_files[key]} and {name}. Keep one.")
            elif named_as_image(name):
                self.images.setdefault(key, []).append(name)
            else:
                continue
            self.paths[name] = path
        if not self.xml_files:
            raise KilnError(f"{given} holds no XML files. Check `path`.")
        self._pair_across_folders()

    def _pair_across_folders(self) -> None:
        """Where folders have other names, an XML file has the nearest images of its own name."""
        alone = collections.defaultdict(list)
        for key in self.images:
            if key not in self.xml_files:
                for pattern in itertools.chain(*_patterns(key)):
                    alone[pattern].append(key)
        taken: set[str] = set()
        for key in [key for key in self.xml_files if key not in self.images]:
            xml, folders = self.xml_files[key], set(key.split("/"))
            found = ([other for each in alike for other in alone[each]] for alike in _patterns(key))
            near = {
                other: len(folders & set(other.split("/")))
                for other in next(filter(None, found), [])
                if split_of(self.images[other][0]) in (split_of(xml), None) or not split_of(xml)
            }
            if nearest := [other for other in near if near[other] == max(near.values())]:
                self.images[key] = [name for other in nearest for name in self.images[other]]
                if shared := taken.intersection(nearest):
                    raise KilnError(
                        f"{self._given} has several XML files for {self.images[min(shared)][0]}, "
                        f"such as {xml}. Keep one."
                    )
                taken.update(nearest)
        self.images = {key: names for key, names in self.images.items() if key not in taken}

    def _refuse_wrapper(self, name: str) -> None:
        above, found, _ = name.partition("/Annotations/")
        if found and not split_named(above):
            inner = os.path.join(self._given, above)
            raise KilnError(f"the annotations lie deeper than `path` says. Write `path: {inner}`.")

    def input_name(self, name: str) -> str:
        return f"{self._owner}/{name}"

    def inputs(self) -> dict[str, str]:
        return {self.input_name(name): path for name, path in self.paths.items()}

    def list_file(self, name: str) -> str:
        lists = lists_in(self.root)
        if name not in lists:
            file = os.path.join(self._given, "ImageSets", "Main", f"{name}.txt")
            raise KilnError(f"there is no {file}. Check `splits`.")
        return lists[name]

    def key_of(self, listed: str) -> str:
        """The id that a list's line means, which may be a file's whole name or path."""
        if listed in self.xml_files:
            return listed
        name = listed.replace("\\", "/")
        name = posixpath.splitext(name)[0] if named_as_image(name) or name[-4:] == ".xml" else name
        keys = self._by_stem.get(posixpath.basename(name), [])
        if len(keys) > 1:
            keys = [k for k in keys if f"/{k}".endswith(f"/{name}") or name.endswith(f"/{k}")]
        return keys[0] if len(keys) == 1 else listed

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        keys = collections.defaultdict(list)
        for key in self.xml_files:
            keys[posixpath.basename(key)].append(key)
        return keys
