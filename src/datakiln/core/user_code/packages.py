"""The installed packages behind a user's imports, and their versions."""

import functools
import json
import os
import re
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from typing import Any

OWN_ENVIRONMENT = "DATAKILN_OWN_ENVIRONMENT"
"""Is set for a job whose packages are not those of the process that plans, as under conda."""


def find_module(top: str) -> ModuleSpec | None:
    """Where `import top` would lead, were there no local module. Nothing is imported."""
    finders = (each for each in sys.meta_path if not hasattr(each, "finds_user_code"))
    return next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)


def version_of(name: str, folder: str) -> str | None:
    """Of the package in this folder, or with "" of the one that Python finds."""
    package = _package(name, folder)
    return None if package is None else _version(package, _metadata(package))


def _version(package: Any, metadata: str) -> str:
    # A package from git keeps its version from commit to commit.
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    found = re.search(r"^Version: *(\S+)", metadata, re.MULTILINE)
    return (found[1] if found else "") + (f"+{commit[:12]}" if commit else "")


def providers(top: str, folder: str) -> list[str]:
    """The packages in a folder such as site-packages that have put this module there."""
    listed = _contents(folder, os.stat(folder).st_mtime_ns)
    marks = (f"\n{top}/", f"\n{top}.", f"\n{top}\n")
    likely = ((each, files) for each, files in listed if f"\n{top}" in files)
    return [_name(each) for each, files in likely if any(mark in files for mark in marks)]


def with_requirements(found: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The version and folder of these packages, and of all installed ones that they require."""
    packages: dict[str, list[str]] = {}
    waiting = list(found)
    for name, folder in waiting:
        if name in packages or name in ("", "datakiln"):  # whose own versions are in the recipe
            continue
        own = _package(name, folder) if folder else None
        if (package := own or _package(name, "")) is not None:
            metadata = _metadata(package)
            packages[name] = [_version(package, metadata), folder if own else ""]
            # `requires` parses the whole description, which is slow. Only an egg needs it.
            lines = re.findall(r"^Requires-Dist: *(.*)", metadata, re.MULTILINE)
            lines += (package.requires or ()) if package.read_text("requires.txt") else ()
            needed = (re.match(r"[\w.-]*", each) for each in lines if "extra ==" not in each)
            waiting += [(_normal(each[0]), folder) for each in needed if each]
    return packages


@functools.cache
def _contents(folder: str, written_at: int) -> list[tuple[Any, str]]:
    """`packages_distributions` gives the same, but takes a second in a large environment."""
    from importlib import metadata

    return [
        (each, "\n" + (each.read_text("top_level.txt") or each.read_text("RECORD") or "") + "\n")
        for each in metadata.distributions(path=[folder])
    ]


def _package(name: str, folder: str) -> Any:
    from importlib import metadata

    return next(
        iter(metadata.distributions(name=name, path=[folder] if folder else sys.path)), None
    )


def _metadata(package: Any) -> str:
    return str(package.read_text("METADATA") or package.read_text("PKG-INFO") or "")


def _name(package: Any) -> str:
    found = re.search(r"^Name: *(\S+)", _metadata(package), re.MULTILINE)
    return _normal(found[1]) if found else ""


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
