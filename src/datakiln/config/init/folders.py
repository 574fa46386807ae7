"""Recognises folders in which each file is a sample: images, perhaps with masks, audio or texts."""

import posixpath
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from datakiln.config.init.contents import Contents, Guess, common_folder, one_or_each, split_in
from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.images import photo
from datakiln.core.images.errors import BadImage
from datakiln.core.schema import Json
from datakiln.sources._class_folders import Tree, check_class_folders, check_splits_within
from datakiln.sources._split_names import SPLITS, split_of, surely_splits
from datakiln.sources.images import pairs
from datakiln.sources.tables.folder import is_about
from datakiln.sources.tables.paths import tables_in

_NOUNS = {"images": "images", "audio": "recordings", "text": "texts"}
_LOOKS = 8
"""So many masks are looked into."""
_FEW = 3
"""So many files beside a table only go with it, as a README's pictures do."""


def samples(contents: Contents) -> Guess | None:
    texts = [name for name in contents.ending_in(".txt") if not is_about(name)]
    media = {"images": contents.images, "audio": contents.clips}
    source = max(media, key=lambda each: len(media[each])) if any(media.values()) else "text"
    if source != "text" and len(media[source]) <= _FEW < len(texts) // 4:
        source = "text"
    names = media.get(source, texts)
    if not names or (len(names) <= _FEW and tables_in(contents.listing)):
        return None
    if min(map(len, media.values())) > len(names) / 4 and source != "text":
        raise KilnError("both images and recordings are there. Give `init` the folder of either.")
    if contents.is_file:
        options = {"source": source, "path": contents.path()}
        return None if source == "text" else Guess("one sample", options, False)
    if source == "images":
        _refuse_annotations(contents)
        if guess := _with_masks(contents):
            return guess
    return _in_classes(contents, source, names)


def _refuse_annotations(contents: Contents) -> None:
    """Reading just the images would silently lose what lies beside each."""
    stems = {_stem(name) for name in contents.images}
    beside = [n for n in contents.ending_in(".txt", ".json", ".xml") if _stem(n) in stems]
    if len(beside) > len(contents.images) / 2:
        raise KilnError(
            f"files such as {beside[0]} seem to annotate the images. For YOLO, add a data.yaml "
            "with `train` and `names`; for the images alone, write `source: images`."
        )


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def _below(names: list[str], folder: str) -> list[str]:
    return [name.removeprefix(f"{folder}/") for name in names] if folder else names


def _splits(names: list[str]) -> dict[str, list[str]]:
    """The files of each split, where the first level of several folders is named after splits."""
    top = common_folder(names)
    tree = Tree(top, _below(names, top))
    found = {name: split_of(name) or "" for name in tree.folders}
    is_sure = len(found) > 1 and len(surely_splits(found)) == len(found)
    if not is_sure or not tree.only_folders or len(set(found.values())) < len(found):
        return {"train": names}
    order = list(dict.fromkeys(SPLITS.values()))
    return {
        found[folder]: [posixpath.join(inner.root, name) for name in inner.samples]
        for folder, inner in sorted(tree.folders.items(), key=lambda x: order.index(found[x[0]]))
    }


def _roots(splits: Mapping[str, list[str]]) -> dict[str, str]:
    """A split that has a single one of the others' classes keeps that class's folder."""
    roots = {split: common_folder(names) for split, names in splits.items()}
    classes = {
        top for s, root in roots.items() for top in Tree("", _below(splits[s], root)).folders
    }
    return {
        split: posixpath.dirname(root) if posixpath.basename(root) in classes else root
        for split, root in roots.items()
    }


def _in_classes(contents: Contents, source: str, names: list[str]) -> Guess:
    splits = _splits(names)
    roots = _roots(splits)
    trees = {s: [Tree(contents.path(root), _below(splits[s], root))] for s, root in roots.items()}
    classes = {name for (tree,) in trees.values() for name in tree.folders}
    options: Json = {"source": source, "path": one_or_each({s: trees[s][0].root for s in trees})}
    what, hints = f"{len(names):,} {_NOUNS[source]}", []
    option = "label" if source == "text" else "labels"
    flat = [split for split, (tree,) in trees.items() if not tree.folders]
    if classes:
        check_class_folders(trees, option)
        if loose := [n for (t,) in trees.values() if t.folders for n in t.samples if "/" not in n]:
            raise KilnError(
                f"{abridge(loose, 3)} lies beside the folders that may be classes. Move each file "
                f"into its class, or write `source: {source}` with `{option}: none`."
            )
        what += f" in {plural(len(classes), 'class')}"
        options |= {"unlabelled": flat} if source == "text" and flat else {}
    else:
        options[option] = "none"
        hints.append("from_path: '^(?P<label>[^_]+)_'  # if the files' names hold the class")
    check_splits_within(trees, labelled=trees.keys() - flat)
    hints += ["steps: [{resample: 16000}]"] if source == "audio" else []
    return Guess(what, options, len(splits) == 1, hints)


