"""Tells a listener what the process opens, lists, writes and imports, through an audit hook."""

import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, Literal, TypeAlias

from datakiln.core.packaged import WORKFLOW

Event: TypeAlias = Literal["read", "use", "write", "own", "list", "probe", "import"]
"""`use` may read or write, as with "r+". `own` is of a whole tree, such as a temporary folder."""
Listener: TypeAlias = Callable[[Event, str], None]

_DATAKILN = f"{Path(__file__).parents[2]}/"
_SCRIPTS = f"{WORKFLOW}/scripts/"
_STDLIB = f"{sysconfig.get_path('stdlib')}/"
_SYSTEM = ("/etc/", "/usr/lib", "/usr/local/cuda", "/lib/", "/lib64/", "/usr/share/zoneinfo/")
"""What libraries look up here differs from node to node."""
_PROBES: list[tuple[Any, str]] = [
    *((os.path, name) for name in ("exists", "lexists", "isfile", "isdir", "getsize")),
    *((Path, name) for name in ("exists", "is_file", "is_dir", "stat")),
]

_listener: Listener | None = None
_busy = threading.local()


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """For all threads, and for processes that are forked meanwhile."""
    global _listener
    _add_hook()
    before, _listener = _listener, listener
    # Python raises no event for a look at whether a file exists.
    originals = [(owner, name, getattr(owner, name)) for owner, name in _PROBES]
    for owner, name, original in originals:
        setattr(owner, name, _watched(original))
    try:
        yield
    finally:
        for owner, name, original in originals:
            setattr(owner, name, original)
        _listener = before


def importing(module: str) -> None:
    """For a finder to call. Python raises no event for `importlib.import_module`."""
    frame: FrameType | None = sys._getframe(2)
    while frame and _is_library(frame.f_code.co_filename):
        frame = frame.f_back
    if not (frame and frame.f_code.co_filename.startswith(_DATAKILN)):
        _tell("import", module.partition(".")[0])


def in_python(path: str) -> bool:
    """Whether a path belongs to Python, to an installed package, or to datakiln."""
    return _is_library(path) or path.startswith((_DATAKILN, _SCRIPTS))


def _is_library(path: str) -> bool:
    return path.startswith(("<", _STDLIB)) or "/site-packages/" in path or "/dist-packages/" in path


@functools.cache
def _add_hook() -> None:
    """It cannot be removed again."""
    handler_of = _HANDLERS.get

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if (handler := handler_of(event)) and _listener:
            handler(*arguments)

    sys.addaudithook(hook)


def _tell(event: Event, path: Any) -> None:
    if not _listener or getattr(_busy, "now", False):
        return
    if not isinstance(path, str | bytes | os.PathLike):  # such as a descriptor
        return
    _busy.now = True
    try:
        _listener(event, os.fsdecode(path))
    finally:
        _busy.now = False


def _caller(depth: int, but: tuple[str, ...] = ()) -> str:
    """The file of the code that caused an event, passing over some modules of Python's own."""
    frame = sys._getframe(depth).f_back
    while frame and frame.f_globals.get("__name__", "").startswith(but):
        frame = frame.f_back
    return frame.f_code.co_filename if frame else "<none>"


def _opened(path: Any, mode: str | None, flags: int) -> None:
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        _tell("write", path)
        return
    if isinstance(path, str):
        if path.endswith(".pyc") and "__pycache__" in path:
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        elif path.startswith(_SYSTEM) and in_python(_caller(2, ("pathlib",))):
            return
    _tell("use" if flags & os.O_RDWR else "read", path)


def _listed(path: Any) -> None:
    caller = _caller(2)
    is_search = "importlib" in caller or "pkg_resources" in caller or "pkgutil" in caller
    if (
        not is_search
        and path != "/dev"
        and not (isinstance(path, str) and f"{path}/".startswith(_SYSTEM))
    ):
        _tell("list", "." if path is None else path)


def _moved(source: Any, target: Any, source_in: int, target_in: int) -> None:
    _changed(source, source_in)
    _changed(target, target_in)


def _changed(path: Any, within: int | None) -> None:
    if within in (None, -1):  # else the path starts at an open folder
        _tell("write", path)


def _made(path: Any, mode: int, within: int) -> None:
    if not os.access(path, os.F_OK):
        _changed(path, within)


def _started(program: Any, words: Any, folder: Any, environment: Any) -> None:
    """What another program opens cannot be seen, but its arguments can."""
    for word in words if isinstance(words, list | tuple) else ():
        if isinstance(word, str | os.PathLike):
            path = os.path.join(os.fsdecode(folder or ""), word)
            if not path.startswith(("/bin/", "/usr/", "/sbin/", f"{sys.prefix}/bin/")):
                _tell("use", path)


def _connected(database: Any) -> None:
    if isinstance(database, str) and database.startswith("file:"):
        uri = urllib.parse.urlsplit(database)
        _tell("read" if "mode=ro" in uri.query else "use", urllib.parse.unquote(uri.path))
    else:
        _tell("use", database)


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.mkdir": _made,
    "os.remove": _changed,
    "os.rmdir": _changed,
    "os.rename": _moved,
    "os.link": lambda source, target, *folders: _changed(target, folders[-1]),
    "os.symlink": lambda source, target, within: _changed(target, within),
    "shutil.rmtree": lambda path, *_: _tell("own", path),
    "tempfile.mkstemp": lambda path: _tell("own", path),
    "tempfile.mkdtemp": lambda path: _tell("own", path),
    "sqlite3.connect": _connected,
    "subprocess.Popen": _started,
}


@functools.cache
def _watched(probe: Callable[..., Any]) -> Callable[..., Any]:
    event: Event = "read" if probe.__name__ in ("getsize", "stat") else "probe"
    passed_over = ("glob", "pathlib") if event == "probe" else ()  # `exists` calls `stat`

    @functools.wraps(probe)
    def watched(*arguments: Any, **options: Any) -> Any:
        if arguments and not in_python(_caller(1, passed_over)):
            _tell(event, arguments[0])
        return probe(*arguments, **options)

    if watched.__module__ == "genericpath":  # so that pickle finds it, as for a pool's `map`
        watched.__module__ = os.path.__name__
    return watched
