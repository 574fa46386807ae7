"""Turns what a recorder has seen into the record that is kept."""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from datakiln.core import discovery
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST
from datakiln.core.options import Folders
from datakiln.core.system.digests import DigestCache, status_now
from datakiln.core.system.inputs import hash_file
from datakiln.core.user_code import hook, packages
from datakiln.core.user_code.code_files import imported_tops
from datakiln.core.user_code.reads import ABSENT, CHANGED, NEVER_LISTED, PRESENT, Reads, Writes
from datakiln.core.user_code.recorder import JOURNAL, Recorder

_NO_DATA = (
    *(".aws", ".azure", ".config/gcloud", ".kaggle", ".netrc", ".ssh"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".cache/matplotlib", ".cache/fontconfig"),
)
"""Below the home folder: credentials, and lists of fonts."""


class Summary:
    def __init__(
        self,
        recorder: Recorder,
        folders: Folders,
        dataset: str,
        cache: Path,
        inputs: Mapping[str, str],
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
        }
        self._no_data = {os.path.expanduser(f"~/{each}") for each in _NO_DATA}
        searched = (f"{os.path.abspath(each)}/" for each in recorder.usual_folders)
        self._searched = (
            *(each for each in searched if not f"{self._here}/".startswith(each)),
            os.path.join(tempfile.gettempdir(), JOURNAL),
        )
        """Libraries look for their parts in each folder of `sys.path`."""
        self._in_skipped = functools.cache(self._skips)
        self._told: dict[str, str] = {}
        self._followed: set[str] = set()
        self._named: set[str] = set()
        """The modules that the user's own `import` statements name."""
        self._looked_up: set[str] = set()
        self._changed: set[str] = set()
        self.is_kept = False
        """For its user: whether any of its records is."""
        recorder.digest_of = lambda path: self._digests.digest(self._spelt(path))
        recorder.at_exit = lambda: self._keep_writes(self._recent(whole=True))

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
        self._keep_writes(paths)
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
        return Reads(digest(recorder.code), files, listed, found, lacking, sorted(written))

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

    def _keep_writes(self, paths: set[str]) -> None:
        made, rewritten = (
            {self._spelt(path) for path in paths & each if not self._skips(path)}
            for each in (self._recorder.made, self._recorder.rewritten)
        )
        self._writes.add(made, rewritten, self._changed, time.time())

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
                # Native code writes unseen. What changes under two builds in a row is its work.
                again = name in self._writes.changed_before(recorder.began)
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
            if parts is None or (len(parts) > 1 and parts[1] not in _built_folders()):
                yield path, self._recorder.listed[path]
            elif os.path.exists(f"{path}/{MANIFEST}"):  # which changes with any of its files
                self._recorder.note("read", f"{path}/{MANIFEST}")

    def _in_output(self, path: str) -> list[str] | None:
        inside = f"{path}/".startswith(f"{self._output}/")
        return path.removeprefix(self._output).split("/")[1:] if inside else None

    def _is_built_here(self, path: str) -> bool:
        """Whether it is the build's own work, or part of the very dataset that is being made."""
        if not path.startswith(self._output) or not (parts := self._in_output(path)):
            return False
        is_report = len(parts) <= 2 and parts[-1].endswith((".json", ".lock", ".passed"))
        is_split = len(parts) > 1 and parts[1] in _built_folders()
        is_own = parts[0] == self._dataset and (is_split or is_report)
        return (
            is_own
            or parts[0] in ("figures", "report.html")
            or any(part.startswith(".") for part in parts)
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