def _with_masks(contents: Contents) -> Guess | None:
    top = common_folder(contents.images)
    is_mask = dict(
        zip(contents.images, map(pairs.named_as_mask, _below(contents.images, top)), strict=True)
    )
    masks = [name for name in is_mask if is_mask[name]]
    images = [name for name in is_mask if not is_mask[name]]
    if not images or len(masks) < len(images) / 4:
        return None
    image_splits, mask_splits = _splits(images), _splits(masks)
    image_roots, mask_roots = _roots(image_splits), _roots(mask_splits)
    if len(mask_roots) == 1:
        # One folder of masks is for the split after which it is named, or else for all.
        named = split_in(f"{mask_roots['train'].removeprefix(top)}/") or ""
        served = [named] if named in image_roots else list(image_roots)
        mask_roots = dict.fromkeys(served, mask_roots["train"])
    paired: dict[str, list[str]] = {}
    for split in (split for split in image_roots if split in mask_roots):
        own, root = image_roots[split], mask_roots[split]
        theirs = mask_splits.get(split, masks)
        found = pairs.pair(
            [pairs.File(posixpath.basename(own), n) for n in _below(image_splits[split], own)],
            [pairs.File("", name) for name in _below(theirs, root)],
        )
        if found.masks:
            paired[split] = [theirs[at] for at in found.masks.values()]
    used = [name for names in paired.values() for name in names]
    looks = [_look_at(contents.files[name]) for name in used[:: len(used) // _LOOKS + 1]]
    # Classes may be called `mask` and `no_mask`, and number their photos alike.
    if len(used) < len(masks) / 2 or 2 * sum(each.is_flat for each in looks) < len(looks):
        return None
    paths = {split: contents.path(mask_roots[split]) for split in paired}
    is_shared = len(set(paths.values())) == 1 and len(paths) == len(image_roots)
    options: Json = {
        "source": "images",
        "path": one_or_each({split: contents.path(root) for split, root in image_roots.items()}),
        "masks": paths.popitem()[1] if is_shared else paths,
        "labels": "none",
    }
    if any(each.is_lossy for each in looks):
        if not all(each.is_black_and_white for each in looks):
            raise KilnError(
                f"masks such as {used[0]} are blurred by compression, and not black and white. "
                "Write `source: images`, with `masks` and their `mask_colours`."
            )
        options["mask_colours"] = ["#000000", "#ffffff"]
    inner = {n for s, root in image_roots.items() for n in _below(image_splits[s], root)}
    tops = {name.partition("/")[0] for name in inner if "/" in name}
    hints = ["labels: folders  # in place of none, if the folders are classes"] * (len(tops) > 1)
    return Guess(f"{len(images):,} images with masks", options, len(image_roots) == 1, hints)


class _Look(NamedTuple):
    is_flat: bool = True
    """Whether most pixels equal their neighbour, as those of a photo do not."""
    is_lossy: bool = False
    is_black_and_white: bool = True


def _look_at(path: str) -> _Look:
    """A file that cannot be read is left to the build, which says why."""
    try:
        with open(path, "rb") as file, photo.opened(file) as image:
            is_lossy = image.format in ("JPEG", "MPO")
            image.draft(None, (1024, 1024))
            pixels = np.atleast_3d(np.asarray(image))[:, :, :3]
    except (OSError, BadImage):
        return _Look()
    changes = (pixels[:, 1:] != pixels[:, :-1]).any(axis=2)
    ends = (pixels < 64).all(axis=2) | (pixels > 191).all(axis=2)
    return _Look(2 * changes.sum() <= changes.size, is_lossy, ends.mean() > 0.99)
