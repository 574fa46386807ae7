"""What the user's own rules, beside ours, have to do with the datasets."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Iterable, Mapping

from datakiln.core.errors import KilnError
from datakiln.workflow.adapter import Pattern, Snakemake, UserRule

_WILDCARD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
_CURE = (
    "List those files in the `input` of a rule, as with expand(), or let one rule declare the "
    "folder as a directory()."
)


class Host:
    """Ask only once Snakemake has read all rules."""

    def __init__(self, snakemake: Snakemake) -> None:
        self._snakemake = snakemake
        self.makes = functools.cache(self._makes)

    @functools.cached_property
    def _rules(self) -> list[UserRule]:
        return self._snakemake.user_rules()

    @functools.cached_property
    def _named(self) -> list[str]:
        """The files that the user's rules and the command spell out."""
        inputs = (each.text for rule in self._rules for each in rule.inputs)
        return [*(each for each in inputs if "{" not in each), *self._snakemake.targets]

    def _makes(self, path: str) -> list[str]:
        """The outputs that are this path, lie in it or hold it, as their rules spell them.

        Raises KilnError if a rule fills the folder, and nothing tells with which files.
        """
        if not self._rules or "{" in path:
            return []
        whole, folder = os.path.abspath(path), _folder_of(path)
        spellings = () if "*" in path else (os.path.normpath(path), os.path.relpath(path), whole)
        found = []
        for rule, pattern in ((one, each) for one in self._rules for each in one.outputs):
            output = os.path.abspath(pattern.text)
            if matching := [each for each in spellings if pattern.matches(each)]:
                found.append(matching[0])
            elif pattern.wildcards:
                found += self._fills(rule, pattern, path)
            elif output.startswith(f"{folder}/") or f"{folder}/".startswith(f"{output}/"):
                found.append(pattern.text)
        return list(dict.fromkeys(found))

    def _fills(self, rule: UserRule, pattern: Pattern, path: str) -> list[str]:
        """The files that a rule with wildcards puts into a folder."""
        if os.path.isfile(path):
            return []
        if named := _within(path, filter(pattern.matches, self._named)):
            return named
        folder, output = _folder_of(path), os.path.abspath(pattern.text)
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

    def _implied(self, rule: UserRule, pattern: Pattern) -> list[str]:
        """One output for each input of the rule that is there."""
        for given in rule.inputs:
            if given.wildcards == pattern.wildcards:
                return sorted(filter(pattern.matches, pattern.one_for_each(given)))
        return []

    def check_waits(self, theirs: Mapping[str, str], paths: Mapping[str, str]) -> None:
        """Raises KilnError if a job writes into a dataset's path, and that does not wait for it.

        `theirs` has the rule of each file that will be written, and `paths` the dataset of each.
        """
        for path, dataset in paths.items() if theirs else ():
            if unawaited := set(_within(path, theirs)).difference(self.makes(path)):
                file = min(unawaited)
                raise KilnError(
                    f"{dataset} reads {path}, and the rule {theirs[file]} would write {file} "
                    f"meanwhile. {_CURE}"
                )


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
