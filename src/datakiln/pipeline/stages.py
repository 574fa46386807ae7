"""The stages that change how many samples a split has: `flat_map`, `decontaminate` and `pack`."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.hashes import ABSENT, Lookup
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.schema import Array, Json
from datakiln.core.system.store import remove_tree
from datakiln.pipeline.decontaminate import Exams
from datakiln.pipeline.dedupe import dedupe
from datakiln.pipeline.lock_file import Lock
from datakiln.pipeline.pack import PackedSteps
from datakiln.pipeline.pieces import Pieces
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import Rows
from datakiln.pipeline.source_split import SourceSplit
from datakiln.pipeline.steps import Steps
from datakiln.transforms.tokenize import Tokenize


def clean_and_divide(
    recipe: ScanRecipe,
    splits: list[SourceSplit],
    lock: Lock,
    learn: Callable[[list[SourceSplit]], Json],
) -> list[Pieces]:
    """Decontaminate and dedupe the source's samples, and again their pieces after each `flat_map`.

    Args:
        learn: Finds the schemas of the steps that follow a `flat_map`, and gives their classes.

    Returns:
        The last rows of each of the source's splits.
    """
    spec, found = recipe.spec, [Pieces(split) for split in splits]
    exams = Exams(spec.decontaminate) if spec.decontaminate else None
    while True:
        current = [each.split for each in found]
        for split in current if exams or spec.runs_steps_first else ():
            split.steps.save(use=True)
            if exams:
                exams.remove_from(split)
        for train in (split for split in current if split.name == "train" and spec.dedupe):
            dedupe(recipe, train, [other for other in current if other is not train], lock)
        if not current[0].steps.divides:
            break
        for number, each in enumerate(found):
            folder = recipe.folder / f"pieces-{number}-{each.split.steps.stop}"
            remove_tree(folder)
            found[number] = each.divided(recipe, folder)
        lock.classes |= learn([each.split for each in found])
        for before, after in zip(current, found, strict=True):
            own = after.split  # it goes on with the same lists
            own.removed, own.filtered, own.warnings = (
                before.removed,
                before.filtered,
                before.warnings,
            )
    if exams and not exams.has_seen_text:
        fields = abridge(list(splits[0].steps.schemas[0]))
        raise KilnError(f"`decontaminate` needs text, and the records have {fields}.")
    if spec.holdout and "seq_lengths" in splits[0].table.schema:
        raise KilnError(
            "a holdout of packed rows would put parts of one sample on both sides. Give `holdout` "
            "to the datasets that are packed."
        )
    if spec.pack:
        warn_of_leaks(splits)
    return found


def warn_of_leaks(splits: Sequence[SourceSplit]) -> None:
    """The audit compares packed rows, in which it cannot see a sample."""
    for train in (split for split in splits if split.name == "train"):
        keys = Lookup(train.table.keys(train.rows))
        for other in (split for split in splits if split is not train):
            if len(rows := other.rows[keys.find(other.table.keys(other.rows)) != ABSENT]):
                other.warnings.append(
                    f"train has a copy of {plural(len(rows), 'sample')} of {other.name}, such as "
                    f"{abridge(other.table.names(rows[:3]))}. Set `dedupe: true`."
                )


def run_ahead(recipe: ScanRecipe, split: SourceSplit, rows: Array) -> None:
    """Fill the steps' caches for some rows. What fails here is met again, and reported, later."""
    split.steps.fill(rows)
    later = list(recipe.spec.transforms.values())[split.steps.stop :]
    # Only all the pieces can tell a schema that has to be learnt.
    if recipe.spec.pack and later and not any(step.learns_schema for step in later):
        split.steps.save(use=True)
        dropped = [each.row for each in split.steps.left_out(rows)]
        if len(rows := rows[~np.isin(rows, dropped)]):
            with tempfile.TemporaryDirectory(dir=recipe.folder) as folder:
                pieces = Pieces(SourceSplit(split.steps, rows)).divided(recipe, Path(folder)).split
                pieces.steps.fill(pieces.rows)
                pieces.steps.dependencies.save(whole=True)


def about_tokens(recipe: ScanRecipe, steps: Steps) -> Json:
    """For a manifest's `about`: what `pack` and the figures need to know of the tokenizer."""
    own = [step for step in recipe.spec.transforms.values() if isinstance(step, Tokenize)]
    fields = steps.schemas[-1]
    has_whole_samples = any(f.meta.get("tokens") for f in fields.values())
    if own and (has_whole_samples or not own[-1].padding):
        return {"tokens": own[-1].facts(recipe.folders)}
    return {}


def open_steps(
    recipe: ScanRecipe,
    assigned: Json,
    source_split: str,
    split: str,
    threads: int,
    checked: CheckedPhotos | None,
) -> Steps:
    """What makes the records of an assigned split. Its `rows` are those that the order names."""
    number = recipe.source_splits.index(source_split)
    description, inputs = assigned["rows"][number], assigned["inputs"]
    rows = Rows(recipe.folder / description.get("folder", str(number)), description)
    steps = Steps(recipe, rows, inputs, threads, checked)
    if packed := assigned["splits"][split].get("packed"):
        return PackedSteps(recipe, Rows(recipe.folder / packed["folder"], packed), inputs, steps)
    return steps
