"""What the function behind a rule may use."""

import dataclasses
import enum
from pathlib import Path

from datakiln.config import DatasetSpec
from datakiln.core.options import Folders
from datakiln.core.system.locks import Locks

STATE = Path(".snakemake/datakiln")
"""Logs and caches. Deleting it costs time, and rebuilds nothing."""
CACHE = ".cache"
"""In `output_dir`, with a folder for each dataset: the caches that are as large as the data."""


class CacheFolder(enum.StrEnum):
    """The folders in `STATE` that have one for each dataset. `datakiln clean` removes those."""

    AUDIT = "audit"
    EMBEDDINGS = "embeddings"
    SCANS = "cache"
    THUMBNAILS = "thumbnails"


def model_cache(dataset: str) -> Path:
    """Keeps the digests of the files of the audit's model."""
    return STATE / CacheFolder.SCANS / dataset / "model"


@dataclasses.dataclass
class Job:
    folders: Folders
    spec: DatasetSpec | None = None
    threads: int = 1
    force: bool = False
    """Whether the user asked to redo even what is fresh."""
    run: str = ""
    """Tells the jobs of one run from those of another."""
    state: Path = STATE
    notes: list[str] = dataclasses.field(default_factory=list)
    changes: list[str] = dataclasses.field(default_factory=list)
    """How the samples differ from those of the build before."""
    warnings: list[str] = dataclasses.field(default_factory=list)

    @property
    def dataset(self) -> DatasetSpec:
        assert self.spec is not None, "this job belongs to no dataset"
        return self.spec

    @property
    def locks(self) -> Locks:
        return Locks(self.folders.output)

    def note(self, message: str) -> None:
        """Say in the run's summary what was made. Many such lines of one dataset are abridged."""
        self.notes.append(message)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
