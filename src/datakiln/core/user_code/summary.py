"""Turns what a recorder has seen into the record that is kept."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from datakiln.core import discovery
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST
from datakiln.core.options import Folders
from datakiln.core.system.digests import DigestCache, status_now
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.store import WRITTEN, read_json
from datakiln.core.user_code import hook, packages
from datakiln.core.user_code.code_files import imported_tops
from datakiln.core.user_code.reads import (
    ABSENT,
    CHANGED,
    NEVER_LISTED,
    PRESENT,
    Reads,
    Writes,
    is_dataset,
)
from datakiln.core.user_code.recorder import Recorder
from datakiln.core.user_code.rewrites import Rewrites

_NO_DATA = (
    *(".aws", ".azure", ".config/gcloud", ".kaggle", ".netrc", ".ssh"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".cache/matplotlib", ".cache/fontconfig"),
)
"""Below the home folder: credentials, and lists of fonts."""
_OF_THE_BUILD = ("figures", "report.html", ".cache", ".lock", ".removed", WRITTEN)
"""In `output_dir`, beside the datasets. Anything else there is the user's."""


class Summary:
    def __init__(
        self,
        recorder: Recorder,
        folders: Folders,
        dataset: str,
        cache: Path,
        inputs: Mapping[str, str],
        rewrites: Rewrites,
    ) -> None:
        """`cache` is a folder for what only saves work. `inputs` has the status of the files that
        the recipe vouches for, by their absolute names: those need no entry."""
        self._recorder, self._cache, self._dataset = recorder, cache.absolute(), dataset
        self._inputs, self._digests = inputs, DigestCache(self._cache)
        self._here, self._output = os.getcwd(), os.path.abspath(folders.output)
        self._builds = {
            self._output,
            os.path.abspath(folders.downloads),
            os.path.abspath(folders.figures),
            *(os.path.join(self._output, name) for name in _OF_THE_BUILD),
        }
        self._no_data = {os.path.expanduser(f"~/{each}") for each in _NO_DATA}
        searched = (f"{os.path.abspath(each)}/" for each in recorder.usual_folders)
        self._searched = tuple(each for each in searched if not f"{self._here}/".startswith(each))
        """Libraries look for their parts in each folder of `sys.path`."""
        self._in_skipped = functools.cache(self._skips)
        self._is_dataset = functools.cache(is_dataset)
        self._told: dict[str, str] = {}
        self._followed: set[str] = set()
        self._named: set[str] = set()
        """The modules that the user's own `import` statements name."""
        self._looked_up: set[str] = set()
        self._rewrites = rewrites
        self._changed: set[str] = set()
        self._changed_before: dict[str, str | None] = read_json(self._cache / "changed")
        """What changed under the last job, by an unknown hand, with its status at the end."""
        self._changes_with_jobs = {
            name for name, status in self._changed_before.items() if status_now(name) == status
        }
        self.is_kept = False
        """For its user: whether any of its records is."""
        recorder.digest_of = lambda path: self._digests.digest(self._spelt(path))
        recorder.at_exit = lambda: self._keep_writes(self._recent(whole=True), whole=True)

    @functools.cached_property
    def _writes(self) -> Writes:
        return Writes(self._cache, digest(self._recorder.code))

    def news(self, whole: bool) -> Reads:
        """What is to add to the records that it gave before.

        Only for the `whole` does it look again at the files that are in those.
        """
        recorder = self._recorder
        recorder.collect()
        self._follow_imports()
        found, lacking = self._packages()
        self._in_skipped.cache_clear()
        folders = dict(self._folders(recorder.recent & recorder.listed.keys()))
        paths = self._recent(whole)
        files = dict(self._files(paths & recorder.seen.keys()))
        if whole:
            files |= {self._spelt(path): CHANGED for path in self._changed_inputs()}
        self._digests.save()
        edits = self._rewrites.last_edits([*self._keep_writes(paths, whole), *files])
        own = {
            *recorder.trees,
            *self._builds,
            *(recorder.made if folders else paths & recorder.made),
        }
        written = {self._spelt(path) for path in own if os.path.dirname(path) in recorder.listed}
        for name in {self._spelt(path) for path in paths & recorder.made} & self._told.keys():
            if name not in files:  # which takes it out again
                files[name] = CHANGED
                written.add(name)
        files = {name: seen for name, seen in files.items() if self._told.get(name) != seen}
        self._told |= files
        listed = {self._spelt(path): names for path, names in folders.items()}
        return Reads(digest(recorder.code), files, listed, found, lacking, sorted(written), edits)

    def _recent(self, whole: bool) -> set[str]:
        """The paths to look at. Those that the code turns out to have changed are now its own."""
        recorder = self._recorder
        recorder.collect()
        paths = {*recorder.seen, *recorder.made} if whole else recorder.recent
        recorder.recent = set()
        for path in paths & recorder.seen.keys():
            if (path in recorder.may_write or path in recorder.made) and self._differs(path):
                recorder.rewritten.add(path)
                recorder.made.add(path)
        return paths

    def _keep_writes(self, paths: set[str], whole: bool) -> list[str]:
        """Gives the files that the code has both read and rewritten."""
        made, rewritten = (
            {self._spelt(path) for path in paths & each if not self._skips(path)}
            for each in (self._recorder.made, self._recorder.rewritten)
        )
        self._writes.add(made, rewritten)
        changed = {name: status_now(name) for name in sorted(self._changed)}
        if whole and changed != self._changed_before:
            self._changed_before = changed
            with contextlib.suppress(OSError):
                self._cache.mkdir(parents=True, exist_ok=True)
                (self._cache / "changed").write_text(json.dumps(changed))
        both = []
        for path in paths & self._recorder.made:
            if (name := self._spelt(path)) in made:
                was_read = self._recorder.seen.get(path, ABSENT) not in (ABSENT, PRESENT)
                self._rewrites.note_write(name, was_read and name in rewritten, whole)
                if was_read and name in rewritten:
                    both.append(name)
        return both

    def _differs(self, path: str) -> bool:
        status, _, content = self._recorder.seen[path].partition("=")
        if (now := status_now(path)) is None:
            return status != ABSENT
        return status != PRESENT and (now != status or bool(content and hash_file(path) != content))

    def _files(self, paths: set[str]) -> Iterator[tuple[str, str]]:
        recorder = self._recorder
        for path in paths - recorder.rewritten:
            if self._skips(path) or self._is_built_here(path):
                continue
            name, (status, _, content) = self._spelt(path), recorder.seen[path].partition("=")
            is_input, seen = self._inputs.get(path) == status, None
            if status in (ABSENT, PRESENT):
                # A word of a command is no file just for being absent.
                if path in recorder.may_write or f"{self._here}/".startswith(f"{path}/"):
                    continue
                if f"{path}/".startswith(self._searched) and not path.startswith(f"{self._here}/"):
                    continue
                seen = status if status == _presence(path) else None
            elif is_input and not content:
                continue
            elif (now := self._digests.digest(name, status)) is not None and content in ("", now):
                if is_input:
                    continue
                seen = now
            if seen is None:
                self._changed.add(name)
                # Native code writes unseen. What changes under two jobs in a row, and not between
                # them, is its work.
                again = name in self._changes_with_jobs
                seen = (self._digests.digest(name) or _presence(path)) if again else CHANGED
            yield name, seen

    def _changed_inputs(self) -> Iterator[str]:
        """Native code may have read them at any time. A module is read once."""
        recorder = self._recorder
        for path, status in self._inputs.items():
            is_settled = path in recorder.made or (path.endswith(".py") and path in recorder.seen)
            if not is_settled and status_now(path) != status:
                yield path

    def _folders(self, paths: set[str]) -> Iterator[tuple[str, list[str]]]:
        for path in paths:
            if self._skips(path) or self._is_built_here(path):
                continue
            parts = self._in_output(path)
            if not self._in_dataset(parts) or (len(parts) > 1 and parts[1] not in _built_folders()):
                names = self._recorder.listed[path]
                if path == self._output:
                    names = [name for name in names if not self._in_dataset([name])]
                yield path, names
            elif os.path.exists(f"{path}/{MANIFEST}"):  # which changes with any of its files
                self._recorder.note("read", f"{path}/{MANIFEST}")

    def _in_output(self, path: str) -> list[str]:
        inside = f"{path}/".startswith(f"{self._output}/")
        return path.removeprefix(self._output).split("/")[1:] if inside else []

    def _in_dataset(self, parts: list[str]) -> bool:
        return bool(parts) and (
            parts[0] == self._dataset or self._is_dataset(f"{self._output}/{parts[0]}")
        )

    def _is_built_here(self, path: str) -> bool:
        """Whether it is the build's own work, or part of the very dataset that is being made."""
        if not path.startswith(self._output) or not (parts := self._in_output(path)):
            return False
        is_report = len(parts) <= 2 and parts[-1].endswith((".json", ".lock", ".passed"))
        is_split = len(parts) > 1 and parts[1] in _built_folders()
        is_own = parts[0] == self._dataset and (is_split or is_report)
        return (
            is_own
            or parts[0] in _OF_THE_BUILD
            or (any(part.startswith(".") for part in parts) and self._in_dataset(parts))
        )

    def _skips(self, path: str) -> bool:
        if path in self._recorder.trees or path in self._no_data:
            return True
        parent, _, name = path.rpartition("/")
        return name in NEVER_LISTED or bool(parent and self._in_skipped(parent))

    def _spelt(self, path: str) -> str:
        if path.startswith(f"{self._here}/"):
            return path[len(self._here) + 1 :]
        relative = self._recorder.relative
        if path == self._here or path in relative or os.path.dirname(path) in relative:
            return os.path.relpath(path)
        return path

    def _follow_imports(self) -> None:
        """A module that the process had imported already raises no event."""
        recorder = self._recorder
        while new := {p for p in recorder.recent if p.endswith(".py")} - self._followed:
            self._followed |= new
            self._named.update(*map(imported_tops, new - recorder.made))
            recorder.imports |= self._named
            tops = recorder.imports - recorder.local - {"datakiln"}
            for name, module in list(sys.modules.items()):
                if name.partition(".")[0] in tops:
                    file = getattr(module, "__dict__", {}).get("__file__")
                    if isinstance(file, str) and not hook.in_python(file):
                        recorder.note("read", file)

    def _packages(self) -> tuple[dict[str, list[str]], list[str]]:
        recorder, found, lacking = self._recorder, [], []
        elsewhere = bool(os.environ.get(packages.OWN_ENVIRONMENT))
        tops = recorder.imports - recorder.local - sys.stdlib_module_names - self._looked_up
        self._looked_up |= tops
        for top in sorted(tops):
            spec = packages.find_module(top)
            if spec is None and top in self._named and top not in sys.modules and not elsewhere:
                lacking.append(top)
            if spec is None or top == "datakiln":
                continue
            for place in spec.submodule_search_locations or [spec.origin or ""]:
                if not hook.in_python(place) or not os.path.isdir(folder := os.path.dirname(place)):
                    continue
                usual = folder in recorder.usual_folders and not elsewhere
                names = packages.providers(top, folder)
                found += [(name, "" if usual else self._spelt(folder)) for name in names]
                if not names and spec.origin:  # it was copied there by hand
                    recorder.note_file(spec.origin)
        return packages.with_requirements(found), lacking


def _presence(path: str) -> str:
    return PRESENT if os.path.exists(path) else ABSENT


@functools.cache
def _built_folders() -> set[str]:
    return {*discovery.names("formats"), "splits", "configs"}
