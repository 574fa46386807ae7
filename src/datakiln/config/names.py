"""Checks that the names of datasets and splits give distinct, safe paths and targets."""

import functools
import graphlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from datakiln.config.models import DatasetSpec
from datakiln.config.problems import Problem
from datakiln.core import discovery
from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.options import Folders, safe_name
from datakiln.core.system.store import LOCK_FILE, WORK
from datakiln.sources.base import Layout

GENERAL_TARGETS = ("all", "all_figures", "fetch", "report", "verify")
RULES = (
    "assign_splits",
    "audit_dataset",
    "await_splits",
    "build_split",
    "check_audit",
    "describe_config",
    "describe_fold",
    "draw_catalog",
    "draw_figure",
    "fetch_input",
    "filter_rows",
    "merge_parts",
    "path_target",
    "prepare_input",
    "prune_dataset",
    "refuse_dataset",
    "scan_part",
    "sign_shards",
    "verify_dataset",
    "write_croissant",
    "write_kubeflow",
    "write_kubeflow_elsewhere",
    "write_report",
    "write_shards",
)


def check_names(specs: Mapping[str, DatasetSpec | None], folders: Folders) -> Iterator[Problem]:
    # Folded, because many file systems ignore case.
    owners = dict.fromkeys((*GENERAL_TARGETS, *RULES), "a target of the workflow")
    owners["figures"] = "the folder of figures"
    figures: dict[str, str] = {}
    locks: dict[str, str] = {}
    real_path = functools.cache(os.path.realpath)  # a large config names the same folders often
    for name, spec in specs.items():
        at = ("datasets", name)
        try:
            safe_name(name)
        except ValueError as error:
            yield Problem(at, str(error))
            continue
        layout = _layout(spec, folders) if spec else {}
        held = list(spec.holdout.sizes) if spec and spec.holdout else []
        if spec and spec.holdout:
            yield from _check_holdout(name, held, layout)
        splits = {split for splits in layout.values() for split in splits}.union(held)
        targets = {name: f"the dataset {name}", f"fetch_{name}": f"the downloads of {name}"}
        targets |= {f"{name}_{split}": f"the split {split} of {name}" for split in sorted(splits)}
        for target, meaning in targets.items():
            if (other := owners.setdefault(target.lower(), meaning)) != meaning:
                yield Problem(at, f"{target} is also {other}: choose another name")
                break
        variants = (spec.variants.values() or [spec]) if spec else []
        configs = [each.config_name(config) for each in variants for config in layout]
        for figure in (f"{name}-{config}" if config else name for config in configs):
            other = figures.setdefault(figure.lower(), name)
            if other.lower() != name.lower():
                yield Problem(at, f"{figure}.png is also a figure of {other}: choose another name")
        if f"{real_path(folders.downloads)}/".startswith(f"{real_path(folders.output / name)}/"):
            yield Problem(at, "its folder would hold downloads_dir: choose another name")
        if spec:
            yield from _check_overlap(spec, folders, real_path)
            lock = spec.lock or folders.output / name / LOCK_FILE
            if (other := locks.setdefault(real_path(lock).lower(), name)).lower() != name.lower():
                yield Problem(at, f"{lock} is also the lock file of {other}: give each its own")
    yield from _check_upstream(specs)


def _check_overlap(
    spec: DatasetSpec, folders: Folders, real_path: Callable[[str | Path], str]
) -> Iterator[Problem]:
    """A source skips output_dir where it lies inside, and a build leaves other files alone."""
    output = real_path(folders.output)
    own = real_path(folders.output / spec.name)
    rewritten = (*discovery.names("formats"), "splits", "configs", "folds", WORK)
    for path in spec.input_paths:
        real = real_path(path)
        if real in (output, own, real_path(folders.figures)):
            cure = "would read its own output as samples: give output_dir a folder of its own"
        elif any(f"{real}/".startswith(f"{own}/{name}/") for name in rewritten):
            cure = "lies where its build writes: move it, or give the dataset another name"
        else:
            continue
        yield Problem(("datasets", spec.name), f"{path} {cure}")


def _check_upstream(specs: Mapping[str, DatasetSpec | None]) -> Iterator[Problem]:
    reads = {name: spec.other_datasets for name, spec in specs.items() if spec}
    for name, others in reads.items():
        for other in others:
            if other not in specs:
                yield Problem(("datasets", name), f"no dataset {other}: {suggest(other, specs)}")
    try:
        graphlib.TopologicalSorter(reads).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        yield Problem(("datasets", circle[0]), f"is made from itself: {' from '.join(circle)}")


def _layout(spec: DatasetSpec, folders: Folders) -> Layout:
    try:
        return spec.source.layout(folders) or {}
    except KilnError:  # reported when the dataset is asked for, so that the others still build
        return {}


def _check_holdout(name: str, held: list[str], layout: Layout) -> Iterator[Problem]:
    at = ("datasets", name, "holdout")
    for splits in dict.fromkeys(layout.values()):
        if "train" not in splits:
            yield Problem(at, f"needs a split named train, and the source has {abridge(splits)}")
        for split in held:
            if split.lower() in (own.lower() for own in splits):
                cure = f"the source has its own {split} split: choose another name"
                yield Problem((*at, split), cure)
