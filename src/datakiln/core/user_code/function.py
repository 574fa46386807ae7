"""Imports and calls a user's function, and leaves nothing of it behind in the process or folder."""

import atexit
import contextlib
import importlib
import importlib.util
import os
import re
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from datakiln.core.errors import KilnError, suggest
from datakiln.core.system.inputs import hash_file
from datakiln.core.user_code import hook
from datakiln.core.user_code.code_files import Code, is_installed, locate
from datakiln.core.user_code.recorder import Recorder

USER_ERRORS = (Exception, SystemExit)
"""What to catch around the user's code. A script that is imported may well call `sys.exit`."""

_OWN_FOLDER = Path(__file__).parents[2]
_MOST_FRAMES = 6
_MOST_CHARACTERS = 1000

_of_this_job: list["UserFunction"] | None = None
_never_closed = contextlib.ExitStack()


class UserFunction:
    """A function with its own fresh copy of the user's modules. Raises KilnError."""

    def __init__(self, reference: str, recorder: Recorder | None = None) -> None:
        self.name = os.path.basename(reference)
        self._code = code = locate(reference)
        self.recorder = recorder or Recorder()
        self._finder = _Finder(code, self.recorder)
        self._tops = {name.partition(".")[0] for name in code.modules()} if code.roots else set()
        self._modules: dict[str, ModuleType] = {}
        self.recorder.local |= self._tops
        self.recorder.imports.add(code.module.partition(".")[0])
        self.recorder.code[self.name] = hash_file(code.file or "")
        if _of_this_job is not None:
            _of_this_job.append(self)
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
        arguments, sys.argv = sys.argv, [str(self._code.file or self.name)]
        sys.path.append(entry := _Inheritance(self._code, self.recorder.journal()))
        try:
            with self.recorder.recording():
                yield
        finally:
            sys.argv = arguments
            with contextlib.suppress(ValueError):
                sys.path.remove(entry)
            sys.dont_write_bytecode = before
            sys.meta_path.remove(self._finder)
            self._tops |= self._finder.tops
            self._modules = _take_modules(self._tops)
            sys.modules.update(others)
            if os.getcwd() != folder:  # the job would write its output there
                os.chdir(folder)
                raise KilnError(f"{self.name} changes the working directory. Remove its `chdir`.")


@contextlib.contextmanager
def as_a_script() -> Iterator[None]:
    """For all of a job's process. Its functions get their modules back for its exit.

    Handlers of `atexit` and pools then find what they need, and Python closes the modules' files.
    """
    global _of_this_job
    functions = _of_this_job = []

    def note_late_writes() -> None:
        for each in functions:
            each.recorder.at_exit()

    atexit.register(note_late_writes)  # before any handler of the user's, to run after it
    try:
        yield
    finally:
        for each in functions:
            _never_closed.enter_context(each._in_place())


class _Inheritance(str):
    """An entry of `sys.path`, which a pool that spawns hands to its workers by pickle.

    Unpickled there, it makes the user's modules importable, and records what they read.
    """

    code: Code

    def __new__(cls, code: Code, journal: str) -> "_Inheritance":
        entry = super().__new__(cls, journal)
        entry.code = code
        return entry

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_worker, (self.code, str(self), os.getpid())


def _in_worker(code: Code, journal: str, sender: int) -> str:
    if sender != os.getpid() and os.path.exists(journal):
        recorder = Recorder(journal)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(code, recorder))
        sys.dont_write_bytecode = True
        _never_closed.enter_context(recorder.recording())
    return _Inheritance(code, journal)


def _take_modules(tops: set[str]) -> dict[str, ModuleType]:
    inner = tuple(f"{top}." for top in tops)
    names = [name for name in list(sys.modules) if name in tops or name.startswith(inner)]
    return {name: sys.modules.pop(name) for name in names}


class _Finder:
    finds_user_code = True

    def __init__(self, code: Code, recorder: Recorder) -> None:
        self._code, self._recorder = code, recorder
        self.tops: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        found = self._code.find(name) if self._code.roots else None
        if found is None:
            hook.importing(name)
            return None
        self._recorder.local.add(name.partition(".")[0])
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
    message = _portable(message)
    if len(message) > _MOST_CHARACTERS:
        message = message[:_MOST_CHARACTERS] + "..."
    lines = [f"{type(error).__name__}: {message}" if message else type(error).__name__]
    for file, number, within, text in places[-_MOST_FRAMES:]:
        lines.append(f"    {_short(file)}, line {number}{within}: {(text or '').strip()[:200]}")
    return "\n".join(lines)


def _portable(message: str) -> str:
    """Without what differs from run to run: addresses, the project's place, temporary names."""
    message = re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", message)
    if (here := os.getcwd()) != "/":
        message = re.sub(rf"(?<![\w.-]){re.escape(here)}/", "", message)
    return re.sub(rf"{re.escape(tempfile.gettempdir())}/tmp\w{{8}}", "<temporary>", message)


def _short(file: str) -> str:
    """Manifests list these messages, and hold no absolute path."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else path.name
