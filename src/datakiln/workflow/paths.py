"""How paths are written for Snakemake, which takes anything in braces for a wildcard."""

import contextlib
import dataclasses
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from datakiln.config import Config
from datakiln.core import discovery
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.system.store import write_file
from datakiln.pipeline.job import STATE
from datakiln.reports.figures.files import in_bucket
from datakiln.workflow.derived import figures_folder

_MOST_NAMES = 100
"""A longer list makes slow patterns. A file that is not ours is then declined by its rule."""


@dataclasses.dataclass(frozen=True)
class Outline:
    """All of a config that the rules' patterns depend on."""

    folders: Folders
    datasets: list[str]
    kubeflow_files: list[str]

    @classmethod
    def of(cls, config: Config) -> "Outline":
        given = [spec.kubeflow for spec in config.datasets.values()]
        files = [os.path.normpath(path) for path in given if isinstance(path, str)]
        return cls(config.folders, list(config.datasets), files)

    def save(self, path: Path) -> None:
        folders = [str(each) for each in dataclasses.astuple(self.folders)]
        write_file(path, json.dumps([folders, self.datasets, self.kubeflow_files]).encode())

    @classmethod
    def read(cls, path: Path) -> "Outline":
        (output, downloads, figures), datasets, files = json.loads(path.read_bytes())
        return cls(Folders(Path(output), Path(downloads), figures), datasets, files)


class Paths:
    def __init__(self, outline: Outline) -> None:
        self._folders = outline.folders
        self._links: dict[str, Path] = {}
        self.results = self._plain(self._folders.output)
        self.figures = self._plain(Path(self.declared(str(figures_folder(self._folders)))))
        self.figures_in_bucket = in_bucket(self._folders.figures)
        self.logs = STATE / "logs" / digest(str(self._folders.output))[:8]
        self.job_files = STATE / "jobs" / self.logs.name
        self.benchmarks = STATE / "benchmarks"
        many = len(outline.datasets) > _MOST_NAMES
        self.datasets = r"[\w-]+" if many else any_of(outline.datasets)
        self.formats = any_of(discovery.names("formats"))
        self.kubeflow_files = any_of(outline.kubeflow_files)

    def _plain(self, folder: Path) -> Path:
        """A folder with braces in its path is declared through a link."""
        if not set("{}") & set(str(folder)):
            return folder
        link = STATE / "links" / digest(str(folder.absolute()))[:8]
        for each in (folder, link.parent):
            each.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            link.symlink_to(folder.absolute())
        self._links[str(folder)] = link
        return link

    def declared(self, file: str) -> str:
        for folder, link in self._links.items():
            if f"{file}/".startswith(f"{folder}/"):
                return f"{link}{file.removeprefix(folder)}"
        return os.path.normpath(file)

    def benchmark_beside(self, log: str) -> Path:
        """A rule's `benchmark` is named like its `log`."""
        return self.benchmarks / os.path.relpath(f"{log.removesuffix('.log')}.tsv", self.logs)

    def others(self, with_unknown_splits: Iterable[str]) -> str:
        """Matches the targets that are neither a rule's name nor a rule's output."""
        output, drawn = str(self._folders.output), os.path.normpath(self._folders.figures)
        below = f"{self.datasets}(?:/(?:splits|configs|folds|{self.formats}(?:/.*)?))?"
        # As in results/digits/npz/train, results/figures, and a split of an unprepared dataset.
        patterns = [
            _escape(os.path.join(output, "").removeprefix("./")) + below,
            any_of([output, drawn, f"{drawn}/tfds"]),
            f"{any_of(with_unknown_splits)}_[^/.]+",
        ]
        # Anything in these folders under another spelling, such as an absolute one.
        for folder, declared in ((output, self.results), (drawn, self.figures)):
            spellings = {folder, os.path.abspath(folder), os.path.relpath(folder)}
            outside = spellings - {str(declared)}
            inside = os.path.join(declared, "")  # as when figures_dir lies in output_dir
            patterns.append(f"(?!{_escape(inside)}){any_of(sorted(outside))}(?:/.*)?")
        return f"(?:{'|'.join(patterns)})/?"


def any_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(_escape, words)) or '(?!)'})"


def _escape(text: str) -> str:
    return re.escape(text).replace(r"\{", r"\x7b").replace(r"\}", r"\x7d")
