"""The record of what a build has written, so that none replaces or removes anything else.

A split's manifest lists its own files. Every other output leaves an empty file of its name in
`.written`, in its dataset's folder or else in output_dir.
"""

import os
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import WRITTEN, write_file

_PROJECT = "project"
"""Holds the path from the dataset's folder to the working directory that builds it."""


def record_of(file: str | Path, folder: Path) -> Path:
    return folder / WRITTEN / f"{Path(file).parent.name}-{Path(file).name}"


def claim(folder: Path, record: str | None, is_dataset: bool) -> None:
    """A job calls this before it writes."""
    if is_dataset and _project_of(folder) != Path.cwd().resolve():
        mine = os.path.relpath(Path.cwd().resolve(), folder.resolve())
        with Locks(folder.parent).hold(f"the project of {folder.name}"):
            write_file(folder / WRITTEN / _PROJECT, os.fsencode(mine))
    if record:
        Path(record).parent.mkdir(parents=True, exist_ok=True)
        Path(record).touch()


def check_project(folder: Path) -> None:
    """Raises KilnError if another project builds this dataset. One that has moved is no other."""
    project = _project_of(folder)
    if project and project != Path.cwd().resolve() and (project / ".snakemake").is_dir():
        raise KilnError(
            f"{folder} is built by the project in {project}. Give this dataset another name or "
            f"output_dir. To take the folder over, delete {folder / WRITTEN / _PROJECT}."
        )


def _project_of(folder: Path) -> Path | None:
    try:
        path = os.fsdecode((folder / WRITTEN / _PROJECT).read_bytes())
    except OSError:
        return None
    return (folder.resolve() / path).resolve()
