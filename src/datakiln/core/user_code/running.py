"""Imports and calls a user's function, and leaves nothing of it behind in the process or folder."""

import contextlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from datakiln.core.errors import KilnError, suggest
from datakiln.core.user_code.finding import Code, is_installed, locate

USER_ERRORS = (Exception, SystemExit)
"""What to catch around the user's code. A script that is imported may well call `sys.exit`."""

_OWN_FOLDER = Path(__file__).parents[2]
_MOST_FRAMES = 6
_MOST_CHARACTERS = 1000


class UserFunction:
    """A function with its own fresh copy of the user's modules. Raises KilnError."""

    def __init__(self, reference: str) -> None:
        self.name = os.path.basename(reference)
        code = locate(reference)
        self._finder = _Finder(code)
        self._tops = {name.partition(".")[0] for name in code.modules()} if code.roots else set()
        self._modules: dict[str, ModuleType] = {}
        try:
            with self._in_place():
                found: Any = importlib.import_module(code.module)
        except KilnError:
            raise
        except USER_ERRORS as error:
            raise KilnError(f"{self.name} cannot be imported: {explain(error)}") from None
        for part in reference.rpartition(":")[2].split("."):
            if not hasattr(found, part):
                names = [name for name, value in vars(found).items() if callable(value)]
                advice = suggest(part, names) if names else "define it"
                raise KilnError(f"{self.name}: there is no function {part}: {advice}")
            found = getattr(found, part)
        if not callable(found):
            raise KilnError(f"{self.name} is of type {type(found).__name__}. Name a function.")
        self.function: Callable[..., Any] = found
        """To inspect. To call it, use `running`."""

    @contextlib.contextmanager
    def running(self) -> Iterator[Callable[..., Any]]:
        """The function, which can import local modules for as long as the block lasts."""
        with self._in_place():
            yield self.function

    @contextlib.contextmanager
    def _in_place(self) -> Iterator[None]:
        folder = os.getcwd()
        others = _take_modules(self._tops)
        sys.modules.update(self._modules)
        place = sys.meta_path.index(PathFinder)
        sys.meta_path.insert(place, self._finder)
        # For a module that the user's code reaches by changing `sys.path`.
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = before
            sys.meta_path.remove(self._finder)
            self._tops |= self._finder.tops
            self._modules = _take_modules(self._tops)
            sys.modules.update(others)
            if os.getcwd() != folder:  # the job would write its output there
                os.chdir(folder)
                raise KilnError(f"{self.name} changes the working directory. Remove its `chdir`.")


def _take_modules(tops: set[str]) -> dict[str, ModuleType]:
    inner = tuple(f"{top}." for top in tops)
    names = [name for name in list(sys.modules) if name in tops or name.startswith(inner)]
    return {name: sys.modules.pop(name) for name in names}


class _Finder:
    finds_user_code = True

    def __init__(self, code: Code) -> None:
        self._code = code
        self.tops: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        found = self._code.find(name) if self._code.roots else None
        if found is None:
            return None
        self.tops.add(name.partition(".")[0])
        if found.is_file():
            loader = _SourceLoader(name, str(found))
            return importlib.util.spec_from_file_location(name, found, loader=loader)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(found)]
        return spec


class _SourceLoader(SourceFileLoader):
    """Python's cached bytecode misses an edit that keeps a file's size and its time in seconds."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def explain(error: BaseException) -> str:
    """An exception in one line, and below it the user's own frames, innermost last."""
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and not Path(frame.filename).is_relative_to(_OWN_FOLDER)
        and not is_installed(frame.filename)
    ]
    places = [(frame.filename, frame.lineno, f", in {frame.name}", frame.line) for frame in own]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        message = error.msg
        places.append((error.filename, error.lineno, "", error.text))
    if len(message) > _MOST_CHARACTERS:
        message = message[:_MOST_CHARACTERS] + "..."
    lines = [f"{type(error).__name__}: {message}" if message else type(error).__name__]
    for file, number, within, text in places[-_MOST_FRAMES:]:
        lines.append(f"    {_short(file)}, line {number}{within}: {(text or '').strip()[:200]}")
    return "\n".join(lines)


def _short(file: str) -> str:
    """Manifests list these messages, and hold no absolute path."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name
