"""The signatures of scanned rows, by which `dedupe` and `copies: together` find copies."""

import contextlib
import zipfile

import numpy as np

from datakiln.core.content import content_fields
from datakiln.core.fingerprint import digest
from datakiln.core.schema import Array
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import write_file
from datakiln.core.work import ROW
from datakiln.pipeline import copies
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.records import listed_fields
from datakiln.pipeline.rows import runs
from datakiln.pipeline.samples import to_npz
from datakiln.pipeline.steps import Steps


def signatures(recipe: ScanRecipe, steps: Steps, rows: Array) -> tuple[Array, Array]:
    """Those of the rows that load, and their signatures. Only rows that are new are loaded."""
    spec, schema, table = recipe.spec, steps.schemas[0], steps.rows
    fields = content_fields(schema, spec.compared_fields)
    unseen = [name for name in listed_fields(steps) if name not in fields]
    needs_pixels = spec.dedupe is True and spec.compared_fields is not None
    near = spec.looks_for_near_copies and not needs_pixels
    shared = digest([steps.recipe(0), recipe.versions, fields, near])
    cache = recipe.cache(f"signatures of {table.name}")
    found, signed = [], []
    with (
        contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
        np.load(cache) as old,
    ):
        if old["shared"] == shared:
            known = {each: row for row, each in enumerate(old["fingerprints"].tolist())}
            wanted = table.fingerprints(rows, unseen).tolist()
            theirs = np.array([known.get(each, -1) for each in wanted], np.int64)
            found, signed = [rows[theirs >= 0]], [old["signatures"][theirs[theirs >= 0]]]
            rows = rows[theirs < 0]
    progress = Progress(f"looking for copies in {spec.name}", len(rows))
    for run in runs(table.loaded_sizes(rows, [schema])):
        work = steps.work()
        batch = steps.load(rows[run], work)
        if len(batch[ROW]):
            found.append(np.asarray(batch[ROW]))
            signed.append(copies.sign(batch, schema, fields, work.threads, work.checked, near))
        progress.advance(len(rows[run]))
    if not found:
        return np.arange(0), np.arange(0)
    order = np.argsort(np.concatenate(found))
    loaded, result = np.concatenate(found)[order], np.concatenate(signed)[order]
    kept = {"shared": np.array(shared), "fingerprints": table.fingerprints(loaded, unseen)}
    with contextlib.suppress(OSError):
        write_file(cache, to_npz(kept | {"signatures": result}))
    return loaded, result
