"""The functions behind the directives in rules/job.smk. Each reads a job file's content."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from datakiln.core.packaged import WORKFLOW
from datakiln.core.schema import Json

InputFiles = Mapping[str, list[str]]
_ALWAYS_PLANNED = ("source", "datasets", "first_format")
"""The inputs that rules/common.smk picks by name."""
_OF_EVERY_RULE = ("job", "refusal")


class Pattern(Protocol):
    """An item of `rules.<name>.output`."""

    def match(self, target: str) -> object: ...


Edge = Sequence[Pattern] | Callable[[InputFiles], list[str]]


class Jobs:
    def __init__(
        self,
        content_of: Callable[[str, Mapping[str, str]], Json],
        command: Callable[[str, Json], list[str]],
    ) -> None:
        """`content_of` gives a job file's content, which is only `inputs` for a fresh output."""
        self._content_of, self._command = content_of, command
        self.grouped_rules: set[str] = set()

    def inputs(self, rule: str, edges: Mapping[str, Edge]) -> Callable[[Any], InputFiles]:
        """The input function of a rule, which sorts a job's planned inputs by the rule's edges."""
        if not (WORKFLOW / "scripts" / f"{rule}.py").exists() and rule != "await_splits":
            raise ValueError(f"There is no scripts/{rule}.py")

        def planned(wildcards: Any) -> InputFiles:
            content = self._content_of(rule, dict(wildcards.items()))
            return sort_by_edge(rule, content["inputs"], edges)

        return planned

    def group(self, rule: str) -> Callable[[Any], str | None]:
        """On a cluster, the small jobs of this rule share a submission."""
        self.grouped_rules.add(rule)
        return lambda wildcards: self._content_of(rule, dict(wildcards.items())).get("group")

    def _content(self, wildcards: Any, input: Any) -> Json:
        """A job that waits for a checkpoint has no job file yet."""
        if not input.get("job"):
            return {}
        return self._content_of(_rule_of(input), dict(wildcards.items()))

    def environment(self, wildcards: Any, input: Any) -> str:
        return f"{WORKFLOW}/envs/{self._content(wildcards, input).get('environment', 'base')}.yaml"

    def threads(self, wildcards: Any, input: Any) -> int:
        return int(self._content(wildcards, input).get("threads", 1))

    def mem_mb(self, wildcards: Any, input: Any, attempt: int) -> int:
        """Like the time, it doubles with each retry."""
        return int(self._content(wildcards, input).get("mem_mb", 1000) * 2 ** (attempt - 1))

    def runtime(self, wildcards: Any, input: Any, attempt: int) -> int:
        return int(self._content(wildcards, input).get("runtime", 10) * 2 ** (attempt - 1))

    def in_group(self, wildcards: Any, input: Any) -> int:
        """`Kiln` limits this resource, and so how many of a group's jobs run side by side."""
        return 1 if self._content(wildcards, input).get("group") else 0

    # Snakemake reruns no job for a changed parameter whose function takes `input`.

    def script(self, wildcards: Any, input: Any) -> list[str]:
        content = self._content(wildcards, input)
        return self._command(_rule_of(input), content) if content else []

    def title(self, wildcards: Any, input: Any) -> str:
        return str(self._content(wildcards, input).get("title", "nothing to do"))


def sort_by_edge(rule: str, planned: InputFiles, edges: Mapping[str, Edge]) -> InputFiles:
    """Raises ValueError for a planned file that no edge gives, so the rules show every edge."""
    inputs: InputFiles = {name: [] for name in _ALWAYS_PLANNED} | dict(planned)
    from_rules = [
        file
        for name, files in planned.items()
        if name not in (*_ALWAYS_PLANNED, *_OF_EVERY_RULE)
        for file in files
    ]
    found = {name: planned[name] for name in _OF_EVERY_RULE if name in planned}
    for name, edge in edges.items():
        if callable(edge):
            found[name] = edge(inputs)
        else:
            found[name] = [file for file in from_rules if any(each.match(file) for each in edge)]
    if lost := set().union(*planned.values()).difference(*found.values()):
        raise ValueError(f"A job of {rule} needs {min(lost)}, and no edge of the rule gives it.")
    return found


def _rule_of(input: Any) -> str:
    """A job file lies in a folder named after its rule, also where a module renames the rule."""
    return os.path.basename(os.path.dirname(str(input.job[0])))
