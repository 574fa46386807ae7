"""Finds the splits in a folder or a bucket, and the one that a call to `datakiln.open` means."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from datakiln.core.errors import KilnError, abridge, suggest
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.system.store import WORK, find_split_folders
from datakiln.formats import get_format
from datakiln.reader.buckets import BucketPath, Location, locate
from datakiln.reader.downloads import read_checked
from datakiln.reader.pools import why_mixed

Found = dict[Location, Manifest]


def built_splits(path_or_url: str | os.PathLike[str]) -> dict[str, Manifest]:
    """The splits at or below a folder, by their paths or URLs, without backups such as `train.old`.

    Raises KilnError if there is none, or a manifest is damaged.
    """
    path = locate(path_or_url)
    found, damage = survey(path)
    if damage or not found:
        raise damage[0] if damage else _nothing_built(path)
    return {str(folder): manifest for folder, manifest in without_backups(found, path).items()}


def read_file(split_path_or_url: str | os.PathLike[str], name: str) -> bytes:
    """A file that the split's manifest vouches for, checked against it."""
    folder = locate(split_path_or_url)
    files = read_manifest(folder).files
    if name not in files:
        raise KilnError(f"the manifest of {folder} lists no file {name}.")
    return read_checked(folder, name, files[name]["sha256"])


def read_manifest(folder: Location) -> Manifest:
    return Manifest.read(cast(Path, folder))  # which only joins a name and reads its bytes


def survey(path: Location) -> tuple[Found, list[KilnError]]:
    """The sound splits at or below a folder, and what is wrong with the others."""
    if isinstance(path, BucketPath):
        names = [name for name in path.sizes() if f"/{name}".endswith(f"/{MANIFEST}")]
        shown = sorted(name for name in names if "/." not in f"/{name}")
        folders = [path / name.removesuffix(MANIFEST).rstrip("/") for name in shown]
        with ThreadPoolExecutor(16) as pool:
            # One that cannot be fetched is an error, or another build might be read in its place.
            return dict(zip(folders, pool.map(read_manifest, folders), strict=True)), []
    found: Found = {}
    damage = []
    for folder in find_split_folders(path):
        try:
            found[folder] = Manifest.read(folder)
        except KilnError as error:
            damage.append(error)
        except OSError as error:
            damage.append(KilnError(f"{folder / MANIFEST} cannot be read ({error.strerror})."))
    return found, damage


def usual_parts(manifest: Manifest) -> tuple[str, ...]:
    """Where a build puts a split, from its dataset's folder down."""
    below = get_format(manifest.format).folder(manifest.split_id).split("/")
    return manifest.split_id.dataset, manifest.format, *below


def parts_below(folder: Location, path: Location) -> tuple[str, ...]:
    """The way from `path` to a split. One that a swap has set aside counts as in its place."""
    parts = folder.parts[len(path.parts) :]
    return parts[2:] if parts[:1] == (WORK,) else parts


def without_backups(found: Found, path: Location) -> Found:
    """The splits that lie where a build put them. Failing any such, all."""
    return _in_place(found, path) or found


def _in_place(found: Found, path: Location) -> Found:
    return {
        folder: manifest
        for folder, manifest in found.items()
        if not (parts := parts_below(folder, path)) or usual_parts(manifest)[-len(parts) :] == parts
    }


def choose(
    path: Location, splits: Sequence[str], config: str | None, format: str | None
) -> list[tuple[Location, Manifest]]:
    found, damage = survey(path)
    if damage and not _in_place(found, path):
        raise damage[0]  # and no backup stands in for it
    try:
        return [(folder, found[folder]) for folder in _choose(found, path, splits, config, format)]
    except KilnError as error:
        raise (damage[0] if damage else error) from None  # damage is the likelier cause


