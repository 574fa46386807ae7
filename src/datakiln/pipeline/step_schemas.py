"""Finds the schemas that only the results of steps can tell."""

import numpy as np

from datakiln.core.hashes import Lookup
from datakiln.core.schema import Json
from datakiln.core.system.store import remove_tree
from datakiln.pipeline import step_cache
from datakiln.pipeline.job import Job
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import slices
from datakiln.pipeline.source_split import SourceSplit


def learn_schemas(
    job: Job, recipe: ScanRecipe, source_splits: list[SourceSplit], lock: Lock
) -> Json:
    """Find the steps' schemas, and tidy their caches. Gives the classes that steps name."""
    folder, own_steps = recipe.kept_folder / "steps", source_splits[0].steps
    if job.force and not own_steps.first:
        remove_tree(folder)
    step_cache.remove_damaged(folder)
    learnt: dict[str, Json] = {}
    used: dict[str, list[tuple[SourceSplit, int]]] = {}
    classes: Json = {}
    # The first one's rows show the schemas of all that are read alike.
    for source_split in source_splits:
        steps = source_split.steps
        steps.rows.description["learnt"] = learnt.setdefault(steps.recipe(), {})
        steps.learn(source_split.rows, lock.classes)
        for at in steps.cached:
            used.setdefault(steps.cache_folder(at).name, []).append((source_split, at))
        own = {name: field for name, field in steps.fields().items() if ": " in name}
        classes |= {name: f["class_names"] for name, f in own.items() if "class_names" in f}
    names = list(recipe.spec.transforms)
    others = names[: own_steps.first] + names[own_steps.stop :]  # across a `flat_map`
    spared = {own_steps.dependencies.keys[name][:8] for name in others}
    for path in (path for path in folder.glob("*") if path.name[:8] not in spared):
        if path.name not in used:
            remove_tree(path)
        else:
            tables = [source_split.table for source_split, _ in used[path.name]]
            each = [
                t.fingerprints(np.arange(s.start, s.stop)) for t in tables for s in slices(t.count)
            ]
            source_split, at = used[path.name][0]
            source_split.steps.cache(at).tidy(Lookup(np.concatenate(each).view("<u8")[::2]))
    return classes
