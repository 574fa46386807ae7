"""Tasks whose output is made from built splits."""

import abc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.workflow.splits import BuildSplit
from datakiln.workflow.task import Task


class Derived(Task):
    """The output holds a stamp of its code, its options and its splits' fingerprints.

    The job's function gets `path`, `folders` and `basis`, and stores
    `fingerprint.stamp(basis, folders)` where `stored_fingerprint` will find it.
    """

    def __init__(
        self,
        name: str,
        scope: str,
        path: str,
        splits: Sequence[BuildSplit],
        version: int,
        options: Any = None,
    ) -> None:
        self.name, self.scope, self.path = name, scope, path
        self.splits, self._version, self._options = splits, version, options

    @abc.abstractmethod
    def stored_fingerprint(self) -> str | None:
        """The stamp in the output, or None if that is absent or damaged."""

    @property
    def basis(self) -> str:
        return digest([self._version, self._options])

    def why_stale(self) -> str | None:
        stored = self.stored_fingerprint()
        if stored is None:
            return "missing"
        if any(split.why_stale() for split in self.splits):
            return "its data is stale"
        current = digest([self.basis, [split.fingerprint for split in self.splits]])
        return None if stored == current else "its data, options or code changed"

    def prerequisites(self) -> Sequence[Task]:
        return self.splits

    def files(self) -> Sequence[Path]:
        return [] if "://" in self.path else [Path(self.path)]

    def arguments(self) -> Json:
        folders = [str(split.folder) for split in self.splits]
        return {"path": self.path, "folders": folders, "basis": self.basis}
