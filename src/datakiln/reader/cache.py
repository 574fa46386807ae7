"""A bounded folder of shards from buckets, which any number of processes share."""

import contextlib
import dataclasses
import os
import re
import secrets
import time
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import Shard
from datakiln.core.system.locks import Locks
from datakiln.reader.buckets import BucketPath
from datakiln.reader.downloads import download_checked

DEFAULT_SIZE = 50 * 10**9

_NAME = re.compile(r"[0-9a-f]{64}-(\d+)(\.part|\.\w+\.part)?")
"""A file's SHA-256 and size. The size is taken up from the moment that its download starts."""
_CHECKED = 10**18
"""The modification time of a file that passed its check. Any write to it changes that."""
_ABANDONED_SECONDS = 3600


@dataclasses.dataclass(frozen=True)
class Cache:
    folder: Path
    size: int

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None, size: int) -> "Cache":
        if folder is None:
            import platformdirs

            folder = platformdirs.user_cache_path("datakiln")
        return cls(Path(folder).expanduser().absolute() / "shards", size)

    def open(self, split: BucketPath, shard: Shard) -> int:
        """A descriptor of the shard, which stays good if the cache drops the file."""
        name = f"{shard.sha256}-{shard.size}"
        if not _NAME.fullmatch(name):
            raise KilnError(f"the manifest of {split} is damaged. Copy the dataset again.")
        path = self.folder / name
        try:
            if (descriptor := _open_checked(path)) is not None:
                return descriptor
            self.folder.mkdir(parents=True, exist_ok=True)
            with Locks(self.folder).hold(name, quiet=True):
                descriptor = _open_checked(path)
                return self._fetch(split, shard, path) if descriptor is None else descriptor
        except OSError as error:
            raise KilnError(
                f"The cache {self.folder} cannot be used ({error.strerror}). Pass another "
                "cache_dir, or a smaller cache_size."
            ) from None

    def _fetch(self, split: BucketPath, shard: Shard, path: Path) -> int:
        for abandoned in self.folder.glob(f"{path.name}.*.part"):
            abandoned.unlink(missing_ok=True)
        # A name of its own keeps it whole even if someone has deleted the file of the locks.
        part = path.with_suffix(f".{secrets.token_hex(8)}.part")
        try:
            with Locks(self.folder).hold("room", quiet=True):
                part.touch()
                self._make_room()
            download_checked(split, shard.name, shard.sha256, part)
            os.utime(part, ns=(time.time_ns(), _CHECKED))
            with Locks(self.folder).hold("room", quiet=True):
                part.replace(path)
                return os.open(path, os.O_RDONLY)
        finally:
            part.unlink(missing_ok=True)

    def _make_room(self) -> None:
        """Drop the files that were opened longest ago."""
        total, droppable = 0, []
        for name in os.listdir(self.folder):
            with contextlib.suppress(FileNotFoundError):
                if match := _NAME.fullmatch(name):
                    status = (self.folder / name).stat()
                    total += int(match[1])
                    if not match[2] or time.time() - status.st_ctime > _ABANDONED_SECONDS:
                        droppable.append((status.st_ctime_ns, name, int(match[1])))
        for _, name, size in sorted(droppable):
            if total <= self.size:
                break
            (self.folder / name).unlink(missing_ok=True)
            total -= size


def _open_checked(path: Path) -> int | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    if os.fstat(descriptor).st_mtime_ns != _CHECKED:
        os.close(descriptor)
        return None
    with contextlib.suppress(PermissionError):  # another user's file just ages sooner
        os.utime(descriptor, ns=(time.time_ns(), _CHECKED))
    return descriptor
