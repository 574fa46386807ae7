"""`configs`: adds a variant's steps to the rows that were scanned and assigned for all."""

import json

import numpy as np

from datakiln.core.schema import Json
from datakiln.core.system.store import write_blocks, write_file
from datakiln.pipeline import stages
from datakiln.pipeline.dependencies import Dependencies, has_reached
from datakiln.pipeline.input_checks import check_inputs
from datakiln.pipeline.job import Job
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.pack import plan_rows
from datakiln.pipeline.photo_cache import checked_photos
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.source_split import SourceSplit
from datakiln.pipeline.step_schemas import learn_schemas


def add_variant(job: Job, recipe: ScanRecipe) -> None:
    """Call it once the shared scan is assigned. The variant then has that stage's result too."""
    with (
        job.locks.hold(f"making {recipe.lock} for {job.dataset.variant}", quiet=True),
        job.locks.hold(recipe.lock, shared=True),
        job.locks.hold(recipe.cache_lock, shared=True),
    ):
        assigned = recipe.shared.finished("assigned")
        own = [step for step in job.dataset.transforms if step not in assigned["inputs"]]
        files = {step: recipe.input_files(step, job.threads) for step in own}
        is_forced = job.force and recipe.result("assigned").get("run") != job.run
        if has_reached(job, recipe, files, "assigned") and not is_forced:
            return
        check_inputs(files.values(), recipe.folders)
        assigned["inputs"] |= {step: each.summary for step, each in files.items()}
        dependencies = Dependencies(recipe, assigned["inputs"])
        assigned |= {"run": job.run, "token": dependencies.renew()}
        dependencies.adopt_shared()
        source_splits = _open(job, recipe, assigned)
        assigned["variant lock"] = _learn(job, recipe, source_splits, *assigned["classes"])
        assigned["about"] |= stages.about_tokens(recipe, source_splits[0].steps)
        if job.dataset.pack:
            _pack(recipe, assigned, source_splits)
        dependencies.save(whole=True)
        write_file(recipe.result_file("assigned"), json.dumps(assigned).encode())


def _open(job: Job, recipe: ScanRecipe, assigned: Json) -> list[SourceSplit]:
    """Each with the rows from which a dataset of its own would learn the schemas."""
    found, checked = [], checked_photos(job.dataset)
    for name, description in zip(recipe.source_splits, assigned["rows"], strict=True):
        description["learnt"] = {}
        steps = stages.open_steps(recipe, assigned, name, name, job.threads, checked)
        candidates = recipe.shared.order(f"candidates of {name}")
        found.append(SourceSplit(steps, np.arange(steps.rows.count) if steps.first else candidates))
    return found


def _learn(
    job: Job, recipe: ScanRecipe, splits: list[SourceSplit], classes: Json, options: Json
) -> str:
    """Gives the digest of the lock file's section for the classes that its own steps name."""
    own_steps = recipe.spec.transforms.keys() - recipe.shared.spec.transforms.keys()
    shared = {name: classes[name] for name in classes if name.split(": ")[0] not in own_steps}
    known = _known_classes(recipe, classes, options) | shared
    named = learn_schemas(job, recipe, splits, Lock(known))
    lock = Lock({name: named[name] for name in named if name not in shared}, options)
    return recipe.variant_lock_file.prepare(
        lock, recipe.result_file("assigned").with_suffix(".lock")
    )


def _known_classes(recipe: ScanRecipe, of_dataset: Json, options: Json) -> Json:
    """Its own, continued by those of the variants with the same maps, so that all number alike."""

    def locked(variant: str | None) -> Json:
        lock = recipe.lock_file_of(variant).read(with_lists=False)
        return lock.classes if lock.class_options == options else {}

    def maps(overrides: Json) -> list[Json]:
        return [step for step in (dataset.raw | overrides).get("steps") or () if "map" in step]

    dataset, known = recipe.shared.spec, locked(recipe.spec.variant)
    configs = dataset.configs or {}
    own = maps(configs[str(recipe.spec.variant)])
    alike = [locked(name) for name in configs if own and maps(configs[name]) == own]
    for other in [*alike, of_dataset if maps({}) == own else {}]:
        for field, names in other.items():
            if names[: len(before := known.get(field, []))] == before:
                known[field] = names
    return known


def _pack(recipe: ScanRecipe, assigned: Json, source_splits: list[SourceSplit]) -> None:
    by_name, splits = {each.name: each for each in source_splits}, {}
    for name, facts in assigned["splits"].items():
        steps = (by_name.get(name) or by_name["train"]).steps
        removed, filtered = json.loads(recipe.shared.left_out_file(name).read_bytes())
        rows = recipe.shared.order(name)
        splits[name] = SourceSplit(steps, rows, removed, filtered, facts["warnings"])
    stages.warn_of_leaks([splits[name] for name in by_name])
    for name, split in splits.items():
        assigned["splits"][name] |= plan_rows(
            recipe, name, split, assigned["about"].get("tokens", {})
        )
        write_blocks(recipe.order_file(name), [split.rows.astype("<i8").data])
        write_file(recipe.left_out_file(name), json.dumps([split.removed, split.filtered]).encode())
