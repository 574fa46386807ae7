"""Hashes what is built."""

import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import find_split_folders
from datakiln.pipeline.job import Job
from datakiln.reader import integrity
from datakiln.reader.buckets import BucketPath, Location
from datakiln.reader.pools import why_mixed
from datakiln.reader.search import survey, without_backups


def verify(folder: Location) -> str:
    """Hash every split at or below a folder. Says that all is well, or raises with all damage."""
    if isinstance(folder, BucketPath):
        (count, problems), cure = (
            _in_bucket(folder),
            "Delete those files, and copy the dataset again.",
        )
    else:
        (count, problems), cure = _on_disk(folder), "The next build fixes this."
    if problems:
        raise KilnError("\n".join([*problems, cure]))
    if not count:
        raise KilnError(f"{folder} holds no built dataset, so there is nothing to verify.")
    return f"{folder} is intact, in all {count:,} split folders."


def _in_bucket(folder: BucketPath) -> tuple[int, list[str]]:
    """The number of splits, and the damage. Each thread has one file on disk at a time."""
    found = survey(folder)[0]
    files = [(at, name, facts) for at in found for name, facts in found[at].files.items()]
    progress = Progress(f"verifying {folder}", len(files), "files")

    def damage(split: Location, name: str, facts: Json) -> str | None:
        assert isinstance(split, BucketPath)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                (split / name).download(copy := Path(scratch, "file"))
            except FileNotFoundError:
                return f"{split / name} is missing"
            progress.advance()
            same = hash_file(copy) == facts["sha256"]
            return None if same else f"{split / name} does not match its SHA-256"

    with ThreadPoolExecutor(4) as pool:
        problems = list(pool.map(lambda each: damage(*each), files))
    pools: dict[object, dict[Location, Manifest]] = defaultdict(dict)
    for at, each in without_backups(found, folder).items():
        pools[each.split_id.dataset, each.split_id.config, each.format][at] = each
    problems += [why_mixed(at, each, each[at]) for each in pools.values() for at in each]
    return len(found), list(filter(None, problems))


def _on_disk(folder: Path) -> tuple[int, list[str]]:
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
            indexed[root, manifest.split_id.config][split] = manifest
    for (root, _), members in indexed.items():
        problems += filter(None, (why_mixed(each, members, members[each]) for each in members))
        outdated = integrity.outdated_index(root, members)
        problems += [f"{path} does not match its splits" for path in outdated]
    return len(splits), problems


def verify_dataset(job: Job, folder: str) -> None:
    """Hash every file of a dataset."""
    job.note(verify(Path(folder)))
