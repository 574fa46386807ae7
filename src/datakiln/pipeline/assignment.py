"""From a source's parts to each split's rows, in their order.

`merge_parts` settles the fields and the classes, `filter_rows` runs filters ahead on a range of
rows, and `assign_splits` decides. Each does whatever the ones before it have left undone, so a
small dataset needs no job for any of them.
"""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator

import numpy as np

from datakiln.core.errors import KilnError
from datakiln.core.manifest import HAS_PIECES
from datakiln.core.schema import LABEL, Array, Json
from datakiln.core.system.inputs import InputFiles
from datakiln.core.system.store import remove_tree, write_blocks, write_file
from datakiln.pipeline import exclude, selection, stable, stages
from datakiln.pipeline.bad_inputs import refusal
from datakiln.pipeline.class_numbers import number_classes, open_classes
from datakiln.pipeline.dependencies import Dependencies, has_reached
from datakiln.pipeline.folds import deal_folds
from datakiln.pipeline.holdout import hold_out
from datakiln.pipeline.input_checks import check_inputs
from datakiln.pipeline.job import Job
from datakiln.pipeline.pack import plan_rows
from datakiln.pipeline.part_cache import PartCache
from datakiln.pipeline.photo_cache import checked_photos
from datakiln.pipeline.pool import Pool
from datakiln.pipeline.recipes import FOLDS_OF_TRAIN, ScanRecipe, Stage
from datakiln.pipeline.relabel import list_changes, relabel
from datakiln.pipeline.rows import Rows, slices
from datakiln.pipeline.scan import Scanner
from datakiln.pipeline.shard_counts import stable_shards
from datakiln.pipeline.source_split import SourceSplit
from datakiln.pipeline.step_schemas import learn_schemas
from datakiln.pipeline.steps import Steps
from datakiln.pipeline.variants import add_variant
from datakiln.sources._path_fields import scan_source


def merge_parts(
    job: Job, config: str | None, source_splits: list[str], in_parts: bool = False
) -> None:
    """Settle a source's fields and classes. It is `in_parts` if `scan_part` jobs have just run."""
    _reach(
        "merged", job, ScanRecipe(job.dataset, job.folders, config, tuple(source_splits)), in_parts
    )


def assign_splits(
    job: Job,
    config: str | None,
    source_splits: list[str],
    in_parts: bool = False,
    merged: bool = False,
) -> None:
    """Decide each row's split and place. It is `merged` if a `merge_parts` job has just run."""
    recipe = ScanRecipe(job.dataset, job.folders, config, tuple(source_splits))
    shared_job = dataclasses.replace(job, spec=recipe.shared.spec)
    _reach("assigned", shared_job, recipe.shared, in_parts, redo=not merged)
    if job.dataset.variant:
        add_variant(job, recipe)


def filter_rows(
    job: Job, config: str | None, source_splits: list[str], part: int, parts: int
) -> None:
    """Run the filters on one of several ranges of the rows, into the steps' caches."""
    recipe = ScanRecipe(job.dataset, job.folders, config, tuple(source_splits))
    with job.locks.hold(recipe.lock, shared=True), job.locks.hold(recipe.cache_lock, shared=True):
        for source_split in _source_splits(job, recipe, recipe.finished("merged")):
            rows = np.array_split(source_split.rows, parts)[part]
            if job.dataset.runs_steps_first:
                stages.run_ahead(recipe, source_split, rows)
            elif selection.is_filtered(job.dataset, source_split.name):
                for some in slices(len(rows)):
                    source_split.steps.left_out(rows[some])
            source_split.steps.dependencies.save(whole=True)


def _reach(stage: Stage, job: Job, recipe: ScanRecipe, in_parts: bool, redo: bool = True) -> None:
    # Splits that are being built from this scan share `recipe.lock`, and must not hold up a look.
    with job.locks.hold(f"making {recipe.lock}", quiet=True):
        files = {step: recipe.input_files(step, job.threads) for step in job.dataset.components}

        is_done = functools.partial(has_reached, job, recipe, files)
        is_forced = job.force and redo and recipe.result("merged").get("run") != job.run
        if is_done(stage) and not is_forced:
            return
        with job.locks.hold(recipe.lock), job.locks.hold(recipe.cache_lock), _or_nothing(recipe):
            if is_forced or not is_done("merged"):
                _clear(recipe)
                _save(recipe, "merged", _merge(job, recipe, files, in_parts))
            if stage == "assigned":
                _save(recipe, "assigned", _assign(job, recipe))


