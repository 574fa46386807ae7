"""Whether the files of a built split are the ones that its manifest vouches for."""

import contextlib
import itertools
import json
import os
import posixpath
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from datakiln.core.errors import KilnError
from datakiln.core.manifest import MANIFEST, META, Manifest, Shard
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import link_or_copy, write_file
from datakiln.formats import get_format
from datakiln.formats.base import Format

_DAMAGED = f"{META}/damaged.json"
"""What `verify` found, so that the next build need not hash everything to know."""


def read_or_none(folder: Path) -> Manifest | None:
    try:
        return Manifest.read(folder)
    except (OSError, KilnError):
        return None


def known_damage(folder: Path, manifest: Manifest) -> dict[str, str]:
    """The files that are gone, have the wrong size, or failed `verify`. None is opened."""
    damage: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError):
        damage |= json.loads((folder / _DAMAGED).read_bytes())
    return damage | _wrong_sizes(folder, manifest)


def _wrong_sizes(folder: Path, manifest: Manifest) -> dict[str, str]:
    damage = {}
    for name, expected in manifest.files.items():
        try:
            size = os.stat(f"{folder}/{name}").st_size
        except OSError:
            damage[name] = "is missing"
            continue
        if size != expected["size"]:
            damage[name] = f"has {size:,} bytes, not {expected['size']:,}"
    return damage


def find_damage(folder: Path, manifest: Manifest) -> dict[str, str]:
    """Hash every file, and leave word of the damage for the next build."""
    from datakiln.core.system.inputs import hash_file  # which brings multiprocessing along

    damage = _wrong_sizes(folder, manifest)
    progress = Progress(f"verifying {folder}", len(manifest.files), "files")
    for name, expected in manifest.files.items():
        if name not in damage and hash_file(folder / name) != expected["sha256"]:
            damage[name] = "does not match its SHA-256"
        progress.advance()
    with contextlib.suppress(OSError):  # a copy that is read-only can still be verified
        if damage:
            write_file(folder / _DAMAGED, json.dumps(damage).encode())
        else:
            (folder / _DAMAGED).unlink()
    return damage


def read_intact(folder: Path) -> Manifest | None:
    manifest = read_or_none(folder)
    return None if manifest is None or known_damage(folder, manifest) else manifest


def intact_shards(folder: Path) -> dict[str, Shard]:
    """The published shards that a rebuild can keep, by fingerprint."""
    manifest = read_or_none(folder)
    if manifest is None:
        return {}
    damage = known_damage(folder, manifest)
    return {shard.fingerprint: shard for shard in manifest.shards if shard.name not in damage}


def own_files(manifest: Manifest | None) -> set[str]:
    """What a build or a copy puts into a split's folder."""
    return {MANIFEST, _DAMAGED, *(manifest.files if manifest else ())}


def keep_foreign_files(old: Path, new: Path, ours: Collection[str]) -> None:
    """What a user put into a split's folder moves on into the folder that replaces it."""
    folders = inner = {"", *map(posixpath.dirname, ours)}
    while inner := set(map(posixpath.dirname, inner)) - folders:
        folders = folders | inner
    present = [old / name for name in sorted(folders) if (old / name).is_dir()]
    for path in (path for folder in present for path in folder.iterdir()):
        name = path.relative_to(old).as_posix()
        target = new / name
        if name in ours or name in folders:
            continue
        if target.exists():
            raise KilnError(f"{path} is in the way, and no build wrote it. Move or delete it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            target.symlink_to(os.readlink(path))
        elif path.is_dir():
            shutil.copytree(path, target, symlinks=True)
        else:
            link_or_copy(path, target)


def retire_caches(new: Path, format_name: str) -> None:
    """Rename what a trainer cached of the files before. It is not ours to delete."""
    for name in get_format(format_name).trainer_caches:
        if os.path.lexists(new / name):
            others = (new / f"{name}.old-{number}" for number in itertools.count(1))
            (new / name).rename(next(each for each in others if not os.path.lexists(each)))


def format_root(folder: Path, manifest: Manifest) -> Path | None:
    """The format's folder above a split; None for a copy that lies elsewhere, as `train.old`."""
    below = Path(manifest.format, get_format(manifest.format).folder(manifest.split_id)).parts
    return folder.parents[len(below) - 2] if folder.parts[-len(below) :] == below else None


def has_index(format_name: str) -> bool:
    return type(get_format(format_name)).index is not Format.index


def index_files(format_name: str, manifests: Iterable[Manifest]) -> Mapping[str, bytes]:
    """The format's files that span one config's splits."""
    ordered = sorted(
        manifests, key=lambda each: (each.split_id.split != "train", each.split_id.split)
    )
    return get_format(format_name).index(ordered)


def outdated_index(root: Path, folders: Iterable[Path]) -> dict[Path, bytes]:
    """Those of them that are not what they should be."""
    if not has_index(root.name):
        return {}
    manifests = [manifest for folder in folders if (manifest := read_or_none(folder))]
    wanted = index_files(root.name, manifests) if manifests else {}
    files = {root / name: content for name, content in wanted.items()}
    return {
        path: data
        for path, data in files.items()
        if not (path.is_file() and path.read_bytes() == data)
    }
