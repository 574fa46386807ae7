"""The signatures of scanned rows, by which `dedupe` and `copies: together` find copies."""

import contextlib
import zipfile

import numpy as np

from datakiln.config import DatasetSpec
from datakiln.core.content import content_fields
from datakiln.core.fingerprint import digest
from datakiln.core.images.checked import CheckedPhotos
from datakiln.core.schema import Array, Schema
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import write_file
from datakiln.core.work import ROW, Work
from datakiln.pipeline import copies, loading
from datakiln.pipeline.job import STATE, CacheFolder
from datakiln.pipeline.recipes import COPIES_VERSION, ScanRecipe
from datakiln.pipeline.rows import listed_fields, loaded_sizes, row_fingerprints, runs
from datakiln.pipeline.samples import to_npz
from datakiln.pipeline.spool import Spool


def checked_photos(spec: DatasetSpec, recall: bool = True) -> CheckedPhotos | None:
    """What the scan, the shards' jobs and the audit of a dataset share."""
    folder = STATE / CacheFolder.THUMBNAILS / spec.name / f"{COPIES_VERSION}.{spec.source.version}"
    return CheckedPhotos(folder, recall) if spec.audit or spec.looks_for_copies else None


def signatures(
    recipe: ScanRecipe, origin: str, spool: Spool, schema: Schema, threads: int
) -> tuple[Array, Array]:
    """The rows that load, and their signatures. The last scan's are kept, so only new rows load."""
    spec, rows = recipe.spec, np.arange(spool.rows)
    fields = content_fields(schema, spec.compared_fields)
    unseen = [name for name in listed_fields(spool, schema) if name not in fields]
    fingerprints = row_fingerprints(spool, rows, unseen)
    bare = loading.without_classes_and_sizes(schema)
    needs_pixels = spec.dedupe is True and spec.compared_fields is not None
    near = spec.looks_for_near_copies and not needs_pixels
    shared = digest([recipe.reading(origin), recipe.versions, fields, bare, near])
    cache = recipe.cache(f"signatures of {origin}")
    found, signed = [], []
    with (
        contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
        np.load(cache) as old,
    ):
        if old["shared"] == shared:
            known = {each: row for row, each in enumerate(old["fingerprints"].tolist())}
            theirs = np.array([known.get(each, -1) for each in fingerprints.tolist()])
            found, signed = [rows[theirs >= 0]], [old["signatures"][theirs[theirs >= 0]]]
            rows = rows[theirs < 0]
    progress = Progress(f"looking for copies in {spec.name}", len(rows))
    checked = checked_photos(spec)
    for run in runs(loaded_sizes(spool, rows, [schema])):
        work = Work(recipe.folders, recipe.config, threads, spec.images_as, checked=checked)
        batch = loading.load(spec, spool, rows[run], schema, work)
        if len(batch[ROW]):
            found.append(np.asarray(batch[ROW]))
            signed.append(copies.sign(batch, schema, fields, threads, checked, near))
        progress.advance(len(rows[run]))
    if not found:
        return np.arange(0), np.arange(0)
    order = np.argsort(np.concatenate(found))
    rows, result = np.concatenate(found)[order], np.concatenate(signed)[order]
    kept = {"shared": np.array(shared), "fingerprints": fingerprints[rows], "signatures": result}
    with contextlib.suppress(OSError):
        write_file(cache, to_npz(kept))
    return rows, result
