"""Puts files and folders in place so that a crash leaves the old or the new, never a mix."""

import contextlib
import ctypes
import errno
import json
import os
import shutil
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from datakiln.core.manifest import META
from datakiln.core.schema import Json

LOCK_FILE = "datakiln.lock"
WORK = ".work"
"""In a dataset's folder: all that is unfinished. It goes once the dataset's jobs have succeeded."""
WRITTEN = ".written"
"""In a dataset's folder, from its first job on: the record of what builds wrote there."""
_SET_ASIDE = f"{WORK}/replaced"
_BUSY = ".removed"


def write_file(path: Path, data: bytes) -> None:
    write_blocks(path, [data])


def write_blocks(path: Path, blocks: Iterable[bytes | memoryview]) -> None:
    """Replace a file in one step. What a kill leaves behind, the next write takes over."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def read_json(path: str | Path) -> Json:
    """An object that a build wrote. It is empty if the file is absent or damaged."""
    try:
        found = json.loads(Path(path).read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def remove_tree(folder: Path) -> None:
    """NFS keeps a file that a reader has open, and so its folder. That is moved out of the way."""
    busy = folder.parent / _BUSY
    if os.path.isdir(busy):
        shutil.rmtree(busy, ignore_errors=True)
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOTEMPTY):
            raise
        busy.mkdir(exist_ok=True)
        shutil.rmtree(folder.rename(busy / os.urandom(8).hex()), ignore_errors=True)


def remove_empty(folder: Path, up_to: Path) -> None:
    """Remove a folder and its parents below `up_to`, as far as they are empty."""
    with contextlib.suppress(OSError):
        while folder != up_to:
            folder.rmdir()
            folder = folder.parent


def swap_in(new: Path, target: Path, dataset: Path, ours: Collection[str] | None = None) -> None:
    """Make `new` the folder `target`, or the one that it links to, and delete what was there.

    Given the names of the files that builds wrote, any other that `new` lacks is kept.
    """
    aside = dataset / _SET_ASIDE / target.relative_to(dataset)
    target = Path(os.path.realpath(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.parent.stat().st_dev != new.stat().st_dev:
        beside = target.with_name(f".{target.name}.new")
        remove_tree(beside)
        new = shutil.copytree(new, beside, symlinks=True)
    if not target.exists():
        shutil.move(new, target)
    elif _exchange(new, target):
        _rescue(new, target, ours)
        remove_tree(new)
    else:
        # Two steps, as on NFS. Between them, `find_split_folders` looks where the old one went.
        # `move` copies what cannot be renamed, such as a folder in a container's lower layer.
        discarded = aside.with_name(f".{aside.name}.old")
        for leftover in (aside, discarded):
            remove_tree(leftover)
        aside.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(target, aside)
        shutil.move(new, target)
        _rescue(aside, target, ours)
        remove_tree(aside.rename(discarded))


def _rescue(old: Path, target: Path, ours: Collection[str] | None) -> None:
    """Move on what a user saved in a folder while the one that replaces it was being made."""
    for parent, folders, files in os.walk(old) if ours is not None else ():
        for name in [*files, *(each for each in folders if os.path.islink(f"{parent}/{each}"))]:
            path = Path(parent, name)
            kept = target / path.relative_to(old)
            if str(path.relative_to(old)) in (ours or ()) or name.startswith(".nfs"):
                continue
            if not os.path.lexists(kept) or not os.path.samestat(path.lstat(), kept.lstat()):
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.unlink(missing_ok=True)
                shutil.move(path, kept)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the system and the file system can."""
    libc = ctypes.CDLL(None, use_errno=True)
    paths = os.fsencode(first), os.fsencode(second)
    exchange, from_cwd = 2, -100
    if sys.platform == "darwin":
        failed = libc.renamex_np(*paths, exchange)
    elif hasattr(libc, "renameat2"):
        failed = libc.renameat2(from_cwd, paths[0], from_cwd, paths[1], exchange)
    else:
        return False
    code = ctypes.get_errno()
    if failed and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV):
        raise OSError(code, os.strerror(code), str(second))
    return not failed


def find_split_folders(folder: Path) -> list[Path]:
    """Every folder at or below this one that holds a built split."""
    return _search(folder) + list(_set_aside(folder))


def restore(dataset: Path, only: Path | None = None) -> None:
    """Undo a two-step swap that was cut short."""
    for aside, target in _set_aside(dataset).items():
        if only in (None, target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(aside, os.path.realpath(target))


def _set_aside(dataset: Path) -> dict[Path, Path]:
    root = dataset / _SET_ASIDE
    places = {aside: dataset / aside.relative_to(root) for aside in _search(root)}
    return {aside: target for aside, target in places.items() if not target.exists()}


def _search(folder: Path, depth: int = 6) -> list[Path]:
    if os.path.isdir(f"{folder}/{META}"):
        return [folder]
    names = subfolders(folder) if depth else []
    return [found for name in names for found in _search(folder / name, depth - 1)]


def subfolders(folder: Path) -> list[str]:
    """The sorted names of those that are not hidden; none if the folder cannot be listed."""
    try:
        with os.scandir(folder) as entries:
            return sorted(each.name for each in entries if each.name[0] != "." and each.is_dir())
    except OSError:
        return []
