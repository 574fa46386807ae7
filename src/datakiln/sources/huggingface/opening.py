"""Has `datasets` read a local folder, with a cache that lasts only as long as the reading."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datakiln.core.errors import KilnError, require
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Json
from datakiln.core.system.locks import Locks
from datakiln.core.system.store import remove_tree
from datakiln.sources.huggingface import folder as local


def list_splits(folder: Path, config: str | None, home: Path) -> list[str]:
    with _cache(folder, home) as cache, _explained(folder):
        return [str(split) for split in _builder(folder, config, cache).config.data_files]


@contextlib.contextmanager
def opened(folder: Path, config: str | None, home: Path) -> Iterator[tuple[dict[str, Any], Json]]:
    """Each split as a `datasets.Dataset`, and what the folder says of them."""
    with _cache(folder, home) as cache:
        with _explained(folder):
            if saved := local.saved_splits(folder):
                splits = _saved(folder, config, saved)
            else:
                splits = _converted(folder, _builder(folder, config, cache))
            info, card = next(iter(splits.values())).info, local.read_card(folder)
        license = info.license or card.get("license")
        about = {
            "description": info.description,
            "citation": info.citation,
            "url": info.homepage,
            "license": ", ".join(map(str, license)) if isinstance(license, list) else license,
        }
        yield splits, {name: fact for name, fact in about.items() if fact}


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
            "Mend the folder so that its load_dataset or load_from_disk opens it."
        ) from None
