"""The last step: swap a pool's splits in, and say what changed."""

import contextlib
import dataclasses
import os
from pathlib import Path

from datakiln.core.errors import KilnError, abridge, human_size, plural
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json
from datakiln.core.system.store import remove_tree, restore, swap_in, write_file
from datakiln.pipeline import failures
from datakiln.pipeline.assignment import assign_splits
from datakiln.pipeline.changes import Changes, compare, renumbering
from datakiln.pipeline.dependencies import Dependencies
from datakiln.pipeline.descriptions import describe_split
from datakiln.pipeline.job import Job
from datakiln.pipeline.recipes import RECORDS, ScanRecipe, SplitRecipe
from datakiln.pipeline.samples import read_samples
from datakiln.pipeline.shards import SplitBuilder
from datakiln.pipeline.staged_split import Staged, stage
from datakiln.reader import integrity

_LISTED = 10


def build_split(
    job: Job,
    path: str,
    split: Json,
    pool: list[str],
    siblings: list[str],
    scan: bool,
    only_describe: bool,
) -> None:
    """Write what is missing of a split, and publish it.

    `pool` names the other splits that are carved from the same samples. Those that are built come
    along, and all are published or none. `siblings` are the folders of all splits of the config.
    """
    recipe = SplitRecipe.from_json(job.dataset, job.folders, split)
    unforced = dataclasses.replace(job, force=False)
    if scan:
        assign_splits(job, recipe.scan.config, list(recipe.scan.source_splits))
    if not only_describe:
        names = dict.fromkeys([*pool, *_with_other_classes(job, recipe, siblings)])
        others = [dataclasses.replace(recipe, split=name) for name in names]
        for each in (recipe, *others):
            with job.locks.hold(each.lock, quiet=True):
                restore(each.dataset_folder, only=each.folder)
        built = [(unforced, other) for other in others if other.folder.exists()]
        _publish_together([(job, recipe), *built])
        with job.locks.hold(f"the index of {job.dataset.name} as {recipe.format}"):
            root = recipe.dataset_folder / recipe.format
            for file, content in integrity.outdated_index(root, map(Path, siblings)).items():
                write_file(file, content)
    _describe(Path(path), Manifest.read(recipe.folder))


def _with_other_classes(job: Job, recipe: SplitRecipe, siblings: list[str]) -> list[str]:
    """The built splits whose classes are not those that this one is going to have."""
    if len(recipe.scan.source_splits) < 2:
        return []
    with job.locks.hold(recipe.scan.lock, shared=True):
        coming = SplitBuilder(job, recipe).records.schema
    built = [integrity.read_or_none(Path(folder)) for folder in siblings]
    return [
        manifest.split_id.split
        for manifest in built
        if manifest and manifest.split_id.split != recipe.split
        if any(f.class_names != coming.get(n, f).class_names for n, f in manifest.schema.items())
    ]


def _publish_together(splits: list[tuple[Job, SplitRecipe]]) -> None:
    job, own = splits[0]
    with contextlib.ExitStack() as locks:
        locks.enter_context(job.locks.hold(own.scan.lock, shared=True))
        locks.enter_context(job.locks.hold(own.scan.cache_lock, shared=True))
        for lock in sorted(recipe.lock for _, recipe in splits):
            locks.enter_context(job.locks.hold(lock, quiet=True))
        staged, intact = [], [integrity.read_intact(recipe.folder) for _, recipe in splits]
        retries = any(failures.due(r, m, job.run) for (_, r), m in zip(splits, intact, strict=True))
        dependencies = Dependencies(own.scan, own.scan.finished("assigned")["inputs"])
        for (its_job, recipe), old in zip(splits, intact, strict=True):
            builder = SplitBuilder(its_job, recipe)
            is_fresh = (
                old and _has_recipe(old, builder.recipe) and dependencies.gave(recipe.folder, old)
            )
            if its_job.force or retries or not is_fresh:
                staged.append(stage(recipe, builder))
        before = [(each, integrity.read_or_none(each.recipe.folder)) for each in staged]
        replaced = [(each, manifest) for each, manifest in before if manifest]
        _refuse_a_great_loss(job, replaced)
        changes = _changes(replaced, staged)
        for each in staged:
            # Once published, shards can be damaged, so no later build may find them waiting.
            for record in each.recipe.work_folder.glob("*.npz"):
                record.unlink()
        _update_lock_file(job, own.scan)
        same = {
            each.recipe.folder: each.recipe.folder.stat()
            for each, old in replaced
            if describe_split(old) == describe_split(each.manifest) and not job.force
        }
        for each in staged:
            swap_in(each.folder, each.recipe.folder, own.dataset_folder, each.ours)
        dependencies.vouch_for((each.recipe.folder, each.manifest) for each in staged)
        for each in staged:
            if each.recipe is not own:
                _describe(each.recipe.file, each.manifest)
            _date(job, each.recipe.folder, same.get(each.recipe.folder))
            failures.note(each.recipe, each.manifest, job.run)
            remove_tree(each.recipe.work_folder)
            _tell(job, each)
        _tell_changes(job, own, changes)
        if moved := dependencies.changed_meanwhile():
            job.warn(f"{own.scan.name}: {abridge(moved)} changed during the build. Run it again.")


