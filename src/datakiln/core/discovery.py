"""Finds sources, transforms, formats and encodings by the names of their modules or packages."""

import functools
import importlib
import pkgutil
from typing import Any, Literal, TypeAlias

Family: TypeAlias = Literal["sources", "transforms", "formats", "encodings"]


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


def names(family: Family) -> tuple[str, ...]:
    return tuple(sorted(_modules(family)))


def member(family: Family, name: str, attribute: str) -> Any:
    """What the member of this name exports as `attribute`."""
    return getattr(importlib.import_module(_modules(family)[name]), attribute)
