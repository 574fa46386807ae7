"""What a config's built splits say of its samples and classes, where the lock file cannot.

That is so for a build of an earlier release, for a lock file that was deleted, and when a table
gains or loses a column, which changes every key.
"""

import contextlib
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from datakiln.core import arrow, columns
from datakiln.core.errors import KilnError
from datakiln.core.hashes import ABSENT, Lookup, distinct
from datakiln.core.keys import exact_hashes, sample_keys
from datakiln.core.manifest import MANIFEST, Manifest
from datakiln.core.schema import Array, Batch, Field, Json
from datakiln.core.system.store import find_split_folders
from datakiln.pipeline.origin import Origin
from datakiln.pipeline.recipes import ScanRecipe
from datakiln.pipeline.rows import runs, slices
from datakiln.pipeline.samples import read_samples
from datakiln.reading import integrity
from datakiln.reading.dataset import Dataset


def holdout_options(recipe: Json) -> Json:
    """Those of a split's recipe that decide its members."""
    options = dict(recipe.get("holdout", {}))
    return options | {"method": "hash"} if options and recipe.get("stable") else options


def is_compatible(old: Json, new: Json) -> bool:
    """Whether what was dealt under the old options may stay."""
    return bool(old) and new in (old, old | {"copies": "apart"})


def built_splits(recipe: ScanRecipe) -> list[tuple[Path, Manifest]]:
    """The config's own, the newest first."""
    dataset = recipe.folders.output / recipe.spec.name
    folders = find_split_folders(dataset)
    if recipe.config:  # a dataset can have hundreds
        folders = [
            folder for folder in folders if recipe.config in str(folder.relative_to(dataset))
        ]
    built = [(folder, integrity.read_or_none(folder)) for folder in folders]
    own = [
        (folder, manifest)
        for folder, manifest in built
        if manifest
        and (manifest.place.dataset, manifest.place.config) == (dataset.name, recipe.config)
        if manifest.recipe.get("source") == recipe.spec.source_name
    ]
    return sorted(own, key=lambda each: -(each[0] / MANIFEST).stat().st_mtime_ns)


def carry_over(recipe: ScanRecipe, train: Origin, options: Json) -> dict[str, Array]:
    """For each built split of the holdout, the positions of its samples among train's rows."""
    assert recipe.spec.holdout is not None
    built = [
        e for e in built_splits(recipe) if e[1].place.split in ("train", *recipe.spec.holdout.sizes)
    ]
    if not built or not is_compatible(holdout_options(built[0][1].recipe), options):
        return {}
    newest = built[0][1].recipe
    splits = {
        manifest.place.split: (folder, manifest)
        for folder, manifest in reversed(built)
        if all(
            manifest.recipe.get(key) == newest.get(key) for key in ("holdout", "stable", "inputs")
        )
    }
    old = [_Built(*splits[name]) for name in sorted(splits)]
    found = _match(old, train)
    each = columns.split(found, [len(split.keys) for split in old])
    return {name: at[at != ABSENT] for name, at in zip(sorted(splits), each, strict=True)}


class _Built:
    """A built split's scanned rows. Format 1 has no list of them, so its samples stand for them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.schema = folder, manifest.schema
        if samples := read_samples(folder, manifest):
            self.keys, self.names = samples.contents, _name_hashes([samples.row_names])
            self.kept = samples.results.kept
        else:
            self.keys = self.names = np.zeros(manifest.samples, np.uint64)
            self.kept = np.ones(manifest.samples, bool)

    def value_hashes(self, dtypes: dict[str, str]) -> Array:
        found, rows = np.zeros(len(self.kept), np.uint64), np.flatnonzero(self.kept)
        with contextlib.suppress(KilnError, OSError):  # a damaged split still has its names
            data = Dataset([self.folder])
            for some in slices(len(rows), 1 << 12):
                batch = data.read(range(some.start, some.stop), list(dtypes))
                found[rows[some]] = _value_hashes(batch, dtypes)
        return found


def _match(old: list[_Built], train: Origin) -> Array:
    """By the surest means first: the key, the values that both builds hold, and last the name."""
    table, rows = train.table, train.rows
    keys, names = table.keys(rows), _name_hashes(table.names(rows[s]) for s in slices(len(rows)))
    old_keys, old_names = (np.concatenate([getattr(e, n) for e in old]) for n in ("keys", "names"))
    found, is_free = np.full(len(old_keys), ABSENT), np.ones(len(rows), bool)

    def pair(theirs: Array, ours: Array) -> None:
        waiting, free = np.flatnonzero(found == ABSENT), np.flatnonzero(is_free)
        at = Lookup(distinct(ours[free])).find(distinct(theirs[waiting]))
        found[waiting[at != ABSENT]] = free[at[at != ABSENT]]
        is_free[free[at[at != ABSENT]]] = False

    pair(old_keys + old_names, keys + names)
    pair(old_keys, keys)
    if (found == ABSENT).any() and is_free.any() and (dtypes := _shared(old[0].schema, train)):
        each = (table.batch(rows[run], list(dtypes)) for run in runs(table.sizes(rows)))
        values = np.concatenate([_value_hashes(batch, dtypes) for batch in each])
        old_values = np.concatenate([split.value_hashes(dtypes) for split in old])
        pair(old_values + old_names, values + names)
        pair(old_values, values)
    pair(old_names, names)
    return found


def _shared(schema: dict[str, Field], train: Origin) -> dict[str, str]:
    """The fields of single values that say what a sample is in both, with the narrower dtype."""
    return {
        name: min(
            (new.dtype, old.dtype), key=lambda dtype: (dtype != "float16", dtype != "float32")
        )
        for name, new in train.table.schema.items()
        if (old := schema.get(name)) and train.table.holds(name)
        if (new.role == "content" and old.role == "content") or name == "path"
        if not (new.shape or new.depth or old.shape or old.depth or new.encoding)
    }


def _value_hashes(batch: Batch, dtypes: dict[str, str]) -> Array:
    """An earlier release joined accents to their letters, and changed the ends of lines."""
    plain: Batch = {}
    for name, dtype in dtypes.items():
        column = batch[name]
        if isinstance(column, np.ndarray):
            plain[name] = column.astype(dtype) if dtype in ("float16", "float32") else column
        else:
            plain[name] = [
                " ".join(unicodedata.normalize("NFC", v).split()) if isinstance(v, str) else v
                for v in column
            ]
    return np.asarray(sample_keys(arrow.to_arrow(plain).columns)[0][:, 0])


def _name_hashes(parts: Iterable[list[str]]) -> Array:
    return np.concatenate([exact_hashes(arrow.to_arrow({"": part}).column(0)) for part in parts])
