"""Which file of a folder goes into which split, and what becomes of the others."""

import collections
import dataclasses
import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.options import Folders
from datakiln.core.system.archives import extracted
from datakiln.core.system.walk import printable, walk
from datakiln.sources._split_names import refuse_in_file_names, split_of, surely_splits, words

PARQUET = (".parquet", ".geoparquet", ".gpq")
TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", *PARQUET)
_ALWAYS_DATA = {*TABLES, ".arrow", ".tar", ".zip"} - {".json"}
_ABOUT = re.compile(
    r"(.*/)?((read_?me|licen[cs]e|copying|notice|citation)(\.(md|txt|rst|cff|bib))?|\.[^/]*|cache-\w+\.arrow"
    r"|(dataset_infos?|dataset_dict|state|config)\.json)",
    re.I,
)
_IN_ZIP = re.compile(r"\.zip/", re.I)
_PACKED = re.compile(r"\.(gz|zst|zstd|bz2|xz|lz4)$", re.I)


@dataclasses.dataclass(frozen=True)
class File:
    name: str
    """From the dataset's folder. It may lead into a zip."""
    path: str

    @property
    def ending(self) -> str:
        return ending_of(self.name)


def ending_of(name: str) -> str:
    """What it would be if it were unpacked."""
    return os.path.splitext(_PACKED.sub("", name))[1].lower()


def is_about(name: str) -> bool:
    """Whether a file describes the dataset. A table or a photo may well be called `license`."""
    return bool(_ABOUT.fullmatch(name))


class Files:
    """Every file of a dataset is read, is named in a warning, or stops the build."""

    def __init__(
        self, folder: Path, cache: Path, ignore: Sequence[str], checked: Callable[[str], Path]
    ) -> None:
        self._folder, self._cache, self.ignore, self._checked = folder, cache, ignore, checked
        self._zips: dict[str, dict[str, str]] = {}
        self.read: set[str] = set()
        """The paths of the files that cells have named."""

    def is_ignored(self, name: str) -> bool:
        return any(
            fnmatch.fnmatchcase(name, each) or name.startswith(f"{each.rstrip('/')}/")
            for each in self.ignore
        )

    def _name(self, path: str) -> str:
        return printable(os.path.relpath(path, self._folder.resolve()))

    def found(self, addresses: Iterable[str], unzip: bool) -> list[File]:
        """Of the data files as `datasets` gives them, such as zip://a.csv::file:///data.zip"""
        files = []
        for address in addresses:
            inner, _, outer = address.rpartition("::")
            path = os.path.abspath(outer.removeprefix("file://"))
            try:
                self._checked(path)
            except ValueError as error:
                raise KilnError(
                    f"The dataset takes its rows from {address}, and {error}. If you trust it, set "
                    "`path` to a local copy."
                ) from None
            name, member = self._name(path), inner.removeprefix("zip://")
            if self.is_ignored(name):
                continue
            if not (unzip and path.lower().endswith(".zip")):
                files.append(File(name, address if inner else path))
            else:
                members = self._members(path)
                files += [File(f"{name}/{n}", members[n]) for n in members if member in ("", n)]
        return [file for file in files if not self.is_ignored(file.name)]

    def _members(self, archive: str) -> dict[str, str]:
        if archive not in self._zips:
            folders = Folders(self._cache, self._cache, str(self._cache))
            self._zips[archive] = walk(str(extracted(archive, self._cache)), folders).files
        return self._zips[archive]

    def left_out(self, names: Iterable[str], used: Iterable[File]) -> list[str]:
        """Those of these files that are not used, not ignored, and no description."""
        taken = {file.name for file in used}
        taken |= {name[: found.end() - 1] for name in taken for found in _IN_ZIP.finditer(name)}
        others = (name for name in dict.fromkeys(names) if name not in taken)
        return [name for name in others if not (is_about(name) or self.is_ignored(name))]

    def refuse_data(self, names: Iterable[str], endings: Collection[str]) -> None:
        """Of files that are left out. `endings` are those of the files that are read."""
        endings = {*_ALWAYS_DATA, *endings}
        if data := [name for name in names if ending_of(name) in endings]:
            raise KilnError(
                f"{plural(len(data), 'file')} of {self._folder} would be left out, being in no "
                f"split or of another format than the rest: {abridge(data, 5)}. Move each into a "
                "folder named after its split, or name it in `ignore`."
            )

    def note(self, names: Iterable[str]) -> list[str]:
        """Of files that are left out, once all cells have been read."""
        read = {self._name(path) for path in self.read}
        unread = [name for name in names if name not in read]
        note = f"No split holds {plural(len(unread), 'file')} of the dataset: {abridge(unread, 5)}."
        return [note] if unread else []


def by_own_names(splits: Mapping[str, list[File]]) -> dict[str, list[File]]:
    """Mends the splits that `datasets` guessed from the names, by the first split in each path.

    It takes `Test/` and all in a zip for train, and `test/train/1.jpg` for both.
    """
    guessed = collections.defaultdict(list)
    for split, files in splits.items():
        for file in files:
            guessed[file].append(split)
    steps = {file: _steps(file) for file in guessed}
    named = surely_splits({step for each in steps.values() for step in each})
    found: dict[str, list[File]] = {}
    for file, (split, *others) in guessed.items():
        first = next((step for step in steps[file] if step in named), None)
        if first and (others or split == "train"):
            split = named[first]
            if split == "val":  # as `datasets` calls these
                split = "test" if words(first) & {"eval", "evaluation"} else "validation"
        elif others:
            raise KilnError(
                f"{file.name} is named like both {split} and {others[0]}. Rename it, or give the "
                "splits' `data_files` in the card."
            )
        found.setdefault(split, []).append(file)
    return dict(sorted(found.items(), key=lambda item: item[0] != "train"))


def refuse_in_train(folder: str, files: Sequence[File]) -> None:
    """`datasets` knows only the lower case, so it takes Reviews_Test.csv for train."""
    cure = "or give the splits' `data_files` in the card"
    tables = {f.name: split_of(_steps(f)[-1]) for f in files if f.ending in TABLES}
    held = [name for name, split in tables.items() if split not in (None, "train")]
    # One word in every name is the data's subject, and in train/ a name decides nothing.
    if held and len(held) < len(tables) and not any(map(split_of, held[0].split("/")[:-1])):
        raise KilnError(
            f"{folder} holds {abridge(held, 3)}, named like another split, which would be packed "
            f"into train. Move each split into a folder of its own, {cure}."
        )
    refuse_in_file_names(folder, [file.name for file in files], cure)


def _steps(file: File) -> list[str]:
    """A photo's own name says nothing here: it may show a train."""
    *folders, base = file.name.split("/")
    steps = [re.sub(r"(?i)\.zip$", "", folder) for folder in folders]
    is_table = file.ending in (*_ALWAYS_DATA, ".json", ".txt")
    return [*steps, base.partition(".")[0]] if is_table else steps
