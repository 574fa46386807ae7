"""Digests of options and of code."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from datakiln.core.manifest import Manifest

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^\s*from (datakiln[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

_INERT = frozenset(
    f"datakiln.{name}" for name in ("config", "core.errors", "core.system", "pipeline.job")
)
"""These shape no bytes, so a change to them, or to what only they import, rebuilds nothing."""


def digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def stamp(basis: str, folders: Iterable[Path | str]) -> str:
    """The fingerprint of an output that is made from built splits. See `plan.derived`."""
    return digest([basis, [Manifest.read(Path(folder)).fingerprint for folder in folders]])


@functools.cache
def code_digest(*modules: str) -> str:
    """A digest of these modules' source, and of every datakiln module that they import.

    `package.*` stands for all modules in a package, for one that finds its members by name.
    """
    found: dict[str, str] = {}
    waiting = [name for pattern in modules for name in _expand(pattern)]
    while waiting:
        name = waiting.pop()
        inert = any(f"{name}.".startswith(f"{each}.") for each in _INERT)
        if name not in found and not inert and (source := _read(name)):
            found[name] = source[0]
            waiting += source[1]
    return digest(found)


def _expand(pattern: str) -> list[str]:
    if not pattern.endswith(".*"):
        return [pattern]
    files = _ROOT.joinpath(*pattern.split(".")[:-1]).rglob("*.py")
    names = (".".join(file.relative_to(_ROOT).with_suffix("").parts) for file in files)
    return [name.removesuffix(".__init__") for name in names]


@functools.cache
def _read(module: str) -> tuple[str, list[str]] | None:
    """A module's digest and the names that it imports, of which only some are modules."""
    base = _ROOT.joinpath(*module.split("."))
    for path in (base.with_suffix(".py"), base / "__init__.py"):
        if module != "datakiln" and path.name in _listing(path.parent):
            text = path.read_text(encoding="utf-8")
            imported = [
                name
                for parent, names in _IMPORT.findall(text)
                for name in (parent, *(f"{parent}.{each}" for each in re.findall(r"\w+", names)))
            ]
            return hashlib.sha256(text.encode()).hexdigest(), imported
    return None


@functools.cache
def _listing(folder: Path) -> frozenset[str]:
    """Unlike `exists`, this tells `Dataset` from `dataset` on every file system."""
    return frozenset(path.name for path in folder.iterdir()) if folder.is_dir() else frozenset()
