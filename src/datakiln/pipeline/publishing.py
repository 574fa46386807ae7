"""The last step: give a split's shards their manifest, and swap them in."""

import collections
import contextlib
import dataclasses
import hashlib
import os
import shutil
from pathlib import Path

from datakiln.core.errors import KilnError, human_size
from datakiln.core.fingerprint import digest
from datakiln.core.manifest import MANIFEST, Manifest, Shard
from datakiln.core.schema import Json
from datakiln.core.system.store import link_or_copy, remove_tree, restore, swap_in, write_file
from datakiln.formats import get_format
from datakiln.pipeline.describing import describe_split
from datakiln.pipeline.job import Job
from datakiln.pipeline.recipes import SplitRecipe
from datakiln.pipeline.scanning import scan_source
from datakiln.pipeline.sharding import SplitBuilder, builder_of
from datakiln.reading import integrity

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
        scan_source(unforced, recipe.scan.config, list(recipe.scan.origins))
    if not only_describe:
        others = [dataclasses.replace(recipe, split=name) for name in pool]
        for each in (recipe, *others):
            with job.locks.hold(each.lock):
                restore(each.dataset_folder, only=each.folder)
        built = [(unforced, other) for other in others if other.folder.exists()]
        _publish_together([(job, recipe), *built])
        with job.locks.hold(f"the index of {job.dataset.name} as {recipe.format}"):
            root = recipe.dataset_folder / recipe.format
            for file, content in integrity.outdated_index(root, map(Path, siblings)).items():
                write_file(file, content)
    write_file(Path(path), describe_split(Manifest.read(recipe.folder)))


def _publish_together(splits: list[tuple[Job, SplitRecipe]]) -> None:
    job, own = splits[0]
    with contextlib.ExitStack() as locks:
        locks.enter_context(job.locks.hold(own.scan.lock, shared=True))
        for lock in sorted(recipe.lock for _, recipe in splits):
            locks.enter_context(job.locks.hold(lock))
        staged = []
        for its_job, recipe in splits:
            builder, manifest = builder_of(its_job, recipe), integrity.read_intact(recipe.folder)
            if its_job.force or manifest is None or manifest.fingerprint != digest(builder.recipe):
                staged.append((recipe, _stage(job, recipe, builder)))
        for recipe, _ in staged:
            # Once published, shards can be damaged, so no later build may find them waiting.
            for record in recipe.work_folder.glob("*.json"):
                record.unlink()
        for recipe, _ in staged:
            swap_in(recipe.work_folder / "new", recipe.folder, recipe.dataset_folder)
        for recipe, manifest in staged:
            if recipe is not own:
                write_file(recipe.file, describe_split(manifest))
            for parent in recipe.folder.relative_to(job.folders.output).parents:
                with contextlib.suppress(PermissionError):  # for rules that take it as an input
                    os.utime(job.folders.output / parent)
            remove_tree(recipe.work_folder)
            _tell(job, manifest, recipe)


def _stage(job: Job, recipe: SplitRecipe, builder: SplitBuilder) -> Manifest:
    """Put the whole of a split into its work folder's `new`."""
    written = builder.shards(range(len(builder.bounds)))
    builder.refuse_bad_inputs([shard for shard, _ in written])
    files = [(shard, path) for shard, path in written if shard.samples]
    if not files:
        first = written[0][0].rejected[0]
        raise KilnError(f"no input could be used. The first: {first['input']}: {first['reason']}")
    format_, place = get_format(recipe.format), recipe.place
    shards = [
        dataclasses.replace(shard, name=format_.shard_name(place, number, len(files)))
        for number, (shard, _) in enumerate(files)
    ]
    statistics, warnings = _measure(job, shards)
    manifest = Manifest(
        place,
        recipe.format,
        builder.schema,
        shards,
        builder.recipe,
        digest(builder.recipe),
        rejected=builder.scanned["rejected"] + [r for shard, _ in written for r in shard.rejected],
        warnings=builder.scanned["warnings"] + warnings,
        about=builder.about,
        statistics=statistics,
    )
    extras = format_.extras(manifest)
    vouched = {
        name: {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        for name, content in extras.items()
    }
    manifest = dataclasses.replace(manifest, extras=vouched)

    new = recipe.work_folder / "new"
    remove_tree(new)
    new.mkdir()
    for shard, (_, path) in zip(shards, files, strict=True):
        link_or_copy(path, new / shard.name)
    for name, content in (extras | {MANIFEST: manifest.to_bytes()}).items():
        write_file(new / name, content)
    _keep_foreign_files(recipe, new)
    return manifest


def _keep_foreign_files(recipe: SplitRecipe, new: Path) -> None:
    """What a user put into the split's folder moves on into the new one."""
    if not recipe.folder.exists():
        return
    ours = integrity.own_names(recipe.folder)
    owns = get_format(recipe.format).owns
    for path in recipe.folder.iterdir():
        target = new / path.name
        if path.name in ours or owns(recipe.place, path.name) or target.exists():
            continue
        if path.is_symlink():
            target.symlink_to(os.readlink(path))
        elif path.is_dir():
            shutil.copytree(path, target, symlinks=True)
        else:
            link_or_copy(path, target)


def _measure(job: Job, shards: list[Shard]) -> tuple[Json, list[str]]:
    spec, samples = job.dataset, sum(shard.samples for shard in shards)
    counts: collections.Counter[str] = collections.Counter()
    for shard in shards:
        counts.update(shard.counts)
    statistics: Json = {}
    warnings: list[str] = []
    for transform in spec.transforms.values():
        measured, noticed = transform.report(counts, samples)
        statistics |= measured
        warnings += noticed
    if spec.shards and spec.shards > len(shards):
        warnings.append(f"{samples:,} samples fill only {len(shards):,} of {spec.shards:,} shards")
    if _sorted_by_class(shards):
        warnings.append("most shards hold a single class: set `shuffle: true` to mix them")
    return statistics, warnings


def _sorted_by_class(shards: list[Shard]) -> bool:
    classes = [{k for k, count in enumerate(shard.class_counts) if count} for shard in shards]
    alone = [found for found in classes if len(found) == 1]
    return 2 * len(alone) > len(shards) and len(set().union(*alone)) > 1


def _tell(job: Job, manifest: Manifest, recipe: SplitRecipe) -> None:
    shards = "1 shard" if len(manifest.shards) == 1 else f"{len(manifest.shards):,} shards"
    size = human_size(manifest.size)
    job.note(f"built {recipe.folder}: {manifest.samples:,} samples, {shards}, {size}")
    for warning in manifest.warnings:
        job.warn(f"{manifest.place.dataset}: {warning}")
    if rejected := manifest.rejected:
        lines = [f"\n  {entry['input']}: {entry['reason']}" for entry in rejected[:_LISTED]]
        if len(rejected) > _LISTED:
            lines.append(f"\n  and {len(rejected) - _LISTED:,} more, which the manifest lists")
        job.warn(f"{manifest.place}: {len(rejected):,} left out:{''.join(lines)}")
