"""Opens a local folder, with a cache that lasts only as long as the reading.

`datasets` tells which files make each split, and reads those that are no tables and no media.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets

from datakiln.core.errors import KilnError, abridge, plural
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system.archives import extracted
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import remove_tree
from datakiln.core.system.walk import walk
from datakiln.sources.base import check_splits
from datakiln.sources.huggingface import folder as local
from datakiln.sources.huggingface import media_folder, parts, tables
from datakiln.sources.huggingface.files import (
    TABLES,
    File,
    Files,
    by_own_names,
    is_about,
    refuse_in_train,
)
from datakiln.sources.huggingface.leaves import Leaf, leaves_of
from datakiln.sources.huggingface.parts import Part

_MEDIA_BUILDERS = ("imagefolder", "audiofolder", "videofolder", "pdffolder")
_KNOWN_OPTIONS = {
    *("config_name", "data_files", "data_dir", "default", "description", "version", "features"),
    *("drop_labels", "drop_metadata", *tables.OPTIONS),
}


@contextlib.contextmanager
def opened(
    folder: Path, config: str | None, ignore: Sequence[str], home: Path, from_hub: bool
) -> Iterator["Opened"]:
    datasets.disable_progress_bars()
    cache = home.absolute() / f".reading-{digest(os.path.abspath(folder))[:12]}"
    with Locks(home).hold(cache.name):
        try:
            remove_tree(cache)
            with _explained(folder):
                data = Opened(folder, config, ignore, cache, from_hub)
            yield data
        finally:
            remove_tree(cache)


class Opened:
    def __init__(
        self, folder: Path, config: str | None, ignore: Sequence[str], cache: Path, from_hub: bool
    ) -> None:
        self._folder, self._cache, self._from_hub = folder, cache, from_hub
        self._roots = [folder.resolve(), cache.resolve()]  # archives are unpacked into the cache
        self._files = Files(folder, cache, ignore, self._checked)
        self.card = local.read_card(folder)
        self._saved: dict[str, Any] = {}
        self._config: Json = {}
        self._for_pandas: Json | None = None
        self._are_classes = False
        """Whether the folders that are named like splits are classes."""
        self._endings: Collection[str] = ()
        """Of the files that this module reads. Empty where `datasets` does."""
        self._notes: list[str] = []
        self._described: list[File] = []
        """The media of the splits that have metadata, each of which a row has to name."""
        self._left_out: list[str] = []
        self._stated: dict[str, int] = {}
        """The rows of each split, where the card has them."""
        self.declared: list[Leaf] = []
        """The leaves of the card's features."""
        if saved := local.saved_splits(folder):
            self._open_saved(config, saved)
        else:
            self._open_layout(config)
        self.splits = {s: kept for s, each in self._found.items() if (kept := self._own(each))}

    def _open_saved(self, config: str | None, splits: list[str]) -> None:
        if config is not None:
            raise KilnError(
                f"{self._folder} was written by save_to_disk, and has no configs. Remove `name`."
            )
        found = datasets.load_from_disk(str(self._roots[0]))
        self._saved = dict(found) if isinstance(found, dict) else {splits[0]: found}
        self._info = next(iter(self._saved.values())).info
        self._found = {
            split: self._files.found([file["filename"] for file in data.cache_files], unzip=False)
            for split, data in self._saved.items()
        }

    def _open_layout(self, config: str | None) -> None:
        self._config = local.choose_config(self.card, config)
        # A relative path such as `json` would name one of the library's own readers.
        self._builder = builder = datasets.load_dataset_builder(
            str(self._roots[0]), self._config.get("config_name"), cache_dir=str(self._cache)
        )
        self._info, kind = builder.info, builder.info.builder_name
        self.declared = leaves_of(builder.info.features) if builder.info.features else []
        if not self._files.ignore:
            self._stated = {n: s.num_examples for n, s in (builder.info.splits or {}).items()}
        unknown = sorted(self._config.keys() - _KNOWN_OPTIONS)
        has_options = any(hasattr(builder.config, key) for key in unknown)
        if kind == "csv" and has_options:
            self._for_pandas = builder.config.pd_read_csv_kwargs
        if kind in ("csv", "json") or (kind == "parquet" and not has_options):
            self._endings = TABLES
        elif kind in _MEDIA_BUILDERS and not has_options:
            self._endings = {ending.lower() for ending in builder.EXTENSIONS}
        self._found = {
            str(split): self._files.found(files, unzip=bool(self._endings))
            for split, files in builder.config.data_files.items()
        }
        if self._config.get("data_files"):
            return
        if kind in _MEDIA_BUILDERS and self._endings and (files := self._in_class_folders()):
            self._found, self._are_classes = {"train": files}, True
        else:
            self._found = by_own_names(self._found)
            refuse_in_train(str(self._folder), self._own(self._found.get("train", [])))

    def _in_class_folders(self) -> list[File]:
        """All files, if `datasets` took a class such as `valid` beside `invalid` for a split."""
        root = Path(os.path.normpath(self._roots[0] / (self._config.get("data_dir") or "")))
        listing = walk(str(root), Folders(self._cache, self._cache, str(self._cache)))
        names = {str(root / name): name for name in listing.files}
        files = self._own(self._files.found(names, unzip=False))
        return files if media_folder.are_classes([names[file.path] for file in files]) else []

    def _own(self, files: list[File]) -> list[File]:
        """Those that are read."""
        if not self._endings:
            return files
        return [
            file
            for file in files
            if (file.ending in self._endings or self._is_metadata(file)) and not is_about(file.name)
        ]

    def _is_metadata(self, file: File) -> bool:
        return os.path.basename(file.name) in media_folder.METADATA

    def _checked(self, path: str) -> Path:
        """A stranger's dataset could name any file of the user's, so it reads only its own."""
        file = self._roots[0] / path
        if self._from_hub and not any(map(file.resolve().is_relative_to, self._roots)):
            raise ValueError("a dataset from the Hub may name no file outside its folder")
        return file

    def read_file(self, path: str, base: Path | None) -> bytes:
        """Of the path in a cell. Raises OSError or ValueError."""
        if in_zip := re.fullmatch("zip://(.*)::(.*)", path):
            path = str(extracted(str(self._checked(in_zip[2])), self._cache) / in_zip[1])
        file = self._checked(str(base / path.replace("\\", "/")) if base else path)
        self._files.read.add(os.path.normpath(file))
        return file.read_bytes()

    @property
    def about(self) -> Json:
        license = self._info.license or self.card.get("license")
        about = {
            "description": self._info.description,
            "citation": self._info.citation,
            "url": self._info.homepage,
            "license": ", ".join(map(str, license)) if isinstance(license, list) else license,
        }
        return {name: fact for name, fact in about.items() if fact}

    def account_for(self, names: Collection[str], unclaimed: Collection[str]) -> None:
        """`names` are the folder's files, and no config of the card has the `unclaimed`."""
        used = [file for files in self.splits.values() for file in files]
        matched = [file.name for files in self._found.values() for file in files]
        if not self._config.get("data_files"):
            below = os.path.normpath(self._config.get("data_dir") or "")
            matched += [name for name in names if below == "." or name.startswith(f"{below}/")]
        endings = {*self._endings, *(file.ending for file in used)}
        if not any(file.ending == ".json" for file in used):
            endings.discard(".json")  # which more often holds statistics or settings
        self._files.refuse_data(self._files.left_out(matched, used), endings)
        self._left_out = self._files.left_out([*matched, *unclaimed], used)

    def parts(self, splits: Sequence[str]) -> dict[str, list[Part]]:
        if self._saved:
            check_splits(splits, list(self._saved))
            return {split: [_whole(split, self._saved[split])] for split in splits}
        check_splits(splits, list(self.splits))
        wanted = {split: self.splits[split] for split in splits}
        with _explained(self._folder):
            if not self._endings:
                return self._converted(wanted)
            if self._endings != TABLES:
                return self._media(wanted)
            read = self._tables([file for files in wanted.values() for file in files])
        return {split: [read[file] for file in files] for split, files in wanted.items()}

    def _tables(self, files: list[File]) -> dict[File, Part]:
        found, notes = tables.read(
            files, self._config, self.declared, self._cache, self._for_pandas
        )
        self._notes += notes
        return found

    def _media(self, wanted: Mapping[str, list[File]]) -> dict[str, list[Part]]:
        column, feature = self._builder.BASE_COLUMN_NAME, self._builder.BASE_FEATURE()
        metadata = [file for files in wanted.values() for file in files if self._is_metadata(file)]
        read = {} if self._config.get("drop_metadata") else self._tables(metadata)
        # Every split has a say in the classes, whichever are built.
        media = {s: [f for f in fs if not self._is_metadata(f)] for s, fs in self.splits.items()}
        drop_labels = True if read else self._config.get("drop_labels")
        plain, notes = media_folder.of_files(media, column, feature, drop_labels, self._are_classes)
        self._notes += notes
        found = {}
        for split, files in wanted.items():
            own = [
                media_folder.with_files(read[file], file.path, column, feature)
                for file in files
                if file in read
            ]
            found[split] = own or [plain[split]]
            self._described += media[split] if own else []
        return found

    def _converted(self, wanted: Mapping[str, list[File]]) -> dict[str, list[Part]]:
        files = self._builder.config.data_files
        files.clear()
        files.update({split: [file.path for file in each] for split, each in wanted.items()})
        # Its own check would want every split of the card, though only some may have been fetched.
        self._builder.download_and_prepare(verification_mode="no_checks")
        return {split: [_whole(split, self._builder.as_dataset(split))] for split in wanted}

    def finish(self, rows: Mapping[str, int]) -> list[str]:
        """Check that nothing was lost, given the rows that each split had. Gives notes."""
        for split, count in rows.items():
            if self._stated.get(split) and self._stated[split] != count:
                raise KilnError(
                    f"{split} in {self._folder} has {count:,} rows, and its card says "
                    f"{self._stated[split]:,}. Restore its files, or correct `dataset_info` in "
                    "the card."
                )
        if unnamed := [file.name for file in self._described if file.path not in self._files.read]:
            raise KilnError(
                f"No row of the metadata names {plural(len(unnamed), 'file')}: "
                f"{abridge(unnamed, 5)}. "
                "Add a row for each, or name it in `ignore`."
            )
        return self._notes + self._files.note(self._left_out)


def _whole(split: str, data: Any) -> Part:
    return parts.of_table(split, data.data.table, data.features)


@contextlib.contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except KilnError:
        raise
    except Exception as error:  # each of its readers raises its own kinds
        reason = " ".join(f"{error} {error.__cause__ or ''}".split())[:600]
        raise KilnError(
            f"`datasets` cannot read {folder}: {reason}\n"
            "Fix the folder so that its load_dataset or load_from_disk opens it."
        ) from None
