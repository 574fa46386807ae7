"""Removes what was built for a dataset, and nothing else."""

from pathlib import Path

from datakiln.config import Config
from datakiln.core.errors import KilnError, suggest
from datakiln.core.manifest import Manifest
from datakiln.core.system import locks
from datakiln.core.system.store import WORK, remove_empty, remove_tree, restore
from datakiln.pipeline.describing import description_files
from datakiln.pipeline.pruning import built_splits, remove_file, remove_split
from datakiln.reports import kubeflow
from datakiln.reports.figures import files
from datakiln.workflow.derived import CheckAudit, figure_name, fingerprint_in


def clean(config: Config, name: str) -> str:
    """The dataset need not be in the config any longer. Says what was done."""
    output = config.folders.output
    present = [each.name for each in output.glob("[!.]*") if each.is_dir()]
    if name not in (*config.datasets, *present):
        raise KilnError(
            f"There is no dataset {name}: {suggest(name, [*config.datasets, *present])}"
        )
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
        remove_tree(folder / WORK)
        remove_empty(folder, output)
    finally:
        held.release(name)
        held.release(locks.RUN)
    kept = f" {folder} stays, since it holds other files." if folder.exists() else ""
    return f"Removed {len(splits):,} split folders and {len(made):,} files of {name}.{kept}"


def _made_from(splits: list[Path], folder: Path, config: Config) -> list[Path]:
    """Figures in a bucket stay."""
    configs = {Manifest.read(split).place.config for split in splits}
    drawn = [f"{config.folders.figures}/{figure_name(folder.name, each)}.png" for each in configs]
    found = [Path(p) for p in drawn if not files.in_bucket(p) and files.fingerprints([p])[p]]
    keys = {
        "audit.json": "fingerprint",
        "croissant.json": "identifier",
        kubeflow.FILE_NAME: "outputs",
    }
    found += [folder / name for name, key in keys.items() if fingerprint_in(folder / name, key)]
    return found + list(folder.glob(CheckAudit.FILE_NAME))
