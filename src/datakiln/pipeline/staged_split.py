"""Puts the whole of a split together in its work folder, with its manifest."""

import collections
import dataclasses
import hashlib
import json
import os
from pathlib import Path

from datakiln.config import DatasetSpec
from datakiln.core import moments
from datakiln.core.errors import KilnError, human_size
from datakiln.core.fingerprint import digest
from datakiln.core.folds import FOLDS
from datakiln.core.manifest import MANIFEST, META, Manifest, Shard
from datakiln.core.schema import Json
from datakiln.core.system.store import link_or_copy, remove_tree, write_file
from datakiln.formats import get_format
from datakiln.pipeline import token_counts
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.export import export
from datakiln.pipeline.fold_index import index_folds
from datakiln.pipeline.recipes import RECORDS, SplitRecipe
from datakiln.pipeline.samples import SAMPLES, SampleList
from datakiln.pipeline.shard_size import SHARD_BYTES
from datakiln.pipeline.shards import SplitBuilder
from datakiln.reader import integrity


@dataclasses.dataclass(frozen=True)
class Staged:
    recipe: SplitRecipe
    folder: Path
    manifest: Manifest
    samples: SampleList
    filtered: int
    """How many of the manifest's `rejected`, at its end, a step left out on purpose."""
    ours: set[str]
    """The files of this build and of the one that it replaces."""


def stage(recipe: SplitRecipe, builder: SplitBuilder) -> Staged:
    spec, format_, split_id = recipe.scan.spec, get_format(recipe.format), recipe.split_id
    of_format = format_.check(builder.records.schema)
    written = builder.shards(range(len(builder.bounds)))
    samples, bad, unwanted = builder.samples(written)
    if bad and spec.on_error == "fail":
        raise refusal(spec.name, bad)
    filled = [each for each in written if each.shard.samples]
    if not filled:
        first = [*bad, *unwanted][0]
        raise KilnError(f"no input could be used. The first: {first['input']}: {first['reason']}")
    shards = [
        dataclasses.replace(each.shard, name=format_.shard_name(split_id, number, len(filled)))
        for number, each in enumerate(filled)
    ]
    statistics, warnings = _measure(spec, shards)
    removed, filtered = json.loads(recipe.scan.left_out_file(recipe.split).read_bytes())
    unwanted = filtered + unwanted
    tokens, noticed = token_counts.of_chats(samples.results.counts, samples.results.kept, unwanted)
    statistics, warnings = statistics | tokens | builder.statistics, warnings + noticed
    complete = builder.recipe | (
        {RECORDS: builder.digest_of(samples)} if recipe.scan.recorded else {}
    )
    manifest = Manifest(
        split_id,
        recipe.format,
        builder.records.schema,
        shards,
        complete,
        digest(complete),
        rejected=removed + bad + unwanted,
        relabelled=builder.relabelled,
        warnings=builder.warnings + warnings + of_format,
        about=builder.about,
        statistics=statistics,
    )
    extras = format_.extras(manifest) | {SAMPLES: samples.to_bytes()}
    if builder.folds is not None:
        classes = len(manifest.class_names or ())
        extras[FOLDS] = index_folds(spec, builder.folds, samples.results, classes).to_bytes()
    vouched = {
        name: {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        for name, content in extras.items()
    }

    new = recipe.work_folder / "new"
    remove_tree(new)
    new.mkdir()
    for shard, each in zip(shards, filled, strict=True):
        link_or_copy(each.path, new / shard.name)
    manifest = dataclasses.replace(manifest, extras=vouched | export(manifest, new))
    for name, content in (extras | {MANIFEST: manifest.to_bytes()}).items():
        write_file(new / name, content)
    before = _built_before(recipe, manifest)
    integrity.keep_foreign_files(recipe.folder, new, before)
    integrity.retire_caches(new, recipe.format)
    ours = before | integrity.own_files(manifest) | format_.trainer_caches
    return Staged(recipe, new, manifest, samples, len(unwanted), ours)


def _built_before(recipe: SplitRecipe, coming: Manifest) -> set[str]:
    """The files in the split's folder that a build wrote."""
    folder, manifest = recipe.folder, integrity.read_or_none(recipe.folder)
    if manifest or not (folder / META).exists():
        return integrity.own_files(manifest)
    # The manifest is damaged, so only their names tell.
    owns = get_format(recipe.format).owns
    shards = {name for name in os.listdir(folder) if owns(recipe.split_id, name)}
    return shards | integrity.own_files(coming)


def _measure(spec: DatasetSpec, shards: list[Shard]) -> tuple[Json, list[str]]:
    samples = sum(shard.samples for shard in shards)
    counts: collections.Counter[str] = collections.Counter()
    for shard in shards:
        counts.update(shard.counts)
    statistics: Json = {}
    warnings: list[str] = []
    for transform in spec.transforms.values():
        measured, noticed = transform.report(counts, samples)
        statistics |= measured
        warnings += noticed
    for name, total in moments.of_shards([shard.moments for shard in shards]).items():
        statistics[name] = moments.mean_and_std(total)
    largest = max(shard.size for shard in shards)
    if spec.stable and largest > 4 * SHARD_BYTES:
        warnings.append(
            f"a shard has {human_size(largest)}: raise `shards`, which rewrites them once"
        )
    if not spec.stable and spec.shards and spec.shards > len(shards):
        warnings.append(f"{samples:,} samples fill only {len(shards):,} of {spec.shards:,} shards")
    if not spec.stable and _sorted_by_class(shards):
        warnings.append("most shards hold a single class: set `shuffle: true` to mix them")
    return statistics, warnings


def _sorted_by_class(shards: list[Shard]) -> bool:
    alone = [set(shard.class_counts) for shard in shards if len(shard.class_counts) == 1]
    return 2 * len(alone) > len(shards) and len(set().union(*alone)) > 1
