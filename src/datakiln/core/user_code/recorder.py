"""Notes what a user's code depends on while it runs, also in the processes that it starts."""

import contextlib
import json
import os
import stat
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from datakiln.core.fingerprint import digest
from datakiln.core.system.digests import is_settled, status_of
from datakiln.core.system.inputs import hash_file
from datakiln.core.user_code import hook
from datakiln.core.user_code.reads import ABSENT, NEVER_LISTED, PRESENT, names_in

_JOURNAL = "datakiln-journal-"
_NO_FILES = ("/proc/", "/sys/")
_added_folders: set[str] = set()
"""What any function has put on `sys.path`."""


class Recorder:
    """Holds the first sight of each path, by its absolute name. `Summary` makes `Reads` of it."""

    def __init__(self, journal: str | None = None) -> None:
        """`journal` is the file through which a worker process reports to its job."""
        self.folder: Path | None = None
        """For the journal. Outside a build, it is the temporary folder."""
        self.code: dict[str, Any] = {}
        """The digests of the function's own files, and its arguments."""
        self.seen: dict[str, str] = {}
        """A file's status, or ABSENT or PRESENT. A digest follows a status that is not settled."""
        self.listed: dict[str, list[str]] = {}
        self.may_write: set[str] = set()
        self.made: set[str] = set()
        self.rewritten: set[str] = set()
        self.trees: set[str] = set()
        self.imports: set[str] = set()
        self.local: set[str] = set()
        """Those of `imports` that are the user's own."""
        self.usual_folders = {each for each in sys.path if each not in _added_folders}
        """Where the process that plans finds packages too."""
        self.recent: set[str] = set()
        """The paths of which there is news. `Summary` empties it, and sets the next two."""
        self.digest_of: Callable[[str], str | None] = hash_file
        self.at_exit: Callable[[], object] = lambda: None
        self.relative: set[str] = set()
        """The paths outside the working directory that the code named from there."""
        self._folder_digests: dict[str, str] = {}
        """Every record may name the same folder."""
        self._journal, self._journal_read = journal, 0
        self._job = None if journal else os.getpid()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        self.journal()  # before any fork
        before = set(sys.path)
        try:
            with hook.listening(self.note):
                yield
        finally:
            _added_folders.update(set(sys.path) - before)

    def journal(self) -> str:
        if not self._journal:
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
            descriptor, self._journal = tempfile.mkstemp(prefix=_JOURNAL, dir=self.folder)
            os.close(descriptor)
            weakref.finalize(self, _remove, self._journal, os.getpid())
        return self._journal

    def note(self, event: hook.Event, name: str) -> None:
        if event == "import":
            if name not in self.imports:
                self._pass_on(event, name, None)
            return
        path = os.path.abspath(name)
        if hook.in_python(path) or path.startswith(_NO_FILES) or _JOURNAL in path:
            return
        if name.startswith("..") and path not in self.relative:
            self._pass_on("relative", path, None)
        if event == "list":
            if path not in self.listed and (names := names_in(path)) is not None:
                self._pass_on(event, path, names)
            elif path not in self.listed:
                self.note("probe", path)
        elif event in ("write", "own"):
            if event == "own" or path not in self.rewritten:
                self._pass_on(event, path, os.access(path, os.F_OK))
        elif event == "probe":
            if path not in self.seen:
                self._pass_on(event, path, PRESENT if os.access(path, os.F_OK) else ABSENT)
        elif self.seen.get(path, PRESENT) == PRESENT or (
            event == "use" and path not in self.may_write
        ):
            self._pass_on(event, path, _sight(path))

    def _note_tree(self, folder: str) -> list[str]:
        """Gives its files. Links are followed, each folder once."""
        entered, found = {os.path.realpath(folder)}, []
        for parent, folders, files in os.walk(folder, followlinks=True):
            self.note("list", parent)
            inner, folders[:] = sorted(set(folders) - NEVER_LISTED), []
            for name in inner:
                real = os.path.realpath(path := os.path.join(parent, name))
                if real not in entered and not (os.path.islink(path) and _holds_much_else(real)):
                    entered.add(real)
                    folders.append(name)
            for name in sorted(set(files) - NEVER_LISTED):
                self.note("read", path := os.path.join(parent, name))
                found.append(path)
        return found

    def note_file(self, path: str) -> None:
        """Even one that lies among Python's."""
        self._take("read", path, _sight(path))

    def note_paths_in(self, arguments: Iterable[str]) -> None:
        """Native code may open what an argument names, so all of that counts as read."""
        for path in map(os.path.expanduser, arguments):
            if os.path.isfile(path):
                self.note("read", path)
            elif os.path.isdir(path) and not _holds_much_else(path):
                self._note_tree(path)

    def note_value(self, file: Path | str) -> str:
        """A file or folder whose path the code gives as a value counts as read. Gives a digest."""
        path = os.path.abspath(file)
        if os.path.isdir(path) and path not in self._folder_digests:
            files = [] if _holds_much_else(path) else self._note_tree(path)
            contents = [[each[len(path) :], self.digest_of(each)] for each in files]
            self._folder_digests[path] = digest(contents)
        if path in self._folder_digests:
            return self._folder_digests[path]
        self.note("read", os.fspath(file))
        return self.digest_of(path) or ""

    def collect(self) -> None:
        """Take in what the workers have reported."""
        with contextlib.suppress(FileNotFoundError), open(self.journal(), "rb") as file:
            file.seek(self._journal_read)
            for line in file:
                if line.endswith(b"\n"):
                    self._journal_read += len(line)
                    self._take(*json.loads(line))

    def _pass_on(self, event: str, path: str, value: Any) -> None:
        self._take(event, path, value)
        if os.getpid() != self._job:
            with contextlib.suppress(FileNotFoundError):  # the job has ended
                descriptor = os.open(self.journal(), os.O_WRONLY | os.O_APPEND)
                os.write(descriptor, f"{json.dumps([event, path, value])}\n".encode())
                os.close(descriptor)

    def _take(self, event: str, path: str, value: Any) -> None:
        if event == "import":
            self.imports.add(path)
            return
        self.recent.add(path)
        if event == "relative":
            self.relative.add(path)
        elif event == "list":
            self.listed.setdefault(path, value)
        elif event == "own":
            self.trees.add(path)
        elif event == "write":
            if value or path in self.made:
                self.rewritten.add(path)
            elif self.seen.get(path) == ABSENT:  # what counts is what it reads from now on
                del self.seen[path]
            self.made.add(path)
        else:
            if event == "use":
                self.may_write.add(path)
            if value and self.seen.get(path, PRESENT) == PRESENT:
                self.seen[path] = value


def _sight(path: str) -> str | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(found.st_mode):
        return None
    status = status_of(found)
    return status if is_settled(found, time.time_ns()) else f"{status}={hash_file(path)}"


def _holds_much_else(folder: str) -> bool:
    """As "/" and "." do, which as arguments are seldom meant as paths."""
    real = Path(folder).resolve()
    return any(
        Path(each).is_relative_to(real) for each in (Path.cwd(), Path.home(), tempfile.gettempdir())
    )


def _remove(journal: str, job: int) -> None:
    if os.getpid() == job:
        Path(journal).unlink(missing_ok=True)