@contextlib.contextmanager
def _or_nothing(recipe: ScanRecipe) -> Iterator[None]:
    try:
        yield
    except Exception:
        _clear(recipe)
        raise


def _clear(recipe: ScanRecipe) -> None:
    for stage in ("assigned", "merged"):
        (recipe.folder / f"{stage}.json").unlink(missing_ok=True)
    remove_tree(recipe.folder)


def _save(recipe: ScanRecipe, stage: Stage, result: Json) -> None:
    write_file(recipe.result_file(stage), json.dumps(result).encode())


def _write_rows(recipe: ScanRecipe, name: str, rows: Array) -> None:
    write_blocks(recipe.order_file(name), [np.ascontiguousarray(rows, "<i8").data])


def _merge(job: Job, recipe: ScanRecipe, files: dict[str, InputFiles], in_parts: bool) -> Json:
    spec, digests, locked = job.dataset, files["source"].digests, recipe.lock_file.digest()
    cache = PartCache(
        recipe.parts_folder, files["source"], not in_parts, job.force and not in_parts
    )
    scanner = Scanner(recipe, job.threads, digests, cache)
    inputs = {step: each.summary for step, each in files.items()}
    check_inputs(files.values(), recipe.folders)
    dependencies = Dependencies(recipe, inputs)
    token = dependencies.renew()
    dependencies.begin("source")
    try:
        scan_source(spec.source, scanner)
    finally:
        if "source" not in recipe.recorded:  # whose record tells
            files["source"].check_unchanged()
    dependencies.save(whole=True)
    excluded = exclude.read_names(recipe)
    _refuse_bad_inputs(recipe, scanner, excluded)

    lock = recipe.lock_file.read(with_lists=False)
    said = open_classes(recipe, lock, scanner.collected[recipe.source_splits[0]].schema)
    source_splits = []
    classes: Json = {}
    for name, collected in scanner.collected.items():
        own, numbers, warnings = number_classes(collected.schema, lock.classes)
        rows = collected.finish(numbers.get(LABEL))
        later = {n: each.tolist() for n, each in numbers.items() if n != LABEL or not rows.labelled}
        rows.description |= {"classes": own, "numbers": later, "learnt": {}}
        steps = Steps(recipe, rows, inputs, job.threads, checked_photos(spec))
        source_splits.append(SourceSplit(steps, collected.usable, scanner.rejected[name]))
        classes, said = own | classes, said + warnings
    cache.tidy()
    relabel(recipe, source_splits)

    rejected = {entry["input"] for source_split in source_splits for entry in source_split.removed}
    found = exclude.exclude(recipe, source_splits, excluded) if excluded else set()
    unknown = exclude.unknown_names(recipe, excluded - found - rejected) if excluded else []
    for source_split in source_splits:
        source_split.rows = selection.candidates(spec, source_split)
        _write_rows(recipe, f"candidates of {source_split.name}", source_split.rows)
    if spec.configs:  # whose steps go on from the numbers that the dataset had without them
        classes |= {name: own for name, own in lock.classes.items() if ": " in name}
    classes |= learn_schemas(job, recipe, source_splits, lock)
    dependencies.save(whole=True)
    return {
        "run": job.run,
        "token": token,
        "inputs": inputs,
        "locks": [locked],
        "rows": [source_split.table.description for source_split in source_splits],
        "removed": [source_split.removed for source_split in source_splits],
        "classes": [classes, lock.class_options],
        "warnings": scanner.warnings + unknown,
        "said": said,
        "about": scanner.about,
    }


def _refuse_bad_inputs(recipe: ScanRecipe, scanner: Scanner, excluded: set[str]) -> None:
    rejected = [entry for split in recipe.source_splits for entry in scanner.rejected[split]]
    bad = [entry for entry in rejected if entry["input"] not in excluded]
    if bad and recipe.spec.on_error == "fail":
        raise refusal(recipe.spec.name, bad)
    for name, collected in scanner.collected.items():
        if not len(collected.usable):
            reasons = [f"\n  {r['input']}: {r['reason']}" for r in scanner.rejected[name][:20]]
            raise KilnError(f"{name} has no usable samples: check its input.{''.join(reasons)}")


