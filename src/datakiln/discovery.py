"""Finds sources, transforms, formats and encodings by their file names."""

import functools
import importlib
import pkgutil
from pathlib import Path
from typing import Any, Literal, TypeAlias

Family: TypeAlias = Literal["sources", "transforms", "formats", "encodings"]


@functools.cache
def names(family: Family) -> tuple[str, ...]:
    """The members of a family. Nothing is imported, and a leading `_` marks a helper."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent / family)])
    found = (module.name for module in modules)
    return tuple(sorted(name for name in found if name != "base" and not name.startswith("_")))


def member(family: Family, name: str, attribute: str) -> Any:
    """What the member of this name exports as `attribute`."""
    return getattr(importlib.import_module(f"datakiln.{family}.{name}"), attribute)
