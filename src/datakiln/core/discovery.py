"""Finds sources, transforms, formats and encodings by the names of their modules or packages.

Other packages add theirs through entry points. Listing those takes time, so it is done only for a
name that is not built in, or where all names are asked for.
"""

import functools
import importlib
import pkgutil
from typing import Any, Literal, TypeAlias

from datakiln.core.errors import KilnError

Family: TypeAlias = Literal["sources", "transforms", "formats", "encodings"]

_ENTRY_POINTS: dict[Family, tuple[str, str]] = {
    "sources": ("datakiln.sources", "Source"),
    "transforms": ("datakiln.steps", "Transform"),
    "formats": ("datakiln.formats", "Format"),
}
"""Each family's group, and the class in its `base` from which a member derives."""


@functools.cache
def _modules(family: Family) -> dict[str, str]:
    """Each member's module. None is imported, and a leading `_` marks a helper."""
    parent = "datakiln.core" if family == "encodings" else "datakiln"
    package = importlib.import_module(f"{parent}.{family}")
    groups: dict[str, tuple[str, ...]] = getattr(package, "GROUPS", {})
    found: dict[str, str] = {}
    for module in pkgutil.iter_modules(package.__path__):
        path = f"{package.__name__}.{module.name}"
        if module.name in groups:
            members = pkgutil.iter_modules([f"{package.__path__[0]}/{module.name}"])
            found |= {m.name: f"{path}.{m.name}" for m in members if m.name in groups[module.name]}
        elif module.name != "base" and not module.name.startswith("_"):
            found[module.name] = path
    return found


@functools.cache
def _entry_points(family: Family) -> dict[str, list[Any]]:
    from importlib import metadata

    found: dict[str, list[Any]] = {}
    if family in _ENTRY_POINTS:
        for entry in metadata.entry_points(group=_ENTRY_POINTS[family][0]):
            found.setdefault(entry.name, []).append(entry)
    return found


def built_in(family: Family) -> tuple[str, ...]:
    return tuple(sorted(_modules(family)))


def names(family: Family) -> tuple[str, ...]:
    """The built-in members and those of installed packages."""
    return tuple(sorted({*_modules(family), *_entry_points(family)}))


def has(family: Family, name: object) -> bool:
    return isinstance(name, str) and (name in _modules(family) or name in _entry_points(family))


def member(family: Family, name: str, attribute: str) -> Any:
    """What the member of this name exports as `attribute`, or what its entry point names."""
    if name in _modules(family):
        return getattr(importlib.import_module(_modules(family)[name]), attribute)
    return _plugin(family, name)


@functools.cache
def _plugin(family: Family, name: str) -> Any:
    entry, *others = _entry_points(family)[name]
    group, base = _ENTRY_POINTS[family]
    what = f"{name} in {group}, of the package {entry.dist.name},"
    if others:
        raise KilnError(f"{what} is also in {others[0].dist.name}. Uninstall one of them.")
    try:
        found = entry.load()
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise KilnError(f"{what} cannot be imported: {reason}. Repair the package.") from None
    wanted = getattr(importlib.import_module(f"datakiln.{family}.base"), base)
    if not (isinstance(found, type) and issubclass(found, wanted)):
        raise KilnError(f"{what} is not a subclass of datakiln.plugins.{base}. Repair the package.")
    lacking = sorted(found.__abstractmethods__)  # type: ignore[attr-defined]
    required = ("version", "suffix", "read_rank") if family == "formats" else ("version",)
    if lacking := lacking + [each for each in required if not hasattr(found, each)]:
        raise KilnError(f"{what} has no {', '.join(lacking)}. Repair the package.")
    return found() if family == "formats" else found
