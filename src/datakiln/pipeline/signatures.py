"""The signatures of scanned rows, by which `dedupe` and `copies: together` find copies."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from datakiln.core.content import content_fields
from datakiln.core.fingerprint import digest
from datakiln.core.hashes import ABSENT, Lookup
from datakiln.core.schema import Array, Batch
from datakiln.core.system.progress import Progress
from datakiln.core.system.store import write_blocks
from datakiln.core.work import ROW
from datakiln.pipeline import copies
from datakiln.pipeline.copies.embeddings import Embedder, Embeddings
from datakiln.pipeline.copies.signatures import signature_type
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.records import listed_fields
from datakiln.pipeline.rows import runs
from datakiln.pipeline.steps import Steps


def signatures(recipe: ScanRecipe, steps: Steps, rows: Array) -> tuple[Array, Array]:
    """Those of the rows that load, and their signatures, which are mapped from the cache.

    Only rows that the cache lacks are loaded. Each of its entries starts with a fingerprint.
    """
    spec, schema, table = recipe.spec, steps.schemas[0], steps.rows
    fields = content_fields(schema, spec.compared_fields)
    unseen = [name for name in listed_fields(steps) if name not in fields]
    needs_pixels = spec.dedupe is True and spec.compared_fields is not None
    near = spec.looks_for_near_copies and not needs_pixels
    entry = np.dtype([("fingerprint", "<u8"), ("signature", signature_type(schema, fields))])
    folder = (
        recipe.kept_folder
        / "signatures"
        / digest([table.name, steps.first] if steps.first else table.name)[:12]
    )
    path = folder / digest([steps.recipe(0), recipe.versions, fields, near])[:20]
    old = _mapped(path, entry)
    known, loaded = Lookup(np.array(old["fingerprint"])), [rows[:0]]
    progress = Progress(f"looking for copies in {spec.name}", len(rows))

    def blocks() -> Iterator[bytes]:
        for run in runs(table.loaded_sizes(rows, [schema])):
            entries = np.zeros(len(rows[run]), entry)
            entries["fingerprint"] = table.fingerprints(rows[run], unseen).view("<u8")[::2]
            theirs = known.find(entries["fingerprint"])
            has = theirs != ABSENT
            entries[has] = old[theirs[has]]
            work = steps.work()
            if not has.all() and len((batch := steps.load(rows[run][~has], work))[ROW]):
                made = np.isin(rows[run], batch[ROW])
                signed = copies.sign(batch, schema, fields, work.threads, work.checked, near)
                entries["signature"][made], has[made] = signed, True
            loaded.append(rows[run][has])
            progress.advance(len(entries))
            yield entries[has].tobytes()

    write_blocks(path, blocks())
    for other in set(folder.iterdir()) - {path}:
        other.unlink()
    return np.concatenate(loaded), _mapped(path, entry)["signature"]


def embeddings(
    recipe: ScanRecipe, signed: Iterable[tuple[Steps, Array, Array]]
) -> Embeddings | None:
    """What the audit's model makes of some rows, if near copies are sought with one.

    Args:
        recipe: The scan.
        signed: For each of the source's splits its steps, and what `signatures` gave.
    """
    spec, embedder, found = recipe.spec, None, None
    if not (spec.looks_for_near_copies and spec.audit_model):
        return None
    for steps, rows, own in signed:
        embedder = embedder or Embedder(
            spec.audit_model, recipe.folders, spec.name, steps.work().threads
        )
        schema = steps.schemas[0]
        found = embedder.embeddings(schema, content_fields(schema, spec.compared_fields))
        found.fill(own, functools.partial(_load, steps, rows))
    return found


def _load(steps: Steps, rows: Array, places: Array) -> Batch:
    return steps.load(rows[places], steps.work())


def _mapped(path: Path, entry: np.dtype[Any]) -> Array:
    try:
        return np.asarray(np.memmap(path, entry, "r"))
    except (OSError, ValueError):
        return np.zeros(0, entry)
