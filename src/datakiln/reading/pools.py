"""Tells whether splits that are carved from the same samples come from the same division."""

from collections.abc import Mapping
from typing import TypeVar

from datakiln.core.manifest import Manifest

Folder = TypeVar("Folder")


def why_mixed(
    held_out: Folder, others: Mapping[Folder, Manifest], manifest: Manifest
) -> str | None:
    """Why a split must not be used beside `others`, the splits of its config that go with it.

    The fault is always the held-out split's: `train` on its own does no harm.
    """
    if manifest.place.split == "train":
        return None
    train = {folder: other for folder, other in others.items() if other.place.split == "train"}
    for folder, other in (train or others).items():
        if _from_another_division(manifest.recipe, other.recipe, bool(train)):
            return (
                f"{held_out} and {folder} come from different builds, so they may share samples. "
                f"Build {manifest.place.dataset} again."
            )
    return None


def _from_another_division(
    own: Mapping[str, object], other: Mapping[str, object], train: bool
) -> bool:
    if "holdout" in own and (train or "holdout" in other):
        keys = ("source", "options", "holdout", "dedupe", "on_error")
        return _input(own) != _input(other) or any(own.get(k) != other.get(k) for k in keys)
    return train and "dedupe" in other and _input(own) != _input(other)


def _input(recipe: Mapping[str, object]) -> object:
    inputs = recipe["inputs"]
    assert isinstance(inputs, dict)
    return inputs["source"]
