"""Checks a whole config, and reports all of its problems at once."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from datakiln.config import variants
from datakiln.config.models import Config, DatasetOptions, DatasetSpec, ProjectOptions
from datakiln.config.names import check_names
from datakiln.config.problems import Location, Problem, describe, explain
from datakiln.core import discovery
from datakiln.core.errors import KilnError, closest, suggest
from datakiln.core.options import Folders, Options
from datakiln.core.schema import Json
from datakiln.sources.base import Source
from datakiln.transforms.base import Transform

Model = TypeVar("Model", bound=Options)


def load_config(paths: Sequence[Path] = (Path("config.yaml"),), overrides: Any = None) -> Config:
    """Read and check config files. Later files, and then `overrides`, are merged over the first."""
    from datakiln.config.yaml_file import read_yaml

    data: Any = None
    problems: list[Problem] = []
    lines: dict[Location, int] = {}
    for path in paths:
        content, lines, repeated = read_yaml(path)
        data = _merge(data, content or {})
        problems += repeated
    origin = " with ".join(str(path) for path in paths)
    data = _merge(data, overrides) if overrides else data
    return check_config(data, origin, lines if len(paths) == 1 else {}, problems)


def _merge(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return base | {key: _merge(base.get(key), value) for key, value in top.items()}


def check_config(
    data: Any,
    origin: str = "The config",
    lines: Mapping[Location, int] | None = None,
    known_problems: Iterable[Problem] = (),
) -> Config:
    problems = list(known_problems)
    project = _validate(ProjectOptions, data, (), problems)
    folders = _folders(project or ProjectOptions.model_validate({}), problems)
    declared = data.get("datasets") if isinstance(data, dict) else None
    declared = {str(k): v for k, v in declared.items()} if isinstance(declared, dict) else {}
    specs = {name: _check_dataset(name, raw, problems) for name, raw in declared.items()}
    problems += check_names(specs, folders)
    if problems or project is None:
        raise KilnError(describe(problems, origin, lines or {}))
    datasets = {name: spec for name, spec in specs.items() if spec}
    return Config(folders, datasets, project.tfds_catalog)


def parse_dataset(name: str, raw: Json) -> DatasetSpec:
    """Check one dataset on its own, as a job does."""
    problems: list[Problem] = []
    spec = _check_dataset(name, raw, problems)
    if spec is None:
        raise KilnError(describe(problems, "The config", {}))
    return spec


def _folders(project: ProjectOptions, problems: list[Problem]) -> Folders:
    output, downloads = Path(project.output_dir), Path(project.downloads_dir)
    figures = project.figures_dir or str(output / "figures")
    for key, folder in (("output_dir", output), ("downloads_dir", downloads)):
        if os.path.lexists(folder) and not folder.is_dir():
            problems.append(Problem((key,), f"{folder} is not a folder: give another path"))
    return Folders(output, downloads, figures.rstrip("/") or "/")


def _validate(
    model: type[Model], data: Any, at: Location, problems: list[Problem], *siblings: str
) -> Model | None:
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        problems += explain(error, model, data, at, siblings)
        return None


def _check_dataset(name: str, raw: Any, problems: list[Problem]) -> DatasetSpec | None:
    at, before = ("datasets", name), len(problems)
    if not isinstance(raw, dict):
        problems.append(Problem(at, "should be a mapping that has at least `source`"))
        return None
    if not raw.get("configs"):
        return _check_options(name, raw, at, problems)
    # The options of a step that is a key may be complete only with those of a config.
    steps = [*_step_keys(), "pack"]
    whole = _check_options(name, {k: v for k, v in raw.items() if k not in steps}, at, problems)
    if whole is None:
        return None
    at_configs, found = (*at, "configs"), {}
    problems += variants.check_variant_names(whole, at_configs)
    known = ("source", *DatasetOptions.model_fields, *steps, *type(whole.source).model_fields)
    for config, overrides in (whole.configs or {}).items():
        own = (*at_configs, config)
        if refused := list(variants.check_overrides(overrides, steps, known, own)):
            problems += refused
        elif spec := _check_options(name, variants.overridden(raw, overrides), own, problems):
            found[config] = spec
    whole = variants.share_scan(whole.model_copy(update={"raw": raw}), found, at_configs, problems)
    return None if len(problems) > before else whole


def _step_keys() -> list[str]:
    return [name for name in discovery.built_in("transforms") if _transform(name).key_order]


def _check_options(
    name: str, raw: Json, at: Location, problems: list[Problem]
) -> DatasetSpec | None:
    before = len(problems)
    common = {key: raw[key] for key in raw if key in DatasetOptions.model_fields}
    options = _validate(DatasetOptions, common, at, problems)
    keys = _step_keys()
    steps = _check_steps(raw, keys, at, problems)
    shared = ("source", *DatasetOptions.model_fields, *keys)
    own = {key: value for key, value in raw.items() if key not in shared}
    source_name: Any = raw.get("source")
    if not discovery.has("sources", source_name):
        known = discovery.names("sources")
        what = f"no source {source_name!r}" if "source" in raw else "is required"
        problems.append(Problem((*at, "source"), f"{what}: {suggest(source_name, known)}"))
        misspelt = [str(key) for key in own if closest(key, shared)]
        problems += [Problem((*at, key), suggest(key, shared)) for key in misspelt]
        return None
    model = discovery.member("sources", source_name, "SOURCE")
    source: Source | None = _validate(model, own, at, problems, *shared)
    transforms: dict[str, Transform] = {}
    seen: Counter[str] = Counter()
    for key, place, step in steps:
        seen[key] += 1
        transforms[key if seen[key] == 1 else f"{key} {seen[key]}"] = step
        if model.holds is not None and step.acts_on and step.acts_on not in model.holds:
            cure = f"the source {source_name} has no {step.acts_on} to {key}: remove {key}"
            problems.append(Problem(place, cure))
    if options is None or len(problems) > before:
        return None
    for key, step in transforms.items():
        transforms[key] = step.in_dataset(source_name, bool(options.pack))
    if source and source.shuffle_seed is not None and "shuffle" not in raw:
        options = options.model_copy(update={"shuffle": source.shuffle_seed})
    return DatasetSpec.model_construct(
        **dict(options),
        name=name,
        source_name=source_name,
        raw=raw,
        source=source,
        transforms=transforms,
    )


def _transform(name: str) -> type[Transform]:
    found: type[Transform] = discovery.member("transforms", name, "TRANSFORM")
    return found


def _check_steps(
    raw: Json, keys: list[str], at: Location, problems: list[Problem]
) -> list[tuple[str, Location, Transform]]:
    """The name, place and options of each step, in the order in which they run."""
    steps, listed = [], raw.get("steps")
    for number, entry in enumerate(listed if isinstance(listed, list) else []):
        steps.append(_check_entry(entry, (*at, "steps", str(number)), problems))
    for name in sorted(keys, key=lambda name: _transform(name).key_order or 0):
        if raw.get(name) is not None:
            step = _validate(_transform(name), raw[name], (*at, name), problems)
            steps.append((name, (*at, name), step) if step else None)
    return [step for step in steps if step]


def _check_entry(
    entry: Any, at: Location, problems: list[Problem]
) -> tuple[str, Location, Transform] | None:
    """One item of `steps`: `{name: {options}}`, or `{name: main option, further options}`."""
    keys = list(entry) if isinstance(entry, dict) else []
    names = [key for key in keys if key in discovery.built_in("transforms")]
    names = names or [key for key in keys if discovery.has("transforms", key)]
    if keys and not names:
        advice = suggest(keys[0], discovery.names("transforms"))
        problems.append(Problem(at, f"no step {keys[0]!r}: {advice}"))
        return None
    if len(names) == 1:
        name, model = names[0], _transform(names[0])
        beside = {key: value for key, value in entry.items() if key != name}
        if model.main_option and not isinstance(entry[name], dict):
            step = _check_short_form(model, name, entry[name], beside, at, problems)
            return (name, (*at, name), step) if step else None
        if not beside:
            step = _validate(model, entry[name], (*at, name), problems)
            return (name, (*at, name), step) if step else None
    cure = "should be one step with its options, as in `- resize: {size: 64}`"
    problems.append(Problem(at, cure))
    return None


def _check_short_form(
    model: type[Transform],
    name: str,
    main: Any,
    beside: Json,
    at: Location,
    problems: list[Problem],
) -> Transform | None:
    key = model.main_option or ""
    if key in beside:
        problems.append(Problem((*at, key), f"is already given after `{name}:`. Remove it"))
    found: list[Problem] = []
    step = _validate(model, beside | {key: main}, at, found)
    for problem in found:
        is_main = problem.at[: len(at) + 1] == (*at, key)
        problems.append(Problem((*at, name), problem.message) if is_main else problem)
    return step
