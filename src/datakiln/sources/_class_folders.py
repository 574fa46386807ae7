"""Checks that the top folders of a tree of images or texts are its classes."""

import dataclasses
import functools
import os
import re
from collections.abc import Collection, Iterable, Mapping

from datakiln.core.errors import KilnError, abridge
from datakiln.core.system.walk import class_of
from datakiln.sources import _split_names as split_names
from datakiln.sources._spellings import fold
from datakiln.sources._split_names import SPLITS, as_mapping, quoted, split_of, words

_IMAGES = {"image", "images", "img", "imgs", "jpegimages"}
_MASKS = {"mask", "masks", "label", "labels", "annotations", "gt", "segmentation", "trimaps"}
_BESIDE_TRAIN = {"extra", "unlabeled", "unlabelled", "unsupervised", "pred", "predict"}
"""Beside one of these, `train` is no vehicle."""
_MOST_SPLITS = 9
"""Among more folders than this, `steam_train` and `blood_test` are classes like the others."""


@dataclasses.dataclass(frozen=True)
class Tree:
    """One folder of the config's `path`, with the names in it as `walk` gives them."""

    root: str
    samples: Collection[str]
    others: Collection[str] = ()
    """The files that are no samples, such as annotations."""

    @functools.cached_property
    def folders(self) -> dict[str, "Tree"]:
        """The top folders that hold samples."""
        below: dict[str, list[str]] = {}
        for name in self.samples:
            if (top := class_of(name)) is not None:
                below.setdefault(top, []).append(name.partition("/")[2])
        return {top: Tree(os.path.join(self.root, top), below[top]) for top in sorted(below)}

    @property
    def only_folders(self) -> bool:
        return all("/" in name for name in self.samples)

    def unwrapped(self) -> "Tree":
        """The first level, from here down, that is more than one lone folder."""
        return self.levels()[-1]

    def levels(self) -> list["Tree"]:
        """This tree, and each below it that is all that the one above holds."""
        found = [tree := self]
        while len(tree.folders) == 1 and tree.only_folders:
            ((top, inner),) = tree.folders.items()
            others = [name.partition("/")[2] for name in tree.others if class_of(name) == top]
            found.append(tree := Tree(inner.root, inner.samples, others))
        return found


def check_splits_within(splits: Mapping[str, list[Tree]], labelled: Collection[str]) -> None:
    """Raise KilnError if a split's folders hold other splits. No option overrules it."""
    for split, trees in splits.items():
        for tree in trees:
            split_names.refuse_in_tree(split, tree.root, tree.samples, split in labelled)
            if list(splits) == ["train"]:
                split_names.refuse_in_file_names(
                    tree.root, tree.samples, "and give those in `path`"
                )


def check_class_folders(splits: Mapping[str, list[Tree]], option: str = "labels") -> list[str]:
    """Raise KilnError if the top folders may well be no classes. Else give warnings.

    Do not call it where the config says `<option>: folders` or `<option>: none`.
    """
    otherwise = (
        f"If these folders are the classes, set `{option}: folders`; for no classes, "
        f"`{option}: none`."
    )
    trees = [tree for each in splits.values() for tree in each]
    classes = {name for tree in trees if len(tree.folders) > 1 for name in tree.folders}
    moved: dict[str, str] = {}
    for tree in trees:
        if len(tree.folders) == 1 and classes >= tree.folders.keys():
            continue
        for inner in tree.levels():
            if fault := _annotated(inner) or _masks(inner) or _splits(inner):
                raise KilnError(f"{fault} {otherwise}")
        if inner is not tree and (inner.folders or classes):
            moved[tree.root] = inner.root
        elif shared := _maybe_classes(tree):
            roots = [inner.unwrapped().root for inner in tree.folders.values()]
            roots = roots if len(roots) <= 10 else [*roots[:2], "..."]
            raise KilnError(
                f"each folder in {tree.root} holds just {abridge(shared, 3)}, which may be the "
                f"real "
                f"classes. To merge the folders, write `path: {quoted(roots)}`. "
                f"{_as_splits(tree)} {otherwise}"
            )
        elif (named := _split_names(tree.folders)) and len(tree.folders) <= _MOST_SPLITS:
            raise KilnError(
                f"in {tree.root}, the folders {abridge(list(named.values()))} may be splits or "
                f"classes. {_as_splits(tree)} {otherwise}"
            )
    if moved:
        lone = [next(iter(tree.folders.values())).root for tree in trees if tree.root in moved]
        raise KilnError(
            f"{abridge(lone, 3)} would be taken for a class, but only wraps the samples. "
            f"Write `path: {_path(splits, moved)}`. {otherwise}"
        )
    if len(names := {name for tree in trees for name in tree.folders}) == 1:
        return [f"the only class is the folder {names.pop()}. {otherwise}"]
    return []


