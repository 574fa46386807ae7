"""The figures of the datasets that TFDS has prepared."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from datakiln.config import Config
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system import progress
from datakiln.formats.tfds.listing import Prepared
from datakiln.reports.figures import files
from datakiln.reports.tfds_catalog.selection import description_digest, select
from datakiln.workflow.task import Cost, Task


@dataclasses.dataclass(eq=False)
class DrawCatalog(Task):
    rule = "draw_catalog"
    scope = ""

    name: str
    folder: Path
    path: str
    stamp: str
    stored: str | None

    def why_stale(self) -> str | None:
        if self.stored in (self.stamp, files.FOREIGN):
            return None
        return "its data or the code changed" if self.stored else "missing"

    def files(self) -> Sequence[Path]:
        return [] if files.in_bucket(self.path) else [Path(self.path)]

    def arguments(self) -> Json:
        return {
            "title": self.name,
            "folder": str(self.folder),
            "path": self.path,
            "fingerprint": self.stamp,
        }

    def cost(self) -> Cost:
        return Cost(seconds=0.3, memory_mb=800)


def catalog_tasks(config: Config) -> list[Task]:
    """A task for each chosen dataset. Those that can have no figure are listed on the terminal."""
    if config.tfds_catalog is None:
        return []
    chosen, unprepared = select(config.tfds_catalog)
    paths = [_path(config.folders.figures, dataset) for dataset in chosen]
    stored = files.fingerprints(paths)
    tasks: list[Task] = []
    unloadable = {}
    for dataset, path in zip(chosen, paths, strict=True):
        try:
            stamp = digest([dataset.full_name, description_digest(dataset.folder)])
            task = DrawCatalog(dataset.full_name, dataset.folder, path, stamp, stored[path])
            if task.why_stale():
                _check_loads(dataset)
            tasks.append(task)
        except (KilnError, OSError) as error:
            unloadable[dataset.full_name] = str(error)
    _list("not prepared", unprepared)
    _list("cannot be loaded", unloadable)
    return tasks


def _path(folder: str, dataset: Prepared) -> str:
    return f"{folder}/tfds/{dataset.full_name.replace('/', '-')}.png"


def _check_loads(dataset: Prepared) -> None:
    from datakiln.formats.tfds.dataset import PreparedDataset

    prepared = PreparedDataset(dataset.folder)
    if not (prepared.splits and prepared.schema):
        raise KilnError("its dataset_info.json lists no splits")


def _list(verdict: str, reasons: dict[str, str]) -> None:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    if reasons:
        progress.say(f"tfds_catalog: {len(reasons):,} {verdict}, so without a figure:")
    for reason, names in by_reason.items():
        progress.say(f"  {', '.join(names)}: {reason}")
