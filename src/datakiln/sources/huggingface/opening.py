"""Has `datasets` read a local folder, with a cache that lasts only as long as the reading."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError, require
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system.archives import extracted
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import remove_tree
from datakiln.sources.huggingface import folder as local


def list_splits(folder: Path, config: str | None, home: Path) -> list[str]:
    with _cache(folder, home) as cache, _explained(folder):
        return [str(split) for split in _builder(folder, config, cache).config.data_files]


@dataclasses.dataclass(frozen=True)
class Opened:
    splits: dict[str, Any]
    """Each a `datasets.Dataset`."""
    about: Json
    read_file: Callable[[str], bytes]
    """Of the path in a cell. Raises OSError or ValueError."""


@contextlib.contextmanager
def opened(folder: Path, config: str | None, home: Path, from_hub: bool) -> Iterator[Opened]:
    """A stranger's dataset could name any file of the user's, so it reads only its own."""
    with _cache(folder, home) as cache:
        roots = [folder.resolve(), cache.resolve()]  # archives are unpacked into the cache

        def checked(path: str) -> Path:
            file = folder / path
            if from_hub and not any(map(file.resolve().is_relative_to, roots)):
                raise ValueError("a dataset from the Hub may name no file outside its folder")
            return file

        def read_file(path: str) -> bytes:
            if in_zip := re.fullmatch("zip://(.*)::(.*)", path):
                path = str(extracted(str(checked(in_zip[2])), cache) / in_zip[1])
            return checked(path).read_bytes()

        with _explained(folder):
            if saved := local.saved_splits(folder):
                splits = _saved(folder, config, saved)
                files = [each["filename"] for s in splits.values() for each in s.cache_files]
                _check_data_files(files, checked)
            else:
                builder = _builder(folder, config, cache)
                _check_data_files(itertools.chain(*builder.config.data_files.values()), checked)
                splits = _converted(folder, builder)
            info, card = next(iter(splits.values())).info, local.read_card(folder)
        license = info.license or card.get("license")
        about = {
            "description": info.description,
            "citation": info.citation,
            "url": info.homepage,
            "license": ", ".join(map(str, license)) if isinstance(license, list) else license,
        }
        about = {name: fact for name, fact in about.items() if fact}
        yield Opened(splits, about, read_file)


def _check_data_files(files: Iterable[str], checked: Callable[[str], Path]) -> None:
    for file in files:
        try:
            # As in zip://a.csv::file:///data.zip
            checked(os.path.abspath(file.rpartition("::")[2].removeprefix("file://")))
        except ValueError as error:
            raise KilnError(
                f"The dataset takes its rows from {file}, and {error}. If you trust it, set "
                "`path` to a local copy."
            ) from None


def _library() -> Any:
    require("datasets", "huggingface", "`source: huggingface`")
    import datasets

    datasets.disable_progress_bars()
    return datasets


def _saved(folder: Path, config: str | None, splits: list[str]) -> dict[str, Any]:
    if config is not None:
        raise KilnError(f"{folder} was written by save_to_disk, and has no configs. Remove `name`.")
    found = _library().load_from_disk(os.path.abspath(folder))
    return dict(found) if isinstance(found, dict) else {splits[0]: found}


def _builder(folder: Path, config: str | None, cache: Path) -> Any:
    name = local.choose_config(local.read_card(folder), config).get("config_name")
    # A relative path such as `json` would name one of the library's own readers.
    return _library().load_dataset_builder(os.path.abspath(folder), name, cache_dir=str(cache))


def _converted(folder: Path, builder: Any) -> dict[str, Any]:
    stated = {name: split.num_examples for name, split in (builder.info.splits or {}).items()}
    # Its own check would want every split of the card, though only some may have been fetched.
    builder.download_and_prepare(verification_mode="no_checks")
    splits = {str(name): split for name, split in builder.as_dataset().items()}
    for name, split in splits.items():
        if stated.get(name) and stated[name] != len(split):
            raise KilnError(
                f"{name} in {folder} has {len(split):,} rows, and its card says {stated[name]:,}. "
                "Restore its files, or correct `dataset_info` in the card."
            )
    return splits


@contextlib.contextmanager
def _cache(folder: Path, home: Path) -> Iterator[Path]:
    cache = home.absolute() / f".reading-{digest(os.path.abspath(folder))[:12]}"
    with Locks(home).hold(cache.name):
        try:
            remove_tree(cache)
            yield cache
        finally:
            remove_tree(cache)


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
