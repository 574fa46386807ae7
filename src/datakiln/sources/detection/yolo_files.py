"""The images of a YOLO set, and their files of labels."""

import dataclasses
import functools
import glob
import os
import unicodedata
from collections.abc import Collection, Iterator

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.system.walk import printable, walk
from datakiln.sources.detection.annotations import read_text
from datakiln.sources.detection.yolo_data import DataFile
from datakiln.sources.images import files

_IMAGE_FOLDERS = ("images", "Images", "JPEGImages")


@dataclasses.dataclass
class SplitFiles:
    """By paths that start at the set's root."""

    images: dict[str, str | None] = dataclasses.field(default_factory=dict)
    """Each image's file of labels, if it has one."""
    lists: list[str] = dataclasses.field(default_factory=list)
    strays: list[str] = dataclasses.field(default_factory=list)
    """The files in its folders of labels that belong to no image."""
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    others: list[str] = dataclasses.field(default_factory=list)

    def all(self) -> list[str]:
        return [*self.images, *filter(None, self.images.values()), *self.lists, *self.strays]


def find_split(data: DataFile, split: str, folders: Folders) -> SplitFiles:
    found = SplitFiles()
    for given in (data.splits | data.others)[split]:
        if (place := data.locate(given)) is None:
            raise KilnError(
                f"{data.path} has {split} in {os.path.join(data.root, given)}, which does not "
                "exist. Correct it, or name the other splits under `splits`."
            )
        if os.path.isdir(place):
            _add_folder(found, data.root, place, folders)
        else:
            _add_list(found, data.root, place)
    for name in found.all():
        if not data.holds(path := os.path.join(data.root, name)):
            raise KilnError(
                f"{data.path} leads out of its archive, to {os.path.abspath(path)}. Unpack the "
                "archive, or make the path relative."
            )
    return found


def _add_folder(found: SplitFiles, root: str, folder: str, folders: Folders) -> None:
    start, listing = os.path.relpath(folder, root), files.find(folder, folders)
    prefix, skipped = "" if start == "." else f"{start}/", len(os.path.join(folder, ""))
    for shown, path in listing.files.items():
        name = prefix + path[skipped:]
        if files.named_as_image(shown):
            found.images[name] = _labels_of(root, name)
        else:
            found.others.append(printable(name))
    found.others += [prefix + name for name in listing.others if not name.endswith(".txt")]
    found.problems |= {prefix + name: reason for name, reason in listing.problems.items()}
    labels = _label_files(root, next(_label_places(start)), folders)
    found.strays += sorted(set(labels) - set(found.images.values()))


def _label_files(root: str, start: str, folders: Folders) -> list[str]:
    folder = os.path.join(root, start)
    paths = walk(folder, folders).files.values() if os.path.isdir(folder) else ()
    skipped = len(os.path.join(folder, ""))
    return [
        os.path.normpath(os.path.join(start, path[skipped:]))
        for path in paths
        if path.lower().endswith(".txt") and os.path.basename(path) != "classes.txt"
    ]


def _add_list(found: SplitFiles, root: str, file: str) -> None:
    found.lists.append(os.path.relpath(file, root))
    for line in read_text(file).splitlines():
        if line := line.strip().replace("\\", "/"):
            # A list may start its paths with folders of the machine that wrote it.
            parts = line.split("/")[-64:]
            ends = [line, *("/".join(parts[start:]) for start in range(1, len(parts)))]
            places = (os.path.join(at, end) for end in ends for at in (os.path.dirname(file), root))
            place = next(filter(os.path.exists, places), os.path.join(os.path.dirname(file), line))
            name = os.path.relpath(place, root)
            found.images[name] = _labels_of(root, name)


def _labels_of(root: str, image: str) -> str | None:
    places = _label_places(os.path.splitext(image)[0] + ".txt")
    return next((name for name in places if os.path.lexists(os.path.join(root, name))), None)


def _label_places(path: str) -> Iterator[str]:
    """A folder called `images` becomes `labels`, the last one first. Or labels lie beside."""
    parts = path.split("/")
    for at in reversed(range(len(parts))):
        if parts[at] in _IMAGE_FOLDERS:
            yield "/".join([*parts[:at], "labels", *parts[at + 1 :]])
    yield path


def unread_labels(
    root: str, used: Collection[str | None], folders: Folders
) -> tuple[list[str], list[str]]:
    """The other files in the set's folders of labels: those with an image, and those without."""

    @functools.cache
    def stems_in(folder: str) -> set[str]:
        path = os.path.join(root, folder)
        names = os.listdir(path) if os.path.isdir(path) else []
        return {os.path.splitext(name)[0] for name in names if files.named_as_image(name)}

    def has_image(name: str) -> bool:
        folder, stem = os.path.split(name[: -len(".txt")])
        mirrors = [f"/{folder}/".replace("/labels/", f"/{n}/", 1)[1:] for n in _IMAGE_FOLDERS]
        return name.endswith(".txt") and any(stem in stems_in(each) for each in mirrors)

    patterns = ("[Ll]abel*/", "*/[Ll]abel*/", "obj_*_data/")
    starts = [start for pattern in patterns for start in sorted(glob.glob(pattern, root_dir=root))]
    names = {name: None for start in starts for name in _label_files(root, start, folders)}
    unread = [name for name in names if name not in used]
    return list(filter(has_image, unread)), [name for name in unread if not has_image(name)]


def loose_stem(name: str) -> str:
    """What `A.JPG`, `a.txt` and `a.jpg.txt` have in common."""
    stem = os.path.splitext(os.path.basename(name))[0]
    stem = os.path.splitext(stem)[0] if files.named_as_image(stem) else stem
    return unicodedata.normalize("NFC", stem).casefold().strip()
