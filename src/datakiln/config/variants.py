"""`configs`: variants of a dataset, which share its scan and its splits."""

from collections.abc import Collection, Iterator
from typing import Any

from datakiln.config.models import DatasetSpec
from datakiln.config.problems import Location, Problem
from datakiln.core.errors import suggest
from datakiln.core.schema import Json
from datakiln.transforms.base import Transform

_OWN_KEYS = ("steps", "formats", "shard_size", "shards")
"""With the steps that are keys, these act only once the samples have their splits."""


def check_overrides(
    overrides: Json, step_keys: Collection[str], all_keys: Collection[str], at: Location
) -> Iterator[Problem]:
    allowed = [key for key in (*step_keys, *_OWN_KEYS) if key in all_keys]
    for key in overrides:
        if key not in all_keys:
            yield Problem((*at, key), suggest(key, allowed))
        elif key not in allowed:
            cure = (
                "is the same for all configs, as they share the scan and the splits. Set it on the "
                f"dataset, or declare another dataset. A config may set {', '.join(allowed)}"
            )
            yield Problem((*at, key), cure)


def overridden(dataset: Json, overrides: Json) -> Json:
    """A config's keys. Mappings are merged, and `null` removes a key."""
    either = {"shard_size", "shards"}
    dropped = {"configs", *(either if either & set(overrides) else ())}
    return _merged({key: dataset[key] for key in dataset if key not in dropped}, overrides)


def _merged(base: Json, top: Json) -> Json:
    found: dict[str, Any] = base | top
    for key, value in top.items():
        if value is None:
            del found[key]
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            found[key] = _merged(base[key], value)
    return found


def share_scan(
    whole: DatasetSpec, variants: dict[str, DatasetSpec], at: Location, problems: list[Problem]
) -> DatasetSpec:
    """The dataset with its configs. It keeps only the steps that decide its splits."""
    steps = list(whole.transforms.items())
    last = max((at + 1 for at, (_, step) in enumerate(steps) if _decides(whole, step)), default=0)
    deciding = dict(steps[:last])
    shared = whole.model_copy(update={"transforms": deciding})
    wanted = [(name, step.recipe_options()) for name, step in deciding.items()]
    for name, variant in variants.items():
        own = [(key, step.recipe_options()) for key, step in variant.transforms.items()]
        if own[: len(wanted)] != wanted:
            cure = (
                "the dataset's first steps decide the splits that all configs share: start with "
                f"the same steps ({', '.join(deciding)})"
            )
            problems.append(Problem((*at, name, "steps"), cure))
        elif any(step.divides for step in list(variant.transforms.values())[last:]):
            cure = "all configs share their samples: put `flat_map` among the dataset's steps"
            problems.append(Problem((*at, name, "steps"), cure))
    changes = {"shared": shared, "source": shared.source, "decontaminate": shared.decontaminate}
    variants = {n: each.model_copy(update=changes | {"variant": n}) for n, each in variants.items()}
    return shared.model_copy(update={"variants": variants})


def _decides(spec: DatasetSpec, step: Transform) -> bool:
    """Whether it runs before the samples have their splits."""
    is_checked = bool(spec.decontaminate) and step.learns_schema
    return step.divides or is_checked or (step.selects and spec.filters_first)


def check_variant_names(spec: DatasetSpec, at: Location) -> Iterator[Problem]:
    """A config's folder lies where a split's does in a dataset without configs."""
    splits = ("train", "val", "test", *(spec.holdout.sizes if spec.holdout else ()))
    taken = {split.lower(): "a split" for split in splits}
    for name in spec.configs or ():
        if other := taken.get(name.lower()):
            yield Problem((*at, name), f"is also the name of {other}: choose another")
        taken[name.lower()] = "a config, but for its case"
