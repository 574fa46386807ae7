"""The figures of the datasets that TFDS has prepared."""

import os

from datakiln.config import Config
from datakiln.core.errors import KilnError
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system import progress
from datakiln.formats.tfds.data_dir import Prepared
from datakiln.formats.tfds.dataset import PreparedDataset
from datakiln.reports.figures import files
from datakiln.reports.tfds_catalog.selection import description_digest, select
from datakiln.workflow.derived import figures_folder
from datakiln.workflow.output import MISSING, Cost, Output
from datakiln.workflow.ownership import record_of


class DrawCatalog(Output):
    rule = "draw_catalog"
    replaces_a_file = True

    def __init__(self, prepared: Prepared, folders: Folders) -> None:
        self.name, self.dataset, self.prepared = prepared.full_name, "", prepared
        self.wildcards = {"name": self.name.replace("/", "-")}
        name = f"tfds/{self.wildcards['name']}.png"
        self.file = self.path = str(figures_folder(folders) / name)
        if files.in_bucket(folders.figures):
            self.path = f"{folders.figures}/{name}"
        self.stored: str | None = None
        self.fingerprint = ""

    def has_our_mark(self) -> bool:
        return self.stored is not None or self.destination != self.file

    def why_stale(self) -> str | None:
        if self.stored in (self.fingerprint, files.FOREIGN):
            return None
        return "its data or its version changed" if self.stored else MISSING

    def arguments(self) -> Json:
        folder = str(self.prepared.folder)
        return {"title": self.name, "folder": folder, "fingerprint": self.fingerprint}

    def cost(self) -> Cost:
        return Cost(seconds=0.3, memory_mb=800)


def catalog_figures(config: Config) -> list[DrawCatalog]:
    """One for each chosen dataset. Those that can have no figure are listed on the terminal."""
    if config.tfds_catalog is None:
        return []
    chosen, unprepared = select(config.tfds_catalog)
    figures = [DrawCatalog(prepared, config.folders) for prepared in chosen]
    stored = files.fingerprints([figure.destination for figure in figures])
    unloadable = {}
    for figure in figures:
        try:
            figure.stored = stored[figure.destination]
            unrecorded = not record_of(figure.file, config.folders.output).exists()
            if unrecorded and not figure.has_our_mark() and os.path.exists(figure.file):
                figure.stored = files.FOREIGN  # as TFDS's own script skips a figure that exists
            figure.fingerprint = digest([figure.name, description_digest(figure.prepared.folder)])
            if figure.why_stale():
                dataset = PreparedDataset(figure.prepared.folder)
                if not (dataset.splits and dataset.schema):
                    raise KilnError("its dataset_info.json lists no splits")
        except (KilnError, OSError) as error:
            unloadable[figure.name] = str(error)
    _list("not prepared", unprepared)
    _list("cannot be loaded", unloadable)
    return [figure for figure in figures if figure.name not in unloadable]


def _list(state: str, reasons: dict[str, str]) -> None:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    if reasons:
        progress.say(f"tfds_catalog: {len(reasons):,} {state}, so without a figure:")
    for reason, names in by_reason.items():
        progress.say(f"  {', '.join(names)}: {reason}")
