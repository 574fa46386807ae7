"""Removes built splits, and leaves the user's own files where they are."""

import itertools
from collections.abc import Collection
from pathlib import Path

from datakiln.core.manifest import MANIFEST, META, Manifest
from datakiln.core.system.store import find_split_folders, remove_empty, write_file
from datakiln.formats import get_format
from datakiln.pipeline.job import Job
from datakiln.reader import integrity


def built_splits(dataset: Path, other_than: Collection[Path] = ()) -> list[Path]:
    """The split folders that lie where a build put them. A user's copy of one does not."""
    return [
        folder
        for folder in find_split_folders(dataset)
        if folder not in other_than
        and (manifest := integrity.read_or_none(folder))
        and manifest.split_id.dataset == dataset.name
        and integrity.format_root(folder, manifest) == dataset / manifest.format
    ]


def prune_dataset(job: Job, folders: list[str], files: list[str]) -> None:
    """Remove the outputs that the dataset's config no longer declares."""
    dataset = job.folders.output / job.dataset.name
    for folder in map(Path, folders):
        if integrity.read_or_none(folder):
            remove_split(folder, dataset)
            job.note(f"removed {folder}, which the config no longer declares")
    for file in map(Path, files):
        remove_file(file, dataset)


def remove_file(file: Path, up_to: Path) -> None:
    file.unlink(missing_ok=True)
    if file.is_relative_to(up_to):
        remove_empty(file.parent, up_to)


def remove_split(folder: Path, dataset: Path) -> None:
    """The manifest goes last, so that a removal that is cut short is taken up again."""
    manifest = Manifest.read(folder)
    root = dataset / manifest.format
    for name in integrity.own_files(manifest) - {MANIFEST}:
        (folder / name).unlink(missing_ok=True)
    for inner in {(folder / name).parent for name in manifest.files}:
        remove_empty(inner, folder)
    others = [
        other
        for other in find_split_folders(root)
        if other != folder
        and (found := integrity.read_or_none(other))
        and found.split_id.config == manifest.split_id.config
    ]
    for path, content in integrity.outdated_index(root, others).items():
        write_file(path, content)
    if not others:
        for name in get_format(manifest.format).index([manifest]):
            (root / name).unlink(missing_ok=True)
    remove_file(folder / MANIFEST, dataset)
    if (folder / META).exists():
        _set_aside(folder / META)


def _set_aside(meta: Path) -> None:
    """It holds a user's files. Under its own name, it would pass for that of a damaged split."""
    names = (meta.with_name(f"{META}.kept-{number}") for number in itertools.count(1))
    meta.rename(next(name for name in names if not name.exists()))