def _source_splits(job: Job, recipe: ScanRecipe, merged: Json) -> list[SourceSplit]:
    source_splits = []
    for number, name in enumerate(recipe.source_splits):
        rows = Rows(recipe.folder / str(number), merged["rows"][number])
        steps = Steps(recipe, rows, merged["inputs"], job.threads, checked_photos(job.dataset))
        source_splits.append(
            SourceSplit(steps, recipe.order(f"candidates of {name}"), merged["removed"][number])
        )
    return source_splits


def _assign(job: Job, recipe: ScanRecipe) -> Json:
    spec, merged, lock = job.dataset, recipe.finished("merged"), recipe.lock_file.read()
    lock.classes, lock.class_options = merged["classes"]
    source_splits, said = _source_splits(job, recipe, merged), merged["said"]
    if merged["about"].get(HAS_PIECES) and spec.holdout and not spec.holdout.group_by:
        raise KilnError(
            "a holdout here would put pieces of one sample on both sides. Give `holdout` or "
            "`folds` to the dataset that has the `flat_map`, or move that step here, or name the "
            "field that the pieces share as `holdout.group_by`."
        )
    for source_split in source_splits:
        selection.select(spec, source_split)
    if spec.looks_for_copies and not spec.audit and (checked := checked_photos(spec)):
        checked.merge(
            sum(source_split.table.count for source_split in source_splits)
        )  # as an audit does at its end
    divided = stages.clean_and_divide(
        recipe, source_splits, lock, lambda s: learn_schemas(job, recipe, s, lock)
    )
    about = merged["about"] | stages.about_tokens(recipe, divided[0].split.steps)
    about |= {} if divided[0].parents is None else {HAS_PIECES: True}
    splits: Json = {}
    for source_split, pieces in zip(source_splits, divided, strict=True):
        own, steps = {source_split.name: source_split.rows}, pieces.split.steps
        if source_split.name == "train" and spec.holdout:
            pool = Pool(recipe, source_split)
            own, warnings = hold_out(pool, lock)
            said += warnings
            if spec.folds:
                folds = np.zeros(source_split.table.count, np.int16)
                folds[own["train"]], warnings = deal_folds(pool, own["train"], lock)
                said += warnings
            del pool  # whose columns are as long as the data
            if redundant := source_split.redundant:
                source_split.remove(redundant)
                own = {name: rows[~np.isin(rows, list(redundant))] for name, rows in own.items()}
        for name, rows in own.items():
            split = SourceSplit(steps, _in_order(recipe, name, steps.rows, pieces.of(rows)))
            if name == source_split.name:
                split.removed, split.filtered = source_split.removed, source_split.filtered
                split.warnings = source_split.warnings
            packed = plan_rows(recipe, name, split, about.get("tokens", {})) if spec.pack else {}
            _write_rows(recipe, name, split.rows)
            splits[name] = {"warnings": merged["warnings"] + split.warnings} | packed
            splits[name]["relabelled"] = list_changes(source_split.table, rows)
            if spec.folds and name == "train":
                samples = split.rows if pieces.parents is None else pieces.parents[split.rows]
                _write_rows(recipe, FOLDS_OF_TRAIN, folds[samples])
            if spec.stable and (spec.configs or not spec.shards):  # a config may unset it
                splits[name]["shards"] = stable_shards(recipe, name, steps.rows, split.rows, lock)
            left_out = [split.removed, split.filtered]
            write_file(recipe.left_out_file(name), json.dumps(left_out).encode())
        steps.dependencies.save(whole=True)
    kept = {key: merged[key] for key in ("run", "token", "inputs")}
    kept |= {"rows": [each.split.table.description for each in divided], "about": about}
    kept |= {"classes": [lock.classes, lock.class_options]} if spec.configs else {}
    locked = recipe.lock_file.prepare(lock, recipe.folder / "lock")
    return kept | {"locks": [*merged["locks"], locked], "splits": splits, "said": said}


def _in_order(recipe: ScanRecipe, split: str, table: Rows, rows: Array) -> Array:
    spec = recipe.spec
    if not len(rows):
        raise KilnError(f"no piece of the samples of {split} is left. Add data, or hold out more.")
    if spec.stable:
        return stable.order(table, rows, spec)
    if spec.shuffle_seed is not None:
        return np.random.RandomState(spec.shuffle_seed).permutation(rows)
    return rows
