"""A data.yaml, and the files that it leads to."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import yaml

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.decoding import UNDECODED
from datakiln.core.system.walk import printable, walk
from datakiln.core.system.yaml_limits import MOST_BYTES, check_limits
from datakiln.sources.detection.annotations import class_name, read_text
from datakiln.sources.images import files

_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_NOTHING: tuple[object, ...] = ("", "~", "null", "Null", "NULL", [])


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, since a class may be called `no` or `007`."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return mapping


@dataclasses.dataclass
class SplitFiles:
    """By paths that start at the set's root."""

    images: dict[str, str | None] = dataclasses.field(default_factory=dict)
    """Each image's file of labels, if it has one."""
    lists: list[str] = dataclasses.field(default_factory=list)
    strays: list[str] = dataclasses.field(default_factory=list)
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    others: list[str] = dataclasses.field(default_factory=list)

    def all(self) -> list[str]:
        return [*self.images, *filter(None, self.images.values()), *self.lists, *self.strays]


class DataFile:
    def __init__(self, path: str, folders: Folders) -> None:
        file, archive = unpack(path, folders), archive_of(path)
        self._path, content = path, _parse(file, path)
        self._unpacked = unpack(archive, folders) if archive else None
        given = {key: value for key, value in content.items() if value not in _NOTHING}
        self.splits: dict[str, list[str]] = {}
        for key, split in _SPLITS.items():
            places = given.get(key, [])
            for place in places if isinstance(places, list) else [places]:
                if not isinstance(place, str):
                    raise KilnError(f"{path}: `{key}` should be a path, or a list of paths.")
                self.splits.setdefault(split, []).append(place.replace("\\", "/"))
        if not self.splits:
            raise KilnError(f"{path} has no `train`, `val` or `test`. Add `train: images/train`.")
        self.names = self._names(given)
        self.has_keypoints = "kpt_shape" in given
        # `path` is often that of the machine on which the set was made.
        folder = os.path.dirname(file) or "."
        named = os.path.join(folder, str(given.get("path", ".")))
        is_here = os.path.isdir(named) and self._holds(named)
        self.root = os.path.normpath(named if is_here else folder)

    def _holds(self, path: str) -> bool:
        """A set in an archive reads nothing outside it, since only the archive is watched."""
        if self._unpacked is None:
            return True
        return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self._unpacked))

    def _names(self, given: dict[str, Any]) -> list[str]:
        names = given.get("names")
        if isinstance(names, dict):
            names = [names.get(str(number)) for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(n, str) and n for n in names):
            raise KilnError(
                f"{self._path}: `names` should list the classes, or number them from 0 with no "
                "gap, as in `names: [cat, dog]`."
            )
        if given.get("nc", str(len(names))) != str(len(names)):
            raise KilnError(f"{self._path}: `names` has {len(names)} classes. Make `nc` agree.")
        try:
            return [class_name(name) for name in names]
        except ValueError as error:
            raise KilnError(f"{self._path}: {error}. Correct `names`.") from None

    def files(self, split: str, folders: Folders) -> SplitFiles:
        found = SplitFiles()
        for given in self.splits[split]:
            # Roboflow writes `../train/images` for a folder that lies beside the data.yaml.
            places = [os.path.join(self.root, each) for each in (given, given.removeprefix("../"))]
            place = next(filter(os.path.exists, places), None)
            if place is None:
                raise KilnError(
                    f"{self._path} has {split} in {places[0]}, which does not exist. Correct it, "
                    "or name the other splits under `splits`."
                )
            if os.path.isdir(place):
                self._add_folder(found, place, folders)
            else:
                self._add_list(found, place)
        for name in found.all():
            if not self._holds(path := os.path.join(self.root, name)):
                raise KilnError(
                    f"{self._path} leads out of its archive, to {os.path.abspath(path)}. Unpack "
                    "the archive, or make the path relative."
                )
        return found

    def _add_folder(self, found: SplitFiles, folder: str, folders: Folders) -> None:
        start, listing = os.path.relpath(folder, self.root), files.find(folder, folders)
        prefix, skipped = "" if start == "." else f"{start}/", len(os.path.join(folder, ""))
        labels = self._label_files(start, folders)
        for shown, path in listing.files.items():
            name = prefix + path[skipped:]
            if files.named_as_image(shown):
                found.images[name] = self._labels_of(name)
            else:
                found.others.append(printable(name))
        found.others += [prefix + name for name in listing.others if not name.endswith(".txt")]
        found.problems |= {prefix + name: reason for name, reason in listing.problems.items()}
        for name in sorted(set(labels) - set(found.images.values())):
            found.strays.append(name)
            found.problems[printable(name)] = "no image has these labels: add it, or delete them"

    def _label_files(self, images: str, folders: Folders) -> list[str]:
        start = _beside(images)
        folder = os.path.join(self.root, start)
        paths = walk(folder, folders).files.values() if os.path.isdir(folder) else ()
        skipped = len(os.path.join(folder, ""))
        return [
            os.path.normpath(os.path.join(start, path[skipped:]))
            for path in paths
            if path.endswith(".txt") and os.path.basename(path) != "classes.txt"
        ]

    def _add_list(self, found: SplitFiles, file: str) -> None:
        found.lists.append(os.path.relpath(file, self.root))
        for line in read_text(file).splitlines():
            if line := line.strip().replace("\\", "/"):
                starts = (os.path.dirname(file), self.root)
                places = [os.path.join(start, line) for start in starts]
                name = os.path.relpath(next(filter(os.path.exists, places), places[0]), self.root)
                found.images[name] = self._labels_of(name)

    def _labels_of(self, image: str) -> str | None:
        name = _beside(os.path.splitext(image)[0] + ".txt")
        return name if os.path.lexists(os.path.join(self.root, name)) else None


def _beside(path: str) -> str:
    """The last folder called `images` becomes `labels`. Without one, labels lie with the images."""
    before, images, after = f"/{path}/".rpartition("/images/")
    return f"{before}/labels/{after}"[1:-1] if images else path


def _parse(file: str, path: str) -> dict[str, Any]:
    """`path` is the file's name in the config."""
    if os.path.isdir(file):
        raise KilnError(f"`path` takes the data.yaml, as in {os.path.join(path, 'data.yaml')}.")
    text = read_text(file, MOST_BYTES)
    try:
        check_limits(path, yaml.parse(text, _TextLoader))
        content = yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise KilnError(f"{path}{line}: {error.problem}. Correct it.") from None
    except yaml.YAMLError:
        content = None
    if not isinstance(content, dict) or UNDECODED.search(text):
        raise KilnError(f"{path} is no data.yaml in UTF-8, with `train` and `names`. Check `path`.")
    return content
