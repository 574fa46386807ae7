"""The functions of the wildcards that one rule's directives use."""

from collections.abc import Callable, Mapping
from typing import Any

from datakiln.core.packaged import WORKFLOW
from datakiln.core.schema import Json


class Jobs:
    """Each reads the job's recipe, which is empty if the job has nothing to do."""

    def __init__(
        self, recipe_of: Callable[[Mapping[str, str]], Json], command: Callable[[Json], list[str]]
    ) -> None:
        self._recipe_of, self._command = recipe_of, command
        self.recipe = self.input("recipe")

    def _recipe(self, wildcards: Any) -> Json:
        return self._recipe_of(dict(wildcards.items()))

    def input(self, name: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: list(self._recipe(wildcards)["inputs"].get(name, []))

    def environment(self, wildcards: Any) -> str:
        return f"{WORKFLOW}/envs/{self._recipe(wildcards).get('environment', 'base')}.yaml"

    def threads(self, wildcards: Any) -> int:
        return int(self._recipe(wildcards).get("threads", 1))

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        """Like the time, it doubles with each retry."""
        return int(self._recipe(wildcards).get("mem_mb", 1000) * 2 ** (attempt - 1))

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return int(self._recipe(wildcards).get("runtime", 10) * 2 ** (attempt - 1))

    def group(self, wildcards: Any) -> str | None:
        return self._recipe(wildcards).get("group")

    def in_group(self, wildcards: Any) -> int:
        """`Kiln` limits this, and so how many of a group's jobs run side by side."""
        return 1 if self.group(wildcards) else 0

    # Snakemake reruns no job for a changed parameter whose function takes `output`.

    def script(self, wildcards: Any, output: Any) -> list[str]:
        return self._command(self._recipe(wildcards))

    def title(self, wildcards: Any, output: Any) -> str:
        return str(self._recipe(wildcards).get("title", "nothing to do"))
