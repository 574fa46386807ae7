"""Finds the file that each `file_name` of a COCO file means."""

import collections
import posixpath
import re
import unicodedata
import urllib.parse
from collections.abc import Mapping

from datakiln.sources.detection.split_names import split_named


class FileNames:
    """Labelling programs write the folders of their own server, which the export does not have."""

    def __init__(self, files: Mapping[str, tuple[str, str]]) -> None:
        """`files` has the path and digest of each file, by its name."""
        self._files = files
        self._by_base: dict[str, list[str]] = collections.defaultdict(list)
        for name in files:
            self._by_base[_parts(name)[-1]].append(name)
        self._is_flat = len({posixpath.dirname(name) for name in files}) == 1

    def find(self, given: str) -> list[str]:
        """The files that agree with the longest end of the name."""
        if given in self._files:
            return [given]
        decoded = urllib.parse.unquote(given).replace("?d=", "/").partition("?")[0]
        return self._find(_parts(given)) or self._find(_parts(decoded))

    def _find(self, parts: list[str]) -> list[str]:
        found: dict[tuple[int, bool], list[str]] = collections.defaultdict(list)
        for name in self._by_base.get(parts[-1], ()):
            own = _parts(name)
            shared = len(posixpath.commonprefix([parts[::-1], own[::-1]]))
            # Splits often number their images alike, so val/1.jpg is never train/1.jpg.
            splits = _splits_among(parts[:-shared])
            elsewhere = splits and not splits & _splits_among(_parts(self._files[name][0])[-4:])
            if (shared == min(len(parts), len(own)) or self._is_flat) and not elsewhere:
                found[shared, shared == len(own)].append(name)
        return found[max(found)] if found else []


def _parts(name: str) -> list[str]:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/")).split("/")


def _splits_among(folders: list[str]) -> set[str]:
    words = (word for folder in folders for word in re.findall("[A-Za-z]+", folder))
    return set(filter(None, map(split_named, words)))
