"""Jobs that look after what is already built."""

import contextlib
from collections import defaultdict
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import META, Manifest
from datakiln.core.system.store import find_split_folders, remove_empty, remove_tree, write_file
from datakiln.formats import get_format
from datakiln.pipeline.job import Job
from datakiln.reading import integrity


def verify(folder: Path) -> str:
    """Hash every split at or below a folder. Says that all is well, or raises with all damage."""
    splits, problems = find_split_folders(folder), []
    indexed: dict[tuple[Path, str | None], list[Path]] = defaultdict(list)
    for split in splits:
        try:
            manifest = Manifest.read(split)
        except KilnError as error:
            problems.append(str(error))
            continue
        damage = integrity.find_damage(split, manifest)
        problems += [f"{split / name} {problem}" for name, problem in damage.items()]
        if root := integrity.format_root(split, manifest):
            indexed[root, manifest.place.config].append(split)
    for (root, _), members in indexed.items():
        outdated = integrity.outdated_index(root, members)
        problems += [f"{path} does not match its splits" for path in outdated]
    if problems:
        raise KilnError("\n".join([*problems, "The next build mends this."]))
    if not splits:
        raise KilnError(f"{folder} holds no built dataset, so there is nothing to verify.")
    return f"{folder} is intact, in all {len(splits):,} split folders."


def verify_dataset(job: Job, folder: str) -> None:
    """Hash every file of a dataset."""
    job.note(verify(Path(folder)))


def prune_dataset(job: Job, folders: list[str], files: list[str]) -> None:
    """Remove the outputs that the dataset's config no longer declares."""
    dataset = job.folders.output / job.dataset.name
    for folder in map(Path, folders):
        if manifest := integrity.read_or_none(folder):
            _remove_split(folder, manifest, dataset)
            job.note(f"removed {folder}, which the config no longer declares")
    for file in map(Path, files):
        file.unlink(missing_ok=True)


def _remove_split(folder: Path, manifest: Manifest, dataset: Path) -> None:
    """The manifest goes last, so that a removal that is cut short is taken up again."""
    root = dataset / manifest.format
    for name in manifest.files:
        (folder / name).unlink(missing_ok=True)
    others = [
        other
        for other in find_split_folders(root)
        if other != folder
        and (found := integrity.read_or_none(other))
        and found.place.config == manifest.place.config
    ]
    for path, content in integrity.outdated_index(root, others).items():
        write_file(path, content)
    for name in () if others else get_format(manifest.format).index([manifest]):
        with contextlib.suppress(FileNotFoundError):
            (root / name).unlink()
    remove_tree(folder / META)
    remove_empty(folder, dataset)


def refuse_dataset(job: Job, reason: str) -> None:
    """Fail for a reason that planning found, so that the other datasets still build."""
    raise KilnError(reason)
