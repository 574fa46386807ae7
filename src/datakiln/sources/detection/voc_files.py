"""Pairs the images and XML files of a VOC folder by their names."""

import os
import posixpath
import unicodedata

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.system.archives import unpack
from datakiln.core.system.walk import walk
from datakiln.sources.detection.annotations import read_text
from datakiln.sources.images.files import named_as_image

LISTS = "ImageSets/Main"

_HOLDERS = ("annotations", "jpegimages", "images")
_NOT_READ = ("imagesets", "segmentationclass", "segmentationobject")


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

    def _refuse_wrapper(self, name: str) -> None:
        above, found, _ = name.partition("/Annotations/")
        if found:
            inner = os.path.join(self._given, above)
            raise KilnError(f"the annotations lie deeper than `path` says. Write `path: {inner}`.")

    def input_name(self, name: str) -> str:
        return f"{self._owner}/{name}"

    def inputs(self) -> dict[str, str]:
        return {self.input_name(name): path for name, path in self.paths.items()}

    def list_file(self, name: str) -> str:
        file = os.path.join(LISTS, f"{name}.txt")
        if not os.path.isfile(os.path.join(self.root, file)):
            raise KilnError(f"there is no {os.path.join(self._given, file)}. Check `splits`.")
        return os.path.join(self.root, file)

    def listed(self, name: str) -> list[str]:
        """The ids in a split's list, each once."""
        lines = read_text(self.list_file(name)).splitlines()
        ids = (unicodedata.normalize("NFC", line.strip()) for line in lines)
        return list(dict.fromkeys(filter(None, ids)))
