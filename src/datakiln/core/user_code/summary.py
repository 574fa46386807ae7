"""Turns what a recorder has seen into the record that is kept."""

import functools
import os
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from datakiln.core import discovery
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST
from datakiln.core.options import Folders
from datakiln.core.system.digests import DigestCache, status_of
from datakiln.core.system.inputs import hash_file
from datakiln.core.user_code import hook, packages
from datakiln.core.user_code.finding import imported_tops
from datakiln.core.user_code.reads import ABSENT, CHANGED, NEVER_LISTED, PRESENT, Reads, Writes
from datakiln.core.user_code.recorder import Recorder

_CREDENTIALS = (
    *(".aws", ".azure", ".config/gcloud", ".kaggle", ".netrc", ".ssh"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
)
"""Below the home folder. A new key changes no data."""


class Summary:
    def __init__(self, recorder: Recorder, folders: Folders, dataset: str, cache: Path) -> None:
        """`cache` is a folder for what only saves work."""
        self._recorder, self._cache, self._dataset = recorder, cache.absolute(), dataset
        self._here, self._output = os.getcwd(), os.path.abspath(folders.output)
        self._builds = {self._output, *map(os.path.abspath, (folders.downloads, folders.figures))}
        self._secret = {os.path.expanduser(f"~/{each}") for each in _CREDENTIALS}
        self._skips = functools.cache(self._skips_tree)

    def reads(self, inputs: Mapping[str, str]) -> Reads:
        """`inputs` has the status of files that the recipe vouches for. They need no entry."""
        recorder = self._recorder
        recorder.collect()
        self._follow_imports()
        found, lacking = self._packages()
        self._skips.cache_clear()
        folders = dict(self._folders())
        files = self._files(inputs)
        code = digest(recorder.code)
        writes = Writes(self._cache, code)
        changed = {path for path in files if files[path] == CHANGED}
        # Native code writes unseen. A file that changes under two builds in a row is its work.
        again = changed & writes.changed_before(recorder.began)
        files |= {path: _presence(path) for path in again} | DigestCache(self._cache).digests(again)
        self._keep_writes(changed)
        recorder.at_exit = functools.partial(self._keep_writes, changed)
        own = {*recorder.made, *recorder.trees, *self._builds}
        written = {self._spelt(path) for path in own if os.path.dirname(path) in folders}
        listed = {self._spelt(path): names for path, names in folders.items()}
        return Reads.merged([Reads(code, files, listed, found, lacking, sorted(written))])

    def _keep_writes(self, changed: set[str]) -> None:
        recorder = self._recorder
        recorder.collect()
        recorder.rewritten |= {path for path in recorder.may_write if self._differs(path)}
        made, rewritten = (
            {self._spelt(path) for path in paths if not self._skips(path)}
            for paths in (recorder.made, recorder.rewritten)
        )
        writes = Writes(self._cache, digest(recorder.code))
        writes.add(made, rewritten, changed, time.time())

    def _differs(self, path: str) -> bool:
        status, _, content = self._recorder.seen.get(path, PRESENT).partition("=")
        try:
            now = status_of(os.stat(path))
        except (OSError, ValueError):
            return status != ABSENT
        return status != PRESENT and (now != status or bool(content and hash_file(path) != content))

    def _files(self, inputs: Mapping[str, str]) -> dict[str, str]:
        recorder = self._recorder
        for path in recorder.may_write | recorder.made.intersection(recorder.seen):
            if self._differs(path):
                recorder.rewritten.add(path)
                recorder.made.add(path)
        files, statuses, contents = {}, {}, {}
        for path, sight in list(recorder.seen.items()):
            if path in recorder.rewritten or self._skips(path) or self._is_built_here(path):
                continue
            status, _, content = sight.partition("=")
            if sight not in (ABSENT, PRESENT):
                if content or inputs.get(path) != status:
                    name = self._spelt(path)
                    statuses[name], contents[name] = status, content
            # A word of a command is no file just for being absent.
            elif not (path in recorder.may_write or f"{self._here}/".startswith(f"{path}/")):
                files[self._spelt(path)] = sight if sight == _presence(path) else CHANGED
        digests = DigestCache(self._cache).digests(statuses, statuses)
        for name, content in contents.items():
            if name not in digests or content not in ("", digests[name]):
                files[name] = CHANGED
            elif not content or inputs.get(os.path.abspath(name)) != statuses[name]:
                files[name] = digests[name]
        return files

    def _folders(self) -> Iterator[tuple[str, list[str]]]:
        for path, names in list(self._recorder.listed.items()):
            if self._skips(path) or self._is_built_here(path):
                continue
            parts = self._in_output(path)
            if parts is None or (len(parts) > 1 and parts[1] not in _built_folders()):
                yield path, names
            elif os.path.exists(f"{path}/{MANIFEST}"):  # which changes with any of its files
                self._recorder.note("read", f"{path}/{MANIFEST}")

    def _in_output(self, path: str) -> list[str] | None:
        inside = f"{path}/".startswith(f"{self._output}/")
        return path.removeprefix(self._output).split("/")[1:] if inside else None

    def _is_built_here(self, path: str) -> bool:
        """Whether it is the build's own work, or part of the very dataset that is being made."""
        if not path.startswith(self._output) or not (parts := self._in_output(path)):
            return False
        is_own = parts[0] == self._dataset and len(parts) > 1 and parts[1] in _built_folders()
        return is_own or any(part.startswith(".") for part in parts)

    def _skips_tree(self, path: str) -> bool:
        if path in self._recorder.trees or path in self._secret:
            return True
        parent, _, name = path.rpartition("/")
        return name in NEVER_LISTED or bool(parent and self._skips(parent))

    def _spelt(self, path: str) -> str:
        if path.startswith(f"{self._here}/"):
            return path[len(self._here) + 1 :]
        relative = self._recorder.relative
        if path == self._here or path in relative or os.path.dirname(path) in relative:
            return os.path.relpath(path)
        return path

    def _follow_imports(self) -> None:
        """A module that the process had imported already raises no event."""
        recorder, done = self._recorder, set()
        while new := {path for path in recorder.seen if path.endswith(".py")} - done:
            done |= new
            recorder.imports.update(*map(imported_tops, new))
            for name, module in list(sys.modules.items()):
                if name.partition(".")[0] in recorder.imports - recorder.local:
                    file = getattr(module, "__dict__", {}).get("__file__")
                    if isinstance(file, str) and not hook.in_python(file):
                        recorder.note("read", file)

    def _packages(self) -> tuple[dict[str, list[str]], list[str]]:
        recorder, found, lacking = self._recorder, [], []
        elsewhere = bool(os.environ.get(packages.OWN_ENVIRONMENT))
        for top in sorted(recorder.imports - recorder.local - sys.stdlib_module_names):
            spec = packages.find_module(top)
            if spec is None and top not in sys.modules and not elsewhere:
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
