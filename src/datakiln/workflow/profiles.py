"""Finds Snakemake profiles, and puts the user's above the packaged ones."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import platformdirs

from datakiln.core.packaged import WORKFLOW

_PACKAGED = WORKFLOW / "profiles"


def with_profiles(words: Sequence[str]) -> list[str]:
    """The arguments of `datakiln build` for Snakemake, in which a later profile wins."""
    given = _parse(words)
    names = [name for name in given.profile if name != "none"]
    folders = dict.fromkeys([str(_PACKAGED / "default"), *map(_find, names)])
    # Left to itself, Snakemake takes any folder named `default` for the workflow's profile.
    own = next((each for each in ("default", "profiles/default") if _is_profile(each)), "none")
    last = given.workflow_profile or (own if own == "none" else os.path.abspath(own))
    ours = [*(f"--profile={each}" for each in folders), f"--workflow-profile={last}"]
    return _in_place_of_profiles(words, ours)


def _in_place_of_profiles(words: Sequence[str], ours: list[str]) -> list[str]:
    """An option must stay where each one was, since it ends a list as in `--config a=1`."""
    found: list[str] = []
    rest = iter(words)
    for word in rest:
        option, has_value, _ = word.partition("=")
        if option not in ("--profile", "--workflow-profile"):
            found.append(word)
            continue
        if not has_value:
            next(rest)
        found += ours[-1:] if ours[-1] in found else ours
    return found if ours[-1] in found else [*ours, *found]


def settings_of_user(words: Sequence[str], read: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """What the other profiles of a Snakemake command set. `read` gives one profile's settings."""
    given = _parse(words)
    settings: dict[str, Any] = {}
    for name in filter(None, [*given.profile, given.workflow_profile]):
        if name != "none" and Path(name).resolve() != _PACKAGED / "default":
            settings |= read(name)
    chosen = {"executor": given.executor, "logger": given.logger}
    return settings | {key: value for key, value in chosen.items() if value}


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("datakiln build", add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", action="append", default=[])
    parser.add_argument("--workflow-profile")
    parser.add_argument("--executor", "-e")
    parser.add_argument("--logger")
    given = parser.parse_known_args(words)[0]
    if not given.profile and (name := os.environ.get("SNAKEMAKE_PROFILE")):
        given.profile = [name]
    return given


def _find(name: str) -> str:
    """Snakemake's own places come first. It explains a name that is nowhere."""
    usual = platformdirs.AppDirs("snakemake", "snakemake")
    places = (".", usual.user_config_dir, usual.site_config_dir, "profiles", _PACKAGED)
    found = (Path(place, name).absolute() for place in places)
    return next((str(each) for each in found if each.is_file() or _is_profile(each)), name)


def _is_profile(folder: str | Path) -> bool:
    patterns = ("profile.yaml", "config.yaml", "profile.v*+.yaml", "config.v*+.yaml")
    return any(any(Path(folder).glob(pattern)) for pattern in patterns)