def _annotated(tree: Tree) -> str | None:
    """What to say of a tree that is laid out for detection."""
    root, names = quoted(tree.root), tree.folders
    if "JPEGImages" in names and any(name.startswith("Annotations/") for name in tree.others):
        return f"{tree.root} is laid out as Pascal VOC. Write `source: voc` and `path: {root}`."
    usual = {*_IMAGES, *SPLITS} if len(names) == 1 or _split_names(names) else _IMAGES
    if not names or not all(words(name) & usual for name in names):
        return None
    if any(re.search(r"(^|/)labels/.*\.txt$", name) for name in tree.others) and any(
        "images" in name.split("/") for name in tree.samples
    ):
        files = [name for name in tree.others if re.fullmatch(r"[^/]*\.ya?ml", name)]
        path = quoted(os.path.join(tree.root, min(files, default="data.yaml")))
        return f"{tree.root} is laid out for YOLO. Write `source: yolo` and `path: {path}`."
    files = sorted(name for name in tree.others if re.search(r"annotations.*\.json$", name))
    if not files:
        return None
    files = [name for name in files if "instances" in name] or files
    images, notes = {}, {}
    for split, name in (_split_names(names) or {"train": min(names)}).items():
        images[split] = names[name].root
        notes[split] = os.path.join(tree.root, next((f for f in files if name in f), files[0]))
    return (
        f"{tree.root} is laid out as COCO. Write `source: coco`, `path: {as_mapping(images)}` and "
        f"`annotations: {as_mapping(notes)}`."
    )


def _masks(tree: Tree) -> str | None:
    masks = [name for name in tree.folders if words(name) & _MASKS]
    images = [name for name in tree.folders if name not in masks]
    if not masks or not images or not all(words(name) & {*_IMAGES, *SPLITS} for name in images):
        return None
    images.sort(key=lambda name: split_of(name) != split_of(masks[0]))
    photos, overlays = (quoted(tree.folders[each[0]].root) for each in (images, masks))
    return (
        f"the folders in {tree.root} look like images and their masks, not classes. Write "
        f"`source: images`, `path: {photos}` and `masks: {overlays}`."
    )


def _splits(tree: Tree) -> str | None:
    named = [tree.folders[name] for name in tree.folders if split_of(name)]
    exact = len(named) > 1 and all(name.lower() in SPLITS for name in tree.folders)
    sure = len(named) == len(tree.folders) or _shared_folders(named)
    if exact or (sure and _split_names(tree.folders)):
        return f"the folders in {tree.root} look like splits, not classes. {_as_splits(tree)}"
    plain = split_names.surely_splits(tree.folders)
    strangers = [name for name in tree.folders if split_of(name) and _is_split(name, tree, plain)]
    if not strangers or len(tree.folders) == 1:
        return None
    found = f"in {tree.root}, the folders {abridge(strangers)} look like splits, not classes."
    if any(split_of(name) == "train" for name in strangers):
        return f"{found} {_as_splits(tree)}"
    return f"{found} Move them out of it, and give each its own entry in `path`."


def _is_split(name: str, tree: Tree, plain: Mapping[str, str]) -> bool:
    """Of a top folder that is named like one. A `train` may be a vehicle."""
    inner = {fold(each) for level in tree.folders[name].levels() for each in level.folders}
    others = [each for other, each in tree.folders.items() if other != name]
    if not inner.isdisjoint(fold(other) for other in tree.folders if other != name):
        return True
    if name not in plain:
        return False
    if name.lower() in ("train", "training") and len(plain) == 1:
        if any(fold(other) in _BESIDE_TRAIN for other in tree.folders):
            return True
        is_alone = not any(each.folders for each in others)
        return len(inner) > 1 and (is_alone or bool(_split_names(tree.folders)))
    return True


def _maybe_classes(tree: Tree) -> list[str]:
    """The folders that each top folder has. Splits among them are refused with another cure."""
    shared = _shared_folders(list(tree.folders.values()))
    return [] if _split_names(shared) else shared


def _shared_folders(trees: list[Tree]) -> list[str]:
    """The folders that all of several trees have, if those are most of what each one holds."""
    if len(trees) < 2 or not all(tree.only_folders for tree in trees):
        return []
    inner = [tree.unwrapped().folders.keys() for tree in trees]
    shared = sorted(set(inner[0]).intersection(*inner))
    return shared if len(shared) > 1 and all(2 * len(shared) > len(each) for each in inner) else []


def _as_splits(tree: Tree) -> str:
    """The `path` that makes a split of each top folder."""
    known = {name: split for split, name in _split_names(tree.folders).items()}
    roots = {}
    for number, (name, inner) in enumerate(list(tree.folders.items())[:10]):
        safe = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_") or f"split_{number}"
        split = safe if safe in SPLITS else known.get(name, safe)
        deeper = inner.unwrapped()
        root = deeper.root if deeper.folders else inner.root
        roots[f"{split}_{number}" if split in roots else split] = root
    return f"As splits, write `path: {as_mapping(roots)}`."


def _split_names(names: Iterable[str]) -> dict[str, str]:
    """A folder for each split that is named, if several are: a `train` alone may be a vehicle."""
    found = {split: name for name in sorted(names, reverse=True) if (split := split_of(name))}
    order = dict.fromkeys(SPLITS.values())
    return {split: found[split] for split in order if split in found} if len(found) > 1 else {}


def _path(splits: Mapping[str, list[Tree]], moved: Mapping[str, str]) -> str:
    """The config's `path`, with some of its folders replaced."""
    paths: dict[str, str | list[str]] = {}
    for split, trees in splits.items():
        roots = [moved.get(tree.root, tree.root) for tree in trees]
        paths[split] = roots if len(roots) > 1 else roots[0]
    return quoted(paths["train"]) if list(paths) == ["train"] else as_mapping(paths)
