"""What was read from each input file, kept for as long as the file's content is the same."""

import collections
import contextlib
import functools
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core import arrow
from datakiln.core.fingerprint import digest
from datakiln.core.parts import SUFFIX, Part, PartWriter
from datakiln.core.schema import Array, Json
from datakiln.core.system.inputs import InputFiles, changed
from datakiln.core.system.store import read_json, remove_tree, write_file
from datakiln.pipeline.index import ENTRY, index_of

_AHEAD = "memory-ahead-"


class PartCache:
    def __init__(self, folder: Path, files: InputFiles, checks: bool, renews: bool) -> None:
        """It `checks` the parts that it finds, unless jobs have just done so. One that `renews`
        finds none."""
        self._renews = renews
        self._folder, self._files, self._checks = folder, files, checks
        self._used: dict[str, Part] = {}
        self._memories = 0

    def parse(self, name: str, settings: Any, read: Callable[[PartWriter], Any]) -> Part:
        if name not in self._files.digests:
            raise changed(name)
        key = digest([self._files.digests[name], settings])[:32]
        if part := self._find(key):
            for index in self._indexes.get(key, ()):
                self._find(index)
            return part
        with PartWriter(self._folder) as writer:
            facts = read(writer)
            self._files.check(name)  # rows of other content would be kept under its digest for ever
            part = self._used[key] = writer.finish(key, facts)
        if writer.content:
            self.index(part, sorted(writer.content))
        return part

    @functools.cached_property
    def _indexes(self) -> dict[str, list[str]]:
        """By their parts, with which they are checked."""
        found = collections.defaultdict(list)
        for path in self._folder.glob(f"*-*{SUFFIX}"):
            found[path.stem.partition("-")[0]].append(path.stem)
        return found

    def _find(self, key: str) -> Part | None:
        part = Part(self._folder / (key + SUFFIX))
        is_new = key not in self._used and not self._renews
        if is_new and (part.is_intact if self._checks else part.path.exists()):
            self._used[key] = part
        return self._used.get(key)

    def owns(self, part: Path) -> bool:
        return part.stem in self._used

    def index(self, part: Part, keyed: Sequence[str]) -> Part:
        """Has a segment of index entries for each of the part's."""
        key = f"{part.path.stem}-{digest(keyed)[:12]}"
        if found := self._find(key):
            return found
        with PartWriter(self._folder, segment_bytes=0) as writer:
            for segment in part.segments():
                writer.add({"entries": index_of(segment, keyed).view(np.uint64)})
            found = self._used[key] = writer.finish(key)
        return found

    def entries(self, part: Path, keyed: Sequence[str], segment: int) -> Array:
        index = self.index(self._used[part.stem], keyed)
        return arrow.numbers(index.segment(segment).column(0)).view(ENTRY).copy()

    def remember(
        self, keys: Sequence[str], compute: Callable[[list[str]], Sequence[Any]], ahead: bool
    ) -> list[Any]:
        """What is remembered `ahead` of the scan serves any of its calls."""
        self._memories += 1
        path = self._folder / f"memory-{self._memories}"
        known: Json = read_json(path)
        for other in self._folder.glob("memory-[0-9]*" if ahead else f"{_AHEAD}*"):
            known |= read_json(other) if other != path else {}
        new = [key for key in dict.fromkeys(keys) if self._renews or key not in known]
        found = dict(zip(new, compute(new), strict=True)) if new else {}
        known |= found
        if ahead:
            self._save(self._folder / f"{_AHEAD}{digest(new)[:20]}", found)
        elif found or any(self._folder.glob(f"{_AHEAD}*")):
            self._save(path, {key: known[key] for key in keys})
        return [known[key] for key in keys]

    def _save(self, path: Path, values: Json) -> None:
        with contextlib.suppress(OSError):  # without it, the next run is only slower
            write_file(path, json.dumps(values, check_circular=False).encode())

    def tidy(self) -> None:
        """After a whole scan: remove what it had no use for, and what other options left."""
        kept = {key + SUFFIX for key in self._used}
        kept |= {f"memory-{number + 1}" for number in range(self._memories)}
        for folder in self._folder.parent.glob("*"):
            if folder != self._folder:
                remove_tree(folder)
        with contextlib.suppress(FileNotFoundError):
            for name in set(os.listdir(self._folder)) - kept:
                (self._folder / name).unlink()
