"""Finds the split that a call to `datakiln.open` means."""

from collections.abc import Callable, Sequence
from pathlib import Path

from datakiln.core.errors import KilnError, some, suggest
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.system.store import find_split_folders
from datakiln.formats import get_format
from datakiln.reading.integrity import format_root, read_or_none
from datakiln.reading.pools import why_mixed

Found = dict[Path, Manifest]


def find_splits(folder: Path) -> Found:
    """The splits at or below a folder whose manifests are sound."""
    manifests = {split: read_or_none(split) for split in find_split_folders(folder)}
    return {split: manifest for split, manifest in manifests.items() if manifest}


def choose(
    path: Path, splits: Sequence[str] | None, config: str | None, format: str | None
) -> list[Path]:
    try:
        return _choose(find_splits(path), path, splits, config, format)
    except KilnError:
        for folder in find_split_folders(path):
            Manifest.read(folder)  # if one is damaged, that is the likelier cause
        raise


def _choose(
    found: Found, path: Path, splits: Sequence[str] | None, config: str | None, format: str | None
) -> list[Path]:
    if not found:
        near = [entry.name for entry in path.parent.glob("[!.]*") if entry.is_dir()]
        advice = f" ({suggest(path.name, near)})" if near and not path.exists() else ""
        raise KilnError(f"{path} holds no built dataset{advice}. Build it with `datakiln build`.")
    if len(datasets := sorted({manifest.place.dataset for manifest in found.values()})) > 1:
        raise KilnError(f"{path} holds several datasets: open one of {some(datasets)} in it.")
    found = _narrow(found, path, "format", format, lambda manifest: manifest.format)
    found = _narrow(found, path, "config", config, lambda manifest: manifest.place.config)
    if len(configs := sorted({str(manifest.place.config) for manifest in found.values()})) > 1:
        raise KilnError(f"{path} has several configs: pass config= one of {some(configs, 40)}.")
    if splits is None:
        alone = (path / MANIFEST).exists()
        splits = [found[path].place.split if alone else "train"]
    by_split = {
        name: _best(_narrow(found, path, "split", name, lambda manifest: manifest.place.split))
        for name in (*splits, *(manifest.place.split for manifest in found.values()))
    }
    for split in splits:
        folder = by_split[split]
        others = {each: found[each] for each in by_split.values()}
        if (path / MANIFEST).exists() and (root := format_root(folder, found[folder])):
            others = _of_config(find_splits(root), found[folder].place.config)
        if problem := why_mixed(folder, others, found[folder]):
            raise KilnError(problem)
    return [by_split[split] for split in splits]


def _of_config(found: Found, config: str | None) -> Found:
    return {folder: each for folder, each in found.items() if each.place.config == config}


def _narrow(
    found: Found, path: Path, what: str, wanted: str | None, of: Callable[[Manifest], str | None]
) -> Found:
    kept = {
        folder: manifest for folder, manifest in found.items() if wanted in (None, of(manifest))
    }
    if not kept:
        built = {name for manifest in found.values() if (name := of(manifest))}
        advice = suggest(wanted, built) if built else f"it has none, so leave out {what}="
        raise KilnError(f"{path} has no built {what} {wanted!r}: {advice}")
    return kept


def _best(found: Found) -> Path:
    """The quickest format to read, of those that hold the same data as the one built last."""

    def data(folder: Path) -> object:
        recipe = found[folder].recipe
        layout = ("format", "code", "versions", "shard_size", "shards")
        versions = dict(recipe.get("versions", {}))
        versions.pop(f"format {found[folder].format}", None)
        return versions, {key: value for key, value in recipe.items() if key not in layout}

    newest = max(found, key=lambda folder: (folder / MANIFEST).stat().st_mtime_ns)
    alike = [folder for folder in found if data(folder) == data(newest)]
    return min(alike, key=lambda folder: get_format(found[folder].format).read_rank)
