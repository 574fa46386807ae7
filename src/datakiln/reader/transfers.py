"""Brings one split to a folder or a bucket, so that the split there stays readable throughout.

`prepare` moves the files and gives the size of each that was new, `publish` changes what readers
get, and `tidy` removes what only the old version needed.
"""

import dataclasses
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import MANIFEST, META, Manifest
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import link_or_copy, remove_tree, swap_in, write_file
from datakiln.reader.buckets import SPARES, BucketPath, Location
from datakiln.reader.checksums import store_vouches
from datakiln.reader.downloads import download_checked, mismatch, sha256_of
from datakiln.reader.integrity import keep_foreign_files, own_files, retire_caches

_WRITING = f"{META}/copying.json"
"""In a bucket: the names that unfinished copies may have written, or have yet to delete."""
_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class Original:
    folder: Location
    manifest: Manifest
    manifest_bytes: bytes

    def checked(self, name: str, sha256: str, download_to: Path) -> Path:
        """One of its files on this machine."""
        if isinstance(self.folder, BucketPath):
            if not _has(download_to, sha256):
                download_to.unlink(missing_ok=True)
                download_checked(self.folder, name, sha256, download_to)
            return download_to
        if not _has(self.folder / name, sha256):
            raise mismatch(self.folder / name)
        return self.folder / name


def _has(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_of(path) == sha256


def _hashes(manifest: Manifest | None) -> dict[str, str]:
    return {name: file["sha256"] for name, file in manifest.files.items()} if manifest else {}


def in_the_way(file: Location) -> KilnError:
    return KilnError(f"{file} is in the way, and no manifest lists it. Move it, or copy elsewhere.")


class ToFolder:
    """The new version is put together beside the old one, and swapped in."""

    def __init__(self, original: Original, folder: Path, old: Manifest | None, root: Path) -> None:
        self._original, self._old = original, _hashes(old)
        self._ours = own_files(old)
        self._folder, self._root = folder.resolve(), root.resolve()
        if self._root not in self._folder.parents:
            self._root = self._folder.parent
        self._work = self._folder.with_name(f".{self._folder.name}.copying")

    def prepare(self, progress: Progress) -> list[int]:
        files, new = self._original.manifest.files, self._work / "new"
        for name in files:
            if name not in self._old and os.path.lexists(self._folder / name):
                raise in_the_way(self._folder / name)
        remove_tree(new)
        (new / META).mkdir(parents=True)
        held = {sha256: self._folder / name for name, sha256 in self._old.items()}
        sizes = []
        for name, file in files.items():
            sha256 = file["sha256"]
            if not (sha256 in held and _has(held[sha256], sha256)):
                # A download waits under its hash, where a copy that starts again finds it.
                waiting = self._work / f"{int(sha256, 16):064x}"
                held[sha256] = self._original.checked(name, sha256, waiting)
                sizes.append(file["size"])
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(held[sha256], new / name)
            if not ((new / name).samefile(held[sha256]) or _has(new / name, sha256)):
                raise mismatch(new / name)
            progress.advance()
        write_file(new / MANIFEST, self._original.manifest_bytes)
        keep_foreign_files(self._folder, new, self._ours)
        if _hashes(self._original.manifest) != self._old:
            retire_caches(new, self._original.manifest.format)
        return sizes

    def publish(self) -> None:
        swap_in(self._work / "new", self._folder, self._root)

    def tidy(self) -> None:
        remove_tree(self._work)


class ToBucket:
    """Each file that is to be written over first gets a spare, which readers fall back on."""

    def __init__(self, original: Original, folder: BucketPath, old: Manifest | None) -> None:
        self._original, self._folder = original, folder
        self._old, self._new = _hashes(old), _hashes(original.manifest)
        self._listing = folder.listing()
        self._sizes = {name: entry["size"] for name, entry in self._listing.items()}
        self._touched: set[str] = set()
        if _WRITING in self._sizes:
            self._touched = set(json.loads((folder / _WRITING).read_bytes()))
        self._sound = {
            name: file["sha256"]
            for name, file in (old.files if old else {}).items()
            if name not in self._touched and self._sizes.get(name) == file["size"]
        }

    def prepare(self, progress: Progress) -> list[int]:
        due = self._differing(progress)
        for name in due:
            foreign = name in self._sizes and name not in self._old and name not in self._touched
            if foreign and not self._is_right(name):
                raise in_the_way(self._folder / name)
        held = {sha256: self._folder / name for name, sha256 in self._sound.items()}
        for name in due:
            if name in self._old and name in self._sizes:
                spare = f"{SPARES}/{self._old[name]}"
                if name in self._sound or spare not in self._sizes:
                    (self._folder / spare).copy_from(self._folder / name)
                    self._sizes[spare] = self._sizes[name]
                held[self._old[name]] = self._folder / spare
        self._touched.update(due, self._old.keys() - self._new.keys())
        if self._touched:
            (self._folder / _WRITING).write_bytes(json.dumps(sorted(self._touched)).encode())
        sizes, pool = [], ThreadPoolExecutor(_AT_ONCE)
        try:
            for sent in pool.map(lambda name: self._send(name, held), due):
                sizes += sent
                progress.advance()
        finally:
            pool.shutdown(cancel_futures=True)
        return sizes

    def _differing(self, progress: Progress) -> list[str]:
        """The files to send. The target's manifest only says what its files should hold."""
        alike = [name for name, sha256 in self._new.items() if self._sound.get(name) == sha256]
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            for name, is_intact in zip(alike, pool.map(self._is_intact, alike), strict=True):
                if is_intact:
                    progress.advance()
                else:
                    del self._sound[name]
        finally:
            pool.shutdown(cancel_futures=True)
        return [name for name, sha256 in self._new.items() if self._sound.get(name) != sha256]

    def _is_intact(self, name: str) -> bool:
        """The store's own checksum spares a download, if it is that of the original."""
        original = self._original.folder / name
        return (
            isinstance(original, Path)
            and store_vouches(self._listing[name], original, self._new[name])
        ) or self._is_right(name)

    def _send(self, name: str, held: dict[str, BucketPath]) -> list[int]:
        sha256, target = self._new[name], self._folder / name
        if sha256 in held:  # only its name changed
            target.copy_from(held[sha256])
        may_be_there = sha256 in held or (name in self._sizes and name not in self._sound)
        if may_be_there and self._is_right(name):
            return []
        with tempfile.TemporaryDirectory() as scratch:
            target.upload(self._original.checked(name, sha256, Path(scratch, "file")))
        if not self._is_right(name):
            raise KilnError(f"{target} did not arrive as it was sent. Copy again.")
        return [self._original.manifest.files[name]["size"]]

    def _is_right(self, name: str) -> bool:
        with tempfile.TemporaryDirectory() as scratch:
            (self._folder / name).download(file := Path(scratch, "file"))
            return _has(file, self._new[name])

    def publish(self) -> None:
        (self._folder / MANIFEST).write_bytes(self._original.manifest_bytes)

    def tidy(self) -> None:
        spares = [name for name in self._sizes if name.startswith(f"{SPARES}/")]
        for name in (*sorted(self._touched - set(self._new)), *spares):
            (self._folder / name).unlink()
        if self._touched:
            (self._folder / _WRITING).unlink()
