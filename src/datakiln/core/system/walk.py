"""Lists the files below a user's folder. Every plan does this, so it opens no file."""

import dataclasses
import errno
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.options import Folders

_CLUTTER = frozenset(
    {
        *("__macosx", "__pycache__", "@eadir", "icon\r", "lost+found"),
        *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    }
)

UNPACKED = "unpacked"
"""In the downloads folder: the content of the archives that sources read."""

_Identity = tuple[int, int]


@dataclasses.dataclass
class Listing:
    """What a folder holds, by names that are relative to it, joined by `/`, and valid Unicode."""

    files: dict[str, str] = dataclasses.field(default_factory=dict)
    """Each file's path, in an order that no file system changes."""
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why a link, a folder or a special file cannot be read."""
    clutter: list[str] = dataclasses.field(default_factory=list)
    """Hidden files and what file managers leave behind. A folder counts as one."""
    top_folders: list[str] = dataclasses.field(default_factory=list)
    """Those that hold no file too."""


def walk(folder: str, folders: Folders) -> Listing:
    """List a folder at every depth, following links, but never into the build's own output."""
    listing = Listing()
    own = _identities([folders.output, folders.figures, folders.downloads / UNPACKED])
    try:
        _visit(folder, "", _lineage(folder), own, listing)
    except OSError as error:
        raise KilnError(
            f"cannot list the folder {folder}: {error.strerror}. Check `path`: a relative one "
            f"starts at {os.getcwd()}."
        ) from None
    return listing


def is_clutter(base: str) -> bool:
    return base.startswith(".") or base.lower() in _CLUTTER


def class_of(name: str) -> str | None:
    """The top folder in a file's name, spelt alike on every system; None if it has none."""
    top, slash, _ = name.partition("/")
    return unicodedata.normalize("NFC", top) if slash else None


def printable(name: str) -> str:
    """A file name with any bytes that are not UTF-8 written as `\\xNN`."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def locate(root: str, name: str) -> str:
    """The file that a record's `path` names, when it was found in this folder."""
    path = os.path.join(root, name)
    if "\\x" in name and not os.path.lexists(path):
        return os.path.join(root, os.fsdecode(_unescape(name)))
    return path


def _unescape(name: str) -> bytes:
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), name.encode())


def folder_of(root: str) -> str:
    """The folder at which the records' `path` starts, for a `path` in the config."""
    return os.path.dirname(root) if os.path.isfile(root) else root


def _visit(
    folder: str, prefix: str, above: set[_Identity], own: set[_Identity], listing: Listing
) -> None:
    for base, entry in _entries(folder):
        name = prefix + base
        if is_clutter(base):
            listing.clutter.append(name)
            continue
        try:
            if entry.is_file():
                listing.files[name] = entry.path
            elif (identity := _identity(entry.path)) in above:
                listing.problems[name] = "a link loop: it leads to a folder that holds it"
            elif not entry.is_dir():
                listing.problems[name] = "not a file or a folder"
            elif identity not in own:
                if not prefix:
                    listing.top_folders.append(name)
                more = _lineage(entry.path) if entry.is_symlink() else {identity}
                _visit(entry.path, f"{name}/", above | more, own, listing)
        except OSError as error:
            listing.problems[name] = _reason(error)


def _entries(folder: str) -> Iterable[tuple[str, os.DirEntry[str]]]:
    with os.scandir(folder) as found:
        entries = {entry.name: entry for entry in found}
    names = sorted(entries)
    if not all(map(str.isascii, names)):
        entries = {printable(name): entry for name, entry in entries.items()}
        # macOS may store an accent as a character of its own, which would sort elsewhere.
        names = sorted(entries, key=lambda name: (unicodedata.normalize("NFC", name), name))
    return zip(names, map(entries.__getitem__, names), strict=True)


def _reason(error: OSError) -> str:
    if error.errno == errno.ELOOP:
        return "a link loop: it leads back to itself"
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return "a broken link: its target does not exist"
    return f"cannot be read: {error.strerror}"


def _identity(path: str | Path) -> _Identity:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _identities(paths: Iterable[str | Path]) -> set[_Identity]:
    return {_identity(path) for path in paths if os.path.isdir(path)}


def _lineage(folder: str) -> set[_Identity]:
    real = Path(os.path.realpath(folder))
    return _identities([real, *real.parents])
