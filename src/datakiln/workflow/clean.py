"""Removes what was built for a dataset, and nothing else."""

from pathlib import Path

from datakiln.config import Config
from datakiln.core.errors import KilnError, suggest
from datakiln.core.manifest import Manifest
from datakiln.core.system import locks
from datakiln.core.system.store import (
    LOCK_FILE,
    WORK,
    WRITTEN,
    remove_empty,
    remove_tree,
    restore,
    subfolders,
)
from datakiln.pipeline.descriptions import description_files
from datakiln.pipeline.job import CACHE, STATE, CacheFolder
from datakiln.pipeline.reads_file import READS
from datakiln.pipeline.removal import built_splits, remove_file, remove_split
from datakiln.reports import kubeflow
from datakiln.reports.figures import files
from datakiln.workflow import ownership
from datakiln.workflow.derived import CheckAudit, figure_name


def clean(config: Config, name: str) -> str:
    """The dataset need not be in the config any longer. Says what was done."""
    output = config.folders.output
    known = [*config.datasets, *subfolders(output)]
    if name not in known:
        raise KilnError(f"There is no dataset {name}: {suggest(name, known)}")
    ownership.check_project(output / name)
    folder, held = output / name, locks.Locks(output)
    if not (held.try_acquire(locks.RUN) and held.try_acquire(name)):
        raise KilnError(f"A run is building in {output}. Wait for it to finish.")
    try:
        restore(folder)
        splits = built_splits(folder)
        made = _made_from(splits, folder, config) + description_files(folder)
        for file in made:
            remove_file(file, output)
        for split in splits:
            remove_split(split, folder)
        for name_in_folder in (WORK, READS, WRITTEN):
            remove_tree(folder / name_in_folder)
        (folder / LOCK_FILE).unlink(missing_ok=True)
        remove_empty(folder, output)
        remove_tree(output / CACHE / name)
        remove_empty(output / CACHE, output)
        for cache in CacheFolder:
            remove_tree(STATE / cache / name)
    finally:
        held.release(name)
        held.release(locks.RUN)
    kept = f" {folder} stays, since it holds other files." if folder.exists() else ""
    if name in config.datasets and (lock := config.datasets[name].lock) and Path(lock).exists():
        kept += f" {lock} stays: delete it too to deal the samples anew."
    return f"Removed {len(splits):,} split folders and {len(made):,} files of {name}.{kept}"


def _made_from(splits: list[Path], folder: Path, config: Config) -> list[Path]:
    """Figures in a bucket stay."""
    configs = {Manifest.read(split).split_id.config for split in splits}
    names = [f"{figure_name(folder.name, each)}.png" for each in configs]
    recorded = ("audit.json", "croissant.json", kubeflow.FILE_NAME)
    known = {folder / name: False for name in recorded} | {folder / CheckAudit.FILE_NAME: True}
    if not files.in_bucket(config.folders.figures):
        drawn = files.fingerprints([f"{config.folders.figures}/{name}" for name in names])
        known |= {Path(path): fingerprint is not None for path, fingerprint in drawn.items()}
    return [
        file
        for file, recognised in known.items()
        if file.exists() and (recognised or ownership.record_of(file, folder).exists())
    ]
