"""What the user's own rules, beside ours, have to do with the datasets."""

import functools
import os
from typing import Any

from datakiln.core.packaged import WORKFLOW
from datakiln.core.system import progress


class Host:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.makes = functools.cache(self._makes)

    @functools.cached_property
    def _outputs(self) -> list[tuple[str, Any]]:
        """Ask only once Snakemake has read all rules."""
        rules = self._workflow.rules
        theirs = (rule for rule in rules if not rule.snakefile.startswith(f"{WORKFLOW}/rules/"))
        return [(rule.name, pattern) for rule in theirs for pattern in rule.output]

    def _makes(self, path: str) -> list[str]:
        """The outputs that are this path, lie in it or hold it, as their rules spell them."""
        if not self._outputs or "{" in path:
            return []
        whole = os.path.abspath(path)
        folder = os.path.dirname(whole.split("*")[0]) if "*" in path else whole
        spellings = () if "*" in path else (os.path.normpath(path), os.path.relpath(path), whole)
        found = []
        for rule, pattern in self._outputs:
            output = os.path.abspath(pattern)
            if matching := [each for each in spellings if pattern.match(each)]:
                found.append(matching[0])
            elif not (output.startswith(f"{folder}/") or f"{folder}/".startswith(f"{output}/")):
                continue
            elif pattern.contains_wildcard():
                progress.say(
                    f"warning: the rule {rule} writes into {path}, and its wildcards hide which "
                    "files. Let one rule declare the folder as a directory(), or run it first."
                )
            else:
                found.append(str(pattern))
        return list(dict.fromkeys(found))
