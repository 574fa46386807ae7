"""Loose images, sounds or videos, with classes from their folders or columns from metadata."""

import collections
import dataclasses
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from datakiln.core.errors import KilnError
from datakiln.sources._class_folders import Tree, check_class_folders
from datakiln.sources._spellings import classes_of, merges
from datakiln.sources._split_names import SPLITS, surely_splits, words
from datakiln.sources.huggingface import parts
from datakiln.sources.huggingface.files import File
from datakiln.sources.huggingface.leaves import FILE, Leaf
from datakiln.sources.huggingface.parts import Part

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_FILE_NAME = re.compile(r"(?P<above>.*/)?((?P<own>[^/]+)_)?file_name(?P<plural>s?)")
_CURE = "Rename the folders so that they are the same, or differ in more."


def with_files(metadata: Part, path: str, column: str, feature: Any) -> Part:
    """A table whose `file_name`, `mask_file_name` and the like stand for those files."""

    def renamed(leaf: Leaf) -> Leaf:
        if not (found := _FILE_NAME.fullmatch(leaf.name)):
            return leaf
        name = (found["above"] or "") + (found["own"] or column + found["plural"])
        return dataclasses.replace(leaf, name=name, feature=feature)

    leaves = list(map(renamed, metadata.leaves))
    return dataclasses.replace(metadata, leaves=leaves, base=Path(path).parent)


def are_classes(names: Collection[str]) -> bool:
    """Whether the files' folders are classes, though one has a split's word in its name."""
    tree = Tree("", names)
    if any(name.count("/") != 1 or name.endswith(METADATA) for name in names):
        return False
    if len(tree.folders) < 2 or not any(words(name) & SPLITS.keys() for name in tree.folders):
        return False
    if "train" in map(str.lower, tree.folders) and len(tree.folders) < 3:
        return False  # as likely a split, beside a folder of other files
    try:
        check_class_folders({"train": [tree]})
    except KilnError:
        return False
    return True


def of_files(
    splits: Mapping[str, list[File]],
    column: str,
    feature: Any,
    drop_labels: bool | None,
    all_classes: bool,
) -> tuple[dict[str, Part], list[str]]:
    """A row for each file, and notes. With `all_classes`, no folder is a split."""
    steps = {step for files in splits.values() for file in files for step in _steps(file)}
    named = set() if all_classes else {*splits, *surely_splits(steps)}
    above = {split: [_folders(f, named) for f in files] for split, files in splits.items()}
    if _end_alike([each for folders in above.values() for each in folders]):
        above = {split: [each[:-1] for each in folders] for split, folders in above.items()}
    everyone = [each for folders in above.values() for each in folders]
    shared = 0 if drop_labels is False else _shared_depth(everyone)
    labels = {s: [each[-1] if each[shared:] else None for each in above[s]] for s in splits}
    places = [collections.Counter(filter(None, each)) for each in labels.values()]
    classes = {} if drop_labels else classes_of(places, _CURE, deliberate=True)
    names, notes = sorted(set(classes.values())), merges(classes, "folders")
    if len({len(each) for each in everyone if each[shared:]}) > 1 and drop_labels is None:
        names, notes = [], ["The files lie at several depths, so their folders give no classes."]
    elif len(names) < 2 and drop_labels is None:
        names = []
    numbers, found = {name: number for number, name in enumerate(names)}, {}
    for split, files in splits.items():
        table = pa.table({column: pa.array([{"path": file.path} for file in files], FILE)})
        features = {column: feature}
        if names:
            own = [numbers[classes[label]] if label else None for label in labels[split]]
            table = table.append_column("label", pa.array(own, pa.int64()))
            features["label"] = datasets.ClassLabel(names=names)
            if None in own:
                notes.append(f"{own.count(None):,} files of {split} lie in no class's folder.")
        found[split] = parts.of_table(split, table, datasets.Features(features))
    return found, notes


def _end_alike(paths: list[list[str]]) -> bool:
    """Whether the last folder only wraps each class's files, as in n01/images and n02/images."""
    last = {each[-1] for each in paths if each}
    return len(last) == 1 and len({each[-2] for each in paths if each[1:]}) > 1


def _shared_depth(paths: list[list[str]]) -> int:
    """How many of the first folders all files lie in."""
    levels = [len(set(level)) == 1 for level in zip(*paths, strict=False)]
    return [*levels, False].index(False)


def _folders(file: File, splits: Collection[str]) -> list[str]:
    """Those that a file lies in, but for the first that is one of `splits`."""
    folders = _steps(file)
    at = next((at for at, folder in enumerate(folders) if folder in splits), len(folders))
    return folders[:at] + folders[at + 1 :]


def _steps(file: File) -> list[str]:
    """A zip counts as a folder, and as one with a folder of its own name in it."""
    return re.sub(r"(?i)([^/]+)\.zip/(\1/)?", r"\1/", file.name).split("/")[:-1]
