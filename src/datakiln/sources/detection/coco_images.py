"""Finds the file that each `file_name` of a COCO file means."""

import collections
import functools
import posixpath
import re
import unicodedata
import urllib.parse
from collections.abc import Mapping

from datakiln.sources.detection.split_names import split_named

_DEEPEST = 64


class FileNames:
    """Labelling programs write the folders of their own server, which the export does not have."""

    def __init__(self, files: Mapping[str, tuple[str, str]]) -> None:
        """`files` has the path and digest of each file, by its name."""
        self._files = files
        self._is_flat = len({posixpath.dirname(name) for name in files}) == 1

    @functools.cached_property
    def _by_end(self) -> dict[tuple[str, ...], list[str]]:
        """A file is under each end of its name. The whole name starts with an empty part."""
        found = collections.defaultdict(list)
        for name in self._files:
            parts = ("", *_parts(name))
            for start in range(len(parts)):
                found[parts[start:]].append(name)
        return dict(found)

    def find(self, given: str) -> list[str]:
        """The files that agree with the longest end of the name."""
        if given in self._files:
            return [given]
        decoded = urllib.parse.unquote(given).replace("?d=", "/").partition("?")[0]
        return self._find(_parts(given)) or self._find(_parts(decoded))

    def _find(self, parts: list[str]) -> list[str]:
        """A file whose whole name ends these parts, or else one whose name they end."""
        ends = [(("", *parts[start:]), start) for start in range(len(parts))]
        ends += [(tuple(parts), 0)] + [((parts[-1],), len(parts) - 1)] * self._is_flat
        for end, dropped in ends:
            # Splits often number their images alike, so val/1.jpg is never train/1.jpg.
            splits = _splits_among(parts[:dropped])
            if found := [
                name
                for name in self._by_end.get(end, ())
                if not splits or splits & _splits_among(_parts(self._files[name][0])[-4:])
            ]:
                return found
        return []


def _parts(name: str) -> list[str]:
    plain = posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    return plain.lstrip("/").split("/")[-_DEEPEST:]


def _splits_among(folders: list[str]) -> set[str]:
    words = (word for folder in folders for word in re.findall("[A-Za-z]+", folder))
    return set(filter(None, map(split_named, words)))
