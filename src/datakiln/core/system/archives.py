"""Zip and tar archives, read as the folders that they hold.

A source gives `archive_of(path)` among its inputs, so that planning looks at one file. Its scan and
its `load` call `unpack(path, folders)`, and go on as they would with a folder.
"""

import functools
import os
import posixpath
import shlex
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from datakiln.core.errors import KilnError, human_size
from datakiln.core.fingerprint import digest
from datakiln.core.options import Folders
from datakiln.core.system.locks import Locks
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import remove_tree
from datakiln.core.system.unpacked import home_of
from datakiln.core.system.walk import is_clutter
from datakiln.core.system.zip_names import UnknownEncoding, name_of

_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_FREE_BYTES, _MOST_GROWTH = 10**9, 100
"""An archive may unpack to the first, plus the second times its own size."""
_BLOCK = 4096
"""What a member takes on disk, however small it is."""
_DEEPEST = 64
_VERSION = 2
"""Raise it when the same archive would unpack to other files."""
_NOWHERE = ".not in the archive"


class _Member(NamedTuple):
    name: str
    content: Callable[[], IO[bytes] | None] | None = None
    link: str | None = None
    """The member to which it leads. A folder has neither this nor content."""


def archive_of(path: str) -> str | None:
    """The archive that a path names or leads into, as `photos.zip/train` does."""
    for each in (Path(path), *Path(path).parents):
        if each.name.lower().endswith(_ENDINGS) and os.path.isfile(each):
            return str(each)
    return None


def without_ending(name: str) -> str:
    """The name of the folder that an archive stands for. Any other name is kept."""
    return next((name[: -len(each)] for each in _ENDINGS if name.lower().endswith(each)), name)


def unpack(path: str, folders: Folders) -> str:
    """Where a path's files are on disk. A path that involves no archive is returned as it is.

    An archive that holds just one folder stands for that folder. Only the first call takes time.
    """
    archive = archive_of(path)
    return _find(path, archive, extracted(archive, folders.downloads)) if archive else path


def extracted(archive: str, downloads: Path) -> Path:
    """The folder that has an archive's members under their full names."""
    status = os.stat(archive)
    home = home_of(archive, downloads)
    folder = home / digest([_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns])[:16]
    if not folder.is_dir():
        with Locks(downloads).hold(f"unpacking {home.name}"):
            if not folder.is_dir():
                remove_tree(home)  # an earlier state of this archive, or what a kill left
                _extract(archive, home / "partial")
                (home / "partial").rename(folder)
    return folder


def _find(path: str, archive: str, unpacked: Path) -> str:
    """Where a path lies, given the folder into which its archive was extracted."""
    with os.scandir(unpacked) as entries:
        tops = (Path(entry) for entry in entries if not is_clutter(entry.name))
        first, second = next(tops, None), next(tops, None)
    roots = [first, unpacked] if first and not second and first.is_dir() else [unpacked]
    inner = Path(path).relative_to(archive)
    for root in roots:
        if (root / inner).exists():
            return str(root / inner)
    raise KilnError(f"{archive} holds no {inner}. Check `path`.")


def _extract(archive: str, folder: Path) -> None:
    """Write an archive's members into a new folder, which is removed again if that fails."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    damage = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
    read = _zip_members if archive.lower().endswith(".zip") else _tar_members
    try:
        folder.mkdir(parents=True)
        _write(read(archive), folder, archive)
        return
    except (FileExistsError, NotADirectoryError) as error:
        name = os.path.relpath(error.filename2 or error.filename, folder)
        reason = f"it holds {name!r} twice. Pack it again"
    except (*damage, OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.strerror:
            reason = f"{error.strerror}. Check the archive, and `downloads_dir`, where it goes"
        else:
            detail = str(error).splitlines()[0].rstrip(":")
            reason = f"it is damaged, cut short or no archive ({detail}). Get it again"
    except UnknownEncoding as error:
        reason = (
            f"it does not say in which encoding its names are, such as {error}. Pack it again with "
            "names in UTF-8, or unpack it with theirs and give the folder. For Japanese Windows: "
            f"python -m zipfile --metadata-encoding cp932 --extract {shlex.quote(archive)} FOLDER"
        )
    except (ValueError, NotImplementedError) as error:
        reason = f"{error}. Unpack it yourself, and give the folder"
    remove_tree(folder)
    raise KilnError(f"cannot unpack {archive}: {reason}.")


def _write(members: Iterator[_Member], folder: Path, archive: str) -> None:
    progress = Progress(f"unpacking {os.path.basename(archive)}", unit="files")
    links: dict[str, str] = {}
    made = {str(folder)}
    for member in members:
        name = _inside(member.name)
        if name is None:
            raise ValueError(f"its member {member.name[:200]!r} would lie outside its folder")
        if name.count("/") >= _DEEPEST:
            raise ValueError(f"its folders are nested more than {_DEEPEST} deep")
        path = f"{folder}/{name}"
        parent = path if member.content is None and member.link is None else os.path.dirname(path)
        if parent not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        if member.link is not None and (target := _inside(member.link) or _NOWHERE) != name:
            links[path] = os.path.relpath(folder / target, parent)
        elif member.content and (content := member.content()):
            with content, open(path, "xb") as file:
                shutil.copyfileobj(content, file)
        progress.advance()
    # Links come last, so that nothing is written through one. One that leads out is left broken.
    for path, target in links.items():
        os.symlink(target, path)


def _inside(name: str) -> str | None:
    """A member's name as a relative path; None if it climbs out."""
    plain = posixpath.normpath(name.lstrip("/"))
    return None if plain.partition("/")[0] == ".." else plain


def _link_from(name: str, target: str) -> str:
    return _NOWHERE if target.startswith("/") else posixpath.join(posixpath.dirname(name), target)


def _check_growth(archive: str, size: int) -> None:
    limit = _FREE_BYTES + _MOST_GROWTH * os.path.getsize(archive)
    if size > limit:
        raise ValueError(f"it grows to more than {human_size(limit)}, the limit for its size")


def _zip_members(archive: str) -> Iterator[_Member]:
    import zipfile

    encrypted = 0x1
    with zipfile.ZipFile(archive) as file:
        _check_growth(archive, sum(info.file_size + _BLOCK for info in file.infolist()))
        for info in file.infolist():
            if info.flag_bits & encrypted:
                raise ValueError("it needs a password")
            name = name_of(info).replace("\\", "/")
            if name.endswith("/"):
                yield _Member(name)
            elif stat.S_ISLNK(info.external_attr >> 16) and info.file_size < _BLOCK:
                yield _Member(name, link=_link_from(name, os.fsdecode(file.read(info))))
            else:
                yield _Member(name, content=functools.partial(file.open, info))


def _tar_members(archive: str) -> Iterator[_Member]:
    import tarfile

    size = 0
    with tarfile.open(archive) as file:
        for info in file:
            size += info.size + _BLOCK
            _check_growth(archive, size)
            if info.isdir():
                yield _Member(info.name)
            elif info.isfile():
                yield _Member(info.name, content=functools.partial(file.extractfile, info))
            elif info.issym():
                yield _Member(info.name, link=_link_from(info.name, info.linkname))
            else:
                yield _Member(info.name, link=info.linkname if info.islnk() else _NOWHERE)
        # tarfile takes a damaged header for the end. A true end is followed by zeros alone.
        rest = file.fileobj.read(1 << 24) if file.fileobj else b""
        if not rest or rest.strip(b"\0"):
            raise tarfile.ReadError("its members end too early")
