"""Finds the files of a user's function by reading them, never by running them."""

import ast
import dataclasses
import importlib.util
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import pydantic

from datakiln.core.errors import KilnError
from datakiln.core.user_code.packages import find_module


def _check(reference: str) -> str:
    module, _, name = reference.rpartition(":")
    dotted = name if module.endswith(".py") else f"{module}.{name}"
    if "\0" in module or not all(part.isidentifier() for part in dotted.split(".")):
        raise ValueError("name a function, as in prep.py:records or package.module:records")
    return os.path.expanduser(reference)


Reference = Annotated[
    str, pydantic.AfterValidator(_check), pydantic.PlainSerializer(os.path.basename)
]
"""An option that names a function. Recipes leave out its folder, so that a project can move."""


@dataclasses.dataclass(frozen=True)
class Code:
    """A function's module, and the folders in which its imports count as the user's own."""

    module: str
    file: Path | None
    roots: tuple[Path, ...]
    """Empty for a function of an installed package."""

    def find(self, module: str) -> Path | None:
        """The file of a local module, or the folder of a local package that has none."""
        return self.file if module == self.module else _find(module, self.roots)

    def modules(self) -> dict[str, Path]:
        """The module and all local ones that an `import` statement leads to, wherever it stands."""
        found: dict[str, Path] = {}
        waiting = list(_with_parents(self.module))
        while waiting:
            name = waiting.pop()
            if name not in found and (path := self.find(name)):
                found[name] = path
                if self.roots and path.is_file():
                    waiting += _imports(path, name)
        return found


def code_files(reference: str) -> dict[str, str]:
    """For `inputs`: the paths of a function's file and of the local modules that it imports."""
    modules = locate(reference).modules()
    return {f"code/{name}": str(path) for name, path in sorted(modules.items()) if path.is_file()}


def locate(reference: str) -> Code:
    module, here = reference.rpartition(":")[0], Path.cwd()
    if module.endswith(".py"):
        return _of_file(module)
    top = module.partition(".")[0]
    roots = [here]
    if not _find(top, roots):
        spec = importlib.util.find_spec(top)
        if spec is None:
            raise KilnError(
                f"{reference}: there is no module {top} in {here}, and none is installed. Install "
                "it, or name a file, as in prep.py:records."
            )
        places = spec.submodule_search_locations or [spec.origin or ""]
        roots = [Path(place).parent for place in places]
        if _is_reserved(top) or any(is_installed(str(root)) for root in roots):
            files = (_file_of(root.joinpath(*module.split("."))) for root in roots)
            return Code(module, next(filter(None, files), None), ())
    if not (file := _find(module, roots)):
        raise KilnError(f"{reference}: there is no module {module} in {roots[0]}. Check its name.")
    return Code(module, file, tuple(roots))


def _of_file(path: str) -> Code:
    if not os.path.isfile(path):
        raise KilnError(f"there is no file {path}. A relative path starts at {os.getcwd()}.")
    file = Path(os.path.abspath(path))
    top, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, parts = top.parent, [top.name, *parts]
    if not parts or _is_reserved(parts[0]) or "." in file.stem:
        parts = [f"_{file.stem.replace('.', '_')}_file"]
    # As for a script, the file's folder comes first, unless it is a package's inside.
    return Code(".".join(parts), file, tuple(dict.fromkeys([top, file.parent, Path.cwd()])))


def is_installed(path: str) -> bool:
    """Whether a path belongs to Python, or to a package that was copied into it."""
    in_packages = {"site-packages", "dist-packages"} & set(Path(path).parts)
    return bool(in_packages) or Path(path).is_relative_to(sysconfig.get_path("stdlib"))


def _is_reserved(top: str) -> bool:
    """A local file of such a name would break the job itself if it took the module's place."""
    return top in sys.stdlib_module_names or top == "datakiln"


def _find(module: str, roots: tuple[Path, ...] | list[Path]) -> Path | None:
    top, *inner = module.split(".")
    if _is_reserved(top):
        return None
    holders = [root for root in roots if _file_of(root / top)][:1]
    if not holders:
        # A folder without __init__.py is a package only if no real one has its name.
        holders = [root for root in roots if (root / top).is_dir()]
        if holders and _is_importable(top):
            return None
    paths = [root.joinpath(top, *inner) for root in holders]
    return next(filter(None, [*map(_file_of, paths), *filter(Path.is_dir, paths)]), None)


def _is_importable(top: str) -> bool:
    return bool((spec := find_module(top)) and spec.origin)


def _file_of(path: Path) -> Path | None:
    files = (path / "__init__.py", path.parent / f"{path.name}.py")
    return next(filter(Path.is_file, files), None)


def _with_parents(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def imported_tops(file: str) -> set[str]:
    """The top-level modules that a file's `import` statements name."""
    tops = {name.partition(".")[0] for name in _imports(Path(file), "-." * 20)}
    return tops - {"-"}  # which a relative import gives


def _imports(file: Path, module: str) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return  # the job that imports it says what is wrong
    package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _with_parents(alias.name)
        elif isinstance(node, ast.ImportFrom):
            base = package[: max(len(package) + 1 - node.level, 0)] if node.level else []
            for alias in node.names:
                yield from _with_parents(".".join(filter(None, [*base, node.module, alias.name])))
