"""Keeps what the user's functions read, and drops all results that hang on something outdated."""

import contextlib
import functools
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json
from datakiln.core.system.inputs import InputFiles, changed
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import WORK, remove_tree, write_file
from datakiln.core.user_code.reads import CHANGED, Writes
from datakiln.core.user_code.rewrites import Rewrites
from datakiln.core.user_code.summary import Summary
from datakiln.pipeline.job import STATE, Job
from datakiln.pipeline.reads_file import Entry
from datakiln.pipeline.recipes import ScanRecipe, SplitRecipe, Stage

_SOURCE = "source"


class Dependencies:
    """Of one scan, and of the splits that are made from it."""

    def __init__(self, recipe: ScanRecipe, inputs: Mapping[str, Json]) -> None:
        """`inputs` has the summary of each component's input files."""
        self._recipe, self._inputs = recipe, inputs
        self._file, self._recorded = recipe.reads_file, recipe.recorded
        self._dataset = recipe.folders.output / recipe.spec.name
        self._rewrites = Rewrites(STATE / "rewritten")

    @functools.cached_property
    def keys(self) -> dict[str, str]:
        """A step's stays the same as the source's input grows."""
        recipe, keys = self._recipe, {}
        reading = [recipe.reading(source_split) for source_split in recipe.source_splits]
        keys[_SOURCE] = digest([reading, self._inputs[_SOURCE]])
        so_far: list[object] = []
        for name, step in recipe.spec.transforms.items():
            so_far += [name, step.recipe_options(), step.version, self._inputs[name]]
            keys[name] = digest(so_far)
        return keys

    def _entry(self, step: str) -> Entry | None:
        entry = self._file.entries().get(step)
        return entry if entry and entry.key == self.keys[step] else None

    def _why_stale(self, step: str, in_job: bool = True) -> str | None:
        if entry := self._entry(step):
            reads, writes = entry.reads, self._writes()
            # What a handler of `atexit` rewrites is in the record as merely read.
            late = {path: "" for each in writes for path in each.rewritten if path in reads.files}
            edits = {**late, **reads.rewritten}
            edited = self._rewrites.why_stale(edits, reads.files, remember=not in_job)
            return edited or reads.why_stale(self._recipe.reads_cache(step), writes)
        return "what its functions read is not recorded"

    def why_stale(self, in_job: bool = False) -> str | None:
        return next(filter(None, (self._why_stale(s, in_job) for s in self._recorded)), None)

    def gave(self, folder: Path, manifest: Manifest, steps_only: bool = False) -> bool:
        """Whether a built split was made from what is recorded now."""
        name = str(folder.relative_to(self._dataset))
        steps = (step for step in self._recorded if not (steps_only and step == _SOURCE))
        entries = map(self._entry, steps)
        return all(each and each.built.get(name) == manifest.fingerprint for each in entries)

    # For jobs

    def renew(self) -> str:
        """Before a scan, with its locks: forget what is outdated. Gives what `is_latest` takes."""
        recipe, entries, are_outdated = self._recipe, {}, False
        for step, key in self.keys.items():
            is_stale = step in self._recorded and (are_outdated or bool(self._why_stale(step)))
            # A source's rows have fingerprints, but each step's results hang on those before it.
            are_outdated |= is_stale and step != _SOURCE
            for folder in recipe.kept_folder.glob(f"steps/{key[:8]}-*") if are_outdated else ():
                remove_tree(folder)
            if step in self._recorded:
                old = None if is_stale else self._entry(step)
                entries[step] = old or Entry(key, _code_in(recipe.input_files(step)))
        if are_outdated:
            held = recipe.spec.holdout.sizes if recipe.spec.holdout else ()
            for format in recipe.spec.formats:
                for split in (*recipe.source_splits, *held):
                    remove_tree(SplitRecipe(recipe, split, format).work_folder)
        self._file.write(entries)
        if not entries:
            return ""
        write_file(recipe.kept_folder / "latest", (token := secrets.token_hex(8)).encode())
        return token

    def adopt_shared(self) -> None:
        """For a variant: what the functions of the scan that it shares have read counts for it."""
        for step, entry in self._recipe.shared.reads_file.entries().items():
            with self._locked():
                self._file.add(step, self.keys[step], entry.reads)

    def is_latest(self, token: str) -> bool:
        """A scan that a failed run left may be older than the record."""
        with contextlib.suppress(OSError):
            return not self._recorded or (self._recipe.kept_folder / "latest").read_text() == token
        return False

    def begin(self, step: str) -> None:
        """Call it before a component runs. Raises KilnError if its code is no longer the scan's."""
        component = self._recorded.get(step)
        if component is None or component.summaries:
            return
        recipe, files, entry = self._recipe, self._recipe.input_files(step), self._entry(step)
        statuses = files.statuses
        if not files.match(self._inputs[step]):
            if entry is None or entry.code != _code_in(files):
                raise changed(f"the code of its {step}")
            for path in statuses:  # so that the record says what the recipe cannot
                component.recorder.note("read", path)
            statuses = {}
        folders, cache = recipe.folders, recipe.reads_cache(step)
        component.recorder.folder = (self._dataset / WORK).absolute()
        summary = Summary(
            component.recorder, folders, recipe.spec.name, cache, statuses, self._rewrites
        )
        component.summaries.append(summary)

    def save(self, whole: bool = False) -> None:
        """Call it before any result is kept, and for the `whole` when a stage has ended."""
        for step, component in self._recorded.items():
            for summary in component.summaries:
                reads = summary.news(whole)
                if reads.to_json().keys() - {"code"} or not summary.is_kept:
                    with self._locked():
                        self._file.add(step, self.keys[step], reads)
                    summary.is_kept = True
            if step == _SOURCE and whole:  # it runs once
                component.summaries.clear()

    def vouch_for(self, splits: Iterable[tuple[Path, Manifest]]) -> None:
        """Call it once they are published."""
        built = {str(at.relative_to(self._dataset)): each.fingerprint for at, each in splits}
        if self._recorded and built:
            with self._locked():
                entries = self._file.entries()
                for entry in entries.values():
                    kept = {at: f for at, f in entry.built.items() if (self._dataset / at).exists()}
                    entry.built = kept | built
                self._file.write(entries)

    def changed_meanwhile(self) -> list[str]:
        """The files that changed while they were read, and not by the functions' own hand."""
        entries = self._file.entries().values()
        files = {path for e in entries for path, seen in e.reads.files.items() if seen == CHANGED}
        return sorted(files.difference(*(each.made for each in self._writes()))) if files else []

    def _writes(self) -> list[Writes]:
        entries = self._file.entries().items()
        return [Writes(self._recipe.reads_cache(step), each.reads.code) for step, each in entries]

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        recipe = self._recipe
        return Locks(recipe.folders.output).hold(f"the reads in {recipe.cache_lock}", quiet=True)


def _code_in(files: InputFiles) -> str:
    return digest({name: each for name, each in files.digests.items() if name.startswith("code/")})


def has_reached(job: Job, recipe: ScanRecipe, files: dict[str, InputFiles], stage: Stage) -> bool:
    """Whether a stage has finished, from these files and from what the functions read now."""
    done = recipe.result(stage)
    if not (done and all(files[step].match(done["inputs"][step]) for step in files)):
        return False
    dependencies = Dependencies(recipe, done["inputs"])
    is_of_this_run = bool(job.run) and done["run"] == job.run
    return dependencies.is_latest(done["token"]) and (
        is_of_this_run or not dependencies.why_stale(in_job=True)
    )