def _has_recipe(manifest: Manifest, recipe: Json) -> bool:
    return digest(recipe) == digest({k: v for k, v in manifest.recipe.items() if k != RECORDS})


def _describe(file: Path, manifest: Manifest) -> None:
    if not (file.is_file() and file.read_bytes() == describe_split(manifest)):
        write_file(file, describe_split(manifest))


def _date(job: Job, folder: Path, as_before: os.stat_result | None) -> None:
    """For rules that take a split's folder, or one above it, as their input."""
    with contextlib.suppress(PermissionError):
        if as_before:
            os.utime(folder, ns=(as_before.st_atime_ns, as_before.st_mtime_ns))
            return
        for parent in folder.relative_to(job.folders.output).parents:
            os.utime(job.folders.output / parent)


def _update_lock_file(job: Job, scan: ScanRecipe) -> None:
    """Only now, so that a build which fails decides nothing."""
    with job.locks.hold(f"the lock file of {job.dataset.name}", quiet=True):
        assigned = scan.finished("assigned")
        if scan.lock_file.digest() != assigned["locks"][-1]:
            scan.lock_file.write(scan.folder / "lock")
        if scan.spec.variant and scan.variant_lock_file.digest() != assigned["variant lock"]:
            scan.variant_lock_file.write(scan.result_file("assigned").with_suffix(".lock"))
    for warning in assigned["said"]:
        job.warn(f"{scan.shared.name}: {warning}")


def _refuse_a_great_loss(job: Job, replaced: list[tuple[Staged, Manifest]]) -> None:
    """Under `on_error: skip`, a disk that is not mounted would else replace good data."""
    same_options = [
        (old.samples, new.manifest.samples)
        for new, old in replaced
        if digest({key: old.recipe.get(key) for key in new.recipe.options})
        == digest(new.recipe.options)
    ]
    had, has = sum(old for old, _ in same_options), sum(new for _, new in same_options)
    if job.dataset.on_error == "skip" and not job.force and 2 * has < had:
        raise KilnError(
            f"only {has:,} of its {had:,} samples are left, so the last build is kept. Check that "
            f"its input is all there. If that is right, run `datakiln clean {job.dataset.name}`, "
            "and build again."
        )


def _changes(replaced: list[tuple[Staged, Manifest]], staged: list[Staged]) -> Changes:
    old = {
        new.recipe.split: (manifest, samples)
        for new, manifest in replaced
        if manifest.recipe.get("versions", {}).get("pipeline", 0) > 1  # before, keys were others
        if (samples := read_samples(new.recipe.folder, manifest))
    }
    new = {each.recipe.split: (each.manifest, each.samples) for each in staged}
    return compare(old, new if old else {})


def _tell_changes(job: Job, recipe: SplitRecipe, changes: Changes) -> None:
    name = recipe.scan.name
    if changes.by_kind:
        job.changes.append(f"changed in {name}: {changes}")
    if changes.renumbered:
        job.warn(f"{name}: {renumbering(changes)}.")
    if changes.into_train:
        job.warn(
            f"{name}: {changes.into_train:,} held-out samples moved into train. A model trained "
            f"from now on cannot be scored on the old held-out splits, nor an older model on the "
            "new ones."
        )


def _tell(job: Job, staged: Staged) -> None:
    manifest = staged.manifest
    shards = plural(len(manifest.shards), "shard")
    size = human_size(manifest.size)
    built = f"built {staged.recipe.folder}: {manifest.samples:,} samples, {shards}, {size}"
    filtered = f"; {staged.filtered:,} left out by a filter, which the manifest lists"
    job.note(built + filtered if staged.filtered else built)
    for warning in manifest.warnings:
        job.warn(f"{manifest.split_id.dataset}: {warning}")
    if rejected := manifest.rejected[: len(manifest.rejected) - staged.filtered]:
        lines = [f"\n  {entry['input']}: {entry['reason']}" for entry in rejected[:_LISTED]]
        if len(rejected) > _LISTED:
            lines.append(f"\n  and {len(rejected) - _LISTED:,} more, which the manifest lists")
        job.warn(f"{manifest.split_id}: {len(rejected):,} left out:{''.join(lines)}")
