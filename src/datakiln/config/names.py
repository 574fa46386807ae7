"""Checks that the names of datasets and splits give distinct, safe paths and targets."""

from collections.abc import Iterator, Mapping

from datakiln.config.models import DatasetSpec
from datakiln.config.problems import Problem
from datakiln.core.errors import KilnError, some
from datakiln.core.options import Folders, safe_name
from datakiln.sources.base import Layout

GENERAL_TARGETS = ("all", "all_figures", "fetch", "report", "verify")
RULES = (
    "audit_dataset",
    "await_splits",
    "build_split",
    "check_audit",
    "describe_config",
    "draw_catalog",
    "draw_figure",
    "fetch_input",
    "path_target",
    "prepare_input",
    "prune_dataset",
    "refuse_dataset",
    "scan_source",
    "verify_dataset",
    "write_croissant",
    "write_kubeflow",
    "write_report",
    "write_shards",
)


def check_names(specs: Mapping[str, DatasetSpec | None], folders: Folders) -> Iterator[Problem]:
    # Folded, because many file systems ignore case.
    owners = dict.fromkeys((*GENERAL_TARGETS, *RULES), "a target of the workflow")
    owners["figures"] = "the folder of figures"
    figures: dict[str, str] = {}
    for name, spec in specs.items():
        at = ("datasets", name)
        try:
            safe_name(name)
        except ValueError as error:
            yield Problem(at, str(error))
            continue
        layout = _layout(spec, folders) if spec else {}
        held = list(spec.holdout.fractions) if spec and spec.holdout else []
        if held:
            yield from _check_holdout(name, held, layout)
        splits = {split for splits in layout.values() for split in splits}.union(held)
        targets = {name: f"the dataset {name}", f"fetch_{name}": f"the downloads of {name}"}
        targets |= {f"{name}_{split}": f"the split {split} of {name}" for split in sorted(splits)}
        for target, meaning in targets.items():
            if (other := owners.setdefault(target.lower(), meaning)) != meaning:
                yield Problem(at, f"{target} is also {other}: choose another name")
                break
        for figure in (f"{name}-{config}" if config else name for config in layout):
            other = figures.setdefault(figure.lower(), name)
            if other.lower() != name.lower():
                yield Problem(at, f"{figure}.png is also a figure of {other}: choose another name")
        if folders.downloads.resolve().is_relative_to((folders.output / name).resolve()):
            yield Problem(at, "its folder would hold downloads_dir: choose another name")


def _layout(spec: DatasetSpec, folders: Folders) -> Layout:
    try:
        return spec.source.layout(folders) or {}
    except KilnError:  # reported when the dataset is asked for, so that the others still build
        return {}


def _check_holdout(name: str, held: list[str], layout: Layout) -> Iterator[Problem]:
    at = ("datasets", name, "holdout")
    for splits in dict.fromkeys(layout.values()):
        if "train" not in splits:
            yield Problem(at, f"needs a split named train, and the source has {some(splits)}")
        for split in held:
            if split.lower() in (own.lower() for own in splits):
                cure = f"the source has its own {split} split: choose another name"
                yield Problem((*at, split), cure)
