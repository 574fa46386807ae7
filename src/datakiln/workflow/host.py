"""What the user's own rules, beside ours, have to do with the datasets."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from datakiln.core.errors import KilnError
from datakiln.core.packaged import WORKFLOW

_WILDCARD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_CURE = (
    "List those files in the `input` of a rule, as with expand(), or let one rule declare the "
    "folder as a directory()."
)


class Host:
    """Ask only once Snakemake has read all rules."""

    def __init__(self, workflow: Any, glob_wildcards: Callable[[str], Any]) -> None:
        self._workflow, self._glob_wildcards = workflow, glob_wildcards
        self.makes = functools.cache(self._makes)

    @functools.cached_property
    def _rules(self) -> list[Any]:
        return [rule for rule in self._workflow.rules if not is_ours(rule)]

    @functools.cached_property
    def _named(self) -> list[str]:
        """The files that the user's rules and the command spell out."""
        inputs = (each for rule in self._rules for each in rule.input)
        plain = (each for each in inputs if _is_path(each) and "{" not in each)
        return [*map(str, plain), *sorted(map(str, self._workflow.dag_settings.targets))]

    def _makes(self, path: str) -> list[str]:
        """The outputs that are this path, lie in it or hold it, as their rules spell them.

        Raises KilnError if a rule fills the folder, and nothing tells with which files.
        """
        if not self._rules or "{" in path:
            return []
        whole, folder = os.path.abspath(path), _folder_of(path)
        spellings = () if "*" in path else (os.path.normpath(path), os.path.relpath(path), whole)
        found = []
        for rule, pattern in ((one, each) for one in self._rules for each in one.output):
            output = os.path.abspath(pattern)
            if matching := [each for each in spellings if pattern.match(each)]:
                found.append(matching[0])
            elif pattern.contains_wildcard():
                found += self._fills(rule, pattern, path)
            elif output.startswith(f"{folder}/") or f"{folder}/".startswith(f"{output}/"):
                found.append(str(pattern))
        return list(dict.fromkeys(found))

    def _fills(self, rule: Any, pattern: Any, path: str) -> list[str]:
        """The files that a rule with wildcards puts into a folder."""
        if os.path.isfile(path):
            return []
        if named := _within(path, filter(pattern.match, self._named)):
            return named
        folder, output = _folder_of(path), os.path.abspath(pattern)
        like = "*".join(map(glob.escape, _WILDCARD.split(output)))
        is_below = output.startswith(f"{folder}/") and _may_be_in(path, like)
        if not is_below and not _within(path, glob.iglob(like)):
            return []
        if implied := _within(path, self._implied(rule, pattern)):
            return implied
        raise KilnError(
            f"the rule {rule.name} writes into {path}, and its wildcards hide which files, so the "
            f"folder may not be complete. {_CURE}"
        )

    def _implied(self, rule: Any, pattern: Any) -> list[str]:
        """One output for each input of the rule that is there."""
        names = pattern.get_wildcard_names()
        for given in rule.input:
            if _is_path(given) and given.get_wildcard_names() == names:
                found = self._glob_wildcards(str(given))._asdict()
                rows = zip(*found.values(), strict=True)
                files = (pattern.apply_wildcards(dict(zip(found, r, strict=True))) for r in rows)
                return sorted(filter(pattern.match, map(str, files)))
        return []

    def check_waits(self, jobs: Iterable[Any], paths: Mapping[str, str]) -> None:
        """Raises KilnError if a job writes into a dataset's path, and that does not wait for it.

        `paths` has the dataset of each.
        """
        theirs = {str(f): job.rule for job in jobs if not is_ours(job.rule) for f in job.output}
        for path, dataset in paths.items() if theirs else ():
            if unawaited := set(_within(path, theirs)).difference(self.makes(path)):
                file = min(unawaited)
                raise KilnError(
                    f"{dataset} reads {path}, and the rule {theirs[file].name} would write {file} "
                    f"meanwhile. {_CURE}"
                )


def is_ours(rule: Any) -> bool:
    return f"{WORKFLOW}/rules/" in str(rule.snakefile)


def _is_path(given: Any) -> bool:
    """Whether a rule's input is a pattern, and no function."""
    return not (callable(given) or given.is_callable())


def _folder_of(path: str) -> str:
    whole = os.path.abspath(path)
    return os.path.dirname(whole.split("*")[0]) if "*" in path else whole


def _may_be_in(path: str, like: str) -> bool:
    """Whether files of a pattern can have the ending that a path with `*` asks for."""
    one, other = (each.rpartition("*")[2] for each in (path, like))
    return "*" not in path or one.endswith(other) or other.endswith(one)


def _within(path: str, files: Iterable[str]) -> list[str]:
    whole = os.path.abspath(path)
    if "*" in path:
        like = whole.replace("**/", "*")
        return [each for each in files if fnmatch.fnmatch(os.path.abspath(each), like)]
    return [each for each in files if os.path.abspath(each).startswith(f"{whole}/")]
