"""Hashes what is built."""

from collections import defaultdict
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest
from datakiln.core.system.store import find_split_folders
from datakiln.pipeline.job import Job
from datakiln.reading import integrity
from datakiln.reading.pools import why_mixed


def verify(folder: Path) -> str:
    """Hash every split at or below a folder. Says that all is well, or raises with all damage."""
    splits, problems = find_split_folders(folder), []
    indexed: dict[tuple[Path, str | None], dict[Path, Manifest]] = defaultdict(dict)
    for split in splits:
        try:
            manifest = Manifest.read(split)
        except KilnError as error:
            problems.append(str(error))
            continue
        damage = integrity.find_damage(split, manifest)
        problems += [f"{split / name} {problem}" for name, problem in damage.items()]
        if root := integrity.format_root(split, manifest):
            indexed[root, manifest.place.config][split] = manifest
    for (root, _), members in indexed.items():
        problems += filter(None, (why_mixed(each, members, members[each]) for each in members))
        outdated = integrity.outdated_index(root, members)
        problems += [f"{path} does not match its splits" for path in outdated]
    if problems:
        raise KilnError("\n".join([*problems, "The next build fixes this."]))
    if not splits:
        raise KilnError(f"{folder} holds no built dataset, so there is nothing to verify.")
    return f"{folder} is intact, in all {len(splits):,} split folders."


def verify_dataset(job: Job, folder: str) -> None:
    """Hash every file of a dataset."""
    job.note(verify(Path(folder)))