def _choose(
    found: Found,
    path: Location,
    splits: Sequence[str],
    config: str | None,
    format: str | None,
) -> list[Location]:
    if not found:
        raise _nothing_built(path)
    if len(datasets := sorted({manifest.split_id.dataset for manifest in found.values()})) > 1:
        raise KilnError(f"{path} holds several datasets: open one of {abridge(datasets)} in it.")
    in_any_format = found = without_backups(found, path)
    found = _narrow(found, path, "format", format, lambda manifest: manifest.format)
    found = _narrow(found, path, "config", config, lambda manifest: manifest.split_id.config)
    if len(configs := sorted({str(manifest.split_id.config) for manifest in found.values()})) > 1:
        raise KilnError(f"{path} has several configs: pass config= one of {abridge(configs, 40)}.")
    if not splits:
        splits = [found[path].split_id.split if path in found else "train"]
    by_split = {
        name: _best(_narrow(found, path, "split", name, lambda manifest: manifest.split_id.split))
        for name in dict.fromkeys([*splits, *(each.split_id.split for each in found.values())])
    }
    others = {each: found[each] for each in by_split.values()}
    if path in found:
        others = _beside(path, found[path]) or others
    for split in splits:
        if problem := why_mixed(by_split[split], others, found[by_split[split]]):
            raise KilnError(problem)
        if format:
            _refuse_a_newer_train(by_split[split], in_any_format)
    return [by_split[split] for split in splits]


def _refuse_a_newer_train(held_out: Location, found: Found) -> None:
    """`open` without a format gives the newest train, which may be of another division."""
    own = found[held_out]
    wanted = own.split_id.config, "train"
    trains = [
        at for at, each in found.items() if (each.split_id.config, each.split_id.split) == wanted
    ]
    if any(why_mixed(held_out, {train: found[train]}, own) for train in trains):
        newest = max(trains, key=built_at)  # asked only now, since a bucket takes a request for it
        if problem := why_mixed(held_out, {newest: found[newest]}, own):
            raise KilnError(problem)


def _nothing_built(path: Location) -> KilnError:
    if isinstance(path, BucketPath):
        return KilnError(f"{path} holds no built dataset. Put one there with `datakiln copy`.")
    near = [entry.name for entry in path.parent.glob("[!.]*") if entry.is_dir()]
    advice = f" ({suggest(path.name, near)})" if near and not path.exists() else ""
    return KilnError(f"{path} holds no built dataset{advice}. Build it with `datakiln build`.")


def _beside(folder: Location, manifest: Manifest) -> Found:
    """The splits of the same format and config, if this one lies in its format's folder."""
    root, below = folder, usual_parts(manifest)[1:]
    if folder.parts[-len(below) :] != below:
        return {}
    for _ in below[1:]:
        root = root.parent
    found = _in_place(survey(root)[0], root)
    return {
        at: each for at, each in found.items() if each.split_id.config == manifest.split_id.config
    }


def _narrow(
    found: Found,
    path: Location,
    what: str,
    wanted: str | None,
    of: Callable[[Manifest], str | None],
) -> Found:
    kept = {
        folder: manifest for folder, manifest in found.items() if wanted in (None, of(manifest))
    }
    if not kept:
        built = {name for manifest in found.values() if (name := of(manifest))}
        advice = suggest(wanted, built) if built else f"it has none, so leave out {what}="
        raise KilnError(f"{path} has no built {what} {wanted!r}: {advice}")
    return kept


def _best(found: Found) -> Location:
    """The quickest format to read, of those that hold the same data as the one built last."""

    def data(folder: Location) -> object:
        recipe = found[folder].recipe
        layout = ("format", "code", "versions", "shard_size", "shards")
        versions = dict(recipe.get("versions", {}))
        versions.pop(f"format {found[folder].format}", None)
        return versions, {key: value for key, value in recipe.items() if key not in layout}

    alike = list(found)
    if any(data(folder) != data(alike[0]) for folder in alike):
        if len({manifest.format for manifest in found.values()}) < len(found):
            raise KilnError(
                f"{abridge(alike)} are different builds of a split: open one by its path."
            )
        newest = max(found, key=built_at)
        alike = [folder for folder in found if data(folder) == data(newest)]
    return min(alike, key=lambda folder: get_format(found[folder].format).read_rank)


def built_at(folder: Location) -> float:
    manifest = folder / MANIFEST
    return manifest.stat().st_mtime if isinstance(manifest, Path) else manifest.modified()
