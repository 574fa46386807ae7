"""Finds the prepared datasets in a TFDS data_dir, quickly."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from datakiln.core.system.store import subfolders

INFO = "dataset_info.json"
_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")


@dataclasses.dataclass(frozen=True)
class Prepared:
    name: str
    config: str | None
    version: str
    folder: Path

    @property
    def full_name(self) -> str:
        return "/".join(filter(None, (self.name, self.config, self.version)))

    @property
    def order(self) -> tuple[str, str, list[int]]:
        return self.name, self.config or "", [int(part) for part in self.version.split(".")]


def find_prepared(data_dir: Path, name: str | None = None) -> list[Prepared]:
    """Each `name[/config]/version` folder that TFDS has finished, of one name or of all."""
    names = [name] if name else [each for each in subfolders(data_dir) if each != "downloads"]
    found = (prepared for each in names for prepared in _versions(data_dir, each))
    return sorted(found, key=lambda prepared: prepared.order)


def current(found: Iterable[Prepared]) -> list[Prepared]:
    """The highest version of each name and config."""
    ordered = sorted(found, key=lambda prepared: prepared.order)
    return list({(prepared.name, prepared.config): prepared for prepared in ordered}.values())


def _versions(data_dir: Path, name: str) -> Iterator[Prepared]:
    for child in subfolders(data_dir / name):
        folder = data_dir / name / child
        # A config may itself be named like a version, as cnn_dailymail's once were.
        if _is_prepared(folder):
            yield Prepared(name, None, child, folder)
            continue
        for version in subfolders(folder):
            if _is_prepared(folder / version):
                yield Prepared(name, child, version, folder / version)


def _is_prepared(folder: Path) -> bool:
    return bool(_VERSION.fullmatch(folder.name)) and os.path.isfile(folder / INFO)
