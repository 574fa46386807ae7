"""Which datasets of a TFDS data folder get a figure, and why the others do not."""

import hashlib
import os
from pathlib import Path

from datakiln.config.catalog import NAME, CatalogOptions
from datakiln.core.errors import KilnError, abridge, closest
from datakiln.formats.tfds.data_dir import Prepared, current, find_prepared

_NOT_DATASETS = ("downloads", "manual", "lost+found")


def select(options: CatalogOptions) -> tuple[list[Prepared], dict[str, str]]:
    """The prepared datasets that the options ask for, and the reason for each that is not."""
    folder = options.folder
    if not folder.is_dir():
        raise KilnError(
            f"tfds_catalog.data_dir: {folder} is not a folder. Give the folder in which TFDS "
            "has prepared your datasets."
        )
    found = find_prepared(folder)
    if options.datasets == "all":
        names = {path.name for path in folder.iterdir() if path.is_dir() and path.name[0] != "."}
        unfinished = sorted(names - {each.name for each in found} - set(_NOT_DATASETS))
        return current(found), dict.fromkeys(unfinished, "its folder holds no finished version")
    matches = {name: _matching(name, found) for name in options.datasets}
    chosen = {each.full_name: each for matched in matches.values() for each in matched}
    absent = {name: _why_absent(name, found) for name, matched in matches.items() if not matched}
    return list(chosen.values()), absent


def _parts(name: str) -> dict[str, str]:
    match = NAME.fullmatch(name)
    assert match is not None, "the options hold only well-formed names"
    return {part: value for part, value in match.groupdict().items() if value}


def _matching(name: str, found: list[Prepared]) -> list[Prepared]:
    wanted = _parts(name).items()
    return current(each for each in found if all(getattr(each, k) == v for k, v in wanted))


def _why_absent(name: str, found: list[Prepared]) -> str:
    base = _parts(name)["name"]
    if siblings := [each.full_name for each in found if each.name == base]:
        return f"the folder has only {abridge(siblings, 5)}"
    close = closest(base, {each.name for each in found})
    return "no version is in the folder" + (f"; did you mean {close}?" if close else "")


def description_digest(folder: Path) -> str:
    """Stands for a prepared dataset's content: its descriptions, and its first shards' sizes."""
    digest = hashlib.sha256()
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or not entry.is_file():
                continue
            if entry.name.endswith(("dataset_info.json", "features.json", ".labels.txt")):
                digest.update(Path(entry).read_bytes())
            elif "-00000-of-" in entry.name:
                digest.update(f"{entry.name} {entry.stat().st_size}".encode(errors="replace"))
    return digest.hexdigest()
