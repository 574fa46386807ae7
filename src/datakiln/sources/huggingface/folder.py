"""What a dataset's folder shows without `datasets`, which takes seconds to import."""

import fnmatch
import json
import posixpath
from collections.abc import Collection
from pathlib import Path

from datakiln.core.errors import KilnError, suggest
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.schema import Json
from datakiln.core.system.inputs import hash_file
from datakiln.core.system.walk import walk

CARD, SETTINGS = "README.md", ".huggingface.yaml"


def files(folder: Path, folders: Folders) -> dict[str, str]:
    listing = walk(str(folder), folders)
    if listing.problems:
        name, problem = next(iter(listing.problems.items()))
        raise KilnError(f"{folder / name}: {problem}. Restore it, or remove it.")
    hidden = {SETTINGS: str(folder / SETTINGS)} if (folder / SETTINGS).is_file() else {}
    return listing.files | hidden


def outline(folder: Path, folders: Folders) -> str:
    """A digest of all that decides which splits a folder in the Hub's layout has."""
    return digest([list(files(folder, folders)), [hash_file(folder / n) for n in (CARD, SETTINGS)]])


def saved_splits(folder: Path) -> list[str] | None:
    """The splits that `save_to_disk` wrote; None for a folder of another layout."""
    several, single = folder / "dataset_dict.json", folder / "state.json"
    if not several.is_file() and not (
        single.is_file() and (folder / "dataset_info.json").is_file()
    ):
        return None
    path = several if several.is_file() else single
    try:
        saved = json.loads(path.read_bytes())
        if path == several:
            return [str(split) for split in saved["splits"]]
        split = saved.get("_split") or ""  # perhaps a slice, as in train[:10%]
        return [split if split.isidentifier() else "train"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise KilnError(f"{path} cannot be read ({error!r}). Save the dataset again.") from None


def read_card(folder: Path) -> Json:
    """The settings at the top of README.md, and over them those of .huggingface.yaml."""
    import yaml
    from huggingface_hub import metadata_load

    card: Json = {}
    for path in filter(Path.is_file, (folder / CARD, folder / SETTINGS)):
        try:
            found = metadata_load(path) if path.name == CARD else yaml.safe_load(path.read_bytes())
            card |= found or {}
        except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
            raise KilnError(f"The YAML in {path} cannot be read: {error}") from None
    try:
        configs = {each["config_name"]: all_patterns(each) for each in card.get("configs") or ()}
    except (KeyError, TypeError, AttributeError):
        raise KilnError(
            f"`configs` in the card in {folder} must be a list, with a `config_name` in each "
            "entry, and a `split` and a `path` in each of its `data_files`."
        ) from None
    if any("://" in pattern for patterns in configs.values() for pattern in patterns):
        raise KilnError(f"The card in {folder} names files at other addresses. Copy them there.")
    return card


def choose_config(card: Json, name: str | None) -> Json:
    """One of a card's configs; empty if it lists none."""
    configs = {str(config["config_name"]): config for config in card.get("configs") or ()}
    known = list(configs) or ["default"]
    if name is None:
        usual = [
            key for key, config in configs.items() if config.get("default") or key == "default"
        ]
        if not usual and len(known) > 1:
            raise KilnError(f"The dataset has several configs. Set `name`: {suggest('', known)}")
        name = (usual or known)[0]
    if name not in known:
        raise KilnError(f"name: there is no config {name!r}; {suggest(name, known)}")
    return dict(configs.get(name, {}))


def patterns_by_split(config: Json) -> dict[str, list[str]]:
    """Empty where the names of the files decide the splits."""
    given = config.get("data_files") or []
    found: dict[str, list[str]] = {}
    for entry in [given] if isinstance(given, str) else given:
        split, paths = (
            (entry["split"], entry["path"]) if isinstance(entry, dict) else ("train", entry)
        )
        found.setdefault(str(split), []).extend([paths] if isinstance(paths, str) else paths)
    return found


def matching(config: Json, names: Collection[str]) -> set[str]:
    """fnmatch's * crosses folders, so this may give more than `datasets` reads, but never less."""
    patterns = [posixpath.normpath(path).replace("**/", "*") for path in all_patterns(config)]
    return {name for pattern in patterns for name in fnmatch.filter(names, pattern)}


def unclaimed(card: Json, names: Collection[str]) -> list[str]:
    """The files that no config of a card reads."""
    claimed = {n for config in card.get("configs") or [{}] for n in matching(config, names)}
    return [name for name in names if name not in claimed]


def all_patterns(config: Json) -> list[str]:
    """Of the files that a config may read, from the dataset's folder."""
    found = [path for paths in patterns_by_split(config).values() for path in paths] or ["**"]
    below = f"{config['data_dir']}/" if config.get("data_dir") else ""
    return [below + path.rpartition("::")[2] for path in found]  # as in zip://*.csv::data.zip
