"""Tells whether splits that are carved from the same samples come from the same division."""

from collections.abc import Mapping
from typing import TypeVar

from datakiln.core.manifest import Manifest
from datakiln.core.schema import Json

Folder = TypeVar("Folder")

_DIVIDING = (
    "source",
    "options",
    "on_error",
    "exclude",
    "limit",
    "decontaminate",
    "dedupe",
    "near_copies",
    "compared",
    "holdout",
    "stable",
)
"""The keys of a recipe that decide which samples of the source's `train` go to which split."""


def why_mixed(
    held_out: Folder, others: Mapping[Folder, Manifest], manifest: Manifest
) -> str | None:
    """Why a split must not be used beside `others`, the splits of its config that go with it.

    The fault is always the held-out split's: `train` on its own does no harm.
    """
    if manifest.split_id.split == "train":
        return None
    train = {folder: other for folder, other in others.items() if other.split_id.split == "train"}
    for folder, other in (train or others).items():
        if _from_another_division(manifest.recipe, other.recipe, bool(train)):
            return (
                f"{held_out} and {folder} come from different builds, so they may share samples. "
                f"Build {manifest.split_id.dataset} again."
            )
    return None


def _from_another_division(own: Json, other: Json, train: bool) -> bool:
    if "holdout" in own and (train or "holdout" in other):
        return _division(own) != _division(other)
    return train and "dedupe" in other and own["inputs"]["source"] != other["inputs"]["source"]


def _division(recipe: Json) -> list[object]:
    versions = recipe.get("versions", {})  # which format version 1 lacks
    return [
        recipe["inputs"]["source"],
        versions.get("pipeline"),
        versions.get("copies"),
        versions.get(f"source {recipe['source']}"),
        *(recipe.get(key) for key in _DIVIDING),
    ]
