"""One pass over a source, and the files that it reads."""

import functools
from collections.abc import Sequence

from datakiln.core.errors import KilnError
from datakiln.core.options import Estimate
from datakiln.core.schema import Json
from datakiln.core.system.inputs import InputFiles
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.scanning import read_scan
from datakiln.workflow.needs import FetchInput, work_file
from datakiln.workflow.output import Cost, Inputs, Output

BYTES_A_SECOND = 150e6
"""Of hashing or writing, on one core."""
_UNKNOWN = Estimate(load_seconds=2)
"""Of an input that is not there yet. Its job may use more than one thread."""


class ScanSource(Output):
    rule = "scan_source"
    is_temporary = True
    sized_by_user = True

    def __init__(
        self,
        recipe: ScanRecipe,
        name: str,
        needs: Sequence[FetchInput],
        upstream: Sequence[Output],
        rewritten: bool,
    ) -> None:
        """`rewritten` says that a rule of the user's may write the input during this run."""
        self.recipe, self.needs, self.rewritten = recipe, needs, rewritten
        self.upstream = upstream
        self.name, self.dataset = name, recipe.spec.name
        self.wildcards = {"dataset": self.dataset, "scan": name.replace("/", "-")}
        folder = recipe.folders.output / self.dataset
        self.file = work_file(folder, self.rule, self.wildcards["scan"])
        self.environment = recipe.spec.source.environment
        self._own_needs = [need for need in needs if need.step == "source"]
        self._files: dict[str, InputFiles] = {}

    def files(self, step: str = "source") -> InputFiles:
        """What the source, or the step of this name, reads."""
        if step not in self._files:
            self._files[step] = self.recipe.input_files(step)
        return self._files[step]

    @functools.cached_property
    def upstream_is_stale(self) -> bool:
        return any(each.why_stale() for each in self.upstream)

    @functools.cached_property
    def input_is_there(self) -> bool:
        """Raises KilnError if it is absent, and nothing is going to make it."""
        if self._own_needs or self.upstream_is_stale:
            return False
        try:
            self.files()
        except KilnError:
            if self.rewritten:
                return False
            raise
        return True

    def why_stale(self) -> str | None:
        if not self.input_is_there:
            return "its input is not ready"
        scanned = read_scan(self.recipe)
        return None if scanned and self.files().match(scanned["inputs"]) else "not scanned"

    def inputs(self) -> Inputs:
        return {"datasets": self.upstream}

    def preparation(self) -> Inputs:
        return {"downloads": self._own_needs}

    def sources(self) -> Sequence[str]:
        return self.recipe.spec.input_paths

    def arguments(self) -> Json:
        return {"config": self.recipe.config, "origins": self.recipe.origins}

    @functools.cached_property
    def estimates(self) -> dict[str, Estimate]:
        recipe, source = self.recipe, self.recipe.spec.source
        try:
            return {o: source.estimate(recipe.folders, recipe.config, o) for o in recipe.origins}
        except (KilnError, OSError):
            if self.input_is_there:
                raise
            return dict.fromkeys(recipe.origins, _UNKNOWN)

    def cost(self) -> Cost:
        return self._cost

    @functools.cached_property
    def _cost(self) -> Cost:
        estimates = self.estimates.values()
        seconds, unread = sum(each.scan_seconds for each in estimates), 0
        if self.input_is_there:
            files = self.files()
            unread = len(files.changed)
            seconds += files.size * unread / max(len(files), 1) / BYTES_A_SECOND
        spooled = sum(each.stored_bytes for each in estimates if not each.load_seconds)
        memory = max(each.memory_mb for each in estimates)
        return Cost(seconds, memory, threads=1 + unread // 2000, disk_bytes=spooled)
