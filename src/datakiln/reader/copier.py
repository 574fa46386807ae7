"""Copies built splits between folders and buckets."""

import collections
import contextlib
import os
from pathlib import Path

from datakiln.core.errors import KilnError, abridge, human_size
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import restore, write_file
from datakiln.reader.buckets import BucketPath, Location, locate
from datakiln.reader.downloads import mismatch
from datakiln.reader.integrity import index_files
from datakiln.reader.search import (
    Found,
    built_at,
    built_splits,
    parts_below,
    read_manifest,
    survey,
    usual_parts,
    without_backups,
)
from datakiln.reader.transfers import Original, ToBucket, ToFolder, in_the_way


def copy(source: str, target: str) -> str:
    """Give `target` the splits at or below `source`, and say what that took.

    All files of all splits are in place and checked before the first manifest changes.
    """
    origin, to = locate(source), locate(target)
    try:
        return _copy(origin, to)
    except OSError as error:
        raise KilnError(
            f"Cannot copy {origin} to {to}: {error}. Put that right, and copy again."
        ) from None


def _copy(origin: Location, to: Location) -> str:
    if isinstance(to, BucketPath) and to.within:
        raise KilnError(f"{to} lies within a file. Copy to a folder or a bucket.")
    _refuse_overlap(origin, to)
    found = {locate(folder): manifest for folder, manifest in built_splits(str(origin)).items()}
    if len(datasets := sorted({manifest.split_id.dataset for manifest in found.values()})) > 1:
        raise KilnError(f"{origin} holds several datasets: copy one of {abridge(datasets)} in it.")
    if isinstance(to, Path):
        restore(to)
    # `open` prefers the format that was built last, so they are written in the same order.
    places = {at: to / "/".join(parts_below(at, origin)) for at in sorted(found, key=built_at)}
    present = _present(to, {places[at]: found[at] for at in found})
    indexes = _indexes(found, origin)
    for name in indexes.keys() - _indexes(present, to).keys():
        with contextlib.suppress(FileNotFoundError):
            if (to / name).read_bytes() != indexes[name]:
                raise in_the_way(to / name)

    progress = Progress(f"copying to {to}", sum(len(m.files) for m in found.values()), "files")
    transfers: list[ToBucket | ToFolder] = []
    for folder, place in places.items():
        original, old = _original(folder, found[folder]), present.get(place)
        if isinstance(place, BucketPath):
            transfers.append(ToBucket(original, place, old))
        else:
            assert isinstance(to, Path)
            transfers.append(ToFolder(original, place, old, to))
    sizes = [size for transfer in transfers for size in transfer.prepare(progress)]
    for transfer in transfers:
        transfer.publish()
    for name, content in indexes.items():
        if isinstance(file := to / name, BucketPath):
            file.write_bytes(content)
        else:
            write_file(file, content)
    for transfer in transfers:
        transfer.tidy()
    total = sum(len(manifest.files) for manifest in found.values())
    return (
        f"copied {origin} to {to}: {len(sizes):,} of {total:,} files were new there "
        f"({human_size(sum(sizes))})"
    )


def _refuse_overlap(origin: Location, to: Location) -> None:
    first, second = (
        (Path(os.path.realpath(each)) if isinstance(each, Path) else each).parts
        for each in (origin, to)
    )
    if first[: len(second)] == second or second[: len(first)] == first:
        raise KilnError(f"{origin} and {to} overlap. Copy to a folder that lies elsewhere.")


def _present(to: Location, coming: Found) -> Found:
    """The target's splits. All must be ones that the copy replaces, or versions would mix."""
    present, damage = survey(to)
    if damage:
        raise KilnError(f"{damage[0]} Or delete that split's folder, and copy again.")
    present = without_backups(present, to)
    for folder, manifest in present.items():
        new = coming.get(folder)
        if new is None or (new.split_id, new.format) != (manifest.split_id, manifest.format):
            raise KilnError(
                f"{folder} holds {manifest.split_id} as {manifest.format}, which this copy does "
                f"not "
                "have there. Delete it, or copy to another folder."
            )
    return present


def _original(folder: Location, manifest: Manifest) -> Original:
    """The manifest travels as its bytes, which keeps its format version."""
    data = (folder / MANIFEST).read_bytes()
    if read_manifest(folder) != manifest:
        raise mismatch(folder)
    return Original(folder, manifest, data)


def _indexes(found: Found, origin: Location) -> dict[str, bytes]:
    """The formats' files that span splits, as far as they lie below what is copied."""
    groups: dict[tuple[str, str | None], list[Location]] = collections.defaultdict(list)
    for folder, manifest in found.items():
        groups[manifest.format, manifest.split_id.config].append(folder)
    files = {}
    for (format, _), folders in groups.items():
        manifests = [found[folder] for folder in folders]
        usual, below = usual_parts(manifests[0]), parts_below(folders[0], origin)
        if below != usual[len(usual) - len(below) :]:
            continue
        above = "".join(f"{part}/" for part in usual[: len(usual) - len(below)])
        for name, content in index_files(format, manifests).items():
            if (path := f"{usual[0]}/{format}/{name}").startswith(above):
                files[path.removeprefix(above)] = content
    return files
