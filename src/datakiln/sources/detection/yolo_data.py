"""What describes a YOLO set: Ultralytics' data.yaml, Darknet's obj.data, or just a classes.txt."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from datakiln.core.errors import KilnError, abridge
from datakiln.core.options import NAME_PATTERN, Folders
from datakiln.core.system.archives import archive_of, unpack
from datakiln.core.system.charsets import UNDECODED
from datakiln.core.system.yaml_limits import MOST_BYTES, check_limits
from datakiln.sources.detection.annotations import class_name, read_text
from datakiln.sources.detection.split_names import SPELLINGS, split_named

_NOTHING: tuple[object, ...] = ("", "~", "null", "Null", "NULL", [])
_NO_SPLITS = ("path", "names", "download", "backup", "results", "labels", "project", "save_dir")
_MOST_KEYPOINTS = 10_000


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, since a class may be called `no` or `007`."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return mapping


class DataFile:
    def __init__(self, path: str, folders: Folders) -> None:
        """`path` is as the config gives it, and may be the file's folder."""
        place, archive = unpack(path, folders), archive_of(path)
        self.file = _find(place, path)
        if self.file != place:  # messages name the file, and not just its folder
            path = os.path.join(path, os.path.basename(self.file))
        self.path, content = path, _parse(self.file, path)
        self._unpacked = unpack(archive, folders) if archive else None
        given = {key: value for key, value in content.items() if value not in _NOTHING}
        # `path` is often that of the machine on which the set was made.
        folder = os.path.dirname(self.file) or "."
        named = os.path.join(folder, str(given.get("path", ".")))
        self.root = os.path.normpath(
            named if os.path.isdir(named) and self.holds(named) else folder
        )
        self.names_file: str | None = None
        self.names = self._names(given)
        self.keypoints = self._keypoints(given)
        """How many each object has, and how many numbers each of those."""
        self.splits: dict[str, list[str]] = {}
        self.others: dict[str, list[str]] = {}
        """Keys of any other name that lead to a folder or a list."""
        self.absent: list[str] = []
        """The splits that Roboflow names though it exported no image for them."""
        for key, value in given.items():
            self._add(key, value if isinstance(value, list) else [value])
        order = ["train", "val", "test"]
        self.splits = {split: self.splits[split] for split in order if split in self.splits}
        if not self.splits and not self.others:
            raise KilnError(f"{path} has no `train`, `val` or `test`. Add `train: images/train`.")

    def _add(self, key: str, places: list[Any]) -> None:
        are_paths = all(isinstance(place, str) for place in places)
        if not (split := split_named(key)):
            found = [self.locate(place) or "" for place in places] if are_paths else []
            leads = any(os.path.isdir(each) or each.endswith(".txt") for each in found)
            if leads and key not in _NO_SPLITS and re.fullmatch(NAME_PATTERN, key):
                self.others[key] = places
        elif not are_paths:
            raise KilnError(f"{self.path}: `{key}` should be a path, or a list of paths.")
        elif split != "train" and self._is_unwritten(places):
            self.absent.append(split)
        else:
            self.splits.setdefault(split, []).extend(places)

    def _is_unwritten(self, places: list[str]) -> bool:
        if places not in (["../test/images"], ["../valid/images"]):
            return False
        split = split_named(places[0].split("/")[1])
        folders = (f"../{word}" for word in SPELLINGS if split_named(word) == split)
        return not any(map(self.locate, folders))

    def locate(self, given: str) -> str | None:
        """Where a key's folder or file lies.

        Roboflow writes `../` and CVAT `data/` before what lies beside the file, and an absolute
        path may be another machine's.
        """
        given = given.replace("\\", "/")
        names = [given, given.removeprefix("../"), given.removeprefix("data/")]
        if re.match("/|[A-Za-z]:/", given):
            parts = given.rstrip("/").split("/")
            least = 1 if os.path.splitext(given)[1] else 2
            names += ["/".join(parts[start:]) for start in range(1, len(parts) - least + 1)]
        return next(filter(os.path.exists, (os.path.join(self.root, n) for n in names)), None)

    def holds(self, path: str) -> bool:
        """A set in an archive reads nothing outside it, since only the archive is watched."""
        if self._unpacked is None:
            return True
        return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self._unpacked))

    def _names(self, given: dict[str, Any]) -> list[str]:
        names = given.get("names")
        if isinstance(names, str) and (file := self.locate(names)) and self.holds(file):
            self.names_file, names = file, read_text(file, MOST_BYTES).rstrip().splitlines()
        if isinstance(names, dict):
            names = [names.get(str(number)) for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(n, str) and n for n in names):
            raise KilnError(
                f"{self.path}: `names` should list the classes, or number them from 0 with no "
                "gap, as in `names: [cat, dog]`; or be a file with one on each line."
            )
        for key in ("nc", "classes"):
            if isinstance(count := given.get(key), str) and count != str(len(names)):
                raise KilnError(
                    f"{self.path}: `names` has {len(names)} classes. Make `{key}` agree."
                )
        try:
            return [class_name(name) for name in names]
        except ValueError as error:
            raise KilnError(f"{self.path}: {error}. Correct `names`.") from None

    def _keypoints(self, given: dict[str, Any]) -> tuple[int, int] | None:
        match given.get("kpt_shape"):
            case None:
                return None
            case [str(count), "2" | "3" as width] if re.fullmatch("[1-9][0-9]{0,3}", count):
                return int(count), int(width)
        raise KilnError(
            f"{self.path}: `kpt_shape` should be the number of keypoints, under "
            f"{_MOST_KEYPOINTS:,}, and 2 or 3, as in `kpt_shape: [17, 3]`."
        )


def _find(place: str, path: str) -> str:
    if not os.path.isdir(place):
        return place
    names = sorted(name for name in os.listdir(place) if not name.startswith("."))
    for endings in ((".yaml", ".yml"), (".data",), ("classes.txt",)):
        found = [name for name in names if name.lower().endswith(endings)]
        if "data.yaml" in found or len(found) == 1:
            return os.path.join(place, "data.yaml" if "data.yaml" in found else found[0])
        if found:
            example = os.path.join(path, found[0])
            raise KilnError(f"{path} holds {abridge(found)}. Choose one, as in `path: {example}`.")
    raise KilnError(f"{path} holds no data.yaml, obj.data or classes.txt. Check `path`.")


def _parse(file: str, path: str) -> dict[str, Any]:
    text, folder = read_text(file, MOST_BYTES), os.path.dirname(file)
    if file.lower().endswith(".data"):
        lines = (line.partition("=") for line in text.splitlines() if not line.startswith("#"))
        return {key.strip(): value.partition(" #")[0].strip() for key, _, value in lines}
    if file.lower().endswith("classes.txt"):
        places = [place for word in SPELLINGS for place in (f"images/{word}", word)]
        on_disk = {p.lower(): p for p in places[::-1] if os.path.isdir(os.path.join(folder, p))}
        splits = {os.path.basename(place): place for place in on_disk.values()}
        whole = "images" if os.path.isdir(os.path.join(folder, "images")) else "."
        return {"names": os.path.basename(file), **(splits or {"train": whole})}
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
