"""What has to be downloaded or prepared before a dataset can be read."""

import re
from collections.abc import Sequence
from pathlib import Path

from datakiln.config import DatasetSpec
from datakiln.core.options import Folders, Prerequisite
from datakiln.core.schema import Json
from datakiln.core.system.store import WORK
from datakiln.workflow.output import NOT_PREPARED, Cost, Inputs, Output


def work_file(folder: Path, rule: str, name: str) -> str:
    """The output of a job that leads up to a split. It goes when its dataset is built."""
    return f"{folder}/{WORK}/{rule}/{name}.done"


class FetchInput(Output):
    rule = "fetch_input"
    is_temporary = True
    is_download = True

    def __init__(
        self,
        spec: DatasetSpec,
        folders: Folders,
        step: str,
        need: Prerequisite,
        after: Sequence[Output],
    ) -> None:
        self.name, self.dataset, self.step, self._after = need.name, spec.name, step, after
        file_name = re.sub(r"[^\w.@-]", "-", need.name)
        self.wildcards = {"dataset": spec.name, "prerequisite": file_name}
        self.file = work_file(folders.output / spec.name, self.rule, file_name)
        self.environment, self.variant = spec.fetchers[step].environment, spec.variant

    def why_stale(self) -> str:
        return "not downloaded"

    def arguments(self) -> Json:
        return {"step": self.step, "need": self.name}

    def cost(self) -> Cost:
        return Cost(seconds=600)


class PrepareInput(FetchInput):
    rule = "prepare_input"
    is_download = False
    sized_by_user = True

    def why_stale(self) -> str:
        return NOT_PREPARED

    def preparation(self) -> Inputs:
        return {"downloads": self._after}

    def cost(self) -> Cost:
        return Cost(seconds=3600, memory_mb=1500)


class AwaitSplits(Output):
    """Stands for a dataset's files while its source is not prepared, and so shows no splits."""

    rule = "await_splits"
    is_temporary = True

    def __init__(self, folder: Path, needs: Sequence[Output]) -> None:
        self.name = self.dataset = folder.name
        self.wildcards = {"dataset": folder.name}
        self.file = work_file(folder, self.rule, "splits")
        self._needs = needs

    def why_stale(self) -> str:
        return NOT_PREPARED

    def preparation(self) -> Inputs:
        return {"needs": self._needs}
