"""Datasets that read what other datasets of the config build."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from datakiln.config import Config
from datakiln.core.errors import KilnError
from datakiln.core.user_code.options import CallsUser, texts_in
from datakiln.pipeline.reads_file import READS, ReadsFile


class Links:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._output = os.path.abspath(config.folders.output)
        self._named, self._recorded = functools.cache(self._name), functools.cache(self._record)

    def of(self, name: str) -> dict[str, list[str]]:
        """The paths that it reads in each other dataset's folder. Raises KilnError for a circle."""
        if circle := self._chain(name, name, recorded=False):
            raise KilnError(f"it is made from itself: {' from '.join(circle)}. Check `inputs`.")
        links = dict(self._named(name))
        for other, paths in self._recorded(name).items():
            if not self._chain(other, name, recorded=True):  # the code may have changed since
                links[other] = [*links.get(other, ()), *paths]
        return links

    def _name(self, name: str) -> dict[str, list[str]]:
        spec = self._config.datasets[name]
        parts = [c for each in (spec, *spec.variants.values()) for c in each.components.values()]
        functions = [each for each in parts if isinstance(each, CallsUser)]
        arguments = [text for each in functions for text in texts_in(each.args) if "/" in text]
        return self._by_dataset(name, [*spec.input_paths, *map(os.path.expanduser, arguments)])

    def _record(self, name: str) -> dict[str, list[str]]:
        """From its last build, for a function that opens a dataset which it does not name."""
        mark = f"{os.path.basename(self._output)}/"
        files = (self._config.folders.output / name / READS).glob("*.json")
        entries = [each for file in files for each in _entries_with(file, mark)]
        return self._by_dataset(name, [path for path in entries if mark in path])

    def _by_dataset(self, name: str, paths: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in map(os.path.abspath, paths):
            other = path.removeprefix(f"{self._output}/").partition("/")[0]
            if other != name and other in self._config.datasets:
                found.setdefault(other, []).append(_without_pattern(path))
        return found

    def _chain(self, start: str, end: str, recorded: bool) -> list[str]:
        """The datasets through which one is made from another, if it is."""
        chains, seen = [[start]], set()
        for chain in chains:
            last = chain[-1]
            others = [*self._config.datasets[last].other_datasets, *self._named(last)]
            for other in (*others, *(self._recorded(last) if recorded else ())):
                if other == end:
                    return [*chain, end]
                if other not in seen:
                    seen.add(other)
                    chains.append([*chain, other])
        return []


def _entries_with(file: Path, mark: str) -> Iterator[str]:
    """A large record that names no such path is not parsed."""
    if json.dumps(mark)[1:-1].encode() in file.read_bytes():
        for entry in ReadsFile(file).entries().values():
            yield from entry.reads.files


def _without_pattern(path: str) -> str:
    return os.path.dirname(path.partition("*")[0]) if "*" in path else path
